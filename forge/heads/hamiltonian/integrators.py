"""Symplectic, time-reversible integrators with a fixed step, which training can differentiate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import legendre
from torch import Tensor

_OUTER = 1 / (2 - 2 ** (1 / 3))
_STAGES = {2: (1.0,), 4: (_OUTER, 1 - 2 * _OUTER, _OUTER)}


@dataclass(frozen=True)
class Leapfrog:
    """Kick-drift-kick steps for H = T(p) + V(q), `substeps` to an interval.

    Order 2 is the plain method. Order 4 makes each substep from three, the middle one backwards, so that
    their third-order errors cancel (Yoshida, 1990).
    """

    order: int = 2
    substeps: int = 1

    def __call__(
        self, velocity: Callable[[Tensor], Tensor], force: Callable[[Tensor], Tensor], q: Tensor, p: Tensor, dt: Tensor
    ) -> tuple[Tensor, Tensor]:
        last = 0.0
        for share in _STAGES[self.order] * self.substeps:
            # A step's closing kick and the next one's opening kick use one force, so they are merged.
            p = p.addcmul(force(q), dt, value=(last + share) / (2 * self.substeps))
            q = q.addcmul(velocity(p), dt, value=share / self.substeps)
            last = share
        return q, p.addcmul(force(q), dt, value=last / (2 * self.substeps))


class Tableau(NamedTuple):
    """Maps from the rates at a step's Gauss nodes to their integral over a step of length 1."""

    to_nodes: np.ndarray
    to_end: np.ndarray
    to_series: np.ndarray
    """The integral's Legendre coefficients, with the step laid over [−1, 1]."""


@cache
def gauss_tableau(stages: int) -> Tableau:
    nodes, weights = legendre.leggauss(stages)
    analysis = legendre.legvander(nodes, stages - 1).T * weights * (np.arange(stages) + 0.5)[:, None]
    series = legendre.legint(analysis, lbnd=-1) / 2
    return Tableau(legendre.legvander(nodes, stages) @ series, weights / 2, series)


@cache
def _tableau_on(device: torch.device, dtype: torch.dtype, stages: int) -> list[Tensor]:
    """Copied once, as a step that a GPU replays cannot copy from the CPU."""
    return [torch.tensor(part, dtype=dtype, device=device) for part in gauss_tableau(stages)[:2]]


@dataclass(frozen=True)
class GaussLegendre:
    """Collocation at `order` / 2 Gauss nodes, which is symplectic for any H. Order 2 is the implicit midpoint rule.

    The stages are found by fixed-point iteration. Their count is fixed, so that nothing branches on values:
    each gains a factor of about 2 / (frequency × step).
    """

    order: int = 4
    substeps: int = 1
    iterations: int = 16

    def __call__(
        self, rates: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]], q: Tensor, p: Tensor, dt: Tensor
    ) -> tuple[Tensor, Tensor]:
        state, step = torch.cat([q, p], dim=-1), dt / self.substeps
        to_nodes, to_end = _tableau_on(q.device, q.dtype, self.order // 2)
        for _ in range(self.substeps):
            stages = state.expand(len(to_end), *state.shape)
            for _ in range(self.iterations):
                slopes = torch.cat(rates(*stages.flatten(0, 1).chunk(2, dim=-1)), dim=-1).view(stages.shape)
                stages = state + step * torch.tensordot(to_nodes, slopes, 1)
            state = state + step * torch.tensordot(to_end, slopes, 1)
        q, p = state.chunk(2, dim=-1)
        return q, p


Integrator = Leapfrog | GaussLegendre
