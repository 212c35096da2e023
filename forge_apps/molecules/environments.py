"""Each atom's surroundings as an integer, in the manner of a Morgan fingerprint.

They come from the graphs alone, so a stored model does not depend on how a version of RDKit hashes.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from forge_apps.molecules.graphs import ATOM, BOND, Graphs

_IDENTITY = [ATOM[name] for name in ("element", "neighbours", "hydrogens", "charge", "aromatic")]
_CYCLES = [column for name, column in ATOM.items() if name.startswith("cycles")]


class Environments(NamedTuple):
    """For each atom: a code for the atom alone, one for it with its neighbours, and its molecule."""

    alone: np.ndarray
    bonded: np.ndarray
    owner: np.ndarray


def _mixed(codes: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    codes = codes.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        codes = (codes ^ (codes >> np.uint64(shift))) * np.uint64(factor)
    return codes.view(np.int64)


def environments(graphs: Graphs, rows: np.ndarray) -> Environments:
    atoms, bonds, (sources, targets), owner = graphs.arrays(rows)
    alone = _mixed(atoms[:, _IDENTITY] @ 256 ** np.arange(1, len(_IDENTITY) + 1) + atoms[:, _CYCLES].any(1))
    around = alone.copy()
    np.add.at(around, targets, _mixed(alone[sources] + bonds[:, BOND["order"]]))
    return Environments(alone, _mixed(around), owner)


def count_codes(codes: np.ndarray, owner: np.ndarray, vocabulary: np.ndarray) -> Any:
    """How often each molecule has each code of the sorted `vocabulary`, as a sparse matrix."""
    places = np.searchsorted(vocabulary, codes).clip(max=len(vocabulary) - 1)
    found = vocabulary[places] == codes
    entries = np.ones(found.sum()), (owner[found], places[found])
    return sparse.csr_array(entries, shape=(owner[-1] + 1, len(vocabulary)))
