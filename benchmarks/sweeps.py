"""What a sweep costs beside a plain loop, and what batching saves. Usage: sweeps.py [overhead] [batching]"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import tomli_w
from common import spread, timed

import forge

WORKERS, SEEDS, ROUNDS = 2, 12, 3
TEN_SECONDS = {"group": "Z97", "recipe": "paper", "steps": 800}
LOOP = "import forge, json, sys\nfor options in json.loads(sys.argv[1]): forge.train('group', **options)"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
AS_IN_MANUAL = {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False", "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s"}
SMALL_SEEDS = 16
SMALL = {"group": "S3", "train_fraction": 0.7, "recipe": "paper", "dim": 16, "rank": 4, "steps": 1000}


def sweep_file(folder: Path, settings: dict[str, object], seeds: int) -> Path:
    grid = {"app": "group", "settings": settings, "grid": {"seed": [*range(1, seeds + 1)]}}
    (path := folder / "sweep.toml").write_text(tomli_w.dumps(grid))
    return path


def plain_loops(folder: Path) -> float:
    """The same runs, shared out beforehand among processes that only call forge.train."""
    runs = [TEN_SECONDS | {"seed": seed, "out": str(folder / "runs" / str(seed))} for seed in range(1, SEEDS + 1)]
    started, env = time.perf_counter(), os.environ | {"OMP_NUM_THREADS": "1"}
    loops = [[sys.executable, "-c", LOOP, json.dumps(runs[first::WORKERS])] for first in range(WORKERS)]
    for loop in [subprocess.Popen(loop, env=env) for loop in loops]:
        assert loop.wait() == 0
    return time.perf_counter() - started


@contextmanager
def cluster(folder: Path, variables: dict[str, str]) -> Iterator[str]:
    from distributed import Client

    with ExitStack() as stack:

        def start(*arguments: str) -> None:
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            process = subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.terminate)

        found = ["--scheduler-file", str(folder / "scheduler.json")]
        start("scheduler", "--port", "0", *found)
        start("worker", "--nworkers", str(WORKERS), "--nthreads", "1", *found)
        with Client(scheduler_file=found[1]) as client:
            client.wait_for_workers(WORKERS)
            address = client.scheduler.address
        yield address


def local(folder: Path) -> float:
    file = sweep_file(folder.parent, TEN_SECONDS, SEEDS)
    return timed("sweep", file, "--out", folder, "--workers", WORKERS).seconds


def on_dask(variables: dict[str, str], folder: Path) -> float:
    with cluster(folder.parent, variables) as address:
        file = sweep_file(folder.parent, TEN_SECONDS, SEEDS)
        return timed("sweep", file, "--out", folder, "--scheduler", address).seconds


def overhead(folder: Path) -> None:
    """The machine's speed drifts by as much as is to be measured, so the ways take turns."""
    ways = {"plain": plain_loops, "local": local, "dask": partial(on_dask, AS_IN_MANUAL), "stock": partial(on_dask, {})}
    walls, training = ({name: list[float]() for name in ways} for _ in range(2))
    for turn in range(ROUNDS):
        for name in [*ways][turn:] + [*ways][:turn]:
            (out := folder / f"{name}-{turn}" / "out").parent.mkdir()
            walls[name].append(ways[name](out))
            runs = (out / "runs").iterdir()
            training[name].append(sum(forge.Run(run).results["train_seconds"] for run in runs) / WORKERS)
    plain = median(walls["plain"])
    rest = {name: median(np.subtract(walls[name], training[name])) for name in ways}
    for name in ways:
        print(
            f"{name}: {spread(walls[name])} s, {median(walls[name]) / plain - 1:+.1%}; "
            f"outside training {rest[name]:.1f} s, {(rest[name] - rest['plain']) / plain:+.1%}"
        )
    print(f"The finished sweep again: {local(folder / 'local-0/out'):.2f} s")


def batching(folder: Path) -> None:
    file = sweep_file(folder, SMALL, SMALL_SEEDS)
    for label, options in {"alone": ["--batch", 1], "batched": []}.items():
        cost = timed("sweep", file, "--out", folder / label, "--workers", WORKERS, *options)
        training = sum(row["train_seconds"] for row in forge.Sweep(folder / label).rows)
        print(f"{SMALL_SEEDS} small runs, {label}: {cost}; training {training:.1f} s in all")


if __name__ == "__main__":
    for case in sys.argv[1:] or ["overhead", "batching"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"overhead": overhead, "batching": batching}[case](Path(scratch))
