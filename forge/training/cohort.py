"""Members of a population that step together."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from forge.errors import InputError
from forge.registry import OPTIMIZERS
from forge.training.extras import CUSTOM, Extras
from forge.training.fit import Fit
from forge.training.grokfast import Grokfast
from forge.training.objective import Objective
from forge.training.optimizers.base import Optimizer, member_state, stacked_state
from forge.training.optimizers.external import TorchOptimizer
from forge.training.schedules import rate_factor
from forge.training.settings import TrainSettings
from forge.training.task import Metrics, Task
from forge.training.weights import Weights


def optimizer_factory(settings: TrainSettings, extras: Extras) -> Callable[[Objective], Optimizer]:
    own = settings.optimizer == CUSTOM and extras.optimizer is not None
    factory: Any = extras.optimizer if own else OPTIMIZERS.load(settings.optimizer)
    if isinstance(factory, type) and issubclass(factory, Optimizer):
        return factory
    return partial(TorchOptimizer, factory=factory)


class Cohort:
    """Running members, all at one step, with their optimiser and gradient transforms."""

    def __init__(self, task: Task, fits: Sequence[Fit], extras: Extras) -> None:
        self.fits, self.lead = fits, fits[0]
        members = [fit.settings for fit in fits]
        self.weights = Weights([fit.model.train() for fit in fits])
        self.objective = Objective(task, self.weights, members, extras)
        self.optimizer = optimizer_factory(members[0], extras)(self.objective)
        self.transforms: dict[str, Callable[..., Any]] = {}
        if any(member.grokfast for member in members):
            column = self.weights.column
            gain, alpha = column(m.grokfast for m in members), column(m.grokfast_alpha for m in members)
            self.transforms["grokfast"] = Grokfast(gain, alpha)
        self.transforms |= {f"transform-{index}": one for index, one in enumerate(extras.transforms)}

        device, memories = self.weights.flat.device, [fit.memory for fit in fits]
        if "optimizer" in memories[0]:
            self.optimizer.restore([memory["optimizer"] for memory in memories])
        self.transform_states = {
            name: stacked_state([memory.get(name, {}) for memory in memories], device) for name in self.transforms
        }
        # A batched model leaves its buffers alone, but a lone one may keep running statistics in them.
        self.buffers = list(self.lead.model.buffers()) if len(fits) == 1 else []
        self.good_weights = self.weights.flat.clone()
        self.good_buffers = [buffer.clone() for buffer in self.buffers]
        if "good_weights" in memories[0]:
            self.good_weights = torch.stack([memory["good_weights"] for memory in memories]).to(device)
            for kept, stored in zip(self.good_buffers, memories[0]["good_buffers"], strict=False):
                kept.copy_(stored)

    def differentiate(self) -> list[bool]:
        """Find the loss and its gradient at the present step, and say whose loss is finite."""
        self.objective.draw(self.lead.step, self.lead.horizon)
        self.loss, self.terms, self.gradient = self.objective.differentiate()
        return torch.isfinite(self.loss).tolist()

    def readings(self) -> list[Metrics]:
        """For each member, the losses and norms that `differentiate` last found."""
        terms = self.terms | self.objective.idle_terms()
        columns = {"loss": self.loss} | {f"{name}_loss": term for name, term in terms.items()}
        columns |= {"weight_norm": self.weights.flat.norm(dim=1), "gradient_norm": self.gradient.norm(dim=1)}
        return [dict(zip(columns, row, strict=True)) for row in torch.stack(list(columns.values()), 1).tolist()]

    @torch.no_grad()
    def update(self) -> None:
        self.good_weights.copy_(self.weights.flat)
        for kept, buffer in zip(self.good_buffers, self.buffers, strict=True):
            kept.copy_(buffer)
        lead = self.lead
        self.optimizer.schedule_decay(lead.step)
        self.optimizer.step(self.loss, self._transformed(), rate_factor(lead.settings, lead.step, lead.horizon))
        for fit in self.fits:
            fit.step += 1

    def _transformed(self) -> Tensor:
        if not self.transforms:
            return self.gradient
        gradients = self.weights.split(self.gradient)
        for name, transform in self.transforms.items():
            gradients = transform(gradients, self.transform_states[name])
            if not isinstance(gradients, dict) or gradients.keys() != self.weights.shapes.keys():
                raise InputError("A gradient transform must return a dict with the keys that it was given.")
        return self.weights.join(gradients[name] for name in self.weights.shapes)

    @torch.no_grad()
    def roll_back(self, member: int) -> None:
        """Return a member to the last weights whose loss was finite."""
        self.weights.flat[member] = self.good_weights[member]
        for kept, buffer in zip(self.good_buffers, self.buffers, strict=True):
            buffer.copy_(kept)
        fit = self.fits[member]
        fit.step = max(fit.first_step, fit.step - 1)

    def sync(self) -> None:
        """Hand each member the state that it needs to go on, in this cohort or another."""
        for member, fit in enumerate(self.fits):
            fit.memory = {}
            if fit.status != "diverged":
                fit.memory["optimizer"] = self.optimizer.export(member)
                fit.memory |= {name: member_state(state, member) for name, state in self.transform_states.items()}
            if fit.status == "running":
                fit.memory["good_weights"] = self.good_weights[member].clone()
                fit.memory["good_buffers"] = [buffer.clone() for buffer in self.good_buffers]

    def disband(self) -> None:
        """Give each member storage of its own, so that one that has ended does not keep the rest alive."""
        self.sync()
        for parameter in (parameter for row in self.weights.parameters for parameter in row):
            parameter.data = parameter.data.clone()
