"""Drawing batches as pure functions of the step, and moving them to a model."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


@lru_cache(maxsize=16)
def _epoch_order(count: int, epoch: int, seed: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


def batch_rows(count: int, step: int, size: int, seed: int) -> np.ndarray:
    """The rows of one step, drawn without replacement within each pass over `count` rows."""
    if size >= count:
        return np.arange(count)
    epoch, position = divmod(step, count // size)
    return _epoch_order(count, epoch, seed)[position * size : (position + 1) * size].copy()


def map_tensors(function: Callable[..., Any], *trees: Any) -> Any:
    """Apply `function` to corresponding tensors of equally nested tuples, lists and dicts."""
    first = trees[0]
    if isinstance(first, Tensor):
        return function(*trees)
    if isinstance(first, dict):
        return {key: map_tensors(function, *(tree[key] for tree in trees)) for key in first}
    if isinstance(first, tuple | list):
        items = [map_tensors(function, *parts) for parts in zip(*trees, strict=True)]
        return type(first)(*items) if hasattr(first, "_fields") else type(first)(items)
    return first


def to_model(model: nn.Module, batch: Any) -> Any:
    """Move a batch to the model's device, and its real numbers to the model's precision."""
    like = next(model.parameters())

    def move(tensor: Tensor) -> Tensor:
        dtype = like.dtype if torch.is_floating_point(tensor) else None
        return tensor.to(like.device, dtype, non_blocking=like.is_cuda)

    return map_tensors(move, batch)
