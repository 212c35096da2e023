"""AdamW (Loshchilov and Hutter, 2019), with each member's own rates, decays and betas."""

import torch
from torch import Tensor

from forge.training.objective import Objective
from forge.training.optimizers.base import Optimizer

EPSILON = 1e-8


class AdamW(Optimizer):
    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        self.beta1 = self.weights.column(member.momentum for member in self.members)
        self.beta2 = self.weights.column(member.beta2 for member in self.members)

    def adam_direction(self, gradient: Tensor) -> Tensor:
        state = self.state
        if "count" not in state:
            state["count"] = torch.zeros_like(self.beta1)
            state["mean"], state["square"] = torch.zeros_like(gradient), torch.zeros_like(gradient)
        count = state["count"].add_(1)
        mean = state["mean"].lerp_(gradient, 1 - self.beta1)
        square = state["square"].lerp_(gradient.square(), 1 - self.beta2)
        spread = (square / (1 - self.beta2**count)).sqrt_().add_(EPSILON)
        return mean / spread.mul_(1 - self.beta1**count)

    def step(self, loss: Tensor, gradient: Tensor, rate_factor: float) -> None:
        self.descend(self.adam_direction(gradient), rate_factor)
