"""The Hamiltonian app, on seeds and laws that no setting was tuned on: hamiltonian.py [CASE ...]

Set PEER_PYTHON to the Python of an environment with torch, strupnet and pysindy, to run the peers too.
A case of built-in systems may be narrowed, as in noisy:kepler,sho.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from common import SHARED_DATA, measure, spread, timed
from scipy.integrate import solve_ivp

import forge
from forge_apps.hamiltonian.reading.systems import DT, SYSTEMS, TRAIN_COUNT, simulate_source

DATA = SHARED_DATA / "trajectories"
PEERS = ("hnn", "strupnet", "pysindy")
LEAST_PEER_SECONDS = 10
SCORES = ("state_error", "worst_state_error", "energy_drift", "worst_energy_drift")
# These score the results, and no learner sees them.
GM_SUN, STIFFNESS, LIF_STEP = 2.959122e-4, 64.219, 0.99174


def peers(folder: Path, seconds: float, tools: Sequence[str] = PEERS, **job: object) -> dict[str, np.ndarray]:
    """Each peer's forecasts, after as long as forge's whole command took."""
    if not (python := os.environ.get("PEER_PYTHON")):
        return {}
    np.savez(folder / "job.npz", seconds=max(seconds, LEAST_PEER_SECONDS), **job)
    script, paths = Path(__file__).with_name("peers") / "hamiltonian.py", {}
    for peer in tools:
        subprocess.run([python, script, peer, folder / "job.npz", folder / "peer.npy"], check=True)
        paths[peer] = np.load(folder / "peer.npy")
    return paths


def train(folder: Path, *arguments: object) -> tuple[forge.Run, float]:
    run = forge.Run(Path(tempfile.mkdtemp(dir=folder)) / "run")
    cost = timed("hamiltonian", *arguments, "--out", run.path)
    print(f"  {cost}: {run.metrics.get('structure', run.summary[0][:70])}")
    return run, cost.seconds


def systems(
    folder: Path, names: list[str], noise: float, peer_seeds: int, seeds: int = 3, tools: Sequence[str] = PEERS
) -> None:
    for name in names or SYSTEMS:
        print(f"{name}, noise {noise}, seeds 1 to {seeds}")
        rows: dict[str, list[float]] = {}
        for seed in range(1, seeds + 1):
            run, seconds = train(folder, "--system", name, "--noise", noise, "--seed", seed)
            found = {score: run.metrics[score] for score in SCORES} | {"command seconds": seconds}
            data = simulate_source(name, seed, noise).recording
            known, size = data.track < TRAIN_COUNT, data.values.shape[1]
            truth = data.values[~known].reshape(-1, SYSTEMS[name].steps + 1, size)
            job = {"train": data.values[known].reshape(TRAIN_COUNT, -1, size), "dt": DT, "starts": truth[:, 0]}
            for peer, paths in (
                peers(folder, seconds, tools, steps=SYSTEMS[name].steps, **job).items() if seed <= peer_seeds else ()
            ):
                errors = np.linalg.norm(paths - truth, axis=2)[:, -1]
                found |= {peer: np.median(errors), f"{peer}, worst": errors.max()}
            for label, value in found.items():
                rows.setdefault(label, []).append(value)
        print("\n".join(f"  {label}: {spread(values)}" for label, values in rows.items()), flush=True)


def paper(folder: Path, names: list[str]) -> None:
    for name in names or SYSTEMS:
        compare = name == "kepler"
        metrics = (*SCORES, *(f"mlp_{score}" for score in SCORES if compare))
        measure(f"hamiltonian --system {name} --recipe paper{' --compare' * compare}", 1, metrics, folder / name)


def lyapunov(folder: Path, names: list[str]) -> None:
    """How many times a small difference grows e-fold along a test trajectory."""
    for name in names or SYSTEMS:
        system, generator = SYSTEMS[name], np.random.default_rng(1)
        starts = system.starts(generator, 100)
        nudge = 1e-9 * generator.normal(size=starts.shape)
        apart = np.subtract(*(system.simulate(one, system.steps)[:, -1] for one in (starts, starts + nudge)))
        print(f"{name}: {spread(np.log(np.linalg.norm(apart, axis=1) / np.linalg.norm(nudge, axis=0)))}")


def _ring(count: int, generator: np.random.Generator) -> np.ndarray:
    q = generator.uniform(0.9, 1.4, count) * np.exp(1j * generator.uniform(0, 2 * np.pi, count))
    v = q / np.abs(q) * (generator.uniform(-0.2, 0.2, count) + 1j * generator.uniform(0.7, 1, count))
    return np.column_stack([q.real, q.imag, v.real, v.imag])


def _box(dim: int, size: float) -> Callable[[int, np.random.Generator], np.ndarray]:
    return lambda count, generator: generator.uniform(-size, size, (count, 2 * dim))


# Potentials of positions [dim, count], written once the default was fixed, with how their starts are drawn.
INVENTED = {
    "central: -1/r^0.6 + 0.1 r - 0.2 exp(-r^2)": (
        lambda q: -((s := (q * q).sum(0)) ** -0.3) + 0.1 * s**0.5 - 0.2 * np.exp(-s),
        _ring,
    ),
    "central, in space: -1/(1 + sqrt(1 + r^2)) x 8": (lambda q: -8 / (1 + (1 + (q * q).sum(0)) ** 0.5), _box(3, 0.7)),
    "line: cosh x + 0.3 sin 3x": (lambda q: np.cosh(q[0]) + 0.3 * np.sin(3 * q[0]), _box(1, 1.2)),
    "plane: Toda's": (
        lambda q: (np.exp(2 * q[1] + 12**0.5 * q[0]) + np.exp(2 * q[1] - 12**0.5 * q[0]) + np.exp(-4 * q[1])) / 24,
        _box(2, 0.3),
    ),
    "plane: a bowl with a Gaussian bump": (
        lambda q: q[0] ** 2 / 2 + 0.8 * q[1] ** 2 + 0.2 * np.exp(-((q[0] - 0.3) ** 2) - 2 * q[1] ** 2),
        _box(2, 0.7),
    ),
}


def _simulate(potential: Callable[[np.ndarray], np.ndarray], starts: np.ndarray, steps: int) -> np.ndarray:
    def rates(time: float, flat: np.ndarray) -> np.ndarray:
        q, v = flat.reshape(2, -1, len(starts))
        # The complex step gives the gradient to rounding.
        return np.concatenate([*v, *(-potential(q + 1e-30j * axis[:, None]).imag * 1e30 for axis in np.eye(len(q)))])

    times = np.arange(steps + 1) * DT
    solution = solve_ivp(rates, (0, times[-1]), starts.T.ravel(), "DOP853", times, rtol=1e-13, atol=1e-13)
    return solution.y.reshape(*starts.T.shape, -1).transpose(1, 2, 0)


def invented(folder: Path, names: list[str]) -> None:
    generator = np.random.default_rng(1)
    for name, (potential, draw) in INVENTED.items():
        print(name)
        paths, truth = _simulate(potential, draw(1000, generator), 20), _simulate(potential, draw(100, generator), 500)
        positions = "xyz"[: paths.shape[2] // 2]
        columns = ",".join(positions), ",".join(f"v{axis}" for axis in positions)
        run_and_time = np.indices(paths.shape[:2]).reshape(2, -1).T * [1, DT]
        rows = np.column_stack([run_and_time, paths.reshape(len(run_and_time), -1)])
        np.savetxt(folder / "law.csv", rows, delimiter=",", header="run,t,{},{}".format(*columns), comments="")
        options = "--time", "t", "--trajectory", "run", "--positions", columns[0], "--velocities", columns[1]
        run, _ = train(folder, "--data", folder / "law.csv", *options)
        forecasts = (model := forge.load(run)).rollout(truth[:, 0], DT, 500)
        errors, left = np.linalg.norm(forecasts - truth, axis=2)[:, -1], model.outside(forecasts).any(1)
        print(f"  state error: {spread(np.nan_to_num(errors, nan=np.inf))}")
        print(f"  {left.sum()} are named as leaving the region; the worst other: {errors[~left].max():.2g}", flush=True)


def mercury(folder: Path, names: list[str]) -> None:
    columns = [
        "--time",
        "t",
        "--positions",
        "x,y,z",
        "--velocities",
        "vx,vy,vz",
        "--validate-from",
        "2922",
        "--compare",
    ]
    metrics = train(folder, "--data", DATA / "mercury.csv", *columns)[0].metrics
    print(f"  exponent {metrics['force_exponent']:.8f}, GM off by {metrics['force_strength'] / GM_SUN - 1:.2g}")
    print(f"  position RMSE {metrics['position_rmse']:.2g} au; the MLP's {metrics['mlp_position_rmse']:.2g}")


def _rig(folder: Path, file: str, angles: str, rates: str, start: float) -> forge.Run:
    """Every forecast is scored on the held-out angles. The peers get the better of two starting states."""
    options = "--positions", angles, "--angles", angles, "--velocities", rates, "--validate-from", start
    run, seconds = train(folder, "--data", DATA / file, "--time", "t", *options)
    table = np.loadtxt(DATA / file, delimiter=",", skiprows=1)
    known, dim = int((table[:, 0] < start).sum()), angles.count(",") + 1
    smoothed = np.loadtxt(run.path / "states.csv", delimiter=",", skiprows=1)
    starts = np.stack([table[known - 1, 1:], smoothed[smoothed[:, 1] < start][-1, 2:]])
    job = {"train": table[None, :known, 1:], "dt": 0.01, "starts": starts, "steps": len(table) - known}
    print(f"  position RMSE: forge {run.metrics['position_rmse']:.3g}")
    paths = {"forge, from the last measured row": forge.load(run).rollout(starts[:1], 0.01, len(table) - known)}
    for name, path in (paths | peers(folder, seconds, **job)).items():
        errors = np.square(path[:, 1:, :dim] - table[known:, 1 : 1 + dim]).sum(2).mean(1) ** 0.5
        print(f"  position RMSE: {name} {errors.min():.3g}", flush=True)
    return run


def pendulums(folder: Path, names: list[str]) -> None:
    metrics = _rig(folder, "pendulum.csv", "theta", "omega", 36.668).metrics
    print(f"  stiffness {metrics['stiffness'][0]:.5g}, off by {metrics['stiffness'][0] / STIFFNESS - 1:.2%}")
    _rig(folder, "double_pendulum.csv", "theta1,theta2", "omega1,omega2", 69.342)


def lif(folder: Path, names: list[str]) -> None:
    import ase.io
    from ase.vibrations import Vibrations

    from forge_apps.hamiltonian.reading.atoms import WAVENUMBERS

    run, _ = train(folder, "--data", DATA / "lif_nve.xyz", "--dt", LIF_STEP)
    model, start = forge.load(run), np.loadtxt(run.path / "states.csv", delimiter=",", skiprows=1)[0, 2:]
    path = model.rollout(start, LIF_STEP, 5000)[0]
    bond = np.linalg.norm(path[:, :3] - path[:, 3:6], axis=1)
    bond -= bond.mean()
    rises = np.flatnonzero((bond[:-1] < 0) & (bond[1:] >= 0))
    period = np.polyfit(np.arange(len(rises)), rises + bond[rises] / (bond[rises] - bond[rises + 1]), 1)[0] * LIF_STEP
    print(f"  from a rollout: {WAVENUMBERS / period:.2f} per cm")
    for label, masses in {"fitted": run.metrics["masses"], "ASE's": None}.items():
        atoms = ase.io.read(DATA / "lif_nve.xyz", 0)
        atoms.set_masses(masses)
        atoms.positions, atoms.calc = np.reshape(run.metrics["equilibrium"], (-1, 3)), model.calculator()
        vibrations = Vibrations(atoms, name=tempfile.mkdtemp(dir=folder))
        vibrations.run()
        print(f"  Vibrations, with {label} masses {atoms.get_masses()}: {vibrations.get_frequencies()[-1].real:.2f}")
    print(
        "  Hamiltonian:", train(folder, "--data", DATA / "lif_langevin.xyz", "--dt", LIF_STEP)[0].metrics["hamiltonian"]
    )


def million(folder: Path, names: list[str]) -> None:
    generator, system = np.random.default_rng(1), SYSTEMS["kepler"]
    paths = system.simulate(system.starts(generator, 500), 1999, 1e-11).reshape(-1, 4)
    for noise in (0, 0.01):
        rows = np.column_stack(
            [np.indices((500, 2000)).reshape(2, -1).T * [1, DT], paths + noise * generator.normal(size=paths.shape)]
        )
        np.savetxt(folder / "big.csv", rows, "%.12g", ",", header="run,t,x,y,vx,vy", comments="")
        options = ["--time", "t", "--trajectory", "run", "--positions", "x,y", "--velocities", "vx,vy"]
        metrics = train(folder, "--data", folder / "big.csv", *options)[0].metrics
        print(f"  noise {noise}: exponent {metrics['force_exponent']:.8f}")


def rollout(folder: Path, names: list[str]) -> None:
    # Three bodies collide or part long before that many steps.
    for name in names or [name for name in SYSTEMS if name != "three-body"]:
        system, (run, _) = SYSTEMS[name], train(folder, "--system", name, "--seed", 1)
        start = system.starts(np.random.default_rng(2), 1).T
        np.savetxt(folder / "start.csv", start, delimiter=",", header=system.columns, comments="")
        cost = timed(
            "predict", run.path, "--input", folder / "start.csv", "--output", folder / "out.csv", "--steps", 10**5
        )
        model, started = forge.load(run), time.perf_counter()
        path = model.rollout(start, DT, 10**5)[0]
        seconds, energy = time.perf_counter() - started, system.energy(path)
        print(f"  {name}: {cost}; {seconds:.2f} s from Python; true-energy drift {np.ptp(energy):.2g}", flush=True)


CASES: dict[str, Callable[[Path, list[str]], None]] = {
    "exact": lambda folder, names: systems(folder, names, 0, 1),
    "noisy": lambda folder, names: systems(folder, names, 0.01, 3),
    # Where pysindy can write the true law, both are near the limit that noise sets, and three seeds are too few.
    "close": lambda folder, names: systems(folder, names or ["sho", "henon-heiles"], 0.01, 9, 9, ["pysindy"]),
} | {case.__name__: case for case in (paper, lyapunov, invented, mercury, pendulums, lif, million, rollout)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for argument in sys.argv[1:] or CASES:
            case, _, chosen = argument.partition(":")
            print(f"== {argument}", flush=True)
            CASES[case](Path(scratch), chosen.split(",") if chosen else [])
