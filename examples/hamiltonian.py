"""Learn a damped pendulum's law from noisy angles alone, and forecast a swing that was never measured."""

import numpy as np
from scipy.integrate import solve_ivp

import forge


def swing(start: float, times: np.ndarray) -> np.ndarray:
    def rates(time: float, state: np.ndarray) -> list[float]:
        return [state[1], -9.81 * np.sin(state[0]) - 0.1 * state[1]]

    return solve_ivp(rates, (0, times[-1]), [start, 0], t_eval=times, rtol=1e-10, atol=1e-10).y[0]


# Your own measurements take the place of this file.
times = np.arange(600) / 30
angles = swing(2.0, times) + np.random.default_rng(0).normal(0, 0.01, len(times))
np.savetxt("pendulum.csv", np.column_stack([times, angles]), delimiter=",", header="t,theta", comments="")

run = forge.train("hamiltonian", data="pendulum.csv", time="t", positions="theta", angles="theta")
print(*run.summary, f"Report: {run.report}", sep="\n")

[forecast] = forge.load(run).rollout([1.0, 0.0], dt=1 / 30, steps=299)
error = np.abs(forecast[:, 0] - swing(1.0, times[:300])).max()
print(f"Released at 1 rad, the forecast is off by at most {error:.1g} rad.")
