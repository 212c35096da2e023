"""Every feature at three sizes, through the command and through Python: speed.py [FEATURE ...] [PEER=PYTHON ...]

The peers are chempy, pysindy and chemprop, each with the Python of an environment that has it. One that is
not named is left out. The command's time includes its start-up; Python's is a call with everything imported.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import speed_inputs as inputs
from common import cost_of, spread, timed

import forge
from forge.tables import read_table
from forge_apps.stoichiometry import balance_file

PEERS = dict(word.split("=", 1) for word in sys.argv[1:] if "=" in word) | {"scipy": sys.executable}
SCRATCH = tempfile.TemporaryDirectory()
FOLDER, NUMBERS = Path(SCRATCH.name), count()
MOTION = {"time": "t", "positions": "x,y", "velocities": "vx,vy"}


@dataclass(frozen=True)
class Job:
    """`peer` is a name and the arguments of its Python."""

    command: str
    run: forge.Run | None = None
    options: dict[str, Any] = field(default_factory=dict)
    peer: Sequence[object] = ()

    def _fresh(self) -> tuple[forge.Run | None, dict[str, Any]]:
        """The run and the options of one more go."""
        place = FOLDER / f"out-{next(NUMBERS)}"
        if self.run and self.command == "resume":
            return forge.Run(shutil.copytree(self.run, place, ignore=shutil.ignore_patterns("results.json"))), {}
        return self.run, self.options | {"output" if self.command in ("predict", "balance") else "out": place}

    def by_command(self) -> str:
        run, options = self._fresh()
        flags = [word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)]
        return str(timed(self.command, *([run.path] if run else []), *(word for word in flags if word is not True)))

    def by_python(self) -> str:
        run, options = self._fresh()
        call = balance_file if self.command == "balance" else partial(forge.train, self.command)
        started = time.perf_counter()
        getattr(forge, self.command)(run, **options) if run else call(**options)
        return f"{time.perf_counter() - started:.2f} s"

    def by_peer(self) -> str:
        if not self.peer or (name := str(self.peer[0])) not in PEERS:
            return ""
        return f"{name}: {cost_of([PEERS[name], *map(str, self.peer[1:])], quiet=True)}"


def script(name: str, data: Path) -> tuple[object, ...]:
    return name, Path(__file__).with_name("peers") / "speed.py", name, data


def chemprop(*arguments: object) -> tuple[object, ...]:
    return (
        "chemprop",
        "-c",
        "from chemprop.cli.main import main; main()",
        *arguments,
        "--use-cuikmolmaker-featurization",
    )


@cache
def trained(feature: Callable[[int], Job], size: int) -> forge.Run:
    job = feature(size)
    return forge.train(job.command, out=FOLDER / f"{feature.__name__}-{size}", **job.options)


def group(order: int) -> Job:
    return Job("group", options={"table": inputs.table(FOLDER, order)})


def multiply(rows: int) -> Job:
    return Job("predict", trained(group, 22), {"input": inputs.pairs(FOLDER, rows)})


def analyze(order: int) -> Job:
    return Job("analyze", trained(group, order))


def resume(order: int) -> Job:
    """A run that was killed just before its end."""
    return Job("resume", trained(group, order))


def population(seeds: int) -> Job:
    return Job("population", options={"group": "Z29", "seeds": seeds, "steps": 50})


def sweep(runs: int) -> Job:
    text = f"app = 'group'\n[settings]\ngroup = 'Z19'\ntrain_fraction = 0.5\n[grid]\nseed = {list(range(runs))}\n"
    (path := FOLDER / "sweep.toml").write_text(text)
    return Job("sweep", forge.Run(path))


def hamiltonian(rows: int) -> Job:
    data = inputs.motion(FOLDER, rows)
    return Job("hamiltonian", options={"data": data} | MOTION, peer=script("pysindy", data))


def rollout(starts: int) -> Job:
    return Job(
        "predict", trained(hamiltonian, 1000), {"input": inputs.starts(FOLDER, starts), "dt": 0.02, "steps": 1000}
    )


def molecules(rows: int) -> Job:
    data = inputs.molecules(FOLDER, rows)
    # Chemprop's time grows with its rows, and would be minutes for the largest file.
    peer = chemprop("train", "-i", data, "-o", FOLDER / f"chemprop-{rows}") if rows < 1000 else ()
    return Job("molecules", options={"data": data, "target": "y", "folds": 1}, peer=peer)


def properties(rows: int) -> Job:
    data, model = inputs.molecules(FOLDER, rows), FOLDER / "chemprop-150/model_0/best.pt"
    peer = chemprop("predict", "-i", data, "--model-path", model, "-o", FOLDER / "theirs.csv") if model.exists() else ()
    return Job("predict", trained(molecules, 150), {"input": data}, peer)


def qm9(molecules: int) -> Job:
    forge.prepare("qm9")  # The features are made once for all runs, which molecules_chemprop.py times.
    return Job("qm9", options={"train_size": molecules, "steps": 100})


def balance(rows: int) -> Job:
    data = inputs.equations(FOLDER, rows)
    return Job("balance", options={"input": data}, peer=script("chempy", data))


def laws(species: int) -> Job:
    data = inputs.network(FOLDER, species)
    return Job("stoichiometry", options={"data": data}, peer=script("scipy", data))


def project(rows: int) -> Job:
    return Job("predict", trained(laws, 30), {"input": inputs.changes(FOLDER, rows), "project": True})


FEATURES: dict[Callable[[int], Job], tuple[str, tuple[int, ...]]] = {
    group: ("elements", (22, 70, 222)),
    multiply: ("pairs", (10, 10_000, 100_000)),
    analyze: ("elements", (22, 70, 222)),
    resume: ("elements", (22, 70, 222)),
    population: ("seeds of 22 schedules, 50 steps", (1, 2, 20)),
    sweep: ("runs", (1, 2, 20)),
    hamiltonian: ("rows", (1000, 10_000, 100_000)),
    rollout: ("starts, 1,000 steps", (1, 30, 300)),
    molecules: ("rows, one split", (40, 150, 1500)),
    properties: ("SMILES", (10, 2000, 20_000)),
    qm9: ("molecules, 100 steps", (1000, 10_000, 100_000)),
    balance: ("equations", (1, 50, 500)),
    laws: ("species", (30, 300, 3000)),
    project: ("rows", (10, 3000, 30_000)),
}


def start_and_read() -> None:
    print("--help, seconds:", spread([timed("--help").seconds for _ in range(10)]))

    path, started = inputs.motion(FOLDER, 100_000), time.perf_counter()
    table = read_table(path)
    table.numbers(table.names)
    middle = time.perf_counter()
    np.loadtxt(path, delimiter=",", skiprows=1)
    print(f"Reading 100,000 rows: {middle - started:.2f} s; numpy.loadtxt: {time.perf_counter() - middle:.2f} s")


if __name__ == "__main__":
    named = [word for word in sys.argv[1:] if "=" not in word]
    if not named:
        start_and_read()
    trained(group, 22)  # Pays for the imports.
    print("| Feature | Size | Command | Python | Peer's command |\n|---|---|---|---|---|")
    for feature, (unit, sizes) in FEATURES.items():
        for size in sizes if not named or feature.__name__ in named else ():
            job = feature(size)
            cells = feature.__name__, f"{size:,} {unit}", job.by_command(), job.by_python(), job.by_peer()
            print("|", " | ".join(cells), "|", flush=True)
