"""Messages through the bilinear product."""

from collections.abc import Collection

from torch import Tensor, nn

from forge.algebra.axioms import associativity_loss, commutativity_loss
from forge.algebra.product import BilinearProduct, Projected
from forge.heads.message import MessageHead


class PaperMessage(MessageHead):
    """The message from u to v is μ(h_u, h_v), whatever the bond.

    The product is linear in h_u, so an atom sums its neighbours' projections and multiplies once.
    """

    def __init__(self, dim: int, rank: int, bond_features: int) -> None:
        super().__init__(dim, rank, bond_features)
        self.product = BilinearProduct(dim, rank, scale=0.5)

    def forward(self, atoms: Tensor, edges: Tensor, bonds: Tensor) -> Tensor:
        neighbours = self.propagate(edges, x=self.product.left(atoms), bonds=bonds)
        return self.product.combine(neighbours, self.product.right(atoms))

    def message(self, x_j: Tensor, bonds: Tensor) -> Tensor:
        return x_j

    def axiom_losses(self, atoms: Tensor, edges: Tensor, axioms: Collection[str]) -> dict[str, Tensor]:
        if not axioms or not edges.shape[1]:
            return {}
        product = self.product
        projected = product.project(atoms)
        a, b = (Projected(*(part.index_select(0, end) for part in projected)) for end in edges)
        terms = {}
        if "commutativity" in axioms:
            terms["commutativity"] = commutativity_loss(product, a, b)
        if "associativity" in axioms:
            # Molecules are batched in random order, so half a batch away is a random third atom.
            c_right = b.right.roll(len(b.right) // 2, 0)
            ab, bc = product.combine(a.left, b.right), product.combine(b.left, c_right)
            terms["associativity"] = associativity_loss(product, a.left, ab, bc, c_right)
        return terms


class BilinearMessage(PaperMessage):
    """The bond's features gate each rank-one term of the product."""

    def __init__(self, dim: int, rank: int, bond_features: int) -> None:
        super().__init__(dim, rank, bond_features)
        self.gate = nn.Linear(bond_features, self.product.width)
        nn.init.ones_(self.gate.bias)

    def message(self, x_j: Tensor, bonds: Tensor) -> Tensor:
        return x_j * self.gate(bonds)
