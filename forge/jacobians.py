"""Derivatives of a row-wise function, with a Jacobian of its own for every row."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from forge.training.batches import map_tensors


class Applied(nn.Module):
    """Lets `functional_call` swap a model's weights for any function of it, and not only its `forward`."""

    def __init__(self, model: nn.Module, function: Callable[[Any, Any], Any]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, batch: Any) -> Any:
        return self.function(self.model, batch)

    def with_weights(self, tensors: dict[str, Tensor], batch: Any) -> Any:
        return functional_call(self, {f"model.{name}": tensor for name, tensor in tensors.items()}, (batch,))


def _of_one_row(function: Callable[[Any, Any], Sequence[Tensor]], model: nn.Module, row: Any) -> tuple[Tensor, ...]:
    return tuple(part[0] for part in function(model, map_tensors(lambda part: part[None], row)))


@torch.enable_grad()
def row_jacobians(
    model: nn.Module,
    function: Callable[[Any, Any], Sequence[Tensor]],
    rows: Any,
    names: Sequence[str],
    by_rows: bool = True,
) -> tuple[Tensor, Tensor]:
    """`function(model, rows)` gives tensors [rows, k], in which each row depends on that row of `rows` alone.

    Returns them side by side, [rows, outputs], and their Jacobian [rows, outputs, inputs + weights]: by the
    row's entries unless `by_rows` is off, and then by the parameters in `names`. Outputs that share little
    are best kept apart. With `by_rows` off, `rows` may be a batch of several tensors.
    """
    given: list[Tensor] = []
    map_tensors(given.append, rows)
    device, count, like = given[0].device, len(given[0]), next(model.parameters())
    rows = map_tensors(lambda part: part.detach().to(like.device).requires_grad_(by_rows), rows)
    # With a copy of the weights for each row, one backward pass gives every row's own gradient.
    weights = {name: model.get_parameter(name).detach() for name in names}
    copies = {name: weight.expand(count, *weight.shape).requires_grad_() for name, weight in weights.items()}
    if copies:
        outputs = vmap(Applied(model, partial(_of_one_row, function)).with_weights)(copies, rows)
    else:
        outputs = function(model, rows)
    leaves, columns = (
        [*[rows] * by_rows, *copies.values()],
        [column for part in outputs for column in part.sum(0).unbind()],
    )
    sizes = [leaf[0].numel() for leaf in leaves]
    jacobian = like.new_zeros(count, len(columns), sum(sizes))
    for column, target in zip(columns, jacobian.unbind(1), strict=True):
        if column.requires_grad:
            slopes = torch.autograd.grad(column, leaves, retain_graph=True, allow_unused=True)
            for slope, part in zip(slopes, target.split(sizes, dim=1), strict=True):
                if slope is not None:
                    part.copy_(slope.reshape(part.shape))
    return torch.cat(outputs, dim=1).detach().to(device), jacobian.to(device)
