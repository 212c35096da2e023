"""Trajectories in NumPy's NPZ files."""

import math
from pathlib import Path

import numpy as np

from forge.errors import InputError
from forge.npz import load_arrays
from forge_apps.hamiltonian.reading.tabular import check_coordinates, with_rates
from forge_apps.hamiltonian.recording import Recording, Source
from forge_apps.hamiltonian.settings import HamiltonianSettings

FEWEST_RUNS = 7
SHAPES = "[rows], [rows, coordinates], [rows, bodies, coordinates], or any of these after an axis of runs"


def _time_axis(path: Path, name: str, array: np.ndarray, times: np.ndarray | None) -> int:
    """The first or the second. If the times do not say, it is the one along which the values change less."""
    if times is not None and times.ndim == 2:
        axes = [1] * (array.shape[:2] == times.shape)
    else:
        axes = [
            axis for axis, size in enumerate(array.shape[:2]) if size > 1 and (times is None or (size,) == times.shape)
        ]
    if not axes or not array.size:
        found = "" if times is None else f" and the times have {times.shape}"
        raise InputError(f"{path}: {name!r} has the shape {array.shape}{found}. Save it as {SHAPES}.")
    axis = min(axes, key=lambda axis: float(np.nanmean(np.abs(np.diff(array, axis=axis)))))
    if axis == 1 and array.ndim == 2 and len(array) < FEWEST_RUNS and (times is None or times.ndim == 1):
        raise InputError(
            f"{path}: {name!r} has the shape {array.shape}, which may be coordinates or runs by time. "
            "Save it as [rows, coordinates], or as [runs, rows, 1]."
        )
    return axis


def read_npz(path: Path, settings: HamiltonianSettings) -> Source:
    if settings.body:
        raise InputError(f"{path}: --body names a column of a table. Give the arrays an axis of bodies instead.")
    rates = settings.velocities or settings.momenta
    arrays = load_arrays(path, filter(None, [*settings.positions, *rates, settings.time, settings.trajectory]), float)
    times, first = arrays.get(settings.time or ""), settings.positions[0]
    axis, shape = _time_axis(path, first, arrays[first], times), arrays[first].shape
    columns, names = [], []
    for name in (*settings.positions, *rates):
        if arrays[name].shape != shape or len(shape) > axis + 3:
            raise InputError(f"{path}: {name!r} has the shape {arrays[name].shape}. Save all alike, as {SHAPES}.")
        check_coordinates(path, math.prod(shape[axis + 1 :]) * len(settings.positions))
        columns.append(arrays[name].reshape(shape[0] if axis else 1, shape[axis], -1))
        cells = list(np.ndindex(shape[axis + 1 :]))
        names += [name + "_".join(str(index + 1) for index in cell) * (len(cells) > 1) for cell in cells]
    if times is None:
        times = np.arange(shape[axis]) * float(settings.dt or 0)
    rows, dim = Recording.of_runs(times, np.concatenate(columns, axis=2)), len(names) // (2 if rates else 1)
    runs: list[str] = []
    if settings.trajectory:
        if arrays[settings.trajectory].shape != (len(rows),):
            raise InputError(f"{path}: {settings.trajectory!r} must hold one number for each of {len(rows):,} rows.")
        labels, rows.track[:] = np.unique(arrays[settings.trajectory], return_inverse=True)
        rows.origin[:, 2], runs = rows.track, [f"{label:g}" for label in labels]
        rows = rows.take(np.argsort(rows.track, kind="stable"))
    has_bodies = len(shape) == axis + 3 and len(settings.positions) == 1
    bodies = [str(index + 1) for index in range(shape[-2] if has_bodies else 0)]
    return Source(rows, with_rates(names[:dim], names[dim:]), [str(path)], bool(settings.momenta), runs, bodies)
