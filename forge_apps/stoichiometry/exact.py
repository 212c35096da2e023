"""Exact linear algebra on sparse vectors of Python integers, which cannot overflow."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from math import gcd, inf, lcm
from time import monotonic

from forge_apps.stoichiometry.formulas import Amount

Vector = dict[int, int]
"""The entries that are not zero, by index."""
MAX_WORK = 5_000_000
"""Words of arithmetic after which elimination starts again under primes, where numbers do not grow."""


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
    _subtract(result, multiple, other)
    return primitive(result)


def _subtract(vector: Vector, multiple: int, other: Vector) -> None:
    for index, value in other.items():
        if entry := vector.get(index, 0) - multiple * value:
            vector[index] = entry
        else:
            vector.pop(index, None)


def is_whole_combination(target: Vector, vectors: Iterable[Vector], deadline: float = inf) -> bool:
    """Whether whole multiples of the vectors add up to `target`. Euclid's algorithm brings them to echelon form."""
    echelon: dict[int, Vector] = {}
    for vector in map(dict, sorted(vectors, key=size)):
        while vector and (pivot := echelon.setdefault(lead := min(vector), vector)) is not vector:
            check_time(deadline)
            _subtract(vector, vector[lead] // pivot[lead], pivot)
            if lead in vector:
                echelon[lead], vector = vector, pivot
    rest = dict(target)
    for lead, pivot in sorted(echelon.items()):
        _subtract(rest, rest.get(lead, 0) // pivot[lead], pivot)
    return not rest


def meeting_order(constraints: Sequence[Vector]) -> Iterator[tuple[Vector, list[int]]]:
    """Each constraint with the indices that it is the first to have. Next is always one that has the fewest."""
    users = defaultdict(list)
    for number, constraint in enumerate(constraints):
        for index in constraint:
            users[index].append(number)
    unmet = [len(constraint) for constraint in constraints]
    queue = sorted(zip(unmet, count()))
    while queue:
        expected, number = heapq.heappop(queue)
        if expected != unmet[number]:
            continue
        unmet[number] = -1
        new_indices = [index for index in constraints[number] if index in users]
        for user in (user for index in new_indices for user in users.pop(index)):
            if unmet[user] > 0:
                unmet[user] -= 1
                heapq.heappush(queue, (unmet[user], user))
        yield constraints[number], new_indices


def null_space(constraints: Sequence[Vector], width: int, deadline: float = inf) -> dict[int, Vector]:
    """A basis of the vectors orthogonal to every constraint.

    Each is keyed by its free index, at which it is positive and the others are zero. The basis starts as the unit
    vectors and meets one constraint at a time, in an order that keeps the vectors being worked on few.
    """
    basis: dict[int, Vector] = {}
    work = 0
    for constraint, new_indices in meeting_order(constraints):
        check_time(deadline)
        basis |= {index: {index: 1} for index in new_indices}
        products = {free: product for free, vector in basis.items() if (product := dot(constraint, vector))}
        if products:
            leaving = min(products, key=lambda free: (len(basis[free]), abs(products[free])))
            pivot, pivot_product = basis.pop(leaving), products.pop(leaving)
            for free, product in products.items():
                basis[free] = cancel(basis[free], product, pivot, pivot_product)
                work += len(basis[free]) * (1 + product.bit_length() // 32)
        if work > MAX_WORK:
            from forge_apps.stoichiometry.modular import modular_null_space

            return modular_null_space(constraints, width, deadline)
    unconstrained = set(range(width)).difference(*constraints)
    return dict(sorted((basis | {index: {index: 1} for index in unconstrained}).items()))


class Span:
    """The span of some vectors of a null space, known by the linear forms that vanish on it."""

    def __init__(self, basis: Mapping[int, Vector], vectors: Iterable[Vector] = ()) -> None:
        self.forms: list[Vector] = [{free: 1} for free in basis]
        for vector in vectors:
            self.add(vector)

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


def nonnegative_rays(
    basis: Mapping[int, Vector], known: Iterable[Vector] = (), deadline: float = inf
) -> Iterator[Vector]:
    """Extreme rays that, with the `known` vectors, span every non-negative vector of a null space."""
    tableau, span = dict(basis), Span(basis, known)
    for vector in basis.values():
        if min(vector.values()) > 0 and span.add(vector):
            yield vector
    while span.forms:
        form = span.forms[-1]
        if ray := ray_along(form, tableau, deadline) or ray_along(negated(form), tableau, deadline):
            span.add(ray)
            yield ray
        else:
            span.forms.pop()  # It vanishes on every non-negative vector.


def ray_along(form: Vector, tableau: dict[int, Vector], deadline: float) -> Vector | None:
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
