"""Trajectories in a table, with a row for each time or for each body and time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from forge.errors import InputError
from forge.tables import Table, read_chunks
from forge_apps.hamiltonian.recording import Recording, Source, edges_of
from forge_apps.hamiltonian.settings import MAX_COORDINATES, HamiltonianSettings

ROWS_AT_ONCE = 2**17


def check_coordinates(path: Path, count: int) -> None:
    if count > MAX_COORDINATES:
        raise InputError(f"{path} has {count:,} coordinates, and at most {MAX_COORDINATES} can be fitted.")


def with_rates(positions: Sequence[str], rates: Sequence[str]) -> list[str]:
    return [*positions, *(rates or (f"{name}_dot" for name in positions))]


def body_columns(bodies: Sequence[str], columns: Sequence[str]) -> list[str]:
    """One body's column names → those of all bodies, positions first."""
    halves = columns[: len(columns) // 2], columns[len(columns) // 2 :]
    return [f"{body}_{name}" for half in halves for body in bodies for name in half]


def _codes(table: Table, column: str | None, seen: dict[str, int]) -> np.ndarray:
    """A number for each row's label, in the order that they first appear."""
    if column is None:
        return np.zeros(len(table.rows), dtype=int)
    labels = table.text(column)
    if "" in labels:
        raise InputError(f"{table.place(labels.index(''), column)}: the cell is empty. Say what the row belongs to.")
    return np.array([seen.setdefault(label, len(seen)) for label in labels])


def _counts(labels: np.ndarray) -> np.ndarray:
    """How many rows with the same label come before each."""
    order, counts = np.argsort(labels, kind="stable"), np.empty(len(labels), dtype=int)
    edges = edges_of(labels[order])
    counts[order] = np.arange(len(labels)) - edges[:-1].repeat(np.diff(edges))
    return counts


def _side_by_side(
    path: Path, rows: Recording, body: np.ndarray, names: list[str], dim: int, counted: bool
) -> Recording:
    """A row for each body and time → a row for each time. `counted` times come from the number of rows alone."""
    if not len(rows):
        raise InputError(f"{path}: the column of times is empty. Check that it is the right one.")
    if len(names) * dim > MAX_COORDINATES:
        raise InputError(
            f"{path} has {len(names):,} bodies, and at most {MAX_COORDINATES} coordinates can be fitted. "
            "Check the --body column, or keep fewer bodies."
        )
    order = np.lexsort((body, rows.times, rows.track))
    rows, body = rows.take(order), body[order]
    same_frame = rows.same_track & (np.diff(rows.times) == 0)
    if len(twice := np.flatnonzero(same_frame & (np.diff(body) == 0))):
        raise InputError(
            f"{path}, line {rows.origin[twice[0] + 1, 1]}: the body {names[body[twice[0]]]!r} has another row at "
            f"the time {rows.times[twice[0]]:g}. Give --trajectory COLUMN, or --dt if the times are rounded."
        )
    frame = np.concatenate([[0], np.cumsum(~same_frame)])
    if (seen := np.bincount(body, minlength=len(names))).min() < (frame[-1] + 1) / (1 if counted else 2):
        raise InputError(
            f"{path}: the body {names[seen.argmin()]!r} is in only {seen.min():,} of {frame[-1] + 1:,} frames. Every "
            "body must be followed throughout: remove stray ones, and give --time, with one time for all of a frame."
        )
    values = np.full((frame[-1] + 1, rows.values.shape[1] // dim, len(names), dim), np.nan)
    values[frame, :, body] = rows.values.reshape(len(rows), -1, dim)
    frames = rows.take(edges_of(frame)[:-1])
    return Recording(frames.times, values.reshape(len(frames), -1), frames.track, frames.origin)


def read_tabular(path: Path, settings: HamiltonianSettings, known_bodies: Sequence[str]) -> Source:
    """Bodies keep the order in which they first appear, here or in an earlier file."""
    check_coordinates(path, len(settings.positions))
    columns = [*settings.positions, *settings.velocities, *settings.momenta]
    numeric = [*columns, *([settings.time] if settings.time else [])]
    wanted = [*numeric, *filter(None, [settings.trajectory, settings.body])]
    runs: dict[str, int] = {}
    bodies = {name: code for code, name in enumerate(known_bodies)}
    chunks = []
    for table in read_chunks(path, ROWS_AT_ONCE, wanted):
        indices = [table.index(column) for column in wanted]
        if twice := [table.names[index] for index in indices if indices.count(index) > 1]:
            raise InputError(f"{path}: the column {twice[0]!r} is named twice in the options. Give each one role.")
        labels = _codes(table, settings.trajectory, runs), _codes(table, settings.body, bodies)
        chunks.append((table.numbers(numeric, allow_missing=True), *labels, np.array(table.lines)))
    values, run, body, lines = map(np.concatenate, zip(*chunks, strict=True))
    dim, names = len(settings.positions), [table.names[index] or str(index + 1) for index in indices[: len(columns)]]
    names = with_rates(names[:dim], names[dim:])
    times = _counts(run * (len(bodies) + 1) + body) * settings.dt if settings.dt else values[:, -1]
    rows = Recording(times, values[:, : len(columns)], run, np.column_stack([0 * run, lines, run]))
    if settings.body:
        timed = ~np.isnan(times)
        rows = _side_by_side(path, rows.take(timed), body[timed], list(bodies), dim, counted=bool(settings.dt))
        names = body_columns(list(bodies), names)
    else:
        rows = rows.take(np.argsort(run, kind="stable"))
    return Source(rows, names, [str(path)], bool(settings.momenta), list(runs), list(bodies))
