"""Embedding → bilinear product → tied read-out, with the axiom losses."""

import math
from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from forge.algebra import axioms as laws
from forge.algebra.elements import Fibers, Identity, InverseMap, InverseTable
from forge.algebra.product import BilinearProduct, Projected
from forge.heads.group_table import Cells, TableHead


class _AlgebraHead(TableHead):
    """Elements are projected once a step and gathered, since a batch has far more pairs than elements.

    Logits are dot products, times `answer_scale` in `forward` and `loss_scale` in training.
    """

    batchable = True
    logged_axioms: tuple[str, ...] = ("associativity", "identity", "inverse")
    fibers: Fibers
    product: BilinearProduct
    identity: Identity
    inverse: nn.Module
    answer_scale = loss_scale = 1.0

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        elements = self.product.project(self.fibers())
        products = self.product.combine(elements.left.index_select(0, left), elements.right.index_select(0, right))
        return linear(products, elements.vectors * self.answer_scale)

    def rows(self, left: Tensor, right: Tensor) -> Tensor:
        fibers = self.fibers()
        return linear(fibers[right] @ self.product.operators(fibers[left]).mT, fibers * self.answer_scale)

    def arrays(self) -> dict[str, Tensor | str]:
        fibers, product = self.fibers(), self.product
        weights = {
            "left_weight": product.u,
            "right_weight": product.v,
            "readout": fibers @ product.w * self.answer_scale,
        }
        return {"embedding": fibers, "activation": "product", **weights}

    def losses(self, cells: Cells, axioms: Collection[str]) -> dict[str, Tensor]:
        product, identity = self.product, self.identity()
        elements = product.project(self.fibers())
        vectors, lefts, rights = elements
        a_left, b_right = lefts.index_select(0, cells.left), rights.index_select(0, cells.right)
        ab = product.combine(a_left, b_right)
        terms = {"task": self._task_loss(vectors * self.loss_scale, ab, cells)}

        # The pairs that cancellation and closure are asked of: random ones, or failing those the known ones.
        count = len(cells.third)
        pairs, operands, bc = (cells.left, cells.right), (a_left, b_right), ab
        if count and not {"associativity", "cancellation", "closure"}.isdisjoint(axioms):
            pairs = cells.right[:count], cells.third
            operands = lefts.index_select(0, pairs[0]), rights.index_select(0, pairs[1])
            bc = product.combine(*operands)
        if "associativity" in axioms:
            chains = len(cells.chains[0]) if cells.chains else 0
            parts = [self._chain_loss(elements, *cells.chains) * (chains / (chains + count))] if chains else []
            if count:
                first = a_left if count == len(ab) else lefts.index_select(0, cells.left[:count])
                parts.append(laws.associativity_loss(product, first, ab[:count], bc, operands[1]))
                parts[-1] = parts[-1] * (count / (chains + count))
            terms["associativity"] = sum(parts, ab.new_zeros(()))
        if "cancellation" in axioms:
            b, c = (vectors.index_select(0, side) for side in pairs)
            terms["cancellation"] = laws.cancellation_loss(product, b, operands[0], c, operands[1], bc)
        if "closure" in axioms:
            known = (ab - vectors.index_select(0, cells.result)).square().mean()
            terms["closure"] = known + laws.closure_loss(bc, vectors) / 2 if count else known
        if "orthogonality" in axioms:
            terms["orthogonality"] = laws.orthogonality_loss(vectors)
        if "identity" in axioms:
            terms["identity"] = laws.identity_loss(product, elements, identity)
        if "inverse" in axioms:
            terms["inverse"] = laws.inverse_loss(product, elements, self.inverse(vectors), identity)
        if "commutativity" in axioms:
            both = (Projected(*(part.index_select(0, side) for part in elements)) for side in cells[:2])
            terms["commutativity"] = laws.commutativity_loss(product, *both)
        return terms

    def _task_loss(self, answers: Tensor, ab: Tensor, cells: Cells) -> Tensor:
        if cells.rivals is None:
            return cross_entropy(linear(ab, answers), cells.result)
        # A sampled softmax: each rival stands for its share of all the elements.
        own = (ab * answers.index_select(0, cells.result)).sum(1)
        others = linear(ab, answers.index_select(0, cells.rivals)).logsumexp(1)
        return (torch.logaddexp(own, others + math.log(self.order / len(cells.rivals))) - own).mean()

    def _chain_loss(self, elements: Projected, a: Tensor, ab: Tensor, bc: Tensor, c: Tensor) -> Tensor:
        """Where ab and bc are known elements, the associator takes one matrix product in place of five."""
        ab_left, a_left = (elements.left.index_select(0, side) for side in (ab, a))
        c_right, bc_right = (elements.right.index_select(0, side) for side in (c, bc))
        return laws.difference_loss(self.product, ab_left, c_right, a_left, bc_right)


class PaperHead(_AlgebraHead):
    """The paper's model: free vectors, and an MLP for the inverse."""

    def __init__(self, order: int, dim: int, rank: int) -> None:
        super().__init__(order, dim, rank)
        self.fibers, self.product = Fibers(order, dim), BilinearProduct(dim, rank)
        self.identity, self.inverse = Identity(dim), InverseMap(dim)


class BilinearHead(_AlgebraHead):
    """Normalised vectors, a small initial product, and a learned inverse for each element.

    A product that lands on its element scores `logit_scale` in training, whatever the dimension. A low
    scale learns best from few cells, but would leave even a perfect model unsure, so answers use a high one.
    """

    logged_axioms = (*_AlgebraHead.logged_axioms, "cancellation", "closure", "orthogonality")

    def __init__(self, order: int, dim: int, rank: int, logit_scale: float = 8.0) -> None:
        super().__init__(order, dim, rank)
        self.fibers, self.product = (Fibers(order, dim, normalized=True), BilinearProduct(dim, rank, scale=0.25))
        self.identity, self.inverse = Identity(dim, normalized=True), InverseTable(order, dim)
        self.answer_scale, self.loss_scale = 16 / dim, logit_scale / dim
