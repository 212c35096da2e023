"""A trained table head, with the labels of its elements."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from forge.errors import InputError, suggest
from forge.training.batches import to_model

LOGITS_AT_ONCE = 2**22


@torch.no_grad()
def multiply(head: nn.Module, order: int, left: Tensor, right: Tensor) -> Tensor:
    """The likeliest product of each pair, on the CPU."""
    size = LOGITS_AT_ONCE // max(order, 512)
    pairs = zip(left.split(size), right.split(size), strict=True)
    return torch.cat([head(*to_model(head, (a.long(), b.long()))).argmax(1).to(torch.int16) for a, b in pairs]).cpu()


def whole_table(head: nn.Module, order: int) -> np.ndarray:
    elements = torch.arange(order, dtype=torch.int16)
    return multiply(head, order, elements.repeat_interleave(order), elements.repeat(order)).view(order, order).numpy()


@dataclass(frozen=True)
class TableModel:
    """`head` maps element numbers to logits. `known` marks the cells that it was trained on."""

    head: nn.Module
    labels: list[str]
    known: np.ndarray

    def table(self) -> np.ndarray:
        """The number of the predicted element in every cell."""
        return whole_table(self.head, len(self.labels))

    def multiply(self, left: Sequence[str], right: Sequence[str]) -> list[str]:
        """The predicted product of each pair of labels."""
        number_of = {label: index for index, label in enumerate(self.labels)}
        try:
            operands = [torch.tensor([number_of[str(label)] for label in side]) for side in (left, right)]
        except KeyError as error:
            raise InputError(f"{error} is not an element. {suggest(error.args[0], self.labels)}") from None
        return [self.labels[index] for index in multiply(self.head, len(self.labels), *operands).tolist()]
