from itertools import product

import numpy as np
import pytest

from forge import InputError
from forge_apps.stoichiometry import project, projection, search

# H, O and charge in H2, O2, H2O, O2+, O2- and e-.
LAWS = np.array([[2, 0, 2, 0, 0, 0], [0, 2, 1, 2, 2, 0], [0, 0, 0, 1, -1, -1]])


@pytest.fixture
def no_milp(monkeypatch):
    monkeypatch.setattr(projection, "solve_row", lambda *_: pytest.fail("The search gave up."))


@pytest.mark.parametrize("seed", range(12))
def test_the_optimum_is_that_of_brute_force(no_milp, seed):
    """Values are on a coarse grid for odd seeds, so that costs tie. Laws may repeat each other, or be empty."""
    generator = np.random.default_rng(seed)
    laws = generator.integers(-1, 4, (generator.integers(1, 4), 6)) * (generator.random(6) < 0.9)
    laws = np.vstack([laws, laws[:1] * (seed % 3)])
    lower, upper = generator.integers(-2, 1, 6), generator.integers(0, 4, 6)
    grid = np.array(list(product(*map(range, lower, upper + 1))))
    totals = grid[generator.integers(len(grid), size=40)] @ laws.T
    values, weights = generator.normal(size=(40, 6)) * 1.5, generator.uniform(0.3, 3, 6)
    if seed % 2:
        values, weights = (2 * values).round() / 2, np.ones(6)
    found = project(values, laws, totals, lower=lower, upper=upper, weights=weights)
    best = [
        (np.abs(grid[(grid @ laws.T == total).all(1)] - row) @ weights).min()
        for row, total in zip(values, totals, strict=True)
    ]
    assert (found.values @ laws.T == totals).all()
    assert ((lower <= found.values) & (found.values <= upper)).all()
    assert np.abs(found.values - values) @ weights == pytest.approx(best, abs=1e-9)
    assert found.distance == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("noise", [0.3, 1.0])
def test_the_search_reaches_the_optimum_of_the_milp(noise):
    generator = np.random.default_rng(1)
    laws, values = generator.integers(0, 4, (3, 20)), generator.normal(size=(10, 20)) * noise
    ours, theirs = project(values, laws), project(values, laws, method="milp")
    assert not ours.flags and not theirs.flags
    assert ours.distance == pytest.approx(theirs.distance, abs=1e-6)
    assert (ours.distance > np.abs(values - values.round()).sum(1)).any()


def test_ties_are_broken_alike_in_any_batch(no_milp, monkeypatch):
    values = np.random.default_rng(0).integers(-4, 5, (60, 6)) / 2
    together = project(values, LAWS).values
    assert (np.vstack([project(row, LAWS).values for row in values]) == together).all()
    monkeypatch.setattr(search, "NUMBERS_AT_ONCE", 200)
    assert (project(values[::-1], LAWS).values[::-1] == together).all()


def test_large_values_keep_every_digit():
    reaction = np.array([-2, -1, 2, 0, 0, 0]) * 10**12
    assert (project(reaction + np.array([0.6, 0.1, 0, 0, 0.2, 0]), LAWS).values == reaction).all()


def test_hard_rows_go_to_the_milp(monkeypatch):
    values = np.random.default_rng(0).normal(size=(5, 6))
    expected = project(values, LAWS).distance
    monkeypatch.setattr(search, "MAX_WORK", -1)
    assert project(values, LAWS).distance == pytest.approx(expected)


def test_rows_without_an_answer_are_flagged_and_the_rest_go_on():
    values = np.zeros((5, 6))
    values[2, 0], values[3, 0] = np.nan, 1e300
    found = project(values, LAWS, [[1, 0, 0], [-2, 0, 0], [0, 0, 0], [0, 0, 0], [2, 1, 0]], lower=0)
    assert found.flags == {
        0: projection.IMPOSSIBLE,
        1: projection.IMPOSSIBLE,
        2: projection.TOO_LARGE,
        3: projection.TOO_LARGE,
    }
    assert found.balanced.tolist() == [False] * 4 + [True]
    assert found.values[4].tolist() == [0, 0, 1, 0, 0, 0]


def test_a_solver_that_runs_out_of_time_says_so_and_is_not_asked_for_ever():
    generator = np.random.default_rng(0)
    laws = generator.integers(0, 1000, (6, 40))
    totals = generator.integers(0, 3, (5, 40)) @ laws.T
    found = project(generator.normal(size=(5, 40)), laws, totals, method="milp", time_limit=0.02)
    assert all("ran out of time" in found.flags[row] for row in range(3))
    assert found.flags[3] == found.flags[4] == projection.NOT_TRIED
    assert (found.values @ laws.T == totals)[found.balanced].all()


@pytest.mark.parametrize("method", ["search", "milp"])
@pytest.mark.parametrize(
    ("laws", "known", "values"),
    [
        ([[85868, 4, 1, 6], [6, 547647, 3, 0]], [674, 544, 159, 967], [686.76, 561.85, 143.45, 850.99]),
        (
            [[4, 662, 5, 0, 0, 1], [1, 1, 2, 468091, 9811, 5]],
            [7981, 2349, 5811, 686, 9308, 4217],
            [7984.6, 2237.24, 5880.61, 757.26, 9400.06, 4263.37],
        ),
    ],
)
def test_large_coefficients_do_not_lose_a_known_answer(laws, known, values, method):
    found = project(values, laws, np.dot(laws, known), lower=0, method=method)
    assert not found.flags
    assert found.distance[0] <= np.abs(np.subtract(values, known)).sum() + 1e-6


def test_a_row_that_crashes_the_presolve_of_highs_is_answered_or_flagged():
    laws = [[0, 1, 86023616, 0, 0, 0], [0, 5, 3, 4, -3, 0], [-3, 91481601, 5, 0, -1, -4], [-3, 2, 1, 0, 0, -5]]
    totals = [774212558, 93, 1280742407, -20]
    found = project([4.97, 14.42, 10.32, 2.64, 7.24, 11.27], laws, totals, lower=0, method="milp")
    assert np.dot(laws, found.values[0]).tolist() == totals or found.flags == {0: projection.INEXACT}


def test_far_bounds_change_nothing():
    generator = np.random.default_rng(0)
    laws, values = generator.integers(0, 7, (4, 8)), generator.normal(size=(12, 8)) * 2
    bounded = project(values, laws, lower=-1e15, upper=1e15, method="milp")
    assert not bounded.flags
    assert bounded.distance == pytest.approx(project(values, laws).distance)


def test_numbers_beyond_the_solver_are_named():
    for laws, totals in (([[1, 10**10, -3]], 5), ([[1, 2, -3]], 10**10)):
        assert project([0, 0, 0], laws, totals, method="milp").flags == {0: projection.BEYOND_THE_SOLVER}


@pytest.mark.parametrize("seed", range(4))
def test_a_row_with_no_whole_answer_is_known_without_bounds(seed):
    """The last species is held. With the others, a square matrix of laws has one real answer, whole or not."""
    generator = np.random.default_rng(seed)
    square = generator.integers(-1, 2, (3, 3)) + np.diag([2, 3, 4])
    laws = np.column_stack([square, square @ [1, -1, 2], np.ones(3)])
    totals = np.vstack([generator.integers(-9, 9, (6, 3)), generator.integers(-3, 3, (2, 3)) @ square.T])
    real, far = np.linalg.solve(square, totals.T).T, np.array([np.inf] * 4 + [0])
    impossible = np.flatnonzero(~np.isclose(real, real.round()).all(1)).tolist()
    found = project(np.zeros((8, 5)), laws, totals, lower=-far, upper=far, method="milp", time_limit=2)
    assert 0 < len(impossible) < 8
    assert found.flags == dict.fromkeys(impossible, projection.IMPOSSIBLE)


def test_a_wrong_answer_from_the_solver_is_never_passed_on(monkeypatch):
    monkeypatch.setattr(projection, "solve_row", lambda problem, _: (np.ones(problem.laws.shape[1]), "optimal"))
    found = project([[0.9, 0, 0, 0, 0, 0]], LAWS, method="milp")
    assert (found.flags, found.balanced.tolist()) == ({0: projection.INEXACT}, [False])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": 0}, "above 0"),
        ({"lower": 0.2, "upper": 0.8}, "no integer"),
        ({"totals": 0.5}, "whole"),
        ({"lower": [1, 2]}, "broadcast"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        project(np.zeros(6), LAWS, **options)
