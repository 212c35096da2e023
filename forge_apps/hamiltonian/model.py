"""A head in the user's units, with its integrator."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from forge.errors import InputError
from forge.heads.hamiltonian import HamiltonianHead, Transitions
from forge.heads.hamiltonian.integrators import Leapfrog
from forge.training.batches import to_model

# An interval up to this many times the usual one is taken in one go, as in training.
LONGEST_INTERVAL = 1.5
MAX_INTEGRATOR_INTERVALS = 10**8
REGION_MARGIN = 0.1


class Dynamics(nn.Module):
    """States are [..., 2·dim] in the data's units, with the entries that `columns` names.

    The head sees (state − origin) / unit, and time / time_unit. All positions share one unit, and all
    momenta another, which keeps distances and Hamilton's equations as they are.
    """

    origin: Tensor
    unit: Tensor
    time_unit: Tensor
    interval: Tensor
    region_axes: Tensor
    region_bounds: Tensor

    def __init__(self, head: HamiltonianHead, columns: list[str], integrator: Leapfrog) -> None:
        super().__init__()
        self.head, self.columns, self.integrator = head, columns, integrator
        self.dim, size = len(columns) // 2, len(columns)
        self.batchable = getattr(head, "batchable", False)
        shapes = {
            "origin": (size,),
            "unit": (size,),
            "time_unit": (),
            "interval": (),
            "region_axes": (size, size),
            "region_bounds": (2, size),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.ones(shape, dtype=torch.float64))

    def residuals(self, data: Transitions) -> Tensor:
        """The error [rows, 2·dim] after each interval, in the head's units, for each usual interval's length."""
        q, p = self.head.advance(data.q, data.p, data.dt, self.integrator)
        return torch.cat([q - data.next_q, p - data.next_p], dim=-1) / (self.interval / self.time_unit).to(q.dtype)

    def _scaled(self, states: np.ndarray) -> Tensor:
        values = torch.tensor(np.asarray(states, dtype=float), device=self.unit.device)
        if values.shape[-1:] != self.unit.shape:
            raise InputError(f"A state has {len(self.columns)} entries here: {', '.join(self.columns)}.")
        return (values - self.origin) / self.unit

    @torch.no_grad()
    def rollout(self, starts: np.ndarray, dt: float | np.ndarray, steps: int) -> np.ndarray:
        """States [count, 2·dim] → [count, steps + 1, 2·dim]. `dt` is one interval, or [count, steps]."""
        starts = np.atleast_2d(starts)
        intervals = np.broadcast_to(dt, (len(starts), steps))
        longest = np.abs(intervals).max(0, initial=0) / float(self.interval)
        if not longest.sum() <= MAX_INTEGRATOR_INTERVALS:
            raise InputError(
                f"That rollout spans {longest.sum():.3g} of the training data's intervals of {float(self.interval):g}, "
                f"and the limit is {MAX_INTEGRATOR_INTERVALS:.0e}. Check the unit of dt, or take fewer steps."
            )
        scaled_dt = to_model(self, torch.tensor(intervals.T[..., None] / float(self.time_unit)))
        path = to_model(self, self._scaled(starts)).repeat(steps + 1, 1, 1)
        q, p = path[0].split(self.dim, dim=-1)
        for step, span in enumerate(longest.tolist()):
            # A longer interval than those of training is cut into pieces of their length.
            pieces = 1 if span <= LONGEST_INTERVAL else math.ceil(span - 1e-6)
            for _ in range(pieces):
                q, p = self.head.advance(q, p, scaled_dt[step] / pieces, self.integrator)
            torch.cat([q, p], dim=-1, out=path[step + 1])
        states = (path.transpose(0, 1).double() * self.unit + self.origin).cpu().numpy()
        states[:, 0] = starts
        return states

    @torch.no_grad()
    def energy(self, states: np.ndarray) -> np.ndarray | None:
        """The learned H, up to a constant, or None if the head has none. From velocities, it is per unit mass."""
        scaled = to_model(self, self._scaled(states))
        pieces = [
            self.head.energy(*piece.split(self.dim, dim=-1)) for piece in scaled.reshape(-1, 2 * self.dim).split(8192)
        ]
        if not (found := [piece for piece in pieces if piece is not None]):
            return None
        energy_unit = self.unit[0] * self.unit[-1] / self.time_unit
        return (torch.cat(found).double() * energy_unit).reshape(scaled.shape[:-1]).cpu().numpy()

    def outside(self, states: np.ndarray) -> np.ndarray:
        """Which states lie beyond the training data, along any of its principal axes."""
        along = self._scaled(states) @ self.region_axes
        low, high = self.region_bounds
        margin = REGION_MARGIN * (high - low) + 0.01
        return (~((along >= low - margin) & (along <= high + margin)).all(-1)).cpu().numpy()
