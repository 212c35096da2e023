import math

import pytest
import torch
from torch import nn
from toys import Regression, assert_same_weights

import forge
from forge.training import cohort, population
from forge.training.batches import batch_rows
from forge.training.schedules import rate_factor
from forge.training.settings import TrainSettings

MEMBERS = [
    {"seed": 1},
    {"seed": 2, "lr": 0.002, "weight_decay": 0.3, "momentum": 0.5, "grokfast": 2.0},
    {"seed": 1, "fiber_weight_decay": 0.9, "associativity_weight": 0, "commutativity_weight": 0.3, "losses": "l2=0.01"},
]


@pytest.fixture
def cohort_sizes(monkeypatch):
    sizes, build = [], cohort.Cohort.__init__

    def spy(self, task, fits, extras):
        sizes.append(len(fits))
        build(self, task, fits, extras)

    monkeypatch.setattr(cohort.Cohort, "__init__", spy)
    return sizes


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_member_agrees_with_its_solo_run(recipe, cohort_sizes):
    task, settings = forge.prepare("group", group="S4", recipe=recipe, precision="float64", batch_size=64, steps=20)
    together = forge.fit(task, settings, members=MEMBERS)
    assert cohort_sizes == [3]
    for member, changes in zip(together, MEMBERS, strict=True):
        [solo] = forge.fit(task, settings, **changes)
        # Batched products round differently, by 1e-15 a step, and Muon at a high rate amplifies that.
        assert_same_weights(member.model, solo.model, 1e-6 if recipe == "default" else 1e-10)
        assert member.metrics["loss"] == pytest.approx(solo.metrics["loss"], rel=1e-6)


def test_members_with_batches_of_their_own_may_leave_a_part_out(cohort_sizes):
    class Sparse(Regression):
        def batch(self, step, size, seed):
            return *super().batch(step, size, seed), None

    common = {"steps": 3, "batch_size": 8, "precision": "float64"}
    together = forge.fit(Sparse(), members=[{}, {"seed": 1}], **common)
    assert cohort_sizes == [2]
    assert_same_weights(together[1].model, forge.fit(Sparse(), seed=1, **common)[0].model, 1e-10)


def test_members_that_cannot_share_a_model_train_apart(cohort_sizes):
    fits = forge.fit(Regression(), members=[{"seed": 0}, {"steps": 7}, {"seed": 1}], steps=3)
    forge.fit(Regression(lambda: nn.Linear(3, 2)), members=[{"seed": 0}, {"seed": 1}], steps=3)
    assert [fit.steps for fit in fits] == [3, 7, 3]
    assert cohort_sizes == [2, 1, 1, 1]


def test_a_population_too_large_for_the_cache_is_cut_into_cohorts(cohort_sizes, monkeypatch):
    monkeypatch.setattr(population, "CPU_BYTES", 40_000)
    forge.fit(Regression(), members=[{"seed": seed} for seed in range(8)], steps=1, device="cpu")
    assert sum(cohort_sizes) == 8
    assert 1 < max(cohort_sizes) < 8


def test_each_member_stops_when_it_would_alone():
    task, common = Regression(stop_below=0.3), {"precision": "float64", "eval_every": 5, "batch_size": 16}
    members = [{"lr": 0.05}, {"lr": 0.01}, {"lr": 0.02}]
    fits = forge.fit(task, members=members, **common)
    assert len({fit.steps for fit in fits}) == 3
    for fit, changes in zip(fits, members, strict=True):
        [solo] = forge.fit(task, **common, **changes)
        assert (fit.status, fit.steps) == ("stopped", solo.steps)
        assert_same_weights(fit.model, solo.model, 1e-9)
    assert forge.fit(task, steps=400, lr=0.05, **common)[0].steps == 400


class Cliff(Regression):
    """The loss is NaN once the weights have moved far enough."""

    def losses(self, model, batch, axioms):
        return super().losses(model, batch, axioms) | {"cliff": 0 * (3 - model[0].weight.norm()).sqrt()}


def test_a_nan_stops_one_member_with_its_last_good_weights(caplog):
    common = {"precision": "float64", "eval_every": 1000}
    bad, good = forge.fit(Cliff(), members=[{"lr": 0.1}, {"lr": 0.001, "seed": 1}], steps=60, **common)
    assert (bad.status, good.status, good.steps) == ("diverged", "finished", 60)
    assert 0 < bad.steps < 60
    assert caplog.messages == [bad.message]
    assert f"weights of step {bad.steps}" in bad.message
    before, after = (forge.fit(Regression(), lr=0.1, steps=bad.steps + more, **common)[0] for more in (0, 1))
    assert before.model[0].weight.norm() < 3 < after.model[0].weight.norm()
    assert_same_weights(bad.model, before.model, 1e-10)
    assert_same_weights(good.model, forge.fit(Cliff(), lr=0.001, seed=1, steps=60, **common)[0].model, 1e-10)
    [last_step] = forge.fit(Cliff(), lr=0.1, steps=bad.steps + 1, **common)
    assert (last_step.status, last_step.steps) == ("diverged", bad.steps)


def test_the_loss_weighs_each_axiom_by_the_falling_algebra_weight():
    weights = {"associativity": 0.5, "identity": 0.25, "inverse": 2.0, "commutativity": 3.0}
    weights |= {"cancellation": 0.75, "closure": 1.5, "orthogonality": 0.125}
    options = {f"{name}_weight": weight for name, weight in weights.items()}
    [fit] = forge.fit(*forge.prepare("group", group="S3", precision="float64", steps=10, algebra_end=0.1, **options))
    for row, factor in zip(fit.history, (1.0, 0.55, 0.1), strict=True):
        axioms = sum(weight * row[f"{name}_loss"] for name, weight in weights.items())
        assert row["loss"] == pytest.approx(row["task_loss"] + factor * axioms)


def test_schedules():
    assert [rate_factor(TrainSettings(schedule="linear"), step, 4) for step in range(4)] == [1, 0.75, 0.5, 0.25]
    assert rate_factor(TrainSettings(schedule="cosine"), 1, 4) == pytest.approx((1 + math.sqrt(0.5)) / 2)
    assert [rate_factor(TrainSettings(warmup=3), step, 99) for step in range(5)] == [0.25, 0.5, 0.75, 1, 1]


def test_a_pass_over_the_data_uses_each_row_once():
    passes = [[row for step in steps for row in batch_rows(12, step, 4, 0)] for steps in (range(3), range(3, 6))]
    assert sorted(passes[0]) == sorted(passes[1]) == list(range(12))
    assert passes[0] != passes[1]


def test_held_out_figures_never_reach_the_stopping_rule():
    class Watched(Regression):
        def measure(self, model):
            return {"secret": 1.0}

        def should_stop(self, evaluations):
            return any("secret" in one for one in evaluations)

    [fit] = forge.fit(Watched(), max_steps=10, eval_every=1, metrics={"mine": lambda model: 2})
    assert (fit.steps, fit.metrics["secret"], fit.metrics["mine"]) == (10, 1, 2)


def test_training_leaves_the_callers_torch_as_it_was():
    state = torch.get_rng_state()
    forge.fit(Regression(), steps=2)
    assert torch.equal(state, torch.get_rng_state())
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_frozen_parameter_stays_put_in_a_population():
    def build():
        model = Regression().build_model()
        model[0].weight.requires_grad_(False)
        return model

    start, end = (
        forge.fit(Regression(build), members=[{}, {"seed": 1}], steps=n, weight_decay=1)[1].model for n in (0, 5)
    )
    assert torch.equal(start[0].weight, end[0].weight)
    assert not torch.equal(start[2].weight, end[2].weight)


def test_a_users_transform_and_loss_steer_training():
    def freeze_first(gradients, state):
        return gradients | {"0.weight": 0 * gradients["0.weight"]}

    [start] = forge.fit(Regression(), steps=0)
    pull = {"pull": lambda model, batch: 100 * (model[0].bias - 1).square().sum()}
    [fit] = forge.fit(Regression(), steps=200, lr=0.05, transforms=[freeze_first], losses=pull)
    assert torch.equal(fit.model[0].weight, start.model[0].weight)
    assert fit.model[0].bias.tolist() == pytest.approx([1] * 8, abs=0.02)


def test_lbfgs_can_ask_for_the_loss_again():
    task = Regression(lambda: nn.Linear(3, 2, bias=False))
    [fit] = forge.fit(task, steps=2, precision="float64", optimizer=lambda p: torch.optim.LBFGS(p))
    torch.testing.assert_close(fit.model.weight.T, torch.linalg.lstsq(task.x, task.y).solution, rtol=0, atol=1e-4)


def test_mixed_precision_learns_and_keeps_float32_weights():
    [fit] = forge.fit(Regression(), steps=200, lr=0.03, precision="mixed", optimizer="muon")
    assert fit.model[0].weight.dtype == torch.float32
    assert fit.metrics["error"] < 0.2 * fit.history[0]["error"]


def test_a_member_cannot_change_the_data():
    with pytest.raises(forge.InputError, match="the task fixes the model and the data"):
        forge.fit(*forge.prepare("group", group="Z5"), members=[{"train_fraction": 0.5}])
