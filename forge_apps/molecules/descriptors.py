"""A few whole-molecule descriptors, which a small data set cannot teach a network to work out."""

from functools import cache

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdMolDescriptors

from forge_apps.molecules.graphs import ATOM, BOND, ELEMENTS, Graphs

_SP3 = int(Chem.HybridizationType.SP3)


def from_rdkit(molecule: Chem.Mol) -> tuple[float, float, float]:
    """Wildman and Crippen's logP and molar refractivity, and the polar surface area."""
    log_p, refractivity = rdMolDescriptors.CalcCrippenDescriptors(molecule)
    return log_p, refractivity, rdMolDescriptors.CalcTPSA(molecule)


@cache
def _masses() -> np.ndarray:
    return np.array([Chem.GetPeriodicTable().GetAtomicWeight(number) for number in range(ELEMENTS)])


def from_graphs(graphs: Graphs) -> np.ndarray:
    """[molecules, 8]: mass, heavy atoms, donors, acceptors, aromatic atoms, rings, rotatable bonds and the
    share of carbons that are sp³. Counting them here is many times faster than asking RDKit."""
    atoms, bonds, (sources, targets), owner = graphs.arrays(np.arange(len(graphs)))
    element, hydrogens, branching = atoms[:, 0], atoms[:, ATOM["hydrogens"]], atoms[:, ATOM["neighbours"]] > 1
    polar, carbon = (element == 7) | (element == 8), element == 6
    turns = (
        (bonds[:, BOND["order"]] == 0) & (bonds[:, BOND["in a ring"]] == 0) & branching[sources] & branching[targets]
    )
    sizes = np.diff(graphs.atom_starts)
    columns = [
        np.bincount(owner, _masses()[element] + _masses()[1] * hydrogens),
        sizes,
        np.bincount(owner, polar & (hydrogens > 0)),
        np.bincount(owner, polar),
        np.bincount(owner, atoms[:, ATOM["aromatic"]]),
        (np.diff(graphs.bond_starts) - sizes + 1).clip(min=0),
        np.bincount(owner[sources], turns, len(graphs)) / 2,
        np.bincount(owner, carbon & (atoms[:, ATOM["hybridization"]] == _SP3)) / np.bincount(owner, carbon).clip(min=1),
    ]
    return np.column_stack(columns)
