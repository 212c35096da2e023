"""A stored model: the final one of a run, or a snapshot."""

from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn

from forge.registry import Registry
from forge.runs.folder import Run, find_weights
from forge.runs.store import load_tree
from forge.training.devices import pick_device
from forge.training.extras import Extras
from forge.training.fit import load_weights
from forge.training.task import Model


@dataclass(frozen=True)
class SavedModel:
    """What an app's `load` works from."""

    run: Run
    file: Path
    stored: dict[str, Any] = field(repr=False)
    extras: Extras
    device: str

    @classmethod
    def open(
        cls, path: str | PathLike[str], step: int | None = None, extras: Extras | None = None, device: str = "cpu"
    ) -> "SavedModel":
        run, file = find_weights(path, step)
        return cls(run, file, load_tree(file), extras or Extras(), device)

    @property
    def description(self) -> dict[str, Any]:
        """What the task's `describe` returned."""
        return self.stored["description"]

    def head_factory(self, registry: Registry, name: str) -> Callable[..., Any]:
        return self.extras.head_factory(registry, name)

    def fill(self, model: Model) -> Model:
        """Give a newly built model the stored weights, in their precision, ready to predict."""
        weights = self.stored["weights"]
        _match_precision(model, weights)
        load_weights(model, weights, self.file)
        return model.to(pick_device(self.device)).eval().requires_grad_(False)


def _match_precision(model: nn.Module, weights: dict[str, Any]) -> None:
    for name, tensor in model.state_dict(keep_vars=True).items():
        if name in weights:
            tensor.data = tensor.data.to(weights[name].dtype)
