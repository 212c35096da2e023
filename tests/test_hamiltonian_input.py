"""Trajectories as people really have them."""

from pathlib import Path

import ase
import ase.io
import numpy as np
import pytest
from motions import double_pendulum, gravity, learn, noise, runs, said, save, simulate, swing

import forge
from forge.tables import read_table, write_table

pytestmark = pytest.mark.usefixtures("no_report")
T = np.arange(600) * 0.02
OSCILLATOR = ["--time", "t", "--positions", "x", "--velocities", "v"]


def stiffness(run):
    return run.metrics["stiffness"][0]


def swings(*amplitudes_and_lengths):
    return [np.column_stack([T[:rows], simulate(swing, [size, 0], T[:rows])]) for size, rows in amplitudes_and_lengths]


@pytest.mark.parametrize("layout", ["files", "restarting clock", "no clock"])
def test_nothing_is_differenced_across_a_join(layout):
    parts = swings((1, 150), (0.5, 90), (1.5, 200), (0.7, 120))
    if layout == "files":
        run = learn("x", [save("t,x,v", part, name=f"{n}.csv") for n, part in enumerate(parts)], velocities="v")
    else:
        run = learn(
            "x", save("t,x,v", np.vstack(parts)), velocities="v", **({"dt": 0.02} if layout == "no clock" else {})
        )
    assert stiffness(run) == pytest.approx(9.81, rel=1e-8)
    assert run.metrics["outliers"] == 0
    assert run.metrics["worst_position_rmse"] < 1e-8


def test_uneven_steps_gaps_and_missing_cells():
    t = np.sort(np.random.default_rng(0).uniform(0, 40, 600))
    t = t[(t < 20) | (t > 23)]
    states = simulate(gravity, [1, 0, 0, 1.15], t)
    states[[50, 300], 0] = np.nan
    run = learn("x,y", save("t,x,y,vx,vy", t, states), velocities="vx,vy")
    assert run.metrics["force_exponent"] == pytest.approx(-2, abs=1e-8)
    assert "left out 2 rows with a value missing, the first at line 52" in said(run)
    assert "gaps in time" in said(run)


def test_a_long_pause_starts_a_new_trajectory():
    t = np.concatenate([np.arange(200) * 0.1, 1e7 + np.arange(30) * 0.1])
    run = learn("x", save("t,x,v", t, np.cos(t), -np.sin(t)), velocities="v")
    assert run.metrics["forecast_steps"] == 40
    assert run.metrics["worst_position_rmse"] < 1e-6


@pytest.mark.parametrize(("step", "form"), [(1 / 30, ".3f"), (1 / 29.97, ".3f"), (1 / 60, ".2f"), (0.0123, ".3g")])
def test_rounded_times_give_back_their_grid(step, form):
    t = np.arange(1500) * step
    run = learn("x", save("t,x", [float(f"{time:{form}}") for time in t], simulate(swing, [1, 0], t)[:, 0]))
    assert stiffness(run) == pytest.approx(9.81, rel=1e-6)
    assert "even grid" in said(run)


def test_one_missing_row_is_not_taken_for_rounding():
    rows = np.delete(np.column_stack([np.arange(600) / 100, simulate(swing, [1, 0], np.arange(600) / 100)]), 200, 0)
    run = learn("x", save("t,x,v", rows))
    assert stiffness(run) == pytest.approx(9.81, rel=1e-8)
    assert "1 gaps" in said(run)


def test_uneven_times_that_are_rounded_stay_uneven():
    t = np.random.default_rng(0).integers(15, 40, 500).cumsum() / 1000
    run = learn("x", save("t,x", t, simulate(swing, [1, 0], t)[:, 0]))
    assert stiffness(run) == pytest.approx(9.81, rel=1e-8)
    assert "grid" not in said(run)


def test_positions_alone_give_smoothed_states_that_predict_accepts():
    truth = simulate(swing, [1.5, 0], T)
    run = learn("x", save("t,x", T, truth[:, 0] + noise(len(T), 0.01)))
    states = read_table(run.path / "states.csv")
    assert states.names == ["trajectory", "t", "x", "x_dot"]
    assert np.abs(states.numbers(["t", "x", "x_dot"]) - np.column_stack([T, truth])).max() < 0.01
    forge.predict(run, run.path / "states.csv", "out.csv", steps=1)
    assert read_table("out.csv").numbers(["x", "x_dot"])[1:-1:2] == pytest.approx(truth[1:], abs=0.01)


def test_lagging_velocities_bias_nothing():
    x = simulate(swing, [1.5, 0], T)[:, 0] + noise(len(T), 1e-3)
    run = learn("x", save("t,x,v", T[3:], x[3:], (x[3:] - x[:-3]) / 0.06), velocities="v")
    assert stiffness(run) == pytest.approx(9.81, rel=2e-4)
    assert run.metrics["friction"] == []
    assert "lag the positions by 0.03 " in said(run)


@pytest.mark.parametrize("option", ["momenta", "velocities"])
def test_momenta_under_either_name_and_columns_of_unlike_size(option):
    def acceleration(q, v):
        return [-q[0] - 0.3 * q[0] * q[1] ** 2, (-2 * q[1] - 0.3 * q[0] ** 2 * q[1]) / 3]

    starts, units = np.random.default_rng(0).uniform(-1, 1, (13, 4)), np.array([1e-2, 1e2, 2e-2, 6e-6])
    rows = runs(acceleration, starts[1:], np.arange(60) * 0.1)
    run = learn("x,y", save("run,t,x,y,px,py", rows[:, :2], rows[:, 2:] * units), trajectory="run", **{option: "px,py"})
    path = forge.load(run).rollout(starts[0] * units, 0.1, 100)[0]
    assert path / units == pytest.approx(simulate(acceleration, starts[0], np.arange(101) * 0.1), abs=1e-6)
    assert run.metrics["masses"] == pytest.approx([2, 6e-8] if option == "momenta" else [1, 3e-8], rel=1e-6)


def test_si_units_and_a_constant_column(cli):
    t = np.arange(500) * 0.05
    states = simulate(gravity, [1, 0, 0, 1.15], t)
    save("t,x,y,z,vx,vy,vz", t * 5e6, states[:, :2] * 1.5e11, 0 * t, states[:, 2:] * 3e4, 0 * t)
    run = learn("x,y,z", velocities="vx,vy,vz")
    assert run.metrics["force_strength"] == pytest.approx(1.5e11 * 3e4**2, rel=1e-6)
    assert "Constraint: z is constant" in said(run)
    Path("starts.csv").write_text("x,y,z,vx,vy,vz\n1.5e11,0,0,0,34500,0\n1.5e11,0,0,0,34500,5000\n")
    lines = forge.predict(run, "starts.csv", "out.csv", steps=10)
    assert [line[:52] for line in lines[1:]] == ["Trajectory 1 leaves the training region at step 0, a"]


def test_a_slanted_line_is_one_coordinate():
    run = learn("x,y", save("t,x,y", T, np.outer(np.cos(2 * T), [80, 30]) + 300 + noise((600, 2), 0.3)))
    assert run.metrics["stiffness"] == pytest.approx([4], rel=1e-3)
    assert forge.load(run).layout.chart.rails == ((1, 0, pytest.approx(30 / 80, abs=1e-3)),)
    assert "along the line y = " in said(run)


def test_six_rows_to_a_cycle_are_enough():
    t = np.arange(200) * 0.35
    assert "V = −9.81·cos(x)." in learn("x", save("t,x", t, simulate(swing, [1, 0], t)[:, 0])).summary


def test_a_tracked_pendulum_with_mis_tracked_frames():
    t = np.arange(600) / 30
    angle = simulate(swing, [1, 0], t)[:, 0]
    pixels = np.column_stack([640 + 300 * np.sin(angle), 100 + 300 * np.cos(angle)]) + noise((600, 2), 0.5)
    pixels[[100, 101, 250, 400]] += [[80, 40], [85, 44], [-200, 100], [9, -7]]
    run = learn("x,y", save("t,x,y", t.round(3), pixels.round(1)))
    assert stiffness(run) == pytest.approx(9.81, rel=3e-4)
    assert read_table(run.path / "outliers.csv").text("line") == ["102", "103", "252", "402"]
    [arm] = forge.load(run).layout.chart.arms
    assert (*arm.pivot, arm.length) == pytest.approx((640, 100, 300), abs=0.5)
    assert "rigid arm" in said(run)


def test_small_outliers_in_exact_data_have_no_effect():
    t = np.arange(600) * 0.05
    states = simulate(gravity, [1, 0, 0, 1.15], t)
    states[[0, 50, 300, 301], 0] += [0.01, 0.005, 0.3, -0.2]
    run = learn("x,y", save("t,x,y,vx,vy", t, states), velocities="vx,vy")
    assert read_table(run.path / "outliers.csv").text("line") == ["2", "52", "302", "303"]
    assert run.metrics["force_exponent"] == pytest.approx(-2, abs=1e-8)


def test_a_swing_that_is_held_before_its_release():
    x = np.concatenate([np.full(60, 0.6), simulate(swing, [0.6, 0], T[:540])[:, 0]]) + noise(600, 1e-3)
    run = learn("x", save("t,x", T, x))
    assert stiffness(run) == pytest.approx(9.81, rel=1e-3)
    assert "rows at rest before the motion starts, from data.csv, line 2" in said(run)


@pytest.mark.parametrize("lost", ["zeros", "the last position"])
def test_a_tracker_that_loses_the_body(lost):
    x = 5 + np.cos(3 * T) + noise(600, 3e-3)
    x[200:240] = 0 if lost == "zeros" else x[199]
    run = learn("x", save("t,x", T, x))
    assert (run.metrics["structure"], stiffness(run)) == ("polynomial of degree 2", pytest.approx(9, rel=1e-3))
    assert "rows that repeat one position" in said(run)


def test_noise_on_an_angle_that_beats_is_no_jump():
    t = np.arange(1200) * 0.05
    beats = np.column_stack([np.cos(3.46 * t) + sign * np.cos(3.69 * t) for sign in (1, -1)]) / 8
    save("t,a,b", t, beats + noise((1200, 2), 2e-3, seed=100))
    task, _ = forge.prepare("hamiltonian", data="data.csv", time="t", positions="a,b", angles="a,b")
    assert (task.motion.source.notes, task.motion.rows.track.max()) == ([], 0)


def test_a_blank_line_does_not_end_an_xyz_file_unseen(refused):
    Path("md.xyz").write_text("1\n\nH 0 0 0\n" * 40 + "\n" + "1\n\nH 0 0 0\n" * 40)
    assert "frame 41: there is a blank line" in refused("hamiltonian", "--data", "md.xyz", "--dt", 1)


def test_a_fast_passage_is_no_outlier():
    t = np.arange(600) * 0.1
    run = learn("x,y", save("t,x,y,vx,vy", t, simulate(gravity, [1.7, 0, 0, 0.42], t)), velocities="vx,vy")
    assert (run.metrics["outliers"], run.metrics["conserved"]) == (0, ["energy", "angular momentum"])


def test_an_orbit_in_pixels_gets_its_centre():
    t = np.arange(600) / 15
    pixels = simulate(gravity, [1, 0, 0, 1.15], t)[:, :2] * [200, -200] + [2000, 900] + noise((600, 2), 0.5)
    metrics = learn("x,y", save("t,x,y", t, pixels), friction="none").metrics
    assert metrics["centre"] == pytest.approx([2000, 900], abs=0.5)
    assert metrics["force_exponent"] == pytest.approx(-2, abs=2e-3)


def by_body(frames):
    write_table(Path("data.csv"), ["id", "x", "y"], ([name, *at] for frame in frames for name, at in frame.items()))


def test_a_tracked_double_pendulum():
    angles = simulate(double_pendulum, [0.9, 1.2, 0, 0], np.arange(600) / 60)[:, :2]
    places = (np.stack([np.sin(angles), np.cos(angles)], 2) * [[250], [175]]).cumsum(1) + noise((600, 2, 2), 0.3) + 400
    by_body({"upper": upper, "lower": lower} for upper, lower in places)
    metrics = learn("x,y", body="id", dt=1 / 60, friction="none").metrics
    modes = np.linalg.eigvals(np.linalg.solve([[1.5, 0.35], [0.35, 0.245]], np.diag([14.715, 3.4335])))
    assert metrics["stiffness"] == pytest.approx(sorted(modes), rel=0.01)


def test_bodies_on_a_spring_are_weighed_and_predicted_by_body():
    def acceleration(q, v):
        pull = -4 * (1 - 1 / np.hypot(*(q[:2] - q[2:]))) * (q[:2] - q[2:])
        return [*pull, *-pull / 2.5]

    states = simulate(acceleration, [0, 0, 1.3, 0, 0.1, -0.5, 0.1, 0.3], np.arange(400) * 0.05)
    by_body({"sun": row[:2], "moon": row[2:4]} for row in states)
    run = learn("x,y", body="id", dt=0.05)
    assert run.metrics["masses"] == pytest.approx([1, 2.5])
    assert run.metrics["conserved"] == ["energy", "momentum", "angular momentum"]
    Path("starts.csv").write_text("id,x,y,x_dot,y_dot\nmoon,1.3,0,0.1,0.3\nsun,0,0,0.1,-0.5\n")
    assert len(forge.predict(run, "starts.csv", "out.csv", steps=100)) == 1
    out = read_table("out.csv")
    assert (out.names, out.text("id")[:3]) == (
        ["trajectory", "t", "id", "x", "y", "x_dot", "y_dot"],
        ["sun", "moon", "sun"],
    )
    assert out.numbers(["x", "y"]).reshape(-1, 4) == pytest.approx(states[:101, :4], abs=1e-6)


def test_a_body_that_misses_a_frame_needs_a_clock(refused):
    by_body({"a": (n, 0)} | ({"b": (0, n)} if n != 7 else {}) for n in range(50))
    assert "'b' is in only 49 of 50" in refused(
        "hamiltonian", "--data", "data.csv", "--positions", "x,y", "--body", "id", "--dt", 1
    )


def test_an_angle_that_wraps_is_periodic_without_being_named():
    states = simulate(swing, [0, 7], T)
    run = learn("a", save("t,a,w", T, (states[:, 0] + np.pi) % (2 * np.pi) - np.pi, states[:, 1]), velocities="w")
    assert "V = −9.81·cos(a)." in run.summary
    assert run.metrics["position_rmse"] < 1e-7


def test_degrees_are_never_read_as_radians(refused):
    options = ["hamiltonian", "--data", "data.csv", "--time", "t", "--positions", "a"]
    save("t,a", T, np.degrees(simulate(swing, [0, 7], T)[:, 0]) % 360)
    assert "jumps by 360. Give --angles a --degrees" in refused(*options)
    for amplitude in (0.06, 1):
        save("t,a", T, degrees := np.degrees(simulate(swing, [amplitude, 0], T)[:, 0]))
        assert "Give --degrees" in refused(*options, "--angles", "a")
    run = learn("a", angles="a", degrees=True)
    assert stiffness(run) == pytest.approx(9.81)
    assert forge.load(run).rollout([degrees[0], 0], 0.02, 99)[0, :, 0] == pytest.approx(degrees[:100], abs=1e-6)


@pytest.mark.parametrize("clock", ["shared", "each", "none"])
def test_npz_with_an_axis_of_runs(clock):
    paths = runs(gravity, np.add([1, 0, 0, 1], noise((30, 4), 0.08)), T[:30] * 5)[:, 2:].reshape(30, 30, 4)
    np.savez(
        "data.npz",
        q=paths[..., :2],
        v=paths[..., 2:],
        t=T[:30] * 5 if clock == "shared" else np.tile(T[:30] * 5, (30, 1)),
    )
    run = learn("q", "data.npz", velocities="v", **({"dt": 0.1} if clock == "none" else {}))
    assert run.metrics["force_exponent"] == pytest.approx(-2)
    assert forge.load(run).columns == ["q1", "q2", "v1", "v2"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"q": np.array([{}] * 50), "t": T[:50]}, "never unpickled"),
        ({"q": np.ones(50, complex), "t": T[:50]}, "cannot be read as arrays of real numbers"),
        ({"q": np.ones((2, 50)), "t": T[:50]}, "may be coordinates or runs"),
        ({"q": np.ones(49), "t": T[:50]}, "has the shape (49,) and the times have (50,)"),
        ({"qq": np.ones(50), "t": T[:50]}, "Did you mean 'qq'?"),
    ],
)
def test_bad_npz(refused, arrays, message):
    np.savez("data.npz", **arrays)
    assert message in refused("hamiltonian", "--data", "data.npz", "--time", "t", "--positions", "q")


def test_ases_own_dynamics_give_back_its_potential():
    from ase.calculators.morse import MorsePotential
    from ase.md.verlet import VelocityVerlet

    morse = MorsePotential(epsilon=2, r0=1.5, rho0=3, rcut1=5, rcut2=6)
    atoms = ase.Atoms("C3", [[0, 0, 0], [1.6, 0, 0], [0.6, 1.2, 0]], cell=[9, 9, 9], pbc=True, calculator=morse)
    atoms.set_velocities(noise((3, 3), 0.05) + 0.1)
    atoms.pbc, frames = False, []
    for _ in VelocityVerlet(atoms, 0.5 * ase.units.fs).irun(900):
        frames.append(atoms.copy())
        frames[-1].pbc = True
        frames[-1].wrap()
    ase.io.write("md.traj", frames[::3])
    run = forge.train("hamiltonian", data="md.traj", dt=1.5)
    assert forge.load(run).calculator().get_forces(atoms) == pytest.approx(atoms.get_forces(), abs=0.01)
    assert "put the frames 1.5" in said(forge.train("hamiltonian", data="md.traj", dt=0.5, steps=0))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda lines: [*lines[:50], lines[60], *lines[50:]], OSCILLATOR, "line 52: the time 0.98 is earlier"),
        (lambda lines: lines + lines[-1:] * 3, OSCILLATOR, "line 602: the time 11.98 repeats"),
        (lambda lines: [lines[0], *(f"{n - (n > 50)},{n % 7},0" for n in range(99))], OSCILLATOR, "time 50 repeats"),
        (lambda lines: lines[:10], OSCILLATOR, "too few complete rows"),
        (lambda lines: [lines[0], *(f"{n},1,0" for n in range(99))], OSCILLATOR, "Nothing moves"),
        (list, [*OSCILLATOR, "--validate-from", 100], "run from 0 to 11.98"),
        (list, [*OSCILLATOR[:-1], "vv"], "Did you mean 'v'?"),
        (list, [*OSCILLATOR[:-1], "x"], "named twice"),
        (list, [*OSCILLATOR[:-1], "v,t"], "Name as many"),
        (list, [*OSCILLATOR, "--angles", "v"], "not one of the positions"),
        (list, [*OSCILLATOR, "--masses", "1,2"], "2 numbers for 1 positions"),
        (list, [*OSCILLATOR, "--potential", "central"], "does not suit"),
        (list, [*OSCILLATOR, "--body", "t"], "named twice"),
        (list, [*OSCILLATOR[:4], "--body", "v"], "bodies, and at most 60"),
        (list, ["--dt", 1], "For a table or an NPZ file, give --positions"),
        (list, OSCILLATOR[2:], "either --time"),
    ],
)
def test_bad_trajectories(refused, change, options, message):
    save("t,x,v", T.round(2), np.cos(T), -np.sin(T))
    Path("data.csv").write_text("\n".join(change(Path("data.csv").read_text().splitlines())))
    assert message in refused("hamiltonian", "--data", "data.csv", *options)


def test_velocities_in_another_order_are_refused(refused):
    save("t,x,y,vx,vy", T * 2, simulate(gravity, [1, 0, 0, 1.15], T * 2))
    options = "--time", "t", "--positions", "x,y", "--velocities", "vy,vx"
    assert "in the order of the positions" in refused("hamiltonian", "--data", "data.csv", *options)
