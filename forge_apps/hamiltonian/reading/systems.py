"""Simulated systems. Their laws make the data and score the result, and reach no learner."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp

from forge_apps.hamiltonian.recording import Recording, Source, joined

DT = 0.1
TRAIN_COUNT, TRAIN_STEPS, TEST_COUNT = 1000, 20, 100
BODY_MASSES, CLOSEST = np.array([1.0, 0.8, 0.6]), 0.5
Generator = np.random.Generator


@dataclass(frozen=True)
class System:
    """States are [2·dim, count] here. `steps` is the length of a test trajectory: a few Lyapunov times, if chaotic."""

    columns: str
    hamiltonian: Callable[[np.ndarray], np.ndarray]
    rates: Callable[[np.ndarray], list[np.ndarray]]
    starts: Callable[[Generator, int], np.ndarray]
    steps: int = 500

    def energy(self, states: np.ndarray) -> np.ndarray:
        """Of states [..., 2·dim]."""
        return self.hamiltonian(states.reshape(-1, states.shape[-1]).T).reshape(states.shape[:-1])

    def simulate(self, starts: np.ndarray, steps: int, tolerance: float = 1e-13) -> np.ndarray:
        """[count, steps + 1, 2·dim], by DOP853."""

        def rates(time: float, flat: np.ndarray) -> np.ndarray:
            return np.concatenate(self.rates(flat.reshape(starts.shape)), axis=None)

        times = np.arange(steps + 1) * DT
        solution = solve_ivp(rates, (0, times[-1]), starts.ravel(), "DOP853", times, rtol=tolerance, atol=tolerance)
        return solution.y.reshape(*starts.shape, -1).transpose(1, 2, 0).copy()


def _below(
    energy: Callable[[np.ndarray], np.ndarray], limits: tuple[float, float], box: list[float]
) -> Callable[[Generator, int], np.ndarray]:
    """Starts drawn evenly from the states within ±box whose energy is within the limits."""

    def draw(generator: Generator, count: int) -> np.ndarray:
        states = generator.uniform(-1, 1, (len(box), 100 * count + 1000)) * np.array(box)[:, None]
        energies = energy(states)
        return states[:, (limits[0] <= energies) & (energies <= limits[1])][:, :count]

    return draw


def _oscillator(s: np.ndarray) -> np.ndarray:
    return (s[0] ** 2 + s[1] ** 2) / 2


def _pendulum(s: np.ndarray) -> np.ndarray:
    return s[1] ** 2 / 2 + 1 - np.cos(s[0])


def _kepler_starts(generator: Generator, count: int) -> np.ndarray:
    """Orbits with GM = 1, semi-major axes from 0.8 to 1.5 and eccentricities up to 0.4."""
    axis, eccentricity = generator.uniform(0.8, 1.5, count), generator.uniform(0, 0.4, count)
    anomaly, periapsis = generator.uniform(0, 2 * np.pi, (2, count))
    semi_latus, direction = axis * (1 - eccentricity**2), np.exp(1j * (anomaly + periapsis))
    q = semi_latus / (1 + eccentricity * np.cos(anomaly)) * direction
    p = 1j * (direction + eccentricity * np.exp(1j * periapsis)) / np.sqrt(semi_latus)
    return np.stack([q.real, q.imag, p.real, p.imag])


def _double_velocities(s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cosine = np.cos(s[0] - s[1])
    return (s[2] - cosine * s[3]) / (2 - cosine**2), (2 * s[3] - cosine * s[2]) / (2 - cosine**2)


def _double_pendulum(s: np.ndarray) -> np.ndarray:
    upper, lower = _double_velocities(s)
    return (upper * s[2] + lower * s[3]) / 2 + 3 - 2 * np.cos(s[0]) - np.cos(s[1])


def _double_rates(s: np.ndarray) -> list[np.ndarray]:
    upper, lower = _double_velocities(s)
    coupling = upper * lower * np.sin(s[0] - s[1])
    return [upper, lower, -coupling - 2 * np.sin(s[0]), coupling - np.sin(s[1])]


def _henon_heiles(s: np.ndarray) -> np.ndarray:
    return np.square(s).sum(0) / 2 + s[0] ** 2 * s[1] - s[1] ** 3 / 3


def _henon_heiles_starts(generator: Generator, count: int) -> np.ndarray:
    # Beyond the saddles, at distance 1, lie states of the same energy that escape.
    return _below(lambda s: _henon_heiles(s) + (np.hypot(*s[:2]) > 1), (0.1, 0.16), [1, 1, 0.6, 0.6])(generator, count)


def _separations(s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each body to the next [3, 2, count], and the distances [3, count]."""
    places = s[:6].reshape(3, 2, -1)
    offsets = np.roll(places, -1, axis=0) - places
    return offsets, np.hypot(offsets[:, 0], offsets[:, 1])


def _three_bodies(s: np.ndarray) -> np.ndarray:
    potential = -(BODY_MASSES * np.roll(BODY_MASSES, -1)) @ (1 / _separations(s)[1])
    return 1 / (2 * BODY_MASSES.repeat(2)) @ np.square(s[6:]) + potential


def _three_body_rates(s: np.ndarray) -> list[np.ndarray]:
    offsets, distances = _separations(s)
    # The floor only speeds up the orbits that are thrown away for coming so close.
    strengths = (BODY_MASSES * np.roll(BODY_MASSES, -1))[:, None] / distances.clip(min=0.9 * CLOSEST) ** 3
    pulls = offsets * strengths[:, None]
    return [s[6:] / BODY_MASSES.repeat(2)[:, None], pulls - np.roll(pulls, 1, axis=0)]


def _three_body_starts(generator: Generator, count: int) -> np.ndarray:
    """Lagrange's unstable triangle, of side 1.7, perturbed and left to run for a while. No two bodies come close."""
    system, total, masses = SYSTEMS["three-body"], 3 * count + 100, BODY_MASSES[:, None]
    jitter = 0.05 * (generator.normal(size=(2, 3, total)) + 1j * generator.normal(size=(2, 3, total)))
    q = np.exp(2j * np.pi * (np.arange(3)[:, None] / 3 + generator.uniform(size=total))) + jitter[0]
    v = 1j * q * np.sqrt(BODY_MASSES.sum() / 3**1.5) + jitter[1]
    q, v = (part - (masses * part).sum(0) / masses.sum() for part in (q, v))
    starts = np.concatenate([np.stack([part.real, part.imag], 1).reshape(6, -1) for part in (q, masses * v)])
    steps = system.steps if count <= TEST_COUNT else TRAIN_STEPS
    paths = system.simulate(starts, system.steps, 1e-6)
    paths = paths[(_separations(paths.reshape(-1, 12).T)[1].min(0).reshape(total, -1) > CLOSEST).all(1)][:count]
    return paths[np.arange(count), generator.integers(system.steps - steps + 1, size=count)].T


SYSTEMS = {
    "sho": System("x,p", _oscillator, lambda s: [s[1], -s[0]], _below(_oscillator, (0.1, 1.1), [1.5, 1.5])),
    "pendulum": System("theta,p", _pendulum, lambda s: [s[1], -np.sin(s[0])], _below(_pendulum, (0.1, 1.7), [3, 2])),
    "kepler": System(
        "x,y,px,py",
        lambda s: np.square(s[2:]).sum(0) / 2 - 1 / np.hypot(*s[:2]),
        lambda s: [s[2:], -s[:2] / np.hypot(*s[:2]) ** 3],
        _kepler_starts,
    ),
    "double-pendulum": System(
        "theta1,theta2,p1,p2",
        _double_pendulum,
        _double_rates,
        _below(_double_pendulum, (2, 3.5), [2.5, 3.2, 4, 3]),
        200,
    ),
    "henon-heiles": System(
        "x,y,px,py",
        _henon_heiles,
        lambda s: [s[2:], -s[0] - 2 * s[0] * s[1], -s[1] - s[0] ** 2 + s[1] ** 2],
        _henon_heiles_starts,
    ),
    "three-body": System(
        "x1,y1,x2,y2,x3,y3,px1,py1,px2,py2,px3,py3", _three_bodies, _three_body_rates, _three_body_starts, 80
    ),
}


def simulate_source(name: str, seed: int, noise: float) -> Source:
    """Short training trajectories, with noise of this share of each column's spread, and exact ones to score."""
    system, generator = SYSTEMS[name], np.random.default_rng(seed)
    train = system.simulate(system.starts(generator, TRAIN_COUNT), TRAIN_STEPS)
    test = system.simulate(system.starts(generator, TEST_COUNT), system.steps)
    train += noise * train.std((0, 1)) * generator.normal(size=train.shape)
    rows = joined([Recording.of_runs(np.arange(part.shape[1]) * DT, part) for part in (train, test)])
    columns, scored = system.columns.split(","), rows.track >= TRAIN_COUNT
    return Source(rows, columns, [name], momenta=True, simulated=scored, true_energy=system.energy)
