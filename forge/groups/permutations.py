"""Groups of permutations, from their generators. Products are (a · b)(i) = a(b(i))."""

import re
from collections.abc import Sequence

import numpy as np

from forge.errors import InputError
from forge.groups.table import CayleyTable, check_order, check_written_size

MAX_POINTS = 1000
_CYCLE = r"\(\s*(?:[0-9]{1,9}(?:(?:\s*,\s*|\s+)[0-9]{1,9})*\s*)?\)"


class _Closure:
    """All products of some generators, the identity first.

    `shifted[g][e]` is the number of generator g times element e. Each later element has such a pair in `origins`.
    """

    def __init__(self, generators: Sequence[np.ndarray], points: int, name: str) -> None:
        self.generators, self.elements = generators, [np.arange(points, dtype=np.int16)]
        self.number_of = {self.elements[0].tobytes(): 0}
        self.origins: list[tuple[int, int]] = []
        self.shifted: list[list[int]] = [[] for _ in generators]
        for number, element in enumerate(self.elements):
            for index, generator in enumerate(generators):
                product = generator[element]
                self.shifted[index].append(self.number_of.setdefault(product.tobytes(), len(self.elements)))
                if len(self.number_of) > len(self.elements):
                    self.elements.append(product)
                    self.origins.append((index, number))
                    check_order(len(self.elements), name)


def _generate(generators: Sequence[np.ndarray], name: str) -> tuple[np.ndarray, np.ndarray]:
    """The elements' images [order, points] in lexicographic order, and their table."""
    group = _Closure([], len(generators[0]), name)
    # People paste whole lists of elements. Each one that is new at least doubles the group, so few are.
    for generator in generators:
        if generator.tobytes() not in group.number_of:
            group = _Closure([*group.generators, generator], len(generator), name)
    check_order(len(group.elements), name)
    # The row of s · g is the row of g, with each entry multiplied by the generator s.
    images = np.stack(group.elements)
    order = np.lexsort(images.T[::-1])
    rank = np.argsort(order).astype(np.int16)
    shifts = rank[np.array(group.shifted)[:, order]]
    cells = np.empty((len(order), len(order)), dtype=np.int16)
    cells[0] = np.arange(len(order))
    for number, (index, parent) in enumerate(group.origins, 1):
        cells[rank[number]] = shifts[index][cells[rank[parent]]]
    return images[order], cells


def _permutation(cycles: Sequence[Sequence[int]], points: int) -> np.ndarray:
    """Of disjoint cycles."""
    images = np.arange(points, dtype=np.int16)
    for cycle in filter(None, cycles):
        images[list(cycle)] = [*cycle[1:], cycle[0]]
    return images


def _on_all_points(cycles: Sequence[Sequence[int]], points: int, name: str) -> CayleyTable:
    images, cells = _generate([_permutation([cycle], points) for cycle in cycles], name)
    return CayleyTable(["p" + "".join(map(str, one + 1)) for one in images], cells)


def symmetric(n: int) -> CayleyTable:
    """A label lists the images of 1 to n."""
    return _on_all_points([(0, k) for k in range(1, n)], n, f"S{n}")


def alternating(n: int) -> CayleyTable:
    return _on_all_points([(0, 1, k) for k in range(2, n)], n, f"A{n}")


def _cycle_notation(images: list[int], points: Sequence[str]) -> str:
    cycles, seen = [], set[int]()
    for point in range(len(images)):
        cycle = []
        while point not in seen:
            seen.add(point)
            cycle.append(points[point])
            point = images[point]
        if len(cycle) > 1:
            cycles.append(f"({','.join(cycle)})")
    return "".join(cycles) or "()"


def from_generators(text: str) -> CayleyTable:
    """The group that permutations such as "(1,2,3)(4,5), (1,2)" generate. GAP's Group(...) may surround them."""
    inner = re.sub(r"^Group\s*\((.*)\)$", r"\1", text.strip().rstrip("; "), flags=re.DOTALL).strip("[]<>⟨⟩ \t\r\n")
    words = re.split(r"(?<=\))\s*[,;]\s*", inner)
    for word in (word for word in words if not re.fullmatch(rf"(?:{_CYCLE}\s*)+", word)):
        raise InputError(f"{word[:40]!r} is no permutation. Write generators like '(1,2,3)(4,5), (1,2)'.")
    written = [[[int(p) for p in re.findall("[0-9]+", cycle)] for cycle in re.findall(_CYCLE, word)] for word in words]
    points = sorted({point for cycles in written for cycle in cycles for point in cycle}) or [1]
    if len(points) > MAX_POINTS:
        raise InputError(f"The generators move more than {MAX_POINTS:,} points, which is the limit.")
    place = {point: index for index, point in enumerate(points)}
    generators = []
    for word, cycles in zip(words, written, strict=True):
        # Whether (1,2)(2,3) is read from the left or from the right, or is two generators, is anyone's guess.
        if len({point for cycle in cycles for point in cycle}) < sum(map(len, cycles)):
            raise InputError(
                f"{word[:40]!r} names a point twice. Write each generator as disjoint cycles, "
                "with commas between generators."
            )
        generators.append(_permutation([[place[point] for point in cycle] for cycle in cycles], len(points)))
    images, cells = _generate(generators, text)
    names = list(map(str, points))
    moved = (images != images[0]).sum(0)
    check_written_size(len(images), int(moved @ [len(name) + 1 for name in names]), text[:60])
    return CayleyTable([_cycle_notation(one.tolist(), names) for one in images], cells)
