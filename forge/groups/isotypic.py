"""Fourier analysis of real functions on any finite group."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase

import numpy as np

from forge.groups.characters import Characters


@dataclass(frozen=True, eq=False)
class Blocks:
    """The real isotypic blocks of a group: one for each irrep, but a complex irrep shares one with its conjugate.

    A real function has the same energy in both. Block 0 holds the constants, and on a cyclic group block k
    is the frequency ±k. Arrays of functions have the element on their first axis.
    """

    characters: Characters

    @classmethod
    def of(cls, cells: np.ndarray) -> "Blocks":
        return cls(Characters.of(cells))

    def __len__(self) -> int:
        return len(self.irreps)

    @cached_property
    def irreps(self) -> np.ndarray:
        """The first irrep of each block."""
        conjugates = self.characters.conjugates
        return np.flatnonzero(conjugates >= np.arange(len(conjugates)))

    @cached_property
    def block_of(self) -> np.ndarray:
        """The block of each irrep."""
        conjugates = self.characters.conjugates
        return np.searchsorted(self.irreps, np.minimum(conjugates, np.arange(len(conjugates))))

    @property
    def dimensions(self) -> np.ndarray:
        """The dimension of each block's irreps."""
        return self.characters.dimensions[self.irreps]

    @property
    def indicators(self) -> np.ndarray:
        return self.characters.indicators[self.irreps]

    @property
    def counts(self) -> np.ndarray:
        """The irreps in each block: 1 or 2."""
        return 1 + (self.indicators == 0)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each block's real dimension. They add up to the group's order."""
        return self.counts * self.dimensions**2

    @cached_property
    def names(self) -> list[str]:
        """A cyclic group's frequencies; otherwise the dimension, with a mark that tells equal ones apart."""
        if self.characters.generator is not None:
            return [str(irrep) for irrep in self.irreps]
        dimensions = self.dimensions
        places = np.arange(len(self)) - np.searchsorted(dimensions, dimensions)
        marks = ascii_lowercase if places.max() < len(ascii_lowercase) else [f".{k + 1}" for k in range(len(self))]
        return [f"{dimension}{marks[place]}" for dimension, place in zip(dimensions, places, strict=True)]

    @cached_property
    def owners(self) -> np.ndarray:
        """The block of each row of `basis`."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def basis(self) -> np.ndarray:
        """[n, n]: an orthonormal function in each row, block after block.

        The pivoted Cholesky factor of a projector is orthonormal, and needs only as many of the projector's
        rows as its rank, so no n × n projector is ever made.
        """
        group, basis = self.characters, np.empty(self.characters.cells.shape)
        parts = np.split(basis, np.cumsum(self.sizes)[:-1])
        for irrep, scale, rows in zip(self.irreps, self.counts * self.dimensions / group.order, parts, strict=True):
            weights = scale * group.values[irrep].real[group.classes]
            left_over = np.full(group.order, len(rows) / group.order)
            for done, row in enumerate(rows):
                pivot = left_over.argmax()
                row[:] = weights[group.cells[pivot, group.inverses]] - rows[:done, pivot] @ rows[:done]
                row /= np.sqrt(row[pivot])
                left_over -= row**2
        return basis

    def energy(self, functions: np.ndarray) -> np.ndarray:
        """[n, ...] → [blocks, ...]: each function's squared norm in each block."""
        return np.add.reduceat(np.tensordot(self.basis, functions, 1) ** 2, np.cumsum(self.sizes) - self.sizes)

    def irrep_energy(self, functions: np.ndarray) -> np.ndarray:
        """[n, ...] → [irreps, ...]: the same for each complex irrep, in the order of `characters`."""
        return (self.energy(functions).T / self.counts).T[self.block_of]

    def project(self, functions: np.ndarray, blocks: Sequence[int] | np.ndarray) -> np.ndarray:
        """[n, ...] → [n, ...]: the part of each function that lies in these blocks."""
        rows = self.basis[np.isin(self.owners, blocks)]
        return np.tensordot(rows.T, np.tensordot(rows, functions, 1), 1)
