"""Fitting any head but the structured one to the steps between consecutive rows, as the paper does."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from forge.heads.hamiltonian import Transitions
from forge.training.batches import batch_rows
from forge.training.task import LeastSquaresTask, Metrics
from forge_apps.hamiltonian.fitting.windows import cut_windows
from forge_apps.hamiltonian.model import Design, Dynamics
from forge_apps.hamiltonian.preparing.motion import Motion

LONGEST_STEP = 4.0
CLOSED_FORM_ROWS = 8192
WINDOW_ROWS, ASIDE_ROWS = 40, 2560


class SteppingTask(LeastSquaresTask[Dynamics]):
    """Part of the training data is set aside, and rollouts on it are logged."""

    def __init__(self, motion: Motion, design: Design) -> None:
        self.motion, self.design = motion, design
        fitted, aside = motion.parts
        self.windows = cut_windows(motion, aside, WINDOW_ROWS, ASIDE_ROWS)
        states = fitted.values
        if states.shape[1] == motion.dim:
            states = motion.states(fitted, np.arange(len(fitted)))[0]
        dt = np.diff(fitted.times)
        rows = np.flatnonzero(fitted.unbroken & (dt <= LONGEST_STEP * fitted.interval))
        parts = *np.split(states[rows], 2, axis=1), dt[rows, None], *np.split(states[rows + 1], 2, axis=1)
        self.transitions = Transitions(*(torch.tensor(part) for part in parts))

    def build_model(self) -> Dynamics:
        model = self.design.build(self.motion.layout).double()
        model.region.enclose(self.motion.sample)
        model.head.initialize(self.batch(0, CLOSED_FORM_ROWS, 0))
        model.head.to(torch.float64 if self.design.settings.precision == "float64" else torch.float32)
        return model

    def batch(self, step: int, size: int, seed: int) -> Transitions:
        rows = torch.from_numpy(batch_rows(len(self.transitions.q), step, size, seed))
        return Transitions(*(part.index_select(0, rows) for part in self.transitions))

    def residuals(self, model: Dynamics, batch: Transitions) -> Tensor:
        """The error after each interval, for each usual interval's length."""
        q, p = model.head.advance(batch.q, batch.p, batch.dt, model.integrator)
        return torch.cat([q - batch.next_q, p - batch.next_p], dim=-1) / self.motion.rows.interval

    def evaluate(self, model: Dynamics) -> Metrics:
        aside, (rows, real) = self.windows.rows, self.windows.indices(np.arange(len(self.windows)))
        rolled = model.follow(self.windows.starts, aside.times[rows] - aside.times[rows[:, :1]])
        errors = np.abs(rolled[..., : aside.values.shape[1]] - aside.values[rows]).max(-1)[real]
        # An error of the data's own size is a total loss already, and one escape must not swamp the rest.
        return {"rollout_error": float(np.fmin(errors, 1).mean())}

    def describe(self) -> dict[str, Any]:
        return self.design.describe(self.motion.layout)

    def data(self) -> Mapping[str, Any]:
        return self.motion.identity
