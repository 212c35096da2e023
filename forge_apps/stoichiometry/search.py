"""The exact batched search for the nearest integers.

At the relaxation's optimum, the cost of any solution is the relaxation's plus a surcharge for each species, none
of them negative. So the best solution is among the sets of unit moves whose surcharges add up to less than its
own. These sets are listed for all rows together, under an allowance that grows until it covers the best solution
found. The basic species are never moved: the laws give them, and a set is a solution if they come out whole.
"""

from typing import NamedTuple

import numpy as np

from forge_apps.stoichiometry.relaxation import Problem, relax

MAX_WORK = 8_000_000
"""Numbers worked out for one row before it counts as hard. A count, not a time, so that answers repeat."""
WORK_OF_A_PASS = 5000
MAX_ROUNDS = 60
NUMBERS_AT_ONCE = 300_000
GROWTH = 1.4
_WHOLE = 1e-6
_SLACK = 1e-11


class _Sets(NamedTuple):
    """Sets of moves of one size, in the order of their rows. A set is its parent's, and one more move.

    move: an index into the flattened [rows, moves] tables. A set takes its moves in their order there.
    repeats: how often the set has that move.
    surcharge: of the moves. spent: what they add to the distance itself.
    """

    row: np.ndarray
    move: np.ndarray
    repeats: np.ndarray
    surcharge: np.ndarray
    spent: np.ndarray
    basic: np.ndarray
    parent: np.ndarray

    def take(self, which: np.ndarray | slice) -> "_Sets":
        return _Sets(*(part[which] for part in self))


def nearest_steps(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The best steps [rows, species], and the rows for which they are proved so."""
    (rows, species), laws = problem.fraction.shape, len(problem.laws)
    steps, proved = np.zeros((rows, species)), np.zeros(rows, bool)
    chunk = max(1, NUMBERS_AT_ONCE // (species * (laws + 6)))
    for start in range(0, rows, chunk):
        part = slice(start, start + chunk)
        search = _Search(_with_slack(problem.rows(part)))
        proved[part] = search.run()
        steps[part] = search.best_steps[:, :species]
    return steps, proved


def _with_slack(problem: Problem) -> Problem:
    laws = len(problem.laws)
    rest = (problem.fraction, problem.lower, problem.upper, problem.weight, problem.tilt)
    zeros = np.zeros((len(problem.needed), laws))
    return Problem(np.hstack([problem.laws, np.eye(laws)]), problem.needed, *(np.hstack([one, zeros]) for one in rest))


class _Search:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.vertex = problem, relax(problem)
        vertex, (rows, species) = self.vertex, problem.fraction.shape
        is_basic = np.zeros((rows, species), bool)
        np.put_along_axis(is_basic, vertex.basis, True, 1)
        # Costs are straight between integers, which gives the relaxation's own cost.
        below = np.floor(vertex.steps)
        self.at_vertex = problem.cost(below) + (vertex.steps - below) * (problem.cost(below + 1) - problem.cost(below))
        unconstrained = np.minimum(problem.cost(0 * below), problem.cost(np.minimum(problem.upper, 1)))
        self.spendable = (self.at_vertex - unconstrained).sum(1)
        self.best, self.best_steps = np.full(rows, np.inf), np.zeros((rows, species))
        self.work = np.where(vertex.solved, 0, np.inf)

        row, column = np.arange(rows)[:, None], np.tile(np.arange(species), 2)
        direction = np.repeat([1.0, -1.0], species)
        start = vertex.steps[:, column]
        surcharge, spent = self._step(row, column, start, start + direction)
        surcharge[is_basic[:, column] | ~vertex.solved[:, None]] = np.inf
        order = surcharge.argsort(1, kind="stable")
        self.surcharges = np.take_along_axis(surcharge, order, 1)
        self.spent = np.take_along_axis(spent, order, 1).ravel()
        self.species, self.direction = column[order].ravel(), direction[order].ravel()
        self.shift = -vertex.tableau[row, :, column[order]].reshape(len(self.species), -1) * self.direction[:, None]

    def _step(
        self, row: np.ndarray, species: np.ndarray, start: np.ndarray, end: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The surcharge for taking species from `start` to `end`, and what that adds to the distance."""
        change = self._cost(row, species, end) - self._cost(row, species, start, bounded=False)
        return np.maximum(change - self.vertex.price[row, species] * (end - start), 0), np.maximum(change, 0)

    def _cost(self, row: np.ndarray, species: np.ndarray, steps: np.ndarray, bounded: bool = True) -> np.ndarray:
        problem, at = self.problem, row * self.problem.fraction.shape[1] + species
        cost = problem.weight.take(at) * np.abs(steps - problem.fraction.take(at)) + problem.tilt.take(at) * steps
        if bounded:
            cost[(steps < problem.lower.take(at)) | (steps > problem.upper.take(at))] = np.inf
        return cost

    def run(self) -> np.ndarray:
        (rows, moves), vertex = self.surcharges.shape, self.vertex
        row, zeros = np.arange(rows), np.zeros(rows)
        basic = np.take_along_axis(vertex.steps, vertex.basis, 1)
        empty = _Sets(row, row * moves, zeros, zeros, zeros, basic, row)
        self._score([empty.take(vertex.solved)])
        typical = self.problem.weight.max(1)
        self.allowance = np.clip(self.surcharges[:, min(3, moves - 1)], typical / 100, typical / 4)
        proved = self.best <= _SLACK
        for _ in range(MAX_ROUNDS):
            if not (open_rows := ~proved & (self.work <= MAX_WORK)).any():
                break
            self._grow([empty.take(open_rows)])
            proved |= open_rows & (self.best <= self.allowance) & (self.work <= MAX_WORK)
            self.allowance = np.minimum(self.allowance * GROWTH, self.best)
        return proved

    def _grow(self, first: list[_Sets]) -> None:
        """Try every set that extends these. A lineage is a list of ever larger sets."""
        lineages = [first]
        while lineages:
            lineage = lineages.pop()
            sets = lineage[-1]
            limit = np.minimum(self.allowance, self.best) + _SLACK
            children = self._affordable(sets, limit)
            numbers = children * (sets.basic.shape[1] + len(sets))
            if numbers.sum() > 4 * NUMBERS_AT_ONCE and sets.row[0] != sets.row[-1]:
                # A row stays in one half, so its search is the same in any batch.
                middle = np.searchsorted(sets.row, (sets.row[0] + sets.row[-1]) // 2, side="right")
                lineages += [[*lineage[:-1], sets.take(half)] for half in (slice(middle), slice(middle, None))]
                continue
            work = np.bincount(sets.row, numbers, len(self.work))
            self.work += work + WORK_OF_A_PASS * (work > 0)
            children[self.work[sets.row] > MAX_WORK] = 0
            larger = self._extended(sets, children, limit)
            if len(larger.row):
                self._score([*lineage, larger])
                lineages.append([*lineage, larger])

    def _affordable(self, sets: _Sets, limit: np.ndarray) -> np.ndarray:
        """How many moves, from its last one on, each set can pay for. This is a bisection for all sets at once."""
        moves, left = self.surcharges.shape[1], limit[sets.row] - sets.surcharge
        end = sets.row * moves
        last = end + moves - 1
        for power in reversed(range(moves.bit_length())):
            end += (self.surcharges.take(np.minimum(end + (2**power - 1), last)) <= left) * 2**power
        return np.maximum(end - sets.move, 0)

    def _extended(self, sets: _Sets, children: np.ndarray, limit: np.ndarray) -> _Sets:
        parent = np.repeat(np.arange(len(children)), children)
        firsts = children.cumsum() - children
        move = np.arange(len(parent)) + (sets.move - firsts)[parent]
        row, surcharge, spent = sets.row[parent], self.surcharges.take(move), self.spent[move]
        repeats = np.ones(len(parent))
        # A set's first child has its last move once more, and a further step may cost more than the first.
        again = firsts[children > 0]
        repeats[again] += sets.repeats[children > 0]
        species, direction = self.species[move[again]], self.direction[move[again]]
        end = self.vertex.steps[row[again], species] + direction * repeats[again]
        surcharge[again], spent[again] = self._step(row[again], species, end - direction, end)
        surcharge += sets.surcharge[parent]
        spent += sets.spent[parent]
        # Moves between isomers can be free of surcharge without end, but they still add to the distance.
        kept = np.flatnonzero((surcharge <= limit[row]) & (spent <= (limit + self.spendable + 1e-9)[row]))
        parent, move = parent[kept], move[kept]
        basic = sets.basic.take(parent, 0) + self.shift.take(move, 0)
        return _Sets(row[kept], move, repeats[kept], surcharge[kept], spent[kept], basic, parent)

    def _score(self, lineage: list[_Sets]) -> None:
        """Keep, for each row, the best of the newest sets if it beats the best so far."""
        sets, vertex = lineage[-1], self.vertex
        whole = sets.basic.round()
        found = np.flatnonzero(np.abs(sets.basic - whole) @ np.ones(whole.shape[1]) < _WHOLE)
        row, whole = sets.row[found], whole[found]
        at, basis = row[:, None], vertex.basis[row]
        extra = self._cost(at, basis, whole) - self.at_vertex[at, basis]
        total = sets.surcharge[found] + (extra - vertex.price[at, basis] * (whole - vertex.steps[at, basis])).sum(1)
        better = np.flatnonzero(total < self.best[row] - _SLACK)
        better = better[np.lexsort((total[better], row[better]))]
        better = better[np.diff(row[better], prepend=-1) != 0]
        row, chosen = row[better], found[better]
        self.best[row], self.best_steps[row] = total[better], vertex.steps[row].round()
        self.best_steps[row[:, None], basis[better]] = whole[better]
        for sets in lineage[:0:-1]:
            move = sets.move[chosen]
            self.best_steps[row, self.species[move]] += self.direction[move]
            chosen = sets.parent[chosen]
