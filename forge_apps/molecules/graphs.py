"""Molecules as packed arrays of small integers, and batches of them. Nothing here needs RDKit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from forge_apps.molecules.cycles import CYCLE_SIZES

if TYPE_CHECKING:
    from torch import Tensor

# Each column is a category, with this many values; the last stands for all above it.
# Stored models depend on both tables.
# Stereochemistry is by the Cahn-Ingold-Prelog labels, which do not depend on the order of the atoms.
ATOM_COLUMNS = {
    "element": 119,
    "neighbours": 7,
    "hydrogens": 5,
    "charge": 5,
    "hybridization": 9,
    "aromatic": 2,
    "stereo": 5,
} | {f"cycles of {size}": 6 for size in CYCLE_SIZES}
BOND_COLUMNS = {"order": 5, "conjugated": 2, "in a ring": 2, "stereo": 3} | {
    f"cycles of {size}": 4 for size in CYCLE_SIZES
}
ATOM, BOND = ({name: place for place, name in enumerate(columns)} for columns in (ATOM_COLUMNS, BOND_COLUMNS))
ELEMENTS = ATOM_COLUMNS["element"]
# A CPU is quickest while a pass stays in its cache, and a GPU when it is given much at once.
ATOMS_AT_ONCE = {"cpu": 2048, "cuda": 2**15}


class GraphBatch(NamedTuple):
    """Categories [atoms, columns] and [edges, columns], edges [2, edges] in both directions, each
    atom's molecule [atoms], atoms of each element [molecules, ELEMENTS], and features [molecules, features]."""

    atoms: Tensor
    bonds: Tensor
    edges: Tensor
    owner: Tensor
    composition: Tensor
    features: Tensor


def _gather_ranges(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The items of the chosen ranges, the range that each is in, and where each range now begins."""
    sizes = starts[rows + 1] - starts[rows]
    owner, begins = np.repeat(np.arange(len(rows)), sizes), sizes.cumsum() - sizes
    return np.arange(len(owner)) + (starts[rows] - begins)[owner], owner, begins


@dataclass(frozen=True)
class Graphs:
    """Heavy atoms and their bonds. Molecule i has the atoms from `atom_starts[i]` to `atom_starts[i + 1]`,
    and likewise bonds, whose `ends` count from the molecule's first atom. `features` has a row of real
    numbers for each molecule, and may have no columns."""

    atoms: np.ndarray
    bonds: np.ndarray
    ends: np.ndarray
    atom_starts: np.ndarray
    bond_starts: np.ndarray
    features: np.ndarray

    def __len__(self) -> int:
        return len(self.atom_starts) - 1

    def subset(self, rows: np.ndarray) -> Graphs:
        atoms, _, atom_starts = _gather_ranges(self.atom_starts, rows)
        bonds, _, bond_starts = _gather_ranges(self.bond_starts, rows)
        starts = np.r_[atom_starts, len(atoms)], np.r_[bond_starts, len(bonds)]
        return Graphs(self.atoms[atoms], self.bonds[bonds], self.ends[bonds], *starts, self.features[rows])

    def arrays(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The first four fields of a `GraphBatch`."""
        atom_rows, owner, begins = _gather_ranges(self.atom_starts, rows)
        bond_rows, bond_owner, _ = _gather_ranges(self.bond_starts, rows)
        atoms, bonds = self.atoms.take(atom_rows, 0), self.bonds.take(bond_rows, 0)
        ends = (self.ends.take(bond_rows, 0) + begins[bond_owner, None]).T
        return atoms, np.concatenate([bonds, bonds]), np.concatenate([ends, ends[::-1]], axis=1), owner

    def batch(self, rows: np.ndarray) -> GraphBatch:
        from torch import from_numpy

        atoms, _, _, owner = arrays = self.arrays(rows)
        composition = np.bincount(owner * ELEMENTS + atoms[:, 0], minlength=len(rows) * ELEMENTS).reshape(-1, ELEMENTS)
        composition[:, 1] += np.bincount(owner, atoms[:, ATOM["hydrogens"]], len(rows)).astype(np.int64)
        return GraphBatch(*map(from_numpy, (*arrays, composition, self.features[rows])))

    def pieces(self, rows: np.ndarray, atoms: int = ATOMS_AT_ONCE["cpu"]) -> list[np.ndarray]:
        """`rows` cut into runs of about so many atoms."""
        reached = (self.atom_starts[rows + 1] - self.atom_starts[rows]).cumsum() // atoms
        return np.split(rows, np.flatnonzero(np.diff(reached)) + 1)
