"""A `torch.optim` optimiser, driven by the trainer."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from forge.training.objective import Objective
from forge.training.optimizers.base import Optimizer
from forge.training.schedules import decay_swing


class TorchOptimizer(Optimizer):
    """A class gets the settings' rates and decays; a function gets bare parameters and sets its own.

    The schedule scales the rate in both cases.
    """

    batchable = False

    def __init__(self, objective: Objective, factory: Callable[..., torch.optim.Optimizer]) -> None:
        super().__init__(objective)
        self.parameters = self.weights.parameters[0]
        by_role: dict[str, list[Tensor]] = {}
        if isinstance(factory, type):
            settings = self.members[0]
            for name, parameter in zip(self.weights.shapes, self.parameters, strict=True):
                by_role.setdefault(self.weights.roles[name], []).append(parameter)
            groups = [
                {"params": parameters, "lr": settings.rate_for(role), "weight_decay": settings.decay_for(role)}
                for role, parameters in by_role.items()
            ]
            self.inner = factory(groups)
        else:
            self.inner = factory(self.parameters)
        self.rates = [group.get("lr") for group in self.inner.param_groups]
        self.roles = list(by_role)

    def schedule_decay(self, step: int) -> None:
        if self._swings:
            swing = float(decay_swing(step, self._periods))
            for group, role in zip(self.inner.param_groups, self.roles, strict=False):
                group["weight_decay"] = self.members[0].decay_for(role, swing)

    def step(self, loss: Tensor, gradient: Tensor, rate_factor: float) -> None:
        known = [(loss, gradient)]

        def closure() -> Any:
            # The first call is answered with what the trainer has computed; L-BFGS asks again.
            if not known:
                with torch.enable_grad():
                    total, _ = self.objective.loss()
                    known.append((total.detach(), self.objective.gradient(total)))
            total, slope = known.pop()
            for parameter, part in zip(self.parameters, self.weights.split(slope).values(), strict=True):
                parameter.grad = part[0]
            return total[0]

        for group, rate in zip(self.inner.param_groups, self.rates, strict=True):
            if rate is not None:
                group["lr"] = rate * rate_factor
        self.inner.step(closure)

    def export(self, member: int) -> Any:
        return deepcopy(self.inner.state_dict()["state"])

    def restore(self, exported: Sequence[Any]) -> None:
        self.inner.load_state_dict(self.inner.state_dict() | {"state": exported[0]})
