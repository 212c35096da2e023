"""What the measurements conserve. States come from neighbouring rows, as a rollout would conserve its own law."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.preparing.motion import Motion
from forge_apps.hamiltonian.recording import edges_of, evenly

TRACKS, ROWS = 200, 4096
# A quantity counts as conserved if it varies by less than this share, or than this many times its noise.
STEADY, NOISES = 5e-3, 3.0
Quantity = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Balance:
    """Root-mean-square changes along the trajectories, as shares of the quantity's usual parts."""

    name: str
    variation: float
    noise: float
    lost: float = 0.0
    """Of the energy: the part of its variation that the fitted friction should cause."""
    unaccounted: float = 0.0
    """And its variation once that is put back."""

    @property
    def conserved(self) -> bool:
        return self.variation <= max(STEADY, NOISES * self.noise) and self.lost <= STEADY


def _quantities(model: Dynamics) -> dict[str, Quantity]:
    """Each gives its parts [rows, components, parts], whose sum is the quantity."""
    head, frame = model.structured, model.layout.frame
    bodies = np.array(head.structure.bodies or [range(model.dim)])
    if head.structure.periodic:
        return {"angular momentum": lambda q, p: p[:, None, list(head.structure.periodic)]}
    if bodies.shape[1] > 3:
        bodies = bodies.T
    found: dict[str, Quantity] = {"momentum": lambda q, p: p[:, bodies.T]}
    centre = np.zeros(bodies.shape[1])
    if head.radial and head.radial.centre is not None:
        centre = np.array(frame.origin)[bodies[0]] + head.radial.centre.detach().cpu().numpy() * frame.length

    def turning(q: np.ndarray, p: np.ndarray) -> np.ndarray:
        # With no centre of force, about the bodies' common centre, which a steady drift does not upset.
        masses = model.masses().diagonal()[bodies] if len(bodies) > 1 and not centre.any() else None
        arms = q[:, bodies] - (
            centre if masses is None else (q[:, bodies] * masses).sum(1, keepdims=True) / masses.sum(0)
        )
        moments = arms[..., :, None] * p[:, bodies][..., None, :]
        return (moments - moments.mT).reshape(len(q), len(bodies), -1).mT

    return found | ({"angular momentum": turning} if bodies.shape[1] > 1 else {})


def balances(model: Dynamics, motion: Motion) -> list[Balance]:
    """Energy first."""
    rows, layout, dim = motion.training, motion.layout, motion.dim
    at = evenly(np.flatnonzero(np.isin(rows.track, evenly(np.unique(rows.track), TRACKS))), ROWS)
    states, errors = motion.states(rows, at)
    # The ends of a trajectory have neighbours on one side only.
    inner = errors[:, dim] <= 1.5 * np.median(errors[:, dim])
    at, states, errors = at[inner], states[inner], errors[inner]
    edges = edges_of(rows.track[at])

    def variation(values: np.ndarray) -> float:
        means = np.add.reduceat(values, edges[:-1]) / np.diff(edges).reshape(-1, *[1] * (values.ndim - 1))
        return float(np.linalg.norm(values - means.repeat(np.diff(edges), axis=0)) / len(values) ** 0.5)

    # Where rows are far apart, the local fit's own error counts as noise.
    rougher = motion.states(rows, at, degree=4)[0] if len(motion.noise) == dim else states
    shaken = states + errors * np.random.default_rng(0).normal(size=states.shape) + (rougher - states) / 4
    (q, p), (other_q, other_p) = (model.canonical(layout.unscaled(one)) for one in (states, shaken))
    energy = model.hamiltonian(q, p)
    kinetic = float(np.mean(energy - model.hamiltonian(q, 0 * p))) + 1e-300
    work = np.zeros(len(at))
    if friction := model.structured.friction:
        power = friction.power(model.velocities(states)) * layout.frame.energy
        work[1:] = np.cumsum((power[1:] + power[:-1]) / 2 * np.diff(rows.times[at]) * (np.diff(rows.track[at]) == 0))
    sizes = (
        variation(energy),
        variation(model.hamiltonian(other_q, other_p) - energy),
        variation(work),
        variation(energy - work),
    )
    found = [Balance("energy", *(size / abs(kinetic) for size in sizes))]
    for name, quantity in _quantities(model).items():
        parts = quantity(q, p)
        usual = float(np.linalg.norm(parts, axis=1).sum(1).mean())
        noise = variation((quantity(other_q, other_p) - parts).sum(2))
        if name == "angular momentum" and not model.structured.structure.periodic:
            # Motion along a line has none, and must not have its rounding judged against itself.
            usual = max(usual, 0.1 * float(np.sqrt(q.var(0).sum() * np.square(p).mean(0).sum())))
        found.append(Balance(name, variation(parts.sum(2)) / (usual + 1e-300), noise / (usual + 1e-300)))
    return found
