"""When a model generalised, and when each axiom came to hold."""

from typing import NamedTuple

import numpy as np

LEARNED = 0.99


class Duration(NamedTuple):
    """Steps until something was seen to have happened. If it is `censored`, it had not happened by then.

    unwatched: the steps since the evaluation before, at any of which it may have happened.
    """

    steps: float
    censored: bool = False
    unwatched: float = 0


def time_to_learn(steps: np.ndarray, accuracy: np.ndarray, threshold: float = LEARNED) -> Duration:
    """The first step at which a curve reaches `threshold`, or its last step, censored."""
    if not (reached := accuracy >= threshold).any():
        return Duration(float(steps[-1]), True)
    first = reached.argmax()
    before = steps[first - 1] if first else 0
    return Duration(float(steps[first]), False, float(max(steps[first] - before - 1, 0)))


def onset(steps: np.ndarray, loss: np.ndarray, threshold: float) -> float | None:
    """The first step at which a loss falls from above `threshold` to below it, if it does.

    A product that starts near zero is associative for no good reason, so low values before the first high
    one do not count.
    """
    steps, low = steps[~np.isnan(loss)], loss[~np.isnan(loss)] < threshold
    fallen = low & (np.cumsum(~low) > 0)
    return float(steps[fallen.argmax()]) if fallen.any() else None
