"""A user's own Python objects, which need no registration."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from forge.errors import InputError
from forge.registry import Registry

CUSTOM = "custom"


@dataclass(frozen=True)
class Extras:
    """
    head: a head's class, any function that builds one from the same arguments, or a module to copy.
    optimizer: a `torch.optim` class, or a function from parameters to a `torch.optim` optimiser.
    losses: `function(model, batch) -> scalar`, by name.
    transforms: `function(gradients, state) -> gradients`, applied in order.
    metrics: `function(model) -> number`, by name.
    """

    head: Any = None
    optimizer: Callable[..., Any] | None = None
    losses: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    transforms: Sequence[Callable[..., Any]] = ()
    metrics: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    @classmethod
    def split_from(cls, options: Mapping[str, Any]) -> tuple["Extras", dict[str, Any]]:
        """Part keyword arguments into objects and settings: `head="mlp"` is a setting, `head=Mine` is not."""
        settings = {key.rstrip("_"): value for key, value in options.items() if value is not None}
        objects: dict[str, Any] = {key: settings.pop(key) for key in ("transforms", "metrics") if key in settings}
        if isinstance(settings.get("losses"), Mapping):
            objects["losses"] = settings.pop("losses")
        for key in ("head", "optimizer"):
            if not isinstance(settings.get(key, ""), str):
                objects[key], settings[key] = settings[key], CUSTOM
        return cls(**objects), settings

    def __post_init__(self) -> None:
        if self.optimizer is not None and not callable(self.optimizer):
            raise InputError(
                "optimizer= takes a torch.optim class, or a function such as "
                "`lambda parameters: torch.optim.SGD(parameters, lr=0.1)`, since forge builds the model."
            )
        if not isinstance(self.metrics, Mapping) or not isinstance(self.transforms, Sequence):
            raise InputError("metrics= takes a dict of functions by name, and transforms= a list of functions.")

    def names(self) -> tuple[str, ...]:
        """The objects that steer training, so that a run can tell when one is missing on resuming."""
        return (
            *(key for key in ("head", "optimizer") if getattr(self, key) is not None),
            *(f"losses[{name}]" for name in self.losses),
            *(f"transforms[{index}]" for index in range(len(self.transforms))),
        )

    def head_factory(self, registry: Registry, name: str) -> Callable[..., Any]:
        """What builds the head that a `head` setting names."""
        if name != CUSTOM:
            return registry.load(name)
        if self.head is None:
            raise InputError("This run's head is a Python object. Use the run from Python, and pass head= again.")
        if isinstance(self.head, type) or not hasattr(self.head, "state_dict"):
            return self.head
        return lambda *_: deepcopy(self.head)
