"""Simulated systems. Their laws make the data and score the result, and reach no learner."""

import numpy as np
from scipy.integrate import solve_ivp

from forge_apps.hamiltonian.trajectories import Motion, Trajectory

DT = 0.1
TRAIN_ORBITS, TRAIN_STEPS = 1000, 20
TEST_ORBITS, TEST_STEPS = 100, 500


def kepler_energy(states: np.ndarray) -> np.ndarray:
    return np.square(states[..., 2:]).sum(-1) / 2 - 1 / np.linalg.norm(states[..., :2], axis=-1)


def _kepler_rates(time: float, flat: np.ndarray) -> np.ndarray:
    q, p = flat.reshape(2, 2, -1)
    return np.concatenate([p, -q / np.square(q).sum(0) ** 1.5]).ravel()


def kepler_orbits(count: int, steps: int, generator: np.random.Generator) -> list[Trajectory]:
    """Orbits with GM = 1, semi-major axes from 0.8 to 1.5 and eccentricities up to 0.4."""
    axis, eccentricity = generator.uniform(0.8, 1.5, count), generator.uniform(0, 0.4, count)
    anomaly, periapsis = generator.uniform(0, 2 * np.pi, (2, count))
    semi_latus, direction = axis * (1 - eccentricity**2), np.exp(1j * (anomaly + periapsis))
    q = semi_latus / (1 + eccentricity * np.cos(anomaly)) * direction
    p = 1j * (direction + eccentricity * np.exp(1j * periapsis)) / np.sqrt(semi_latus)
    times = np.arange(steps + 1) * DT
    start = np.concatenate([q.real, q.imag, p.real, p.imag])
    solution = solve_ivp(_kepler_rates, (0, times[-1]), start, "DOP853", times, rtol=1e-13, atol=1e-13)
    return [Trajectory(times, states) for states in solution.y.reshape(4, count, -1).transpose(1, 2, 0).copy()]


def kepler(seed: int) -> Motion:
    generator = np.random.default_rng(seed)
    train, test = (
        kepler_orbits(TRAIN_ORBITS, TRAIN_STEPS, generator),
        kepler_orbits(TEST_ORBITS, TEST_STEPS, generator),
    )
    return Motion(["x", "y", "px", "py"], train, test, true_energy=kepler_energy)
