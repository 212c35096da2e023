"""How the learning rate, the weight decay and the axiom weights change over a fit."""

import math

import torch
from torch import Tensor

from forge.training.settings import TrainSettings


def rate_factor(settings: TrainSettings, step: int, horizon: int) -> float:
    """The factor on every learning rate for the update that follows `step`."""
    progress = step / horizon
    falling = {"constant": 1.0, "linear": 1 - progress, "cosine": (1 + math.cos(math.pi * progress)) / 2}
    return falling[settings.schedule] * min(1.0, (step + 1) / (settings.warmup + 1))


def decay_swing(step: int, periods: Tensor) -> Tensor:
    """(1 − cos 2πt/T) / 2: how far each member's weight decay is on its way to the peak. It starts at the bottom."""
    return (1 - torch.cos(step % periods * (2 * math.pi / periods))) / 2


def algebra_weight(start: Tensor, end: Tensor, step: int, horizon: int) -> Tensor:
    """λ(t) = λ₀(1 − t/T) + λ₁t/T, for each member."""
    return start.lerp(end, step / max(horizon, 1))
