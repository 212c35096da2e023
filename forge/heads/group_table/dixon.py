"""The MLP of Dixon's "Grokking Collapses the Algorithm, Not the Function"."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding_bag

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

    def arrays(self) -> dict[str, Tensor | str]:
        left, right = self.fc1.weight.chunk(2, dim=1)
        first: dict[str, Tensor | str] = {"left_weight": left, "right_weight": right, "hidden_bias": self.fc1.bias}
        last: dict[str, Tensor | str] = {"readout": self.fc2.weight, "readout_bias": self.fc2.bias}
        return {"embedding": self.fibers(), "activation": "relu"} | first | last

    def losses(self, cells: Cells, axioms: Collection[str]) -> dict[str, Tensor]:
        # A GPU replays autograd's kernels as one graph, and has no cache to stay within.
        # A subclass may compute something that the fused pass does not.
        if not (cells.left.is_cpu and torch.is_grad_enabled() and type(self).forward is DixonHead.forward):
            return super().losses(cells, axioms)
        weights = (self.fibers(), self.fc1.weight, self.fc1.bias, self.fc2.weight, self.fc2.bias)
        return {"task": stacked_losses([weight[None] for weight in weights], torch.stack(cells[:3]))[0]}


def stacked_losses(weights: Sequence[Tensor], cells: Tensor) -> Tensor:
    """The cross-entropy of several such MLPs on a CPU, at [left, right, result] by cell. It has one derivative.

    `weights` are the embedding, then the weight and bias of each layer, each with a first axis of models.
    """
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weights[0].dtype
    return _FusedLoss.apply(dtype, *weights, cells[None])[0] / cells.shape[1]


def _bits(tensor: Tensor) -> Tensor:
    """bfloat16 as integers with the same bits, and so the same signs. torch would widen all of it to touch any."""
    return tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor


def _cross_entropy(logits: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
    """The loss summed over cells, and its gradient. Cells go last, since so few classes would not vectorise."""
    errors, answers = logits.softmax(1), answers.expand(len(logits), -1)
    right = _bits(errors).gather(1, answers[:, None]).view(errors.dtype)
    _bits(errors).scatter_(1, answers[:, None], 0)
    # In bfloat16, 1 − p rounds to zero long before the sum of the other probabilities does.
    wrong = errors.sum(1, keepdim=True)
    _bits(errors).scatter_(1, answers[:, None], _bits(-wrong))
    exact = torch.promote_types(logits.dtype, torch.float32)
    loss = (wrong.to(exact) / right).log1p_().sum((1, 2))
    if loss.isinf().any():  # A right answer's probability has underflowed.
        loss = cross_entropy(logits.to(exact), answers, reduction="none").sum(1)
    return loss, errors


def _loss_and_slopes(dtype: torch.dtype, *inputs: Tensor) -> tuple[Tensor, ...]:
    """Each model's summed cross-entropy, and its gradient by each weight. Products are taken in `dtype`.

    The inputs are the five weights, and the cells as [models or 1, 3, cells].
    """
    fibers, first, first_bias, readout, bias = (weight.to(dtype) for weight in inputs[:5])
    (models, order, dim), width, cells = fibers.shape, first.shape[1], inputs[5]
    members, count = torch.arange(models)[:, None], cells.shape[2]
    # Row 2a of `shares` is what element a adds to the hidden layer from the left, and row 2a + 1 from the right.
    halves = first.view(models, width, 2, dim).transpose(1, 2).reshape(models, -1, dim)
    shares = torch.bmm(fibers, halves.mT)
    shares[:, :, :width] += first_bias[:, None]
    rows = torch.stack([2 * cells[:, 0], 2 * cells[:, 1] + 1], dim=2).flatten(1)
    hidden = embedding_bag((rows + 2 * order * members).view(-1, 2), shares.view(-1, width), mode="sum")
    hidden = hidden.view(models, count, width)
    _bits(hidden).clamp_min_(0)
    loss, errors = _cross_entropy(torch.bmm(readout, hidden.mT).add_(bias[:, :, None]), cells[:, 2])

    by_readout, by_hidden = torch.bmm(errors, hidden), torch.bmm(errors.mT, readout)
    torch.ops.aten.threshold_backward.grad_input(by_hidden, hidden, 0, grad_input=by_hidden)
    # Sorted by row, the scatter of the gradient becomes a gather, which is several times quicker.
    used, places = rows.sort(stable=True)
    starts = torch.searchsorted(used, torch.arange(2 * order).repeat(len(used), 1)) + 2 * count * members
    users = places // 2 + count * members
    by_shares = embedding_bag(users.flatten(), by_hidden.view(-1, width), starts.flatten(), mode="sum").view_as(shares)
    by_first = torch.bmm(by_shares.mT, fibers).view(models, 2, width, dim).transpose(1, 2).reshape(first.shape)
    return loss, torch.bmm(by_shares, halves), by_first, by_shares[:, :, :width].sum(1), by_readout, errors.sum(2)


class _FusedLoss(torch.autograd.Function):
    """`_loss_and_slopes` as one differentiable step."""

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
        return None, *slopes, None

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
