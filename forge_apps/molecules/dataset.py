"""Molecules with their measured values, and the ways in which they are split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from forge_apps.molecules.graphs import Graphs
from forge_apps.molecules.targets import Target


class Split(NamedTuple):
    """Row numbers."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class Problem(NamedTuple):
    """Something about a line of the user's file. `left_out` says that nothing of the line was used."""

    line: int
    smiles: str
    message: str
    left_out: bool


@dataclass(frozen=True)
class Dataset:
    """
    smiles: canonical, as text or as bytes.
    values: [rows, targets] on the models' scale, with 0 and 1 for classes and NaN for a blank.
    splits: one, or the folds of a cross-validation, whose test rows together are all rows.
    conditions: the names of the last columns of `graphs.features`.
    lines, fingerprints, problems: only a user's file has these.
    """

    smiles: np.ndarray
    graphs: Graphs
    values: np.ndarray
    targets: Sequence[Target]
    splits: Sequence[Split]
    conditions: Sequence[str] = ()
    lines: np.ndarray | None = None
    fingerprints: np.ndarray | None = None
    problems: Sequence[Problem] = ()

    def names(self, rows: np.ndarray) -> list[str]:
        return [name.decode() if isinstance(name, bytes) else name for name in self.smiles[rows].tolist()]

    @property
    def cross_validated(self) -> bool:
        return len(self.splits) > 1

    @property
    def is_class(self) -> np.ndarray:
        return np.array([bool(target.classes) for target in self.targets])
