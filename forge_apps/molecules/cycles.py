"""Counting every small cycle of a graph.

A smallest set of rings leaves out the envelopes of fused and bridged rings, which say most about their
strain, and in a cage it depends on the order of the atoms.
"""

import numpy as np

CYCLE_SIZES = range(3, 10)
# Around a metal in a cluster or a sandwich, the number of paths has no useful bound.
MAX_RING_BONDS = 4
STARTS_AT_ONCE = 1024


def _neighbours(ends: np.ndarray, atoms: int) -> tuple[np.ndarray, np.ndarray]:
    """Each atom's neighbours and its bonds to them, as [atoms, MAX_RING_BONDS] filled up with −1."""
    crowded = np.bincount(ends.ravel(), minlength=atoms) > MAX_RING_BONDS
    kept = np.flatnonzero(~crowded[ends].any(1))
    sources, targets = ends[kept].ravel(), ends[kept, ::-1].ravel()
    order = sources.argsort()
    sources = sources[order]
    slots = np.arange(len(sources)) - np.searchsorted(sources, sources)
    neighbours, bonds = np.full((2, atoms, MAX_RING_BONDS), -1, np.int32)
    neighbours[sources, slots], bonds[sources, slots] = targets[order], kept[order // 2]
    return neighbours, bonds


def count_cycles(ends: np.ndarray, atoms: int) -> tuple[np.ndarray, np.ndarray]:
    """From the ends [bonds, 2] of the ring bonds, the cycles of each size through each atom and each bond."""
    neighbours, bonds = _neighbours(ends, atoms)
    of_atoms, of_bonds = (np.zeros((rows, len(CYCLE_SIZES)), np.int16) for rows in (atoms, len(ends)))
    starts, one = np.flatnonzero(neighbours[:, 0] >= 0), np.int16(1)
    for first in range(0, len(starts), STARTS_AT_ONCE):
        paths = starts[first : first + STARTS_AT_ONCE, None]
        walked = paths[:, :0]
        for size in range(1, CYCLE_SIZES.stop):
            onward, via = neighbours[paths[:, -1]], bonds[paths[:, -1]]
            # A cycle counts once: from its lowest atom, and towards the lower of that one's neighbours.
            if size in CYCLE_SIZES:
                rows, slots = np.nonzero((onward == paths[:, :1]) & (paths[:, 1:2] < paths[:, -1:]))
                column = CYCLE_SIZES.index(size)
                np.add.at(of_atoms[:, column], paths[rows], one)
                np.add.at(of_bonds[:, column], np.column_stack([walked[rows], via[rows, slots]]), one)
            rows, slots = np.nonzero((onward > paths[:, :1]) & (onward[:, :, None] != paths[:, None]).all(2))
            paths = np.column_stack([paths[rows], onward[rows, slots]])
            walked = np.column_stack([walked[rows], via[rows, slots]])
    return of_atoms, of_bonds
