"""The group app, over seeds that no setting was tuned on: group.py [CASE ...]"""

import gzip
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from common import SHARED_DATA, measure, spread

import forge
from forge.training.cohort import Cohort
from forge.training.devices import keep_freed_memory
from forge.training.extras import Extras
from forge.training.trainer import new_fit

Z97 = "--group Z97 --train-fraction 0.3"


def commands(words: str, seeds: int, folder: Path) -> None:
    runs = measure(f"group {words}", seeds, ("steps_to_99", "held_out_accuracy"), folder)
    learned = [run.results["train_seconds"] for run in runs if run.metrics["held_out_accuracy"] >= 0.99]
    print(f"  learned: {len(learned)}, of which {sum(seconds <= 30 for seconds in learned)} within 30 s")
    print(f"  training seconds to 99%: {spread(list(map(seconds_to_learn, runs)))}")
    for metric in ("verdict", "deduction"):
        print(f"  {metric}: {dict(Counter(run.metrics[metric] for run in runs))}", flush=True)


def seconds_to_learn(run: forge.Run) -> float | None:
    """A row's seconds count from the start of its own fit."""
    names = [fit["name"] for fit in run.results["fits"]]
    for row in (row for row in run.history if row["held_out_accuracy"] >= 0.99):
        return row["seconds"] + sum(fit["seconds"] for fit in run.results["fits"][: names.index(row["fit"])])
    return None


def small_groups(folder: Path) -> None:
    """Through Python, since each command would spend far longer on importing than on training."""
    folder.mkdir()
    runs = []
    with gzip.open(SHARED_DATA / "groups/small_groups.jsonl.gz") as file:
        for number, line in enumerate(file, 1):
            path = folder / f"{number}.txt"
            path.write_text(str(json.loads(line)["table"]))
            runs.append(forge.train("group", table=path, train_fraction=0.5, seed=number, out=folder / str(number)))
    exact = [run.metrics["held_out_accuracy"] == run.metrics["train_accuracy"] == 1 for run in runs]
    print(f"{sum(exact)} of {len(runs)} small groups are exact, and deduction completes", end=" ")
    print(sum(run.metrics["deduction"] == "complete" for run in runs))
    print(
        "  the rest:",
        [(run.metrics["order"], run.metrics["verdict"]) for run, ok in zip(runs, exact, strict=True) if not ok],
    )
    print("  training seconds:", spread([run.results["train_seconds"] for run in runs]), flush=True)


def variations(base: dict[str, object], changes: list[dict[str, object]], folder: Path) -> None:
    """Steps to 99% in five seeds, for each change of settings."""
    for number, change in enumerate(changes):
        options = base | change
        runs = [forge.train("group", seed=seed, out=folder / f"{number}-{seed}", **options) for seed in range(1, 6)]
        steps = [run.metrics["steps_to_99"] for run in runs]
        print(options, f"{sum(one is not None for one in steps)} learned, steps {spread(steps)}", flush=True)


def ablation(folder: Path) -> None:
    base = {"group": "Z97", "train_fraction": 0.05, "fixed_model": True, "max_steps": 300}
    off = [{f"{axiom}_weight": 0} for axiom in forge.prepare("group", **base)[1].axiom_weights()]
    variations(base, [{}, *off, {key: 0 for one in off for key in one}], folder)


def transfer(folder: Path) -> None:
    source = forge.train("group", group="Z97", seed=99, out=folder / "source")
    changes = [{"group": name} | one for name in ("Z97", "Z89", "Z48") for one in ({}, {"product_from": source.path})]
    variations({"fixed_model": True, "max_steps": 300}, changes, folder)


def step_profile(folder: Path) -> None:
    """A step's time beside the time that the profiler finds in its matrix products."""
    keep_freed_memory()
    for group, share in (("Z97", 0.3), ("S5", 0.08), ("Z1009", 0.05), ("A7", 0.1)):
        task, settings = forge.prepare("group", group=group, train_fraction=share, device="cpu")
        cohort = Cohort(task, [new_fit(task, settings)], Extras())

        def steps(cohort: Cohort = cohort) -> float:
            started = time.perf_counter()
            for _ in range(20):
                cohort.differentiate()
                cohort.update()
            return (time.perf_counter() - started) / 20 * 1000

        step = min(steps(), steps())
        with torch.profiler.profile() as profile:
            steps()
        products = sum(one.self_cpu_time_total for one in profile.key_averages() if one.key.endswith("mm")) / 20_000
        print(
            f"{group} from {share:.0%}: {step:.2f} ms a step, {products:.2f} in products, {step / products:.1f} times"
        )


def thousand_seeds(folder: Path) -> None:
    started = time.perf_counter()
    task, settings = forge.prepare("group", group="Z97", seed=1)
    members = [{"seed": seed} for seed in range(1, 1001)]
    fits = forge.fit(task, settings, members=members, max_steps=settings.restart_every)
    print(f"1,000 seeds of Z/97 in {time.perf_counter() - started:.1f} s:", Counter(fit.status for fit in fits))
    print("  steps:", spread([fit.steps for fit in fits]), "least held-out accuracy:", end=" ")
    print(min(fit.metrics["held_out_accuracy"] for fit in fits), flush=True)


# The arguments, and the number of seeds.
COMMANDS = {
    "z97": (Z97, 10),
    "z97-paper": (f"{Z97} --recipe paper", 3),
    "z97-paper-plain": (f"{Z97} --recipe paper --grokfast 0", 3),
    "z97-mlp-paper": (f"{Z97} --head mlp --recipe paper", 1),
    **{f"z97-{head}": (f"{Z97} --head {head}", 5) for head in ("mlp", "dixon", "transformer")},
    "s5": ("--group S5", 5),
    "z97-4": ("--group Z97 --train-fraction 0.04", 10),
    **{f"s5-{share}": (f"--group S5 --train-fraction {share / 100}", 10) for share in (8, 5, 4.5, 4)},
    "s5-3": ("--group S5 --train-fraction 0.03", 3),
    "s5-wrong": ("--group S5 --wrong-fraction 0.2", 5),
    "z1009": ("--group Z1009 --train-fraction 0.05", 5),
    "a7": ("--group A7 --train-fraction 0.1", 2),
    "gpu-s7": ("--group S7 --train-fraction 0.05 --device cuda", 3),
}
CASES: dict[str, Callable[[Path], None]] = {name: partial(commands, *case) for name, case in COMMANDS.items()}
CASES |= {"small": small_groups, "ablation": ablation, "transfer": transfer, "profile": step_profile}
CASES["gpu-seeds"] = thousand_seeds

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for case in sys.argv[1:] or [name for name in CASES if torch.cuda.is_available() == name.startswith("gpu")]:
            CASES[case](Path(scratch) / case)
