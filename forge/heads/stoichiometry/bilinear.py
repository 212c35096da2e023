"""A mixture reacting with itself, through the bilinear product."""

import torch
from torch import Tensor
from torch.nn.functional import linear

from forge.algebra.elements import Fibers
from forge.algebra.product import BilinearProduct
from forge.heads.stoichiometry import StoichiometryHead

ROUNDS = 3


class PaperHead(StoichiometryHead):
    """The plainest reading of the paper: a mixture m is the sum of its species' fibers, and changes by μ(m, m).

    A species' change is read with its own fiber, so whatever the head conserves, its fibers conserve.
    """

    batchable = True

    def __init__(self, species: int, dim: int, rank: int) -> None:
        super().__init__(species, dim, rank)
        self.fibers, self.product = Fibers(species, dim), BilinearProduct(dim, rank, scale=0.6)
        self.fibers.weight.data /= species**0.5

    def forward(self, reactants: Tensor) -> Tensor:
        mixture = reactants @ self.fibers()
        return reactants + linear(self.product(mixture, mixture), self.fibers())


class BilinearHead(PaperHead):
    """The product of a mixture and a context, which says how far each rank-one term goes ahead.

    Twice the reactants give twice the products, which μ(m, m) cannot follow, so the context's side is squashed to
    between 0 and 1. The context starts from which species are present, and takes in each round's result.
    """

    def __init__(self, species: int, dim: int, rank: int) -> None:
        super().__init__(species, dim, rank)
        self.presence = Fibers(species, dim)
        self.presence.weight.data /= species**0.5

    def forward(self, reactants: Tensor) -> Tensor:
        mixture = reactants @ self.fibers()
        amounts, context = self.product.left(mixture), reactants.clamp(max=1) @ self.presence() + 0.3 * mixture
        for _ in range(ROUNDS):
            change = self.product.combine(amounts, torch.sigmoid(self.product.right(context)))
            context = context + change
        return reactants + linear(change, self.fibers())
