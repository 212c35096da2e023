"""Stretches of a recording, each of which is fitted by one rollout."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from forge_apps.hamiltonian.preparing.motion import Motion
from forge_apps.hamiltonian.recording import Recording, evenly

ROWS_IN_A_PERIOD = 48


@dataclass(frozen=True)
class Windows:
    """Window i has `count[i]` rows of `rows`, `stride` apart from `first[i]` on. `starts` guesses its first state."""

    rows: Recording
    first: np.ndarray
    count: np.ndarray
    stride: int
    starts: np.ndarray

    def __len__(self) -> int:
        return len(self.first)

    @property
    def longest(self) -> int:
        """In rows of the recording, skipped ones included."""
        return int(self.count.max() * self.stride)

    @property
    def cut(self) -> Hashable:
        """Equal for windows of one recording that hold the same rows, whatever their guesses."""
        return self.first.tobytes(), self.count.tobytes(), self.stride

    def indices(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows [windows, longest] and which are real. A window's last row is repeated to fit."""
        steps, count = np.arange(self.count[chosen].max()), self.count[chosen, None]
        return self.first[chosen, None] + self.stride * np.minimum(steps, count - 1), steps < count

    def chunks(self, rows_at_once: int) -> Iterator[np.ndarray]:
        """Groups of windows of about one length, so that little is padding."""
        order = np.argsort(-self.count, kind="stable")
        while len(order):
            longest = self.count[order[0]]
            size = min(max(1, rows_at_once // longest), int((self.count[order] * 3 >= longest).sum()))
            yield order[:size]
            order = order[size:]


def cut_windows(motion: Motion, rows: Recording, length: int, budget: int | None = None) -> Windows:
    """Each piece in equal parts of about `length` rows. Rows are skipped to meet a budget, and then windows."""
    stride = 1 if budget is None else max(1, min(-(-len(rows) // budget), motion.period // ROWS_IN_A_PERIOD))
    sizes = np.diff(rows.edges)
    stride = max(1, min(stride, int(np.median(sizes[rows.piece])) // ROWS_IN_A_PERIOD))
    parts = np.round(sizes / length).clip(min=1).astype(int)
    piece = np.arange(len(sizes)).repeat(parts)
    part = np.arange(len(piece)) - (parts.cumsum() - parts)[piece]
    first, stop = (rows.edges[piece] + sizes[piece] * (part + end) // parts[piece] for end in (0, 1))
    count = -(-(stop - first) // stride)
    # A window needs more numbers than its own starting state takes up.
    chosen = np.flatnonzero(count * len(motion.noise) > 2 * motion.dim)
    if budget is not None and len(chosen):
        chosen = evenly(chosen, max(1, int(budget / count[chosen].mean())))
    return Windows(rows, first[chosen], count[chosen], stride, motion.states(rows, first[chosen])[0])
