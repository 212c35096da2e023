"""Running `forge-app` as a user would, and printing what was measured."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

FORGE_APP = str(Path(sys.executable).with_name("forge-app"))
MERCURY = Path(__file__).resolve().parents[2] / "shared/data/trajectories/mercury.csv"


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def command(*arguments: object) -> list[str]:
    return [FORGE_APP, *map(str, arguments)]


def timed(*arguments: object) -> Cost:
    """The wall time and peak memory of one command, which must succeed."""
    started = time.perf_counter()
    process = subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"forge-app {arguments} failed")
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024)


def spread(values: Sequence[float | None]) -> str:
    """The median and the range. A seed with no value counts as infinite."""
    numbers = [float("inf") if value is None else value for value in values]
    return f"{statistics.median(numbers):.4g} ({min(numbers):.4g} to {max(numbers):.4g})"
