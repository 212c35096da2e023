"""Snapping real values to the nearest integers that obey a set of laws."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from forge.errors import InputError
from forge.progress import progress_bar
from forge_apps.stoichiometry.milp import MAX_NUMBER, solve_row
from forge_apps.stoichiometry.relaxation import Problem
from forge_apps.stoichiometry.search import nearest_steps
from forge_apps.stoichiometry.settings import TIME_LIMIT

MAX_SUM = 2**52
"""Floats hold every integer up to here, so no law's sum over a row may pass it."""
MAX_TIMEOUTS = 3
TILT = 1e-8

NOT_PROVED = "balanced, but the search ran out of time before it proved that nothing is nearer"
OUT_OF_TIME = "the search ran out of time"
NOT_TRIED = f"not searched to the end, since {MAX_TIMEOUTS} hard rows had run out of time"
IMPOSSIBLE = "no integers within the bounds obey the laws"
TOO_LARGE = "the values are too large, or not finite"
INEXACT = "the solver's answer failed the check in integers"
BEYOND_THE_SOLVER = f"a law's coefficient, or the amount by which it is broken, is over {MAX_NUMBER:,}"
UNANSWERED = {"infeasible": IMPOSSIBLE, "optimal": INEXACT, "out of time": OUT_OF_TIME, "too large": BEYOND_THE_SOLVER}


@dataclass(frozen=True)
class Projection:
    """
    values: [rows, species] integers. They obey the laws exactly where `balanced`, and are 0 elsewhere.
    distance: [rows], the weighted L1 distance moved, or NaN.
    flags: by row, why it is not balanced or not proved nearest. It is empty if all went well.
    """

    values: np.ndarray
    balanced: np.ndarray
    distance: np.ndarray
    flags: dict[int, str]


def project(
    values: ArrayLike,
    laws: ArrayLike,
    totals: ArrayLike = 0,
    *,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    weights: ArrayLike = 1.0,
    method: Literal["search", "milp"] = "search",
    time_limit: float = TIME_LIMIT,
) -> Projection:
    """For each row of `values`, the integers x nearest in weighted L1 distance with `laws` x = `totals`.

    `laws` is [laws, species], in integers. Bounds and weights broadcast to [rows, species], and totals to
    [rows, laws]. Rows that the search finds hard go to the MILP, with `time_limit` seconds each.
    """
    values, laws = np.atleast_2d(np.asarray(values, float)), _whole("laws", np.atleast_2d(np.asarray(laws, float)))
    if values.ndim != 2 or laws.ndim != 2 or laws.shape[1] != values.shape[1]:
        raise InputError(f"Values of shape {values.shape} and laws of shape {laws.shape} need a column a species.")
    if method not in ("search", "milp"):
        raise InputError(f"The method is 'search' or 'milp', not {method!r}.")
    totals = _whole("totals", _spread("totals", totals, (len(values), len(laws))))
    low = np.ceil(_spread("lower bounds", -np.inf if lower is None else lower, values.shape))
    high = np.floor(_spread("upper bounds", np.inf if upper is None else upper, values.shape))
    weights = _spread("weights", weights, values.shape)
    if not ((weights > 0) & (weights < np.inf)).all():
        raise InputError("Weights must be finite and above 0.")
    if not (low <= high).all():
        raise InputError("There is no integer between a lower bound and its upper bound.")

    # Beyond a bound, the distance to any allowed integer is that from the bound, plus a constant.
    inside = np.clip(values, low, high)
    sizable = np.abs(inside).max(1, initial=0) < MAX_SUM / max(1, np.abs(laws).sum(1).max(initial=0))
    sizable &= np.isfinite(values).all(1)
    inside[~sizable] = 0
    base = np.floor(inside)
    # Ties go to the smaller change, by a tilt that differs from species to species and so leaves none.
    tilt = TILT * np.where(inside < 0, -1, 1) * (1 + np.sqrt(np.arange(2, values.shape[1] + 2) * np.pi) % 1)
    scaled = weights / weights.min(1, keepdims=True, initial=np.inf)
    needed, limits = totals - base @ laws.T, (low - base, high - base)
    steps = (scaled * (1 - 2 * (inside - base)) + tilt < 0).astype(float)
    unmet = (steps @ laws.T != needed) & sizable[:, None]
    flags, lost = dict.fromkeys(np.flatnonzero(~sizable).tolist(), TOO_LARGE), ~sizable
    hard = []
    for own_laws, species in _blocks(laws):
        rows = np.flatnonzero(unmet[:, own_laws].any(1))
        cells = np.ix_(rows, species)
        parts = (part[cells] for part in (inside - base, *limits, scaled, tilt))
        problem = Problem(laws[np.ix_(own_laws, species)], needed[np.ix_(rows, own_laws)], *parts)
        proved = np.zeros(len(rows), bool)
        if method == "search" and len(species):
            steps[cells], proved = nearest_steps(problem)
            proved &= _obeyed(problem, steps[cells])
        hard += [(int(rows[at]), species, problem.rows(slice(at, at + 1))) for at in np.flatnonzero(~proved)]
    for row, species, found, flag in _solve_hard(hard, time_limit):
        if flag and not lost[row]:
            flags[row] = flag
        if found is None:
            lost[row] = True
        else:
            steps[row, species] = found

    result = np.where(lost[:, None], 0, base + steps).astype(np.int64)
    wrong = ~lost & (result @ laws.T.astype(np.int64) != totals.astype(np.int64)).any(1)
    flags |= dict.fromkeys(np.flatnonzero(wrong).tolist(), INEXACT)
    result[wrong], balanced = 0, ~(lost | wrong)
    distance = np.where(balanced, (weights * np.abs(result - values)).sum(1), np.nan)
    return Projection(result, balanced, distance, dict(sorted(flags.items())))


def _spread(name: str, given: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(np.asarray(given, float), shape)
    except ValueError:
        raise InputError(f"The {name} must be numbers that broadcast to the shape {shape}.") from None


def _whole(name: str, numbers: np.ndarray) -> np.ndarray:
    if not ((numbers == numbers.round()) & (np.abs(numbers) < MAX_SUM)).all():
        raise InputError(f"The {name} must be whole numbers below {MAX_SUM:.1e} to project onto them.")
    return numbers


def _blocks(laws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Groups of laws that share no species with the rest, each with its species. They are separate problems."""
    involved, left = laws != 0, np.ones(len(laws), bool)
    while left.any():
        block = fresh = np.arange(len(laws)) == left.argmax()
        while fresh.any():
            fresh = involved[:, involved[fresh].any(0)].any(1) & ~block
            block = block | fresh
        left &= ~block
        yield np.flatnonzero(block), np.flatnonzero(involved[block].any(0))


def _obeyed(problem: Problem, steps: np.ndarray) -> Any:
    within = (problem.lower <= steps) & (steps <= problem.upper)
    return within.all(1) & (steps @ problem.laws.T == problem.needed).all(1)


def _solve_hard(
    hard: list[tuple[int, np.ndarray, Problem]], time_limit: float
) -> Iterator[tuple[int, np.ndarray, np.ndarray | None, str]]:
    if not hard:
        return
    timeouts = 0
    with progress_bar("hard rows", len(hard)) as show:
        for done, (row, species, problem) in enumerate(hard):
            show(done, "")
            if not len(species):
                yield row, species, None, IMPOSSIBLE
            elif timeouts == MAX_TIMEOUTS:
                yield row, species, None, NOT_TRIED
            else:
                found, ending = solve_row(problem, time_limit)
                timeouts += ending == "out of time"
                if found is not None and _obeyed(problem, found[None])[0]:
                    yield row, species, found, "" if ending == "optimal" else NOT_PROVED
                else:
                    yield row, species, None, UNANSWERED[ending]
