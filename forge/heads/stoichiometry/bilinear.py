"""A mixture reacting with itself, through the bilinear product."""

from torch import Tensor, nn

from forge.algebra.elements import Fibers
from forge.algebra.product import BilinearProduct
from forge.heads.stoichiometry import StoichiometryHead


class BilinearHead(StoichiometryHead):
    """A mixture x is the sum of its species' fibers, and the products are read from x + μ(x, x)."""

    batchable = True

    def __init__(self, species: int, dim: int, rank: int) -> None:
        super().__init__(species, dim, rank)
        self.fibers, self.product = Fibers(species, dim), BilinearProduct(dim, rank, scale=0.3)
        self.readout = nn.Linear(dim, species, bias=False)

    def forward(self, reactants: Tensor) -> Tensor:
        mixture = reactants @ self.fibers()
        return self.readout(mixture + self.product(mixture, mixture))
