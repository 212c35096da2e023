"""The MLP of Dixon's "Grokking Collapses the Algorithm, Not the Function"."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, linear

from forge.algebra.elements import Fibers
from forge.heads.group_table import Cells, TableHead, pair_layer


class DixonHead(TableHead):
    """fc2(ReLU(fc1(a ‖ b))), with one embedding for both operands and `rank` · `dim` hidden units."""

    batchable = True

    def __init__(self, order: int, dim: int, rank: int) -> None:
        super().__init__(order, dim, rank)
        self.fibers = Fibers(order, dim)
        self.fc1, self.fc2 = nn.Linear(2 * dim, rank * dim), nn.Linear(rank * dim, order)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        return self.fc2(pair_layer(self.fc1, self.fibers(), left, right).relu())

    def losses(self, cells: Cells, axioms: Collection[str]) -> dict[str, Tensor]:
        # A GPU replays autograd's kernels as one graph, and has no cache to stay within.
        if not (cells.left.is_cpu and torch.is_grad_enabled()):
            return super().losses(cells, axioms)
        fibers, (on_left, on_right) = self.fibers(), self.fc1.weight.chunk(2, dim=1)
        shares = torch.cat([linear(fibers, on_left, self.fc1.bias), linear(fibers, on_right)])
        pairs = torch.stack([cells.left, cells.right + self.order], dim=1)
        inputs = (shares, self.fc2.weight, self.fc2.bias, pairs, cells.result)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else fibers.dtype
        return {"task": _FusedLoss.apply(dtype, *(tensor[None] for tensor in inputs))[0][0]}


def _loss_and_slopes(
    dtype: torch.dtype, shares: Tensor, weight: Tensor, bias: Tensor, pairs: Tensor, results: Tensor
) -> tuple[Tensor, ...]:
    """Each model's cross-entropy, and its gradient by `shares`, `weight` and `bias`. Products are taken in `dtype`.

    shares: [models, 2 · order, hidden], what each element adds to the hidden layer from the left, then the right.
    pairs: [models or 1, cells, 2], the rows of `shares` that each cell adds up.
    results: [models or 1, cells].
    """
    (models, rows, width), cells = shares.shape, results.shape[1]
    members = torch.arange(models)[:, None]
    readout = weight.to(dtype)
    bags = (pairs.flatten(1) + rows * members).view(-1, 2)
    hidden = embedding_bag(bags, shares.to(dtype).reshape(-1, width), mode="sum").relu_().view(models, cells, width)
    # Cells go last: a softmax across so few classes does not vectorise along them.
    logits = torch.bmm(readout, hidden.mT).to(bias.dtype).add_(bias[:, :, None])
    errors, answers = logits.softmax(1), results.expand(models, -1)[:, None]
    # The right answer's probability may underflow, but the largest cannot.
    loss = (logits.amax(1) - logits.gather(1, answers)[:, 0] - errors.amax(1).log()).mean(1)
    errors.scatter_(1, answers, errors.gather(1, answers) - 1)
    by_bias, errors = errors.sum(2), errors.to(dtype)
    by_weight, by_hidden = torch.bmm(errors, hidden), torch.bmm(errors.mT, readout)
    torch.ops.aten.threshold_backward.grad_input(by_hidden, hidden, 0, grad_input=by_hidden)
    # Sorted by row, the scatter of the gradient becomes a gather, which is several times quicker.
    used, places = pairs.flatten(1).sort(stable=True)
    starts = torch.searchsorted(used, torch.arange(rows).repeat(len(used), 1)) + 2 * cells * members
    users = places // 2 + cells * members
    by_shares = embedding_bag(users.flatten(), by_hidden.view(-1, width), starts.flatten(), mode="sum")
    slopes = by_shares.view_as(shares), by_weight, by_bias
    return loss, *(slope.to(bias.dtype) / cells for slope in slopes)


class _FusedLoss(torch.autograd.Function):
    """`_loss_and_slopes` as one differentiable step. It makes two arrays of the hidden layer's size, autograd seven."""

    @staticmethod
    def forward(*inputs: Any) -> tuple[Tensor, ...]:
        with torch.autocast("cpu", enabled=False):
            return _loss_and_slopes(*inputs)

    @staticmethod
    def setup_context(context: Any, inputs: Any, outputs: tuple[Tensor, ...]) -> None:
        context.save_for_backward(*outputs[1:])
        context.mark_non_differentiable(*outputs[1:])
        context.set_materialize_grads(False)

    @staticmethod
    def backward(context: Any, by_loss: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise NotImplementedError("DixonHead.losses has one derivative. For more, differentiate its forward.")
        slopes = (slope * by_loss.view(-1, *[1] * (slope.ndim - 1)) for slope in context.saved_tensors)
        return None, *slopes, None, None

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], dtype: torch.dtype, *inputs: Tensor) -> tuple[Any, int]:
        """Fold a population into the axis of models. Cells that all share stay single, and are sorted once."""
        size = info.batch_size
        models = len(inputs[0] if axes[1] is None else inputs[0].select(axes[1], 0))

        def folded(tensor: Tensor, axis: int | None) -> Tensor:
            if axis is None and len(tensor) == 1 and not tensor.is_floating_point():
                return tensor
            tensor = tensor[None] if axis is None else tensor.movedim(axis, 0)
            return tensor.expand(size, models, *tensor.shape[2:]).flatten(0, 1)

        outputs = _FusedLoss.apply(dtype, *map(folded, inputs, axes[1:]))
        return tuple(output.unflatten(0, (size, models)) for output in outputs), 0
