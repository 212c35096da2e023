"""Gauss-Legendre collocation of high order, with a step of its own for each trajectory.

All stages of a step are one call of the force, and the rows inside a step are read off its polynomial. That
makes a long rollout fast without a compiler. Every step is symplectic. Changing its size is not, so the error
at a step's end, whose order is twice that inside it, is kept near rounding.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from forge.heads.hamiltonian.integrators import Tableau, gauss_tableau

# With few trajectories the calls cost more than the arithmetic, and longer steps pay.
FEW, STAGES_FOR_FEW, STAGES_FOR_MANY = 8, 32, 14
SMALLEST_STEP = 1e-5
ENTRIES_AT_ONCE = 2**21


class Field(NamedTuple):
    """`rates(q, p)` gives dq/dt and dp/dt. `velocity(p)` is there if dq/dt depends on p alone."""

    rates: Callable[[Any, Any], tuple[Any, Any]]
    velocity: Callable[[Any], Any] | None = None


def _collocate(
    field: Field, tableau: Tableau, state: np.ndarray, step: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rates [stages, trajectories, 2·dim] at the nodes, and the iterations that each trajectory took."""
    stages, dim = len(tableau.to_end), state.shape[1] // 2
    q0, p0, h = state[:, :dim].ravel(), state[:, dim:].ravel(), step.repeat(dim)
    q, p = (np.tile(part, (stages, 1)) for part in (q0, p0))
    taken, last = np.full(len(state), np.inf), state
    for iteration in range(1, stages + 13):
        v, f = field.rates(q.reshape(-1, dim), p.reshape(-1, dim))
        p = p0 + tableau.to_nodes @ f.reshape(stages, -1) * h
        if field.velocity:  # Using the new momenta at once halves the iterations.
            v = field.velocity(p.reshape(-1, dim))
        q = q0 + tableau.to_nodes @ v.reshape(stages, -1) * h
        if iteration % 2 and len(state) <= FEW:
            continue
        # The iteration settles from the start of the step onwards, so the last node is the test.
        end = np.concatenate([q[-1].reshape(-1, dim), p[-1].reshape(-1, dim)], axis=1)
        settled, last = (np.abs(end - last) <= allowed).all(1), end
        if count := np.count_nonzero(settled):
            taken = np.where(settled, np.minimum(taken, iteration), np.inf)
            # A few stragglers are cheaper to try again with a shorter step than to wait for.
            if count >= 0.97 * len(state):
                break
    return np.concatenate([v, f], axis=1).reshape(stages, len(state), -1), taken


@np.errstate(all="ignore")
def trace(
    field: Field, starts: np.ndarray, times: np.ndarray, sizes: np.ndarray, tolerance: float, effort: float
) -> np.ndarray:
    """States [count, 2·dim] at time 0 → [count, rows, 2·dim] at `times` [count, rows], which lead away from 0.

    `tolerance` is relative to the entries' usual `sizes`. A trajectory is NaN from where it meets a
    singularity, or has needed more than `effort` steps for each unit of time.
    """
    stages = STAGES_FOR_FEW if len(starts) <= FEW else STAGES_FOR_MANY
    tableau, (count, rows) = gauss_tableau(stages), times.shape
    sign, times = np.where(times[:, -1] < 0, -1.0, 1.0), np.abs(times)
    # One sorted array of every trajectory's times finds the rows of all their steps in one search.
    shift = np.concatenate([[0.0], np.cumsum(times[:-1, -1] + 1)])
    keys = (times + shift[:, None]).ravel()
    alive = np.flatnonzero(np.isfinite(starts).all(1))
    state, now, step, done = starts[alive], np.zeros(len(alive)), np.full(len(alive), stages / 20), alive * rows
    end, sign, shift, pieces, attempts = times[alive, -1], sign[alive], shift[alive], [], 0
    while len(alive):
        attempts += 1
        step = np.minimum(step, np.maximum(end - now, SMALLEST_STEP))
        # Rounding grows with an entry that has drifted far, such as the angle of a rotor.
        allowed = sizes * (tolerance / 1000) + np.abs(state) * 1e-15
        try:
            slopes, taken = _collocate(field, tableau, state, sign * step, allowed)
        except np.linalg.LinAlgError:
            slopes, taken = np.zeros((stages, *state.shape)), np.full(len(state), np.inf)
        flat, signed = slopes.reshape(stages, -1), (sign * step)[:, None]
        series = (tableau.to_series @ flat).reshape(-1, *state.shape) * signed
        error = (np.abs(series[-2:]) / sizes).max((0, 2)) / tolerance
        good = (error <= 1) & (taken < np.inf)
        finished = good & (step >= end - now)
        reached = np.where(finished, (alive + 1) * rows, keys.searchsorted(shift + now + step, "right"))
        if len(kept := np.flatnonzero(good & (reached > done))):
            series[0] += state
            pieces.append((done[kept], reached[kept], now[kept], step[kept], series[:, kept].swapaxes(0, 1)))
        state = np.where(good[:, None], state + (tableau.to_end @ flat).reshape(state.shape) * signed, state)
        now, done = np.where(good, now + step, now), np.where(good, reached, done)
        growth = np.fmin(0.85 * (error + 1e-30) ** (-1 / stages), (0.6 * stages + 8) / taken)
        # The error of a step across a kink falls slowly with its size, so a failed one is cut hard.
        step = step * np.where(good, np.minimum(growth, 1.6), 0.45)
        going = ~finished & (step >= SMALLEST_STEP / 2) & (attempts <= effort * (now + 4))
        if not going.all():
            alive, state, now, step, done, end, sign, shift = (
                part[going] for part in (alive, state, now, step, done, end, sign, shift)
            )
    return _read_off(pieces, times.ravel(), starts.shape[1]).reshape(count, rows, -1)


def _read_off(pieces: list[tuple[np.ndarray, ...]], times: np.ndarray, size: int) -> np.ndarray:
    states = np.full((len(times), size), np.nan)
    if not pieces:
        return states
    first, stop, begins, lengths, series = map(np.concatenate, zip(*pieces, strict=True))
    counts = stop - first
    owners = np.arange(len(counts)).repeat(counts)
    rows = np.arange(len(owners)) + (first - counts.cumsum() + counts)[owners]
    chunk = ENTRIES_AT_ONCE // series[0].size + 1
    for start in range(0, len(rows), chunk):
        owner, row = owners[start : start + chunk], rows[start : start + chunk]
        basis = legvander(2 * (times[row] - begins[owner]) / lengths[owner] - 1, series.shape[1] - 1)
        states[row] = (np.ascontiguousarray(basis)[:, None] @ series[owner])[:, 0]
    return states
