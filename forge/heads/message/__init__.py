"""Heads that pass messages along a molecule's bonds."""

from collections.abc import Callable, Collection

from torch import Tensor
from torch_geometric.nn import Aggregation, MessagePassing

from forge.heads.base import Head


class _Sum(Aggregation):
    """torch-geometric's own sum scatters number by number, and this row by row, which saves a sixth of a step."""

    def forward(self, x: Tensor, index: Tensor, ptr: Tensor | None, dim_size: int, dim: int) -> Tensor:
        return x.new_zeros(*x.shape[:dim], dim_size, *x.shape[dim:][1:]).index_add_(dim, index, x)


class MessageHead(MessagePassing, Head):
    """One torch-geometric layer, built as `Head(dim, rank, bond_features)`. It sums its messages.

    A subclass writes `message`, whose arguments may be any of `x_i`, `x_j` and `bonds`.
    """

    propagate: Callable[..., Tensor]

    def __init__(self, dim: int, rank: int, bond_features: int) -> None:
        super().__init__(aggr=_Sum())

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """Skipped: it serves only TorchScript, and leaves a temporary file behind for every process."""

    def forward(self, atoms: Tensor, edges: Tensor, bonds: Tensor) -> Tensor:
        """States [atoms, dim], edges [2, edges] and features [edges, bond_features] → [atoms, dim]."""
        return self.propagate(edges, x=atoms, bonds=bonds)

    def axiom_losses(self, atoms: Tensor, edges: Tensor, axioms: Collection[str]) -> dict[str, Tensor]:
        """A term for each of `axioms` that the head has."""
        return {}
