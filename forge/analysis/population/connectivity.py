"""The loss along straight and curved paths between two models."""

import numpy as np

from forge.analysis.arrays import TableArrays
from forge.analysis.population.perturbation import Probe

# Twice as fine as the grid that a midpoint is fitted on, so that a barrier cannot hide between its points.
PLACES = np.linspace(0, 1, 41)


def farthest_pair(products: np.ndarray) -> tuple[int, int, float]:
    """From a Gram matrix, the two models that are farthest apart, and their distance."""
    first, second = np.triu_indices(len(products), 1)
    squares = products[first, first] + products[second, second] - 2 * products[first, second]
    best = squares.argmax()
    return int(first[best]), int(second[best]), float(np.sqrt(max(squares[best], 0)))


def bezier_mixtures(places: np.ndarray) -> np.ndarray:
    """[places, 3]: the shares of start, midpoint and end. With the mean as its midpoint, the curve is straight."""
    return np.stack([(1 - places) ** 2, 2 * places * (1 - places), places**2], axis=1)


def along_path(probe: Probe, model: TableArrays, controls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cross-entropy and accuracy at PLACES on the curve of [start, midpoint, end], in weights like `model`'s."""
    logits = (probe.logits_at(model, point) for point in bezier_mixtures(PLACES).astype(controls.dtype) @ controls)
    losses, accuracies = np.array([(probe.cross_entropy(one), probe.accuracy(one)) for one in logits]).T
    return losses, accuracies


def barrier(losses: np.ndarray) -> float:
    """How far the loss along a path rises above the worse of its ends."""
    return float(losses.max() - max(losses[0], losses[-1]))
