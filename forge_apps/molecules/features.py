"""From SMILES to graphs, with RDKit."""

from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import not_
from typing import Any, NamedTuple

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdCIPLabeler, rdqueries

from forge.errors import InputError
from forge_apps.molecules.cycles import CYCLE_SIZES, count_cycles
from forge_apps.molecules.descriptors import from_graphs, from_rdkit
from forge_apps.molecules.graphs import ATOM, ATOM_COLUMNS, BOND, BOND_COLUMNS, Graphs

MAX_SMILES_LENGTH = 5000
ATOMS_AT_ONCE = 500
_ORDERS = (Chem.BondType.SINGLE, Chem.BondType.DOUBLE, Chem.BondType.TRIPLE, Chem.BondType.AROMATIC)
_RADICAL = rdqueries.NumRadicalElectronsGreaterQueryAtom(0)
_LABELS = {"R": 1, "S": 2, "r": 3, "s": 4, "E": 1, "Z": 2}
# About a second. Labelling a symmetric cage can otherwise take hours.
MOST_LABELLING_STEPS = 1_000_000


def parse(smiles: str) -> Chem.Mol:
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
    if ":" in smiles:
        # Numbered atoms would hide that two rows are one molecule.
        for atom in molecule.GetAtoms():
            atom.SetAtomMapNum(0)
    if "@" in smiles or "/" in smiles or "\\" in smiles:
        with suppress(RuntimeError):
            rdCIPLabeler.AssignCIPLabels(molecule, maxRecursiveIterations=MOST_LABELLING_STEPS)
    return molecule


def _label(part: Chem.Atom | Chem.Bond) -> int:
    return _LABELS.get(part.GetProp("_CIPCode"), 0) if part.HasProp("_CIPCode") else 0


def _categories(values: np.ndarray, columns: dict[str, int]) -> np.ndarray:
    return values.clip(0, np.array(list(columns.values()), np.int16) - 1).astype(np.uint8)


def _columns(parts: Sequence[Any], *readers: Callable[[Any], int]) -> np.ndarray:
    return np.column_stack([np.fromiter(map(reader, parts), np.int16, len(parts)) for reader in readers])


class GraphBuilder:
    """Reads a column at a time over many molecules, as each call into RDKit costs more than its work."""

    def __init__(self, descriptors: bool = False) -> None:
        self._descriptors = array("d") if descriptors else None
        self._atom_starts, self._bond_starts = array("q", [0]), array("q", [0])
        self._waiting: tuple[list[Chem.Atom], list[Chem.Bond]] = [], []
        self._labelled = False
        self._read: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, molecule: Chem.Mol) -> None:
        """The molecule is read later, so it must not be changed."""
        (atoms, bonds), atom_count, bond_count = self._waiting, molecule.GetNumAtoms(), molecule.GetNumBonds()
        # By index, because RDKit's iterators over atoms and bonds are several times slower.
        atoms += map(molecule.GetAtomWithIdx, range(atom_count))
        bonds += map(molecule.GetBondWithIdx, range(bond_count))
        self._labelled = self._labelled or molecule.HasProp("_CIPComputed")
        self._atom_starts.append(self._atom_starts[-1] + atom_count)
        self._bond_starts.append(self._bond_starts[-1] + bond_count)
        if self._descriptors is not None:
            self._descriptors.extend(from_rdkit(molecule))
        if len(atoms) > ATOMS_AT_ONCE:
            self._read_waiting()

    def _read_waiting(self) -> None:
        atom, bond = Chem.Atom, Chem.Bond
        atoms, bonds = self._waiting
        # With no label anywhere, any reader that gives 0 will do.
        label = _label if self._labelled else not_
        of_atoms = (atom.GetAtomicNum, atom.GetDegree, atom.GetTotalNumHs, atom.GetFormalCharge, atom.GetHybridization)
        of_bonds = (bond.GetBondType, bond.GetIsConjugated, bond.IsInRing, label)
        self._read.append(
            (
                _columns(atoms, *of_atoms, atom.GetIsAromatic, label),
                _columns(bonds, *of_bonds, bond.GetBeginAtomIdx, bond.GetEndAtomIdx),
            )
        )
        self._waiting, self._labelled = ([], []), False

    def graphs(self) -> Graphs:
        self._read_waiting()
        atoms, bonds = map(np.concatenate, zip(*self._read, strict=True))
        bonds, ends = bonds[:, :-2], bonds[:, -2:].copy()
        atoms[:, ATOM["charge"]] += 2
        bonds[:, 0] = np.select([bonds[:, 0] == int(kind) for kind in _ORDERS], range(len(_ORDERS)), len(_ORDERS))
        atom_starts, bond_starts = np.array(self._atom_starts), np.array(self._bond_starts)
        in_ring = bonds[:, BOND["in a ring"]] > 0
        ring_ends = (ends + np.repeat(atom_starts[:-1], np.diff(bond_starts))[:, None])[in_ring]
        bond_cycles = np.zeros((len(bonds), len(CYCLE_SIZES)), np.int16)
        atom_cycles, bond_cycles[in_ring] = count_cycles(ring_ends, len(atoms))
        atoms = _categories(np.hstack([atoms, atom_cycles]), ATOM_COLUMNS)
        bonds = _categories(np.hstack([bonds, bond_cycles]), BOND_COLUMNS)
        graphs = Graphs(atoms, bonds, ends, atom_starts, bond_starts, np.zeros((len(atom_starts) - 1, 0)))
        if not self._descriptors:
            return graphs
        return replace(
            graphs, features=np.hstack([np.reshape(self._descriptors, (len(graphs), -1)), from_graphs(graphs)])
        )


class Featurised(NamedTuple):
    """The graphs of the `rows` that could be read; and for every row a reason, a caution or ""."""

    graphs: Graphs
    rows: np.ndarray
    flags: list[str]


def _unusual(smiles: str, molecule: Chem.Mol) -> str:
    cautions = ["several fragments"] if "." in smiles and len(Chem.GetMolFrags(molecule)) > 1 else []
    # Only an atom in brackets can be charged or a radical.
    if "[" in smiles:
        if Chem.GetFormalCharge(molecule):
            cautions.append("an ion")
        if len(molecule.GetAtomsMatchingQuery(_RADICAL)):
            cautions.append("a radical")
    return "; ".join(cautions)


def featurise(smiles: Sequence[str], descriptors: bool) -> Featurised:
    builder, rows, flags = GraphBuilder(descriptors), [], []
    for row, text in enumerate(smiles):
        try:
            builder.add(molecule := parse(text))
        except InputError as error:
            flags.append(str(error))
        else:
            rows.append(row)
            flags.append(_unusual(text, molecule))
    return Featurised(builder.graphs(), np.array(rows, dtype=int), flags)
