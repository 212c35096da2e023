"""Scoring a model by rolling it out over held-out trajectories."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.trajectories import Motion, Trajectory, pad

MAX_TRAJECTORIES, MAX_STEPS = 200, 5000


@dataclass(frozen=True)
class Forecast:
    """Each array starts with the axes [trajectory, row], and `real` marks the rows that are not padding."""

    elapsed: np.ndarray
    truth: np.ndarray
    states: np.ndarray
    real: np.ndarray

    @property
    def dim(self) -> int:
        return self.truth.shape[-1] // 2

    def error(self, positions_only: bool = False) -> np.ndarray:
        """The distance from the truth. A forecast that has overflowed is infinitely far."""
        difference = (self.states - self.truth)[..., : self.dim if positions_only else None]
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.linalg.norm(difference, axis=-1), nan=np.inf, posinf=np.inf)

    def position_rmse(self) -> np.ndarray:
        """For each trajectory."""
        with np.errstate(all="ignore"):
            return np.sqrt(np.square(self.error(positions_only=True)).mean(1, where=self.real))


def _scored(motion: Motion) -> Sequence[Trajectory]:
    return [one.cut(0, MAX_STEPS + 1) for one in motion.held_out[:MAX_TRAJECTORIES]]


def forecast(model: Dynamics, motion: Motion) -> Forecast:
    """From the first state of each held-out trajectory, with no correction on the way."""
    times, truth, real = pad(_scored(motion))
    return Forecast(times - times[:, :1], truth, model.rollout(truth[:, 0], np.diff(times), times.shape[1] - 1), real)


def mean_forecast(motion: Motion) -> Forecast:
    """The naive forecast: always the mean of the training states."""
    times, truth, real = pad(_scored(motion))
    mean = np.concatenate([one.states for one in motion.train]).mean(0)
    return Forecast(times - times[:, :1], truth, np.broadcast_to(mean, truth.shape), real)


def drift(energy: np.ndarray) -> np.ndarray:
    """How far the energy [trajectory, row] is from its starting value."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.abs(energy - energy[:, :1]), nan=np.inf, posinf=np.inf)
