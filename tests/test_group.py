from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import forge
from forge.groups.families import named_group
from forge.groups.operations import named_operation
from forge.groups.table import CayleyTable
from forge.tables import read_table
from forge_apps.group import model as models
from forge_apps.group import recipes
from forge_apps.group.examples import Examples
from forge_apps.group.reader import read_cayley_table
from forge_apps.group.task import TableTask


def completed(run, name="completed.csv"):
    return read_cayley_table(run.path / name).cells


def from_text(text, **options):
    Path("table.csv").write_text(text)
    return forge.train("group", table="table.csv", **options)


def test_z97_is_learned_from_30_percent_within_40_steps(cli):
    result = cli("group", "--group", "Z97", "--train-fraction", 0.3, "--seed", 7, "--out", "run")
    assert result.code == 0
    assert result.out.endswith("Report: run/report.html\n")
    metrics = forge.Run("run").metrics
    assert (metrics["is_group"], metrics["verdict"], metrics["deduction"]) == (True, "solved", "complete")
    assert read_table("run/confidence.csv").numbers(["2", "50"]).min() > 0.5
    assert metrics["steps_to_99"] <= 40
    assert (read_cayley_table(Path("run/completed.csv")).cells == np.add.outer(range(97), range(97)) % 97).all()
    assert forge.load("run").known.sum() == round(0.3 * 97**2)


def test_a_users_table_is_completed_and_predicts(cli, refused):
    truth = named_group("S4")
    blank = np.random.default_rng(0).random(truth.cells.shape) < 0.4
    names = np.where(blank, "", np.array(truth.labels)[truth.cells])
    Path("s4.csv").write_text(
        "\n".join(
            map(",".join, [["*", *truth.labels], *([a, *row] for a, row in zip(truth.labels, names, strict=True))])
        )
    )
    run = forge.train("group", table="s4.csv")
    assert (read_cayley_table(run.path / "completed.csv").cells == truth.cells).all()
    assert run.metrics["steps_to_99"] is None
    for header in ("a,b\n", ""):
        Path("pairs.csv").write_text(header + "p2134,p1324\np1324,p2134\n")
        assert cli("predict", run.path, "--input", "pairs.csv", "--output", "out.csv").code == 0
        assert read_table("out.csv").text("product") == ["p2314", "p3124"]
    Path("pairs.csv").write_text("a,b\np2134,p9\n")
    assert "line 2, column 'b'" in refused("predict", run.path, "--input", "pairs.csv", "--output", "new.csv")
    assert "is the input" in refused("predict", run.path, "--input", "pairs.csv", "--output", "pairs.csv")


def test_an_unsolved_table_says_so_and_lists_changed_cells():
    run = forge.train("group", group="Z11", train_fraction=0.5, steps=1)
    assert run.summary[0].startswith("Not solved")
    assert (completed(run, "deduced.csv") == named_group("Z11").cells).all()
    assert not run.metrics["is_group"]
    model = forge.load(run)
    wrong = model.known & (model.table() != named_group("Z11").cells)
    assert len(read_table(run.path / "changed.csv").rows) == wrong.sum() > 0


def test_an_unknown_product_lands_on_an_element():
    assert completed(from_text("0,1,2\n1,?,0\n2,0,?\n")).tolist() == [[0, 1, 2], [1, 2, 0], [2, 0, 1]]


def test_a_table_that_two_groups_fit_is_never_called_solved():
    run = from_text("0,1,2,3\n1,0,3,2\n2,3,?,?\n3,2,?,?\n")
    assert (run.metrics["is_group"], run.metrics["verdict"]) == (True, "undetermined")
    assert run.summary[0].startswith("A best guess")


def test_wrong_cells_are_put_right_and_listed():
    options = {"group": "S4", "train_fraction": 0.7, "wrong_fraction": 0.1}
    run, truth = forge.train("group", **options), named_group("S4")
    assert run.metrics["verdict"] == "corrected"
    assert (completed(run) == truth.cells).all()
    examples = forge.prepare("group", **options)[0].examples
    wrong = np.argwhere(examples.known & (examples.given != truth.cells))
    assert len(wrong) == round(0.1 * round(0.7 * 24**2))
    changed = read_table(run.path / "changed.csv")
    assert [row[:2] for row in changed.rows] == [(truth.labels[a], truth.labels[b]) for a, b in wrong]


@pytest.mark.parametrize(("operation", "witness"), [("x-y mod 23", "≠"), ("xy mod 23", "0 has no inverse")])
def test_what_is_no_group_is_learned_and_reported(operation, witness):
    run = forge.train("group", operation=operation, train_fraction=0.7)
    assert (run.metrics["verdict"], run.metrics["is_group"]) == ("no group", False)
    assert witness in run.summary[0]
    assert (completed(run) == named_operation(operation).cells).mean() > 0.99


@pytest.mark.parametrize("text", ["0,1,2,3,4\n1,0,3,4,2\n2,4,0,1,3\n3,2,4,0,1\n4,3,1,2,0\n", "0,1,0\n1,1,2\n0,2,2\n"])
def test_a_latin_square_or_a_game_is_not_corrected_into_a_group(text):
    run = from_text(text, max_steps=200)
    assert (run.metrics["verdict"], run.metrics["changed_cells"]) == ("no group", 0)


def test_held_out_answers_affect_neither_the_recipe_nor_training():
    task, settings = forge.prepare("group", group="Z13", train_fraction=0.5, max_steps=60, device="cpu")
    truth = task.examples.truth
    scrambled = Examples.split(CayleyTable(truth.labels, np.where(task.examples.known, truth.cells, 0)), 0.5, 0)
    assert scrambled.evidence == task.evidence
    [honest], [other] = forge.fit(task, settings), forge.fit(TableTask(scrambled, settings, task.build), settings)
    assert honest.evaluations == other.evaluations
    assert honest.metrics["held_out_accuracy"] != other.metrics["held_out_accuracy"]


def test_the_default_follows_the_cells_and_not_the_name():
    Path("z47.csv").write_text("\n".join(",".join(map(str, row)) for row in named_group("Z47").cells))
    named, filed, sparse = (
        forge.prepare("group", **options)[1]
        for options in (
            {"group": "Z47", "train_fraction": 0.5},
            {"table": "z47.csv", "train_fraction": 0.5},
            {"group": "Z47", "train_fraction": 0.1, "dim": 10},
        )
    )
    assert replace(filed, table=None, group="Z47") == named
    assert (sparse.dim, sparse.cancellation_weight > named.cancellation_weight) == (10, True)


def test_restarts_grow_the_model_unless_it_is_fixed():
    options = {"group": "A5", "train_fraction": 0.1, "dim": 8, "restart_every": 2, "max_steps": 8}
    run = forge.train("group", snapshot_every=8, **options)
    assert [fit["steps"] for fit in run.results["fits"]] == [2, 2, 4]
    assert forge.load(run, step=8).head.product.dim == 12
    assert forge.train("group", from_=run, from_step=8, steps=1).config["dim"] == 12
    assert [fit["steps"] for fit in forge.train("group", fixed_model=True, **options).results["fits"]] == [8]


def test_an_axiom_that_is_off_is_logged_and_has_no_effect():
    task, settings = forge.prepare("group", group="Z7", train_fraction=0.6, steps=5, **recipes._axioms(identity=1))
    [fit] = forge.fit(task, settings, algebra_end=1)
    assert fit.metrics["associativity_loss"] > 0 < fit.metrics["inverse_loss"]
    assert fit.metrics["loss"] == pytest.approx(fit.metrics["task_loss"] + fit.metrics["identity_loss"])


def test_a_solved_table_is_predicted_once(monkeypatch):
    passes, predict = [], models._read
    monkeypatch.setattr(models, "_read", lambda *arguments: passes.append(1) or predict(*arguments))
    assert forge.train("group", group="Z5", train_fraction=1).metrics["verdict"] == "solved"
    assert len(passes) == 1


def test_a_frozen_product_is_transferred(refused):
    source = forge.train("group", group="Z7", train_fraction=0.8, dim=12)
    run = forge.train("group", group="U29", train_fraction=0.8, product_from=source, max_steps=10)
    before, after = forge.load(source).head, forge.load(run).head
    torch.testing.assert_close(after.product.state_dict(), before.product.state_dict(), rtol=0, atol=0)
    assert run.history[-1]["task_loss"] < run.history[0]["task_loss"]
    assert "do not fit" in refused("group", "--group", "Z5", "--product-from", source.path, "--dim", 8)
    assert "has none" in refused("group", "--group", "Z5", "--product-from", source.path, "--head", "mlp")


def test_each_baseline_has_its_own_papers_recipe():
    task, settings = forge.prepare("group", group="Z47", head="dixon", recipe="paper")
    assert sum(weight.numel() for weight in task.build_model().parameters()) == 15_887
    assert (settings.optimizer, settings.grokfast) == ("adamw", 0)
    assert forge.prepare("group", group="Z47", head="dixon")[1].optimizer == "muon"


def test_the_transformer_is_causal_attention_read_at_the_last_place():
    head = forge.prepare("group", group="Z5", head="transformer", dim=8)[0].build_model()
    left, right = torch.tensor([0, 3, 4]), torch.tensor([2, 3, 1])
    stream = head.fibers()[torch.stack([left, right, torch.full((3,), 5)], 1)] + head.positions()
    parts = (layer(stream).view(3, 3, 4, 2).transpose(1, 2) for layer in (head.query, head.key, head.value))
    attended = torch.nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
    stream = stream + head.mix(attended.transpose(1, 2).flatten(2))
    torch.testing.assert_close(head(left, right), head.unembed(stream + head.down(head.up(stream).relu()))[:, -1])


def test_compare_trains_the_baselines_apart_from_the_runs_steps(monkeypatch):
    for recipe in recipes.BASELINES.values():
        monkeypatch.setitem(recipe, "default", recipe["default"] | {"restart_every": 2, "max_steps": 7})
    run = forge.train("group", group="Z7", steps=3, compare=True)
    assert run.results["steps"] == 3
    fits = [(fit["name"], fit["steps"]) for fit in run.results["fits"]]
    assert fits[:4] == [("main", 3), ("mlp", 2), ("mlp-longer", 5), ("dixon", 2)]
    assert run.metrics["transformer_train_seconds"] > 0
