"""The one-layer transformer of Nanda et al. (2023), "Progress measures for grokking"."""

import torch
from torch import Tensor, nn

from forge.algebra.elements import Fibers
from forge.errors import InputError
from forge.heads.group_table import TableHead

HEADS = 4


def _linear(inputs: int, outputs: int, spread: float, bias: bool = False) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=spread)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


class TransformerHead(TableHead):
    """Reads "a b =" and answers at "=": four heads, a ReLU layer of `rank` · `dim` units, and no layer norm.

    Only the last position is read, so there is one query, and keys and values are found once an element.
    """

    batchable = True

    def __init__(self, order: int, dim: int, rank: int) -> None:
        super().__init__(order, dim, rank)
        if dim % HEADS:
            raise InputError(f"The transformer has {HEADS} heads, so --dim must be a multiple of {HEADS}.")
        spread = dim**-0.5
        self.fibers, self.positions = Fibers(order + 1, dim), Fibers(3, dim)
        for embedding in (self.fibers, self.positions):
            nn.init.normal_(embedding.weight, std=spread)
        self.query, self.key, self.value, self.mix = (_linear(dim, dim, spread) for _ in range(4))
        self.up, self.down = _linear(dim, rank * dim, spread, True), _linear(rank * dim, dim, spread, True)
        self.unembed = _linear(dim, order, order**-0.5)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        fibers, (first, second, third) = self.fibers(), self.positions()
        equals = fibers[-1:] + third
        tokens = torch.cat([fibers[:-1] + first, fibers[:-1] + second, equals])
        keys, values = (layer(tokens).unflatten(1, (HEADS, -1)) for layer in (self.key, self.value))
        scores = (keys * self.query(equals).view(HEADS, -1)).sum(-1) / keys.shape[-1] ** 0.5
        places = torch.stack([left, right + self.order, torch.full_like(left, 2 * self.order)]).flatten()
        attention = scores.index_select(0, places).view(3, -1, HEADS, 1).softmax(0)
        attended = (attention * values.index_select(0, places).unflatten(0, (3, -1))).sum(0)
        stream = equals + self.mix(attended.flatten(1))
        return self.unembed(stream + self.down(self.up(stream).relu()))
