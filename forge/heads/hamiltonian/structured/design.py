"""What a structured head is built from, and what its terms share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

Array = Any
"""A tensor or a NumPy array. Forces are written once for both: torch differentiates, and NumPy rolls out."""


@dataclass(frozen=True)
class Structure:
    """Which terms the Hamiltonian has.

    periodic: the coordinates that are angles.
    degree: of the potential's series in the coordinates and the angles' harmonics; 0 for none.
    smooth: the degree of a potential of no special form; 0 for none.
    radial: whether there is a potential of the distance to a centre, or between bodies.
    curve: the terms of that potential, or 0 for a power law. A `soft` one is smooth at distance 0.
    coupling: the degree of one series in all the distances, which then stands in for those of each.
    bodies: each body's coordinates. Bodies of one `species` share their mass and their potentials.
    inertia: masses in known ratios, or fitted ones, or a matrix that is a series of `inertia_degree`.
    linked: whether that matrix is the one of a chain of arms, where M[i, j] varies only with θᵢ − θⱼ.
    dropped: labels of coefficients that are held at zero.
    """

    periodic: tuple[int, ...] = ()
    degree: int = 0
    smooth: int = 0
    radial: Literal["central", "pairwise"] | None = None
    curve: int = 0
    soft: bool = False
    coupling: int = 0
    bodies: tuple[tuple[int, ...], ...] = ()
    species: tuple[int, ...] = ()
    inertia: Literal["fixed", "diagonal", "matrix"] = "fixed"
    inertia_degree: int = 0
    linked: bool = False
    friction: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()


@dataclass(frozen=True)
class Frame:
    """The head's units. It sees (q − origin) / unit, p · unit / action and t / time.

    `masses` are the expected ones, in the head's units. Motion alone cannot tell a common factor in them, so
    the mass of the coordinate `anchor` is held. With measured momenta nothing is held, and `anchor` is None.
    """

    origin: tuple[float, ...]
    unit: tuple[float, ...]
    masses: tuple[float, ...]
    anchor: int | None = 0
    time: float = 1.0
    action: float = 1.0

    @property
    def length(self) -> float:
        """One unit for all coordinates, in which distances are measured."""
        return float(np.mean(self.unit))

    @property
    def aspect(self) -> np.ndarray:
        return np.array(self.unit) / self.length

    @property
    def energy(self) -> float:
        return self.action / self.time


class Kinematics(NamedTuple):
    """Estimates [rows, dim] of the motion, and how far each row is trusted [rows, 1].

    `p` and its rate `push` are there if momenta were measured.
    """

    q: Tensor
    v: Tensor
    a: Tensor
    trust: Tensor
    p: Tensor | None = None
    push: Tensor | None = None


class Potential(nn.Module):
    """A term of V, linear in its `coefficients`."""

    coefficients: nn.Parameter

    def variants(self) -> list[dict[str, float]]:
        """Values of its other tensors, by name, for the closed-form fit to choose among."""
        return [{}]

    def place(self, data: Kinematics) -> None:
        """Fit the basis to where the data lies."""

    def forward(self, q: Tensor) -> Tensor:
        """V [rows]."""
        raise NotImplementedError

    def force(self, xp: Any) -> Callable[[Array], Array]:
        """−∂V/∂q at the present weights, as a function on the arrays of the library `xp`."""
        raise NotImplementedError


def arrays(xp: Any, *tensors: Tensor) -> list[Array]:
    return [tensor.detach().cpu().numpy() if xp is np else tensor for tensor in tensors]


def add_constants(module: nn.Module, **values: Any) -> None:
    """Buffers that follow from the structure, and so are not stored."""
    for name, value in values.items():
        module.register_buffer(name, tensor_of(value), persistent=False)


def tensor_of(values: Any) -> Tensor:
    return torch.tensor(np.asarray(values, dtype=float))
