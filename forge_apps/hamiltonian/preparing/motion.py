"""The prepared data of a run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from forge.heads.hamiltonian.structured.design import Kinematics
from forge_apps.hamiltonian.layout import Layout
from forge_apps.hamiltonian.preparing.smoothing import DEGREE, WIDTHS, local_fit
from forge_apps.hamiltonian.recording import Recording, Source, evenly

FITTED, ASIDE, HELD = range(3)
REGION_ROWS = 2**14
SHORTEST_WINDOW = 12
# Columns count alike until their noise passes this share of their size.
LEAST_NOISE = 1e-4


@dataclass(frozen=True)
class Motion:
    """
    everything: the rows of the source's recording, in the head's units, with rates only if those are fitted.
    role: of each of those rows. Candidates are `FITTED` to some and judged on those `ASIDE`; `HELD` ones only score.
    wrong: marks the outliers, which `rows`, `raw` and `held` leave out.
    width: the rows of a local fit.
    periodic: the coordinates that are known to be angles.
    identity: arrays whose hash tells this data, its reading and its split from any other.
    """

    source: Source
    layout: Layout
    everything: Recording
    role: np.ndarray
    wrong: np.ndarray
    noise: np.ndarray
    width: int
    periodic: tuple[int, ...]
    masses_known: bool
    identity: dict[str, np.ndarray]

    @property
    def dim(self) -> int:
        return self.layout.chart.dim

    @cached_property
    def rows(self) -> Recording:
        return self.everything.take(~self.wrong) if self.wrong.any() else self.everything

    @cached_property
    def raw(self) -> Recording:
        """In the user's units."""
        return self.source.recording.take(~self.wrong) if self.wrong.any() else self.source.recording

    @cached_property
    def held(self) -> np.ndarray:
        return self.role[~self.wrong] == HELD

    @cached_property
    def training(self) -> Recording:
        return self.rows.take(~self.held)

    @cached_property
    def parts(self) -> tuple[Recording, Recording]:
        """The rows that are `FITTED`, and those `ASIDE`."""
        fitted, aside = (self.everything.take(~self.wrong & (self.role == role)) for role in (FITTED, ASIDE))
        return fitted, aside

    @cached_property
    def sample(self) -> torch.Tensor:
        """Training states that show where the data lies."""
        rows = self.training
        at = evenly(np.arange(len(rows)), min(REGION_ROWS, 2**20 // self.width))
        at = np.unique(np.concatenate([at, rows.values.argmin(0), rows.values.argmax(0)]))
        return torch.tensor(rows.values[at] if len(self.noise) > self.dim else self.states(rows, at)[0])

    @property
    def weights(self) -> np.ndarray:
        weights = 1 / np.hypot(self.noise, LEAST_NOISE)
        return weights / np.sqrt(np.square(weights).mean())

    @property
    def period(self) -> int:
        """The rows in about one cycle of the motion."""
        return max(SHORTEST_WINDOW, round(2 * np.pi / self.rows.interval))

    def states(self, rows: Recording, at: np.ndarray, degree: int = DEGREE) -> tuple[np.ndarray, np.ndarray]:
        """Estimates of (q, w) [at, 2·dim], where w is the velocity or momentum, with their errors."""
        if len(self.noise) > self.dim and self.width == WIDTHS[0]:
            # The rows are too exact, or too far apart, for their neighbours to improve on them.
            return rows.values[at], np.tile(self.noise, (len(at), 1))
        estimates, gains = local_fit(rows, at, self.width, degree)
        errors, orders = gains[..., None] * self.noise, 2 * self.dim // len(self.noise)
        return np.concatenate(estimates[:orders], axis=1), np.concatenate(errors[:orders], axis=1)

    def kinematics(self, rows: Recording, count: int) -> tuple[Kinematics, float]:
        """At up to `count` rows, and the error of their accelerations, relative to them."""
        at = evenly(np.flatnonzero(np.diff(rows.edges)[rows.piece] > 1), count)
        (estimates, gains), dim = local_fit(rows, at, self.width), self.dim
        # Of the positions, or of measured velocities and momenta, whose rates are less noisy.
        order, columns = (2, slice(dim)) if len(self.noise) == dim else (1, slice(dim, None))
        gain, rate = gains[order], estimates[order, :, columns]
        usual = np.median(gain[gain > 0]) if gain.any() else 0
        trust = np.where(gain > 0, usual / np.maximum(gain, usual + 1e-300), not gain.any())[:, None]
        # A wide fit flattens fast motion. What a finer one adds, beyond its own further noise, is that loss.
        finer, noise = local_fit(rows, at, self.width, DEGREE + 2), self.noise[columns]
        errors = gain[:, None] * noise, finer.gains[order, :, None] * noise, finer.estimates[order, :, columns] - rate
        own, finer_own, apart = (np.square(error * trust).sum() for error in errors)
        floor = np.sqrt(own + max(0, apart - (finer_own - own))) / (np.linalg.norm(rate * trust) + 1e-6)
        parts = [*estimates[..., :dim], trust]
        if order == 1 and self.layout.rates == "momenta":
            parts += list(estimates[:2, :, dim:])
        elif order == 1:
            parts[1:3] = estimates[:2, :, dim:]
        return Kinematics(*map(torch.tensor, parts)), float(floor)
