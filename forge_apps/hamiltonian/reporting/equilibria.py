"""Where the force vanishes, and the small oscillations there. All is in the head's units."""

from typing import NamedTuple

import numpy as np
import torch

from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.preparing.angles import wrapped
from forge_apps.hamiltonian.recording import spread_out

GUESSES, MOST_LISTED = 24, 8
STEP, ITERATIONS = 1e-3, 30
FLAT = 1e-5
"""A mode this much softer than the stiffest is a symmetry, such as a translation."""


class Equilibrium(NamedTuple):
    """`stiffness` holds the squared angular frequency of each mode, the softest first."""

    place: np.ndarray
    stiffness: np.ndarray

    @property
    def stable(self) -> bool:
        return bool((self.stiffness > 0).all())


def _force_and_hessian(model: Dynamics, places: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """By differences of fourth order, which also pass over the centre of a power law."""
    shifts = np.eye(model.dim) * step * np.array([1, -1, 2, -2])[:, None, None]
    force = model.structured.force(np)
    near = force((places[:, None, None] + shifts).reshape(-1, model.dim)).reshape(len(places), *shifts.shape)
    hessian = (8 * (near[:, 1] - near[:, 0]) - (near[:, 3] - near[:, 2])) / (12 * step)
    return np.nan_to_num(force(places), posinf=1e100, neginf=-1e100), np.nan_to_num(
        hessian + hessian.mT, posinf=0, neginf=0
    ) / 2


@np.errstate(all="ignore")
def settle(model: Dynamics, places: np.ndarray, iterations: int = ITERATIONS) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method from each of `places`, and which of them came to rest."""
    usual = np.abs(model.structured.inertia.usual.cpu().numpy())
    for _ in range(iterations):
        force, hessian = _force_and_hessian(model, places, STEP)
        move = (np.linalg.pinv(hessian, FLAT, hermitian=True) @ force[..., None])[..., 0]
        places = places + move / np.maximum(1, 2 * np.linalg.norm(move, axis=1, keepdims=True))
        if np.abs(move).max() < 1e-9:
            break
    return places, (np.abs(force / usual).max(1) < 1e-6) & (np.abs(move).max(1) < 1e-4)


@torch.no_grad()
def modes(model: Dynamics, place: np.ndarray) -> np.ndarray:
    """Every mode's squared angular frequency, symmetries included."""
    inertia = model.structured.inertia
    masses = inertia(torch.tensor(place[None]).to(model.gain))[0][0].cpu().numpy()
    try:
        # SciPy solves this in one call, but takes a quarter of a second to import.
        unweigh = np.linalg.inv(np.linalg.cholesky(masses))
        return np.linalg.eigvalsh(unweigh @ _force_and_hessian(model, place[None], STEP)[1][0] @ unweigh.T)
    except np.linalg.LinAlgError:
        return np.full(model.dim, np.nan)


def without_symmetries(stiffness: np.ndarray, count: int | None = None) -> np.ndarray:
    """The `count` stiffest modes, or those that are not flat."""
    sizes = np.abs(stiffness)
    count = int((sizes > 10 * FLAT * sizes.max()).sum()) if count is None else count
    return np.sort(stiffness[np.argsort(-sizes)[:count]])


def find_equilibria(model: Dynamics, sample: np.ndarray) -> list[Equilibrium]:
    """Those within reach of the data `sample` of positions: stable ones first, and then by their potential."""
    head, unit = model.structured, np.array(model.layout.frame.unit)
    angles, middle = list(head.structure.periodic), np.median(sample, axis=0)
    if not head.potentials:
        return []
    places, resting = settle(model, np.vstack([middle, sample[spread_out(sample, min(GUESSES, 200 // model.dim))[0]]]))
    places[:, angles] = middle[angles] + wrapped((places - middle)[:, angles] * unit[angles]) / unit[angles]
    places = places[resting & model.region.surrounds(places, sample)]
    if not len(places):
        return []
    heights = model.in_pieces(lambda q, p: head.potential(q), np.hstack([places, places]))
    found: list[tuple[float, Equilibrium]] = []
    for place, height in zip(places, heights, strict=True):
        stiffness = without_symmetries(modes(model, place))
        # With a symmetry, a whole family of places is one equilibrium, and its height tells it.
        same = [
            abs(height - level) < 1e-8 if len(stiffness) < model.dim else np.abs(place - other.place).max() < 1e-2
            for level, other in found
        ]
        if len(stiffness) and not any(same):
            found.append((height, Equilibrium(place, stiffness)))
    return [one for _, one in sorted(found, key=lambda pair: (not pair[1].stable, round(pair[0], 6)))][:MOST_LISTED]
