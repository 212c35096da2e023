"""Rows of motion in flat arrays, however they were got, and their split into parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

ASIDE = 0.2
GAP = 10.0
"""Nothing is fitted across an interval this many times the usual one."""


@dataclass(frozen=True)
class Recording:
    """
    values: [rows, columns]. Positions, and then velocities or momenta if there are any.
    track: a number for each trajectory. Its rows are adjacent, and their times rise.
    origin: [rows, 3]. Each row's file, its line or frame there, and the run that the user put it in.
    interval: the usual time between rows.
    """

    times: np.ndarray
    values: np.ndarray
    track: np.ndarray
    origin: np.ndarray
    interval: float = np.inf

    @classmethod
    def of_runs(cls, times: np.ndarray, values: np.ndarray) -> Self:
        """From [runs, rows] and [runs, rows, columns]."""
        run, row = np.indices(values.shape[:2]).reshape(2, -1)
        origin = np.column_stack([0 * run, row + 1, run])
        return cls(np.broadcast_to(times, values.shape[:2]).ravel(), values.reshape(len(run), -1), run, origin)

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in ("times", "values", "track", "origin")})

    def split_after(self, breaks: np.ndarray) -> Self:
        """Start a new track after each of the marked intervals [rows − 1]."""
        return replace(self, track=np.concatenate([[0], np.cumsum(breaks | ~self.same_track)]))

    @cached_property
    def same_track(self) -> np.ndarray:
        return self.track[1:] == self.track[:-1]

    @cached_property
    def unbroken(self) -> np.ndarray:
        """Which intervals lie inside a piece: a stretch of one track with no gap."""
        return self.same_track & (np.diff(self.times) <= GAP * self.interval)

    @cached_property
    def piece(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(~self.unbroken)])[: len(self)]

    @cached_property
    def edges(self) -> np.ndarray:
        """Each piece's first row, and then the number of rows."""
        return edges_of(self.piece)


def edges_of(labels: np.ndarray) -> np.ndarray:
    """Where each run of equal labels starts, and then their number."""
    return np.concatenate([[0], np.flatnonzero(labels[1:] != labels[:-1]) + 1, [len(labels)]])


def joined(parts: Sequence[Recording]) -> Recording:
    """One recording, in which no two parts share a track or a run."""
    tracks, runs, shifted = 0, 0, []
    for part in parts:
        shifted.append((part.times, part.values, part.track + tracks, part.origin + np.array([0, 0, runs])))
        tracks, runs = tracks + part.track.max(initial=-1) + 1, runs + part.origin[:, 2].max(initial=-1) + 1
    times, values, track, origin = map(np.concatenate, zip(*shifted, strict=True))
    return Recording(times, values, track, origin)


def set_aside(recording: Recording, seed: int) -> np.ndarray:
    """Mark a fifth of the rows: whole trajectories where there are enough, or else the end of each."""
    edges = edges_of(recording.track)
    lengths = np.diff(edges)
    if (count := int(len(lengths) * ASIDE)) < 2:
        return np.arange(len(recording)) >= (edges[:-1] + np.round(lengths * (1 - ASIDE))).repeat(lengths)
    return (np.random.default_rng(seed).permutation(len(lengths)) < count).repeat(lengths)


def evenly(items: np.ndarray, count: int) -> np.ndarray:
    """At most `count` items from all along the array, at no fixed spacing that the motion could beat against."""
    if len(items) <= count:
        return items
    offsets = np.random.default_rng(0).uniform(size=count)
    return items[np.unique(((np.arange(count) + offsets) * (len(items) / count)).astype(int))]


def spread_out(points: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """Rows that are each the farthest from those before, and how far any point then is from the nearest."""
    columns, distance, chosen = np.ascontiguousarray(points.T), np.full(len(points), np.inf), []
    for _ in range(count):
        chosen.append(int(distance.argmax()))
        distance = np.minimum(distance, np.square(columns - columns[:, chosen[-1], None]).sum(0))
    return np.array(chosen), float(np.sqrt(distance.max()))


@dataclass(frozen=True)
class Source:
    """A recording in the user's units, with what its files and options say of it.

    columns: the names of the positions, and then of their velocities or momenta, measured or not.
    bodies: each body's name. Its columns are adjacent.
    symbols: each body's element, if they are atoms.
    simulated: marks the rows of a built-in system that are exact and only scored.
    true_energy: of a built-in system. It scores the model, and the learner never sees it.
    """

    recording: Recording
    columns: list[str]
    files: list[str]
    momenta: bool = False
    runs: Sequence[str] = ()
    bodies: Sequence[str] = ()
    symbols: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    simulated: np.ndarray | None = None
    true_energy: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def dim(self) -> int:
        return len(self.columns) // 2

    def place(self, origin: np.ndarray) -> str:
        """The start of a message about one row."""
        return f"{self.files[origin[0]]}, {'frame' if self.symbols else 'line'} {origin[1]}"
