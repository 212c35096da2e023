"""Tests over a few seeds or many shuffles, with no assumption on how results are distributed."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from forge.analysis.timing import Duration

CONFIDENCE, SIGNIFICANT = 0.95, 0.05
# What three seeds a side can give. With less, there is no interval.
LEAST_CONFIDENCE = 0.9
# Fewer pairs cannot give a one-sided p below 0.05.
LEAST_PAIRS = 5


@dataclass(frozen=True)
class SpeedUp:
    """How many times fewer steps a condition takes than its baseline.

    at_least, at_most: the median ratio over all pairs of runs (Hodges and Lehmann's estimate). They are equal
        unless censored runs leave it open, and may then be 0 or infinite.
    interval: holds the true ratio with at least `confidence`, whenever the censored runs would have ended,
        and wherever between two evaluations the others did. None if there are too few seeds.
    ratio_of_means: the paper's figure, which counts a censored run as ending at its last step.
    """

    at_least: float
    at_most: float
    interval: tuple[float, float] | None
    confidence: float | None
    ratio_of_means: float


@dataclass(frozen=True)
class SignTest:
    """Of paired differences. Ties are left out, and `p_greater` is one-sided. Too few pairs give no p."""

    greater: int
    less: int
    p_greater: float | None
    p_two_sided: float | None


def _rank_sum_tail(first: int, second: int) -> np.ndarray:
    """P(U ≤ u) for Mann and Whitney's U, from the Gaussian binomial coefficient, in whole numbers."""
    counts = np.zeros(first * second + 1, dtype=object)
    counts[0] = 1
    for size in range(1, min(first, second) + 1):
        shift = max(first, second) + size
        counts[shift:] = counts[shift:] - counts[:-shift]
        for start in range(size):
            counts[start::size] = np.cumsum(counts[start::size])
    return (np.cumsum(counts) / comb(first + second, first)).astype(float)


def _lower_tail(first: int, second: int) -> np.ndarray:
    if min(first, second) <= 30:
        return _rank_sum_tail(first, second)
    from scipy.special import ndtr

    pairs = first * second
    return ndtr((np.arange(pairs + 1) + 0.5 - pairs / 2) / np.sqrt(pairs * (first + second + 1) / 12))


def _ratios(
    baseline: Sequence[Duration], condition: Sequence[Duration], between_evaluations: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most that the ratio of each pair of runs may be, both sorted."""

    def limits(runs: Sequence[Duration]) -> tuple[np.ndarray, np.ndarray]:
        steps, censored, unwatched = np.array(runs, dtype=float).T
        earliest = steps - unwatched if between_evaluations else steps
        return np.maximum(earliest, 1), np.where(censored, np.inf, np.maximum(steps, 1))

    (slow, slowest), (fastest, fast) = limits(baseline), limits(condition)
    return np.sort(np.divide.outer(slow, fast), axis=None), np.sort(np.divide.outer(slowest, fastest), axis=None)


def speed_up(baseline: Sequence[Duration], condition: Sequence[Duration]) -> SpeedUp:
    """A run that never grokked is known only to need more than its steps, and counts as all that this allows."""
    least, most = _ratios(baseline, condition, between_evaluations=False)
    lowest, highest = _ratios(baseline, condition, between_evaluations=True)
    slow, fast = (np.array([max(one.steps, 1) for one in runs]) for runs in (baseline, condition))
    coverage = 1 - 2 * _lower_tail(len(slow), len(fast))
    cut = max(int((coverage >= CONFIDENCE).sum()) - 1, 0)
    enough = coverage[cut] >= LEAST_CONFIDENCE - 1e-9
    return SpeedUp(
        at_least=float(np.median(least)),
        at_most=float(np.median(most)),
        interval=(float(lowest[cut]), float(highest[-1 - cut])) if enough else None,
        confidence=float(coverage[cut]) if enough else None,
        ratio_of_means=float(slow.mean() / fast.mean()),
    )


def sign_test(differences: Sequence[float] | np.ndarray) -> SignTest:
    greater, less = (int((sign * np.asarray(differences) > 0).sum()) for sign in (1, -1))
    if (count := greater + less) < LEAST_PAIRS:
        return SignTest(greater, less, None, None)
    tails = [sum(comb(count, k) for k in range(wins, count + 1)) / 2**count for wins in (greater, less)]
    return SignTest(greater, less, tails[0], min(1.0, 2 * min(tails)))


def rank_sum_test(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Mann and Whitney's two-sided p that two samples differ, or None if their sizes cannot give p < 0.05."""
    tail, differences = _lower_tail(len(first), len(second)), np.subtract.outer(first, second)
    # A tie counts against a difference on either side.
    fewest = min((differences >= 0).sum(), (differences <= 0).sum())
    return min(1.0, 2 * float(tail[fewest])) if 2 * tail[0] < SIGNIFICANT else None


def p_value(found: float, null: np.ndarray) -> float:
    """The share of shuffles that do as well as the real data, which counts as one of them."""
    return float((1 + (null >= found - 1e-9).sum()) / (1 + len(null)))
