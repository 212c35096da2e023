"""What a sweep costs beside a plain loop, and what batching saves. Usage: sweeps.py [overhead] [batching]"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import tomli_w
from common import timed

import forge

WORKERS, SEEDS = 2, 12
TEN_SECONDS = {"group": "Z97", "recipe": "paper", "steps": 800}
LOOP = "import forge, json, sys\nfor options in json.loads(sys.argv[1]): forge.train('group', **options)"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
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
def cluster(folder: Path) -> Iterator[str]:
    from distributed import Client

    with ExitStack() as stack:

        def start(*arguments: str) -> None:
            process = subprocess.Popen([sys.executable, "-m", "dask", *arguments, *LOOPBACK], stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.terminate)

        found = ["--scheduler-file", str(folder / "scheduler.json")]
        start("scheduler", "--port", "0", *found)
        start("worker", "--nworkers", str(WORKERS), "--nthreads", "1", *found)
        with Client(scheduler_file=found[1]) as client:
            client.wait_for_workers(WORKERS)
            address = client.scheduler.address
        yield address


def overhead(folder: Path) -> None:
    file, plain = sweep_file(folder, TEN_SECONDS, SEEDS), plain_loops(folder / "plain")
    walls = {"plain": plain, "local": timed("sweep", file, "--out", folder / "local", "--workers", WORKERS).seconds}
    with cluster(folder) as address:
        walls["dask"] = timed("sweep", file, "--out", folder / "dask", "--scheduler", address).seconds
    # The machine's speed drifts by as much as is to be measured, so each is also set against its own training time.
    training = {
        name: sum(forge.Run(run).results["train_seconds"] for run in (folder / name / "runs").iterdir()) / WORKERS
        for name in walls
    }
    for name, wall in walls.items():
        added = (wall - training[name]) - (plain - training["plain"])
        print(
            f"{name}: {wall:.1f} s, of which training {training[name]:.1f}; {wall / plain - 1:+.1%} against the loop, "
            f"or {added:+.1f} s, {added / plain:+.1%}, at equal training speed"
        )
    print(f"The finished sweep again: {timed('sweep', file, '--out', folder / 'local')}")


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
