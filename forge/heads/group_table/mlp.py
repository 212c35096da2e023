"""The paper's baseline: an MLP in place of the product."""

import math

from torch import Tensor, nn
from torch.nn.functional import linear

from forge.algebra.elements import Fibers
from forge.heads.base import mlp
from forge.heads.group_table import TableHead, pair_layer


class MLPHead(TableHead):
    """Two hidden layers, as wide as gives the parameter count of the `paper` head of this size."""

    batchable = True

    def __init__(self, order: int, dim: int, rank: int) -> None:
        super().__init__(order, dim, rank)
        # The layers hold h² + (3d + 2)h + d weights; the product, identity and inverse (3R + 4)d² + 4d.
        half = (3 * dim + 2) / 2
        hidden = round(math.sqrt(half**2 + (3 * rank + 4) * dim**2 + 3 * dim) - half)
        self.fibers = Fibers(order, dim)
        self.first, self.rest = nn.Linear(2 * dim, hidden), mlp(hidden, hidden, dim, activation=nn.ReLU)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        fibers = self.fibers()
        return linear(self.rest(pair_layer(self.first, fibers, left, right).relu()), fibers)
