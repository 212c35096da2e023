import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from forge_apps.molecules.ensemble import Calibration, Ensemble, Estimate
from forge_apps.molecules.ridge import ridge
from forge_apps.molecules.scores import score
from forge_apps.molecules.splits import drawn_splits
from forge_apps.molecules.targets import Target


def test_ridge_recovers_a_law_and_shrinks_noise_away():
    rng = np.random.default_rng(0)
    design, law = rng.poisson(1.0, (200, 30)), rng.standard_normal(30)
    weights, intercept = ridge(design, design @ law + 5)
    assert (weights, intercept) == (pytest.approx(law, abs=1e-6), pytest.approx(5, abs=1e-5))
    noise = rng.standard_normal(200)
    least_squares = np.linalg.lstsq(design - design.mean(0), noise)[0]
    assert np.linalg.norm(ridge(design, noise)[0]) < 0.3 * np.linalg.norm(least_squares)


def test_the_area_under_the_curve_is_mann_and_whitneys_with_ties():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=300).astype(float)
    said = np.round(truth + rng.standard_normal(300))
    wins = stats.mannwhitneyu(said[truth == 1], said[truth == 0]).statistic
    assert score(Target("y", classes=("0", "1")), truth, said)["auc"] == pytest.approx(
        wins / truth.sum() / (1 - truth).sum()
    )


def test_intervals_cover_nine_in_ten_and_widen_with_disagreement():
    rng = np.random.default_rng(0)
    spreads = rng.lognormal(size=(2, 4000, 1))
    truths = spreads * rng.standard_normal(spreads.shape)
    widths = Calibration.of(Estimate(0 * spreads[0], spreads[0]), truths[0]).half_widths(spreads[1])
    assert np.mean(np.abs(truths[1]) <= widths) == pytest.approx(0.9, abs=0.02)
    assert stats.spearmanr(widths, spreads[1]).statistic == pytest.approx(1)


def test_a_useless_member_gets_no_weight_and_equal_ones_share_it():
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((2000, 1))
    opinions = truth + rng.standard_normal((3, 2000, 1)) * np.array([0.1, 0.1, 3])[:, None, None]
    weights = Ensemble([None] * 3, None).weigh(opinions, truth, np.array([False]))
    assert weights[:, 0] == pytest.approx([0.5, 0.5, 0], abs=0.01)


@given(st.lists(st.integers(1, 60), min_size=5, max_size=40), st.sampled_from([1, 3, 5]))
def test_any_groups_split_into_parts_that_are_apart_and_not_empty(sizes, folds):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    for split in drawn_splits(groups, folds, 0, "molecules"):
        assert sorted(np.concatenate(split)) == list(range(len(groups)))
        assert sum(len(set(groups[rows])) for rows in split) == len(sizes)
        assert all(map(len, split))
