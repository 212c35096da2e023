"""Runs that were frozen at format version 1. Every later release must open them, and predict the same."""

import shutil

import pytest
from conftest import ROOT

import forge
from forge.apps import App
from forge.registry import APPS
from forge.table_layout import NUMBER
from forge.tables import read_table

FROZEN = ROOT / "tests/format-1"
RUNS = sorted(path.parent.name for path in FROZEN.glob("*/expected.csv"))
ROLLOUT = {"dt": 0.1, "steps": 10}
OPTIONS = {"hamiltonian": ROLLOUT, "hamiltonian-kepler": ROLLOUT, "stoichiometry": {"project": True}}


def cells(path):
    table = read_table(path)
    return [float(cell) if NUMBER.fullmatch(cell) else cell for row in [table.names, *table.rows] for cell in row]


def test_every_app_that_makes_runs_has_one():
    apps = {entry.name for entry in APPS.entries() if entry.value.startswith("forge_apps")}
    assert {forge.Run(FROZEN / name).app for name in RUNS} == {
        name for name in apps if issubclass(APPS.load(name), App)
    }


@pytest.mark.parametrize("name", RUNS)
def test_a_frozen_run_predicts_the_same_values(name):
    run = forge.Run(FROZEN / name)
    forge.predict(run, run.path / "input.csv", "out.csv", **OPTIONS.get(name, {}))
    expected = cells(run.path / "expected.csv")
    assert cells("out.csv") == [one if isinstance(one, str) else pytest.approx(one, 1e-4, 1e-6) for one in expected]
    assert run.results["format_version"] == 1
    assert len(run.history) > 0 or not run.results["fits"]


def test_its_snapshots_and_checkpoints_can_be_branched_and_resumed(no_report):
    run = forge.Run(shutil.copytree(FROZEN / "group", "run"))
    assert forge.train("group", from_=run, from_step=0, steps=2).results["steps"] == 2
    before = forge.load(run).table()
    run.results_file.unlink()
    run.model_file.unlink()
    assert (forge.load(forge.resume(run)).table() == before).all()


def test_a_frozen_sweep_opens():
    rows = forge.Sweep(FROZEN / "sweep").rows
    assert [(row["seed"], row["status"], row["conservation_laws"]) for row in rows] == [
        (seed, "finished", 3) for seed in (1, 2)
    ]
