"""Potentials of a distance: from each body to a fitted centre, or between every two bodies."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import torch
from numpy.polynomial.chebyshev import chebint
from torch import Tensor, nn

from forge.heads.hamiltonian.structured.design import (
    Array,
    Frame,
    Kinematics,
    Potential,
    Structure,
    add_constants,
    arrays,
    tensor_of,
)
from forge.heads.hamiltonian.structured.series import Basis, terms_up_to

FIRST_EXPONENTS = (-7.0, -2.0, 1.0, 4.0)
LANDMARKS = 16
EDGE = 1 - 1e-12  # The slope of arccos is infinite at 1.


def links_of(structure: Structure) -> dict[tuple[int, ...], tuple[int, ...]]:
    """The bodies of each distance, and their species. Links of the same species share a potential."""
    links = combinations(range(len(structure.bodies)), 2 if structure.radial == "pairwise" else 1)
    return {link: tuple(sorted(structure.species[body] for body in link)) for link in links}


def _centre(points: Tensor, pulls: Tensor, trust: Tensor) -> Tensor:
    """The point nearest to every line of acceleration. A faint ridge settles what those leave open."""
    pulls, middle = pulls * trust, points.mean(0)
    strength = pulls.square().sum(1, keepdim=True)
    normal = (strength.sum() * (1 + 1e-12) + 1e-200) * torch.eye(len(middle)).to(pulls) - pulls.T @ pulls
    across = strength * (points - middle) - pulls * (pulls * (points - middle)).sum(1, keepdim=True)
    return middle + torch.linalg.solve(normal, across.sum(0))


def _centre_in_a_field(points: Tensor, pulls: Tensor, trust: Tensor) -> Tensor:
    """The same under an unknown uniform field g: (a − g) ∧ (q − c) = 0 is linear in c, g and the constant g ∧ c."""
    space, middle = points.shape[1], points.mean(0)
    q, a, axes = points - middle, pulls - pulls.mean(0), torch.eye(space).to(points)
    i, j = torch.triu_indices(space, space, 1)

    def wedge(first: Tensor, second: Tensor) -> Tensor:
        return first[..., i] * second[..., j] - first[..., j] * second[..., i]

    terms = [*(wedge(a, axis) for axis in axes), *(wedge(axis, q) for axis in axes), wedge(a, q)]
    both = torch.stack([((term - term.mean(0)) * trust).flatten() for term in terms], dim=1)
    normal = both.T @ both
    ridge = (1e-12 * normal.trace() + 1e-200) * torch.eye(2 * space).to(points)
    return middle + torch.linalg.solve(normal[:-1, :-1] + ridge, normal[:-1, -1])[:space]


class RadialPotential(Potential):
    """A subclass gives the potential of each link, and its slope, from the squared distances [rows, links].

    `middle` and `reach` hold the middle and half the range of each link's log(distance² + softness).
    """

    to_offsets: Tensor
    shift: Tensor
    to_links: Tensor
    to_kinds: Tensor
    middle: Tensor
    reach: Tensor
    softness: Tensor

    def __init__(self, structure: Structure, frame: Frame) -> None:
        super().__init__()
        links, space = links_of(structure), len(structure.bodies[0])
        self.links, self.kinds, self.soft = list(links), list(dict.fromkeys(links.values())), structure.soft
        signs = np.zeros((len(frame.unit), len(links) * space))
        for index, link in enumerate(links):
            for body, sign in zip(link, (1, -1), strict=False):
                signs[structure.bodies[body], index * space + np.arange(space)] = sign
        shift = np.array(frame.origin) @ signs / frame.length
        self.centre, self.in_field = None, structure.degree == 1
        if structure.radial == "central":
            # Measured from the first body's origin, so that a far centre costs no digits.
            self.centre = nn.Parameter(torch.zeros(space, dtype=torch.float64))
            shift -= np.tile(shift[:space], len(links))
        add_constants(
            self,
            to_offsets=signs * frame.aspect[:, None],
            shift=shift,
            to_links=np.eye(len(links)).repeat(space, axis=0),
            to_kinds=[[kind == own for kind in self.kinds] for own in links.values()],
        )
        for name, value in {"middle": 0.0, "reach": 1.0, "softness": 1e-30}.items():
            self.register_buffer(name, torch.full((len(links),), value, dtype=torch.float64))

    def _shift(self) -> Tensor:
        return self.shift if self.centre is None else self.shift - self.centre.repeat(len(self.links))

    def squares(self, q: Tensor) -> Tensor:
        return (q @ self.to_offsets + self._shift()).square() @ self.to_links

    def place(self, data: Kinematics) -> None:
        if self.centre is not None:
            space = len(self.centre)
            points = (data.q @ self.to_offsets + self.shift).view(-1, space)
            pulls, trust = (data.a @ self.to_offsets).view(-1, space), data.trust.repeat_interleave(len(self.links), 0)
            self.centre.copy_((_centre_in_a_field if self.in_field else _centre)(points, pulls, trust))
        squares = self.squares(data.q)
        for members in self.to_kinds.T.bool():
            if self.soft:
                self.softness[members] = squares[:, members].median() / 2 + 1e-30
            low, high = (squares + self.softness)[:, members].log().aminmax()
            self.middle[members], self.reach[members] = (low + high) / 2, ((high - low) / 2).clamp_min(1e-3)

    def along_links(self, squares: Tensor) -> Tensor:
        """Parts [rows, any] whose sum is V."""
        raise NotImplementedError

    def tension(self, xp: Any) -> Callable[[Array], Array]:
        """The attraction of each link divided by its length, which is 2·∂V/∂(distance²)."""
        raise NotImplementedError

    def forward(self, q: Tensor) -> Tensor:
        return self.along_links(self.squares(q)).sum(-1)

    def force(self, xp: Any) -> Callable[[Array], Array]:
        tension = self.tension(xp)
        to_offsets, shift, to_links, back = arrays(
            xp, self.to_offsets, self._shift(), self.to_links, -self.to_offsets.T.contiguous()
        )

        def evaluate(q: Array) -> Array:
            offsets = q @ to_offsets + shift
            return (offsets * (tension((offsets * offsets) @ to_links) @ to_links.T)) @ back

        return evaluate


class PowerLaw(RadialPotential):
    """An attraction of coefficient × (distance / its middle)^exponent, with one exponent for all links."""

    def __init__(self, structure: Structure, frame: Frame) -> None:
        super().__init__(structure, frame)
        self.coefficients = nn.Parameter(torch.zeros(len(self.kinds), dtype=torch.float64))
        self.exponent = nn.Parameter(torch.ones(1, dtype=torch.float64))

    def variants(self) -> list[dict[str, float]]:
        return [{"exponent": exponent} for exponent in FIRST_EXPONENTS]

    def along_links(self, squares: Tensor) -> Tensor:
        power = self.exponent + 1 + 1e-300  # The limit at 0 is the logarithm.
        growth = torch.expm1(power * ((squares + self.softness).log() - self.middle) / 2) / power
        return growth * (self.to_kinds @ self.coefficients) * (self.middle / 2).exp()

    def tension(self, xp: Any) -> Callable[[Array], Array]:
        strengths = (self.to_kinds @ self.coefficients) * (-self.exponent * self.middle / 2).exp()
        strengths, power, softness = arrays(xp, strengths, (self.exponent - 1) / 2, self.softness)
        return lambda squares: xp.exp(xp.log(squares + softness) * power) * strengths


class RadialCurve(RadialPotential):
    """The slope of V against log distance is a Chebyshev series. Well past the data, that slope is held."""

    orders: Tensor
    integral: Tensor
    landmarks: Tensor | None

    def __init__(self, structure: Structure, frame: Frame) -> None:
        super().__init__(structure, frame)
        self.coefficients = nn.Parameter(torch.zeros(len(self.kinds), structure.curve, dtype=torch.float64))
        add_constants(self, orders=np.arange(structure.curve + 1), integral=chebint(np.eye(structure.curve)).T)
        follows = self.in_field and self.centre is not None
        self.register_buffer("landmarks", tensor_of(np.ones((LANDMARKS, len(frame.unit)))) if follows else None)

    def _middle(self) -> Tensor:
        """In a field, the data may lie to one side of the centre, which it then hardly pins down.

        There the series moves with the centre, so that a fit can shift that without reshaping the curve.
        """
        if self.landmarks is None:
            return self.middle
        return self.middle + (self.squares(self.landmarks) + self.softness).log().mean()

    def place(self, data: Kinematics) -> None:
        super().place(data)
        if self.landmarks is not None:
            self.landmarks.copy_(data.q[torch.linspace(0, len(data.q) - 1, LANDMARKS).long()])
            self.middle -= self._middle() - self.middle
        # A series of low degree can be trusted further beyond its data.
        self.reach *= 1 + min(1.0, 60 / self.coefficients.shape[1] ** 2)

    def along_links(self, squares: Tensor) -> Tensor:
        x = ((squares + self.softness).log() - self._middle()) / self.reach
        inside, weights = x.clamp(-EDGE, EDGE), self.to_kinds @ self.coefficients
        waves = (inside.acos()[..., None] * self.orders).cos()
        beyond = (waves[..., :-1] * weights).sum(-1) * (x - inside)
        return ((waves * (weights @ self.integral)).sum(-1) + beyond) * self.reach / 2

    def tension(self, xp: Any) -> Callable[[Array], Array]:
        weights, orders, middle, reach, softness = arrays(
            xp, self.to_kinds @ self.coefficients, self.orders[:-1], self._middle(), self.reach, self.softness
        )

        def evaluate(squares: Array) -> Array:
            squares = squares + softness
            angles = xp.arccos(((xp.log(squares) - middle) / reach).clip(-EDGE, EDGE))
            return (xp.cos(angles[..., None] * orders) * weights).sum(-1) / squares

        return evaluate


class CoupledDistances(RadialPotential):
    """V is a polynomial in the logarithms of all the distances, as the bonds and angles of a molecule need."""

    def __init__(self, structure: Structure, frame: Frame) -> None:
        super().__init__(structure, frame)
        count = len(self.links)
        terms, plain = list(terms_up_to(structure.coupling, count, ()))[1:], Frame((0,) * count, (1,) * count, ())
        self.values, self.slopes = Basis(terms, plain, True, False), Basis(terms, plain, False, True)
        self.coefficients = nn.Parameter(torch.zeros(len(terms), dtype=torch.float64))

    def along_links(self, squares: Tensor) -> Tensor:
        return self.values.features(torch)((squares.log() - self.middle) / self.reach) * self.coefficients

    def tension(self, xp: Any) -> Callable[[Array], Array]:
        features, weights = self.slopes.features(xp), 2 * self.slopes.gradient(self.coefficients) / self.reach
        weights, middle, reach = arrays(xp, weights, self.middle, self.reach)
        return lambda squares: features((xp.log(squares) - middle) / reach) @ weights / squares
