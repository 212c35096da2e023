"""Molecules as packed arrays of small integers, and batches of them. Nothing here needs RDKit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from forge_apps.molecules.cycles import CYCLE_SIZES

# Each column is a category, with this many values; the last stands for all above it.
# Stored models depend on both tables.
# There is no stereochemistry: QM9's SMILES have none, so weights for it would stay untrained.
ATOM_COLUMNS = {
    "element": 119,
    "neighbours": 7,
    "hydrogens": 5,
    "charge": 5,
    "hybridization": 9,
    "aromatic": 2,
} | {f"cycles of {size}": 6 for size in CYCLE_SIZES}
BOND_COLUMNS = {"order": 5, "conjugated": 2, "in a ring": 2} | {f"cycles of {size}": 4 for size in CYCLE_SIZES}
ELEMENTS = ATOM_COLUMNS["element"]


class GraphBatch(NamedTuple):
    """Categories [atoms, columns] and [edges, columns], edges [2, edges] in both directions, each
    atom's molecule [atoms], and atoms of each element [molecules, ELEMENTS]."""

    atoms: Tensor
    bonds: Tensor
    edges: Tensor
    owner: Tensor
    composition: Tensor


def _gather_ranges(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The items of the chosen ranges, the range that each is in, and where each range now begins."""
    sizes = starts[rows + 1] - starts[rows]
    owner, begins = np.repeat(np.arange(len(rows)), sizes), sizes.cumsum() - sizes
    return np.arange(len(owner)) + (starts[rows] - begins)[owner], owner, begins


@dataclass(frozen=True)
class Graphs:
    """Heavy atoms and their bonds. Molecule i has the atoms from `atom_starts[i]` to `atom_starts[i + 1]`,
    and likewise bonds, whose `ends` count from the molecule's first atom."""

    atoms: np.ndarray
    bonds: np.ndarray
    ends: np.ndarray
    atom_starts: np.ndarray
    bond_starts: np.ndarray

    def __len__(self) -> int:
        return len(self.atom_starts) - 1

    def batch(self, rows: np.ndarray) -> GraphBatch:
        atom_rows, owner, begins = _gather_ranges(self.atom_starts, rows)
        bond_rows, bond_owner, _ = _gather_ranges(self.bond_starts, rows)
        atoms, bonds = self.atoms.take(atom_rows, 0), self.bonds.take(bond_rows, 0)
        ends = (self.ends.take(bond_rows, 0) + begins[bond_owner, None]).T
        composition = np.bincount(owner * ELEMENTS + atoms[:, 0], minlength=len(rows) * ELEMENTS).reshape(-1, ELEMENTS)
        composition[:, 1] += np.bincount(owner, atoms[:, 2], len(rows)).astype(np.int64)
        arrays = (atoms, np.concatenate([bonds, bonds]), np.concatenate([ends, ends[::-1]], axis=1), owner, composition)
        return GraphBatch(*map(torch.from_numpy, arrays))

    def pieces(self, rows: np.ndarray, atoms: int = 4096) -> list[np.ndarray]:
        """`rows` cut into runs of about so many atoms, which keeps a pass's memory within the cache."""
        reached = (self.atom_starts[rows + 1] - self.atom_starts[rows]).cumsum() // atoms
        return np.split(rows, np.flatnonzero(np.diff(reached)) + 1)
