"""A head in the user's units, with its integrator."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from forge.errors import InputError
from forge.heads.hamiltonian import HamiltonianHead
from forge.heads.hamiltonian.integrators import GaussLegendre, Integrator, Leapfrog
from forge.heads.hamiltonian.structured.design import Structure
from forge.heads.hamiltonian.structured.head import StructuredHead
from forge.training.batches import to_model
from forge_apps.hamiltonian.layout import Layout
from forge_apps.hamiltonian.region import Region
from forge_apps.hamiltonian.settings import HamiltonianSettings

# An interval up to this many times the usual one is taken in one go, as in training.
LONGEST_INTERVAL = 1.5
MAX_INTEGRATOR_INTERVALS = 10**8
TOLERANCE, EFFORT = 1e-9, 300
ROWS_AT_ONCE = 8192


class Dynamics(nn.Module):
    """States are [..., columns] in the data's units, with the entries that `columns` names.

    `q` and `p` are [..., coordinates]: the coordinates that `coordinates` names, with angles in radians, and
    their canonical momenta. Methods that say "scaled" work in the head's units.
    """

    gain: Tensor

    def __init__(self, head: HamiltonianHead, layout: Layout, integrator: Integrator) -> None:
        super().__init__()
        self.head, self.layout, self.integrator, self.region = head, layout, integrator, Region(head)
        self.columns, self.coordinates, self.dim = list(layout.chart.columns), layout.chart.names, layout.chart.dim
        self.batchable = getattr(head, "batchable", False)
        self.has_velocities = isinstance(head, StructuredHead) and layout.rates == "velocities"
        gain = torch.ones(self.dim, dtype=torch.float64)
        if self.has_velocities and layout.fits_gain:
            self.gain = nn.Parameter(gain)
        else:
            self.register_buffer("gain", gain, persistent=False)

    @property
    def structured(self) -> StructuredHead:
        assert isinstance(self.head, StructuredHead)
        return self.head

    @torch.no_grad()
    def in_pieces(self, function: Callable[[Tensor, Tensor], Any], states: np.ndarray) -> np.ndarray:
        """`function` of the two halves of scaled states, on any leading axes."""
        rows = torch.tensor(states.reshape(-1, 2 * self.dim)).split(ROWS_AT_ONCE)
        result = torch.cat([function(*to_model(self, piece).chunk(2, dim=1)).cpu() for piece in rows]).numpy()
        return result.reshape(states.shape[:-1] + result.shape[1:])

    def to_canonical(self, scaled: np.ndarray) -> np.ndarray:
        if not self.has_velocities:
            return scaled
        return self.in_pieces(
            lambda q, w: torch.cat([q, self.structured.inertia.momentum(q, w / self.gain)], 1), scaled
        )

    def velocities(self, scaled: np.ndarray) -> np.ndarray:
        """dq/dt of scaled states, in the head's units."""
        return self.in_pieces(self.structured.velocity, self.to_canonical(scaled))

    def from_canonical(self, scaled: np.ndarray) -> np.ndarray:
        if not self.has_velocities:
            return scaled
        return self.in_pieces(lambda q, p: torch.cat([q, self.structured.velocity(q, p) * self.gain], 1), scaled)

    @torch.no_grad()
    def follow(self, scaled: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        """Scaled states [count, 2·dim] → [count, rows, 2·dim], at the scaled times `elapsed`, which start at 0."""
        if isinstance(self.head, StructuredHead):
            return self.from_canonical(self.head.trace(self.to_canonical(scaled), elapsed, TOLERANCE, EFFORT))
        intervals, interval = np.diff(elapsed), self.layout.interval / self.layout.frame.time
        dt = to_model(self, torch.tensor(intervals.T[..., None]))
        path = to_model(self, torch.tensor(scaled)).repeat(elapsed.shape[1], 1, 1)
        q, p = path[0].chunk(2, dim=-1)
        for step, span in enumerate((np.abs(intervals).max(0) / interval).tolist()):
            # A longer interval than those of training is cut into pieces of their length.
            pieces = 1 if span <= LONGEST_INTERVAL else math.ceil(span - 1e-6)
            for _ in range(pieces):
                q, p = self.head.advance(q, p, dt[step] / pieces, self.integrator)
            torch.cat([q, p], dim=-1, out=path[step + 1])
        return path.transpose(0, 1).double().cpu().numpy()

    def _checked(self, values: ArrayLike, names: list[str]) -> np.ndarray:
        if (values := np.asarray(values, dtype=float)).shape[-1:] != (len(names),):
            raise InputError(f"The last axis must have {len(names)} entries here: {', '.join(names)}.")
        return values

    @np.errstate(all="ignore")
    def rollout(self, starts: ArrayLike, dt: float | np.ndarray, steps: int) -> np.ndarray:
        """States [count, columns] → [count, steps + 1, columns]. `dt` is one interval, or [count, steps].

        A trajectory is NaN from where it meets a singularity.
        """
        starts, layout = np.atleast_2d(self._checked(starts, self.columns)), self.layout
        intervals = np.broadcast_to(dt, (len(starts), steps))
        elapsed = np.pad(intervals.cumsum(1), ((0, 0), (1, 0))) if np.ndim(dt) else np.arange(steps + 1) * dt
        elapsed = np.broadcast_to(elapsed, (len(starts), steps + 1))
        if not (span := np.abs(elapsed).max() / layout.interval) <= MAX_INTEGRATOR_INTERVALS:
            raise InputError(
                f"That rollout spans {span:.3g} of the training data's intervals of {layout.interval:g}, "
                f"and the limit is {MAX_INTEGRATOR_INTERVALS:.0e}. Check the unit of dt, or take fewer steps."
            )
        if ((intervals > 0).any(1) & (intervals < 0).any(1)).any():
            raise InputError("A trajectory's intervals must all have one sign.")
        states = layout.unscaled(self.follow(layout.scaled(starts), elapsed / layout.frame.time))
        states[:, 0] = starts
        return states

    def _units(self) -> np.ndarray:
        unit = np.array(self.layout.frame.unit)
        return np.concatenate([unit, self.layout.frame.action / unit])

    def canonical(self, states: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """States → q and p."""
        scaled = self.to_canonical(self.layout.scaled(self._checked(states, self.columns)))
        q, p = np.split(scaled * self._units() + self.layout.origin, 2, axis=-1)
        return q, p

    def _scaled_pair(self, q: ArrayLike, p: ArrayLike) -> np.ndarray:
        if not self.has_energy:
            raise InputError("This head has no Hamiltonian.")
        pair = np.broadcast_arrays(*(self._checked(part, self.coordinates) for part in (q, p)))
        return (np.concatenate(pair, axis=-1) - self.layout.origin) / self._units()

    @property
    def has_energy(self) -> bool:
        return type(self.head).energy is not HamiltonianHead.energy

    def hamiltonian(self, q: ArrayLike, p: ArrayLike) -> np.ndarray:
        """H, up to a constant. With no masses or momenta given, it is per unit of the first coordinate's mass."""
        return self.in_pieces(self.head.energy, self._scaled_pair(q, p)).astype(float) * self.layout.frame.energy

    def gradients(self, q: ArrayLike, p: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """∂H/∂q and ∂H/∂p."""
        both = self.in_pieces(lambda q, p: torch.cat(self.head.gradients(q, p), 1), self._scaled_pair(q, p))
        by_q, by_p = np.split(both * (self.layout.frame.energy / self._units()), 2, axis=-1)
        return by_q, by_p

    def energy(self, states: ArrayLike) -> np.ndarray:
        """H of states."""
        return self.hamiltonian(*self.canonical(states))

    @np.errstate(all="ignore")
    def outside(self, states: ArrayLike) -> np.ndarray:
        """Which states lie beyond the training data, or break one of its constraints."""
        states = self._checked(states, self.columns)
        inside = self.in_pieces(
            lambda *halves: self.region.holds(torch.cat(halves, 1).double()), self.layout.scaled(states)
        )
        return ~inside | self.layout.chart.violated(states)

    def calculator(self) -> Any:
        """The potential of a fit to atoms, as an ASE calculator."""
        if not self.layout.symbols:
            raise InputError("This model was not fitted to a file of atoms, so it is no ASE calculator.")
        from forge_apps.hamiltonian.calculator import ForgeCalculator

        return ForgeCalculator(self)

    def masses(self, q: ArrayLike | None = None) -> np.ndarray:
        """The mass matrix at `q`, which a constant one does not need."""
        q = self.layout.frame.origin if q is None else q
        frame, unit = self.layout.frame, np.array(self.layout.frame.unit)
        if not isinstance(self.head, StructuredHead):
            raise InputError("Only the head `auto` has masses.")
        scaled = self.in_pieces(lambda q, p: self.structured.inertia(q)[0], self._scaled_pair(q, np.zeros(self.dim)))
        return scaled * (frame.action * frame.time / np.outer(unit, unit))


@dataclass(frozen=True)
class Design:
    """The choices that make a `Dynamics`. Only the structured head has a `structure`."""

    name: str
    head: Callable[..., HamiltonianHead]
    settings: HamiltonianSettings
    structure: Structure | None = None

    def build(self, layout: Layout) -> Dynamics:
        settings, dim = self.settings, layout.chart.dim
        head = self.head(dim, self.structure, layout.frame) if self.structure else self.head(dim)
        order = 2 if settings.integrator == "leapfrog" else 4
        integrator = (GaussLegendre if settings.integrator == "gauss" else Leapfrog)(order, settings.substeps)
        return Dynamics(head, layout, integrator)

    def describe(self, layout: Layout) -> dict[str, Any]:
        return {"head": self.name, "layout": asdict(layout), "structure": self.structure and asdict(self.structure)}
