"""Heads that pass messages along a molecule's bonds."""

from collections.abc import Callable, Collection

from torch import Tensor
from torch_geometric.nn import MessagePassing

from forge.heads.base import Head


class MessageHead(MessagePassing, Head):
    """One torch-geometric layer, built as `Head(dim, rank, bond_features)`. It sums its messages.

    A subclass writes `message`, whose arguments may be any of `x_i`, `x_j` and `bonds`.
    """

    propagate: Callable[..., Tensor]

    def __init__(self, dim: int, rank: int, bond_features: int) -> None:
        super().__init__(aggr="sum")

    def forward(self, atoms: Tensor, edges: Tensor, bonds: Tensor) -> Tensor:
        """States [atoms, dim], edges [2, edges] and features [edges, bond_features] → [atoms, dim]."""
        return self.propagate(edges, x=atoms, bonds=bonds)

    def axiom_losses(self, atoms: Tensor, edges: Tensor, axioms: Collection[str]) -> dict[str, Tensor]:
        """A term for each of `axioms` that the head has."""
        return {}
