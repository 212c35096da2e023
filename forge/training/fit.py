"""One member's training: its model, how far it has come, and what was logged."""

from dataclasses import dataclass, field
from typing import Any, Literal

from torch import nn

from forge.errors import InputError
from forge.training.settings import TrainSettings
from forge.training.task import Metrics


@dataclass(eq=False)
class Fit:
    """
    status: `finished` took all its steps, `stopped` met the task's condition, and `diverged` met a loss
        that is not finite and kept the weights before it.
    history: a row for each evaluation. `evaluations` is the part of each that may steer the fit.
    memory: the state of the optimiser and the gradient transforms.
    """

    settings: TrainSettings
    model: Any
    first_step: int = 0
    step: int = 0
    seconds: float = 0.0
    status: Literal["running", "finished", "stopped", "diverged"] = "running"
    history: list[Metrics] = field(default_factory=list, repr=False)
    evaluations: list[Metrics] = field(default_factory=list, repr=False)
    memory: dict[str, Any] = field(default_factory=dict, repr=False)

    def __repr__(self) -> str:
        return f"Fit(seed={self.settings.seed}, status={self.status!r}, steps={self.steps})"

    @property
    def steps(self) -> int:
        """Steps taken. A branch does not count its parent's."""
        return self.step - self.first_step

    @property
    def horizon(self) -> int:
        """The step at which the schedules end."""
        return self.first_step + self.settings.budget

    @property
    def metrics(self) -> Metrics:
        """The last evaluation."""
        return self.history[-1]

    @property
    def message(self) -> str:
        """What the user must be told, if anything."""
        if self.status != "diverged":
            return ""
        return (
            f"The loss of seed {self.settings.seed} stopped being finite, so its fit ended with the weights "
            f"of step {self.step}. A lower --lr may help."
        )


def load_weights(model: nn.Module, weights: dict[str, Any], source: object) -> None:
    """Fill `model`, or say how it differs from the one that `source` stored."""
    expected = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    stored = {name: tuple(tensor.shape) for name, tensor in weights.items()}
    for name in sorted(expected.keys() | stored.keys()):
        if expected.get(name) != stored.get(name):
            raise InputError(
                f"The weights of {source} do not fit this model: {name} is {stored.get(name, 'absent')} there "
                f"and {expected.get(name, 'absent')} here. Keep the head and its size as they were."
            )
    model.load_state_dict(weights)
