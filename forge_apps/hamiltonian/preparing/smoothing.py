"""What neighbouring rows say of noise, velocity and acceleration, before there is any model."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legder, legvander

from forge_apps.hamiltonian.recording import Recording, evenly

DEGREE = 6
WIDTHS = (9, 13, 19, 27, 41, 61, 91, 137, 205, 307, 461, 691, 1025)
PROBES = 384
ENTRIES_AT_ONCE = 2**18
NORMAL_MEDIAN = 0.6745
EVEN = 1e-9


class LocalFit(NamedTuple):
    """Values and their first two derivatives [3, rows, columns], and how much each magnifies noise [3, rows]."""

    estimates: np.ndarray
    gains: np.ndarray


def roughness(recording: Recording, order: int) -> np.ndarray:
    """The size of each divided difference [rows − order, columns], scaled so that white noise keeps its own.

    It is NaN where the rows are not of one piece.
    """
    count = max(0, len(recording) - order)
    times = [recording.times[shift : shift + count] for shift in range(order + 1)]
    total, norm = np.zeros((count, recording.values.shape[1])), np.zeros(count)
    with np.errstate(all="ignore"):
        for shift, own in enumerate(times):
            weight = np.ones(count)
            for other in times[:shift] + times[shift + 1 :]:
                weight *= recording.interval / (own - other)
            total += weight[:, None] * (recording.values[shift : shift + count] - recording.values[:count])
            norm += weight**2
        total = np.abs(total) / np.sqrt(norm)[:, None]
    total[recording.piece[order:] != recording.piece[:count]] = np.nan
    return total


def typical(rough: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, unmoved by outliers."""
    rough = evenly(rough[~np.isnan(rough[:, 0])], 2**16)
    return np.median(rough, axis=0) / NORMAL_MEDIAN if len(rough) else np.zeros(rough.shape[1])


def rounding(recording: Recording) -> np.ndarray:
    """The noise of columns that move in whole pixels or counts, so slowly that most differences miss it."""
    steps = np.abs(np.diff(recording.values, axis=0))[recording.unbroken]
    smallest = steps.min(0, where=steps > 0, initial=np.inf)
    return np.where(((steps == 0).sum(0) > 0.1 * len(steps)) & (smallest < np.inf), smallest / 12**0.5, 0)


def noise_level(recording: Recording) -> np.ndarray:
    return np.maximum(typical(roughness(recording, DEGREE)), rounding(recording))


def local_fit(
    recording: Recording, rows: np.ndarray, width: int, degree: int = DEGREE, times: np.ndarray | None = None
) -> LocalFit:
    """A polynomial through the `width` rows around each of `rows`, read at its time or at `times`."""
    times = recording.times[rows] if times is None else times
    width = min(width, int(np.diff(recording.edges).max()))
    chunks = np.array_split(np.arange(len(rows)), len(rows) * width // ENTRIES_AT_ONCE + 1)
    parts = [_fit(recording, rows[chunk], times[chunk], width, degree) for chunk in chunks]
    return LocalFit(*(np.concatenate(part, axis=1) for part in zip(*parts, strict=True)))


def _fit(recording: Recording, rows: np.ndarray, times: np.ndarray, width: int, degree: int) -> LocalFit:
    piece = recording.piece[rows]
    first, stop = recording.edges[piece], recording.edges[piece + 1]
    count = np.minimum(width, stop - first)[:, None]
    near = (rows[:, None] - count // 2).clip(first[:, None], stop[:, None] - count) + np.minimum(
        range(width), count - 1
    )
    begin, end = recording.times[near[:, :1]], recording.times[near[:, -1:]]
    half = np.where(end > begin, end - begin, 2) / 2
    nodes, at = (recording.times[near] - begin) / half - 1, (times - begin[:, 0]) / half[:, 0] - 1
    # On an even grid, most rows sit alike among their neighbours, and so share their weights.
    is_even = np.abs(nodes - np.linspace(-1, 1, width)).max(1) < EVEN
    kinds = np.where(is_even, np.round(at / EVEN), np.arange(len(rows)) + 1j)
    _, leaders, kind = np.unique(kinds, return_index=True, return_inverse=True)
    kernels = _kernels(nodes[leaders], at[leaders], count[leaders], degree)
    base, per_time = recording.values[rows], half.T ** -np.arange(3.0)[:, None]
    estimates = (kernels[kind] @ (recording.values[near] - base[:, None])).swapaxes(0, 1) * per_time[..., None]
    estimates[0] += base
    return LocalFit(estimates, np.linalg.norm(kernels, axis=2)[kind].T * per_time)


def _kernels(nodes: np.ndarray, at: np.ndarray, count: np.ndarray, degree: int) -> np.ndarray:
    """Weights [rows, 3, width] on the first `count` of the nodes in [−1, 1], for a value and its two derivatives."""
    # A short piece gets a lower degree, by leaving the higher terms out of its equations.
    used = np.arange(degree + 1) < count
    design = legvander(nodes, degree) * used[:, None]
    design = np.ascontiguousarray(design * (np.arange(nodes.shape[1]) < count)[..., None])
    normal = design.mT @ design + np.eye(degree + 1) * (~used[:, None] + 1e-14)
    here = legvander(at, degree)
    readers = [here[:, : degree + 1 - n] @ legder(np.eye(degree + 1), n) for n in range(3)]
    return (design @ np.linalg.solve(normal, np.stack(readers, axis=2))).mT


def choose_width(recording: Recording) -> int:
    """The widest fit that generalised cross-validation finds nearly as good as the best."""
    rows, scores = evenly(np.arange(len(recording)), PROBES), {}
    floor = 1e-24 * recording.values.var(0) + 1e-300
    for width in WIDTHS:
        fit = local_fit(recording, rows, width)
        errors = np.square(fit.estimates[0] - recording.values[rows]).mean(0) + floor
        scores[width] = np.log(errors).mean() - 2 * np.log(max(1 - np.square(fit.gains[0]).mean(), 1e-9))
        if scores[width] > min(scores.values()) + 0.5 or width >= np.diff(recording.edges).max():
            break
    return max(width for width, score in scores.items() if score <= min(scores.values()) + 0.05)
