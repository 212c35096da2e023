"""From SMILES to graphs, with RDKit."""

from array import array

import numpy as np
from rdkit import Chem, rdBase

from forge.errors import InputError
from forge_apps.molecules.cycles import CYCLE_SIZES, count_cycles
from forge_apps.molecules.graphs import ATOM_COLUMNS, BOND_COLUMNS, Graphs

MAX_SMILES_LENGTH = 5000
_ORDERS = {Chem.BondType.SINGLE: 0, Chem.BondType.DOUBLE: 1, Chem.BondType.TRIPLE: 2, Chem.BondType.AROMATIC: 3}


def parse(smiles: str) -> tuple[str, Chem.Mol]:
    """The canonical SMILES, and the molecule."""
    smiles = smiles.strip()
    # RDKit would read the first as a molecule of no atoms, and the second only up to the space.
    if not smiles:
        raise InputError("the SMILES is empty")
    if len(smiles.split()) > 1:
        raise InputError("the SMILES has a space in it")
    if len(smiles) > MAX_SMILES_LENGTH:
        raise InputError(f"the SMILES is longer than {MAX_SMILES_LENGTH:,} characters")
    with rdBase.BlockLogs():
        if not smiles.isascii() or (molecule := Chem.MolFromSmiles(smiles)) is None:
            raise InputError("RDKit cannot read the SMILES")
        return Chem.MolToSmiles(molecule), molecule


def _categories(values: np.ndarray, columns: dict[str, int]) -> np.ndarray:
    return values.clip(0, np.array(list(columns.values()), np.int16) - 1).astype(np.uint8)


class GraphBuilder:
    def __init__(self) -> None:
        self._atoms, self._bonds, self._ends = array("h"), array("h"), array("h")
        self._atom_starts, self._bond_starts = array("q", [0]), array("q", [0])

    def add(self, molecule: Chem.Mol) -> None:
        atom_count, bond_count = molecule.GetNumAtoms(), molecule.GetNumBonds()
        # By index, because RDKit's iterators over atoms and bonds are several times slower.
        for index in range(atom_count):
            atom = molecule.GetAtomWithIdx(index)
            self._atoms.extend(
                (
                    atom.GetAtomicNum(),
                    atom.GetDegree(),
                    atom.GetTotalNumHs(),
                    atom.GetFormalCharge() + 2,
                    atom.GetHybridization(),
                    atom.GetIsAromatic(),
                )
            )
        for index in range(bond_count):
            bond = molecule.GetBondWithIdx(index)
            self._bonds.extend((_ORDERS.get(bond.GetBondType(), 4), bond.GetIsConjugated(), bond.IsInRing()))
            self._ends.extend((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()))
        self._atom_starts.append(self._atom_starts[-1] + atom_count)
        self._bond_starts.append(self._bond_starts[-1] + bond_count)

    def graphs(self) -> Graphs:
        atoms = np.array(self._atoms).reshape(-1, len(ATOM_COLUMNS) - len(CYCLE_SIZES))
        bonds = np.array(self._bonds).reshape(-1, len(BOND_COLUMNS) - len(CYCLE_SIZES))
        ends = np.array(self._ends).reshape(-1, 2)
        atom_starts, bond_starts = np.array(self._atom_starts), np.array(self._bond_starts)
        in_ring = bonds[:, list(BOND_COLUMNS).index("in a ring")] > 0
        ring_ends = (ends + np.repeat(atom_starts[:-1], np.diff(bond_starts))[:, None])[in_ring]
        bond_cycles = np.zeros((len(bonds), len(CYCLE_SIZES)), np.int16)
        atom_cycles, bond_cycles[in_ring] = count_cycles(ring_ends, len(atoms))
        atoms = _categories(np.hstack([atoms, atom_cycles]), ATOM_COLUMNS)
        bonds = _categories(np.hstack([bonds, bond_cycles]), BOND_COLUMNS)
        return Graphs(atoms, bonds, ends, atom_starts, bond_starts)
