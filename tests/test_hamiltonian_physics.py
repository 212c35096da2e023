"""Laws that the search must find, and motion that it must not pass off as Hamiltonian."""

import ase.io
import numpy as np
import pytest
from ase.vibrations import Vibrations
from motions import learn, noise, runs, said, save, simulate, swing

import forge
from forge.tables import read_table

pytestmark = pytest.mark.usefixtures("no_report")


def fresh_error(run, acceleration, start):
    truth = simulate(acceleration, start, np.arange(501) * 0.1)
    return np.abs(forge.load(run).rollout(start, 0.1, 500)[0] - truth).max()


def screened(q, v):
    radius = np.hypot(*q)
    return -q * np.exp(-radius / 4) * (1 + radius / 4) / radius**3


def ripple(q, v):
    return -q - 0.4 * np.array([np.sin(2 * q[0]) * np.cos(q[1]), 0.5 * np.cos(2 * q[0]) * np.sin(q[1])])


@pytest.mark.parametrize(
    ("acceleration", "middle", "size", "words"),
    [(screened, [1, 0, 0, 1], 0.12, "central curve"), (ripple, [0, 0, 0, 0], 0.7, "generic potential")],
)
def test_a_potential_of_no_listed_form_is_learned(acceleration, middle, size, words):
    starts = middle + np.random.default_rng(0).uniform(-size, size, (16, 4))
    save("run,t,x,y,vx,vy", runs(acceleration, starts, np.arange(100) * 0.1))
    run = learn("x,y", velocities="vx,vy", trajectory="run")
    assert words in run.metrics["structure"]
    assert fresh_error(run, acceleration, middle + size * np.array([0.3, -0.4, 0.5, 0.1])) < 1e-5


@pytest.mark.parametrize(
    ("kind", "drag"),
    [("viscous", lambda v: v), ("dry", lambda v: np.tanh(v * 1e3)), ("quadratic", lambda v: v * abs(v))],
)
def test_each_kind_of_friction_is_told_apart_in_the_users_units(kind, drag):
    t = np.arange(1200) * 0.02
    x = simulate(lambda q, v: -4 * q - 0.08 / 2 * drag(v), [1, 0], t, method="LSODA", rtol=1e-9)[:, 0]
    save("t,x", t, x + noise(len(t), 1e-3))
    metrics = learn("x", masses=2).metrics
    assert (metrics["friction"], metrics["conserved"], metrics["hamiltonian"]) == ([kind], [], True)
    assert metrics[f"{kind}_friction"] == pytest.approx(0.08, rel=0.01)
    assert metrics["frequencies"] == pytest.approx([1 / np.pi], rel=1e-4)


def test_weak_friction_gets_the_kind_that_long_rollouts_show():
    t = np.arange(800) * 0.05
    # With this noise, rollouts of one cycle favour dry friction.
    save("t,x", t, simulate(lambda q, v: -4 * q - 0.02 * v, [1, 0], t)[:, 0] + noise(len(t), 0.01, 1))
    assert learn("x").metrics["friction"] == ["viscous"]


def test_the_uncertainties_match_the_scatter_between_repeats():
    t, scores = np.arange(300) * 0.04, []
    for seed in range(12):
        save("t,x", t, simulate(swing, [1.5, 0], t)[:, 0] + noise(len(t), 0.02, seed))
        metrics = learn("x", angles="x", friction="none").metrics
        scores.append((metrics["stiffness"][0] - 9.81) / metrics["stiffness_uncertainty"][0])
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.7


def test_a_thrown_ball_shows_gravity_and_drag():
    launches = np.column_stack([np.zeros((12, 2)), np.random.default_rng(0).uniform(5, 15, (12, 2))])
    rows = runs(lambda q, v: [0, -9.81] - 0.05 * np.hypot(*v) * v, launches, np.arange(50) / 30)
    save("run,t,x,y", rows[:, :2], rows[:, 2:4] + noise((600, 2), 0.003))
    run = learn("x,y", trajectory="run")
    assert run.metrics["quadratic_friction"] == pytest.approx(0.05, rel=0.01)
    assert forge.load(run).gradients([5, 3], [0, 0])[0] == pytest.approx([0, 9.81], abs=0.01)


@pytest.mark.parametrize("drive", [lambda q, v: 0.04 * v, lambda q, v: (1 - q * q) * v])
def test_motion_that_feeds_itself_is_not_hamiltonian(drive):
    t = np.arange(600) * 0.08
    save("t,x,v", t, simulate(lambda q, v: -q + drive(q, v), [1, 0], t))
    run = learn("x", velocities="v")
    assert run.summary[0].startswith("The data is not Hamiltonian")
    assert run.metrics["hamiltonian"] is False
    assert "frequencies" not in run.metrics
    assert not (run.path / "potential.csv").exists()


def test_friction_that_is_ruled_out_is_not_passed_off_as_learned():
    t = np.arange(400) * 0.1
    save("t,x", t, np.exp(-0.05 * t) * np.cos(t))
    assert "This fit does not forecast" in learn("x", friction="none").summary[0]


def test_mercury_gives_the_inverse_square_and_the_suns_mass(shared):
    path = shared("trajectories/mercury.csv")
    run = learn("x,y,z", path, velocities="vx,vy,vz", validate_from=2922)
    assert run.metrics["position_rmse"] < 1e-4
    assert run.metrics["force_exponent"] == pytest.approx(-2, abs=1e-4)
    assert run.metrics["force_strength"] == pytest.approx(2.959122e-4, rel=1e-4)
    start = np.loadtxt(path, delimiter=",", skiprows=1)[0, 1:]
    normal = np.cross(start[:3], start[3:]) / np.linalg.norm(np.cross(start[:3], start[3:]))
    tilted = start + np.concatenate([0 * normal, 0.002 * normal])
    assert forge.load(run).outside([start, tilted]).tolist() == [False, True]


def test_the_measured_pendulum_has_more_than_viscous_friction(shared):
    run = learn("theta", shared("trajectories/pendulum.csv"), velocities="omega", angles="theta", validate_from=36.668)
    assert run.metrics["stiffness"] == pytest.approx([64.219], rel=0.01)
    assert run.metrics["equilibrium"] == pytest.approx([np.pi], abs=0.01)
    assert "dry" in run.metrics["friction"]
    assert float(said(run).split("lag the positions by ")[1].split()[0]) == pytest.approx(8e-4, abs=1e-4)
    assert run.metrics["position_rmse"] < 0.05


def test_lithium_fluoride_becomes_an_ase_calculator(shared):
    path = shared("trajectories/lif_nve.xyz")
    run = forge.train("hamiltonian", data=path, dt=0.99174)
    assert run.metrics["masses"] == pytest.approx([7.016, 18.998], abs=2e-3)
    assert run.metrics["wavenumbers"] == pytest.approx([891], abs=2)
    assert run.metrics["conserved"] == ["energy", "momentum", "angular momentum"]
    assert read_table(run.path / "states.csv").names[:4] == ["trajectory", "t", "Li1_x", "Li1_y"]
    atoms = ase.io.read(path, 0)
    atoms.positions, atoms.calc = np.reshape(run.metrics["equilibrium"], (2, 3)), forge.load(run).calculator()
    atoms.set_masses(run.metrics["masses"])
    # The data lies along z, and the law must hold in any direction.
    atoms.rotate(50, (1, 2, 0))
    vibrations = Vibrations(atoms)
    vibrations.run()
    assert vibrations.get_frequencies()[-1].real == pytest.approx(891, abs=2)
    with pytest.raises(forge.InputError, match="Li, F"):
        atoms.calc.get_forces(atoms[::-1])


def test_a_molecule_with_a_bond_angle():
    def energy(q):
        first, second = q[3:6] - q[:3], q[6:] - q[:3]
        lengths = np.sqrt([first @ first, second @ second])
        return 0.2 * ((lengths - 0.96) ** 2).sum() + 0.02 * (first @ second / lengths.prod() + 0.25) ** 2

    def force(q):
        return -np.array([energy(q + 1e-30j * axis).imag * 1e30 for axis in np.eye(9)])

    masses, start = np.repeat([15.999, 1.008, 1.008], 3), [0, 0, 0, 0.99, 0, 0, -0.24, 0.92, 0, *noise(9, 0.004)]
    states = simulate(lambda q, v: force(q) / masses, start, np.arange(300) * 0.5, rtol=1e-9)
    ase.io.write("water.xyz", [ase.Atoms("OH2", state[:9].reshape(3, 3)) for state in states])
    model = forge.load(forge.train("hamiltonian", data="water.xyz", dt=0.5, friction="none"))
    assert -model.gradients(states[-1, :9], np.zeros(9))[0] == pytest.approx(force(states[-1, :9]), abs=1e-6)


def test_a_law_that_only_comes_near_the_data_says_so():
    rows = runs(ripple, np.random.default_rng(0).uniform(-0.7, 0.7, (12, 4)), np.arange(70) * 0.1)
    run = learn(
        "x,y", save("run,t,x,y,vx,vy", rows), velocities="vx,vy", trajectory="run", potential="central", steps=3
    )
    assert "The law is only a rough one" in run.summary[0] or "not Hamiltonian" in run.summary[0]
    assert run.metrics["misfit"] > 0.02


def test_a_thermostat_is_not_hamiltonian(shared):
    run = forge.train("hamiltonian", data=shared("trajectories/lif_langevin.xyz"), dt=0.99174)
    assert run.summary[0].startswith("The data is not Hamiltonian")


def test_a_thrown_ball_has_no_angle():
    t = np.arange(40) / 30
    path = np.column_stack([0.2 + 2.5 * t + noise(40, 3e-3, 100), 1 + 6 * t - 4.905 * t**2 + noise(41, 3e-3, 100)[1:]])
    metrics = learn("x,y", save("t,x,y", t, path)).metrics
    assert (metrics["structure"], metrics["conserved"]) == ("uniform field", ["energy"])


def test_a_mass_on_a_spring_under_gravity_gets_its_pivot():
    def acceleration(q, v):
        return -30 * (1 - 1 / np.hypot(*q)) * q + [0, -9.81]

    t = np.arange(500) * 0.02
    path = simulate(acceleration, [0.5, -1.4, 0, 0], t)[:, :2] + [3, 2] + noise((500, 2), 2e-3)
    metrics = learn("x,y", save("t,x,y", t, path), friction="none").metrics
    assert metrics["centre"] == pytest.approx([3, 2], abs=0.02)
    assert metrics["stiffness"][0] == pytest.approx(9.81 / (1 + 9.81 / 30), rel=0.01)


def test_a_resumed_run_does_not_screen_again(monkeypatch):
    t = np.arange(300) * 0.1
    run = learn("x", save("t,x", t, np.cos(t) + noise(300, 0.01)))
    model = run.model_file.read_bytes()
    run.model_file.unlink()
    monkeypatch.setattr("forge_apps.hamiltonian.fitting.search.screen", None)
    assert forge.resume(run).model_file.read_bytes() == model


def henon_heiles(q, v):
    return np.array([-q[0] - 2 * q[0] * q[1], -q[1] - q[0] ** 2 + q[1] ** 2])


def stiffening(q, v):
    return np.array([-q[0] - 0.4 * q[0] ** 3 - 0.3 * q[1], -1.7 * q[1] - 0.3 * q[0]])


@pytest.mark.parametrize(
    ("acceleration", "start", "step", "rows", "size", "rates", "degree"),
    [
        pytest.param(stiffening, [1, 0, 0, 0.8], 0.02, 10_000, 1e-3, "vx,vy", 4, id="flattened by smoothing"),
        pytest.param(henon_heiles, [0.1, 0.2, 0.35, 0.1], 0.0252, 10_000, 1e-3, "vx,vy", 3, id="beaten by luck"),
        pytest.param(henon_heiles, [0.1, 0.2, 0.35, 0.1], 0.0525, 1800, 3e-3, None, 3, id="passed over"),
    ],
)
def test_a_short_law_is_not_lost_to_a_flexible_one(acceleration, start, step, rows, size, rates, degree):
    t = np.arange(rows) * step
    path = simulate(acceleration, start, t)
    save("t,x,y,vx,vy", t, path + noise(path.shape, size) * path.std(0))
    assert learn("x,y", velocities=rates).metrics["structure"] == f"polynomial of degree {degree}"
