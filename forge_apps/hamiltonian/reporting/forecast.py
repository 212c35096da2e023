"""Scoring a model by rolling it out over held-out motion."""

from dataclasses import dataclass, replace

import numpy as np

from forge.heads.hamiltonian.structured.head import StructuredHead
from forge_apps.hamiltonian.fitting.shooting import shoot
from forge_apps.hamiltonian.fitting.windows import Windows
from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.preparing.angles import wrapped
from forge_apps.hamiltonian.preparing.motion import Motion
from forge_apps.hamiltonian.recording import edges_of, evenly

MAX_TRAJECTORIES, MAX_STEPS = 200, 5000
SHORTEST_LEAD = 8


@dataclass(frozen=True)
class Course:
    """Where the forecasts run: rows [trajectory, row] of the motion, of which `real` are not padding.

    The first is the start, which is not scored. Its state comes from the `lead` rows that end with it.
    """

    rows: np.ndarray
    real: np.ndarray
    lead: np.ndarray


def plan_course(motion: Motion, length: int) -> Course:
    """A forecast starts where training ends. A trajectory with no training rows gives up its first few instead."""
    rows, edges = motion.rows, edges_of(motion.rows.track)
    held = np.add.reduceat(motion.held.astype(int), edges[:-1])
    chosen = evenly(np.flatnonzero((held > 0) & (np.diff(edges) > 1)), MAX_TRAJECTORIES)
    stop, start = edges[chosen + 1], np.maximum(edges[chosen + 1] - held[chosen] - 1, edges[chosen])
    first = rows.edges[rows.piece[start]]
    exact = motion.source.simulated is not None or (len(motion.noise) > motion.dim and motion.noise.max() < 1e-6)
    if not exact:
        wanted = np.minimum(motion.period, (stop - first) // 3).clip(min=3 * (len(motion.noise) == motion.dim))
        later = np.minimum(first + wanted, np.minimum(rows.edges[rows.piece[start] + 1], stop - 1)) - 1
        start = np.where(start - first + 1 < SHORTEST_LEAD, np.maximum(start, later), start)
    counts = np.minimum(stop - start, MAX_STEPS + 1)[:, None]
    steps = np.arange(counts.max())
    lead = np.minimum(start - first + 1, 1 if motion.source.simulated is not None else length)
    return Course(start[:, None] + np.minimum(steps, counts - 1), steps < counts, lead)


def starting_states(model: Dynamics, motion: Motion, course: Course) -> np.ndarray:
    """Scaled, and from no row after the start."""
    if motion.source.simulated is not None:
        return model.layout.scaled(motion.raw.values[course.rows[:, 0]])
    stops = course.lead.cumsum()
    owner = np.arange(len(stops)).repeat(course.lead)
    leads = motion.rows.take(np.arange(stops[-1]) + (course.rows[:, 0] + 1 - stops)[owner])
    leads, first = replace(leads, track=owner), stops - course.lead
    states = motion.states(leads, stops - 1)[0]
    fits = course.lead * len(motion.noise) > 2 * motion.dim
    if isinstance(model.head, StructuredHead) and fits.any():
        guesses = motion.states(leads, first[fits])[0]
        shot = shoot(model, motion, Windows(leads, first[fits], course.lead[fits], 1, guesses))
        last = np.isin(shot.rows, stops - 1) & ~np.isnan(shot.states).any(1)
        states[owner[shot.rows[last]]] = shot.states[last]
    return states


@dataclass(frozen=True)
class Forecast:
    """Each array starts with the axes [trajectory, row], and `real` marks the rows that are scored.

    `truth` and `states` are in the user's columns. `miss` is the distance in the head's units.
    """

    elapsed: np.ndarray
    truth: np.ndarray
    states: np.ndarray
    real: np.ndarray
    miss: np.ndarray

    @property
    def dim(self) -> int:
        return self.states.shape[-1] // 2

    @np.errstate(all="ignore")
    def error(self, positions_only: bool = False) -> np.ndarray:
        """The distance from the truth. A forecast that has overflowed is infinitely far."""
        columns = self.dim if positions_only else self.truth.shape[-1]
        distance = np.linalg.norm(self.states[..., :columns] - self.truth[..., :columns], axis=-1)
        return np.nan_to_num(distance, nan=np.inf, posinf=np.inf)

    @np.errstate(all="ignore")
    def rms(self, values: np.ndarray) -> np.ndarray:
        """For each trajectory."""
        return np.sqrt(np.square(values).mean(1, where=self.real))


@np.errstate(all="ignore")
def _compare(motion: Motion, course: Course, scaled: np.ndarray) -> Forecast:
    layout, raw, dim = motion.layout, motion.raw, motion.dim
    states, truth = layout.unscaled(scaled), raw.values[course.rows]
    offsets = scaled[..., :dim] - motion.rows.values[course.rows, :dim]
    for index in motion.periodic:
        # A whole turn is no error, and the data may be wrapped where the forecast is not.
        offsets[..., index] = wrapped(offsets[..., index], 2 * np.pi / layout.frame.unit[index])
        if index < len(layout.chart.free):
            column, period = layout.chart.free[index], 2 * np.pi * layout.chart.shown[index]
            truth[..., column] = np.unwrap(truth[..., column], period=period)
            truth[..., column] += period * np.round((states[:, :1, column] - truth[:, :1, column]) / period)
    miss = np.nan_to_num(np.linalg.norm(offsets, axis=-1), nan=np.inf, posinf=np.inf)
    real = course.real & (np.arange(course.real.shape[1]) > 0)
    return Forecast(raw.times[course.rows] - raw.times[course.rows[:, :1]], truth, states, real, miss)


def forecast(model: Dynamics, motion: Motion, course: Course, starts: np.ndarray) -> Forecast:
    """From the starts, with no correction on the way."""
    times = motion.rows.times[course.rows]
    return _compare(motion, course, model.follow(starts, times - times[:, :1]))


def naive_forecast(motion: Motion, course: Course, starts: np.ndarray) -> Forecast:
    """Always the mean of the training states, or always the start where that does better."""
    shape = (*course.rows.shape, 2 * motion.dim)
    mean, still = (
        _compare(motion, course, np.broadcast_to(one, shape))
        for one in (motion.sample.numpy().mean(0), starts[:, None])
    )
    return min(mean, still, key=lambda one: float(np.median(one.rms(one.miss))))


def drift(energy: np.ndarray) -> np.ndarray:
    """How far the energy [trajectory, row] is from its starting value."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.abs(energy - energy[:, :1]), nan=np.inf, posinf=np.inf)
