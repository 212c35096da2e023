"""`forge-app analyze` on table models: forge's own runs, and arrays from elsewhere."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import forge
from forge.analysis.layout import read_arrays
from forge.groups.families import named_group
from forge.groups.operations import named_operation
from forge.large_tables import write_square
from forge.registry import TABLE_HEADS
from forge_apps.group.analysis.runs import model_arrays
from forge_apps.group.model import TableModel


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("forge.runs.drawing.as_png", lambda figure: b"")


def clock(order, frequencies, seed=0):
    """The arrays of a bilinear model that adds by multiplying complex numbers."""
    angles = 2 * np.pi * np.outer(np.arange(order), frequencies) / order
    cos, sin, count = np.cos(angles), np.sin(angles), len(frequencies)
    real, imaginary = np.eye(2 * count)[:count], np.eye(2 * count)[count:]
    return {
        "group": f"Z{order}",
        "train": np.random.default_rng(seed).random((order, order)) < 0.3,
        "embedding": np.hstack([cos, sin]),
        "left_weight": np.vstack([real, imaginary, real, imaginary]),
        "right_weight": np.vstack([real, imaginary, imaginary, real]),
        "readout": 20 * np.hstack([cos, -cos, sin, sin]),
        "activation": "product",
        "seed": seed,
    }


def curve(grokked, budget=1000):
    steps = np.arange(0, budget + 1, 10)
    return {"step": steps, "held_out_accuracy": (steps >= grokked) * 1.0}


def saved(name, arrays, **more):
    Path(name).parent.mkdir(exist_ok=True)
    np.savez(name, **(arrays | more))
    return name


def test_a_run_gets_every_measure_and_its_snapshots(cli, no_report):
    run = forge.train("group", group="Q8", train_fraction=0.75, seed=1, steps=40, snapshot_every=10, out="run")
    result = cli("analyze", run.path)
    assert result.code == 0 and result.out.endswith("Report: run/analysis.html\n")
    found = json.loads(Path("run/analysis.json").read_text())
    assert (found["irrep_dimensions"], found["frobenius_schur"]) == ([1, 1, 1, 1, 2], [1, 1, 1, 1, -1])
    assert found["steps_to_99"] == run.metrics["steps_to_99"] and found["not_measured"] == {}
    assert found["classes"][0] == ["a0"] and found["rank_bounds"]["real_refined"] == 12
    assert found["ablation"]["restricted"] < 0.5 < found["ablation"]["excluded"]
    over_time = found["snapshots"]
    assert over_time["step"] == [0, 10, 20, 30, 40] and over_time["irrep_dimensions"][0] is None
    assert over_time["entropy"][-1] == pytest.approx(found["spectrum"]["entropy"])
    drawn = list(Path("run/analysis-figures").iterdir())
    assert Path("run/analysis.html").read_text().count("<figcaption>") == len(drawn) == 8


def test_what_has_not_generalised_or_is_no_group_gets_a_statement(no_figures):
    run = forge.train("group", group="Z31", steps=1)
    found = forge.analyze(run).results
    assert found["generalised"] is False and "has not generalised" in found["summary"][0]
    assert [found[key] for key in ("irrep_dimensions", "spectrum", "ablation", "components")] == [None] * 4
    assert forge.analyze(run, min_accuracy=0).results["spectrum"]["effective_modes"] > 10

    table = named_operation("x-y mod 13").cells
    saved("minus.npz", {"table": table, "predicted": table, "embedding": clock(13, [2, 5])["embedding"]})
    found = forge.analyze("minus.npz").results
    assert (found["irrep_dimensions"], found["spectrum"], found["rank_bounds"]) == (None, None, None)
    assert "The table is no group: (" in found["summary"][0]
    assert sorted(forge.analyze("minus.npz", basis="Z13").results["spectrum"]["key_blocks"]) == ["2", "5"]


def test_a_users_table_is_analysed_by_its_predicted_group_even_once_the_file_is_gone(no_figures):
    group, blank = named_group("S3"), np.random.default_rng(1).random((6, 6)) < 0.2
    names = ["e", "<b>", "$x^$", "=1", "s", "t"]
    cells = np.where(blank, "?", np.array(names)[group.cells])
    lines = [["*", *names], *([name, *row] for name, row in zip(names, cells, strict=True))]
    Path("mine.csv").write_text("\n".join(map(",".join, lines)))
    run = forge.train("group", table="mine.csv", seed=1)
    analysis = forge.analyze(run)
    assert analysis.results["irrep_dimensions"] == [1, 1, 2] and analysis.results["generalised"] is None
    assert "no cell was held out" in analysis.summary[0] and "&lt;b&gt; (3)" in analysis.report.read_text()
    Path("mine.csv").unlink()
    again = forge.analyze(run)
    assert "moved or changed" in again.summary[0] and again.results["spectrum"] == analysis.results["spectrum"]


def test_a_large_runs_own_table_is_used_only_while_it_is_the_models(no_figures, monkeypatch):
    monkeypatch.setattr("forge_apps.group.analysis.runs.PREDICTED_AGAIN", 0)
    run = forge.train("group", group="Z8", train_fraction=0.8, seed=1)
    with monkeypatch.context() as patch:
        patch.delattr(TableModel, "predict")
        assert forge.analyze(run).results["wedderburn"]["is_true_table"]
    labels = named_group("Z8").labels
    for other in (named_group("Q8").cells, np.zeros((8, 8), int)):
        write_square(run.path / "completed.csv", labels, labels, other)
        assert forge.analyze(run).results["wedderburn"]["is_true_table"]
    (run.path / "completed.csv").unlink()
    assert forge.analyze(run).results["wedderburn"]["is_true_table"]


@pytest.mark.parametrize("name", ["bilinear", "paper", "dixon", "mlp", "transformer"])
def test_a_heads_arrays_give_its_own_logits(name):
    head = TABLE_HEADS.load(name)(7, 8, 2).requires_grad_(False)
    model = model_arrays(TableModel(head, list("abcdefg"), np.eye(7, dtype=bool)), name)
    assert model.embedding.shape == (7, 8) and model.has_hidden == (name not in ("mlp", "transformer"))
    if model.has_hidden:
        copy = read_arrays(Path(saved("head.npz", {key: np.asarray(one) for key, one in head.arrays().items()})))
        pairs = np.indices((7, 7)).reshape(2, -1)
        assert np.allclose(copy.logits(*pairs), model.logits(*pairs), atol=1e-5)


def test_a_users_own_module_gets_what_its_arrays_allow(no_figures):
    class Clock(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.sharpness = torch.nn.Parameter(torch.tensor(9.0))

        def forward(self, left, right):
            return self.sharpness * torch.cos(2 * torch.pi * 3 * ((left + right)[:, None] - torch.arange(11)) / 11)

    run = forge.train("group", group="Z11", head=Clock(), optimizer="adamw", steps=1)
    found = forge.analyze(run, head=Clock()).results
    assert found["irrep_dimensions"] == [1] * 11 and found["ablation"]["key_blocks"] == ["3"]
    assert "`embedding`" in found["not_measured"]["spectrum"] and "bilinear" in found["not_measured"]["components"]


def test_planted_arrays_are_explained_without_torch():
    saved("clock.npz", clock(31, [3, 7, 12]), **curve(400), identity_loss=1.0 * (curve(400)["step"] < 150))
    script = "import sys, forge; forge.analyze('clock.npz', out='out'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
    found = json.loads(Path("out/analysis.json").read_text())
    assert found["held_out_accuracy"] == 1 and sorted(map(int, found["spectrum"]["key_blocks"])) == [3, 7, 12]
    assert found["components"]["purity"] == pytest.approx(1)
    assert found["axiom_timing"]["axioms"]["identity"]["lead"] == 250


def test_each_form_of_the_predictions_gives_the_same_measures(no_figures):
    arrays = clock(13, [2, 5])
    pairs, model = np.indices((13, 13)).reshape(2, -1), read_arrays(Path(saved("weights.npz", arrays)))
    bare = {"table": named_group("Z13").cells.astype(float), "train": arrays["train"].ravel().astype(int)}
    one_hot = {f"{side}_weight": one.T for side, one in zip(("left", "right"), model.sides, strict=True)}
    forms = [
        {"logits": model.logits(*pairs)},
        {"logits": model.logits(*pairs).reshape(13, 13, 13).astype(np.float16)},
        {"hidden": model.hidden(*pairs), "readout": arrays["readout"]},
        one_hot | {"readout": arrays["readout"], "activation": np.bytes_("product")},
    ]
    expected = forge.analyze("weights.npz").results["ablation"]
    for number, form in enumerate(forms):
        found = forge.analyze(saved(f"{number}.npz", bare | form)).results["ablation"]
        assert sorted(found["key_blocks"]) == ["2", "5"]
        assert found["excluded"] == pytest.approx(expected["excluded"], rel=0.01)


def test_few_arrays_get_what_they_allow_and_a_list_of_the_rest(no_figures):
    found = forge.analyze(saved("e.npz", {"group": "Z31", "embedding": clock(31, [4])["embedding"], "logit": 0}))
    assert found.results["spectrum"]["key_blocks"] == ["4"] and found.results["generalised"] is None
    assert "Did you mean 'logits'" in found.summary[0] and "it needs `logits`" in found.summary[-1]

    nearly = named_group("A5").cells.copy()
    nearly[3, 4:9] = 0
    found = forge.analyze(saved("p.npz", {"predicted": nearly})).results
    assert found["is_group"] is False and found["wedderburn"]["mended_cells"] == 5
    assert found["irrep_dimensions"] == [1, 3, 3, 4, 5]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"embedding": np.ones((14, 2))}, "array embedding: its shape is (14, 2)"),
        ({"readout": np.ones((4, 13))}, "Transpose it"),
        ({"embedding": np.full((13, 2), np.nan)}, "NaN"),
        ({"embedding": np.ones((13, 2), complex)}, "real numbers"),
        ({"embedding": np.array([{}], dtype=object)}, "pickle"),
        ({"activation": "gelu"}, "one of relu, square, product"),
        ({"group": "Y13"}, "names no group"),
        ({"predicted": np.full((13, 13), 13)}, "from 0 to 12"),
        ({"train": np.arange(169)}, "a mask"),
        ({"labels": ["a"] * 13}, "13 different names"),
        ({"held_out_accuracy": [0.5]}, "needs the array step"),
        ({"step": [0, 1], "held_out_accuracy": [5, 99]}, "percentages"),
        ({"seed": [1, 2]}, "one number"),
        ({"format_version": 2}, "Upgrade"),
        ({"app": "hamiltonian"}, "analyses no arrays"),
    ],
)
def test_bad_arrays_are_refused_by_name(refused, changes, cause):
    assert cause in refused("analyze", saved("bad.npz", clock(13, [2]) | changes))


def test_unnamed_arrays_are_refused(refused):
    np.savez("bare.npz", np.ones((5, 3)))
    assert "arr_0" in refused("analyze", "bare.npz")


def test_two_methods_get_a_speed_up_and_a_sign_test(cli, refused, monkeypatch):
    monkeypatch.setattr("forge_apps.group.analysis.several._population", lambda field: [])
    for seed in range(6):
        slow = curve(2000 if seed == 5 else 500 + 10 * seed)
        saved(f"m/a{seed}.npz", clock(23, [1, 2], seed), condition="MLP", **slow)
        saved(f"m/b{seed}.npz", clock(23, [1, 2, 3, 4], seed), condition="$ours^", **curve(50))
    assert cli("analyze", "m").code == 0
    found = json.loads(Path("m/analysis.json").read_text())
    ours, mlp = found["conditions"]
    assert (mlp["runs"], mlp["grokked"], mlp["mean_steps"], mlp["speed_up"]) == (6, 5, 600, None)
    assert ours["baseline"] == "MLP" and ours["speed_up"]["at_least"] == 10.5
    assert ours["speed_up"]["interval"] == [491 / 50, None]
    (test,) = found["sign_tests"]
    assert (test["entropy"]["greater"], test["entropy"]["p_greater"]) == (6, 1 / 64)
    assert "Did you mean 'MLP'" in refused("analyze", "m", "--baseline", "mpl")

    monkeypatch.setattr("forge.runs.drawing.as_png", lambda figure: b"")
    few = forge.analyze("m/a0.npz", "m/a1.npz", "m/b0.npz", "m/b1.npz", baseline="$ours^")
    assert few.results["conditions"][1]["speed_up"]["at_most"] < 0.11
    assert "too few seeds for an interval" in few.summary[1] and "Too few seeds to compare" in few.summary[2]


def test_several_groups_get_a_scaling_law_that_predicts_one_held_out(refused):
    for order in (4, 9, 16, 25, 49):
        saved(f"g/{order}.npz", {"group": f"Z{order}"}, **curve(900 if order == 49 else 100 * order**0.5))
    (law,) = forge.analyze("g", hold_out="z49").results["scaling_laws"]
    assert (law["coefficient"], law["exponent"], law["groups"]) == pytest.approx((100, 0.5, 4))
    assert (law["held_out"][0]["predicted_steps"], law["held_out"][0]["mean_steps"]) == pytest.approx((700, 900))
    assert "--hold-out A7" in refused("analyze", "g", "--hold-out", "A7")


def test_runs_are_sorted_by_what_their_user_chose_and_d4_meets_q8(no_figures):
    for group in ("D4", "Q8"):
        for seed in (1, 2):
            forge.train("group", group=group, train_fraction=0.75, seed=seed, out=f"r/{group}-{seed}")
    forge.train("group", group="Q8", train_fraction=0.75, seed=1, identity_weight=0, out="r/off")
    found = forge.analyze("r").results
    assert [(one["table"], one["method"], one["runs"]) for one in found["conditions"]] == [
        ("D4", "identity_weight=0.2", 2),
        ("Q8", "identity_weight=0", 1),
        ("Q8", "identity_weight=0.2", 2),
    ]
    (twins,) = found["frobenius_schur_tests"]
    assert twins["tables"] == ["D4", "Q8"] and twins["p_value"] is None
    assert "too few seeds to test" in found["findings"]["Rank-one components"]
    shutil.copytree("r/off", "moved")
    config = Path("moved/config.toml")
    config.write_text(config.read_text().replace('device = "auto"', 'device = "cuda:7"'))
    assert forge.analyze("moved").results["spectrum"] == found["models"][2]["spectrum"]


def test_arrays_of_one_table_are_also_a_population(no_figures):
    for seed in range(3):
        saved(f"p/{seed}.npz", clock(13, [1 + seed, 5]), seed=seed)
    Path("p/config.toml").write_text("width = 128")
    assert forge.analyze("p").results["population"]["grokked"] == 3


def test_the_example_finds_the_quaternions(no_figures, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["group.py"])
    runpy.run_path(str(Path(__file__).parent.parent / "examples/group.py"))
    printed = capsys.readouterr().out
    assert printed.startswith("Solved") and "indicators: [1, 1, 1, 1, -1]" in printed
