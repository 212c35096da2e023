"""The interface of a registered optimiser."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from forge.training.objective import Objective
from forge.training.schedules import decay_swing


class Optimizer(ABC):
    """Updates `self.weights.flat`, which is [members, size], in place.

    All that it remembers goes in `self.state`, as tensors whose first axis is the member. `self.rate`
    and `self.decay` hold each member's present settings for each weight, and broadcast against the weights.
    """

    batchable = True
    """False makes a population train member by member."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.weights, self.members = objective, objective.weights, objective.members
        self.state: dict[str, Tensor] = {}
        roles = {self.weights.roles[name] for name in self.weights.shapes}
        column, by_role = self.weights.column, self.weights.by_role
        self.rate = by_role({role: column(m.rate_for(role) for m in self.members) for role in roles})
        self.decay, self._peak = (
            by_role({role: column(m.decay_for(role, swing) for m in self.members) for role in roles})
            for swing in (0.0, 1.0)
        )
        self._trough, self._periods = self.decay, column(m.weight_decay_period for m in self.members)
        self._swings = not torch.equal(self._trough, self._peak)

    def schedule_decay(self, step: int) -> None:
        """Set `self.decay` for the update that follows `step`. Nothing is copied to the device or back."""
        if self._swings:
            self.decay = self._trough.lerp(self._peak, decay_swing(step, self._periods))

    @abstractmethod
    def step(self, loss: Tensor, gradient: Tensor, rate_factor: float) -> None:
        """Take one step from `loss` [members] and `gradient` [members, size], with gradients disabled."""

    def descend(self, direction: Tensor, rate_factor: float) -> None:
        """Move against `direction` at each weight's own rate, with decoupled weight decay."""
        flat = self.weights.flat
        flat.addcmul_(direction.addcmul(flat, self.decay), self.rate, value=-rate_factor)

    def export(self, member: int) -> Any:
        """One member's state, as tensors and plain values in dicts and lists."""
        return member_state(self.state, member)

    def restore(self, exported: Sequence[Any]) -> None:
        self.state = stacked_state(exported, self.weights.flat.device)


def member_state(state: dict[str, Tensor], member: int) -> dict[str, Tensor]:
    return {name: tensor[member].clone() for name, tensor in state.items()}


def stacked_state(states: Sequence[dict[str, Tensor]], device: torch.device) -> dict[str, Tensor]:
    return {name: torch.stack([state[name] for state in states]).to(device) for name in states[0]}
