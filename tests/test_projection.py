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
