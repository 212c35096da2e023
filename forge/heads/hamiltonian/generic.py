"""A potential of no special form."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from forge.heads.hamiltonian import Transitions
from forge.heads.hamiltonian.linear import LinearPotentialHead


class GenericHead(LinearPotentialHead):
    """V is a sum of fixed tanh ridges, in random directions and of random widths."""

    directions: Tensor
    offsets: Tensor

    def __init__(self, dim: int) -> None:
        size = 128 if dim == 1 else 512
        super().__init__(dim, size)
        steepness = torch.empty(size).uniform_(0.5, 4.0)
        self.register_buffer("directions", normalize(torch.randn(dim, size), dim=0) * steepness)
        self.register_buffer("offsets", torch.randn(size))

    def place_basis(self, data: Transitions) -> None:
        spread = data.q.std(0)
        self.directions /= spread.clamp_min(1e-6 * spread.max() + 1e-30)[:, None]
        # Each ridge passes near a point of the data.
        anchors = data.q[torch.randint(len(data.q), self.offsets.shape)]
        self.offsets.copy_(self.offsets / 2 - (anchors * self.directions.T).sum(1))

    def basis(self, q: Tensor) -> Tensor:
        return torch.tanh(q @ self.directions + self.offsets)

    def basis_forces(self, q: Tensor) -> Tensor:
        return (self.basis(q).square() - 1)[..., None, :] * self.directions

    def force(self, q: Tensor) -> Tensor:
        return ((self.basis(q).square() - 1) * self.coefficients) @ self.directions.T
