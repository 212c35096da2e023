"""A table's cells, parted into those to train on and those held out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forge.errors import InputError
from forge.groups.evidence import Evidence
from forge.groups.families import named_group
from forge.groups.operations import named_operation
from forge.groups.table import UNKNOWN, CayleyTable
from forge_apps.group.reader import read_cayley_table
from forge_apps.group.settings import GroupSettings

HELD_OUT_SAMPLE = 2000


@dataclass(frozen=True)
class Examples:
    """`train` and `held_out` are [left, right, result] by cell, in random order, and `given` is `train` as a table.

    `truth` and its sample `held_out` only measure.
    """

    truth: CayleyTable
    given: np.ndarray
    train: np.ndarray
    held_out: np.ndarray
    seed: int

    @classmethod
    def split(cls, truth: CayleyTable, fraction: float, seed: int, wrong_fraction: float = 0.0) -> "Examples":
        order, generator = len(truth.labels), np.random.default_rng(seed)
        places = generator.permutation(np.flatnonzero(truth.cells != UNKNOWN))
        count = round(fraction * len(places))
        if count == 0:
            raise InputError(
                f"A share of {fraction} of {len(places)} known cells leaves none to train on. "
                "Fill in more cells, or raise --train-fraction."
            )
        left, right = np.divmod(places[: count + HELD_OUT_SAMPLE], order)
        train, held_out = np.split(np.stack([left, right, truth.cells[left, right]]), [count], axis=1)
        wrong = generator.choice(count, round(wrong_fraction * count), replace=False)
        train[2, wrong] = (train[2, wrong] + generator.integers(1, order, len(wrong))) % order
        given = np.full_like(truth.cells, UNKNOWN)
        given[train[0], train[1]] = train[2]
        return cls(truth, given, np.ascontiguousarray(train), held_out, seed)

    @classmethod
    def load(cls, settings: GroupSettings) -> "Examples":
        assert settings.train_fraction is not None and settings.split_seed is not None
        if settings.table is not None:
            table = read_cayley_table(settings.table)
        else:
            table = named_operation(str(settings.operation)) if settings.group is None else named_group(settings.group)
        return cls.split(table, settings.train_fraction, settings.split_seed, settings.wrong_fraction)

    def arrays(self) -> dict[str, np.ndarray]:
        """What identifies the table and its split."""
        return {"cells": self.truth.cells, "given": self.given, "labels": np.array(self.truth.labels)}

    @cached_property
    def known(self) -> np.ndarray:
        return self.given != UNKNOWN

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence.of(self.given)
