"""The axiom losses. Each is a mean of squares over operands and coordinates, and zero where the axiom holds."""

import torch
from torch import Tensor

from forge.algebra.product import BilinearProduct, Projected


def difference_loss(
    product: BilinearProduct, a_left: Tensor, b_right: Tensor, c_left: Tensor, d_right: Tensor
) -> Tensor:
    """|ab − cd|², from the operands' projections."""
    return product.output(a_left * b_right - c_left * d_right).square().mean()


def associativity_loss(product: BilinearProduct, a_left: Tensor, ab: Tensor, bc: Tensor, c_right: Tensor) -> Tensor:
    """|(ab)c − a(bc)|², from the inner products and the outer operands' projections."""
    return difference_loss(product, product.left(ab), c_right, a_left, product.right(bc))


def _both_orders_loss(product: BilinearProduct, a: Projected, b: Projected, target: Tensor) -> Tensor:
    ab, ba = product.combine(a.left, b.right), product.combine(b.left, a.right)
    return (ab - target).square().mean() + (ba - target).square().mean()


def identity_loss(product: BilinearProduct, a: Projected, identity: Tensor) -> Tensor:
    """|ae − a|² + |ea − a|²."""
    return _both_orders_loss(product, a, product.project(identity), a.vectors)


def inverse_loss(product: BilinearProduct, a: Projected, inverses: Tensor, identity: Tensor) -> Tensor:
    """|aa⁻¹ − e|² + |a⁻¹a − e|²."""
    return _both_orders_loss(product, a, product.project(inverses), identity)


def commutativity_loss(product: BilinearProduct, a: Projected, b: Projected) -> Tensor:
    """|ab − ba|²."""
    return difference_loss(product, a.left, b.right, b.left, a.right)


def cancellation_loss(
    product: BilinearProduct, a: Tensor, a_left: Tensor, b: Tensor, b_right: Tensor, ab: Tensor
) -> Tensor:
    """The mean of |a \\ ab − b|² and |ab / b − a|², where dividing is the transpose of multiplying.

    It holds where multiplying by an element is an isometry, as in any unitary representation of a group.
    """
    terms = ab @ product.w
    return (
        ((a_left * terms) @ product.v - b).square().mean() + ((b_right * terms) @ product.u - a).square().mean()
    ) / 2


def closure_loss(products: Tensor, elements: Tensor) -> Tensor:
    """|ab − x|², where x is the element that ab points to most."""
    nearest = (products.detach() @ elements.detach().T).argmax(-1)
    return (products - elements.index_select(0, nearest)).square().mean()


def orthogonality_loss(elements: Tensor) -> Tensor:
    """|XᵀX / n − I|² / d, by Schur's orthogonality of a representation's entries over its group.

    Without it the fibers can settle on a corner of each matrix, whose product is only roughly right.
    """
    count, dim = elements.shape
    identity = torch.eye(dim, dtype=elements.dtype, device=elements.device)
    return (elements.T @ elements / count - identity).square().sum() / dim
