"""The built-in systems, and using a fitted model."""

from pathlib import Path

import numpy as np
import pytest
import torch
from motions import learn, noise, save
from scipy.optimize import brentq

import forge
from forge.tables import read_table
from forge_apps.hamiltonian import settings
from forge_apps.hamiltonian.reading.systems import SYSTEMS, simulate_source

KEPLER = SYSTEMS["kepler"]


def test_the_simulated_orbits_obey_keplers_equation():
    for states in KEPLER.simulate(KEPLER.starts(np.random.default_rng(0), 5), 500):
        axis, radius = -0.5 / KEPLER.energy(states[0]), np.hypot(*states[0, :2])
        phase = complex(1 - radius / axis, states[0, :2] @ states[0, 2:] / axis**0.5)
        eccentricity, mean = abs(phase), np.angle(phase) - phase.imag + 50 / axis**1.5
        anomaly = brentq(lambda x, e=eccentricity, m=mean: x - e * np.sin(x) - m, mean - 1, mean + 1, xtol=1e-14)
        assert 0.8 <= axis <= 1.5
        assert eccentricity <= 0.4
        assert np.hypot(*states[-1, :2]) == pytest.approx(axis * (1 - eccentricity * np.cos(anomaly)), abs=1e-9)


@pytest.mark.parametrize("name", SYSTEMS)
def test_each_system_moves_as_its_energy_says(name):
    system = SYSTEMS[name]
    states = system.starts(np.random.default_rng(0), 10)
    nudges = 1e-6 * np.eye(len(states))[..., None]
    by_q, by_p = np.split(
        np.array([system.hamiltonian(states + h) - system.hamiltonian(states - h) for h in nudges]), 2
    )
    rates = np.concatenate(system.rates(states), axis=None).reshape(states.shape)
    assert rates == pytest.approx(np.vstack([by_p, -by_q]) / 2e-6, abs=1e-7)


def test_noise_is_on_the_training_rows_alone():
    clean, noisy = (simulate_source("sho", 1, size) for size in (0, 0.01))
    added = noisy.recording.values - clean.recording.values
    assert not added[noisy.simulated].any()
    assert added[~noisy.simulated].std() == pytest.approx(
        0.01 * clean.recording.values[~noisy.simulated].std(), rel=0.03
    )


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    ("name", "words", "expected"),
    [
        ("pendulum", "periodic in theta", {"frequencies": [1 / (2 * np.pi)]}),
        ("double-pendulum", "mass matrix M(q)", {"stiffness": [2 - 2**0.5, 2 + 2**0.5]}),
        ("henon-heiles", "polynomial of degree 3", {"equilibrium": [0, 0], "stiffness": [1, 1]}),
        ("three-body", "pairwise power law for 3", {"masses": [1, 0.8, 0.6], "force_strength": [0.8, 0.6, 0.48]}),
    ],
)
def test_each_systems_structure_is_found(name, words, expected):
    metrics = forge.train("hamiltonian", system=name, seed=4).metrics
    assert words in metrics["structure"]
    assert (metrics["friction"], metrics["outliers"], metrics["missed_trajectories"]) == ([], 0, 0)
    assert metrics["state_error"] < 1e-7
    assert ("momentum" in metrics["conserved"]) == (name == "three-body")
    for key, values in expected.items():
        assert metrics[key] == pytest.approx(values, abs=1e-6)


@pytest.fixture(scope="module")
def kepler(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(settings.PAPER, "max_steps", 100)
        return forge.train("hamiltonian", system="kepler", seed=3, compare=True, out=tmp_path_factory.mktemp("kepler"))


def test_kepler_is_learned_and_reported(kepler):
    metrics, page = kepler.metrics, kepler.report.read_text()
    assert (metrics["structure"], metrics["forecast_steps"]) == ("central power law", 500)
    assert metrics["worst_state_error"] < 1e-6
    assert metrics["energy_drift"] < 1e-8 < 1e-2 < metrics["mlp_energy_drift"]
    assert (metrics["force_exponent"], metrics["force_strength"]) == pytest.approx((-2, 1), abs=1e-8)
    assert metrics["conserved"] == ["energy", "angular momentum"]
    assert "frequencies" not in metrics
    assert {path.stem for path in (kepler.path / "figures").iterdir()} == {
        "orbits",
        "error",
        "energy",
        "phase",
        "potential",
    }
    assert "<td>kept</td>" in page
    assert "<td>rejected</td>" in page
    radius, potential, force = read_table(kepler.path / "potential.csv").numbers(["position", "potential", "force"]).T
    assert force == pytest.approx(-1 / radius**2)
    assert np.ptp(potential + 1 / radius) < 1e-8


def test_the_hamiltonian_and_its_gradients_are_callable(kepler):
    model, states = forge.load(kepler), KEPLER.starts(np.random.default_rng(9), 20).T
    q, p = model.canonical(states)
    assert np.hstack([q, p]) == pytest.approx(states)
    assert np.ptp(model.energy(states) - KEPLER.energy(states)) < 1e-8
    assert model.hamiltonian(q[0], p[0]) == pytest.approx(model.energy(states)[0])
    assert np.hstack(model.gradients(q, p)) == pytest.approx(np.hstack([q / np.hypot(*q.T)[:, None] ** 3, p]))
    with pytest.raises(forge.InputError, match="2 entries"):
        model.hamiltonian(states, states)
    with pytest.raises(forge.InputError, match="not fitted to a file of atoms"):
        model.calculator()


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
    assert table.numbers(table.names[1:])[:21] == pytest.approx(expected, abs=1e-7)


def test_a_fall_into_the_centre_is_named_at_the_step_where_it_passes_the_data(kepler):
    Path("starts.csv").write_text("x,y,px,py\n1,0,0,0\n")
    lines = forge.predict(kepler, "starts.csv", "out.csv", dt=0.02, steps=80)
    x = read_table("out.csv").numbers(["x"], allow_missing=True)[:, 0]
    step = int(lines[1].split("at step ")[1].split(",")[0])
    assert 0.4 < x[step] < 0.55
    assert np.isnan(x[-1])


def test_a_long_rollout_is_the_same_in_stretches(kepler, monkeypatch):
    Path("starts.csv").write_text("x,y,px,py\n1,0,0,1.1\n")
    forge.predict(kepler, "starts.csv", "whole.csv", steps=50)
    monkeypatch.setattr("forge_apps.hamiltonian.rollout.NUMBERS_AT_ONCE", 64)
    forge.predict(kepler, "starts.csv", "parts.csv", steps=50)
    whole, parts = (np.loadtxt(name, delimiter=",", skiprows=1) for name in ("whole.csv", "parts.csv"))
    assert parts == pytest.approx(whole, abs=1e-7)


@pytest.mark.usefixtures("no_report")
def test_a_branch_keeps_the_structure_and_the_weights(kepler):
    branch = forge.train("hamiltonian", from_=kepler, steps=0)
    assert [fit["name"] for fit in branch.results["fits"]] == ["main"]
    torch.testing.assert_close(forge.load(branch).state_dict(), forge.load(kepler).state_dict(), rtol=0, atol=0)


def test_the_papers_head_trains_and_loads():
    run = forge.train("hamiltonian", system="kepler", head="paper", steps=30)
    assert run.config["optimizer"] == "adamw"
    assert run.history[-1]["loss"] < run.history[0]["loss"]
    assert run.summary[0].startswith("This fit does not forecast")
    assert forge.load(run).rollout([1, 0, 0, 1], 0.1, 3).shape == (1, 4, 4)


@pytest.mark.usefixtures("no_report")
def test_rows_after_validate_from_only_score():
    weights, t = [], np.arange(400) * 0.1
    for factor in (1, 3):
        save("x", (np.cos(t) + noise(400, 0.01)) * np.where(t >= 30, factor, 1))
        weights.append(forge.load(learn("x", dt=0.1, validate_from=30)).state_dict())
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.usefixtures("no_report")
def test_a_search_that_is_interrupted_resumes_to_the_same_model(monkeypatch):
    from forge_apps.hamiltonian.fitting.task import ShootingTask

    t = np.arange(400) * 0.1
    save("t,x", t, np.exp(-0.02 * t) * np.cos(t) + noise(400, 0.01))
    whole, calls, evaluate = learn("x"), iter(range(9, -1, -1)), ShootingTask.evaluate

    def failing(self, model):
        if next(calls) == 0:
            raise KeyboardInterrupt
        return evaluate(self, model)

    with monkeypatch.context() as patch:
        patch.setattr(ShootingTask, "evaluate", failing)
        with pytest.raises(KeyboardInterrupt):
            learn("x", out="broken")
    torch.testing.assert_close(
        forge.load(forge.resume("broken")).state_dict(), forge.load(whole).state_dict(), rtol=0, atol=0
    )
