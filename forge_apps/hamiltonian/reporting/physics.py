"""What a fitted law says, with uncertainties: each number is also read off models that fit the data as well."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from forge_apps.hamiltonian.fitting.shooting import Shot
from forge_apps.hamiltonian.fitting.uncertainty import draws
from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.preparing.motion import Motion
from forge_apps.hamiltonian.reporting.equilibria import Equilibrium, find_equilibria, modes, settle, without_symmetries
from forge_apps.hamiltonian.reporting.formula import Reading, readings
from forge_apps.hamiltonian.reporting.profiles import Profile, axis_profiles, radial_profiles


@dataclass(frozen=True)
class Measured:
    """A value, and its standard uncertainty."""

    value: Any
    doubt: Any


@dataclass(frozen=True)
class Rest:
    """An equilibrium in the user's units. Frequencies are in cycles, and only a stable one has them."""

    stable: bool
    place: Measured
    stiffness: Measured
    frequencies: Measured | None


@dataclass(frozen=True)
class Physics:
    """`box` holds the ends of the profiles along the axes."""

    readings: list[Reading]
    doubts: np.ndarray
    rests: list[Rest]
    profiles: list[tuple[Profile, np.ndarray]]
    box: np.ndarray


def _scatter(values: Sequence[Any], centre: Any) -> np.ndarray:
    """Of what was read off the other models, about what was read off the fitted one."""
    with np.errstate(all="ignore"):
        return np.sqrt(np.square(np.subtract(values, centre)).mean(0))


def _rest(model: Dynamics, others: Sequence[Dynamics], found: Equilibrium) -> Rest:
    frame, count = model.layout.frame, len(found.stiffness)

    def read(model: Dynamics) -> np.ndarray:
        [place], _ = settle(model, found.place[None], 2)
        stiffness = without_symmetries(modes(model, place), count) / frame.time**2
        place = (place * frame.unit + frame.origin) * model.layout.chart.shown
        return np.concatenate([stiffness, np.sqrt(np.abs(stiffness)) / (2 * np.pi), place])

    values = read(model)
    doubts = _scatter([read(other) for other in others], values)
    stiffness, frequencies, place = map(Measured, *(np.split(part, [count, 2 * count]) for part in (values, doubts)))
    return Rest(found.stable, place, stiffness, frequencies if found.stable else None)


def read_physics(model: Dynamics, motion: Motion, shot: Shot | None) -> Physics:
    """Only the structured head has a `shot`. Of any other, the potential is all that can be read."""
    sample, frame = motion.sample[:, : motion.dim].numpy(), motion.layout.frame
    others = draws(model, shot) if shot else []
    equilibria = find_equilibria(model, sample) if shot else []
    middle = equilibria[0].place if equilibria else sample[np.square(sample - np.median(sample, 0)).sum(1).argmin()]
    through, *box = np.stack([middle, sample.min(0), sample.max(0)]) * frame.unit + frame.origin
    if not shot:
        plain = [(one, np.full((2, len(one.force)), np.nan)) for one in axis_profiles(model, through, *box)]
        return Physics([], np.zeros(0), [], plain, np.array(box))
    for angle in model.structured.structure.periodic:
        box[0][angle], box[1][angle] = np.clip(
            [box[0][angle], box[1][angle]], through[angle] - np.pi, through[angle] + np.pi
        )
    radial = model.structured.radial
    with torch.no_grad():
        distances = radial.squares(torch.tensor(sample).to(model.gain)).sqrt().cpu().numpy() if radial else None

    def trace(model: Dynamics) -> list[Profile]:
        return axis_profiles(model, through, *box) if distances is None else radial_profiles(model, distances)

    profiles, numbers = trace(model), readings(model)
    bands = _scatter([[one[2:] for one in trace(other)] for other in others], [one[2:] for one in profiles])
    doubts = _scatter([[one.value for one in readings(other)] for other in others], [one.value for one in numbers])
    rests = [_rest(model, others, found) for found in equilibria]
    return Physics(numbers, doubts, rests, list(zip(profiles, bands, strict=True)), np.array(box))
