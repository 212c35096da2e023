"""From SMILES to graphs, with RDKit."""

from array import array

import numpy as np
from rdkit import Chem, rdBase

from forge.errors import InputError
from forge_apps.molecules.graphs import ATOM_COLUMNS, BOND_COLUMNS, RING_SIZES, Graphs

MAX_SMILES_LENGTH = 5000
_ORDERS = {Chem.BondType.SINGLE: 0, Chem.BondType.DOUBLE: 1, Chem.BondType.TRIPLE: 2, Chem.BondType.AROMATIC: 3}


def parse(smiles: str) -> tuple[str, Chem.Mol]:
    """The canonical SMILES, and the molecule with its atoms in that order."""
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
        canonical = Chem.MolToSmiles(molecule)
        # The rings that RDKit finds in a cage can depend on the order of the atoms.
        return canonical, molecule if canonical == smiles else Chem.MolFromSmiles(canonical) or molecule


def _ring_counts(rings: tuple[tuple[int, ...], ...], members: int) -> list[list[int]]:
    counts = [[0] * len(RING_SIZES) for _ in range(members)]
    for ring in rings:
        column = min(len(ring), RING_SIZES[-1]) - RING_SIZES[0]
        for member in ring:
            counts[member][column] += 1
    return counts


class GraphBuilder:
    def __init__(self) -> None:
        self._atoms, self._bonds, self._ends = array("h"), array("h"), array("h")
        self._atom_starts, self._bond_starts = array("q", [0]), array("q", [0])

    def add(self, molecule: Chem.Mol) -> None:
        rings, atom_count, bond_count = molecule.GetRingInfo(), molecule.GetNumAtoms(), molecule.GetNumBonds()
        # By index, because RDKit's iterators over atoms and bonds are several times slower.
        for index, in_rings in enumerate(_ring_counts(rings.AtomRings(), atom_count)):
            atom = molecule.GetAtomWithIdx(index)
            self._atoms.extend(
                (
                    atom.GetAtomicNum(),
                    atom.GetDegree(),
                    atom.GetTotalNumHs(),
                    atom.GetFormalCharge() + 2,
                    atom.GetHybridization(),
                    atom.GetIsAromatic(),
                    *in_rings,
                )
            )
        for index, in_rings in enumerate(_ring_counts(rings.BondRings(), bond_count)):
            bond = molecule.GetBondWithIdx(index)
            self._bonds.extend((_ORDERS.get(bond.GetBondType(), 4), bond.GetIsConjugated(), *in_rings))
            self._ends.extend((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()))
        self._atom_starts.append(self._atom_starts[-1] + atom_count)
        self._bond_starts.append(self._bond_starts[-1] + bond_count)

    def graphs(self) -> Graphs:
        def categories(values: array, columns: dict[str, int]) -> np.ndarray:
            return (
                np.array(values)
                .reshape(-1, len(columns))
                .clip(0, np.array(list(columns.values()), np.int16) - 1)
                .astype(np.uint8)
            )

        atoms, bonds = categories(self._atoms, ATOM_COLUMNS), categories(self._bonds, BOND_COLUMNS)
        return Graphs(
            atoms, bonds, np.array(self._ends).reshape(-1, 2), np.array(self._atom_starts), np.array(self._bond_starts)
        )
