"""Learning a table from its known cells."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from forge.errors import InputError
from forge.groups.certificate import group_violation
from forge.groups.families import UNKNOWN, CayleyTable
from forge.heads.group_table import Cells, TableHead
from forge.training.batches import batch_rows, to_model
from forge.training.task import Metrics, Task
from forge_apps.group.model import multiply, whole_table

SAMPLE_CELLS = 2000
SAMPLE_TRIPLES = 250


def _columns(table: CayleyTable, places: np.ndarray) -> Tensor:
    """Places in the flattened table → [left, right, result]."""
    left, right = np.divmod(places, len(table.labels))
    return torch.from_numpy(np.stack([left, right, table.cells[left, right]]).astype(np.int64))


class TableTask(Task[nn.Module]):
    """`given` has only the training cells. `truth` also has the held-out ones, and only measures."""

    def __init__(self, truth: CayleyTable, fraction: float, split_seed: int, build: Callable[[], nn.Module]) -> None:
        self.truth, self.build, self.order = truth, build, len(truth.labels)
        generator = np.random.default_rng(split_seed)
        places = generator.permutation(np.flatnonzero(truth.cells != UNKNOWN))
        count = round(fraction * len(places))
        if count == 0:
            raise InputError(
                f"A share of {fraction} of {len(places)} known cells leaves none to train on. "
                "Fill in more cells, or raise --train-fraction."
            )
        self.train = _columns(truth, places[:count])
        self.held_out = _columns(truth, places[count : count + SAMPLE_CELLS])
        self.triples = torch.from_numpy(generator.integers(self.order, size=(3, SAMPLE_TRIPLES)))
        self.known = np.zeros(truth.cells.shape, dtype=bool)
        self.known.flat[places[:count]] = True
        self.given = np.where(self.known, truth.cells, UNKNOWN)

    def build_model(self) -> nn.Module:
        return self.build()

    def batch(self, step: int, size: int, seed: int) -> Cells:
        left, right, result = self.train.index_select(
            1, torch.from_numpy(batch_rows(self.train.shape[1], step, size, seed))
        )
        return Cells(left, right, result, torch.randint(self.order, left.shape))

    def losses(self, model: nn.Module, batch: Cells, axioms: Collection[str]) -> dict[str, Tensor]:
        # A user's plain module needs only `forward`.
        losses: Any = getattr(type(model), "losses", TableHead.losses)
        return losses(model, batch, axioms)

    def _score(self, model: nn.Module, cells: Tensor) -> tuple[float, float]:
        left, right, result = to_model(model, cells)
        logits = model(left, right)
        return float((logits.argmax(1) == result).double().mean()), float(nn.functional.cross_entropy(logits, result))

    def evaluate(self, model: nn.Module) -> Metrics:
        accuracy, _ = self._score(model, self.train[:, :SAMPLE_CELLS])
        a, b, c = self.triples
        ab, bc = multiply(model, self.order, torch.cat([a, b]), torch.cat([b, c])).long().chunk(2)
        first, second = multiply(model, self.order, torch.cat([ab, a]), torch.cat([c, bc])).chunk(2)
        associative = float((first == second).double().mean())
        # The whole table costs far more than the samples, so it waits until they are perfect.
        solved = accuracy == associative == 1 and self._solves(whole_table(model, self.order))
        return {"train_accuracy": accuracy, "associative_share": associative, "solved": solved}

    def _solves(self, predicted: np.ndarray) -> bool:
        return bool((predicted == self.given)[self.known].all()) and not group_violation(predicted, self.truth.labels)

    def measure(self, model: nn.Module) -> Metrics:
        if not self.held_out.shape[1]:
            return {}
        return dict(zip(("held_out_accuracy", "held_out_loss"), self._score(model, self.held_out), strict=True))

    def should_stop(self, evaluations: Sequence[Metrics]) -> bool:
        return bool(evaluations[-1]["solved"])

    def describe(self) -> dict[str, Any]:
        return {"labels": self.truth.labels, "known": torch.from_numpy(np.packbits(self.known))}

    def data(self) -> Mapping[str, Any]:
        return {"cells": self.truth.cells, "known": self.known, "labels": np.array(self.truth.labels)}
