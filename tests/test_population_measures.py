"""Each statistic must find what was planted, and nothing in noise."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch
from planted import ORDER, TABLE, TRAIN, clock, clocks
from scipy import stats
from scipy.spatial import distance

from forge.analysis.population import budget, features, geometry, perturbation, scaffold, weights
from forge.analysis.population.connectivity import along_path, barrier, farthest_pair
from forge.analysis.population.decoding import Decoder, ridge_map
from forge.analysis.population.interventions import Shifts, function_axes, observed_shifts, predicted_shifts
from forge.analysis.population.perturbation import NORMS, Probe
from forge.analysis.population.sample import Sample
from forge.groups.families import named_group
from forge.groups.isotypic import Blocks
from forge_apps.group.population.bezier import BezierTask, fit_midpoint

BLOCKS = Blocks.of(TABLE.cells)
HELD_OUT = Probe.of(TABLE.cells, ~TRAIN)
SEEDS = np.repeat(np.arange(6), 12)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def ratio(vectors):
    return geometry.participation_ratio(geometry.gram(vectors))


def relu_model(rng, dtype=np.float32):
    sizes = {"embedding": (ORDER, 4), "left_weight": (9, 4), "right_weight": (9, 4), "hidden_bias": (9,)}
    sizes |= {"readout": (ORDER, 9), "readout_bias": (ORDER,)}
    drawn = {name: rng.normal(size=size).astype(dtype) for name, size in sizes.items()}
    return replace(clock(np.ones(6)), activation="relu", **drawn)


def test_the_participation_ratio_counts_planted_directions(rng):
    axes = np.linalg.qr(rng.normal(size=(500, 5)))[0].T
    assert ratio(np.vstack([axes, -axes]) + 7) == pytest.approx(5)
    assert ratio(rng.normal(size=(20, 20_000))) == pytest.approx(19, rel=0.01)
    assert ratio(np.tile(rng.normal(size=50), (6, 1))) == 0
    points = rng.normal(size=(30, 8)) * np.arange(8)
    variances = np.linalg.eigvalsh(np.cov(points.T))
    assert ratio(points) == pytest.approx(variances.sum() ** 2 / (variances**2).sum())


def test_normalising_undoes_one_huge_model(rng):
    points = rng.normal(size=(20, 5000)) * np.r_[1000, np.ones(19)][:, None]
    assert ratio(points) < 1.01
    assert geometry.participation_ratio(geometry.normalised(geometry.gram(points))) > 18.5


def test_principal_components_are_the_svds_of_the_fitted_models(rng):
    points, fitted = rng.normal(size=(20, 40)) + 3, np.arange(20) >= 5
    coordinates, _ = geometry.principal_components(geometry.gram(points), fitted, 4)
    centred = points - points[fitted].mean(0)
    expected = centred @ np.linalg.svd(centred[fitted])[2][:4].T
    assert coordinates * np.sign(coordinates[0] * expected[0]) == pytest.approx(expected)


def test_mantel_sees_through_a_rotation_and_finds_nothing_in_noise(rng):
    points, other = rng.normal(size=(2, 60, 4))
    assert geometry.mantel(points, 3 * points @ stats.ortho_group.rvs(4, random_state=0)) == pytest.approx(1)
    unrelated = geometry.mantel(points, other)
    assert unrelated == pytest.approx(stats.pearsonr(distance.pdist(points), distance.pdist(other))[0])
    assert abs(unrelated) < 0.15


def test_alignment_undoes_a_shuffle_and_cannot_match_noise(rng):
    reference, other = rng.normal(size=(2, 400, 30))
    reference[:, 7], shuffle = 0, rng.permutation(30)
    order, before, after = geometry.match_units(reference, (reference * rng.uniform(1, 9, 30))[:, shuffle])
    assert shuffle[order].tolist() == list(range(30))
    assert before < 0.2
    assert after == pytest.approx(29 / 30)
    assert geometry.match_units(reference, other)[2] < 0.15
    small = reference[:, :5], other[:, :5]
    best = max(geometry.cosines(small[0].T, small[1].T[list(one)]).mean() for one in permutations(range(5)))
    assert geometry.match_units(*small)[2] == pytest.approx(best)


def test_a_cyclic_groups_map_is_the_squared_dft(rng):
    harmonics, hidden = scaffold.Harmonics(BLOCKS), rng.normal(size=(ORDER, ORDER, 5))
    expected = (np.abs(np.fft.fft2(hidden, axes=(0, 1), norm="ortho")) ** 2).mean(2)
    assert harmonics.power(harmonics.transform(hidden)) == pytest.approx(expected, rel=1e-4)
    cells = {(0, 3), (0, 10), (3, 0), (10, 0), (3, 3), (3, 10), (10, 3), (10, 10)}
    assert set(map(tuple, np.argwhere(harmonics.signature == 3).tolist())) == cells


@pytest.mark.parametrize("group", ["Z13", "Z2xZ6", "S4"])
def test_the_scaffold_of_a_planted_irrep_stands_out_and_that_of_noise_does_not(group, rng):
    cells = named_group(group).cells
    harmonics = scaffold.Harmonics(Blocks.of(cells))
    block, noise = len(harmonics.blocks) - 2, rng.normal(size=(*cells.shape, 200))
    planted = harmonics.blocks.project(rng.normal(size=(len(cells), 200)), [block])[cells] + 0.01 * noise
    power = harmonics.power(harmonics.transform(planted))
    cross, diagonals = harmonics.contrasts(power)
    assert cross < 1.3
    assert diagonals > 100
    assert scaffold.ranked(harmonics.profile(power))[0] == block
    assert harmonics.contrasts(harmonics.power(harmonics.transform(noise))) == pytest.approx((1, 1), abs=0.1)


@pytest.mark.parametrize("activation", ["relu", "square", "product"])
def test_the_scaffold_direction_is_the_gradient_of_the_log_power(activation, rng):
    model, harmonics = replace(relu_model(rng, float), activation=activation), scaffold.Harmonics(BLOCKS)

    def hidden(vector):
        return weights.moved_to(model, vector).hidden(*np.indices((ORDER, ORDER)))

    def log_power(vector):
        power = (np.abs(np.fft.fft2(hidden(vector), axes=(0, 1))) ** 2).sum(2)
        return np.log(power[np.isin(harmonics.signature, [2, 5])]).sum()

    start = weights.flattened(model)
    gradient, step = weights.pulled_back(model, harmonics.slope(hidden(start), [2, 5])), rng.normal(size=len(start))
    change = (log_power(start + 1e-6 * step) - log_power(start - 1e-6 * step)) / 2e-6
    assert gradient @ step == pytest.approx(change, rel=1e-3)
    assert not weights.unflattened(model, gradient)["readout"].any()


def test_seeds_agree_only_on_a_planted_preference(rng):
    noise = rng.exponential(size=(8, 20))
    assert scaffold.agreement(noise + 5 * (np.arange(20) == 3), rng, 199)[1] == 0.005
    alike, p = scaffold.agreement(noise, rng, 199)
    assert abs(alike) < 0.1
    assert p > 0.05


def test_ridge_is_the_penalised_least_squares_fit(rng):
    inputs, targets, fitted = rng.normal(size=(15, 40)), rng.normal(size=(10, 2)), np.arange(15) < 10
    slopes = np.linalg.lstsq(np.vstack([inputs[fitted], 3 * np.eye(40)]), np.vstack([targets, np.zeros((40, 2))]))[0]
    assert ridge_map(inputs, fitted, 9) @ targets == pytest.approx(inputs @ slopes)


def test_decoding_tells_shared_coordinates_from_a_seeds_own_and_from_noise(rng):
    latent = rng.normal(size=(len(SEEDS), 6)) * [9, 4, 3, 2, 2, 2]
    products = geometry.gram(latent @ np.linalg.qr(rng.normal(size=(50, 6)))[0].T)
    pooled, held_out = Decoder(products, None, 30), Decoder(products, SEEDS, 30)
    shared = held_out.decode(features.fixed(latent @ rng.normal(size=(6, 20))))
    assert shared.mantel.min() > 0.99
    assert shared.r_squared.min() > 0.95
    assert shared.gap.mean() > 0.3
    assert shared.z.mean() > 2
    # Each seed writes the same coordinates in features of its own.
    own = features.fixed((np.eye(6)[SEEDS][:, :, None] * latent[:, None]).reshape(len(SEEDS), -1))
    assert pooled.decode(own).mantel[0] > 0.95
    noise = features.fixed(rng.normal(size=(len(SEEDS), 20)))
    assert abs(pooled.decode(noise).z[0]) < 2.5
    for nothing in map(held_out.decode, (own, noise)):
        assert abs(nothing.gap.mean()) < 0.12
        assert abs(nothing.z.mean()) < 1
        assert np.median(nothing.r_squared) < 0


def test_nothing_is_fitted_on_the_held_out_seed(rng):
    """Replace one of its models, the population's first and the usual reference, by a wild one: nothing else moves."""
    models = [replace(relu_model(rng), seed=number // 5) for number in range(20)]
    wild = replace(clock(1e3 * np.eye(6)[0], np.arange(9)), seed=0)
    wild = replace(wild, left_weight=100 * wild.left_weight)
    fitted, found = np.arange(20) >= 5, []
    for sample in (Sample(models), Sample([wild, *models[1:]])):
        harmonics, (power, coefficients) = sample.harmonics, sample.spectra
        selected = features.selected_power(harmonics, power)
        everything = features.joined(
            *(selected, features.top_power(power), features.interactions(selected), sample.aligned_readouts),
            *(made(harmonics, power, coefficients) for made in (features.phases, features.coherence)),
            features.compressed(features.fixed(sample.irrep_budgets), 3),
        )
        targets = geometry.principal_components(sample.function_products, fitted, 6)[0]
        found.append((ridge_map(everything(fitted), fitted, 1) @ targets[fitted], targets))
        assert selected(fitted).shape == (20, 24)
    for before, after in zip(*found, strict=True):
        assert np.abs(after[1:]) == pytest.approx(np.abs(before[1:]), rel=1e-6)
        assert np.abs(after[0]) != pytest.approx(np.abs(before[0]), rel=0.1)


def test_phases_and_coherence_see_what_power_cannot(rng):
    harmonics, units = scaffold.Harmonics(BLOCKS), np.exp(2j * np.pi * rng.random((3, 1, 400)))
    cells, fitted, power = (harmonics.signature > 0).sum(), np.ones(3, bool), np.ones((3, ORDER, ORDER))
    locked, loose = np.tile(units, (1, cells, 1)), np.exp(2j * np.pi * rng.random((3, cells, 400)))
    assert features.coherence(harmonics, power, locked)(fitted) == pytest.approx(1)
    assert features.coherence(harmonics, power, loose)(fitted).max() < 0.2
    assert features.phases(harmonics, power, 1j + 0 * loose)(fitted)[0].tolist() == [0] * 24 + [1] * 24
    assert np.abs(features.phases(harmonics, power, loose)(fitted)).max() < 0.2


def test_the_budget_is_the_dfts_and_is_flat_for_noise(rng):
    readout = rng.normal(size=(ORDER, 4000))
    each = budget.irrep_budget(BLOCKS, readout)
    assert each == pytest.approx((np.abs(np.fft.fft(readout, axis=0, norm="ortho")) ** 2).sum(1))
    assert each == pytest.approx(np.full(ORDER, 4000), rel=0.1)
    planted = budget.collapsed_budget(BLOCKS, clock([0, 3, 0, 0, 1, 0], rng.permutation(24)).readout)
    assert planted == pytest.approx(2 * ORDER * np.array([0, 0, 9, 0, 0, 1, 0]), abs=1e-4)


def test_unit_statistics_of_locked_and_of_gaussian_coefficients(rng):
    gaussian = rng.normal(size=(100, 2, 500, 2)) @ [1, 1j]
    locked = np.tile(gaussian[:1], (100, 1, 1))
    assert budget.phase_concentration(locked) == pytest.approx(1)
    assert budget.amplitude_variation(np.abs(locked)) == pytest.approx(0)
    assert budget.phase_concentration(gaussian) == pytest.approx(budget.uniform_concentration(100), rel=0.1)
    assert budget.amplitude_variation(np.abs(gaussian)) == pytest.approx(
        stats.rayleigh.std() / stats.rayleigh.mean(), rel=0.03
    )


def test_a_schedules_shift_is_found_only_where_it_was_planted(rng):
    cyclic, noise = np.arange(len(SEEDS)) % 4 == 0, rng.normal(size=(len(SEEDS), 5))
    moved = noise + 3 * np.outer(cyclic, np.eye(5)[0])
    planted, null = (budget.schedule_effect(one, cyclic, SEEDS, 5, rng) for one in (moved, noise))
    pooled = sum((len(part) - 1) * np.cov(part.T) for part in (moved[cyclic], moved[~cyclic])) / (len(moved) - 2)
    expected = distance.mahalanobis(moved[cyclic].mean(0), moved[~cyclic].mean(0), np.linalg.inv(pooled))
    assert planted["distance"] == pytest.approx(expected)
    assert planted["p"] == 0.001
    assert null["p"] > 0.05
    assert budget.variance_between(noise + 30 * SEEDS[:, None], SEEDS)[0] > 0.99
    share, chance = budget.variance_between(noise, SEEDS)
    assert share == pytest.approx(chance, abs=0.05)


def test_an_intervention_moves_as_predicted_only_if_the_budget_governs_the_function(rng):
    sample = Sample(clocks())
    coordinates, axes = function_axes(sample.functions, sample.function_products)
    scaled, observed = np.isin(np.arange(ORDER), [3, 10]), []
    for model, logits in zip(sample.models, sample.functions, strict=True):
        part = BLOCKS.project(model.readout, [3])
        observed.append(observed_shifts(model.hidden(HELD_OUT.left, HELD_OUT.right) @ part.T, axes))
        doubled = replace(model, readout=model.readout + part).logits(HELD_OUT.left, HELD_OUT.right)
        assert observed[-1][-1] == pytest.approx(axes @ (doubled - logits).ravel(), abs=1e-3)

    def mean_cosine(budgets):
        return Shifts(predicted_shifts(budgets, coordinates, scaled, 0.01), np.array(observed)).summary()["mean_cosine"]

    assert mean_cosine(sample.irrep_budgets) > 0.99
    assert abs(np.mean([mean_cosine(rng.permutation(sample.irrep_budgets)) for _ in range(60)])) < 0.2


def test_a_sweep_finds_the_norm_at_which_a_planted_frequency_is_cancelled(rng):
    model = clock([0, 2, 0, 0, 0, 0])
    start = HELD_OUT, model.logits(HELD_OUT.left, HELD_OUT.right), model.hidden(HELD_OUT.left, HELD_OUT.right)
    size = np.linalg.norm(model.readout)
    assert perturbation.first_crossing(perturbation.along_readout(*start, model.readout)) is None
    against = perturbation.along_readout(*start, -model.readout)
    assert against.tolist() == (size > NORMS).tolist()
    assert NORMS[size > NORMS][-1] < perturbation.first_crossing(against) < size
    in_weights = weights.flattened(replace(model, left_weight=np.zeros((24, 13)), right_weight=np.zeros((24, 13))))
    assert perturbation.along_weights(HELD_OUT, model, [-in_weights] * 18).tolist() == against.tolist()
    for curve in (perturbation.random_in_readout(*start, rng), perturbation.random_in_weights(HELD_OUT, model, rng)):
        assert curve[0] == 1
        assert curve[-1] < 0.2
    assert perturbation.permutation_change(HELD_OUT, relu_model(rng), rng) == 0


def test_a_curve_avoids_a_planted_barrier_and_alike_models_have_none():
    def path(ends, midpoint):
        return along_path(HELD_OUT, model, np.stack([ends[0], midpoint, ends[1]]))[0]

    model = clock(np.full(6, 2.0))
    # The same function, but halfway between them every hidden unit is silent.
    mirrored = replace(model, left_weight=-model.left_weight, right_weight=-model.right_weight)
    small = np.stack([weights.flattened(one) for one in (model, mirrored)])
    assert path(small, small.mean(0)).max() == pytest.approx(np.log(ORDER))
    alike = np.stack([weights.flattened(one) for one in (model, clock(np.full(6, 3.0)))])
    assert barrier(path(alike, alike.mean(0))) == 0
    # Disjoint halves of the units do the work, so the straight line weakens all three factors of each.
    first, second = (np.tile(np.arange(6) % 2 == side, 4) for side in (0, 1))
    halves = [
        replace(
            model,
            left_weight=model.left_weight * on[:, None],
            right_weight=model.right_weight * on[:, None],
            readout=model.readout * on,
        )
        for on in (first, second)
    ]
    ends = np.stack([weights.flattened(one) for one in halves])
    midpoint = fit_midpoint(model, ends, Probe.of(TABLE.cells, TRAIN), 150)
    assert barrier(path(ends, midpoint)) < 0.7 * barrier(path(ends, ends.mean(0)))
    assert farthest_pair(geometry.gram(np.array([[1.0], [9.0], [4.0], [-3.0]]))) == (1, 3, 12)


@pytest.mark.parametrize("activation", ["relu", "square"])
def test_a_midpoint_is_fitted_to_the_loss_that_judges_it(activation, rng):
    model = replace(relu_model(rng), activation=activation)
    ends = np.stack([weights.flattened(one) for one in (model, relu_model(rng))])
    task = BezierTask(model, ends, HELD_OUT)
    with torch.no_grad():
        fitted = task.along(task.build_model()(), task.cells)
    judged = along_path(HELD_OUT, model, np.stack([ends[0], ends.mean(0), ends[1]]))[0]
    assert fitted.numpy() == pytest.approx(judged[::2], rel=1e-4)
