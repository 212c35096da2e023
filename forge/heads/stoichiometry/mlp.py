"""The baseline: an MLP in place of the product."""

from torch import Tensor

from forge.heads.base import mlp
from forge.heads.stoichiometry import StoichiometryHead


class MLPHead(StoichiometryHead):
    """Two hidden layers, as wide as the product has rank-one terms, give each species' change."""

    batchable = True

    def __init__(self, species: int, dim: int, rank: int) -> None:
        super().__init__(species, dim, rank)
        self.layers = mlp(species, rank * dim, rank * dim, species)

    def forward(self, reactants: Tensor) -> Tensor:
        return reactants + self.layers(reactants)
