from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import forge
from forge.heads.hamiltonian.integrators import Leapfrog
from forge.tables import read_table, write_table
from forge_apps.hamiltonian import settings
from forge_apps.hamiltonian.systems import kepler_energy, kepler_orbits

OSCILLATOR = ["--time", "t", "--positions", "x", "--velocities", "v"]


def pendulum_step(integrator, state, dt):
    return torch.cat(
        integrator(lambda p: p, lambda q: -q.sin(), *state.split(1), torch.tensor(dt, dtype=torch.float64))
    )


@pytest.mark.parametrize("order", [2, 4])
def test_integrators_have_their_order_and_are_symplectic_and_reversible(order):
    start = torch.tensor([1.0, 0.5], dtype=torch.float64)
    exact = solve_ivp(lambda t, y: [y[1], -np.sin(y[0])], (0, 2), start.numpy(), "DOP853", rtol=1e-13, atol=1e-13).y[
        :, -1
    ]
    coarse, fine = (np.linalg.norm(pendulum_step(Leapfrog(order, n), start, 2.0).numpy() - exact) for n in (20, 40))
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.05)
    step = Leapfrog(order, 2)
    jacobian = torch.autograd.functional.jacobian(lambda state: pendulum_step(step, state, 0.7), start)
    assert float(jacobian.det()) == pytest.approx(1, abs=1e-13)
    torch.testing.assert_close(pendulum_step(step, pendulum_step(step, start, 0.7), -0.7), start, rtol=0, atol=1e-14)


def test_the_simulated_orbits_obey_keplers_equation():
    for times, states in kepler_orbits(5, 500, np.random.default_rng(0)):
        axis, radius = -0.5 / kepler_energy(states[0]), np.hypot(*states[0, :2])
        phase = complex(1 - radius / axis, states[0, :2] @ states[0, 2:] / axis**0.5)
        eccentricity, mean = abs(phase), np.angle(phase) - phase.imag + times[-1] / axis**1.5
        anomaly = brentq(lambda x, e=eccentricity, m=mean: x - e * np.sin(x) - m, mean - 1, mean + 1, xtol=1e-14)
        assert 0.8 <= axis <= 1.5
        assert eccentricity <= 0.4
        assert np.hypot(*states[-1, :2]) == pytest.approx(axis * (1 - eccentricity * np.cos(anomaly)), abs=1e-9)


@pytest.fixture(scope="module")
def kepler(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(settings.PAPER, "max_steps", 100)
        return forge.train("hamiltonian", system="kepler", seed=3, compare=True, out=tmp_path_factory.mktemp("kepler"))


def test_kepler_is_learned(kepler):
    metrics = kepler.metrics
    assert (metrics["head"], metrics["forecast_steps"], metrics["missed_trajectories"]) == ("central", 500, 0)
    assert metrics["state_error"] < 1e-4
    assert metrics["energy_drift"] < 1e-6 < 1e-2 < metrics["mlp_energy_drift"]
    assert {path.stem for path in (kepler.path / "figures").iterdir()} >= {"orbits", "error", "energy"}
    states = np.stack([orbit.states[0] for orbit in kepler_orbits(20, 1, np.random.default_rng(9))])
    assert np.ptp(forge.load(kepler).energy(states) - kepler_energy(states)) < 1e-5


@pytest.mark.parametrize("dt", [0.1, 1.0, -0.03])
def test_predict_follows_a_circular_orbit_at_any_dt(kepler, cli, dt):
    Path("starts.csv").write_text("py,px,x,y\n1,0,1,0\n0.1,0,30,0\n")
    result = cli("predict", kepler.path, "--input", "starts.csv", "--output", "out.csv", "--dt", dt, "--steps", 20)
    assert "Trajectory 1 leaves the training region at step 0" in result.out
    assert "Trajectory 0" not in result.out
    table = read_table("out.csv")
    assert table.names == ["trajectory", "t", "x", "y", "px", "py"]
    assert table.text("trajectory") == ["0"] * 21 + ["1"] * 21
    t = np.arange(21) * dt
    expected = np.column_stack([t, np.cos(t), np.sin(t), -np.sin(t), np.cos(t)])
    assert table.numbers(table.names[1:])[:21] == pytest.approx(expected, abs=1e-4)


def test_a_branch_keeps_the_chosen_head(kepler):
    branch = forge.train("hamiltonian", from_=kepler, steps=1)
    assert [fit["name"] for fit in branch.results["fits"]] == ["main"]
    assert (
        branch.history[0]["rollout_error"]
        == [row for row in kepler.history if row["fit"] == "main"][-1]["rollout_error"]
    )


def test_the_papers_head_trains_and_loads():
    run = forge.train("hamiltonian", system="kepler", head="paper", steps=30)
    assert run.config["optimizer"] == "adamw"
    assert run.history[-1]["loss"] < run.history[0]["loss"]
    assert run.summary[0].startswith("This fit does not forecast")
    assert forge.load(run).rollout([1, 0, 0, 1], 0.1, 3).shape == (1, 4, 4)


def test_mercury_is_forecast_for_two_held_out_years(shared):
    path = shared("trajectories/mercury.csv")
    run = forge.train("hamiltonian", data=path, time="t", positions="x,y,z", velocities="vx,vy,vz", validate_from=2922)
    assert run.metrics["forecast_steps"] == 730
    assert run.metrics["position_rmse"] < 2e-4
    states = np.loadtxt(path, delimiter=",", skiprows=1)[:88, 1:]
    two_body = np.square(states[:, 3:]).sum(1) / 2 - 2.959122e-4 / np.linalg.norm(states[:, :3], axis=1)
    assert np.ptp(forge.load(run).energy(states) - two_body) < 1e-4 * abs(two_body[0])


def test_an_anharmonic_motion_in_si_units_with_uneven_times_and_momenta():
    def rates(t, s):
        x, y, px, py = s
        return [px / 2, py / 0.5, -x - 0.3 * x * y**2, -2 * y - 0.3 * x**2 * y]

    generator, rows = np.random.default_rng(0), []
    for name in range(30):
        times = generator.uniform(0.08, 0.12, generator.integers(40, 80)).cumsum()
        solution = solve_ivp(
            rates, (0, times[-1]), generator.uniform(-0.5, 0.5, 4), "DOP853", times, rtol=1e-11, atol=1e-12
        )
        rows += [
            [f"run {name}", t * 1e3, *(state * [1e9, 1e9, 1e-3, 1e-3] + [5e10, 0, 0, 0])]
            for t, state in zip(times, solution.y.T, strict=True)
        ]
    rows[50][2] = None
    write_table(Path("runs.csv"), ["id", "t", "x", "y", "px", "py"], rows)
    run = forge.train(
        "hamiltonian", data="runs.csv", time="t", trajectory="id", positions="x,y", momenta="px,py", max_steps=1
    )
    assert run.metrics["head"] == "generic"
    assert run.metrics["position_rmse"] < 1e-3 * 1e9
    assert "left out 1 rows with an empty cell, the first at line 52" in " ".join(run.summary)


def write_oscillator(name="data.csv", damping=0.0, spoil_from=np.inf):
    t = np.arange(400) * 0.1
    z = np.exp((1j - damping) * t) * np.where(t >= spoil_from, 3, 1)
    write_table(Path(name), ["t", "x", "v"], np.column_stack([t, z.real, (z * (1j - damping)).real]).tolist())


def test_rows_after_validate_from_only_score():
    weights = []
    for name, spoil_from in (("clean", np.inf), ("spoilt", 30)):
        write_oscillator(f"{name}.csv", spoil_from=spoil_from)
        run = forge.train(
            "hamiltonian", data=f"{name}.csv", dt=0.1, positions="x", velocities="v", validate_from=30, device="cpu"
        )
        weights.append(forge.load(run).state_dict())
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_long_pause_starts_a_new_trajectory():
    t = np.concatenate([np.arange(200) * 0.1, 1e7 + np.arange(30) * 0.1])
    write_table(Path("data.csv"), ["t", "x", "v"], np.column_stack([t, np.cos(t), -np.sin(t)]).tolist())
    run = forge.train("hamiltonian", data="data.csv", time="t", positions="x", velocities="v")
    assert run.metrics["forecast_steps"] == 39
    assert run.metrics["worst_position_rmse"] < 1e-3


def test_motion_with_friction_is_not_passed_off_as_learned(cli):
    write_oscillator(damping=0.05)
    assert cli("hamiltonian", "--data", "data.csv", *OSCILLATOR).out.startswith("This fit does not forecast")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda lines: lines + lines[1:], OSCILLATOR, "line 402, column 't': the time 0 is not later"),
        (lambda lines: lines[:10], OSCILLATOR, "too few complete rows"),
        (lambda lines: [lines[0], *(f"{n},1,0" for n in range(99))], OSCILLATOR, "Nothing moves"),
        (list, [*OSCILLATOR, "--validate-from", 100], "run from 0 to 39.9"),
        (list, [*OSCILLATOR[:-1], "vv"], "Did you mean 'v'?"),
        (list, [*OSCILLATOR[:-1], "x"], "named twice"),
        (list, [*OSCILLATOR[:-1], "v,t"], "Name as many"),
        (list, OSCILLATOR[:4], "either --velocities or --momenta"),
        (list, OSCILLATOR[2:], "either --time"),
    ],
)
def test_bad_trajectories(refused, change, options, message):
    write_oscillator()
    Path("data.csv").write_text("\n".join(change(Path("data.csv").read_text().splitlines())))
    assert message in refused("hamiltonian", "--data", "data.csv", *options)
