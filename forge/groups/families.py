"""Multiplication tables of the named families of groups."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from forge.errors import InputError
from forge.groups.permutations import alternating, from_generators, symmetric
from forge.groups.table import MAX_ORDER, CayleyTable, check_order

# Every larger modulus has more than MAX_ORDER units.
MAX_MODULUS = 6 * MAX_ORDER
MAX_LENGTH = 100_000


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


def _coprime(n: int) -> np.ndarray:
    return np.flatnonzero(np.gcd(np.arange(n), n) == 1).astype(np.int32)


def units(n: int) -> CayleyTable:
    """The numbers coprime to n, under multiplication mod n."""
    kept, number_of = _coprime(n), np.zeros(n, dtype=np.int16)
    number_of[kept] = np.arange(len(kept))
    return CayleyTable(list(map(str, kept)), number_of[kept[:, None] * kept % n])


def direct_product(factors: Sequence[CayleyTable]) -> CayleyTable:
    cells = np.zeros((1, 1), dtype=np.int16)
    for factor in factors:
        size = len(factor.labels)
        cells = (cells[:, None, :, None] * size + factor.cells[:, None]).reshape(len(cells) * size, -1)
    return CayleyTable([f"({','.join(parts)})" for parts in product(*(factor.labels for factor in factors))], cells)


# Each family's table, and its order, which is checked before the table is made.
_FAMILIES: dict[str, tuple[Callable[[int], CayleyTable], Callable[[int], int]]] = {
    "Z": (cyclic, lambda n: n),
    "C": (cyclic, lambda n: n),
    "D": (dihedral, lambda n: 2 * n),
    "Q": (quaternion, lambda n: n),
    "S": (symmetric, lambda n: math.factorial(min(n, 20))),
    "A": (alternating, lambda n: math.factorial(min(n, 20)) // 2),
    "U": (units, lambda n: len(_coprime(n)) if n <= MAX_MODULUS else n),
}
# As pasted from a paper: ℤ₂², or Z_{97}.
_PLAIN = str.maketrans("ℤ₀₁₂₃₄₅₆₇₈₉⁰¹²³⁴⁵⁶⁷⁸⁹⊕", "Z01234567890123456789X")
_FACTOR = re.compile(r"([ZCDQSAU])[/_]?(?:([0-9]{1,9})Z?|\(([0-9]{1,9})\))(?:\^([1-9][0-9]?))?")


def named_group(name: str) -> CayleyTable:
    """Z97 (or Z/97, or C97), D4, Q8, S5, A5 or U15; a product such as Z2^3xS3; or generators, (1,2,3),(1,2)."""
    if len(name) > MAX_LENGTH:
        raise InputError(f"A group's name or generators may have up to {MAX_LENGTH:,} characters. Give fewer.")
    if re.match(r"\s*(Group|[\[<⟨]|\(\s*[0-9)])", name):
        return from_generators(name)
    factors = []
    plain = re.sub("[⁰¹²³⁴-⁹]+", r"^\g<0>", "".join(name.split())).translate(_PLAIN).upper()
    plain = re.sub(r"(?<=[_^])\{([0-9]+)\}(?![0-9])", r"\1", plain)
    if re.search(r"/[0-9]+\^", plain):
        raise InputError(f"{name[:40]!r} may be one cyclic group or a product. Write it like Z8, or like Z2^3.")
    for word in re.split("[X×]", plain):
        if not (match := _FACTOR.fullmatch(word)):
            raise InputError(
                f"{name[:40]!r} names no group. Write one like Z97, D4, Q8, S5, A5, U15 or Z2xS3, "
                "or generators like '(1,2,3), (1,2)'."
            )
        factors += [(*_FAMILIES[match[1]], int(match[2] or match[3]))] * int(match[4] or 1)
    total = 1
    for _, order, n in factors:
        check_order(order(n), name if len(factors) == 1 else f"a factor of {name}")
        check_order(total := total * order(n), name)
    tables = [build(n) for build, _, n in factors]
    return tables[0] if len(tables) == 1 else direct_product(tables)
