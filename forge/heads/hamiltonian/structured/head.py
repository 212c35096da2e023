"""H = ½·pᵀM(q)⁻¹p + V(q), with friction."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from forge.heads.hamiltonian import HamiltonianHead
from forge.heads.hamiltonian.adaptive import Field, trace
from forge.heads.hamiltonian.structured.design import Array, Frame, Structure
from forge.heads.hamiltonian.structured.friction import CREEP, Friction
from forge.heads.hamiltonian.structured.inertia import Masses, MassMatrix
from forge.heads.hamiltonian.structured.radial import CoupledDistances, PowerLaw, RadialCurve
from forge.heads.hamiltonian.structured.series import SeriesPotential
from forge.heads.hamiltonian.structured.smooth import SmoothPotential

# Friction that is not smooth would need tiny steps at every turn, for digits that no such fit has.
KINKED_TOLERANCE = 1e-6


class StructuredHead(HamiltonianHead):
    """With no structure given, V is a quadratic."""

    def __init__(self, dim: int, structure: Structure | None = None, frame: Frame | None = None) -> None:
        super().__init__(dim)
        self.structure = structure = structure or Structure(degree=2)
        self.frame = frame = frame or Frame((0.0,) * dim, (1.0,) * dim, (1.0,) * dim)
        self.inertia = (MassMatrix if structure.inertia == "matrix" else Masses)(structure, frame)
        self.series = SeriesPotential(structure, frame) if structure.degree else None
        self.smooth = SmoothPotential(dim, structure.smooth) if structure.smooth else None
        radial = CoupledDistances if structure.coupling else RadialCurve if structure.curve else PowerLaw
        self.radial = radial(structure, frame) if structure.radial else None
        self.friction = Friction(structure, frame) if structure.friction else None
        self.potentials = [term for term in (self.series, self.smooth, self.radial) if term]

    @property
    def size(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def labelled(self) -> dict[str, Any]:
        """The terms whose coefficients can be dropped one by one, by their coefficients' name."""
        return {f"{name}.coefficients": term for name, term in self.named_children() if hasattr(term, "labels")}

    def angles_in_use(self) -> set[int]:
        """The coordinates of which V or M has a harmonic."""
        terms = [*self.series.terms] if self.series else []
        terms += [term for *_, term in self.inertia.entries] if isinstance(self.inertia, MassMatrix) else []
        return {index for term in terms for index, wave in enumerate(term.waves) if wave}

    def potential(self, q: Tensor) -> Tensor:
        return sum((term(q) for term in self.potentials), q.new_zeros(len(q)))

    def force(self, xp: Any) -> Callable[[Array], Array]:
        """−∂V/∂q."""
        forces = [term.force(xp) for term in self.potentials]
        return forces[0] if len(forces) == 1 else lambda q: sum((force(q) for force in forces), 0 * q)

    def field(self, xp: Any, creep: float = CREEP, damped: bool = True) -> Field:
        """The equations of motion at the present weights. A larger `creep` blurs dry friction more."""
        motion, force = self.inertia.motion(xp), self.force(xp)
        drag = self.friction.force(xp, creep) if self.friction and damped else None

        def rates(q: Array, p: Array) -> tuple[Array, Array]:
            (v, inertial), f = motion(q, p), force(q)
            f = f if inertial is None else f + inertial
            return v, f + drag(v) if drag else f

        return Field(rates, (lambda p: motion(None, p)[0]) if isinstance(self.inertia, Masses) else None)

    def rates(self, q: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
        return self.field(torch).rates(q, p)

    def velocity(self, q: Tensor, p: Tensor) -> Tensor:
        return self.inertia.motion(torch)(q, p)[0]

    def energy(self, q: Tensor, p: Tensor) -> Tensor:
        return (p * self.velocity(q, p)).sum(-1) / 2 + self.potential(q)

    def gradients(self, q: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
        v, f = self.field(torch, damped=False).rates(q, p)
        return -f, v

    def applied(self, q: Tensor, v: Tensor) -> Tensor:
        """The potential's force and friction."""
        force = self.force(torch)(q)
        return force + self.friction.force(torch)(v) if self.friction else force

    def acceleration(self, q: Tensor, v: Tensor) -> Tensor:
        return self.velocity(q, self.applied(q, v) - self.inertia.reaction(q, v, 0 * v))

    def trace(self, starts: np.ndarray, times: np.ndarray, tolerance: float, effort: float) -> np.ndarray:
        """Canonical states at `times`: see `adaptive.trace`."""
        sizes = np.concatenate([np.ones(self.dim), self.inertia.usual.abs().cpu().numpy()])
        if set(self.structure.friction) - {"viscous"}:
            tolerance = max(tolerance, KINKED_TOLERANCE)
        return trace(self.field(np), starts, times, sizes, tolerance, effort)
