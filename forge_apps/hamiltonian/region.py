"""Where the training data lies."""

import numpy as np
import torch
from torch import Tensor, nn

from forge.heads.hamiltonian import HamiltonianHead
from forge.heads.hamiltonian.structured.design import Structure
from forge.heads.hamiltonian.structured.head import StructuredHead
from forge_apps.hamiltonian.recording import spread_out

MARGIN, THINNEST = 0.1, 0.01
LANDMARKS, SMALLEST_HOLE = 256, 0.25


class Region(nn.Module):
    """Tests that follow the model's symmetries. States are [rows, 2·dim], in the head's units.

    A state must lie in the data's box, along its principal axes, unless only distances between bodies matter.
    Each distance that a potential depends on must lie in its range. A potential of no such form also
    needs data near the position.
    """

    axes: Tensor
    bounds: Tensor
    landmarks: Tensor
    spread: Tensor
    reach: Tensor

    def __init__(self, head: HamiltonianHead) -> None:
        super().__init__()
        structured = head if isinstance(head, StructuredHead) else None
        structure = structured.structure if structured else Structure(smooth=1)
        self.dim, self.angles = head.dim, list(structure.periodic)
        self.turn_rates = [structured.frame.unit[index] for index in self.angles] if structured else []
        self.squares = structured.radial.squares if structured and structured.radial else None
        self.boxed = structure.radial != "pairwise" or structure.degree > 1
        self.is_generic, self.has_curve = bool(structure.smooth), bool(structure.curve or structure.coupling)
        self.has_holes = self.is_generic or structure.degree > 2
        places = head.dim + len(self.angles)
        size = (places + head.dim) * self.boxed
        links = len(structured.radial.links) if structured and structured.radial else 0
        shapes = {
            "axes": (size, size),
            "bounds": (2, size + links),
            "landmarks": (LANDMARKS, places),
            "spread": (places,),
        }
        for name, shape in (shapes | {"reach": ()}).items():
            self.register_buffer(name, torch.ones(shape, dtype=torch.float64))

    def _places(self, states: Tensor) -> Tensor:
        rates = states.new_tensor(self.turn_rates)
        phases, others = (
            states[:, self.angles] * rates,
            [index for index in range(self.dim) if index not in self.angles],
        )
        return torch.cat([states[:, others], phases.cos() / rates, phases.sin() / rates], dim=1)

    def _boxed(self, states: Tensor) -> Tensor:
        return torch.cat([self._places(states), states[:, self.dim :]], dim=1)[:, : len(self.axes)]

    def _measures(self, states: Tensor) -> Tensor:
        along = self._boxed(states) @ self.axes
        return torch.cat([along, self.squares(states[:, : self.dim]).sqrt()], dim=1) if self.squares else along

    @torch.no_grad()
    def enclose(self, states: Tensor) -> None:
        if self.boxed:
            self.axes.copy_(torch.linalg.eigh(self._boxed(states).T.cov())[1])
        low, high = self._measures(states).aminmax(dim=0)
        below = above = MARGIN * (high - low) + THINNEST
        # Near the centre of a force, a small distance is a large change.
        below = torch.cat([below[: len(self.axes)], torch.minimum(below, MARGIN * low)[len(self.axes) :]])
        self.bounds.copy_(torch.stack([low - below, high + above]))
        if self.has_holes:
            places = self._places(states)
            self.spread.copy_(places.std(0).clamp_min(THINNEST))
            chosen, gap = spread_out((places / self.spread).cpu().numpy(), LANDMARKS)
            self.landmarks.copy_(places[chosen] / self.spread)
            self.reach.fill_(max(3 * gap, SMALLEST_HOLE * np.sqrt(self.dim)))

    def _near_data(self, states: Tensor) -> Tensor:
        return torch.cdist(self._places(states) / self.spread, self.landmarks).amin(1) <= self.reach

    def holds(self, states: Tensor) -> Tensor:
        measures = self._measures(states)
        inside = ((measures >= self.bounds[0]) & (measures <= self.bounds[1])).all(1)
        if self.has_holes:
            inside &= self._near_data(states)
        return inside

    @torch.no_grad()
    def surrounds(self, places: np.ndarray, sample: np.ndarray) -> np.ndarray:
        """Whether the potential is known at `places` [count, dim], given a `sample` of the data's positions.

        An orbit may circle an equilibrium that it never visits. A short formula holds there, and a curve does not.
        """
        both = torch.tensor(np.vstack([places, sample])).to(self.bounds)
        measures = [self._places(both)] * self.boxed
        measures += [self.squares(both).sqrt()] if self.squares and (self.has_curve or not self.boxed) else []
        ours, theirs = torch.cat(measures, dim=1).split([len(places), len(sample)])
        low, high = theirs.aminmax(dim=0)
        margin = MARGIN * (high - low) + THINNEST
        inside = ((ours >= low - margin) & (ours <= high + margin)).all(1)
        if self.is_generic:
            inside &= self._near_data(both[: len(places)])
        return inside.cpu().numpy()
