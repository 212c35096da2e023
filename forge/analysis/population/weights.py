"""A model with one hidden layer as a point in weight space."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from forge.analysis.arrays import TableArrays

# Each weight's axis of hidden units.
_UNIT_AXES = {
    "embedding": None,
    "left_weight": 0,
    "right_weight": 0,
    "hidden_bias": 0,
    "readout": 1,
    "readout_bias": None,
}
Array = TypeVar("Array", np.ndarray, Tensor)


def shapes(model: TableArrays) -> dict[str, tuple[int, ...]]:
    """The weights that the model has, in the order in which they are flattened."""
    return {name: weight.shape for name in _UNIT_AXES if (weight := getattr(model, name)) is not None}


def flattened(model: TableArrays, order: np.ndarray | None = None) -> np.ndarray:
    """All its weights as one vector, with the hidden units put in `order`."""
    parts = ((getattr(model, name), _UNIT_AXES[name]) for name in shapes(model))
    return np.concatenate(
        [(one if order is None or axis is None else one.take(order, axis)).ravel() for one, axis in parts]
    )


def unflattened(model: TableArrays, vectors: Array) -> dict[str, Array]:
    """[..., size] → weights [..., *shape] by name."""
    weights, start = {}, 0
    for name, shape in shapes(model).items():
        weights[name] = vectors[..., start : (start := start + math.prod(shape))].reshape(*vectors.shape[:-1], *shape)
    return weights


def moved_to(model: TableArrays, vector: np.ndarray) -> TableArrays:
    """The model with other weights."""
    return replace(model, **unflattened(model, vector), given_hidden=None, given_logits=None, given_table=None)  # type: ignore[arg-type]


def differentiable_hidden(weights: Mapping[str, Tensor], activation: str, left: Tensor, right: Tensor) -> Tensor:
    """`TableArrays.hidden` in torch, for weights with any leading axes: [..., cells, units]."""
    lefts, rights = weights["left_weight"].mT, weights["right_weight"].mT
    if "embedding" in weights:
        lefts, rights = weights["embedding"] @ lefts, weights["embedding"] @ rights
    if "hidden_bias" in weights:
        lefts = lefts + weights["hidden_bias"].unsqueeze(-2)
    lefts, rights = lefts.index_select(-2, left), rights.index_select(-2, right)
    if activation == "product":
        return lefts * rights
    return {"relu": torch.relu, "square": torch.square}[activation](lefts + rights)


def pulled_back(model: TableArrays, slope: np.ndarray) -> np.ndarray:
    """A gradient by the hidden layer [n, n, units] → the gradient by the flattened weights."""
    with torch.enable_grad():
        vector = torch.from_numpy(flattened(model)).requires_grad_()
        left, right = torch.from_numpy(np.indices(slope.shape[:2]).reshape(2, -1))
        hidden = differentiable_hidden(unflattened(model, vector), str(model.activation), left, right)
        return torch.autograd.grad(hidden, vector, hidden.new_tensor(slope).view_as(hidden))[0].numpy()
