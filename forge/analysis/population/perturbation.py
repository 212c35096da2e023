"""How far a model's weights can move, and in which directions, before it stops generalising."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from forge.analysis.arrays import TableArrays, cross_entropy
from forge.analysis.population import GROKKED
from forge.analysis.population.geometry import quotient
from forge.analysis.population.weights import flattened, moved_to

NORMS = np.logspace(-2, 2, 18)
DRAWS = 5


class Probe(NamedTuple):
    """Cells to score a model on, as element numbers [cells]."""

    left: np.ndarray
    right: np.ndarray
    result: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, mask: np.ndarray) -> "Probe":
        left, right = np.nonzero(mask)
        return cls(left, right, table[mask].astype(np.int64))

    def accuracy(self, logits: np.ndarray) -> float:
        return float((logits.argmax(1) == self.result).mean())

    def cross_entropy(self, logits: np.ndarray) -> float:
        return cross_entropy(logits, self.result)

    def logits_at(self, model: TableArrays, vector: np.ndarray) -> np.ndarray:
        return moved_to(model, vector).logits(self.left, self.right)


def _unit(direction: np.ndarray) -> np.ndarray:
    return quotient(direction, np.linalg.norm(direction)).astype(np.float32)


def along_readout(probe: Probe, logits: np.ndarray, hidden: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The accuracy at each of NORMS along a direction [n, units] of the readout, in which logits are linear."""
    change = hidden @ _unit(direction).T
    return np.array([probe.accuracy(logits + float(norm) * change) for norm in NORMS])


def random_in_readout(
    probe: Probe, logits: np.ndarray, hidden: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """The mean accuracy at each of NORMS over fresh random directions of the readout and its bias."""
    inputs = np.hstack([hidden, np.ones((len(hidden), 1), hidden.dtype)])

    def moved(norm: float) -> float:
        direction = _unit(generator.standard_normal((inputs.shape[1], logits.shape[1]), np.float32))
        return probe.accuracy(logits + inputs @ (norm * direction))

    return np.array([np.mean([moved(float(norm)) for _ in range(DRAWS)]) for norm in NORMS])


def along_weights(probe: Probe, model: TableArrays, directions: Iterable[np.ndarray]) -> np.ndarray:
    """The accuracy at each of NORMS, each along the next of these directions in the flattened weights."""
    start = flattened(model)
    steps = (float(norm) * _unit(direction) for norm, direction in zip(NORMS, directions, strict=True))
    return np.array([probe.accuracy(probe.logits_at(model, start + step)) for step in steps])


def random_in_weights(probe: Probe, model: TableArrays, generator: np.random.Generator) -> np.ndarray:
    """The mean accuracy at each of NORMS over fresh random directions in all the weights."""
    shape = len(NORMS), len(flattened(model))
    return np.mean([along_weights(probe, model, generator.standard_normal(shape, np.float32)) for _ in range(DRAWS)], 0)


def permutation_change(probe: Probe, model: TableArrays, generator: np.random.Generator) -> float:
    """How much shuffling the hidden units changes the accuracy: a check that no change is measured as none."""
    assert model.readout is not None
    orders = None, generator.permutation(model.readout.shape[1])
    before, after = (probe.accuracy(probe.logits_at(model, flattened(model, order))) for order in orders)
    return abs(after - before)


def first_crossing(accuracies: np.ndarray) -> float | None:
    """The norm at which a curve over NORMS first falls below GROKKED, interpolated in its logarithm; None if never."""
    if not (below := np.flatnonzero(accuracies < GROKKED)).size:
        return None
    last_two = [below[0], max(below[0] - 1, 0)]
    return float(np.exp(np.interp(GROKKED, accuracies[last_two], np.log(NORMS[last_two]))))
