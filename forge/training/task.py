"""What an app gives the trainer."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from torch import Tensor, nn

from forge.training.settings import TrainSettings

Model = TypeVar("Model", bound=nn.Module)
Metrics = dict[str, float]


class Task(ABC, Generic[Model]):
    """A model, its batches, its loss terms, its evaluation and when to stop.

    A task holds no state that training changes, which is what lets a fit resume exactly.
    """

    seeded_batches = True
    """False says that `batch` ignores the seed, so that a population draws one batch for all its members."""
    shares_across_splits = False
    """True says that another split changes only `batch`, `evaluate` and `measure`, so a sweep may batch splits."""

    @abstractmethod
    def build_model(self) -> Model:
        """A new model. torch's generator is seeded already. A closed-form fit belongs here."""

    @abstractmethod
    def batch(self, step: int, size: int, seed: int) -> Any:
        """Tensors, perhaps in tuples, lists or dicts, that depend on these arguments alone.

        The trainer moves them to the model's device and precision.
        """

    @abstractmethod
    def losses(self, model: Model, batch: Any, axioms: Collection[str]) -> dict[str, Tensor]:
        """Scalar loss terms by name. One named after an axiom gets that axiom's weight, the rest 1.

        `axioms` names those that have any weight, so that the others need not be computed.
        """

    def evaluate(self, model: Model) -> Metrics:
        """Figures from training or validation data. They are logged, and may decide when to stop."""
        return {}

    def measure(self, model: Model) -> Metrics:
        """Figures from held-out data. They are logged, but not timed, and `should_stop` never sees them."""
        return {}

    def should_stop(self, evaluations: Sequence[Metrics]) -> bool:
        """Whether to stop, given every result of `evaluate` so far."""
        return False

    def members(self, settings: TrainSettings) -> Sequence[TrainSettings]:
        """The population that a run with these settings trains, among which --max-minutes is shared."""
        return [settings]

    def describe(self) -> dict[str, Any]:
        """What the app needs, beside settings and weights, to rebuild the model. It is stored as JSON."""
        return {}

    def data(self) -> Mapping[str, Any]:
        """The arrays whose hash identifies the data and its split. By default, all array attributes."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor | np.ndarray)}


class CurvedTask(Task[Model]):
    """A task that supplies its own curvature to a second-order optimiser."""

    @abstractmethod
    def curvature(self, model: Model, batch: Any, names: Sequence[str]) -> Tensor:
        """The loss's Gauss-Newton matrix, over these parameters flattened in this order."""


class LeastSquaresTask(Task[Model]):
    """A task whose loss is a mean of squares, which a second-order optimiser can exploit."""

    @abstractmethod
    def residuals(self, model: Model, batch: Any) -> Tensor:
        """[rows, k]. Row i may depend only on row i of each tensor in the batch."""

    def losses(self, model: Model, batch: Any, axioms: Collection[str]) -> dict[str, Tensor]:
        return {"task": self.residuals(model, batch).square().mean()}
