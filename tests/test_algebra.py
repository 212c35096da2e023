import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd.functional import vjp
from torch.testing import assert_close

from forge.algebra import axioms
from forge.algebra.product import BilinearProduct
from forge.algebra.settings import AXIOMS
from forge.heads.group_table import Cells, TableHead
from forge.heads.group_table.bilinear import BilinearHead, PaperHead
from forge.heads.group_table.mlp import MLPHead


@given(st.integers(1, 6), st.integers(1, 4), st.integers(0, 1000))
def test_the_product_is_the_papers_sum_over_ranks(dim, rank, seed):
    torch.manual_seed(seed)
    product = BilinearProduct(dim, rank).double()
    a, b = torch.randn(2, dim, dtype=torch.float64)
    gate = torch.randn(rank, dim, dtype=torch.float64)
    blocks = list(zip(product.u.split(dim), product.v.split(dim), product.w.split(dim, 1), gate, strict=True))
    assert_close(product(a, b), sum(w @ ((u @ a) * (v @ b)) for u, v, w, _ in blocks))
    assert_close(product(a, b, gate.flatten()), sum(w @ ((u @ a) * (v @ b) * g) for u, v, w, g in blocks))


def matrix_product():
    """Multiplication of 2×2 matrices, flattened to R⁴, with one rank-one term for each (i, k, j)."""
    product = BilinearProduct(4, 2).double().requires_grad_(False)
    for weight in product.parameters():
        weight.zero_()
    for term, (i, k, j) in enumerate(torch.cartesian_prod(*[torch.arange(2)] * 3)):
        product.u[term, 2 * i + k] = product.v[term, 2 * k + j] = product.w[2 * i + j, term] = 1
    return product


def test_matrices_meet_every_axiom_but_commutativity():
    torch.manual_seed(0)
    product = matrix_product()
    matrices = torch.randn(3, 10, 2, 2, dtype=torch.float64)
    a, b, c = (product.project(part.flatten(1)) for part in matrices)
    eye = torch.eye(2, dtype=torch.float64).view(1, 4)
    ab, bc = product.combine(a.left, b.right), product.combine(b.left, c.right)
    assert axioms.associativity_loss(product, a.left, ab, bc, c.right) < 1e-25
    assert axioms.identity_loss(product, a, eye) < 1e-25
    assert axioms.inverse_loss(product, a, matrices[0].inverse().flatten(1), eye) < 1e-20
    commutator = matrices[0] @ matrices[1] - matrices[1] @ matrices[0]
    assert_close(axioms.commutativity_loss(product, a, b), commutator.square().mean())


@pytest.mark.parametrize("kind", [PaperHead, BilinearHead])
def test_shared_projections_give_the_losses_as_the_paper_writes_them(kind):
    torch.manual_seed(0)
    head = kind(7, 6, 3).double()
    cells = Cells(*torch.randint(7, (4, 20)))
    mu, x, e = head.product, head.fibers(), head.identity()
    a, b, c, inverse = x[cells.left], x[cells.right], x[cells.third], head.inverse(x)
    bc = mu(b, c)

    def gap(first, second):
        return (first - second).square().mean()

    expected = {
        "task": torch.nn.functional.cross_entropy(mu(a, b) @ x.T * head.loss_scale, cells.result),
        "associativity": gap(mu(mu(a, b), c), mu(a, mu(b, c))),
        "identity": gap(mu(e, x), x) + gap(mu(x, e), x),
        "inverse": gap(mu(x, inverse), e) + gap(mu(inverse, x), e),
        "commutativity": gap(mu(a, b), mu(b, a)),
        "cancellation": (gap(vjp(lambda c: mu(b, c), c, bc)[1], c) + gap(vjp(lambda b: mu(b, c), b, bc)[1], b)) / 2,
        "closure": gap(mu(a, b), x[cells.result]) + gap(bc, x[(bc @ x.T).argmax(1)]) / 2,
        "orthogonality": gap(x.T @ x / 7, torch.eye(6)) * 6,
    }
    assert_close(head.losses(cells, AXIOMS), expected, rtol=1e-10, atol=0)
    assert head.losses(cells, ()).keys() == {"task"}

    elements = torch.arange(7)
    assert_close(head.rows(elements[2:4], elements), TableHead.rows(head, elements[2:4], elements))

    # Chains count as further triples, and with every element as a rival the sampled softmax adds one term.
    p, pq, qr, r = chains = tuple(torch.randint(7, (4, 60)))
    terms = head.losses(cells._replace(chains=chains, rivals=torch.arange(7)), ["associativity"])
    assert_close(terms["associativity"], (expected["associativity"] + 3 * gap(mu(x[pq], x[r]), mu(x[p], x[qr]))) / 4)
    logits = mu(a, b) @ x.T * head.loss_scale
    assert_close(
        terms["task"], -torch.cat([logits.gather(1, cells.result[:, None]), logits], 1).log_softmax(1)[:, 0].mean()
    )


def test_the_papers_model_and_its_mlp_have_the_papers_size():
    paper, mlp = (sum(p.numel() for p in kind(97, 64, 8).parameters()) for kind in (PaperHead, MLPHead))
    assert paper == 121_152
    assert mlp == pytest.approx(paper, rel=0.02)
