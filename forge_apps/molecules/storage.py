"""What a run stores of a molecular model beside its networks' weights."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from forge_apps.molecules.dataset import Dataset
from forge_apps.molecules.domain import Domain

Arrays = TypeVar("Arrays")


def packed(arrays: Any) -> dict[str, Tensor]:
    """A named tuple of arrays, as a run can store it."""
    return {name: torch.from_numpy(np.array(array)) for name, array in arrays._asdict().items()}


def unpacked(kind: type[Arrays], stored: Mapping[str, Tensor]) -> Arrays:
    return kind(**{name: tensor.numpy() for name, tensor in stored.items()})


def describe(dataset: Dataset, domain: Domain) -> dict[str, Any]:
    """What even a snapshot needs in order to predict."""
    return {
        "targets": [target._asdict() for target in dataset.targets],
        "conditions": list(dataset.conditions),
        "domain": packed(domain),
    }
