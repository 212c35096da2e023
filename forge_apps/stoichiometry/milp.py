"""The paper's projection of one row: a mixed-integer linear program, through PuLP and HiGHS."""

from contextlib import suppress
from time import monotonic
from typing import Any, Literal

import numpy as np

from forge_apps.stoichiometry.exact import OutOfTime, Vector, is_whole_combination
from forge_apps.stoichiometry.relaxation import Problem

Ending = Literal["optimal", "infeasible", "out of time", "too large"]

MAX_NUMBER = 10**9
"""With numbers far above this, HiGHS calls answers optimal that are not, and solvable programs infeasible."""


def _program(problem: Problem) -> tuple[Any, list[Any]]:
    """The program of a problem's first row, and its integer variables.

    The paper bounds each distance by its two sides. The line between the two nearest integers is added, which
    no integer lies below: the optimum is the same, and the solver reaches it sooner.
    """
    import pulp

    program, steps, distances = pulp.LpProblem("projection", pulp.LpMinimize), [], []
    rows = (problem.fraction, problem.lower, problem.upper, problem.weight)
    for index, (fraction, lower, upper, weight) in enumerate(zip(*(part[0].tolist() for part in rows), strict=True)):
        # An answer that is best without a far bound, and passes the caller's check of it, is best with it.
        bounds = [bound if abs(bound) <= MAX_NUMBER else None for bound in (lower, upper)]
        # Named by index, because PuLP would give O2+ and O2- one name.
        step = program.add_variable(f"z{index}", *bounds, cat="Integer")
        distance = program.add_variable(f"d{index}", 0)
        program += distance >= step - fraction
        program += distance >= fraction - step
        if fraction:
            program += distance >= fraction + (1 - 2 * fraction) * step
        steps.append(step)
        distances.append(weight * distance)
    program += pulp.lpSum(distances)
    for law, needed in zip(problem.laws, problem.needed[0].tolist(), strict=True):
        program += pulp.lpSum(float(law[index]) * steps[index] for index in np.flatnonzero(law)) == needed
    return program, steps


def _sparse(numbers: np.ndarray) -> Vector:
    return {int(index): int(numbers[index]) for index in np.flatnonzero(numbers)}


def solve_row(problem: Problem, seconds: float) -> tuple[np.ndarray | None, Ending]:
    """The best steps that the solver found, which the caller must check, and how it ended."""
    import highspy
    import pulp

    # Branching alone would never end on a row such as 2x + 4y = 1.
    with suppress(OutOfTime):
        movable = map(_sparse, problem.laws.T[problem.lower[0] < problem.upper[0]])
        if not is_whole_combination(_sparse(problem.needed[0]), movable, monotonic() + seconds / 10):
            return None, "infeasible"
    if max(np.abs(problem.laws).max(), np.abs(problem.needed).max()) > MAX_NUMBER:
        return None, "too large"
    program, steps = _program(problem)
    # HiGHS's presolve can lose the optimum once coefficients pass 1e4, and crash the process once they pass 1e7.
    program.solve(pulp.HiGHS(msg=False, timeLimit=seconds, gapRel=0, gapAbs=0, presolve="off"))
    # PuLP calls a search that was cut short optimal, so HiGHS itself is asked.
    statuses = highspy.HighsModelStatus
    status = program.solverModel.getModelStatus()
    if status in (statuses.kInfeasible, statuses.kUnboundedOrInfeasible):
        return None, "infeasible"
    values = np.array([step.value() for step in steps], dtype=float).round()
    return values if np.isfinite(values).all() else None, "optimal" if status == statuses.kOptimal else "out of time"
