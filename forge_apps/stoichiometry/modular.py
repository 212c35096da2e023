"""The null space by way of primes, for tangled networks in which elimination over the integers swells."""

from collections.abc import Iterator, Sequence
from itertools import count
from math import isqrt

import numpy as np

from forge_apps.stoichiometry.exact import Vector, check_time, dot, meeting_order, primitive


def modular_null_space(constraints: Sequence[Vector], width: int, deadline: float) -> dict[int, Vector]:
    """A basis in the form that `null_space` gives.

    Residues under more and more primes are joined until fractions can be read from them that meet every constraint
    exactly. A null space can only grow under a prime, so those vectors are then a whole basis.
    """
    order = list(meeting_order(constraints))
    unconstrained = {index: {index: 1} for index in set(range(width)).difference(*constraints)}
    free, joined, modulus = [-1], np.empty((0, width), object), 1
    for prime in _primes():
        own_free, residues = _eliminate(order, width, prime, deadline)
        if own_free != free:  # The first prime, or one that divides a pivot.
            free, joined, modulus = own_free, residues.astype(object), prime
        else:
            lift = (residues - (joined % prime).astype(np.int64)) % prime * pow(modulus, -1, prime) % prime
            joined, modulus = joined + lift.astype(object) * modulus, modulus * prime
        basis = {}
        for index, row in zip(free, joined, strict=True):
            check_time(deadline)
            if not (vector := _reconstructed(row.tolist(), modulus)) or any(dot(one, vector) for one in constraints):
                break
            basis[index] = vector
        else:
            return dict(sorted((basis | unconstrained).items()))
    raise AssertionError


def _primes() -> Iterator[int]:
    """Downwards from 2³¹, so that the product of two residues fits in 64 bits."""
    divisors = np.arange(2, isqrt(2**31) + 1)
    return (number for number in count(2**31 - 1, -2) if (number % divisors).all())


def _eliminate(
    order: Sequence[tuple[Vector, list[int]]], width: int, prime: int, deadline: float
) -> tuple[list[int], np.ndarray]:
    """The free indices, and for each its vector of residues."""
    basis, free = np.zeros((64, width), np.int64), list[int]()
    for constraint, new_indices in order:
        check_time(deadline)
        for index in new_indices:
            if len(free) == len(basis):
                basis = np.vstack([basis, basis])
            basis[len(free)] = 0
            basis[len(free), index] = 1
            free.append(index)
        active, values = basis[: len(free)], np.array([value % prime for value in constraint.values()], np.int64)
        products = (active[:, list(constraint)] * values % prime).sum(1) % prime
        if not len(touched := np.flatnonzero(products)):
            continue
        leaving, rest = touched[-1], touched[:-1]
        factors = products[rest, None] * pow(int(products[leaving]), -1, prime) % prime
        columns = np.flatnonzero(active[leaving])
        cells = np.ix_(rest, columns) if 4 * len(columns) < width else (rest, slice(None))
        updated = active[cells] - factors * active[leaving, cells[1]]
        active[cells] = updated - updated // prime * prime  # NumPy divides by a constant faster than it takes %.
        active[leaving], free[leaving] = active[-1], free[-1]
        free.pop()
    return free, basis[: len(free)]


def _reconstructed(residues: list[int], modulus: int) -> Vector | None:
    """The whole vector whose ratios have these residues, if one exists with entries small enough to be sure of."""
    bound, denominator = isqrt(modulus // 2), 1
    for residue in filter(None, residues):
        # Euclid's algorithm, stopped halfway, gives the fraction. Most entries need no new denominator.
        remainders, factors = (modulus, residue * denominator % modulus), (0, 1)
        while remainders[1] > bound:
            quotient = remainders[0] // remainders[1]
            remainders = remainders[1], remainders[0] - quotient * remainders[1]
            factors = factors[1], factors[0] - quotient * factors[1]
        if (denominator := denominator * abs(factors[1])) > bound:
            return None
    half = modulus // 2
    return primitive({at: (one * denominator + half) % modulus - half for at, one in enumerate(residues) if one})
