"""Potentials that are linear in their weights, so that one least-squares solve nearly fits them."""

import torch
from torch import Tensor, nn

from forge.heads.hamiltonian import SeparableHead, Transitions

RIDGES = tuple(10.0**-power for power in range(2, 15, 2))


def ridge_solve(design: Tensor, target: Tensor) -> Tensor:
    """Fit [rows, dim, k] to [rows, dim], with the ridge that best predicts a fifth of the rows."""
    aside = torch.arange(len(design), device=design.device) % 5 == 4
    a, b = design[~aside].flatten(0, 1), target[~aside].flatten()
    values, vectors = torch.linalg.eigh(a.T @ a)
    moments, largest = vectors.T @ (a.T @ b), values[-1].clamp_min(1e-300)
    solutions = [vectors @ (moments / (values.clamp_min(0) + ridge * largest)) for ridge in RIDGES]
    return min(solutions, key=lambda weights: float((design[aside] @ weights - target[aside]).square().sum()))


class LinearPotentialHead(SeparableHead):
    """T = Σ p²/2m with learned masses, and V = Σ c·φ(q). A subclass gives the basis φ and its forces."""

    batchable = True

    def __init__(self, dim: int, size: int) -> None:
        super().__init__(dim)
        self.inverse_mass = nn.Parameter(torch.ones(dim))
        self.coefficients = nn.Parameter(torch.zeros(size))

    def place_basis(self, data: Transitions) -> None:
        """Fit the basis to where the data lies."""
        raise NotImplementedError

    def basis(self, q: Tensor) -> Tensor:
        """φ, [rows, size]."""
        raise NotImplementedError

    def basis_forces(self, q: Tensor) -> Tensor:
        """−∂φ/∂q, [rows, dim, size]."""
        raise NotImplementedError

    def kinetic(self, p: Tensor) -> Tensor:
        return (p * self.velocity(p)).sum(-1) / 2

    def velocity(self, p: Tensor) -> Tensor:
        return p * self.inverse_mass

    def potential(self, q: Tensor) -> Tensor:
        return (self.basis(q) * self.coefficients).sum(-1)

    @torch.no_grad()
    def initialize(self, data: Transitions) -> None:
        """Solve Hamilton's equations in integral form, Δq = ∫p/m dt and Δp = ∫F dt, over each interval."""
        impulse = (data.p + data.next_p) / 2 * data.dt
        self._fit_masses(data, impulse)
        self.place_basis(data)
        # Simpson's rule, with the midpoint from the cubic through both ends and their velocities.
        middle = (data.q + data.next_q) / 2 + self.velocity(data.p - data.next_p) * data.dt / 8
        first, last = self.basis_forces(data.q), self.basis_forces(data.next_q)
        mean_forces = (first + 4 * self.basis_forces(middle) + last) / 6
        self.coefficients.copy_(ridge_solve(mean_forces * data.dt[..., None], data.next_p - data.p))
        # With the forces known, the Euler-Maclaurin term makes the masses fourth-order too.
        self._fit_masses(data, impulse + (first - last) @ self.coefficients * data.dt**2 / 12)

    def _fit_masses(self, data: Transitions, impulse: Tensor) -> None:
        weight = impulse.square().sum(0)
        fitted = ((data.next_q - data.q) * impulse).sum(0) / weight
        # A coordinate that never moves says nothing of its mass.
        moves = weight > 1e-12 * weight.max()
        self.inverse_mass.copy_(fitted.where(moves, fitted[weight.argmax()]).nan_to_num(1))
