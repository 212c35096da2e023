"""The baseline message: an MLP of both atoms and their bond."""

from torch import Tensor, nn
from torch.nn.functional import silu

from forge.heads.message import MessageHead


class MLPMessage(MessageHead):
    """One hidden layer of R·d units, which gives it the parameter count of the `bilinear` head."""

    def __init__(self, dim: int, rank: int, bond_features: int) -> None:
        super().__init__(dim, rank, bond_features)
        self.sender, self.receiver = (nn.Linear(dim, rank * dim, bias=False) for _ in range(2))
        self.bond = nn.Linear(bond_features, rank * dim)
        self.output = nn.Linear(rank * dim, dim, bias=False)

    def forward(self, atoms: Tensor, edges: Tensor, bonds: Tensor) -> Tensor:
        return self.output(self.propagate(edges, x=(self.sender(atoms), self.receiver(atoms)), bonds=bonds))

    def message(self, x_i: Tensor, x_j: Tensor, bonds: Tensor) -> Tensor:
        return silu(x_i + x_j + self.bond(bonds))
