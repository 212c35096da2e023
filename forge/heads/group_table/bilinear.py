"""Embedding → bilinear product → tied read-out, with the axiom losses."""

from collections.abc import Collection

from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from forge.algebra.axioms import associativity_loss, commutativity_loss, identity_loss, inverse_loss
from forge.algebra.elements import Fibers, Identity, InverseMap, InverseTable
from forge.algebra.product import BilinearProduct, Projected
from forge.heads.group_table import Cells, TableHead


class _AlgebraHead(TableHead):
    """Elements are projected once a step and gathered, since a batch has far more pairs than elements."""

    batchable = True
    fibers: Fibers
    product: BilinearProduct
    identity: Identity
    inverse: nn.Module
    logit_scale = 1.0

    def _logits(self, products: Tensor, elements: Projected) -> Tensor:
        return linear(products, elements.vectors * self.logit_scale)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        elements = self.product.project(self.fibers())
        products = self.product.combine(elements.left.index_select(0, left), elements.right.index_select(0, right))
        return self._logits(products, elements)

    def losses(self, cells: Cells, axioms: Collection[str]) -> dict[str, Tensor]:
        product, identity = self.product, self.identity()
        elements = product.project(self.fibers())
        a_left, b_right = (elements.left.index_select(0, cells.left), elements.right.index_select(0, cells.right))
        ab = product.combine(a_left, b_right)
        terms = {"task": cross_entropy(self._logits(ab, elements), cells.result)}
        if "associativity" in axioms:
            c_right = elements.right.index_select(0, cells.third)
            bc = product.combine(elements.left.index_select(0, cells.right), c_right)
            terms["associativity"] = associativity_loss(product, a_left, ab, bc, c_right)
        if "identity" in axioms:
            terms["identity"] = identity_loss(product, elements, identity)
        if "inverse" in axioms:
            terms["inverse"] = inverse_loss(product, elements, self.inverse(elements.vectors), identity)
        if "commutativity" in axioms:
            a, b = (Projected(*(part.index_select(0, side) for part in elements)) for side in cells[:2])
            terms["commutativity"] = commutativity_loss(product, a, b)
        return terms


class PaperHead(_AlgebraHead):
    """The paper's model: free vectors, and an MLP for the inverse."""

    def __init__(self, order: int, dim: int, rank: int) -> None:
        super().__init__(order, dim, rank)
        self.fibers, self.product = Fibers(order, dim), BilinearProduct(dim, rank)
        self.identity, self.inverse = Identity(dim), InverseMap(dim)


class BilinearHead(_AlgebraHead):
    """Normalised vectors, a small initial product, and a learned inverse for each element."""

    def __init__(self, order: int, dim: int, rank: int) -> None:
        super().__init__(order, dim, rank)
        self.fibers, self.product = (Fibers(order, dim, normalized=True), BilinearProduct(dim, rank, scale=0.17))
        self.identity, self.inverse = Identity(dim, normalized=True), InverseTable(order, dim)
        # A product that lands on its element then scores 8, whatever the dimension.
        self.logit_scale = 8 / dim
