"""Heads that predict the cells of a multiplication table."""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, pad

from forge.algebra.elements import Fibers
from forge.heads.base import Head

MAX_ONE_HOT = 128


class Cells(NamedTuple):
    """Known cells, left · right = result, as element numbers [batch], and what a head may use beside them.

    third: random elements, which make triples of the first so many cells.
    chains: none, or (a, ab, bc, c) for triples in which both ab and bc are known cells.
    rivals: if given, the only elements that a product need be scored against.
    """

    left: Tensor
    right: Tensor
    result: Tensor
    third: Tensor
    chains: tuple[Tensor, ...] = ()
    rivals: Tensor | None = None


class TableHead(Head):
    """Built as `Head(order, dim, rank)`. A subclass writes `forward`."""

    def __init__(self, order: int, dim: int, rank: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        """Element numbers [batch], [batch] → logits [batch, order]."""
        raise NotImplementedError

    def rows(self, left: Tensor, right: Tensor) -> Tensor:
        """Every pairing of [rows] and [columns] → logits [rows, columns, order]. A head may have a quicker way."""
        return self(left.repeat_interleave(len(right)), right.repeat(len(left))).unflatten(0, (len(left), -1))

    def losses(self, cells: Cells, axioms: Collection[str]) -> dict[str, Tensor]:
        """Cross-entropy. A head with an algebra adds a term for each of `axioms`."""
        return {"task": cross_entropy(self(cells.left, cells.right), cells.result)}

    def arrays(self) -> dict[str, Tensor | str]:
        """Weights for `forge-app analyze`, under the names of its NPZ layout. By default, the first embedding."""
        return first_embedding(self, self.order)


def first_embedding(head: nn.Module, order: int) -> dict[str, Tensor | str]:
    """The first rows of the first embedding with a row for each element. Any further tokens are taken to follow."""
    for module in head.modules():
        if isinstance(module, Fibers | nn.Embedding) and len(module.weight) >= order:
            return {"embedding": (module() if isinstance(module, Fibers) else module.weight)[:order]}
    return {}


def pair_layer(layer: nn.Linear, fibers: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """`layer` on each pair's two fibers side by side. Its halves are applied once an element, not once a pair."""
    on_left, on_right = layer.weight.chunk(2, dim=1)
    lefts, rights = linear(fibers, on_left, layer.bias), linear(fibers, on_right)
    if not fibers.is_cuda or len(fibers) > MAX_ONE_HOT:
        return lefts.index_select(0, left) + rights.index_select(0, right)
    # A GPU multiplies by a small one-hot matrix sooner than it scatters a gradient, if the rows are in eights.
    table = pad(torch.cat([lefts, rights]), (0, 0, 0, -2 * len(fibers) % 8))
    places = torch.arange(len(table), device=table.device)
    return ((left[:, None] == places) | (right[:, None] + len(fibers) == places)).to(table.dtype) @ table
