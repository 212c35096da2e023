"""The axiom losses. Each is a mean of squares over operands and coordinates, and zero where the axiom holds."""

from torch import Tensor

from forge.algebra.product import BilinearProduct, Projected


def associativity_loss(product: BilinearProduct, a_left: Tensor, ab: Tensor, bc: Tensor, c_right: Tensor) -> Tensor:
    """|(ab)c − a(bc)|², from the inner products and the outer operands' projections."""
    return product.output(product.left(ab) * c_right - a_left * product.right(bc)).square().mean()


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
    return product.output(a.left * b.right - b.left * a.right).square().mean()
