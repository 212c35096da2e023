"""The MLP of Dixon's "Grokking Collapses the Algorithm, Not the Function"."""

from torch import Tensor, nn

from forge.algebra.elements import Fibers
from forge.heads.group_table import TableHead, pair_layer


class DixonHead(TableHead):
    """fc2(ReLU(fc1(a ‖ b))), with one embedding for both operands and `rank` · `dim` hidden units."""

    batchable = True

    def __init__(self, order: int, dim: int, rank: int) -> None:
        super().__init__(order, dim, rank)
        self.fibers = Fibers(order, dim)
        self.fc1, self.fc2 = nn.Linear(2 * dim, rank * dim), nn.Linear(rank * dim, order)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        return self.fc2(pair_layer(self.fc1, self.fibers(), left, right).relu())
