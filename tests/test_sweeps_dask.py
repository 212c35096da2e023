"""A real scheduler and two workers, all started here, on 127.0.0.1."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import sweep_toy
from conftest import command

import forge

pytest.importorskip("distributed")
# Even with no dashboard, Dask serves HTTP on every interface unless it is given an address.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.fixture
def start(tmp_path):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sweep_toy.install(tmp_path)), "OMP_NUM_THREADS": "1"}
    with ExitStack() as stack:

        def run(arguments, folder="."):
            Path(folder).mkdir(exist_ok=True)
            process = stack.enter_context(subprocess.Popen(arguments, cwd=folder, env=env))
            stack.callback(process.kill)
            return process

        yield run


def test_a_sweep_outlives_a_worker_and_its_driver(start, tmp_path, monkeypatch):
    dask = [sys.executable, "-m", "dask"]
    start([*dask, "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", "scheduler.json"])
    until(lambda: Path("scheduler.json").exists() and Path("scheduler.json").read_text().rstrip().endswith("}"))
    address = json.loads(Path("scheduler.json").read_text())["address"]
    one_process = [*dask, "worker", address, *LOOPBACK, "--nthreads", "1", "--no-nanny", "--local-directory", "."]
    workers = {worker.pid: worker for worker in (start(one_process, "first"), start(one_process, "second"))}

    Path("data.txt").write_text("sent")
    for seed in (1, 5):
        Path(f"hold-{seed}").touch()
    cases = "".join(f"[[cases]]\nseed = {seed}\n" for seed in range(1, 6)) + '[[cases]]\nseed = 6\nfault = "raise"\n'
    Path("s.toml").write_text(f'app = "toy"\n[settings]\ndata = "data.txt"\ndesk = "{tmp_path}"\n{cases}')
    sweep, result = command("sweep", "s.toml", "--scheduler", address, "--batch", 1), forge.Sweep("runs/s")
    driver = start(sweep)

    def seeds(event):
        return sorted(seed for seed, *_ in sweep_toy.ledger(tmp_path, event))

    held = until(lambda: [line for line in sweep_toy.ledger(tmp_path, "start") if line[0] == 1])
    until(lambda: len(result.runs) >= len(seeds("end")) > 0)
    workers[held[0][2]].kill()
    workers[held[0][2]].wait()
    until(lambda: 5 in seeds("start") or seeds("start").count(1) == 2)
    Path("hold-1").unlink()
    until(lambda: 5 in seeds("start"))
    driver.kill()
    driver.wait()
    assert len(result.runs) < 5
    Path("hold-5").unlink()
    until(lambda: 5 in seeds("end"))

    assert start(sweep).wait(120) == 0
    assert seeds("end") == [1, 2, 3, 4, 5]
    assert seeds("start") == [1, 1, 2, 3, 4, 5, 6]
    rows = result.rows
    assert [(row["seed"], row["text"]) for row in rows] == [*((seed, "sent") for seed in range(1, 6)), (6, None)]
    assert rows[-1]["reason"].startswith("ZeroDivisionError")
    assert len(result.table.read_text().splitlines()) == 7
    read = {Path(data).relative_to(tmp_path).parts[0] for *_, data in sweep_toy.ledger(tmp_path, "start")}
    assert read == {"first", "second"}
    assert result.runs[0].config["data"] == str(tmp_path / "data.txt")

    # A branch needs its parent's folder, and its parent's data.
    monkeypatch.setattr("forge.runs.execute.write_report", lambda *arguments: None)
    monkeypatch.setattr("forge.sweeps.page.write_report", lambda *arguments: None)
    Path("z3.csv").write_text("0,1,2\n1,2,0\n2,0,\n")
    parent = forge.train("group", table="z3.csv", steps=2, snapshot_every=1)
    branches = {"app": "group", "settings": {"from": parent.snapshot_file(1)}}
    (branch,) = forge.sweep(branches, scheduler=address).runs
    assert branch.config["table"] == str(tmp_path / "z3.csv")
    assert (forge.load(branch).head.product.w - forge.load(parent).head.product.w).abs().max() < 1e-5


def test_a_scheduler_that_does_not_answer(refused, monkeypatch):
    monkeypatch.setattr("forge.sweeps.cluster.CONNECT_SECONDS", 0.1)
    Path("s.toml").write_text('app = "group"\n[settings]\ngroup = "Z5"\n')
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        assert "cannot be reached" in refused(
            "sweep", "s.toml", "--scheduler", "tcp://{}:{}".format(*ours.getsockname())
        )
