import csv
import json
import shutil
from pathlib import Path

import pytest
import sweep_toy
import torch
from conftest import ROOT

import forge
from forge import Sweep, registry, sweep
from forge.api import load_app
from forge.runs import checkpoints
from forge.runs.folder import locked
from forge.runs.resolve import resolve
from forge.runs.store import load_tree
from forge.sweeps import batching
from forge.sweeps.grid import read_grid

pytestmark = pytest.mark.usefixtures("no_report")
TINY = {"group": "S3", "train_fraction": 0.7, "dim": 8, "rank": 2, "steps": 6, "eval_every": 2, "precision": "float64"}
SEEDS = {"app": "group", "settings": TINY, "grid": {"seed": [1, 2], "lr": [0.05, 0.1]}}


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr("forge.sweeps.page.write_report", lambda *arguments: None)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    for folder in sweep_toy.install(tmp_path):
        monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", ":".join([str(tmp_path / "site"), str(ROOT / "tests")]))
    registry._installed.cache_clear()
    yield
    registry._installed.cache_clear()


def table(result):
    with result.table.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def models(result):
    return [run.model_file.read_bytes() for run in result.runs]


def test_cases_are_crossed_with_the_grid_and_paths_start_from_the_file():
    Path("in").mkdir()
    Path("in/t.csv").write_text("0,1\n1,0\n")
    Path("in/s.toml").write_text(
        'app = "group"\n[settings]\ndim = 8\n[grid]\nseed = [1, 2]\nlr = [1]\n'
        '[[cases]]\ntable = "t.csv"\n[[cases]]\ngroup = "Z5"\ndim = 4\n'
    )
    grid = read_grid(Path("in/s.toml"))
    assert grid.varied == ["table", "group", "dim", "seed", "lr"]
    cases = [{"table": str(Path("in/t.csv").absolute()), "dim": 8}, {"group": "Z5", "dim": 4}]
    assert [one.values for one in grid.points] == [case | {"seed": n, "lr": 1.0} for case in cases for n in (1, 2)]


Z5 = 'app = "group"\n[settings]\ngroup = "Z5"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[grid]\nseed = [1]", "names no app"),
        ('app = "grup"', "Did you mean 'group'?"),
        ('app = "balance"', "trains nothing"),
        ('app = "group"\nseed = [1, 2]', "'seed' is no part"),
        (Z5 + "[grid]\nsed = [1]", "[grid]: there is no setting 'sed'. Did you mean 'seed'?"),
        (Z5 + "[grid]\nseed = 1", "give a list"),
        (Z5 + "[grid]\nseed = []", "give a list"),
        (Z5 + "seed = [1, 2]", "go in [grid]"),
        (Z5 + "[grid]\nlr = [0.1, -1]", "key lr: --lr must be at least 0"),
        (Z5 + "[grid]\nlr = [0.1, 1e-1]", "lr = 0.1 comes twice"),
        (Z5 + '[grid]\ngroup = ["Z7"]', "also in [settings]"),
        (Z5 + 'out = "x"', "cannot set out"),
        (Z5 + "[cases]\nseed = 1", "double brackets"),
        (Z5 + '[grid]\nhead = ["mlp", "mpl"]', 'the run with head = "mpl": There is no group table head'),
        (Z5 + '[grid]\noptimizer = ["muon", "adam"]', "Did you mean 'adamw'?"),
        (Z5 + "steps = 1\n[grid]\nmax_minutes = [1]", "Give one"),
        ('app = "group"\n[settings]\nrecipe = "paper"\n[grid]\ngroup = ["Z5", "Y5"]', 'group = "Y5"'),
        ('app = "group"\n[grid]\ntable = ["absent.csv"]', "absent.csv: No such file"),
        (Z5 + "[grid]\n" + "".join(f"{key} = {[*range(1, 1001)]}\n" for key in ("seed", "dim", "rank")), "10,000"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_file_is_refused_before_any_training(refused, text, message):
    Path("s.toml").write_text(text)
    said = refused("sweep", "s.toml", "--workers", 0)
    assert said.startswith("forge-app: s.toml")
    assert message in said


def test_a_folder_with_other_things_is_left_alone(refused):
    Path("s.toml").write_text(Z5)
    assert "not a sweep" in refused("sweep", "s.toml", "--out", ".")


def test_batched_runs_equal_lone_ones_and_are_ordinary_runs(no_page, monkeypatch):
    sizes, train = [], batching.Trainer._advance
    monkeypatch.setattr(batching.Trainer, "_advance", lambda self, one: (sizes.append(len(one.fits)), train(self, one)))
    result = sweep(SEEDS | {"settings": TINY | {"snapshot_every": 3}}, workers=0)
    assert sizes == [4]
    assert len({run.results["data_hash"] for run in result.runs}) == 2
    for run, row in zip(result.runs, table(result), strict=True):
        alone = forge.train("group", config=run.config_file)
        assert (row["seed"], row["lr"]) == (str(run.config["seed"]), str(run.config["lr"]))
        assert float(row["held_out_accuracy"]) == alone.metrics["held_out_accuracy"]
        for ours, theirs in zip(run.history, alone.history, strict=True):
            assert ours | {"fit": 0, "seconds": 0} == pytest.approx(theirs | {"fit": 0, "seconds": 0}, rel=1e-5)
        for step in (3, None):
            weights = [forge.load(one, step).head.state_dict() for one in (run, alone)]
            torch.testing.assert_close(*weights, rtol=1e-5, atol=1e-5)
    Path("pairs.csv").write_text("a,b\np123,p213\n")
    assert "1 products" in forge.predict(result.runs[0], "pairs.csv", "out.csv")[0]


def test_batched_branches_start_from_their_parent(no_page):
    parent = forge.train("group", **TINY)
    grid = {"lr": [0.0, 0.01, 0.02, 0.03]}
    result = sweep({"app": "group", "settings": {"from": parent, "steps": 2, "fiber_lr": 0}, "grid": grid}, workers=0)
    assert {entry.batch for entry in result.listing().runs} == {"0001"}
    before, still, moved = (load_tree(run.model_file) for run in (parent, *result.runs[:2]))
    assert still["step"] == 8
    torch.testing.assert_close(still["weights"], before["weights"])
    assert not torch.equal(moved["weights"]["product.w"], before["weights"]["product.w"])


@pytest.mark.parametrize("saves", [3, 10])
def test_an_interrupted_batch_ends_as_an_unbroken_one(no_page, monkeypatch, saves):
    """After 3 saves the batch is training. After 10, it has given two of its runs their checkpoints."""
    whole = sweep(SEEDS, out="whole", workers=0)
    monkeypatch.setattr(checkpoints.Checkpoints, "checkpoint_due", lambda self: True)
    saved, save = [], checkpoints.save_tree

    def interrupted(path, tree):
        save(path, tree)
        saved.append(path)
        if len(saved) == saves:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "save_tree", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sweep(SEEDS, out="broken", workers=0)
    assert len(list(Path("broken/runs").glob("*/checkpoints/main/*"))) == (2 if saves == 10 else 0)
    assert [row["status"] for row in table(Sweep("broken"))] == ["waiting"] * 4
    assert models(sweep(SEEDS, out="broken", workers=0)) == models(whole)
    assert len(saved) <= 14, "It started again, and did not go on."
    assert not Sweep("broken").batches.exists()


def test_a_sweep_may_gain_runs_and_move_but_not_change(toy, no_page, tmp_path):
    Path("a").mkdir()
    Path("a/d.txt").write_text("one")
    text = 'app = "toy"\n[settings]\ndata = "d.txt"\n[grid]\nseed = {}\n'
    Path("a/s.toml").write_text(text.format([5]))
    sweep("a/s.toml", workers=0)
    Path("a").rename("b")
    Path("b/s.toml").write_text(text.format([4, 5]))
    result = sweep("b/s.toml", workers=0)
    assert [(row["run"], row["seed"], row["result_seed"]) for row in result.rows] == [("0002", 4, -1), ("0001", 5, -1)]
    assert [seed for seed, *_ in sweep_toy.ledger(tmp_path, "start")] == [5, 4]
    with locked(result.path), pytest.raises(forge.InputError, match="in use by another process"):
        sweep("b/s.toml", workers=0)
    Path("b/d.txt").write_text("two")
    with pytest.raises(forge.InputError, match="differ from these in their data"):
        sweep("b/s.toml", workers=0)


def test_failures_are_rows_and_text_stays_text(toy, cli, tmp_path):
    Path("=$<i>$.txt").write_text("=1+1")
    Path("s.toml").write_text(
        'app = "toy"\n[[cases]]\nfault = "raise"\n[[cases]]\ndata = "=$<i>$.txt"\n[[cases]]\nlr = 1e30\n'
    )
    done = cli("sweep", "s.toml", "--workers", 0)
    assert (done.code, done.out.splitlines()[0]) == (0, "3 runs: 1 failed, 1 finished, 1 diverged.")
    failed, good, diverged = table(result := Sweep("runs/s"))
    assert failed["reason"] == "ZeroDivisionError: <b>no luck</b>"
    assert "Traceback" in (result.run("0001").path / "error.txt").read_text()
    assert (good["data"], good["text"], good["reason"]) == ("'=$<i>$.txt", "'=1+1", "")
    assert "stopped being finite" in diverged["reason"]
    page = result.report.read_text()
    assert "&lt;b&gt;no luck" in page
    assert "&lt;i&gt;" in page
    assert "<b>" not in page
    assert "<i>" not in page
    assert page.count("<img") == len(list(result.path.glob("figures/*.png"))) > 1


def test_a_reason_names_a_file_without_its_folder(toy, tmp_path):
    Path("d.txt").write_text("one")
    result = sweep({"app": "toy", "settings": {"fault": "refuse", "data": "d.txt"}}, workers=0)
    assert result.rows[0]["reason"] == "d.txt is not right."
    assert str(tmp_path) not in result.report.read_text()


def test_a_sweep_of_only_failures_exits_with_1(toy, cli):
    Path("s.toml").write_text('app = "toy"\n[settings]\nfault = "raise"\n')
    done = cli("sweep", "s.toml", "--workers", 0)
    assert done.code == 1
    assert "Every run failed. The first: ZeroDivisionError" in done.err


def test_a_crash_costs_only_its_run(toy, no_page):
    result = sweep({"app": "toy", "grid": {"fault": ["die", ""]}}, workers=2)
    assert [row["status"] for row in result.rows] == ["failed", "finished"]
    assert "signal 9" in result.rows[0]["reason"]


def test_runs_that_train_nothing(no_page):
    Path("a.txt").write_text("2 H2 + O2 -> 2 H2O\n")
    Path("b.txt").write_text("A -> B\n")
    result = sweep({"app": "stoichiometry", "grid": {"data": ["a.txt", "b.txt"]}}, workers=0)
    assert [(row["data"], row["conservation_laws"]) for row in result.rows] == [("a.txt", 2), ("b.txt", 1)]


def test_a_list_of_another_version_or_a_damaged_one_is_named(toy, no_page):
    path = sweep({"app": "toy"}, out="s", workers=0).path / "sweep.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(forge.InputError, match="format version 2"):
        sweep({"app": "toy"}, out="s")
    path.write_text("[")
    with pytest.raises(forge.InputError, match="damaged"):
        sweep({"app": "toy"}, out="s")


def test_each_sweep_file_that_ships_resolves():
    """Only settings are resolved: reading every experiment's data would take too long."""
    shutil.copytree(ROOT / "experiments", "experiments")
    # Transfer starts from a run of another experiment.
    forge.train("group", group="Z5", recipe="paper", steps=0, out="runs/fourier/runs/0001")
    files = [*Path("experiments").glob("*.toml"), ROOT / "examples/sweep.toml"]
    assert len(files) > 1
    for file in files:
        grid = read_grid(file)
        for point in grid.points:
            settings = resolve(grid.app, load_app(grid.app), point.values)
            assert all(settings.to_values()[key] == value for key, value in point.values.items()), file
