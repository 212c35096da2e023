"""The table task on one split that every member shares, with no early stop."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from forge.errors import InputError
from forge.groups.table import UNKNOWN
from forge.heads.group_table import Cells
from forge.settings import declarations
from forge.training.extras import Extras
from forge.training.settings import TrainSettings
from forge_apps.group.examples import Examples
from forge_apps.group.heads import head_builder
from forge_apps.group.population.settings import PopulationSettings
from forge_apps.group.settings import GroupSettings
from forge_apps.group.task import TableTask

MAX_ORDER = 400


class PopulationTask(TableTask):
    shares_across_splits = False

    def __init__(self, settings: PopulationSettings, extras: Extras) -> None:
        shared = {key: value for key, value in settings.to_values().items() if key in declarations(GroupSettings)}
        # With a fixed count of steps the table task never looks for a reason to stop.
        shared |= {"steps": settings.budget, "max_minutes": None, "triples": None if settings.axiom_weights() else 0}
        of_one = GroupSettings.from_values(shared)
        truth = Examples.load(of_one).truth
        if len(truth.labels) > MAX_ORDER:
            raise InputError(
                f"That table has {len(truth.labels):,} elements, and a population's limit is {MAX_ORDER}. "
                "Use `forge-app group` or `forge-app sweep`."
            )
        # Dixon rounds down, to 883 of 2,209 cells, which also leaves at least one to hold out.
        known = int(np.count_nonzero(truth.cells != UNKNOWN))
        count = min(math.floor(round(settings.train_fraction * known, 6)), known - 1)
        examples = Examples.split(truth, count / known, settings.split_seed or 0)
        super().__init__(examples, of_one, head_builder(of_one, extras))
        self.grid = settings.members()
        self._all_cells = super().batch(0, count, 0)

    def batch(self, step: int, size: int, seed: int) -> Cells:
        unchanging = size >= len(self._all_cells.left) and self.settings.triples == 0
        return self._all_cells if unchanging else super().batch(step, size, seed)

    def members(self, settings: TrainSettings) -> Sequence[TrainSettings]:
        return self.grid

    def describe(self) -> dict[str, Any]:
        members = [
            {"seed": one.seed, "lr": one.lr, "weight_decay": one.weight_decay}
            | (
                {}
                if one.weight_decay_peak is None
                else {"peak": one.weight_decay_peak, "period": one.weight_decay_period}
            )
            for one in self.grid
        ]
        return super().describe() | {"cells": torch.from_numpy(self.examples.truth.cells), "members": members}
