"""`predict` for a Hamiltonian run: a trajectory from each row of a table."""

from collections.abc import Iterator, Sequence

import numpy as np

from forge.errors import InputError
from forge.large_tables import write_columns
from forge.progress import progress_bar
from forge.tables import Table, read_table
from forge.words import counted
from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.settings import RolloutSettings

NUMBERS_AT_ONCE = 2**22
TRAJECTORIES_AT_ONCE = 4096


def output_header(columns: Sequence[str]) -> list[str]:
    """`trajectory` and `t` before the columns. Each gives way to a column that has its name already."""
    taken = {name.casefold() for name in columns}
    return [*(name + "_" * (name in taken) for name in ("trajectory", "t")), *columns]


def _per_body(model: Dynamics) -> list[str]:
    """The columns of a file that has a row for each body."""
    prefix, share = len(model.layout.bodies[0]) + 1, len(model.columns) // 2 // len(model.layout.bodies)
    return [name[prefix:] for half in (0, len(model.columns) // 2) for name in model.columns[half : half + share]]


def _starts_by_body(model: Dynamics, table: Table, body: str) -> np.ndarray:
    """Each body's first row makes the first start, its second row the second, and so on."""
    labels, bodies = np.array(table.text(body)), model.layout.bodies
    rows = [np.flatnonzero(labels == name) for name in bodies]
    if {len(own) * len(bodies) for own in rows} != {len(labels)}:
        raise InputError(f"{table.path}: each start needs one row for each of the bodies {', '.join(bodies)}.")
    values = table.numbers(_per_body(model))[np.array(rows).T]
    return np.concatenate([half.reshape(len(values), -1) for half in np.split(values, 2, axis=2)], axis=1)


def predict_file(model: Dynamics, settings: RolloutSettings) -> list[str]:
    dt, steps = model.layout.interval if settings.dt is None else settings.dt, settings.steps
    if dt == 0:
        raise InputError("--dt cannot be 0. Give the time between output rows.")
    table, body = read_table(settings.input, model.columns), model.layout.body_column
    if body and table.find(body) is not None and table.find(model.columns[0]) is None:
        starts, header = _starts_by_body(model, table, body), output_header([body, *_per_body(model)])
    else:
        # With no header, a file of just the state's width can only be the state, in its order.
        by_order, body = not table.has_header and len(table.names) == len(model.columns), None
        starts, header = table.numbers(table.names if by_order else model.columns), output_header(model.columns)
    departures: dict[int, int] = {}

    def columns(first: int, first_step: int, paths: np.ndarray) -> list[np.ndarray]:
        bodies = np.array(model.layout.bodies if body else [""], dtype=object)
        number, step, which = np.indices((*paths.shape[:2], len(bodies))).reshape(3, -1)
        states = paths.reshape(*paths.shape[:2], 2, len(bodies), -1).swapaxes(2, 3).reshape(len(step), -1)
        return [first + number, (first_step + step) * dt, *([bodies[which]] if body else []), *states.T]

    def blocks() -> Iterator[list[np.ndarray]]:
        stretch = max(1, min(steps, NUMBERS_AT_ONCE // len(model.columns)))
        size = min(TRAJECTORIES_AT_ONCE, max(1, NUMBERS_AT_ONCE // len(model.columns) // (steps + 1)))
        with progress_bar("rolling out", len(starts)) as show:
            for first in range(0, len(starts), size):
                states = starts[first : first + size]
                # Only a lone trajectory is long enough to need several stretches.
                for done in range(0, max(1, steps), stretch):
                    paths = model.rollout(states, dt, min(stretch, steps - done))
                    states, skip = paths[:, -1], int(done > 0)
                    for number, outside in enumerate(model.outside(paths), first):
                        if outside.any():
                            departures.setdefault(number, done + int(outside.argmax()))
                    yield columns(first, done + skip, paths[:, skip:])
                show(first + len(states), "")

    write_columns(settings.output, header, blocks())
    written = f"{len(starts):,} {'trajectory' if len(starts) == 1 else 'trajectories'}"
    told = [f"Wrote {written} of {counted(steps, 'step')} to {settings.output}."]
    told += [
        f"Trajectory {number} leaves the training region at step {step}, and cannot be trusted from there."
        for number, step in list(departures.items())[:10]
    ]
    return told + ([f"So do {len(departures) - 10:,} more."] if len(departures) > 10 else [])
