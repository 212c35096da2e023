"""A structured head's weights as named numbers in the user's units."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from forge.heads.hamiltonian.structured.friction import SPEED_POWERS, Channel
from forge.heads.hamiltonian.structured.inertia import MassMatrix
from forge.heads.hamiltonian.structured.radial import PowerLaw
from forge.heads.hamiltonian.structured.series import Term
from forge_apps.hamiltonian.model import Dynamics

LONGEST_FORMULA = 8


class Reading(NamedTuple):
    """`part` is the part of the law that the number belongs to, and `name` what it multiplies or describes."""

    part: str
    name: str
    value: float


def _sum(parts: Sequence[tuple[float, str]], digits: int = 5) -> str:
    """Factors and what they multiply, as one expression."""
    words = [
        f"{'−' if factor < 0 else '+'} "
        + "·".join(filter(None, ["" if abs(factor) == 1 and name else f"{abs(factor):.{digits}g}", name]))
        for factor, name in parts
    ]
    return " ".join(words).removeprefix("+ ").replace("− ", "−", int(parts[0][0] < 0))


def _term_name(model: Dynamics, term: Term) -> str:
    origins, names = model.layout.frame.origin, model.coordinates
    shifted = [
        f"({_sum([(1, name), (-origin, '')], 15)})" if origin else name
        for name, origin in zip(names, origins, strict=True)
    ]
    factors = [name + f"^{power}" * (power > 1) for name, power in zip(shifted, term.powers, strict=True) if power]
    if waves := [(wave, name) for wave, name in zip(term.waves, names, strict=True) if wave]:
        factors.append(f"{'sin' if term.sine else 'cos'}({_sum(waves)})")
    return "·".join(factors)


def _size(model: Dynamics, term: Term) -> float:
    return float(np.prod(np.power(model.layout.frame.unit, term.powers)))


def body_name(model: Dynamics, coordinates: Sequence[int]) -> str:
    layout = model.layout
    if layout.bodies and len(coordinates) > 1:
        return layout.bodies[layout.chart.free[coordinates[0]] * len(layout.bodies) // len(layout.chart.resting)]
    names = [model.coordinates[index] for index in coordinates]
    return names[0] if len(names) == 1 else f"({', '.join(names)})"


def link_names(model: Dynamics) -> list[str]:
    """For each kind of link of the radial potential."""
    head = model.structured
    assert head.radial
    names = []
    for members in head.radial.to_kinds.T.tolist():
        link = head.radial.links[members.index(1)]
        ends = [body_name(model, head.structure.bodies[body]) for body in link]
        names.append(" to ".join([*ends, "the centre"][:2]) + " and the like" * (sum(members) > 1))
    return names


def _potential(model: Dynamics) -> Iterator[Reading]:
    head, frame = model.structured, model.layout.frame
    if head.series:
        for term, value in zip(head.series.terms, head.series.coefficients.tolist(), strict=True):
            yield Reading("potential", _term_name(model, term), value * frame.energy / _size(model, term))
    if head.radial and head.radial.centre is not None:
        for index, value in zip(head.structure.bodies[0], head.radial.centre.tolist(), strict=True):
            yield Reading("centre", model.coordinates[index], frame.origin[index] + value * frame.length)
    if isinstance(law := head.radial, PowerLaw):
        yield Reading("force exponent", "n", exponent := float(law.exponent))
        middles = frame.length * (law.middle[law.to_kinds.argmax(0)] / 2).exp()
        strengths = law.coefficients * (frame.energy / frame.length) / middles**exponent
        for name, strength in zip(link_names(model), strengths.tolist(), strict=True):
            yield Reading("force strength", name, strength)


def _masses(model: Dynamics) -> Iterator[Reading]:
    head, frame, names = model.structured, model.layout.frame, model.coordinates
    if isinstance(head.inertia, MassMatrix):
        for (i, j, term), value in zip(head.inertia.entries, head.inertia.values.tolist(), strict=True):
            unit = frame.action * frame.time / (frame.unit[i] * frame.unit[j] * _size(model, term))
            yield Reading(f"M[{names[i]}, {names[j]}]", _term_name(model, term), value * unit)
        return
    masses = model.masses().diagonal()
    for body in head.structure.bodies or [(index,) for index in range(model.dim)]:
        yield Reading("mass", body_name(model, body), float(masses[body[0]]))


def _channel_name(model: Dynamics, channel: Channel) -> str:
    name = body_name(model, channel.coordinates)
    return name if channel.against is None else f"{name} − {model.coordinates[channel.against]}"


def _friction(model: Dynamics) -> Iterator[Reading]:
    if friction := model.structured.friction:
        frame = model.layout.frame
        for (kind, channel), unit, value in zip(
            friction.terms, friction.speed_units, friction.coefficients.tolist(), strict=True
        ):
            size = frame.energy / unit * (frame.time / unit) ** SPEED_POWERS[kind]
            yield Reading(f"{kind} friction", _channel_name(model, channel), value * size)


@torch.no_grad()
def readings(model: Dynamics) -> list[Reading]:
    return [*_potential(model), *_masses(model), *_friction(model)]


def formulas(found: Sequence[Reading]) -> dict[str, str]:
    """The series among the readings: V, and the entries of M. A long one shows its lowest terms."""
    series: dict[str, list[tuple[float, str]]] = {}
    for part, name, value in found:
        if part == "potential" or part.startswith("M["):
            series.setdefault("V" if part == "potential" else part, []).append((value, name))
    shown = list(series.items())[:LONGEST_FORMULA]
    return {name: _sum(parts[:LONGEST_FORMULA]) + " + …" * (len(parts) > LONGEST_FORMULA) for name, parts in shown}
