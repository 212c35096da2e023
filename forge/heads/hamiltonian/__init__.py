"""Heads that advance a mechanical state. They work in units where the data is of order 1."""

from typing import NamedTuple

import torch
from torch import Tensor

from forge.heads.base import Head
from forge.heads.hamiltonian.integrators import GaussLegendre, Integrator, Leapfrog


class Transitions(NamedTuple):
    """States [rows, dim] before and after the intervals `dt` [rows, 1]."""

    q: Tensor
    p: Tensor
    dt: Tensor
    next_q: Tensor
    next_p: Tensor


class HamiltonianHead(Head):
    """Built as `Head(dim)`, for `dim` coordinates. A subclass writes `energy`, or else `advance`."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def initialize(self, data: Transitions) -> None:
        """Set starting weights from training data, if the head has a closed-form fit."""

    def energy(self, q: Tensor, p: Tensor) -> Tensor | None:
        """H [rows], or None for a head that has no Hamiltonian."""
        return None

    def gradients(self, q: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
        """∂H/∂q and ∂H/∂p."""

        def total(q: Tensor, p: Tensor) -> Tensor:
            if (energy := self.energy(q, p)) is None:
                raise NotImplementedError(f"{type(self).__name__} has no energy.")
            return energy.sum()

        return torch.func.grad(total, argnums=(0, 1))(q, p)

    def rates(self, q: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
        """dq/dt and dp/dt."""
        by_q, by_p = self.gradients(q, p)
        return by_p, -by_q

    def advance(self, q: Tensor, p: Tensor, dt: Tensor, integrator: Integrator) -> tuple[Tensor, Tensor]:
        """The state after `dt`. Leapfrog needs a separable H, so the implicit method of its order stands in."""
        if isinstance(integrator, Leapfrog):
            integrator = GaussLegendre(integrator.order, integrator.substeps)
        return integrator(self.rates, q, p, dt)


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

    def rates(self, q: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
        return self.velocity(p), self.force(q)

    def advance(self, q: Tensor, p: Tensor, dt: Tensor, integrator: Integrator) -> tuple[Tensor, Tensor]:
        if isinstance(integrator, Leapfrog):
            return integrator(self.velocity, self.force, q, p, dt)
        return super().advance(q, p, dt, integrator)
