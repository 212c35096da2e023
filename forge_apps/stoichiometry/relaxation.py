"""The projection without its demand for integers, solved for many rows at once by the dual simplex method."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

TOLERANCE = 1e-7


@dataclass(frozen=True)
class Problem:
    """For each row, whole steps z [species] with `laws` z = `needed`, between `lower` and `upper`.

    z counts from the integer below the value, which lies `fraction` above it. A step's cost is
    `weight` |z − `fraction`| + `tilt` z. All but `laws` have the row as their first axis.
    """

    laws: np.ndarray
    needed: np.ndarray
    fraction: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    weight: np.ndarray
    tilt: np.ndarray

    def rows(self, which: np.ndarray | slice) -> Self:
        return type(self)(self.laws, *(getattr(self, field.name)[which] for field in fields(self)[1:]))

    def cost(self, steps: np.ndarray) -> np.ndarray:
        return self.weight * np.abs(steps - self.fraction) + self.tilt * steps


class Vertex(NamedTuple):
    """
    solved: [rows]; false where there is no solution, or none was reached.
    steps: [rows, species]; whole, except in the basic species.
    basis: [rows, laws], the basic species.
    tableau: [rows, laws, species], by how much each basic species falls as another rises by 1.
    price: [rows, species], the worth of one step under the optimal multipliers of the laws.
    """

    solved: np.ndarray
    steps: np.ndarray
    basis: np.ndarray
    tableau: np.ndarray
    price: np.ndarray


def relax(problem: Problem) -> Vertex:
    """The laws must end in an identity matrix, of slack species that are held at 0: the first basis.

    Between integers the cost is taken as a straight line. So each species has three linear pieces (below 0, from
    0 to 1, and above 1), and at the optimum no more species are fractional than there are laws.
    """
    (rows, species), laws = problem.fraction.shape, len(problem.laws)
    weight, tilt = problem.weight, problem.tilt
    slope = np.stack([tilt - weight, tilt + weight * (1 - 2 * problem.fraction), tilt + weight], axis=1)
    edges = np.stack([problem.lower, 0 * weight, np.minimum(problem.upper, 1), problem.upper], axis=1)
    steps = np.where(slope[:, 1] < 0, edges[:, 2], 0.0)
    steps[:, -laws:] = problem.needed - steps @ problem.laws.T
    basis = np.tile(np.arange(species - laws, species), (rows, 1))
    piece = np.ones((rows, laws), dtype=np.intp)
    vertex = Vertex(np.zeros(rows, bool), steps, basis, np.tile(problem.laws, (rows, 1, 1)), np.zeros((rows, species)))
    active = np.arange(rows)
    for _ in range(50 + 20 * laws):
        at = active[:, None]
        values = steps[at, basis[active]]
        within = np.clip(values, edges[at, piece[active], basis[active]], edges[at, piece[active] + 1, basis[active]])
        law = np.abs(within - values).argmax(1)
        target = np.take_along_axis(within, law[:, None], 1)[:, 0]
        unmet = np.abs(within - values).max(1) > TOLERANCE
        vertex.solved[active[~unmet]] = True
        if not unmet.any():
            break
        active = _pivot(vertex, piece, slope, edges, active[unmet], law[unmet], target[unmet])
    return vertex


def _pivot(
    vertex: Vertex,
    piece: np.ndarray,
    slope: np.ndarray,
    edges: np.ndarray,
    active: np.ndarray,
    law: np.ndarray,
    target: np.ndarray,
) -> np.ndarray:
    """Bring one basic species of each row to `target`, with the cheapest pieces. Returns the rows that could."""
    each = np.arange(len(active))
    steps, basis, tableau, edge = vertex.steps[active], vertex.basis[active], vertex.tableau[active], edges[active]
    leaving, row = basis[each, law], tableau[each, law]
    excess = steps[each, leaving] - target
    steps[each, leaving] = target
    effect = np.where(np.abs(row) > 1e-9, row, 0.0) * np.sign(excess)[:, None]
    here = np.clip(steps[:, None], edge[:, :-1], edge[:, 1:])
    room = np.where(effect[:, None] > 0, edge[:, 1:], edge[:, :-1]) - here
    with np.errstate(divide="ignore", invalid="ignore"):
        capacity = np.where(effect[:, None] != 0, room * effect[:, None], 0.0).reshape(len(active), -1)
        ratio = ((slope[active] - vertex.price[active][:, None]) / effect[:, None]).reshape(len(active), -1)
    # A species at a whole number has two pieces of one slope, and the nearer must come first.
    order = np.where(capacity > 0, ratio + 1e-13 * np.isinf(capacity), np.inf).argsort(1)
    enough = np.take_along_axis(capacity, order, 1).cumsum(1) >= np.abs(excess)[:, None] - TOLERANCE / 2
    used = enough.argmax(1)
    entering_piece, entering = np.divmod(order[each, used], steps.shape[1])
    crossed = np.zeros(order.shape, bool)
    np.put_along_axis(crossed, order, np.arange(order.shape[1]) < used[:, None], 1)
    possible = enough[:, -1]
    move = np.where(crossed.reshape(room.shape), room, 0.0).sum(1)
    column = np.where(possible[:, None], tableau[each, :, entering], 1.0)
    # The leaving species now moves as any other does, so its own line of the tableau holds what is left to do.
    basic = np.take_along_axis(steps, basis, 1)
    basic[each, law] = excess
    basic -= np.einsum("rls,rs->rl", tableau, move)
    last = basic[each, law] / column[each, law]
    basic -= last[:, None] * column
    steps += move
    basic[each, law] = steps[each, entering] + last
    basis[each, law] = entering
    np.put_along_axis(steps, basis, basic, 1)
    vertex.price[active] += np.where(possible, ratio[each, order[each, used]], 0.0)[:, None] * effect
    row = row / column[each, law][:, None]
    tableau -= column[:, :, None] * row[:, None]
    tableau[each, law] = row
    vertex.steps[active], vertex.basis[active], vertex.tableau[active] = steps, basis, tableau
    piece[active, law] = entering_piece
    return active[possible]
