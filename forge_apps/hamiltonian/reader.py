"""Reading a user's trajectories."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np

from forge.errors import InputError
from forge.tables import read_table
from forge_apps.hamiltonian.settings import HamiltonianSettings
from forge_apps.hamiltonian.trajectories import Motion, Trajectory, set_aside, split_at

MIN_TRAINING_STEPS = 20
PAUSE = 100


def _read_file(path: Path, settings: HamiltonianSettings) -> tuple[list[str], list[Trajectory], list[int]]:
    """The state's column names, the trajectories, and the lines that were left out."""
    columns = [*settings.positions, *settings.velocities, *settings.momenta]
    wanted = [*columns, *([settings.time] if settings.time else [])]
    table = read_table(path, wanted)
    indices = [table.index(column) for column in wanted]
    if twice := [table.names[index] for index in indices if indices.count(index) > 1]:
        raise InputError(f"{path}: the column {twice[0]!r} is named twice in the options. Give each one role.")
    values = table.numbers(wanted, allow_missing=True)
    complete = ~np.isnan(values).any(1)

    rows_of: dict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(table.text(settings.trajectory) if settings.trajectory else [""] * len(values)):
        if settings.trajectory and not name:
            raise InputError(f"{table.place(row, settings.trajectory)}: the cell is empty. Name the row's trajectory.")
        rows_of[name].append(row)
    trajectories = []
    for rows in map(np.array, rows_of.values()):
        times = np.arange(len(rows)) * settings.dt if settings.dt else values[rows, -1]
        times, rows = times[complete[rows]], rows[complete[rows]]
        if len(back := np.flatnonzero(np.diff(times) <= 0)):
            raise InputError(
                f"{table.place(rows[back[0] + 1], str(settings.time))}: the time {times[back[0] + 1]:g} is not later "
                f"than the {times[back[0]]:g} before it. If a new trajectory starts there, give --trajectory COLUMN; "
                "if the times are rounded, give --dt in place of --time."
            )
        if len(rows) > 1:
            trajectories.append(Trajectory(times, values[rows, : len(columns)]))
    names = [table.names[index] or str(index + 1) for index in indices[: len(columns)]]
    return names, trajectories, [table.lines[row] for row in np.flatnonzero(~complete)]


def _unbroken(trajectory: Trajectory) -> list[Trajectory]:
    """Recordings with a long pause between them are separate trajectories, and no forecast spans it."""
    steps = np.diff(trajectory.times)
    starts = [0, *(np.flatnonzero(steps > PAUSE * np.median(steps)) + 1), len(trajectory.times)]
    return [trajectory.cut(start, stop) for start, stop in pairwise(starts) if stop - start > 1]


def read_motion(settings: HamiltonianSettings) -> Motion:
    files = [_read_file(path, settings) for path in settings.data]
    trajectories = [piece for _, found, _ in files for one in found for piece in _unbroken(one)]
    notes = [
        f"{path.name}: left out {len(lines):,} rows with an empty cell, the first at line {lines[0]}."
        for path, (_, _, lines) in zip(settings.data, files, strict=True)
        if lines
    ]
    source = ", ".join(map(str, settings.data))
    if (start := settings.validate_from) is None:
        train, held_out = set_aside(trajectories, settings.split_seed or 0)
    else:
        train, held_out = split_at(trajectories, [int(one.times.searchsorted(start)) for one in trajectories])
    steps = sum(len(one.times) - 1 for one in train)
    if start is not None and trajectories and (not held_out or steps < MIN_TRAINING_STEPS):
        first, last = min(one.times[0] for one in trajectories), max(one.times[-1] for one in trajectories)
        raise InputError(
            f"--validate-from {start:g} leaves too little on one side, as the times in {source} run from "
            f"{first:g} to {last:g}. Choose a time with at least {MIN_TRAINING_STEPS} steps before it and one after."
        )
    if steps < MIN_TRAINING_STEPS or not held_out:
        raise InputError(
            f"{source} has too few complete rows: {MIN_TRAINING_STEPS} steps from one row to the next are needed "
            "for training, and a fifth as many for scoring. Give more data."
        )
    return Motion(files[0][0], train, held_out, notes)
