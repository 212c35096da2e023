"""Polynomials in the coordinates times harmonics of the angles: a family that holds its own derivatives."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from forge.heads.hamiltonian.structured.design import Array, Frame, Potential, Structure, add_constants, arrays


class Term(NamedTuple):
    """Π qⱼ^powerⱼ times the cosine, or the sine, of Σ waveⱼ·θⱼ."""

    powers: tuple[int, ...]
    waves: tuple[int, ...]
    sine: bool

    @property
    def degree(self) -> int:
        return sum(self.powers) + sum(map(abs, self.waves))


def _orders(periodic: Sequence[bool], total: int) -> Iterator[tuple[int, ...]]:
    """Whole numbers whose sizes add up to `total`. Only an angle's may be negative."""
    if not total or not periodic:
        yield from [] if total else [(0,) * len(periodic)]
        return
    for first in range(total, -total - 1 if periodic[0] else -1, -1):
        yield from ((first, *rest) for rest in _orders(periodic[1:], total - abs(first)))


def terms_up_to(degree: int, dim: int, periodic: Sequence[int]) -> Iterator[Term]:
    """The lowest first, from the constant."""
    angle = [index in periodic for index in range(dim)]
    for orders in (orders for total in range(degree + 1) for orders in _orders(angle, total)):
        waves = tuple(order * is_angle for order, is_angle in zip(orders, angle, strict=True))
        powers = tuple(order - wave for order, wave in zip(orders, waves, strict=True))
        # A wave and its opposite are one function, so the opposite stands for the sine.
        sine = next((wave < 0 for wave in waves if wave), False)
        yield Term(powers, tuple(-wave for wave in waves) if sine else waves, sine)


def _slopes(term: Term, unit: Sequence[float]) -> Iterator[tuple[int, Term, float]]:
    for axis, (power, wave) in enumerate(zip(term.powers, term.waves, strict=True)):
        if power:
            yield axis, term._replace(powers=(*term.powers[:axis], power - 1, *term.powers[axis + 1 :])), power
        if wave:
            yield axis, term._replace(sine=not term.sine), wave * unit[axis] * (1 if term.sine else -1)


class Basis(nn.Module):
    """Evaluates some terms, or their gradients, or both.

    `maps` [features, 1 + dim, terms] turns the features into each term's value and then its slopes.
    """

    maps: Tensor
    picks: Tensor
    padding: Tensor
    waves: Tensor
    phases: Tensor

    def __init__(self, terms: Sequence[Term], frame: Frame, values: bool, slopes: bool) -> None:
        super().__init__()
        dim = len(frame.unit)
        entries = [(term, 0, index, 1.0) for index, term in enumerate(terms) if values]
        for index, term in enumerate(terms if slopes else ()):
            entries += [(slope, 1 + axis, index, factor) for axis, slope, factor in _slopes(term, frame.unit)]
        features = {term: row for row, term in enumerate(dict.fromkeys(entry[0] for entry in entries))}
        self.size, self.depth = len(features), max(sum(term.powers) for term in features)
        self.has_waves = any(any(term.waves) for term in features)
        maps, picks = np.zeros((self.size, 1 + dim, len(terms))), np.zeros((dim, max(1, self.depth), self.size))
        for term, kind, index, factor in entries:
            maps[features[term], kind, index] = factor
        for term, row in features.items():
            picks[np.arange(dim).repeat(term.powers), np.arange(sum(term.powers)), row] = 1
        waves = np.array([term.waves for term in features]).T
        phases = np.array(frame.origin) @ waves - np.array([term.sine for term in features]) * math.pi / 2
        flat = picks.reshape(dim, -1)
        waves = waves * np.array(frame.unit)[:, None]
        add_constants(self, maps=maps, picks=flat, padding=1 - flat.sum(0), waves=waves, phases=phases)

    def gradient(self, coefficients: Tensor) -> Tensor:
        """The map [features, dim] to the gradient of a sum of the terms."""
        # As a plain matrix. Under `vmap`, one of more axes would be copied for every row.
        return (coefficients @ self.maps.flatten(0, 1).T).view(self.size, -1)[:, 1:]

    def features(self, xp: Any) -> Callable[[Array], Array]:
        picks, padding, waves, phases = arrays(xp, self.picks, self.padding, self.waves, self.phases)
        size, depth, has_waves = self.size, self.depth, self.has_waves

        def evaluate(q: Array) -> Array:
            if has_waves and not depth:
                return xp.cos(q @ waves + phases)
            factors = q @ picks + padding
            product = factors[:, :size]
            for start in range(size, depth * size, size):
                product = product * factors[:, start : start + size]
            return product * xp.cos(q @ waves + phases) if has_waves else product

        return evaluate


class SeriesPotential(Potential):
    def __init__(self, structure: Structure, frame: Frame) -> None:
        super().__init__()
        terms = terms_up_to(structure.degree, len(frame.unit), structure.periodic)
        labelled = {f"potential {index}": term for index, term in enumerate(terms) if index}
        self.labels = [label for label in labelled if label not in structure.dropped]
        self.terms = [labelled[label] for label in self.labels]
        self.values, self.slopes = Basis(self.terms, frame, True, False), Basis(self.terms, frame, False, True)
        self.coefficients = nn.Parameter(torch.zeros(len(self.terms), dtype=torch.float64))

    def forward(self, q: Tensor) -> Tensor:
        return self.values.features(torch)(q) @ self.coefficients

    def force(self, xp: Any) -> Callable[[Array], Array]:
        features = self.slopes.features(xp)
        [weights] = arrays(xp, -self.slopes.gradient(self.coefficients))
        return lambda q: features(q) @ weights
