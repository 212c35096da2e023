"""`predict` for a Hamiltonian run: a trajectory from each row of a table."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from forge.errors import InputError
from forge.progress import progress_bar
from forge.tables import read_table, write_table
from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.settings import RolloutSettings

STATES_AT_ONCE = 2**20
TRAJECTORIES_AT_ONCE = 4096


def predict_file(model: Dynamics, settings: RolloutSettings) -> list[str]:
    dt, steps = float(model.interval) if settings.dt is None else settings.dt, settings.steps
    if dt == 0:
        raise InputError("--dt cannot be 0. Give the time between output rows.")
    table = read_table(settings.input, model.columns)
    # With no header, a file of just the state's width can only be the state, in its order.
    by_order = not table.has_header and len(table.names) == len(model.columns)
    starts = table.numbers(table.names if by_order else model.columns)
    times = (np.arange(steps + 1) * dt).tolist()
    departures: list[tuple[int, int]] = []

    def rows() -> Iterator[list[Any]]:
        size = min(TRAJECTORIES_AT_ONCE, max(1, STATES_AT_ONCE // (steps + 1)))
        with progress_bar("rolling out", len(starts)) as show:
            for first in range(0, len(starts), size):
                paths = model.rollout(starts[first : first + size], dt, steps)
                for number, (path, outside) in enumerate(zip(paths, model.outside(paths), strict=True), first):
                    if outside.any():
                        departures.append((number, int(outside.argmax())))
                    yield from ([number, time, *state] for time, state in zip(times, path.tolist(), strict=True))
                    show(number + 1, "")

    write_table(settings.output, ["trajectory", "t", *model.columns], rows())
    lines = [f"Wrote {len(starts):,} trajectories of {steps:,} steps to {settings.output}."]
    lines += [
        f"Trajectory {number} leaves the training region at step {step}, and cannot be trusted from there."
        for number, step in departures[:10]
    ]
    return lines + ([f"So do {len(departures) - 10:,} more."] if len(departures) > 10 else [])
