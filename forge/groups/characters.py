"""A group's conjugacy classes and character table, from its multiplication table alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forge.errors import InputError
from forge.groups.certificate import certify


@dataclass(frozen=True, eq=False)
class Characters:
    """Classes are in the order of their first elements, after the identity's. The trivial irrep is first.

    cells: the group's table [n, n].
    inverses, classes: each element's inverse, and the number of its class [n].
    values: the character table [irreps, classes], complex, with irreps by rising dimension.
    generator: the element g of a cyclic group for which irrep k has χ(gʲ) = exp(2πijk/n); else None.
    """

    cells: np.ndarray
    inverses: np.ndarray
    classes: np.ndarray
    values: np.ndarray
    generator: int | None = None

    @classmethod
    def of(cls, cells: np.ndarray) -> "Characters":
        """Takes O(n²) time for the check that `cells` is a group, and O(kn + k³) for k classes."""
        if witness := certify(cells, [str(element) for element in range(len(cells))]).witness:
            raise InputError(f"Only a group has characters, and in this table {witness}.")
        identity = int((cells[0] == 0).argmax())
        inverses = (cells == identity).argmax(1)
        classes = _conjugacy_classes(cells, inverses, identity)
        if classes.max() + 1 < len(cells):
            return cls(cells, inverses, classes, _from_class_algebra(cells, inverses, classes))
        return cls(cells, inverses, classes, *_by_extension(cells, identity, np.argsort(classes)))

    @property
    def order(self) -> int:
        return len(self.cells)

    @cached_property
    def class_sizes(self) -> np.ndarray:
        return np.bincount(self.classes)

    @cached_property
    def representatives(self) -> np.ndarray:
        """The first element of each class."""
        return np.unique(self.classes, return_index=True)[1]

    @cached_property
    def dimensions(self) -> np.ndarray:
        return self.values[:, 0].real.round().astype(int)

    @cached_property
    def indicators(self) -> np.ndarray:
        """Frobenius and Schur's mean of χ(g²): 1 for a real irrep, 0 for a complex one, -1 for a quaternionic one."""
        squares = np.bincount(self.classes[self.cells.diagonal()], minlength=len(self.values))
        return (self.values @ squares / self.order).real.round().astype(int)

    @cached_property
    def conjugates(self) -> np.ndarray:
        """The number of each irrep's complex conjugate, which is its own unless its indicator is 0."""
        # A generic real functional tells the characters apart, and gives conjugates conjugate values.
        marks = self.values @ np.random.default_rng(0).normal(size=len(self.values))
        return np.array([np.abs(marks - mark.conjugate()).argmin() for mark in marks])

    def projector(self, irrep: int) -> np.ndarray:
        """[n, n], complex: the orthogonal projector of functions on the group onto one irrep's dim² dimensions."""
        weights = self.values[irrep, self.classes] * (self.dimensions[irrep] / self.order)
        return weights[self.cells[:, self.inverses]]


def _conjugacy_classes(cells: np.ndarray, inverses: np.ndarray, identity: int) -> np.ndarray:
    classes, count = np.full(len(cells), -1), 0
    for element in (identity, *range(len(cells))):
        if classes[element] < 0:
            classes[cells[cells[:, element], inverses]] = count
            count += 1
    return classes


def _from_class_algebra(cells: np.ndarray, inverses: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Burnside's method: the characters are the eigenvectors of multiplying class functions by a central element.

    One class sum seldom tells all irreps apart, but a random combination of them all does. Giving inverse
    classes conjugate weights makes it Hermitian, so the eigenvectors are as accurate as they can be.
    """
    sizes, by_class = np.bincount(classes), np.argsort(classes, kind="stable")
    starts = np.cumsum(sizes) - sizes
    representatives = by_class[starts]
    weights = np.random.default_rng(0).normal(size=(len(sizes), 2)) @ [1, 1j] / np.sqrt(sizes)
    weights = (weights + weights[classes[inverses[representatives]]].conj())[classes]
    divisors = inverses[by_class]
    operator = np.array([np.add.reduceat(weights[cells[one, divisors]], starts) for one in representatives])
    roots = np.sqrt(sizes)
    vectors = np.linalg.eigh(operator * roots[:, None] / roots)[1].T
    values = vectors * (np.abs(vectors[:, :1]) / vectors[:, :1]) * (len(cells) ** 0.5 / roots)
    rounded = values.round(6)
    return values[np.lexsort([*-rounded.imag.T[::-1], *-rounded.real.T[::-1], rounded[:, 0].real])]


def _by_extension(cells: np.ndarray, identity: int, listing: np.ndarray) -> tuple[np.ndarray, int | None]:
    """An abelian group's characters at the elements of `listing`, and its generator if it is cyclic.

    A character of a subgroup H extends in m ways to ⟨H, g⟩, where gᵐ is the first power of g in H. Phases
    are whole numbers of nths of a turn, so this is exact, and takes n² steps where eigenvectors take n³.
    """
    order, elements = len(cells), np.arange(len(cells))
    members, phases, generators = np.array([identity]), np.zeros((1, 1), np.int32), []
    while len(members) < order:
        place = np.full(order, -1)
        place[members] = np.arange(len(members))
        # The element that stays outside longest, so that a cyclic group is reached in one step.
        outside = power = elements[place < 0]
        while (still := place[cells[power, outside]] < 0).any():
            outside, power = outside[still], cells[power, outside][still]
        generators.append(generator := int(outside[0]))
        powers = [identity]
        while place[back := cells[powers[-1], generator]] < 0:
            powers.append(back)
        steps = np.arange(len(powers), dtype=np.int32)
        own = (phases[:, place[back], None] + order * steps) // len(powers)
        phases = (own[:, :, None, None] * steps[:, None] + phases[:, None, None]).reshape(own.size, -1) % order
        members = cells[np.array(powers)[:, None], members].ravel()
    turns = np.exp(2j * np.pi * elements / order)
    return turns[phases[:, np.argsort(members)[listing]]], generators[0] if len(generators) == 1 else None
