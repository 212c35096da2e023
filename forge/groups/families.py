"""Multiplication tables of the named families of groups."""

import itertools
import math
import re
from dataclasses import dataclass

import numpy as np

from forge.errors import InputError

MAX_ORDER = 6000
UNKNOWN = -1


@dataclass(frozen=True)
class CayleyTable:
    """`cells[a, b]` is the number of the element a · b, or UNKNOWN."""

    labels: list[str]
    cells: np.ndarray


def cyclic(n: int) -> CayleyTable:
    elements = np.arange(n, dtype=np.int16)
    return CayleyTable([str(k) for k in range(n)], (elements[:, None] + elements) % n)


def _twisted(n: int, square: int, rotation: str, flip: str) -> CayleyTable:
    """The elements aᵏ and aᵏb, where aⁿ = 1, ba = a⁻¹b and b² = a^square."""
    flips, turns = np.divmod(np.arange(2 * n, dtype=np.int16), n)
    total = turns[:, None] + (1 - 2 * flips)[:, None] * turns + square * (flips[:, None] & flips)
    labels = [f"{rotation}{k}{flip * flipped}" for flipped in range(2) for k in range(n)]
    return CayleyTable(labels, total % n + n * (flips[:, None] ^ flips))


def dihedral(n: int) -> CayleyTable:
    """The symmetries of an n-gon, of order 2n."""
    return _twisted(n, 0, "r", "s")


def quaternion(order: int) -> CayleyTable:
    if order % 4 or order < 8:
        raise InputError(f"There is no Q{order}: a quaternion group's order is 8, 12, 16 and so on.")
    return _twisted(order // 2, order // 4, "a", "b")


def _permutations(n: int, even_only: bool) -> CayleyTable:
    """(a · b)(i) = a(b(i)). A label lists the images of 1 to n."""
    kept = [
        images
        for images in itertools.permutations(range(n))
        if not even_only or sum(x > y for x, y in itertools.combinations(images, 2)) % 2 == 0
    ]
    images, places = np.array(kept), n ** np.arange(n)
    number_of = np.zeros(n**n, dtype=np.int16)
    number_of[images @ places] = np.arange(len(kept))
    cells = np.stack([number_of[a[images] @ places] for a in images])
    return CayleyTable(["p" + "".join(str(image + 1) for image in one) for one in kept], cells)


_FAMILIES = {
    "Z": (cyclic, lambda n: n),
    "C": (cyclic, lambda n: n),
    "D": (dihedral, lambda n: 2 * n),
    "Q": (quaternion, lambda n: n),
    "S": (lambda n: _permutations(n, False), lambda n: math.factorial(min(n, 20))),
    "A": (lambda n: _permutations(n, True), lambda n: math.factorial(min(n, 20)) // 2),
}


def named_group(name: str) -> CayleyTable:
    """Z97 (or Z/97, or C97), D4, Q8, S5 or A5."""
    match = re.fullmatch(r"([ZCDQSA])[/_]?([0-9]{1,9})Z?", "".join(name.split()).upper())
    if not match:
        raise InputError(f"{name[:40]!r} names no group. Write one like Z97, D4, Q8, S5 or A5.")
    build, order = _FAMILIES[match[1]]
    if not 2 <= order(int(match[2])) <= MAX_ORDER:
        raise InputError(f"The order of {name} is not between 2 and {MAX_ORDER:,}. Choose another group.")
    return build(int(match[2]))
