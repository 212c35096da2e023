"""The shared command, on an app with no analysis of its own."""

import json
import shutil

import pytest

import forge
from forge.analysis.conditions import conditions


@pytest.fixture
def toy_runs(no_report):
    return [
        forge.train("stoichiometry", steps=2, seed=seed, lr=lr, out=f"sweep/lr-{lr}/{seed}")
        for lr in (0.01, 0.02)
        for seed in (1, 2)
    ]


def test_runs_at_any_depth_stand_side_by_side_and_unfinished_ones_are_named(cli, toy_runs, tmp_path):
    shutil.copytree(toy_runs[0], "sweep/broken", ignore=shutil.ignore_patterns("results.json"))
    result = cli("analyze", "sweep")
    assert result.code == 0 and "no analysis beyond" in result.out and "left out: broken" in result.out
    results = json.loads((tmp_path / "sweep/analysis.json").read_text())
    assert list(results["conditions"]) == ["lr=0.01", "lr=0.02"]
    metric = next(name for name, value in toy_runs[0].metrics.items() if isinstance(value, float))
    assert results["conditions"]["lr=0.02"][metric]["max"] == max(run.metrics[metric] for run in toy_runs[2:])
    assert "data:image/png" in (tmp_path / "sweep/analysis.html").read_text()
    assert forge.analyze(toy_runs[:2]).path.parent.name == "runs"


def test_what_is_no_run_is_refused(refused, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "model.pt").write_text("")
    (tmp_path / "text.npz").write_text("not a zip")
    assert "SOURCE is needed" in refused("analyze")
    assert "does not exist" in refused("analyze", "absent")
    assert "holds no run" in refused("analyze", "empty")
    assert "numpy.savez" in refused("analyze", "model.pt")
    assert "text.npz" in refused("analyze", "text.npz")


def test_a_condition_is_named_by_just_the_settings_that_set_it_apart():
    runs = [{"head": head, "lr": lr, "seed": seed} for head, lr in (("mlp", 1), ("paper", 2)) for seed in (1, 2)]
    assert conditions(runs) == {"mlp": [0, 1], "paper": [2, 3]}
    assert conditions(runs[:2]) == {"all": [0, 1]}
    assert list(conditions([{"grokfast": gain} for gain in (10.0, 3.0)])) == ["grokfast=3", "grokfast=10"]
