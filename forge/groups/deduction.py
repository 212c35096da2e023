"""Exact deduction: the cells that the known ones force, if the table is a group."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from forge.groups.certificate import certify
from forge.groups.table import UNKNOWN, CayleyTable, Join, listed

MAX_PAIRS = 2**20
_OTHER_ROLES = ((1, 2), (0, 2), (0, 1))


@dataclass(frozen=True)
class Deduction:
    """
    complete: exactly one group has the known cells, and it is `cells`.
    stalled: the rules gave `cells` and no more. One group, several or none may fit.
    contradiction: no group has the known cells.
    """

    status: Literal["complete", "stalled", "contradiction"]
    cells: np.ndarray


class _ContradictionError(Exception):
    pass


class _Facts:
    """Products ab = r, looked up by any two of the three: `tables` holds a by (b, r), b by (a, r), r by (a, b)."""

    def __init__(self, cells: np.ndarray) -> None:
        self.order = len(cells)
        self.tables = [np.full(cells.shape, UNKNOWN, dtype=np.int16) for _ in range(3)]
        self.add(*listed(cells))

    def add(self, *columns: np.ndarray) -> None:
        """Record those products of which all three elements are known."""
        whole = np.flatnonzero((columns[0] | columns[1] | columns[2]) >= 0)
        products = [column[whole] for column in columns]
        for table, values, (i, j) in zip(self.tables, products, _OTHER_ROLES, strict=True):
            places = products[i], products[j]
            before = table[places]
            table[places] = values
            if ((before != UNKNOWN) & (before != values)).any() or (table[places] != values).any():
                raise _ContradictionError

    def associate(self, generator: np.random.Generator) -> None:
        """Of ab = r, bc = s, rc = t and as = t, any three give the fourth."""
        _, right_of, product = self.tables
        left, right, result = listed(product)
        i, j = Join(right, left, self.order).pairs(MAX_PAIRS, generator)
        a, r, c, s = left[i], result[i], right[j], result[j]
        self.add(a, s, product[r, c])
        self.add(r, c, product[a, s])
        i, j = Join(result, result, self.order).pairs(MAX_PAIRS, generator)
        a, s, r, c = left[i], right[i], left[j], right[j]
        self.add(right_of[a, r], c, s)
        self.add(a, self.tables[0][c, s], r)

    def use_identity(self) -> None:
        """ae = a or ea = a makes e the identity, and then ab = e gives ba = e."""
        elements, product = np.arange(self.order, dtype=np.int16), self.tables[2]
        if (e := max(table.diagonal().max() for table in self.tables[:2])) != UNKNOWN:
            self.add(elements, np.full_like(elements, e), elements)
            self.add(np.full_like(elements, e), elements, elements)
            left, right = np.nonzero(product == e)
            self.add(right, left, np.full_like(left, e))

    def cancel(self) -> None:
        """Each element stands once in each row and column, which may leave one value, or one place, free."""
        by_br, by_ar, by_ab = (table == UNKNOWN for table in self.tables)
        roles = ((by_br, by_ab.T, by_ar.T), (by_ar, by_ab, by_br.T), (by_ab, by_ar, by_br))
        for role, (unknown, first, second) in enumerate(roles):
            if first.sum(1).min() + second.sum(1).min() > self.order + 1:
                continue
            free = first.astype(np.float32) @ second.T.astype(np.float32)
            if (unknown & (free == 0)).any():
                raise _ContradictionError
            columns = list(np.nonzero(unknown & (free == 1)))
            columns.insert(role, (first[columns[0]] & second[columns[1]]).argmax(1))
            self.add(*columns)


def _compose_rows(cells: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """The row of ab is the row of a after the row of b. In a well-filled table this is the quickest rule."""
    left, right, result = listed(cells)
    factors = Join(np.arange(len(cells)), result, len(cells))
    # An unknown index, -1, reads the extra column, and so gives an unknown cell.
    padded = np.pad(cells, ((0, 0), (0, 1)), constant_values=UNKNOWN)
    rows, missing = factors.matched, cells.size
    while len(rows):
        chosen = factors.partners(rows, generator)
        for r, a, b in zip(rows.tolist(), left[chosen].tolist(), right[chosen].tolist(), strict=True):
            np.copyto(padded[r], padded[a].take(padded[b]), where=padded[r] == UNKNOWN)
        gaps = np.count_nonzero(padded[rows] == UNKNOWN, axis=1) - 1
        if gaps.sum() > 0.999 * missing:
            break
        rows, missing = rows[gaps > 0], gaps.sum()
    return np.ascontiguousarray(padded[:, :-1])


def deduce(table: CayleyTable) -> Deduction:
    """Close the known cells under associativity, the identity and cancellation.

    The rules are sound. A large table has too many pairs of cells to try them all, so they are sampled.
    """
    cells, generator, before = table.cells, np.random.default_rng(0), 0
    try:
        while before < (known := int(np.count_nonzero(cells != UNKNOWN))) < cells.size:
            before = known
            if known**2 / len(cells) > MAX_PAIRS:
                cells = _compose_rows(cells, generator)
                if (cells != UNKNOWN).all():
                    break
            facts = _Facts(cells)
            facts.use_identity()
            facts.associate(generator)
            facts.cancel()
            cells = facts.tables[2]
    except _ContradictionError:
        return Deduction("contradiction", table.cells)
    if (cells == UNKNOWN).any():
        return Deduction("stalled", cells)
    return (
        Deduction("complete", cells)
        if certify(cells, table.labels).is_group
        else Deduction("contradiction", table.cells)
    )
