"""A trained population, as `forge.load` gives it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import nn

from forge.analysis.population import GROKKED
from forge.groups.table import UNKNOWN, listed
from forge.registry import TABLE_HEADS
from forge.runs.saved import SavedModel
from forge.runs.store import load_tree
from forge_apps.group.model import TableModel, known_cells, predict_pairs


@dataclass(frozen=True)
class Member:
    """One model. A cyclic schedule swings from `weight_decay` up to `peak` and back every `period` steps."""

    model: TableModel = field(repr=False)
    held_out_accuracy: float
    seed: int
    lr: float
    weight_decay: float
    peak: float | None = None
    period: int | None = None

    @property
    def head(self) -> nn.Module:
        return self.model.head

    @property
    def grokked(self) -> bool:
        return self.held_out_accuracy >= GROKKED

    @property
    def decay(self) -> str:
        """The schedule of weight decay, as the settings spell it."""
        return f"{self.weight_decay:g}" + ("" if self.peak is None else f"-{self.peak:g}/{self.period}")


@dataclass(frozen=True)
class Population:
    """A sequence of members. `cells` is the true table, and `known` marks the cells that all were trained on."""

    members: list[Member]
    labels: list[str] = field(repr=False)
    cells: np.ndarray = field(repr=False)
    known: np.ndarray = field(repr=False)

    @classmethod
    def of(cls, description: Mapping[str, Any], heads: Mapping[int, nn.Module]) -> "Population":
        """From the task's description, and the members' heads by their numbers."""
        labels, cells = description["labels"], description["cells"].numpy()
        known = known_cells(description)
        held_out = listed(np.where(known, UNKNOWN, cells)).astype(np.int64)
        members = [
            Member(
                TableModel(head, labels, known),
                float((predict_pairs(head, len(labels), held_out[:2]) == held_out[2]).mean()),
                **description["members"][number],
            )
            for number, head in heads.items()
        ]
        return cls(members, labels, cells, known)

    @classmethod
    def load(cls, saved: SavedModel, head: str) -> "Population":
        """The final members or, from any member's snapshot, all that reached its step."""
        description, stored = saved.description, saved.stored
        weights = dict(enumerate(stored.get("members", [stored["weights"]])))
        if saved.file != saved.run.model_file and len(description["members"]) > 1:
            files = (saved.run.snapshot_file(stored["run_step"], n) for n in range(len(description["members"])))
            weights = {number: load_tree(file)["weights"] for number, file in enumerate(files) if file.exists()}
        build = saved.head_factory(TABLE_HEADS, head)
        sizes = len(description["labels"]), description["settings"]["dim"], description["settings"]["rank"]
        heads = {number: replace(saved, stored={"weights": own}).fill(build(*sizes)) for number, own in weights.items()}
        return cls.of(description, heads)

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Member]:
        return iter(self.members)

    def __getitem__(self, number: int) -> Member:
        return self.members[number]

    @property
    def grokked(self) -> list[Member]:
        return [member for member in self if member.grokked]

    def multiply(self, left: Sequence[str], right: Sequence[str]) -> list[str]:
        """The product of each pair of labels that most members give."""
        answers = zip(*(member.model.multiply(left, right) for member in self), strict=True)
        return [Counter(votes).most_common(1)[0][0] for votes in answers]
