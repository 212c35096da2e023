"""The paper's Hamiltonian head and its baseline."""

import torch
from torch import Tensor

from forge.heads.base import mlp
from forge.heads.hamiltonian import HamiltonianHead, SeparableHead
from forge.heads.hamiltonian.integrators import Integrator

WIDTH = 64


class PaperHead(SeparableHead):
    """T and V are SiLU MLPs of three layers."""

    batchable = True

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self.t, self.v = mlp(dim, WIDTH, WIDTH, 1), mlp(dim, WIDTH, WIDTH, 1)

    def kinetic(self, p: Tensor) -> Tensor:
        return self.t(p).squeeze(-1)

    def potential(self, q: Tensor) -> Tensor:
        return self.v(q).squeeze(-1)


class UnconstrainedHead(HamiltonianHead):
    """An MLP, of about as many parameters, that gives the state's mean rate of change over an interval."""

    batchable = True

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        width = round(WIDTH * 2**0.5)
        self.rate = mlp(2 * dim, width, width, 2 * dim)

    def advance(self, q: Tensor, p: Tensor, dt: Tensor, integrator: Integrator) -> tuple[Tensor, Tensor]:
        change = self.rate(torch.cat([q, p], dim=-1)) * dt
        return q + change[..., : self.dim], p + change[..., self.dim :]
