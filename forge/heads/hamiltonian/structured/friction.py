"""Forces against the motion: viscous, dry and quadratic."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from forge.heads.hamiltonian.structured.design import Array, Frame, Structure, add_constants, arrays

SPEED_POWERS = {"viscous": 1, "dry": 0, "quadratic": 2}
# Dry friction changes sign over this share of the usual speed. A true jump would stall the integrator.
CREEP = 2e-3


class Channel(NamedTuple):
    """A speed that friction acts on: of some coordinates together, or of a joint against the arm before it."""

    coordinates: tuple[int, ...]
    against: int | None = None


def channels_of(structure: Structure, dim: int, kind: str) -> list[Channel]:
    if structure.bodies:
        return [Channel(body) for body in structure.bodies]
    channels = [Channel((index,)) for index in range(dim)]
    channels += [Channel((outer,), inner) for inner, outer in pairwise(structure.periodic)]
    # Two or three coordinates may be those of one body. Viscous drag on it is a sum of the channels above.
    if dim in (2, 3) and not structure.periodic and kind != "viscous":
        channels.append(Channel(tuple(range(dim))))
    return channels


def friction_terms(structure: Structure, dim: int) -> dict[str, tuple[str, Channel]]:
    return {
        label: (kind, channel)
        for kind in structure.friction
        for index, channel in enumerate(channels_of(structure, dim, kind))
        if (label := f"{kind} {index}") not in structure.dropped
    }


class Friction(nn.Module):
    """Each term is a force of coefficient × speed^power. Speeds are in the term's own unit, `speed_units`."""

    to_parts: Tensor
    to_terms: Tensor
    powers: Tensor

    def __init__(self, structure: Structure, frame: Frame) -> None:
        super().__init__()
        terms = friction_terms(structure, len(frame.unit))
        self.labels, self.terms, unit = list(terms), list(terms.values()), np.array(frame.unit)
        self.speed_units = [unit[list(channel.coordinates)].mean() for _, channel in self.terms]
        parts, owners, axes = [], [], np.diag(unit)
        for index, (_, channel) in enumerate(self.terms):
            for coordinate in channel.coordinates:
                part = axes[coordinate] - (0 if channel.against is None else axes[channel.against])
                parts.append(part / self.speed_units[index])
                owners.append(index)
        powers = [SPEED_POWERS[kind] for kind, _ in self.terms]
        add_constants(self, to_parts=np.array(parts).T, to_terms=np.eye(len(terms))[owners], powers=powers)
        self.coefficients = nn.Parameter(torch.zeros(len(terms), dtype=torch.float64))

    def force(self, xp: Any, creep: float = CREEP) -> Callable[[Array], Array]:
        blur = torch.where(self.powers == 0, max(creep, CREEP) ** 2, torch.full_like(self.powers, 1e-30))
        to_parts, to_terms, weights, powers, blur = arrays(
            xp, self.to_parts, self.to_terms, -self.coefficients, (self.powers - 1) / 2, blur
        )

        def evaluate(v: Array) -> Array:
            parts = v @ to_parts
            drag = xp.exp(xp.log((parts * parts) @ to_terms + blur) * powers) * weights
            return (parts * (drag @ to_terms.T)) @ to_parts.T

        return evaluate

    def power(self, v: np.ndarray) -> np.ndarray:
        """The rate at which it gives energy to motion at the velocities [..., dim]."""
        return (self.force(np)(v) * v).sum(-1)
