"""Heads that predict a reaction's products from its reactants."""

from torch import Tensor

from forge.heads.base import Head


class StoichiometryHead(Head):
    """Built as `Head(species, dim, rank)`. A subclass writes `forward`."""

    def __init__(self, species: int, dim: int, rank: int) -> None:
        super().__init__()
        self.species = species

    def forward(self, reactants: Tensor) -> Tensor:
        """Amounts of each species [batch, species] → real-valued amounts after the reaction, likewise."""
        raise NotImplementedError
