"""A multiplication table, whole or in part."""

from dataclasses import dataclass

import numpy as np

from forge.errors import InputError

MAX_ORDER = 6000
MAX_WRITTEN = 2 * 10**9
UNKNOWN = -1


@dataclass(frozen=True)
class CayleyTable:
    """`cells[a, b]` is the number of the element a · b, or UNKNOWN."""

    labels: list[str]
    cells: np.ndarray


def check_order(order: int, name: str) -> None:
    if not 2 <= order <= MAX_ORDER:
        raise InputError(f"The order of {name[:60]} is not between 2 and {MAX_ORDER:,}. Choose another.")


def check_written_size(order: int, characters: int, name: str) -> None:
    """`characters` counts those of all labels. The completed table has each label `order` times."""
    if order * characters > MAX_WRITTEN:
        raise InputError(
            f"Written in its labels, the table of {name} would have more than {MAX_WRITTEN:,} characters, "
            "which is the limit. Use a table with shorter labels."
        )


def listed(cells: np.ndarray) -> np.ndarray:
    """The known cells, as [left, right, result] by cell."""
    left, right = np.nonzero(cells != UNKNOWN)
    return np.stack([left, right, cells[left, right]], dtype=np.int16)


class Join:
    """The pairs (i, j) with `first[i] == second[j]`, where both hold element numbers."""

    def __init__(self, first: np.ndarray, second: np.ndarray, order: int) -> None:
        counts = np.bincount(second, minlength=order)
        self._sorted = np.argsort(second, kind="stable")
        self._starts, self._counts = (np.cumsum(counts) - counts)[first], counts[first]
        self.matched = np.flatnonzero(self._counts)
        self.size = int(self._counts.sum())

    def partners(self, i: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """A random j for each i of `matched`."""
        return self._sorted[self._starts[i] + (generator.random(len(i)) * self._counts[i]).astype(int)]

    def sample(self, count: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        i = self.matched[generator.integers(len(self.matched), size=count)] if self.size else self.matched
        return i, self.partners(i, generator)

    def pairs(self, limit: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """All the pairs, or a sample if there are more than `limit`."""
        if self.size > limit:
            return self.sample(limit, generator)
        i = np.repeat(np.arange(len(self._counts)), self._counts)
        shifts = self._starts - (np.cumsum(self._counts) - self._counts)
        return i, self._sorted[shifts[i] + np.arange(self.size)]
