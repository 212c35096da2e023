"""What a table's known cells say of the axioms, by counting alone. It fills in no cell."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from forge.groups.table import UNKNOWN, Join, listed

MAX_PAIRS = 2**18
# A coincidence less likely than e to the minus this, about one in a thousand, is not believed.
SURPRISE = 7.0


@dataclass(frozen=True)
class Evidence:
    """
    triples: the (a, b, c) for which ab, bc, (ab)c and a(bc) are all known; `violations` are not associative.
    repeats: how often a result stands again in its row or its column.
    mirrored: the pairs of different elements for which both ab and ba are known; `commuting` have them equal.
    """

    order: int
    known: int
    triples: int
    violations: int
    repeats: int
    mirrored: int
    commuting: int

    @classmethod
    def of(cls, cells: np.ndarray) -> "Evidence":
        order, (left, right, result) = len(cells), listed(cells)
        i, j = Join(right, left, order).pairs(MAX_PAIRS, np.random.default_rng(0))
        first, second = cells[result[i], right[j]], cells[left[i], result[j]]
        both = (first != UNKNOWN) & (second != UNKNOWN)
        repeats = sum(int((np.diff(np.sort(side * np.int32(order) + result)) == 0).sum()) for side in (left, right))
        mirrors = np.where(left < right, cells[right, left], UNKNOWN)
        counts = both, both & (first != second), repeats, mirrors != UNKNOWN, mirrors == result
        return cls(order, len(left), *(int(np.sum(count)) for count in counts))

    @property
    def commutes(self) -> bool:
        """At most 5/8 of the pairs commute in a group that is not abelian."""
        return self.mirrored == self.commuting > SURPRISE / math.log(8 / 5)

    @property
    def _density(self) -> float:
        return self.known / self.order**2

    def _slips_behind(self, violations: float) -> float:
        """How many wrong cells in a group's table would spoil so many triples, each of which has four cells."""
        return self.known * (1 - (1 - violations / max(self.triples, 1)) ** 0.25)

    @property
    def kind(self) -> Literal["group", "flawed", "semigroup", "other"]:
        """Nothing speaks against a `group`. A `flawed` one has faults that wrong cells would explain.

        Wrong cells cause both repeats and violations, so many of one without the other rule them out.
        """
        if not self.violations:
            if not self.repeats:
                return "group"
            return "semigroup" if 2 * self.repeats * self.triples / self.known > SURPRISE else "flawed"
        slips = max(1, self._slips_behind(max(0, self.violations - 2 * self.violations**0.5)))
        latin = not self.repeats and (1 - self._density) ** (2 * slips) < math.exp(-SURPRISE)
        near_chance = self.triples - self.violations + 2 < (0.1 + 1 / self.order) * self.triples
        return "other" if latin or near_chance else "flawed"

    @property
    def most_slips(self) -> float:
        """The most wrong cells that there may be, since each leaves signs.

        A rival group can share three quarters of the true one's cells, but its "slips" have left none.
        """
        if self.kind in ("semigroup", "other"):
            return 0
        signs_of_one = 2 * self._density + 4 * self.triples / self.known
        expected = max(self.repeats / (2 * self._density), self._slips_behind(self.violations))
        return 1.5 * expected + SURPRISE / signs_of_one

    def excuses(self, known: np.ndarray, results: np.ndarray) -> bool:
        """Whether the `known` cells, as `listed` gives them, differ from a group's `results` only by random slips."""
        left, right, given = known
        wrong = results != given
        if not (slips := int(wrong.sum())):
            return True
        if slips > self.most_slips:
            return False
        # A group with two elements exchanged is wrong about nearly all of their cells.
        votes = sum(np.bincount(role, np.where(wrong, -1, 1), self.order) for role in (left, right, results))
        # Naming the group and its slips must be shorter than listing the cells that it gets right.
        naming = math.lgamma(self.order + 1) + slips * math.log(math.e * self.known / slips)
        return bool(np.min(votes) >= 0) and (self.known - slips) * math.log(self.order) > naming + 1
