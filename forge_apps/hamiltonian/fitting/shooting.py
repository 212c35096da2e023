"""Rollouts against the data, each from the starting state that suits it best.

Fitting the start, and not reading it from a noisy row, keeps noise and missing velocities from biasing the
model. The starts are eliminated window by window, which leaves a least-squares problem in the weights alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from forge.jacobians import row_jacobians
from forge_apps.hamiltonian.fitting.windows import Windows
from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.preparing.motion import Motion

ENTRIES_AT_ONCE = 2**22
PASSES = 5
EFFORT = 12
LONGEST_STEP, MOST_SUBSTEPS = 0.45, 8
FINEST_TOLERANCE, COARSEST_TOLERANCE = 1e-10, 1e-6
FAR = 1e6
NEAR_NOISE = 0.25


class Score(NamedTuple):
    """Root mean squares of the weighted residuals: all of them, and the part that is white noise.

    `values` counts the residuals, less what the fitted starts take up.
    """

    error: float
    white: float
    values: float

    def pooled(self, other: "Score") -> "Score":
        squares = np.average(np.square([self[:2], other[:2]]), axis=0, weights=[self.values, other.values])
        return Score(squares[0] ** 0.5, squares[1] ** 0.5, self.values + other.values)

    @property
    def excess(self) -> float:
        """The mean square that is surely not noise, which is all that a better model could remove."""
        return max(0.0, self.error**2 - self.white**2 * (1 + 2 / self.values**0.5))

    @property
    def is_noise(self) -> bool:
        """Whether little else is left."""
        return self.excess <= NEAR_NOISE * self.white**2


@dataclass(frozen=True)
class Shot:
    """For the rows of `windows.rows`: fitted `states` and weighted `residuals`, NaN where no window fits.

    `normal` is JᵀJ and `pull` is Jᵀr, for the Jacobian J by the weights that were asked for.
    """

    score: Score
    starts: np.ndarray
    rows: np.ndarray
    window: np.ndarray
    states: np.ndarray
    residuals: np.ndarray
    normal: Tensor
    pull: Tensor


def _sensitivities(slopes: Tensor, steps: Tensor) -> Tensor:
    """∂state/∂(start, weights) [windows, steps + 1, n, n + weights], to fourth order.

    `slopes` is ∂rates/∂(state, weights) at the ends and the middle of every step.
    """
    size = slopes.shape[2]
    h, eye = steps[..., None, None], torch.eye(size, dtype=slopes.dtype)
    begin, middle, end = slopes[:, :-1:2], slopes[:, 1::2], slopes[:, 2::2]
    # A Runge-Kutta step of the linear equations, gathered into one factor on each of the three slopes.
    half, last = middle[..., :size] * (h / 2), end[..., :size] * h
    on_middle = 4 * eye + 2 * half + last + last @ half
    on_begin = eye + (2 * eye + 2 * half + last @ half) @ half
    change = (on_begin @ begin).add_(on_middle @ middle).add_(end).mul_(h / 6).transpose(0, 1)
    result = torch.zeros(len(change) + 1, *change.shape[1:], dtype=slopes.dtype)
    result[0, ..., :size], result[1:, ..., size:] = eye, change[..., size:]
    states = result.unbind()
    for factor, before, after in zip((change[..., :size] + eye).unbind(), states, states[1:], strict=False):
        after.baddbmm_(factor, before)
    return result.transpose(0, 1)


def _linearise(
    model: Dynamics, starts: np.ndarray, times: np.ndarray, substeps: int, tolerance: float, names: Sequence[str]
) -> tuple[Tensor, Tensor, Tensor]:
    """States (q, w) [windows, rows, n], their Jacobian by the canonical start and the weights, and which failed."""
    count, dim, each = len(times), model.dim, 2 * substeps
    fine = times[:, :-1, None] + np.diff(times)[..., None] * (np.arange(each) / each)
    fine = np.concatenate([fine.reshape(count, -1), times[:, -1:]], axis=1)
    path = torch.from_numpy(model.structured.trace(starts, fine, tolerance, EFFORT))
    failed = ~(path.abs().amax((1, 2)) < FAR * (1 + np.abs(starts).max()))
    path[failed] = torch.from_numpy(starts)[failed, None].nan_to_num()
    steps = torch.from_numpy(np.diff(fine[:, ::2]))

    def rates(model: Dynamics, states: Tensor) -> list[Tensor]:
        # Rows would mostly miss the instant at which dry friction turns, so it is spread over a step.
        v, f = model.structured.field(torch, creep).rates(states[:, :dim], states[:, dim:])
        return [v, f, v * model.gain] if fits_gain else [v, f]

    creep, fits_gain = float(steps.mean()) / 4, model.layout.fits_gain and model.has_velocities
    values, slopes = (part.unflatten(0, fine.shape) for part in row_jacobians(model, rates, path.flatten(0, 1), names))
    states, jacobian = path[:, ::each].clone(), _sensitivities(slopes[:, :, : 2 * dim], steps)[:, ::substeps]
    if model.has_velocities:
        seen = slice(2 * dim, None) if fits_gain else slice(dim)
        direct = slopes[:, ::each, seen]
        through = direct[..., : 2 * dim] @ jacobian
        through[..., 2 * dim :] += direct[..., 2 * dim :]
        states[..., dim:], jacobian[:, :, dim:] = values[:, ::each, seen], through
    return states, jacobian, failed | ~(jacobian[:, -1].abs().amax((1, 2)) < 1e30)


def _substeps(motion: Motion, windows: Windows) -> int:
    """How many steps of the Jacobian an interval needs, judged by how fast the motion turns in the worst."""
    rows, _ = windows.indices(np.arange(len(windows))[:: len(windows) * int(windows.count.max()) // 2**15 + 1])
    spans = np.diff(windows.rows.times[rows])
    turns, values = spans, windows.rows.values[rows]
    if spans.shape[1] > 1 and motion.width <= 13:
        v = np.diff(values[..., : motion.dim], axis=1) / spans.clip(min=1e-300)[..., None]
        change, speed = np.linalg.norm(np.diff(v, axis=1), axis=2), np.linalg.norm(v, axis=2)
        turns = np.maximum(spans[:, 1:], 2 * change / (speed[:, 1:] + np.sqrt(motion.dim)) * (spans[:, 1:] > 0))
    return int(np.clip(np.ceil(max(np.quantile(turns, 0.99), spans.max() / 3) / LONGEST_STEP), 1, MOST_SUBSTEPS))


def _score(window: np.ndarray, residuals: np.ndarray, size: int) -> Score:
    free = max(1, residuals.size - size * len(np.unique(window)))
    lost = np.isnan(residuals)
    # A window that blew up counts as an error of the data's own size.
    squares = np.bincount(window, np.square(np.where(lost, 1, residuals)).sum(1))
    error = np.sqrt(np.minimum(squares, np.bincount(window) * residuals.shape[1]).sum() / free)
    bends = np.diff(residuals, 2, axis=0)[window[2:] == window[:-2]]
    bends = bends[~np.isnan(bends)]
    return Score(float(error), float(min(error, np.sqrt(np.square(bends).mean() / 6))) if bends.size else 0.0, free)


@torch.no_grad()
def shoot(model: Dynamics, motion: Motion, windows: Windows, names: Sequence[str] = ()) -> Shot:
    size, seen = 2 * model.dim, len(motion.noise)
    total = sum(model.get_parameter(name).numel() for name in names)
    weights, noise = torch.from_numpy(motion.weights), float(np.sqrt(np.square(motion.noise * motion.weights).mean()))
    tolerance = float(np.clip(1e-4 * noise, FINEST_TOLERANCE, COARSEST_TOLERANCE))
    substeps, starts = _substeps(motion, windows), model.to_canonical(windows.starts).copy()
    sizes = torch.cat([torch.ones(model.dim), model.structured.inertia.usual.abs().cpu()])
    normal, fitted, parts = torch.zeros(total + 1, total + 1, dtype=torch.float64), windows.starts.copy(), []
    for pending in windows.chunks(ENTRIES_AT_ONCE // (2 * substeps * size * (size + total))):
        for attempt in range(PASSES):
            rows, real = windows.indices(pending)
            times = windows.rows.times[rows] - windows.rows.times[rows[:, :1]]
            states, jacobian, failed = _linearise(model, starts[pending], times, substeps, tolerance, names)
            scale = (torch.from_numpy(real) & ~failed[:, None])[..., None] * weights
            misses = torch.from_numpy(windows.rows.values[rows]) - states[..., :seen]
            both = (torch.cat([jacobian[:, :, :seen], misses[..., None]], 3) * scale[..., None]).flatten(1, 2)
            both[failed] = 0
            by_start, rest = both[..., :size] * sizes, both[..., size:]
            gram = by_start.mT @ by_start
            gram += torch.eye(size) * (1e-14 * gram.diagonal(dim1=1, dim2=2).sum(1) + 1e-30)[:, None, None]
            moves = torch.linalg.solve_ex(gram, by_start.mT @ rest)[0]
            rest = torch.baddbmm(rest, by_start, moves, alpha=-1)
            move = moves[..., -1] * sizes
            shift = (jacobian[..., :size] @ move[:, None, :, None])[..., 0]
            # The correction is linear, and its Jacobian is not exact. Where either error could show in the
            # residual, the correction is made and the window tried again.
            reach = (shift / (sizes if not model.has_velocities else 1)).square().mean((1, 2)).sqrt()
            left = (rest[..., -1].square().sum(1) / (torch.from_numpy(real).sum(1) * seen)).sqrt()
            settled = reach**2 <= 0.005 * left + 0.1 * (left - 2 * noise).clamp_min(0) + FINEST_TOLERANCE
            settled &= reach <= 8 * left + FINEST_TOLERANCE
            failed |= ~(left < 1) | (~settled & (attempt == PASSES - 1) & ~(reach**2 < left))
            done = (settled | failed | (attempt == PASSES - 1)).numpy()
            kept = rest[torch.from_numpy(done) & ~failed].flatten(0, 1)
            normal.addmm_(kept.T, kept)
            states, residuals = states + shift, rest[..., -1].unflatten(1, (-1, seen)).clone()
            states[failed], residuals[failed] = torch.nan, torch.nan
            good, mask = done & ~failed.numpy(), real & done[:, None]
            fitted[pending[good]] = states[:, 0].numpy()[good]
            owners = np.broadcast_to(pending[:, None], mask.shape)
            parts.append((rows[mask], owners[mask], states.numpy()[mask], residuals.numpy()[mask]))
            starts[pending] += (move / (2 * reach).clamp_min(1)[:, None]).numpy()
            if not len(pending := pending[~done]):
                break
    rows, window, states_at, residuals_at = map(np.concatenate, zip(*parts, strict=True))
    score = _score(window, residuals_at, size)
    return Shot(score, fitted, rows, window, states_at, residuals_at, normal[:-1, :-1], normal[:-1, -1])
