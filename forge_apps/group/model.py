"""A trained table head, with the labels of its elements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from forge.errors import InputError, suggest
from forge.heads.group_table import TableHead
from forge.training.devices import keep_freed_memory

# A CPU is quickest while the logits stay in its cache, and a GPU when it is given much at once.
LOGITS_AT_ONCE = {"cpu": 2**21, "cuda": 2**27}


class Prediction(NamedTuple):
    """The likeliest element of each cell, and the probability that the model gives it."""

    cells: np.ndarray
    confidence: np.ndarray


def likeliest(logits: Tensor) -> Tensor:
    # NumPy's argmax is vectorised, and several times quicker than torch's on a CPU.
    return torch.from_numpy(logits.numpy().argmax(1)) if logits.is_cpu else logits.argmax(1)


def _pairs_at_once(head: nn.Module, order: int) -> tuple[int, torch.device]:
    device = next(head.parameters()).device
    return LOGITS_AT_ONCE[device.type] // max(order, 512), device


def _read(logits: Tensor) -> Prediction:
    best = likeliest(logits)
    confidence = logits.softmax(1).gather(1, best[:, None])[:, 0]
    return Prediction(best.to("cpu", torch.int16).numpy(), confidence.to("cpu", torch.float16).numpy())


@torch.no_grad()
def predict_pairs(head: nn.Module, order: int, pairs: np.ndarray) -> np.ndarray:
    """The likeliest product for each column of [left, right]."""
    size, device = _pairs_at_once(head, order)
    results = np.empty(pairs.shape[1], np.int16)
    for start in range(0, len(results), size):
        left, right = torch.from_numpy(pairs[:, start : start + size]).to(device)
        results[start : start + size] = likeliest(head(left, right)).cpu().numpy()
    return results


@torch.no_grad()
def predict_table(head: nn.Module, order: int, accept: Callable[[np.ndarray], bool] | None = None) -> Prediction | None:
    """The whole table, some rows at a time. It is given up at the first rows that `accept` refuses."""
    keep_freed_memory()
    size, device = _pairs_at_once(head, order)
    elements, step = torch.arange(order, device=device), max(1, size // order)
    # A user's plain module needs only `forward`.
    rows_of: Any = getattr(type(head), "rows", TableHead.rows)
    # Filled in place: small results kept between the large, passing logits would fragment the heap.
    table = Prediction(np.empty((order, order), np.int16), np.empty((order, order), np.float16))
    for start in range(0, order, step):
        parts = _read(rows_of(head, elements[start : start + step], elements).flatten(0, 1))
        for whole, part in zip(table, parts, strict=True):
            whole[start : start + step] = part.reshape(-1, order)
        if accept and not accept(table.cells[start : start + step]):
            return None
    return table


def known_cells(description: Mapping[str, Any]) -> np.ndarray:
    """The mask of training cells, which a task's description holds as bits."""
    order = len(description["labels"])
    return np.unpackbits(description["known"].numpy(), count=order**2).reshape(order, order).astype(bool)


@dataclass(frozen=True)
class TableModel:
    """`head` maps element numbers to logits. `known` marks the cells that it was trained on."""

    head: nn.Module
    labels: list[str]
    known: np.ndarray

    def predict(self) -> Prediction:
        table = predict_table(self.head, len(self.labels))
        assert table is not None
        return table

    def table(self) -> np.ndarray:
        """The number of the predicted element in every cell."""
        return self.predict().cells

    def multiply(self, left: Sequence[str], right: Sequence[str]) -> list[str]:
        """The predicted product of each pair of labels."""
        number_of = {label: index for index, label in enumerate(self.labels)}
        try:
            operands = [[number_of[str(label)] for label in side] for side in (left, right)]
        except KeyError as error:
            raise InputError(f"{error} is not an element. {suggest(error.args[0], self.labels)}") from None
        results = predict_pairs(self.head, len(self.labels), np.array(operands, dtype=np.int64))
        return [self.labels[index] for index in results.tolist()]
