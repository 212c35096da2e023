"""The outside tools. stoichiometry.py runs this under their own Python, and exchanges JSON with it."""

import json
import math
import signal
import sys
import time
from functools import partial
from importlib.metadata import version
from typing import Any

PATIENCE = 2


def nearest(row: list[float], laws: list[list[int]], solver: str, chords: bool) -> float:
    """The distance to the nearest balanced integers, by the paper's MILP. `chords` adds the cut that forge's has."""
    import pulp

    program = pulp.LpProblem("nearest", pulp.LpMinimize)
    whole = [program.add_variable(f"x{at}", cat="Integer") for at in range(len(row))]
    gaps = [program.add_variable(f"d{at}", 0) for at in range(len(row))]
    program += pulp.lpSum(gaps)
    for x, gap, value in zip(whole, gaps, row, strict=True):
        program += gap >= x - value
        program += gap >= value - x
        if chords:
            program += gap >= value % 1 + (1 - 2 * (value % 1)) * (x - math.floor(value))
    for law in laws:
        program += pulp.lpDot(law, whole) == 0
    program.solve({"CBC": pulp.PULP_CBC_CMD, "HiGHS": pulp.HiGHS}[solver](msg=False, gapRel=0))
    return sum(abs(round(x.value()) - value) for x, value in zip(whole, row, strict=True))


def project(rows: list[list[float]], **options: Any) -> dict[str, Any]:
    nearest([0.0] * len(rows[0]), **options)  # Imports are not timed.
    started = time.perf_counter()
    distances = [nearest(row, **options) for row in rows]
    return {"seconds": time.perf_counter() - started, "distances": distances, "version": version("pulp")}


def balance(equations: list[str]) -> dict[str, Any]:
    """The seconds for each equation, or None where chempy fails or has no answer after `PATIENCE` seconds."""
    import pulp
    from chempy import balance_stoichiometry

    # An alarm stops chempy's own code, and a limit stops the solver that it runs as another process.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    pulp.PULP_CBC_CMD = partial(pulp.PULP_CBC_CMD, timeLimit=PATIENCE)

    def timed(equation: str) -> float | None:
        started = time.perf_counter()
        try:
            signal.alarm(PATIENCE)
            balance_stoichiometry(*(side.split("+") for side in equation.split("=")), underdetermined=None)
        except (Exception, KeyboardInterrupt):
            return None
        finally:
            signal.alarm(0)
        return time.perf_counter() - started

    timed("CH4+O2=CO+CO2+H2O")
    return {"seconds": list(map(timed, equations)), "version": version("chempy")}


def models() -> str:
    """The folder of the SBML models that come with COBRApy."""
    from importlib.metadata import distribution

    return str(distribution("cobra").locate_file("cobra/data"))


if __name__ == "__main__":
    job = json.load(sys.stdin)
    print(json.dumps({"project": project, "balance": balance, "models": models}[sys.argv[1]](**job)))
