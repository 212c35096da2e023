"""Finding mis-tracked rows, the joins between runs that nothing else marks, and rows of no free motion."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from forge_apps.hamiltonian.preparing.smoothing import local_fit, noise_level, roughness, typical
from forge_apps.hamiltonian.recording import Recording, edges_of

ORDER = 4
SUSPECT_SIGMAS, OUTLIER_SIGMAS = 4.0, 6.0
# Shares of a column's spread. A smaller flaw may be fast motion, and is left for the fitted model to judge.
SMALLEST_OUTLIER, SMALLEST_JOIN = 0.03, 0.01
SHORTEST_RUN = 12
ROUNDS = 3
SHORTEST_REST = 8


def _around(values: np.ndarray, padding: int, size: int) -> np.ndarray:
    """Windows [size, ...] along the first axis, which gets `padding` zeros at both ends."""
    padded = np.pad(values, [(padding, padding)] + [(0, 0)] * (values.ndim - 1))
    return np.moveaxis(sliding_window_view(padded, size, axis=0), -1, 0)


class Inspector:
    """Knows how rough the training rows usually are. Angles are judged by their cosine and sine."""

    def __init__(self, training: Recording, periods: dict[int, float]) -> None:
        self.periods = periods
        training = self._embedded(training)
        low, high = np.quantile(training.values[:: len(training) // 2**16 + 1], [0.05, 0.95], axis=0)
        self.spread = np.where(high > low, (high - low) / 3, (high - low).max() / 3) + 1e-300
        self.noise = noise_level(training)
        usual = np.maximum(typical(roughness(training, ORDER)), self.noise)
        if periods:
            # Where an angle's cosine is flat, it hides the noise that shows elsewhere. The sine has it there.
            for sizes in (self.spread, self.noise, usual):
                pairs = sizes[-2 * len(periods) :].reshape(2, -1)
                pairs[:] = pairs.max(0)
        self.limit = np.maximum(SUSPECT_SIGMAS * usual, SMALLEST_OUTLIER / 10 * self.spread)

    def _embedded(self, recording: Recording) -> Recording:
        if not self.periods:
            return recording
        phases = recording.values[:, list(self.periods)] * (2 * np.pi / np.array(list(self.periods.values())))
        others = np.delete(recording.values, list(self.periods), axis=1)
        return replace(recording, values=np.column_stack([others, np.cos(phases), np.sin(phases)]))

    def _flaws(self, recording: Recording) -> np.ndarray:
        """[stencils, columns]: the roughness that is neither usual nor that of a fast, smooth passage."""
        rough = roughness(recording, ORDER)
        # Differences of a smooth curve shrink as their order rises, and those of a flaw do not.
        higher = _around(np.nan_to_num(roughness(recording, ORDER + 2)), 2, 3).max(0)
        abrupt = (higher > 0.6 * rough) & (rough > 0.2 * roughness(recording, ORDER - 2)[1:-1])
        return np.where(np.isnan(rough) | ((rough > self.limit) & abrupt), rough, 0)

    def _joins(self, recording: Recording) -> np.ndarray:
        """Intervals with smooth motion on both sides and none across."""
        sizes = (self._flaws(recording) / self.spread).max(1)
        across = _around(np.nan_to_num(sizes), ORDER - 1, ORDER).min(0) > SMALLEST_JOIN
        smooth = np.pad(sizes == 0, ORDER)
        return across & smooth[: len(across)] & smooth[ORDER + 1 :]

    def _outliers(self, recording: Recording) -> np.ndarray:
        """Suspects are in no smooth stencil, or are the centre of the roughest. Their neighbours judge them."""
        sizes = (self._flaws(recording) / self.limit).max(1)
        hot, cool = (np.asarray(_around(marks, ORDER, ORDER + 1).any(0)) for marks in (sizes > 0, sizes == 0))
        centred = np.pad(np.nan_to_num(sizes), ORDER // 2)
        peaks = (centred > 0) & (centred == _around(centred, 2, 5).max(0))
        suspect = (hot & ~cool) | (peaks & ~_around(hot & ~cool, 2, 5).any(0))
        rows, trusted = np.flatnonzero(suspect), np.flatnonzero(~suspect)
        found = np.zeros(len(recording), dtype=bool)
        if not len(rows) or not len(trusted):
            return found
        others = replace(recording.take(trusted), track=recording.piece[trusted], interval=np.inf)
        near = trusted.searchsorted(rows).clip(max=len(trusted) - 1)
        near = (near - (others.track[near] != recording.piece[rows])).clip(min=0)
        fine, coarse = (local_fit(others, near, width, width - 1, recording.times[rows]) for width in (6, 4))
        doubt = OUTLIER_SIGMAS * np.hypot(1, fine.gains[0, :, None]) * self.noise + SMALLEST_OUTLIER * self.spread
        doubt = np.maximum(doubt, 10 * np.abs(fine.estimates[0] - coarse.estimates[0]))
        off = (np.abs(recording.values[rows] - fine.estimates[0]) > doubt).any(1)
        found[rows] = off & (others.track[near] == recording.piece[rows])
        return found

    def before_release(self, recording: Recording) -> np.ndarray:
        """The rows at the start of a track in which the body is held still.

        From rest, a free body takes twice as long to go four times as far. After a wait, it takes little longer.
        """
        edges, values = edges_of(recording.track), self._embedded(recording).values
        first = edges[:-1].repeat(np.diff(edges))
        moved = (np.abs(values - values[first]) / (OUTLIER_SIGMAS * self.noise + SMALLEST_OUTLIER * self.spread)).max(1)
        elapsed = recording.times - recording.times[first]
        stirs, leaves = (np.minimum.reduceat(np.where(moved > far, elapsed, np.inf), edges[:-1]) for far in (1, 4))
        waits = (leaves < 1.4 * stirs) & (stirs >= SHORTEST_REST * recording.interval)
        return elapsed < np.where(waits, stirs, 0).repeat(np.diff(edges))

    def inspect(self, recording: Recording) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are outliers, and the rows that start another run."""
        outlier, starts = np.zeros((2, len(recording)), dtype=bool)
        left, recording = np.arange(len(recording)), self._embedded(recording)
        for _ in range(ROUNDS):
            if len(left) <= ORDER + 2:
                break
            starts[left[1:]] |= self._joins(recording.split_after(starts[1:]).take(left))
            found = self._outliers(recording.split_after(starts[1:]).take(left))
            outlier[left[found]], left = True, left[~found]
            if not found.any():
                break
        # A tracker that follows the wrong thing for a moment leaves a short stretch between two jumps.
        edges = edges_of(recording.split_after(starts[1:]).track)
        stray = starts[edges[:-1]] & np.append(starts, False)[edges[1:]] & (np.diff(edges) < SHORTEST_RUN)
        return outlier | stray.repeat(np.diff(edges)), starts


def frozen_rows(positions: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Stretches of equal rows with a jump at an end, as a tracker writes while it has lost the body."""
    edges = edges_of(np.concatenate([[0], (positions[1:] != positions[:-1]).any(1).cumsum()]))
    jumps = starts[edges[:-1]] | np.append(starts, False)[edges[1:]]
    return (jumps & (np.diff(edges) >= SHORTEST_REST)).repeat(np.diff(edges))
