"""Motion made with SciPy from laws that the learner never sees."""

from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

import forge
from forge.tables import write_table


def simulate(acceleration, start, times, **options):
    """States [rows, (q, v)] under `acceleration(q, v)`."""

    def rates(time, state):
        q, v = np.split(state, 2)
        return np.concatenate([v, np.atleast_1d(acceleration(q, v))])

    options = {"method": "DOP853", "rtol": 1e-12, "atol": 1e-12} | options
    return solve_ivp(rates, (times[0], times[-1]), np.asarray(start, float), t_eval=times, **options).y.T


def save(header, *columns, name="data.csv"):
    write_table(Path(name), header.split(","), np.column_stack(columns).tolist())
    return name


def runs(acceleration, starts, times):
    """Rows of (run, t, q, v)."""
    return np.concatenate(
        [
            np.column_stack([0 * times + run, times, simulate(acceleration, start, times)])
            for run, start in enumerate(starts)
        ]
    )


def learn(positions, data="data.csv", **options):
    options = options if "dt" in options else {"time": "t"} | options
    return forge.train("hamiltonian", data=data, positions=positions, **options)


def said(run):
    return " ".join(run.summary)


def gravity(q, v):
    return -q / np.linalg.norm(q) ** 3


def swing(q, v):
    return -9.81 * np.sin(q)


def double_pendulum(q, v):
    """Lengths 1 and 0.7, masses 1 and 0.5, g = 9.81."""
    sine, cosine = np.sin(q[0] - q[1]), np.cos(q[0] - q[1])
    masses = [[1.5, 0.35 * cosine], [0.35 * cosine, 0.245]]
    pulls = [-0.35 * sine * v[1] ** 2 - 14.715 * np.sin(q[0]), 0.35 * sine * v[0] ** 2 - 3.4335 * np.sin(q[1])]
    return np.linalg.solve(masses, pulls)


def noise(shape, size, seed=0):
    return size * np.random.default_rng(seed).normal(size=shape)
