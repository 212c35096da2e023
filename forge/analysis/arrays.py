"""A model of a multiplication table as plain arrays, whether it came from a run or from an NPZ file."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from forge.groups.table import UNKNOWN

ACTIVATIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "relu": lambda left, right: np.maximum(left + right, 0),
    "square": lambda left, right: (left + right) ** 2,
    "product": np.multiply,
}
LOGITS_AT_ONCE = 2**22
PairFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


def cross_entropy(logits: np.ndarray, results: np.ndarray) -> float:
    """The mean over cells, from logits [cells, n] and the right elements [cells]."""
    logits = logits.astype(float) - logits.max(1, keepdims=True)
    return float((np.log(np.exp(logits).sum(1)) - logits[np.arange(len(results)), results]).mean())


@dataclass(frozen=True, eq=False, kw_only=True)
class TableArrays:
    """All that is known of one model of n elements. Whatever is not known is None.

    table: the true results [n, n], UNKNOWN where they are not known.
    train: the cells that it was trained on [n, n].
    embedding: [n, d]. If the weights below come without it, the input is one-hot, and d is n.
    left_weight, right_weight [h, d], hidden_bias [h], activation: a model with one hidden layer, whose units are
        relu or square of the sum of left_weight·E[a], right_weight·E[b] and the bias, or the product of the two.
    readout [n, h], readout_bias [n]: from the last hidden layer to the logits.
    given_hidden, given_logits: from pairs of element numbers [m], [m] to [m, h] and [m, n], for any other model.
    given_table: makes the predicted table, where that is stored or has a quicker way.
    curves: `step`, and metrics of the same length, NaN where they were not logged.
    settings: what sets it apart from other models, but for its `seed`.
    """

    name: str
    labels: list[str]
    table: np.ndarray | None = None
    train: np.ndarray | None = None
    embedding: np.ndarray | None = None
    left_weight: np.ndarray | None = None
    right_weight: np.ndarray | None = None
    hidden_bias: np.ndarray | None = None
    activation: str | None = None
    readout: np.ndarray | None = None
    readout_bias: np.ndarray | None = None
    given_hidden: PairFunction | None = None
    given_logits: PairFunction | None = None
    given_table: Callable[[], np.ndarray] | None = None
    curves: Mapping[str, np.ndarray] = field(default_factory=dict)
    seed: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"TableArrays({self.name!r}, order={self.order})"

    @property
    def order(self) -> int:
        return len(self.labels)

    @cached_property
    def sides(self) -> tuple[np.ndarray, np.ndarray] | None:
        """What each element brings to each hidden unit [n, h], as the left operand and as the right."""
        if self.left_weight is None or self.right_weight is None:
            return None
        left, right = self.left_weight.T, self.right_weight.T
        if self.embedding is not None:
            left, right = self.embedding @ left, self.embedding @ right
        return left if self.hidden_bias is None else left + self.hidden_bias, right

    @property
    def has_hidden(self) -> bool:
        return self.given_hidden is not None or self.sides is not None

    @property
    def has_logits(self) -> bool:
        return self.given_logits is not None or (self.has_hidden and self.readout is not None)

    def hidden(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Element numbers [m], [m] → the last hidden layer [m, h]. It needs `has_hidden`."""
        if self.given_hidden is not None:
            return self.given_hidden(left, right)
        assert self.sides is not None and self.activation is not None
        return ACTIVATIONS[self.activation](self.sides[0][left], self.sides[1][right])

    def logits(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Element numbers [m], [m] → logits [m, n]. It needs `has_logits`."""
        if self.given_logits is not None:
            return self.given_logits(left, right)
        assert self.readout is not None
        return self.hidden(left, right) @ self.readout.T + (0 if self.readout_bias is None else self.readout_bias)

    def logits_in_parts(self, left: np.ndarray, right: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        size = max(1, LOGITS_AT_ONCE // max(512, *(self.readout.shape if self.readout is not None else [self.order])))
        for part in (slice(start, start + size) for start in range(0, len(left), size)):
            yield part, self.logits(left[part], right[part])

    @cached_property
    def predicted(self) -> np.ndarray | None:
        """The likeliest element of each cell [n, n]."""
        if self.given_table is not None:
            return self.given_table()
        if not self.has_logits:
            return None
        parts = self.logits_in_parts(*np.indices((self.order, self.order), np.int16).reshape(2, -1))
        return np.concatenate([logits.argmax(1).astype(np.int16) for _, logits in parts]).reshape(self.order, -1)

    @property
    def held_out(self) -> np.ndarray | None:
        """The cells whose result is known, and was not trained on [n, n]."""
        return None if self.table is None or self.train is None else (self.table != UNKNOWN) & ~self.train

    @cached_property
    def held_out_accuracy(self) -> float | None:
        if (held_out := self.held_out) is None or not held_out.any() or self.predicted is None:
            return None
        return float((self.predicted == self.table)[held_out].mean())
