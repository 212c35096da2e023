"""Exact linear algebra on sparse vectors of Python integers, which cannot overflow."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from math import gcd, inf, lcm
from time import monotonic

from forge_apps.stoichiometry.formulas import Amount

Vector = dict[int, int]
"""The entries that are not zero, by index."""


class OutOfTime(Exception):
    """A search passed its deadline."""


def check_time(deadline: float) -> None:
    if monotonic() > deadline:
        raise OutOfTime


def primitive(vector: Vector) -> Vector:
    divisor = gcd(*vector.values())
    return vector if divisor < 2 else {index: value // divisor for index, value in vector.items()}


def to_integers(amounts: Mapping[int, Amount]) -> Vector:
    """The smallest positive multiple that is whole."""
    scale = lcm(*(value.denominator for value in amounts.values()))
    return primitive({index: int(value * scale) for index, value in amounts.items() if value})


def negated(vector: Vector) -> Vector:
    return {index: -value for index, value in vector.items()}


def dot(short: Mapping[int, int], long: Mapping[int, int]) -> int:
    return sum([value * long[index] for index, value in short.items() if index in long])


def size(vector: Vector) -> int:
    return sum(map(abs, vector.values()))


def cancel(vector: Vector, own: int, other: Vector, others: int) -> Vector:
    """A positive multiple of `vector` plus a multiple of `other`, in which `own` and `others` cancel."""
    divisor = gcd(own, others) * (1 if others > 0 else -1)
    scale, multiple = others // divisor, own // divisor
    result = vector.copy() if scale == 1 else {index: value * scale for index, value in vector.items()}
    for index, value in other.items():
        if entry := result.get(index, 0) - multiple * value:
            result[index] = entry
        else:
            del result[index]
    return primitive(result)


def null_space(constraints: Sequence[Vector], width: int, deadline: float = inf) -> dict[int, Vector]:
    """A basis of the vectors orthogonal to every constraint.

    Each is keyed by its free index, at which it is positive and the others are zero. The basis starts as the
    unit vectors and meets one constraint at a time: next always one that brings in the fewest new indices,
    which keeps the vectors being worked on few, and their entries small.
    """
    users = defaultdict(list)
    for number, constraint in enumerate(constraints):
        for index in constraint:
            users[index].append(number)
    new_indices = [len(constraint) for constraint in constraints]
    queue = sorted(zip(new_indices, count()))
    basis: dict[int, Vector] = {}
    while queue:
        expected, number = heapq.heappop(queue)
        if expected != new_indices[number]:
            continue
        check_time(deadline)
        constraint, new_indices[number] = constraints[number], -1
        for index in constraint.keys() & users.keys():
            basis[index] = {index: 1}
            for user in users.pop(index):
                if new_indices[user] > 0:
                    new_indices[user] -= 1
                    heapq.heappush(queue, (new_indices[user], user))
        products = {free: product for free, vector in basis.items() if (product := dot(constraint, vector))}
        if products:
            leaving = min(products, key=lambda free: (len(basis[free]), abs(products[free])))
            pivot, pivot_product = basis.pop(leaving), products.pop(leaving)
            for free, product in products.items():
                basis[free] = cancel(basis[free], product, pivot, pivot_product)
    unconstrained = set(range(width)).difference(*constraints)
    return dict(sorted((basis | {index: {index: 1} for index in unconstrained}).items()))


class Span:
    """The span of some vectors of a null space, known by the linear forms that vanish on it."""

    def __init__(self, basis: Mapping[int, Vector]) -> None:
        self.forms: list[Vector] = [{free: 1} for free in basis]

    def add(self, vector: Vector) -> bool:
        """Take in a vector, and say whether it is independent of those before."""
        products = [dot(form, vector) for form in self.forms]
        if not any(products):
            return False
        used = min((at for at, product in enumerate(products) if product), key=lambda at: len(self.forms[at]))
        pivot, pivot_product = self.forms.pop(used), products.pop(used)
        self.forms = [
            cancel(form, product, pivot, pivot_product) if product else form
            for form, product in zip(self.forms, products, strict=True)
        ]
        return True


def nonnegative_rays(basis: Mapping[int, Vector], known: Iterable[Vector] = (), deadline: float = inf) -> list[Vector]:
    """Extreme rays that, with the `known` vectors, span every non-negative vector of a null space."""
    tableau, span, rays = dict(basis), Span(basis), []
    for vector in known:
        span.add(vector)
    for vector in basis.values():
        if min(vector.values()) > 0 and span.add(vector):
            rays.append(vector)
    while span.forms:
        form = span.forms[-1]
        if ray := _ray_along(form, tableau, deadline) or _ray_along(negated(form), tableau, deadline):
            span.add(ray)
            rays.append(ray)
        else:
            span.forms.pop()  # It vanishes on every non-negative vector.
    return rays


def _ray_along(form: Vector, tableau: dict[int, Vector], deadline: float) -> Vector | None:
    """A non-negative vector on which `form` is positive, by the simplex method at the tip of the cone.

    The most negative entry is the quick choice of pivot. Bland's rule, which cannot cycle, takes over from it
    if a basis comes up twice.
    """
    seen: set[frozenset[int]] = set()
    by_bland = False
    while rising := [free for free, vector in tableau.items() if dot(form, vector) > 0]:
        check_time(deadline)
        by_bland = by_bland or frozenset(tableau) in seen
        seen.add(frozenset(tableau))
        leaving = min(rising) if by_bland else min(rising, key=lambda free: len(tableau[free]))
        vector = tableau[leaving]
        if not (negative := [index for index, value in vector.items() if value < 0]):
            return vector
        entering = min(negative) if by_bland else min(negative, key=vector.__getitem__)
        del tableau[leaving]
        for free, other in tableau.items():
            if entering in other:
                tableau[free] = cancel(other, other[entering], vector, vector[entering])
        tableau[entering] = negated(vector)
    return None
