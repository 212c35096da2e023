"""The scaling law steps ≈ coefficient · order^exponent, fitted to runs of which some may never have grokked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, stdtrit

from forge.analysis.timing import Duration

LEAST_ORDERS = 4
RESAMPLES = 2000
_MOST_ROUNDS = 500


@dataclass(frozen=True)
class ScalingLaw:
    """
    interval: the exponent's 95% interval, from resampling whole groups, since a group's seeds are alike. Groups
        are few, so it is Student's t times the bootstrap's spread: percentiles would be too narrow.
    interval_over_runs: the paper's, from the percentiles of resampling single runs. It is too narrow if groups differ.
    r_squared: over the runs that grokked, on logarithmic axes.
    """

    coefficient: float
    exponent: float
    interval: tuple[float, float]
    interval_over_runs: tuple[float, float]
    r_squared: float | None
    groups: int
    runs: int
    censored: int

    def steps(self, order: float | np.ndarray) -> float | np.ndarray:
        return self.coefficient * order**self.exponent


def _lines(x: np.ndarray, y: np.ndarray, censored: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest intercept and slope for each row of `weights`, if the scatter is normal (Tobit's model).

    Expectation-maximisation puts each censored y at its mean beyond its limit. With none, this is least squares.
    """
    weights = weights / weights.sum(1, keepdims=True)
    centre = weights @ x
    offsets = x - centre[:, None]
    filled, doubt = np.tile(y, (len(weights), 1)), np.zeros_like(weights)
    for _ in range(_MOST_ROUNDS):
        slope = (weights * offsets * filled).sum(1) / (weights * offsets**2).sum(1)
        intercept = (weights * filled).sum(1) - slope * centre
        line = intercept[:, None] + slope[:, None] * x
        scatter = np.sqrt((weights * ((filled - line) ** 2 + doubt)).sum(1, keepdims=True)) + 1e-9
        limits = (y[censored] - line[:, censored]) / scatter
        hazard = np.sqrt(2 / np.pi) / erfcx(limits / np.sqrt(2))
        beyond = line[:, censored] + scatter * hazard
        if np.allclose(beyond, filled[:, censored], rtol=0, atol=1e-5):
            break
        filled[:, censored] = beyond
        doubt[:, censored] = scatter**2 * np.clip(1 + limits * hazard - hazard**2, 0, 1)
    return intercept, slope


def scaling_law(runs: Sequence[tuple[str, int, Duration]], seed: int = 0) -> ScalingLaw | None:
    """Each run is its group's name, that group's order, and its duration.

    None if groups of fewer than four orders grokked, or most runs did not.
    """
    groups, orders, durations = zip(*runs, strict=True)
    x, y = np.log(orders), np.log([max(one.steps, 1) for one in durations])
    censored = np.array([one.censored for one in durations])
    if len(set(x[~censored])) < LEAST_ORDERS or censored.mean() > 0.5:
        return None
    generator = np.random.default_rng(seed)

    def resampled_slopes(units: np.ndarray) -> np.ndarray:
        count = units.max() + 1
        weights = generator.multinomial(count, np.full(count, 1 / count), RESAMPLES)[:, units]
        drawn = np.where((weights > 0) & ~censored, x, -np.inf), np.where((weights > 0) & ~censored, x, np.inf)
        return _lines(x, y, censored, weights[drawn[0].max(1) > drawn[1].min(1)])[1]

    (intercept,), (slope,) = _lines(x, y, censored, np.ones((1, len(x))))
    misses, seen = (y - intercept - slope * x)[~censored], y[~censored]
    units = np.unique(groups, return_inverse=True)[1]
    by_group, by_run = resampled_slopes(units), resampled_slopes(np.arange(len(x)))
    # A few groups can line up by luck, but are never surer than their own runs.
    reach = float(stdtrit(units.max() - 1, 0.975) * max(by_group.std(), by_run.std()))
    return ScalingLaw(
        coefficient=float(np.exp(intercept)),
        exponent=float(slope),
        interval=(float(slope) - reach, float(slope) + reach),
        interval_over_runs=tuple(np.quantile(by_run, [0.025, 0.975]).tolist()),
        r_squared=float(1 - (misses**2).mean() / seen.var()) if np.ptp(seen) else None,
        groups=int(units.max() + 1),
        runs=len(x),
        censored=int(censored.sum()),
    )
