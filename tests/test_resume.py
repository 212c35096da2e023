import errno
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from conftest import command, in_subprocess
from torch import nn
from toys import Regression, assert_same_weights

import forge
from forge.errors import DamagedFileError
from forge.runs import checkpoints
from forge.runs.folder import locked
from forge.runs.store import load_tree, save_tree
from forge.training.cohort import Cohort

# At these rates nothing is learned, so this run never stops early and goes through three fits.
RESTARTING = {"table": "minus.csv", "max_steps": 30, "restart_every": 12, "batch_size": 20, "grokfast": 1}
RESTARTING |= {"lr": 0.001, "fiber_lr": 0.001}


@pytest.fixture
def minus():
    Path("minus.csv").write_text("\n".join(",".join(str((a - b) % 7) for b in range(7)) for a in range(7)))


class Crash(BaseException):
    """Like a kill, it gives the trainer no chance to save."""


@pytest.fixture
def crash_after(monkeypatch):
    """Checkpoint at every step, and crash on the given update from now."""
    monkeypatch.setattr(checkpoints.Checkpoints, "checkpoint_due", lambda self: True)
    update, left = Cohort.update, [-1]

    def counted(self):
        update(self)
        left[0] -= 1
        if left[0] == 0:
            raise Crash

    def run(updates, function, *arguments, **options):
        left[0] = updates
        with pytest.raises(Crash):
            function(*arguments, **options)

    monkeypatch.setattr(Cohort, "update", counted)
    return run


def assert_same_run(first, second):
    first, second = forge.Run(first), forge.Run(second)
    assert first.model_file.read_bytes() == second.model_file.read_bytes()
    untimed = [[row | {"seconds": 0} for row in run.history] for run in (first, second)]
    assert untimed[0] == untimed[1]
    assert (first.results["steps"], first.metrics) == (second.results["steps"], second.metrics)


@pytest.mark.parametrize("updates", [1, 6, 12, 13, 30])
def test_a_run_of_several_fits_resumes_exactly(minus, crash_after, updates):
    whole = forge.train("group", out="whole", **RESTARTING)
    assert [fit["steps"] for fit in whole.results["fits"]] == [12, 12, 6]
    crash_after(updates, forge.train, "group", out="broken", **RESTARTING)
    assert_same_run(forge.resume("broken"), whole)


def noisy_model():
    return nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 2))


def clip_to_first_norm(gradients, state):
    limit = state.setdefault("limit", sum(g.flatten(1).square().sum(1) for g in gradients.values()).sqrt() / 20)
    return {name: g.clamp(-limit, limit) for name, g in gradients.items()}


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (Regression(stop_below=0.5), {"members": [{"lr": 0.1}, {"seed": 1}, {"lr": 1e30}], "optimizer": "muon"}),
        (Regression(), {"optimizer": "levenberg-marquardt", "precision": "float64"}),
        (
            Regression(noisy_model),
            {"optimizer": torch.optim.Adam, "transforms": [clip_to_first_norm], "schedule": "cosine"},
        ),
        (Regression(), {"optimizer": lambda p: torch.optim.LBFGS(p, lr=0.1, max_iter=2, history_size=3)}),
    ],
)
def test_every_kind_of_state_survives_repeated_crashes(task, options, crash_after):
    options = {"max_steps": 24, "eval_every": 2, "batch_size": 32} | options
    whole = forge.fit(task, **options)
    for updates in (2, 5, 14):
        crash_after(updates, forge.fit, task, checkpoints="kept", **options)
    for resumed, expected in zip(forge.fit(task, checkpoints="kept", **options), whole, strict=True):
        assert (resumed.status, resumed.steps) == (expected.status, expected.steps)
        assert_same_weights(resumed.model, expected.model)
    with pytest.raises(forge.InputError, match="other data or settings"):
        forge.fit(task, checkpoints="kept", **options | {"batch_size": 8})


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_real_signals_at_any_stage():
    arguments = ["group", "--group", "Z31", "--steps", 900]
    assert in_subprocess(*arguments, "--out", "whole").code == 0
    log = Path("broken/metrics.jsonl")

    def stop(arguments, moment, number, **options):
        # A test runner started in the background passes on an ignored SIGINT.
        process = subprocess.Popen(
            command(*arguments),
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **options,
        )
        wait_for(moment)
        process.send_signal(number)
        return process.communicate()[1], process.returncode

    stop([*arguments, "--out", "broken"], Path("broken/config.toml").exists, signal.SIGKILL)
    message, code = stop(
        ["resume", "broken"], lambda: log.exists() and '"step": 100,' in log.read_text(), signal.SIGINT
    )
    assert code == 130
    assert "forge-app resume broken" in message
    assert "Traceback" not in message
    assert checkpoints.checkpoint_files(Path("broken/checkpoints/main"))
    stop(["resume", "broken"], lambda: '"step": 400,' in log.read_text(), signal.SIGKILL)
    shutil.move("broken", "moved")
    assert in_subprocess("resume", "moved", env=os.environ | {"OMP_NUM_THREADS": "1"}).code == 0
    assert_same_run("moved", "whole")


def test_checkpoints_fall_due_within_five_seconds(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(checkpoints, "monotonic", lambda: now[0])

    class Slow(Regression):
        def batch(self, step, size, seed):
            now[0] += 0.5
            if step == 50:
                raise Crash
            return super().batch(step, size, seed)

    with pytest.raises(Crash):
        forge.fit(Slow(), steps=100, checkpoints="kept")
    assert b'"step": 4' in checkpoints.newest_checkpoint(Path("kept"))["members"][0]["progress"][:40]


@pytest.mark.parametrize("damage", ["bit", "cut", "both"])
def test_a_damaged_checkpoint_is_named_and_passed_over(minus, crash_after, caplog, damage):
    whole = forge.train("group", out="whole", **RESTARTING)
    crash_after(8, forge.train, "group", out="broken", **RESTARTING)
    files = checkpoints.checkpoint_files(Path("broken/checkpoints/main"))
    assert len(files) == 2
    for path in files[: 2 if damage == "both" else 1]:
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content[:100] if damage == "cut" else content)
    assert_same_run(forge.resume("broken"), whole)
    assert f"{files[0]} is damaged" in caplog.text
    assert (files[1].name in caplog.text) == (damage == "both")


def test_no_flipped_bit_changes_what_is_loaded():
    path, tree = Path("file"), {"a": [torch.arange(3.0), 1.5, None], 3: b"text", "empty": torch.empty(0)}
    save_tree(path, tree)
    content, caught = path.read_bytes(), 0
    for place in range(len(content)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        try:
            assert repr(load_tree(path)) == repr(tree)
        except DamagedFileError:
            caught += 1
    assert caught > 0.9 * len(content)


@pytest.mark.parametrize("writes", [3, 10, 38, 40, 42])
def test_a_full_disk_loses_nothing(minus, crash_after, monkeypatch, cli, writes):
    whole = forge.train("group", out="whole", **RESTARTING)
    room, sync = [writes], os.fsync

    def fill(descriptor):
        room[0] -= 1
        if room[0] < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", fill)
    result = cli("group", "--config", "whole/config.toml", "--out", "full")
    assert result.code == 1
    assert "No space left on device" in result.err
    assert "forge-app resume full" in result.err
    saved = {path: path.read_bytes() for path in Path("full/checkpoints").rglob("*.safetensors")}
    assert saved
    assert cli("resume", "full").code == 1
    assert all(path.read_bytes() == content for path, content in saved.items())
    assert not list(Path("full").rglob("*.partial"))
    room[0] = 1000
    assert cli("resume", "full").code == 0
    assert_same_run("full", whole)


def test_resuming_refuses_changed_data(minus, crash_after):
    crash_after(3, forge.train, "group", out="run", **RESTARTING)
    Path("minus.csv").write_text(Path("minus.csv").read_text().replace("0,6", "1,6", 1))
    with pytest.raises(forge.InputError, match="data has changed"):
        forge.resume("run")


def test_resuming_needs_the_same_python_objects(crash_after, refused):
    objects = {"optimizer": torch.optim.Adam, "losses": {"small": lambda model, batch: model.product.u.square().mean()}}
    whole = forge.train("group", group="Z7", steps=9, out="whole", **objects)
    crash_after(4, forge.train, "group", group="Z7", steps=9, out="broken", **objects)
    assert "optimizer, losses[small]" in refused("resume", "broken")
    assert "Python object" in refused("group", "--config", "whole/config.toml")
    assert_same_run(forge.resume("broken", **objects), whole)


def test_a_run_in_use_is_locked():
    run = forge.train("group", group="Z5", steps=1)
    with locked(run.path):
        result = in_subprocess("resume", run.path)
    assert result.code == 2
    assert "in use" in result.err


def test_resuming_a_finished_run_only_mends_a_damaged_model(refused):
    run = forge.train("group", group="Z5", steps=3)
    model, written = run.model_file.read_bytes(), run.results_file.stat().st_mtime_ns
    assert forge.resume(run).results_file.stat().st_mtime_ns == written
    run.model_file.write_bytes(model[:-1] + bytes([model[-1] ^ 1]))
    assert "model.safetensors is damaged" in refused("predict", run.path, "--input", "a", "--output", "b")
    assert forge.resume(run).model_file.read_bytes() == model
