"""Heads that advance a mechanical state. They work in units where the data is of order 1."""

from typing import NamedTuple

import torch
from torch import Tensor

from forge.heads.base import Head
from forge.heads.hamiltonian.integrators import Leapfrog


class Transitions(NamedTuple):
    """States [rows, dim] before and after the intervals `dt` [rows, 1]."""

    q: Tensor
    p: Tensor
    dt: Tensor
    next_q: Tensor
    next_p: Tensor


class HamiltonianHead(Head):
    """Built as `Head(dim)`, for `dim` coordinates. Most heads subclass `SeparableHead`."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def initialize(self, data: Transitions) -> None:
        """Set starting weights from training data, if the head has a closed-form fit."""

    def advance(self, q: Tensor, p: Tensor, dt: Tensor, integrator: Leapfrog) -> tuple[Tensor, Tensor]:
        """The state after `dt`."""
        raise NotImplementedError

    def energy(self, q: Tensor, p: Tensor) -> Tensor | None:
        """H [rows], or None for a head that has no Hamiltonian."""
        return None


class SeparableHead(HamiltonianHead):
    """H = T(p) + V(q). A subclass writes `kinetic` and `potential`, each [rows, dim] → [rows].

    Their gradients come from automatic differentiation, unless the subclass knows them.
    """

    def kinetic(self, p: Tensor) -> Tensor:
        raise NotImplementedError

    def potential(self, q: Tensor) -> Tensor:
        raise NotImplementedError

    def velocity(self, p: Tensor) -> Tensor:
        """∂T/∂p."""
        return torch.func.grad(lambda p: self.kinetic(p).sum())(p)

    def force(self, q: Tensor) -> Tensor:
        """−∂V/∂q."""
        return -torch.func.grad(lambda q: self.potential(q).sum())(q)

    def energy(self, q: Tensor, p: Tensor) -> Tensor:
        return self.kinetic(p) + self.potential(q)

    def advance(self, q: Tensor, p: Tensor, dt: Tensor, integrator: Leapfrog) -> tuple[Tensor, Tensor]:
        return integrator(self.velocity, self.force, q, p, dt)
