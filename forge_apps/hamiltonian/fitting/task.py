"""Fitting the structured head by rollouts over windows of the data."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from forge.heads.hamiltonian.structured.design import Kinematics
from forge.heads.hamiltonian.structured.solve import solve
from forge.training.task import CurvedTask, Metrics
from forge_apps.hamiltonian.fitting.shooting import Score, Shot, shoot
from forge_apps.hamiltonian.fitting.windows import Windows
from forge_apps.hamiltonian.model import Design, Dynamics
from forge_apps.hamiltonian.preparing.motion import Motion

EXACT = 2e-9
"""An error this small, in the head's units, is the integrator's own."""


def weight_names(model: Dynamics) -> list[str]:
    return [name for name, _ in model.named_parameters()]


def inverse_root(normal: Tensor) -> Tensor:
    """A matrix R with R·Rᵀ the inverse of `normal`. Weights that have no effect get rows of zeros."""
    scale = normal.diagonal().sqrt()
    scale = torch.where(scale > 1e-8 * scale.max(), 1 / scale, 0)
    values, vectors = torch.linalg.eigh(normal * scale * scale[:, None])
    return scale[:, None] * vectors / (values.clamp_min(0) + 1e-13).sqrt()


@dataclass
class ShootingTask(CurvedTask[Dynamics]):
    """`start` is the weights to begin from, or the motion to fit them to in closed form.

    A model that no user can load `is_scratch`, and is spared working out its training region.
    """

    motion: Motion
    design: Design
    start: Kinematics | Mapping[str, Tensor]
    windows: Windows
    is_scratch: bool = False
    _last: tuple[Tensor, Shot] | None = field(default=None, repr=False)

    def build_model(self) -> Dynamics:
        model = self.design.build(self.motion.layout)
        if isinstance(self.start, Kinematics):
            solve(model.structured, self.start)
        else:
            model.load_state_dict(self.start)
        if not self.is_scratch:
            model.region.enclose(self.motion.sample)
        return model

    def shot(self, model: Dynamics) -> Shot:
        """The loss, its gradient, its curvature and the evaluation all ask for the same one."""
        weights = parameters_to_vector(model.parameters()).detach()
        if self._last is None or not torch.equal(self._last[0], weights):
            self._last = weights, shoot(model, self.motion, self.windows, weight_names(model))
        return self._last[1]

    def batch(self, step: int, size: int, seed: int) -> tuple[()]:
        return ()

    def losses(self, model: Dynamics, batch: Any, axioms: Collection[str]) -> dict[str, Tensor]:
        shot, weights = self.shot(model), parameters_to_vector(model.parameters())
        # The value and the gradient are known, and this hands both to automatic differentiation.
        slope = -2 / shot.score.values * shot.pull.to(weights)
        return {"task": shot.score.error**2 + slope @ (weights - weights.detach())}

    def curvature(self, model: Dynamics, batch: Any, names: Sequence[str]) -> Tensor:
        shot, sizes = self.shot(model), [parameter.numel() for parameter in model.parameters()]
        places = dict(zip(weight_names(model), torch.arange(sum(sizes)).split(sizes), strict=True))
        order = torch.cat([places[name] for name in names])
        return (2 / shot.score.values * shot.normal[order][:, order]).to(model.gain)

    def left_to_gain(self, model: Dynamics) -> float:
        """The root of the mean square that a Gauss-Newton step would remove."""
        shot = self.shot(model)
        return (float((shot.pull @ inverse_root(shot.normal)).square().sum()) / shot.score.values) ** 0.5

    def evaluate(self, model: Dynamics) -> Metrics:
        error, white, values = self.shot(model).score
        return {"rollout_error": error, "noise": white, "values": values, "left_to_gain": self.left_to_gain(model)}

    def should_stop(self, evaluations: Sequence[Metrics]) -> bool:
        """Once another step promises little, or the last one brought little."""
        before, now = (Score(one["rollout_error"], one["noise"], one["values"]) for one in evaluations[-2:])
        enough = max(0.03 * now.excess, now.white**2 / now.values, (EXACT / 4) ** 2)
        return min(evaluations[-1]["left_to_gain"] ** 2, before.error**2 - now.error**2) <= enough

    def describe(self) -> dict[str, Any]:
        return self.design.describe(self.motion.layout) | {"window": self.windows.longest}

    def data(self) -> Mapping[str, Any]:
        return self.motion.identity
