"""Learning a table from its known cells."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from forge.groups.certificate import certify
from forge.groups.table import Join
from forge.heads.group_table import Cells, TableHead
from forge.training.batches import batch_rows, to_model
from forge.training.task import Metrics, Task
from forge_apps.group.examples import Examples
from forge_apps.group.model import Prediction, TableModel, likeliest, predict_pairs, predict_table
from forge_apps.group.settings import GroupSettings

TRAIN_SAMPLE = 500
CELLS_IN_LINES = 400


def _distinct_share(lines: np.ndarray) -> float:
    """1 where no line repeats an element, and about 0.63 for random lines."""
    return (np.count_nonzero(np.diff(np.sort(lines))) + len(lines)) / lines.size


@dataclass(frozen=True)
class _Memo:
    weights: dict[str, Tensor]
    prediction: Prediction


class TableTask(Task[nn.Module]):
    """`build(order, dim, rank)` makes a head. `settings` gives its size, and what is drawn beside each batch."""

    seeded_batches = False
    shares_across_splits = True

    def __init__(self, examples: Examples, settings: GroupSettings, build: Callable[..., nn.Module]) -> None:
        self.examples, self.settings, self.build = examples, settings, build
        self.order, self.evidence = len(examples.given), examples.evidence
        left, right, _ = examples.train.astype(np.int16)
        self._chains = Join(right, left, self.order)
        self._held_out = torch.from_numpy(examples.held_out)
        self._sample = torch.from_numpy(examples.train[:, :TRAIN_SAMPLE])
        # An evaluation scores the sample and some whole rows and columns, in one pass.
        count = max(1, CELLS_IN_LINES // (2 * self.order))
        lines = torch.from_numpy(np.random.default_rng(examples.seed).permutation(self.order)[:count])
        rows = torch.cartesian_prod(lines, torch.arange(self.order)).T
        self._probe = torch.cat([self._sample[:2], rows, rows.flip(0)], dim=1)
        self._memo: _Memo | None = None

    def build_model(self) -> nn.Module:
        return self.build(self.order, self.settings.dim, self.settings.rank)

    def batch(self, step: int, size: int, seed: int) -> Cells:
        train, settings = self.examples.train, self.settings
        generator = np.random.default_rng([self.examples.seed, step, 1])
        rows = batch_rows(train.shape[1], step, size, self.examples.seed)
        triples = len(rows) if settings.triples is None else settings.triples
        if triples not in (0, len(rows)):
            # The first rows begin the triples, so they take turns, and are repeated if they are too few.
            rows = np.resize(generator.permutation(rows), max(triples, len(rows)))
        draws = [*train.take(rows, axis=1), generator.integers(self.order, size=triples)]
        chains, rivals = [], []
        if settings.chains and self._chains.size:
            first, second = self._chains.sample(settings.chains, generator)
            chains = [train[0, first], train[2, first], train[2, second], train[1, second]]
        if 0 < settings.rivals < self.order:
            rivals = [generator.choice(self.order, settings.rivals, replace=False)]
        left, right, result, third = map(torch.from_numpy, draws)
        return Cells(left, right, result, third, tuple(map(torch.from_numpy, chains)), *map(torch.from_numpy, rivals))

    def losses(self, model: nn.Module, batch: Cells, axioms: Collection[str]) -> dict[str, Tensor]:
        # A user's plain module needs only `forward`.
        losses: Any = getattr(type(model), "losses", TableHead.losses)
        return losses(model, batch, axioms)

    def evaluate(self, model: nn.Module) -> Metrics:
        logits, results = model(*to_model(model, self._probe)), self._sample[2]
        sample, lines = np.split(likeliest(logits).cpu().numpy(), [len(results)])
        metrics = {
            "train_accuracy": (sample == results.numpy()).mean(),
            "train_loss": float(cross_entropy(logits[: len(results)], results.to(logits.device))),
            "latin_share": _distinct_share(lines.reshape(-1, self.order)),
        }
        if self.settings.steps is not None:
            return metrics
        # The whole table costs far more than the samples, so it waits until they are perfect.
        whole = self.evidence.known == self.order**2 and self.evidence.kind != "group"
        promising = metrics["latin_share"] == 1 or (whole and metrics["train_accuracy"] == 1)
        return metrics | {"settled": promising and self._settles(model, needs_latin=not whole)}

    def _settles(self, model: nn.Module, needs_latin: bool) -> bool:
        """Whether the table is a group that explains the known cells or, where none can, fits them all."""
        train = self.examples.train
        # A large table takes long, and a few misplaced elements show much sooner in its known cells.
        count, most = 4 * TRAIN_SAMPLE, self.evidence.most_slips
        while 50 * count < self.order**2 and count < train.shape[1]:
            if (predict_pairs(model, self.order, train[:2, :count]) != train[2, :count]).sum() > most:
                return False
            count *= 8
        table = predict_table(model, self.order, lambda rows: not needs_latin or _distinct_share(rows) == 1)
        if table is None:
            return False
        self._memo = _Memo({name: tensor.clone() for name, tensor in model.state_dict().items()}, table)
        if not self.evidence.excuses(train, table.cells[train[0], train[1]]):
            return False
        return self.evidence.kind in ("semigroup", "other") or certify(table.cells, self.examples.truth.labels).is_group

    def prediction(self, model: nn.Module) -> Prediction:
        """The model's whole table. That of a large model takes long, so the last one is remembered."""
        weights, memo = model.state_dict(), self._memo
        if memo and all(torch.equal(tensor, memo.weights[name]) for name, tensor in weights.items()):
            return memo.prediction
        return TableModel(model, self.examples.truth.labels, self.examples.known).predict()

    def measure(self, model: nn.Module) -> Metrics:
        if not self._held_out.shape[1]:
            return {}
        left, right, result = to_model(model, self._held_out)
        logits = model(left, right)
        accuracy = (likeliest(logits) == result).double().mean()
        return {"held_out_accuracy": float(accuracy), "held_out_loss": float(cross_entropy(logits, result))}

    def should_stop(self, evaluations: Sequence[Metrics]) -> bool:
        return bool(evaluations[-1].get("settled"))

    def describe(self) -> dict[str, Any]:
        known = torch.from_numpy(np.packbits(self.examples.known))
        size = {"dim": self.settings.dim, "rank": self.settings.rank}
        return {"labels": self.examples.truth.labels, "known": known, "settings": size}

    def data(self) -> Mapping[str, Any]:
        return self.examples.arrays()
