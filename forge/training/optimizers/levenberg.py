"""Levenberg-Marquardt: damped Gauss-Newton steps for small least-squares fits."""

import torch
from torch import Tensor

from forge.errors import InputError
from forge.training.objective import Objective
from forge.training.optimizers.base import Optimizer
from forge.training.task import CurvedTask, LeastSquaresTask

MAX_PARAMETERS = 4000
FIRST_DAMPING = 1e-10
TRIALS = 7
LEAST_GAIN = 1e-12


class LevenbergMarquardt(Optimizer):
    """A step is kept only if it lowers the batch's loss. There is no rate, and weight decay is a ridge."""

    batchable = False

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        if not isinstance(objective.task, LeastSquaresTask | CurvedTask):
            raise InputError("levenberg-marquardt needs a least-squares task. Use --optimizer adamw or muon.")
        if (size := self.weights.flat.shape[1]) > MAX_PARAMETERS:
            raise InputError(
                f"levenberg-marquardt takes up to {MAX_PARAMETERS:,} parameters, and this model has "
                f"{size:,}. Use --optimizer adamw or muon."
            )
        self.state["damping"] = self.weights.column([FIRST_DAMPING])

    def _with_ridge(self, loss: Tensor) -> Tensor:
        return loss + (self.decay * self.weights.flat.square()).sum() / 2

    def _curvature(self) -> Tensor:
        objective = self.objective
        if isinstance(objective.task, CurvedTask):
            return objective.task.curvature(objective.model, objective.batch, list(self.weights.shapes))
        return objective.curvature()

    def step(self, loss: Tensor, gradient: Tensor, rate_factor: float) -> None:
        flat, damping = self.weights.flat, self.state["damping"]
        start, before = flat.clone(), self._with_ridge(loss)
        slope = gradient.addcmul(flat, self.decay)[0]
        curvature = self._curvature() + torch.diag(self.decay.expand_as(flat)[0])
        # Marquardt's scaling makes the damping blind to units. The floor stops a weight that has
        # no effect but for rounding from being sent far away.
        diagonal, precision = curvature.diagonal(), torch.finfo(flat.dtype)
        scale = diagonal.clamp_min(precision.eps * diagonal.max() + precision.tiny)
        for _ in range(TRIALS):
            factor, failed = torch.linalg.cholesky_ex(curvature + torch.diag(damping[0] * scale))
            if not failed:
                change = torch.cholesky_solve(slope[:, None], factor).T
                if change @ slope <= LEAST_GAIN * before:
                    break
                flat.copy_(start - change)
                if self._with_ridge(self.objective.loss()[0]) < before:
                    damping.div_(30).clamp_(min=100 * precision.eps)
                    return
            damping.mul_(100)
        flat.copy_(start)
        damping.fill_(FIRST_DAMPING)
