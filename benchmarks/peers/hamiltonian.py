"""Outside tools on a job that benchmarks/hamiltonian.py wrote: hamiltonian.py PEER JOB.npz OUT.npy

Run it in an environment of its own, with torch, strupnet and pysindy. The job has `train` [runs, rows, (q, p)],
`dt`, `starts`, `steps` and `seconds`. Each peer tries several settings, and is judged as forge's candidates
are: by short rollouts on a fifth of the training data. Forecasting is not charged to its time.
"""

import itertools
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.signal import savgol_filter

Step = Callable[[np.ndarray], np.ndarray]
# Savitzky-Golay windows and degrees: one for exact data, and two for noise.
SMOOTHINGS = ((7, 6), (11, 5), (19, 5))


def roll(step: Step, states: np.ndarray, steps: int) -> np.ndarray:
    path = [states]
    for _ in range(steps):
        path.append(np.nan_to_num(step(path[-1]), nan=1e6).clip(-1e6, 1e6))
    return np.stack(path, axis=1)


def runge_kutta(rates: Step, dt: float, substeps: int = 2) -> Step:
    def step(x: np.ndarray) -> np.ndarray:
        h = dt / substeps
        for _ in range(substeps):
            a = rates(x)
            b = rates((x + h / 2 * a).clip(-1e6, 1e6))
            c = rates((x + h / 2 * b).clip(-1e6, 1e6))
            x = (x + h / 6 * (a + 2 * b + 2 * c + rates((x + h * c).clip(-1e6, 1e6)))).clip(-1e6, 1e6)
        return x

    return step


class Job:
    def __init__(self, path: str) -> None:
        file = np.load(path)
        self.train, self.dt, self.seconds = file["train"], float(file["dt"]), float(file["seconds"])
        self.starts, self.steps, self.size = file["starts"], int(file["steps"]), self.train.shape[2]
        self.middle, self.spread = self.train.mean((0, 1)), self.train.std((0, 1))
        runs, rows = self.train.shape[:2]
        if runs >= 10:
            self.fitted, self.aside = self.train[runs // 5 :], self.train[: runs // 5]
        else:
            self.fitted, rest = np.split(self.train, [rows * 4 // 5], axis=1)
            length = rest.shape[1] // 8
            self.aside = rest[:, : 8 * length].reshape(-1, length, self.size)
        rough = np.median(np.abs(np.diff(self.train, 6, axis=1))) / 20 / self.spread.mean()
        self.smoothings = SMOOTHINGS if rough > 1e-4 else SMOOTHINGS[:1]

    def smoothed(self, runs: np.ndarray, smoothing: tuple[int, int], trim: int = 2) -> tuple[np.ndarray, np.ndarray]:
        """States and rates, without the rows at the ends, where the filter is at its worst."""
        states, rates = (savgol_filter(runs, *smoothing, deriv=order, delta=self.dt, axis=1) for order in (0, 1))
        return states[:, trim:-trim], rates[:, trim:-trim]

    def judge(self, step: Step) -> float:
        truth = self.smoothed(self.aside, self.smoothings[len(self.smoothings) // 2])[0]
        path = roll(step, truth[:, 0], truth.shape[1] - 1)
        return float(np.square(((path - truth) / self.spread).clip(-1, 1)).mean())


def descend(parameters: Any, loss: Callable[[], Any], seconds: float, rate: float) -> None:
    import torch

    optimizer, started = torch.optim.Adam(parameters, rate), time.perf_counter()
    while (share := (time.perf_counter() - started) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = rate * (1 + np.cos(np.pi * share)) / 2
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()


def best_network(job: Job, train: Callable[[Any, np.ndarray, float], Step], options: list[Any]) -> Step:
    """Two fifths of the time choose among the options, and the rest trains the choice on all the data."""
    chosen = min(options, key=lambda one: job.judge(train(one, job.fitted, 0.4 * job.seconds / len(options))))
    print("chose", chosen, file=sys.stderr)
    return train(chosen, job.train, 0.6 * job.seconds)


def hnn(job: Job) -> Step:
    """Greydanus, Dzamba and Yosinski (2019): a tanh MLP for H, whose symplectic gradient is fitted to the rates."""
    import torch
    from torch import nn

    middle, spread = (torch.tensor(part, dtype=torch.float32) for part in (job.middle, job.spread))

    def train(option: Any, runs: np.ndarray, seconds: float) -> Step:
        width, rate = option
        smoothed = job.smoothed(runs, job.smoothings[len(job.smoothings) // 2])
        states, targets = (torch.tensor(part.reshape(-1, job.size), dtype=torch.float32) for part in smoothed)
        net = nn.Sequential(
            nn.Linear(job.size, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
        )
        size = float((targets.std(0) * spread.roll(job.size // 2)).mean())

        def rates(x: torch.Tensor, training: bool = True) -> torch.Tensor:
            energy = size * net((x.requires_grad_() - middle) / spread).sum()
            by_q, by_p = torch.autograd.grad(energy, x, create_graph=training)[0].chunk(2, dim=1)
            return torch.cat([by_p, -by_q], dim=1)

        def loss() -> torch.Tensor:
            rows = torch.randint(len(states), (256,))
            return ((rates(states[rows]) - targets[rows]) / scale).square().mean()

        scale = targets.std(0)
        descend(net.parameters(), loss, seconds, rate)
        return runge_kutta(lambda x: rates(torch.tensor(x, dtype=torch.float32), False).numpy(), job.dt)

    return best_network(job, train, [(200, 1e-3), (64, 1e-2), (128, 5e-3)])


def strupnet(job: Job) -> Step:
    import torch
    from strupnet import SympNet

    # It wants (p, q). A shift, and one factor for each half, keep the map symplectic up to a constant.
    scale = np.repeat([half.mean() for half in np.split(job.spread, 2)], job.size // 2)

    def inward(states: np.ndarray) -> torch.Tensor:
        return torch.tensor(np.roll((states - job.middle) / scale, job.size // 2, axis=-1).reshape(-1, job.size))

    def train(option: Any, runs: np.ndarray, seconds: float) -> Step:
        states = job.smoothed(runs, job.smoothings[len(job.smoothings) // 2])[0]
        before, after, h = inward(states[:, :-1]), inward(states[:, 1:]), torch.tensor([0.1], dtype=torch.float64)
        net = SympNet(dim=job.size // 2, **option).double()

        def loss() -> torch.Tensor:
            rows = torch.randint(len(before), (512,))
            return (net(before[rows], h) - after[rows]).square().mean() * 100

        descend(net.parameters(), loss, seconds, 2e-2)
        return lambda x: np.roll(net(inward(x), h).detach().numpy(), job.size // 2, axis=1) * scale + job.middle

    layers = 4 + 2 * job.size
    options = [
        {"method": "P", "layers": 4, "max_degree": 2},
        {"method": "P", "layers": layers, "max_degree": 4},
        {"method": "R", "layers": layers, "width": 16},
        {"method": "G", "layers": 4, "width": 64},
    ]
    return best_network(job, train, options)


def _libraries(dim: int) -> Iterator[tuple[str, Any]]:
    """The smallest first: polynomials, and harmonics of the positions and of their differences."""
    import pysindy as ps

    positions, rates = list(range(dim)), list(range(dim, 2 * dim))
    yield "linear", ps.PolynomialLibrary(1)
    yield (
        "harmonics",
        ps.GeneralizedLibrary([ps.PolynomialLibrary(1), ps.FourierLibrary(1)], inputs_per_library=[rates, positions]),
    )
    for degree in (2, 3, 5) if dim < 3 else (2, 3):
        yield f"degree {degree}", ps.PolynomialLibrary(degree)
    if dim == 2:
        for order in (2, 4):
            waves = [
                (i, j)
                for i in range(order + 1)
                for j in range(-order, order + 1)
                if (i, j) > (0, 0) and abs(i + j) <= 1
            ]
            functions = [lambda a, b, f=f, i=i, j=j: f(i * a + j * b) for i, j in waves for f in (np.sin, np.cos)]
            yield (
                f"harmonics to {order}, times rates",
                ps.GeneralizedLibrary(
                    [ps.CustomLibrary(functions), ps.PolynomialLibrary(2)],
                    tensor_array=[[1, 1]],
                    inputs_per_library=[positions, rates],
                ),
            )


def pysindy(job: Job) -> Step:
    import pysindy as ps

    def fit(library: Any, smoothing: tuple[int, int], threshold: float, runs: np.ndarray) -> Step:
        states, rates = (part.reshape(-1, job.size) for part in job.smoothed(runs, smoothing))
        model = ps.SINDy(ps.STLSQ(threshold, alpha=1e-8), library).fit(states, job.dt, x_dot=rates)
        return runge_kutta(lambda x: np.asarray(model.predict(x)), job.dt)

    started, scores, libraries = time.perf_counter(), {}, dict(_libraries(job.size // 2))
    grid = itertools.product((0.05, 0.0, 0.005), job.smoothings[::-1][1:] + job.smoothings[-1:], libraries)
    for threshold, smoothing, name in grid:
        # Every library gets one try, even if that takes longer than it was given.
        if len(scores) >= len(libraries) and time.perf_counter() - started > job.seconds:
            break
        scores[name, smoothing, threshold] = job.judge(fit(libraries[name], smoothing, threshold, job.fitted))
    # Within what noise explains, the simpler and sparser model is the better bet.
    name, *chosen = next(key for key, score in scores.items() if score <= 1.02 * min(scores.values()))
    print("chose", name, *chosen, f"of {len(scores)}", file=sys.stderr)
    return fit(libraries[name], *chosen, job.train)


if __name__ == "__main__":
    peer, job_file, out = sys.argv[1:]
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    task = Job(job_file)
    np.save(out, roll({"hnn": hnn, "strupnet": strupnet, "pysindy": pysindy}[peer](task), task.starts, task.steps))
