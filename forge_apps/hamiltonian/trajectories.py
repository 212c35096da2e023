"""Trajectories, however they were got, and their split into parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

ASIDE = 0.2


class Trajectory(NamedTuple):
    """Rising times [rows], and states [rows, 2·dim]: positions, then velocities or momenta."""

    times: np.ndarray
    states: np.ndarray

    def cut(self, start: int, stop: int | None = None) -> "Trajectory":
        return Trajectory(self.times[start:stop], self.states[start:stop])


@dataclass(frozen=True)
class Motion:
    """`true_energy` is known for a simulated system. It scores the model, and the learner never sees it."""

    columns: list[str]
    train: list[Trajectory]
    held_out: list[Trajectory]
    notes: Sequence[str] = ()
    true_energy: Callable[[np.ndarray], np.ndarray] | None = None


def split_at(trajectories: Sequence[Trajectory], rows: Sequence[int]) -> tuple[list[Trajectory], list[Trajectory]]:
    """Each trajectory before its row and from it on. A part too short to hold a step is left out."""
    before = [one.cut(0, row) for one, row in zip(trajectories, rows, strict=True)]
    after = [one.cut(row) for one, row in zip(trajectories, rows, strict=True)]
    return [one for one in before if len(one.times) > 1], [one for one in after if len(one.times) > 1]


def set_aside(trajectories: Sequence[Trajectory], seed: int) -> tuple[list[Trajectory], list[Trajectory]]:
    """Keep a fifth apart: whole trajectories where there are enough, or else the end of each."""
    if (count := int(len(trajectories) * ASIDE)) < 2:
        return split_at(trajectories, [round(len(one.times) * (1 - ASIDE)) for one in trajectories])
    order = np.random.default_rng(seed).permutation(len(trajectories))
    return [trajectories[i] for i in sorted(order[count:])], [trajectories[i] for i in sorted(order[:count])]


def pad(trajectories: Sequence[Trajectory]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Times [count, rows], states [count, rows, 2·dim] and which are real. A last row is repeated to fit."""
    lengths = np.array([len(one.times) for one in trajectories])
    steps = np.arange(lengths.max())
    rows = np.minimum(steps, lengths[:, None] - 1) + (lengths.cumsum() - lengths)[:, None]
    times, states = (np.concatenate(part) for part in zip(*trajectories, strict=True))
    return times[rows], states[rows], steps < lengths[:, None]
