"""The molecule apps, over seeds that no setting was tuned on: molecules.py [CASE ...]

With no case named, it runs those that suit two cores. `ablations` is meant for a GPU.
"""

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from common import measure, spread

import forge
from forge.training.extras import Extras
from forge.training.trainer import steps_within
from forge_apps.molecules.qm9_properties import PROPERTIES

Options = Mapping[str, Any]
METRICS = ("test_mae", "validation_mae", "worst_test_error", "baseline_mae")
AXIOMS = {"associativity_weight": 1.0, "commutativity_weight": 1.0}
# About the default's number of epochs, in the few large steps that suit a GPU.
FEW_STEPS = {"batch_size": 1024, "max_steps": 1000, "eval_every": 1000, "lr": 0.01, "warmup": 50}
SMALL = {"train_size": 10_000, "steps": 400, "device": "cpu"}


def steps_an_hour(options: Options) -> int:
    task, settings = forge.prepare("qm9", **options)
    if torch.cuda.is_available():
        steps_within(task, settings, Extras(), 10)  # A GPU loads each kernel on its first use.
    return steps_within(task, settings, Extras(), 3600)


def side_by_side(cases: Mapping[str, Options], seeds: int, folder: Path) -> None:
    """Each run has one thread, and they share the GPU if there is one."""
    workers = max(1, len(os.sched_getaffinity(0)) - 1)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        pending = {
            label: [
                pool.submit(forge.train, "qm9", seed=seed, out=folder / label / str(seed), **options)
                for seed in range(1, seeds + 1)
            ]
            for label, options in cases.items()
        }
        for label, futures in pending.items():
            runs = [future.result() for future in futures]
            print(f"{label}, {runs[0].results['steps']} steps on {runs[0].results['device']}")
            for metric in METRICS:
                print(f"  {metric}: {spread([run.metrics[metric] for run in runs])}", flush=True)


def ablations(folder: Path) -> None:
    """Equal time is a number of steps, found from each model's pace while it has the device to itself."""
    own, cases = steps_an_hour(FEW_STEPS), {"bilinear messages": FEW_STEPS}
    for label, change in {"MLP messages": {"head": "mlp"}, "axiom losses": AXIOMS}.items():
        options = FEW_STEPS | change
        steps = round(FEW_STEPS["max_steps"] * steps_an_hour(options) / own)
        cases |= {f"{label} at equal steps": options, f"{label} at equal time": options | {"max_steps": steps}}
    side_by_side(cases, 3, folder)


CASES = {
    "targets": partial(
        side_by_side, {name: {"target": name, "steps": 1875, "device": "cpu"} for name in PROPERTIES}, 1
    ),
    "axioms": partial(side_by_side, {"no axiom losses": SMALL, "axiom losses": SMALL | AXIOMS}, 3),
    "long": partial(measure, "qm9 --recipe long", 1, METRICS),
    "ablations": ablations,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        # With no cache named, the first run pays for its features.
        os.environ.setdefault("FORGE_CACHE", scratch)
        for case in sys.argv[1:] or ("targets", "axioms", "long"):
            CASES[case](Path(scratch) / case)
