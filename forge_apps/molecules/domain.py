"""What the training set held, and so which molecules are unlike it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from forge_apps.molecules.environments import environments
from forge_apps.molecules.graphs import ATOM, BOND, ELEMENTS, Graphs

MOST_NEW_SURROUNDINGS = 0.4


def _seen(categories: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(column, minlength=ELEMENTS) > 0 for column in categories.T])


def _any_in_each(marked: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.diff(np.r_[0, marked.cumsum()][starts]) > 0


class Domain(NamedTuple):
    """
    atoms, bonds: [columns, values], whether each category was seen.
    surroundings: the codes of every atom with its neighbours.
    largest: the most heavy atoms.
    ranges: the least and the greatest of each feature.
    """

    atoms: np.ndarray
    bonds: np.ndarray
    surroundings: np.ndarray
    largest: np.ndarray
    ranges: np.ndarray

    @classmethod
    def of(cls, graphs: Graphs, rows: np.ndarray) -> Self:
        atoms, bonds, _, owner = graphs.arrays(rows)
        features = graphs.features[rows]
        return cls(
            _seen(atoms),
            _seen(bonds),
            np.unique(environments(graphs, rows).bonded),
            np.array(np.bincount(owner).max()),
            np.array([features.min(0), features.max(0)]),
        )

    def cautions(self, graphs: Graphs, conditions: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        """Each reason for doubt, with whether it applies to each molecule."""
        new_atoms = ~self.atoms[np.arange(len(ATOM)), graphs.atoms]
        by_molecule = np.logical_or.reduceat(new_atoms, graphs.atom_starts[:-1])
        new_element, new_stereo = by_molecule[:, ATOM["element"]], by_molecule[:, ATOM["stereo"]]
        new_geometry = ~self.bonds[BOND["stereo"], graphs.bonds[:, BOND["stereo"]]]
        new_kind = np.delete(by_molecule, ATOM["stereo"], axis=1).any(1)
        yield "an element that was not in training", new_element
        yield "an atom whose charge, bonds or rings were not in training", new_kind & ~new_element
        yield "stereochemistry that was not in training", new_stereo | _any_in_each(new_geometry, graphs.bond_starts)
        sizes = np.diff(graphs.atom_starts)
        yield "larger than any training molecule", sizes > self.largest
        _, bonded, owner = environments(graphs, np.arange(len(graphs)))
        novel = np.bincount(owner, ~np.isin(bonded, self.surroundings)) > MOST_NEW_SURROUNDINGS * sizes
        yield "unlike the training set in many atoms' neighbours", novel & ~new_kind
        for column, name in enumerate(conditions, -len(conditions)):
            values, (least, greatest) = graphs.features[:, column], self.ranges[:, column]
            yield f"{name} is outside its range in training", (values < least) | (values > greatest)
