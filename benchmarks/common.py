"""Running `forge-app` as a user would, and printing what was measured."""

import shlex
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import forge

FORGE_APP = str(Path(sys.executable).with_name("forge-app"))
SHARED_DATA = Path(__file__).resolve().parents[2] / "shared/data"
# Linux counts a parent's memory in its child's peak, so a small process starts the command.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def command(*arguments: object) -> list[str]:
    return [FORGE_APP, *map(str, arguments)]


def cost_of(words: Sequence[str], quiet: bool = False) -> Cost:
    """The wall time and peak memory of one command, which must succeed."""
    launched = [sys.executable, "-S", "-c", _LAUNCHER, *words]
    done = subprocess.run(launched, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL if quiet else None)
    if done.returncode:
        raise SystemExit(f"{shlex.join(words)} failed")
    return Cost(*map(float, done.stdout.split()))


def timed(*arguments: object) -> Cost:
    return cost_of(command(*arguments))


def spread(values: Sequence[float | None]) -> str:
    """The median and the range. A seed with no value counts as infinite."""
    numbers = [float("inf") if value is None else value for value in values]
    return f"{statistics.median(numbers):.4g} ({min(numbers):.4g} to {max(numbers):.4g})"


def measure(words: str, seeds: int, metrics: Sequence[str], folder: Path) -> list[forge.Run]:
    """Run `forge-app WORDS` for seeds from 1, and print its metrics and costs."""
    runs = [forge.Run(folder / str(seed)) for seed in range(1, seeds + 1)]
    costs = [timed(*shlex.split(words), "--seed", seed, "--out", run.path) for seed, run in enumerate(runs, 1)]
    rows = {metric: [run.metrics[metric] for run in runs] for metric in metrics}
    rows["training seconds"] = [run.results["train_seconds"] for run in runs]
    rows |= {"command seconds": [cost.seconds for cost in costs], "peak MB": [cost.megabytes for cost in costs]}
    print(f"forge-app {words}, seeds 1 to {seeds}")
    print("\n".join(f"  {label}: {spread(values)}" for label, values in rows.items()), flush=True)
    return runs
