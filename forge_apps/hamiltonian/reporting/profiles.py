"""The potential and its force along lines through the data, in the user's units."""

from typing import NamedTuple

import numpy as np
import torch

from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.reporting.formula import link_names

POINTS = 101


class Profile(NamedTuple):
    """`potential` is measured from its value at the middle point. `force` acts towards larger `positions`."""

    name: str
    positions: np.ndarray
    potential: np.ndarray
    force: np.ndarray


@torch.no_grad()
def radial_profiles(model: Dynamics, distances: np.ndarray) -> list[Profile]:
    """One for each kind of link, over the range of the scaled `distances` [rows, links] that the data has.

    The other distances are held at their medians.
    """
    radial, frame, profiles = model.structured.radial, model.layout.frame, []
    assert radial
    for name, members in zip(link_names(model), radial.to_kinds.T.bool().cpu().numpy(), strict=True):
        grid, link = np.linspace(distances[:, members].min(), distances[:, members].max(), POINTS), members.argmax()
        squares = np.tile(np.median(distances, axis=0) ** 2, (POINTS, 1))
        squares[:, link] = grid**2
        potential = radial.along_links(torch.tensor(squares).to(model.gain)).sum(1).cpu().numpy() * frame.energy
        force = -radial.tension(np)(squares)[:, link] * grid * (frame.energy / frame.length)
        profiles.append(Profile(f"distance, {name}", grid * frame.length, potential - potential[POINTS // 2], force))
    return profiles


def axis_profiles(model: Dynamics, through: np.ndarray, low: np.ndarray, high: np.ndarray) -> list[Profile]:
    """Along each coordinate from `low` to `high`, with the others at `through`. Angles are in radians."""
    profiles = []
    for axis, (name, shown) in enumerate(zip(model.coordinates, model.layout.chart.shown, strict=True)):
        q = np.tile(through, (POINTS, 1))
        q[:, axis] = np.linspace(low[axis], high[axis], POINTS)
        potential, force = model.hamiltonian(q, 0 * q), -model.gradients(q, 0 * q)[0][:, axis]
        profiles.append(Profile(name, q[:, axis] * shown, potential - potential[POINTS // 2], force))
    return profiles
