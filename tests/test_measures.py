"""Each measurement finds planted structure, and finds nothing in noise."""

import numpy as np
import pytest
from scipy import optimize, stats

from forge.analysis import ablation, components, spectrum
from forge.analysis.associator import associativity_growth, shuffled_table
from forge.analysis.inference import rank_sum_test, sign_test, speed_up
from forge.analysis.ranks import matrix_ranks, rank_bounds
from forge.analysis.scaling import scaling_law
from forge.analysis.timing import Duration, onset, time_to_learn
from forge.analysis.wedderburn import nearest_group, separating_classes
from forge.groups.characters import Characters
from forge.groups.families import named_group
from forge.groups.isotypic import Blocks
from forge.groups.operations import named_operation


def blocks_of(name):
    return Blocks.of(named_group(name).cells)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def waves(order, frequencies):
    angles = 2 * np.pi * np.outer(np.arange(order), frequencies) / order
    return np.hstack([np.cos(angles), np.sin(angles)])


def test_planted_frequencies_are_found():
    blocks, embedding = blocks_of("Z97"), waves(97, [4, 11, 30]) @ np.linalg.qr(noise(32, 6))[0].T + 5
    found = spectrum.spectrum(embedding, blocks)
    assert (found.top_10_mass, found.entropy, found.effective_modes) == pytest.approx((1, np.log(3), 3))
    assert sorted(spectrum.key_blocks(found.shares, blocks)) == [4, 11, 30]
    test = spectrum.against_shuffles(embedding, blocks)
    assert test.p_value == 1 / 200 and test.shuffled_effective_modes > 40


def test_the_permutation_matrices_of_s4_lie_in_its_standard_irrep():
    group = named_group("S4")
    embedding = np.array([np.eye(4)[[int(image) - 1 for image in label[1:]]].ravel() for label in group.labels])
    blocks = Blocks.of(group.cells)
    shares = spectrum.spectrum(embedding, blocks).shares
    (key,) = spectrum.key_blocks(shares, blocks)
    fixed_points = embedding[:, ::5].sum(1)
    assert shares[key - 1] == pytest.approx(1)
    assert np.allclose(blocks.characters.values[blocks.irreps[key], blocks.characters.classes], fixed_points - 1)


@pytest.mark.parametrize("name", ["Z23", "S4"])
def test_random_embeddings_of_low_rank_are_seldom_called_structured(name):
    blocks = blocks_of(name)
    order = blocks.characters.order
    p_values = [spectrum.against_shuffles(noise(order, 2, seed=seed), blocks, seed).p_value for seed in range(40)]
    assert np.mean(np.array(p_values) <= 0.05) <= 0.15 and 0.35 < np.mean(p_values) < 0.65


def test_ablated_losses_are_those_of_masking_a_two_dimensional_fft():
    order, key = 13, np.array([2, 5])
    logits, cells = noise(order, order, order), named_group("Z13").cells
    mask = np.zeros((order, order, 1))
    mask[[*key, *-key], [*key, *-key]] = 1
    part = np.fft.ifft2(np.fft.fft2(logits, axes=(0, 1)) * mask, axes=(0, 1)).real
    train = noise(order, order) > 0

    def loss(values, where):
        return -np.log(np.take_along_axis(np.exp(values) / np.exp(values).sum(2)[..., None], cells[..., None], 2))[
            where
        ].mean()

    (found,) = ablation.ablated_losses(lambda a, b: logits[a, b], blocks_of("Z13"), train, [key])
    assert found.restricted == pytest.approx(loss(part + logits.mean((0, 1)), ~train))
    assert found.excluded == pytest.approx(loss(logits - part, train))
    assert found.restricted == pytest.approx(np.log(order), abs=0.05)
    assert found.excluded == pytest.approx(found.train, abs=0.05)


@pytest.mark.parametrize(("name", "key"), [("Z31", [3, 7, 12]), ("A5", [1, 3])])
def test_a_planted_circuit_lives_in_its_key_blocks_and_not_in_the_others(name, key, monkeypatch):
    monkeypatch.setattr(ablation, "MAX_LOGITS", 0)
    blocks = blocks_of(name)
    group = blocks.characters
    scores = 20 * group.values[blocks.irreps[key]].real.sum(0)[group.classes][group.cells[:, group.inverses]]
    choices = [np.array(key), ablation.control_blocks(key, blocks)]
    found, control = ablation.ablated_losses(lambda a, b: scores[group.cells[a, b]], blocks, None, choices)
    assert found.restricted < 1e-3 and control.excluded < 1e-3
    assert (found.excluded, control.restricted) == pytest.approx((np.log(group.order),) * 2)


@pytest.mark.parametrize("name", ["Z47", "S4", "A5"])
def test_a_table_that_is_99_percent_right_gives_its_group(name):
    cells = named_group(name).cells
    for seed in range(5):
        generator, spoilt = np.random.default_rng(seed), cells.copy()
        spoilt.flat[generator.choice(cells.size, cells.size // 100)] = generator.integers(len(cells))
        assert np.array_equal(nearest_group(spoilt), cells)


def test_no_group_is_found_in_other_tables():
    cells = named_group("Z47").cells
    spoilt = np.where(noise(47, 47) > 2, 0, cells)
    for table in (shuffled_table(cells), np.zeros_like(cells), spoilt, named_operation("x-y mod 47").cells):
        assert nearest_group(table) is None


@pytest.mark.parametrize("name", ["Z7", "Z12", "S3", "D4", "A4", "A5"])
def test_separating_classes_are_those_whose_own_class_sum_shows_every_irrep(name):
    group, count = Characters.of(named_group(name).cells), 0
    for number in range(1, len(group.values)):
        class_sum = np.eye(group.order)[group.cells[group.classes == number]].mean(0)
        count += len(np.unique(np.linalg.eigvals(class_sum).round(6))) == len(group.values)
    assert separating_classes(group) == count


def test_components_planted_in_blocks_are_pure_and_mixed_ones_are_not():
    blocks = blocks_of("S4")
    homes = np.repeat([2, 3, 4], [20, 60, 20])
    output = np.stack([blocks.project(noise(24, seed=seed), [home]) for seed, home in enumerate(homes)], axis=1)
    output /= np.linalg.norm(output, axis=0)
    ones = np.ones_like(output)
    planted = components.component_masses(ones, ones, output, blocks)
    assert planted.purity == pytest.approx(1) and planted.shares == pytest.approx([0, 0, 0.2, 0.6, 0.2])
    assert components.remixed_components(output, blocks).purity < 0.7
    mixed = output @ noise(100, 400)
    null = components.component_masses(mixed**0, mixed**0, mixed, blocks)
    assert null.purity == pytest.approx(components.remixed_components(mixed, blocks).purity, abs=0.03)


@pytest.mark.parametrize("name", ["D4", "Q8", "A4"])
def test_a_groups_own_tensor_and_random_weights_both_count_dimensions(name):
    blocks = blocks_of(name)
    cells, one_hot = blocks.characters.cells, np.eye(blocks.characters.order)
    factors = (one_hot[:, part.ravel()] for part in (*np.indices(cells.shape), cells))
    squares = components.predicted_shares(blocks, 2)
    assert components.tensor_shares(*factors, blocks) == pytest.approx(squares)
    assert components.random_components(blocks).shares == pytest.approx(squares, abs=0.02)
    assert components.predicted_shares(blocks, 3)[-1] == pytest.approx(0.9 if name == "A4" else 2 / 3)


def test_rank_bounds_are_the_published_ones():
    s4, z97, d4, q8, a7 = (rank_bounds(blocks_of(name).characters) for name in ("S4", "Z97", "D4", "Q8", "A7"))
    assert (s4.naive, s4.refined, s4.lower) == (64, 55, 43)
    assert (z97.lower, z97.refined, z97.real_lower, z97.real_refined) == (97, 97, 145, 145)
    assert (d4.refined, d4.real_refined, q8.refined, q8.real_refined) == (11, 11, 11, 12)
    assert a7.naive == 63_216
    assert matrix_ranks(8)[1:] == [1, 7, 23, 49, 110, 161, 288, 343]


def test_the_associativity_loss_is_quadratic_only_around_an_associative_table():
    for name in ("Z2", "Z31", "S4"):
        assert associativity_growth(named_group(name).cells).exponent == pytest.approx(2, abs=0.01)
    for cells in (shuffled_table(named_group("S4").cells), named_operation("x-y mod 31").cells):
        assert associativity_growth(cells).exponent == pytest.approx(0, abs=0.01)


def test_onsets_ignore_a_trivial_start_and_unlogged_steps():
    steps = np.arange(0, 60, 10)
    assert onset(steps, np.array([0.001, 0.9, np.nan, 0.04, 0.06, 0.01]), 0.05) == 30
    assert onset(steps, np.array([0.001, 0.9, 0.5, 0.4, 0.3, 0.2]), 0.05) is None
    assert onset(steps, np.full(6, 0.01), 0.05) is None
    assert onset(steps, np.full(6, np.nan), 0.05) is None
    assert time_to_learn(steps, np.array([0, 0.5, 0.99, 0.9, 1, 1])) == (20, False, 9)
    assert time_to_learn(steps, np.full(6, 0.98)) == (50, True, 0)


def durations(steps, budget=np.inf):
    return [Duration(min(one, budget), one > budget) for one in steps]


@pytest.mark.parametrize(("ratio", "budget"), [(1, np.inf), (5, np.inf), (1, 1100), (5, 5500)])
def test_a_speed_ups_interval_covers_the_planted_ratio(ratio, budget):
    draws = 1000 * np.exp(0.3 * noise(300, 2, 6))
    found = [speed_up(durations(ratio * slow, budget), durations(fast, budget)) for slow, fast in draws]
    assert np.mean([one.interval[0] <= ratio <= one.interval[1] for one in found]) >= 0.94
    if ratio > 1:
        assert all(one.interval[0] > 1 for one in found)
        assert np.median([one.at_least for one in found]) == pytest.approx(ratio, rel=0.08)


def test_censored_seeds_are_not_dropped_and_few_seeds_give_no_interval():
    papers = speed_up(durations([13_800, 12_200, 14_800]), durations([2800, 10**6, 21_200], 30_000))
    assert papers.ratio_of_means == pytest.approx(0.76, abs=0.005)
    assert papers.interval == (0, 14_800 / 2800) and papers.confidence == pytest.approx(0.9)
    never = speed_up(durations([10**6] * 3, 15_000), durations([1000] * 3))
    assert (never.at_least, never.at_most) == (15, np.inf)
    coarse = speed_up([Duration(15, unwatched=4)] * 4, [Duration(10, unwatched=4)] * 4)
    assert (coarse.at_least, coarse.at_most, coarse.interval) == (1.5, 1.5, (11 / 10, 15 / 6))
    assert speed_up(durations([10, 12]), durations([1, 2])).interval is None


@pytest.mark.parametrize(("sizes", "shift"), [((4, 4), 9), ((5, 9), 1), ((8, 6), 0), ((40, 35), 0.4)])
def test_the_rank_sum_and_sign_tests_are_scipys(sizes, shift):
    first, second = noise(sizes[0]) + shift, noise(sizes[1], seed=1)
    exact = stats.mannwhitneyu(first, second, method="exact").pvalue
    assert rank_sum_test(first, second) == pytest.approx(exact, rel=0.03)
    found = sign_test([*first, 0, 1])
    wins, count = int((first > 0).sum()) + 1, len(first) + 1
    assert found.p_greater == pytest.approx(stats.binomtest(wins, count, alternative="greater").pvalue)
    assert found.p_two_sided == pytest.approx(stats.binomtest(wins, count).pvalue)


def test_too_few_seeds_give_no_p_value():
    assert sign_test([1] * 6).p_greater == 1 / 64
    assert sign_test([1] * 4).p_greater is None
    assert rank_sum_test([1, 2, 3], [4, 5, 6]) is None
    assert rank_sum_test([1] * 5, [1] * 5) == 1


ORDERS = np.repeat(np.geomspace(6, 1000, 20).round(), 3)


def law_of(times, orders=ORDERS):
    return scaling_law([(f"G{order}", order, time) for order, time in zip(orders, times, strict=False)])


@pytest.mark.parametrize(("exponent", "groups"), [(0, 20), (0.17, 20), (0.17, 5)])
def test_the_scaling_laws_interval_covers_the_planted_exponent_where_groups_differ(exponent, groups):
    laws, orders = [], np.repeat(np.geomspace(6, 1000, groups).round(), 3)
    for seed in range(30):
        scatter = 0.15 * np.repeat(noise(groups, seed=seed), 3) + 0.03 * noise(3 * groups, seed=seed + 100)
        laws.append(law_of(durations(732 * orders**exponent * np.exp(scatter)), orders))
    assert np.mean([law.interval[0] <= exponent <= law.interval[1] for law in laws]) >= 0.86
    assert np.median([np.ptp(law.interval) for law in laws]) < 2 / groups
    assert np.median([law.coefficient for law in laws]) == pytest.approx(732, rel=0.1)


def test_a_censored_scaling_fit_is_the_likeliest_one():
    steps = 100 * ORDERS**0.5 * np.exp(0.4 * noise(60))
    law, cut = law_of(durations(steps, 1500)), steps > 1500

    def surprise(values):
        normal = stats.norm(values[0] + values[1] * np.log(ORDERS), np.exp(values[2]))
        return -np.where(cut, normal.logsf(np.log(1500)), normal.logpdf(np.log(steps))).sum()

    assert law.exponent == pytest.approx(optimize.minimize(surprise, [4, 0.4, 0]).x[1], abs=1e-3)
    assert law.censored == cut.sum() > 10 and law.interval[0] < 0.5 < law.interval[1]
    assert law_of(durations(steps[:9])) is None
