"""Fitting a head to the steps between consecutive rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from forge.errors import InputError
from forge.heads.hamiltonian import HamiltonianHead, Transitions
from forge.heads.hamiltonian.integrators import Leapfrog
from forge.training.batches import batch_rows
from forge.training.task import LeastSquaresTask, Metrics
from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.settings import HamiltonianSettings
from forge_apps.hamiltonian.trajectories import Motion, Trajectory, pad, set_aside

GAP = 4.0
CLOSED_FORM_ROWS = 8192
WINDOW_STEPS, WINDOWS = 40, 64


@dataclass(frozen=True)
class Design:
    """The choices that make a `Dynamics`."""

    name: str
    head: Callable[[int], HamiltonianHead]
    integrator: str
    substeps: int
    dtype: torch.dtype

    @classmethod
    def of(cls, name: str, head: Callable[[int], HamiltonianHead], settings: HamiltonianSettings) -> "Design":
        dtype = torch.float64 if settings.precision == "float64" else torch.float32
        return cls(name, head, settings.integrator, settings.substeps, dtype)

    def build(self, columns: list[str]) -> Dynamics:
        integrator = Leapfrog(4 if self.integrator == "leapfrog4" else 2, self.substeps)
        return Dynamics(self.head(len(columns) // 2), columns, integrator)


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.square(values).mean()))


def _windows(trajectories: Sequence[Trajectory]) -> list[Trajectory]:
    """Short stretches, spread evenly over the trajectories."""
    starts = [
        (one, row) for one in trajectories for row in range(0, max(1, len(one.times) - WINDOW_STEPS), WINDOW_STEPS // 2)
    ]
    return [one.cut(row, row + WINDOW_STEPS + 1) for one, row in starts[:: -(-len(starts) // WINDOWS)]]


class MotionTask(LeastSquaresTask[Dynamics]):
    """Part of the training data is set aside. Rollouts on it choose the head and stop the fit."""

    def __init__(self, motion: Motion, design: Design, split_seed: int, stops_early: bool) -> None:
        self.motion, self.design, self.stops_early = motion, design, stops_early
        fitted, aside = set_aside(motion.train, split_seed)
        if not fitted or not aside:
            raise InputError("The trajectories are too short to set a part aside. Give longer ones, or ten or more.")
        self.windows = pad(_windows(aside))
        before = np.concatenate([one.states[:-1] for one in fitted])
        after = np.concatenate([one.states[1:] for one in fitted])
        dt = np.concatenate([np.diff(one.times) for one in fitted])
        self.interval = float(np.median(dt))
        kept = dt <= GAP * self.interval
        self.gaps = int((~kept).sum())
        before, after, dt = before[kept], after[kept], dt[kept, None]

        dim = before.shape[1] // 2
        self.origin = np.concatenate([before[:, :dim].mean(0), np.zeros(dim)])
        length, speed = _rms((before - self.origin)[:, :dim]), _rms((after - before)[:, :dim] / dt)
        if not speed or not before[:, dim:].any():
            raise InputError(
                f"Nothing moves in the columns {', '.join(motion.columns)}. Check that they are the right ones."
            )
        self.unit, self.time_unit = np.repeat([length, _rms(before[:, dim:])], dim), length / speed
        before, after = (before - self.origin) / self.unit, (after - self.origin) / self.unit
        parts = before[:, :dim], before[:, dim:], dt / self.time_unit, after[:, :dim], after[:, dim:]
        self.transitions = Transitions(*(torch.tensor(part) for part in parts))

    def build_model(self) -> Dynamics:
        model = self.design.build(self.motion.columns).double()
        states = torch.cat(self.transitions[:2], dim=1)
        axes = torch.linalg.eigh(states.T.cov())[1]
        values = {name: getattr(self, name) for name in ("origin", "unit", "time_unit", "interval")}
        for name, value in (
            values | {"region_axes": axes, "region_bounds": torch.stack((states @ axes).aminmax(dim=0))}
        ).items():
            model.get_buffer(name).copy_(torch.as_tensor(value, dtype=torch.float64))
        model.head.initialize(self.batch(0, CLOSED_FORM_ROWS, 0))
        model.head.to(self.design.dtype)
        return model

    def batch(self, step: int, size: int, seed: int) -> Transitions:
        rows = torch.from_numpy(batch_rows(len(self.transitions.q), step, size, seed))
        return Transitions(*(part.index_select(0, rows) for part in self.transitions))

    def residuals(self, model: Dynamics, batch: Transitions) -> Tensor:
        return model.residuals(batch)

    def evaluate(self, model: Dynamics) -> Metrics:
        times, states, real = self.windows
        rolled = model.rollout(states[:, 0], np.diff(times), times.shape[1] - 1)
        errors = np.nan_to_num(np.abs(rolled - states) / self.unit, nan=np.inf).max(-1)[real]
        # An error of the data's own size is a total loss already, and one escape must not swamp the rest.
        return {"rollout_error": float(errors.clip(max=1).mean())}

    def should_stop(self, evaluations: Sequence[Metrics]) -> bool:
        """Once three evaluations in a row have gained less than a tenth on the best before them."""
        errors = [one["rollout_error"] for one in evaluations]
        return self.stops_early and len(errors) > 3 and min(errors[-3:]) > 0.9 * min(errors[:-3])

    def describe(self) -> dict[str, Any]:
        return {"columns": self.motion.columns, "head": self.design.name}

    def data(self) -> Mapping[str, Any]:
        parts = {"train": self.motion.train, "held out": self.motion.held_out}
        arrays = {name: np.concatenate([np.column_stack(one) for one in part]) for name, part in parts.items()}
        return arrays | {"lengths": np.array([len(one.times) for one in self.motion.train]), "aside": self.windows[1]}
