import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn
from toys import assert_same_weights

import forge

SMALL = {"group": "Z7", "train_fraction": 0.6, "batch_size": 16, "device": "cpu"}


@pytest.fixture
def parent():
    return forge.train("group", out="parent", steps=12, snapshot_every=4, grokfast=1, **SMALL)


def test_the_folder_has_what_is_promised(parent):
    names = {path.name for path in parent.path.iterdir()}
    assert names >= {"config.toml", "metrics.jsonl", "results.json", "model.safetensors", "report.html", "figures"}
    results = parent.results
    assert (results["format_version"], results["steps"], results["device"]) == (1, 12, "cpu")
    assert results["versions"]["torch"] == torch.__version__
    assert results["train_seconds"] > 0
    assert [row["step"] for row in parent.history] == [0, 5, 10, 12]
    assert parent.snapshots == [0, 4, 8, 12]


def test_its_config_repeats_a_run(parent):
    again = forge.train("group", config=parent.config_file)
    assert again.model_file.read_bytes() == parent.model_file.read_bytes()
    assert again.config == parent.config


def test_the_model_and_config_are_enough_anywhere(parent):
    Path("elsewhere").mkdir()
    for path in (parent.config_file, parent.model_file):
        shutil.copy(path, "elsewhere")
    expected = forge.load(parent)
    shutil.rmtree(parent)
    assert_same_weights(forge.load("elsewhere").head, expected.head)


def test_a_snapshot_holds_the_weights_of_its_step():
    common = SMALL | {"algebra_end": 1, "schedule": "constant"}
    long, short = (forge.train("group", steps=6, snapshot_every=3, **common), forge.train("group", steps=3, **common))
    assert_same_weights(forge.load(long, step=3).head, forge.load(short).head)
    with pytest.raises(forge.InputError, match="nearest is at step 3"):
        forge.load(long, step=4)


@pytest.mark.parametrize(
    "source", [{"from_": "parent", "from_step": 8}, {"from_": "parent/snapshots/step-00000008.safetensors"}]
)
def test_an_unchanged_branch_retraces_its_parent(parent, source):
    branch = forge.train("group", **source)
    assert branch.results["steps"] == 4
    assert [row["step"] for row in branch.history] == [8, 10, 12]
    assert_same_weights(forge.load(branch).head, forge.load(parent).head)


def test_a_branch_of_a_finished_run_keeps_its_optimiser_state():
    common = SMALL | {"algebra_end": 1, "schedule": "constant"}
    first, whole = (forge.train("group", steps=steps, **common) for steps in (5, 9))
    assert_same_weights(forge.load(forge.train("group", from_=first, steps=4)).head, forge.load(whole).head)


def test_a_branch_takes_changed_settings_and_leaves_its_parent_alone(parent, cli):
    before = {path: path.read_bytes() for path in parent.path.rglob("*") if path.is_file()}
    frozen = ["--lr", 0, "--fiber-lr", 0, "--optimizer", "adamw", "--train-fraction", 0.8, "--seed", 5]
    assert cli("group", "--from", "parent", "--from-step", 4, "--steps", 3, *frozen, "--out", "branch").code == 0
    assert_same_weights(forge.load("branch").head, forge.load(parent, step=4).head)
    assert (forge.load("branch").known >= forge.load(parent).known).all()
    assert before == {path: path.read_bytes() for path in parent.path.rglob("*") if path.is_file()}


def test_a_branch_is_refused_where_it_would_mislead(parent, refused):
    assert "do not fit this model" in refused("group", "--from", "parent", "--dim", 8)
    assert "what its parent trained on" in refused("group", "--from", "parent", "--split-seed", 1)
    assert "what its parent trained on" in refused("group", "--from", "parent", "--train-fraction", 0.3)
    assert "is a run of `forge-app group`" in refused("qm9", "--from", "parent")


def test_a_run_is_never_overwritten(parent, refused):
    assert "never overwritten" in refused("group", "--group", "Z5", "--out", "parent")
    assert len({forge.train("group", group="Z5", steps=0).path for _ in range(2)}) == 2


def test_minutes_become_saved_steps():
    run = forge.train("group", max_minutes=0.002, **SMALL)
    assert "max_minutes" not in run.config
    assert run.results["steps"] <= run.config["max_steps"]
    assert forge.train("group", config=run.config_file).model_file.read_bytes() == run.model_file.read_bytes()


def test_a_diverged_run_says_so_first_and_writes_strict_json():
    run = forge.train("group", recipe="paper", lr=1e12, **SMALL)
    assert "stopped being finite" in run.summary[0]
    for text in (run.results_file.read_text(), *run.history_file.read_text().splitlines()):
        json.loads(text, parse_constant=pytest.fail)
    assert all(weight.isfinite().all() for weight in forge.load(run).head.parameters())


class Lookup(nn.Module):
    def __init__(self, order=7, dim=0, rank=0):
        super().__init__()
        self.order, self.logits = order, nn.Embedding(order**2, order)

    def forward(self, left, right):
        return self.logits(left * self.order + right)


@pytest.mark.parametrize("head", [Lookup, Lookup()])
def test_a_users_module_needs_no_registration(head):
    norm = {"norm": lambda model: model.logits.weight.norm()}
    run = forge.train(
        "group", head=head, optimizer=torch.optim.Adam, steps=40, fiber_weight_decay=0, metrics=norm, **SMALL
    )
    assert run.metrics["train_accuracy"] == 1
    assert run.history[-1]["norm"] == pytest.approx(float(forge.load(run, head=head).head.logits.weight.norm()))
    with pytest.raises(forge.InputError, match="pass head= again"):
        forge.load(run)


def test_the_report_stands_alone_and_keeps_text_as_text(tmp_path):
    labels = ["<script>alert(1)</script>", "$\\bad$", "=1+1"]
    rows = [["*", *labels], *([labels[a], *(labels[(a + b) % 3 if a < 2 else 0] for b in range(3))] for a in range(3))]
    Path("<b>.csv").write_text("\n".join(map(",".join, rows)))
    run = forge.train("group", table="<b>.csv", steps=60)
    page = run.report.read_text()
    assert "&lt;b&gt;.csv" in page
    assert not re.search(r"<script|<b>|<link|https?://", page)
    assert str(tmp_path) not in page
    assert (
        page.count('src="data:image/png;base64,') == page.count("src=") == len(list((run.path / "figures").iterdir()))
    )
    assert ",=1+1" not in (run.path / "completed.csv").read_text()
