"""Heads that predict the cells of a multiplication table."""

from collections.abc import Collection
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from forge.heads.base import Head


class Cells(NamedTuple):
    """Known cells, left · right = result, as element numbers [batch]. `third` completes a random triple."""

    left: Tensor
    right: Tensor
    result: Tensor
    third: Tensor


class TableHead(Head):
    """Built as `Head(order, dim, rank)`. A subclass writes `forward`."""

    def __init__(self, order: int, dim: int, rank: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        """Element numbers [batch], [batch] → logits [batch, order]."""
        raise NotImplementedError

    def losses(self, cells: Cells, axioms: Collection[str]) -> dict[str, Tensor]:
        """Cross-entropy. A head with an algebra adds a term for each of `axioms`."""
        return {"task": cross_entropy(self(cells.left, cells.right), cells.result)}


def pair_layer(layer: nn.Linear, fibers: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """`layer` on each pair's two fibers side by side. Its halves are applied once an element, not once a pair."""
    on_left, on_right = layer.weight.chunk(2, dim=1)
    return linear(fibers, on_left, layer.bias).index_select(0, left) + linear(fibers, on_right).index_select(0, right)
