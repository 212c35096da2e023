"""Fitting the midpoint of a quadratic Bézier curve between two models, as a task for the trainer."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import forge
from forge.analysis.arrays import TableArrays
from forge.analysis.population.connectivity import bezier_mixtures
from forge.analysis.population.perturbation import Probe
from forge.analysis.population.weights import differentiable_hidden, unflattened
from forge.heads.group_table.dixon import stacked_losses
from forge.training.settings import TrainSettings
from forge.training.task import Task
from forge_apps.group.recipes import quickest_precision

POINTS = 21
TEMPERATURE = 10.0
RATE = 1e-3


class Curve(nn.Module):
    """Calling it gives the weights at evenly spaced points, [POINTS, size]. The midpoint starts at the ends' mean."""

    def __init__(self, ends: Tensor) -> None:
        super().__init__()
        self.midpoint = nn.Parameter(ends.mean(0))
        mixtures = torch.from_numpy(bezier_mixtures(np.linspace(0, 1, POINTS))).to(ends.dtype)
        self.of_ends, self.shares = nn.Buffer(mixtures[:, ::2] @ ends), nn.Buffer(mixtures[:, 1:2])

    def forward(self) -> Tensor:
        return self.of_ends.addcmul(self.shares, self.midpoint)


class BezierTask(Task[Curve]):
    """Lowers a soft maximum of the loss along the curve. `ends` [2, size] are flattened weights like `model`'s."""

    def __init__(self, model: TableArrays, ends: np.ndarray, training: Probe) -> None:
        self.model, self.ends, self.cells = model, torch.from_numpy(ends), torch.from_numpy(np.stack(training))

    def build_model(self) -> Curve:
        return Curve(self.ends)

    def batch(self, step: int, size: int, seed: int) -> Tensor:
        return self.cells

    def losses(self, model: Curve, batch: Tensor, axioms: Collection[str]) -> dict[str, Tensor]:
        return {"task": (TEMPERATURE * self.along(model(), batch)).logsumexp(0) / TEMPERATURE}

    def along(self, points: Tensor, cells: Tensor) -> Tensor:
        """The cross-entropy at each of these flattened weights."""
        weights, activation = unflattened(self.model, points), str(self.model.activation)
        if activation == "relu" and len(weights) == 6 and points.is_cpu:
            embedding, left, right, *rest = weights.values()
            return stacked_losses([embedding, torch.cat([left, right], 2), *rest], cells)
        logits = weights["readout"] @ differentiable_hidden(weights, activation, cells[0], cells[1]).mT
        if "readout_bias" in weights:
            logits = logits + weights["readout_bias"][:, :, None]
        return cross_entropy(logits, cells[2].expand(len(points), -1), reduction="none").mean(1)


def fit_midpoint(model: TableArrays, ends: np.ndarray, training: Probe, steps: int) -> np.ndarray:
    """Dixon's procedure, but on the training cells, so that held-out ones can judge the curve."""
    settings = TrainSettings(steps=steps, eval_every=steps, lr=RATE, beta2=0.999, **quickest_precision("auto"))
    [fit] = forge.fit(BezierTask(model, ends, training), settings)
    return fit.model.midpoint.detach().cpu().numpy()
