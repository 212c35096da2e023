"""The analysis of table models: python benchmarks/analysis.py [CASE ...]"""

import gzip
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import SHARED_DATA, timed

from forge.analysis.scaling import scaling_law
from forge.analysis.timing import Duration
from forge.groups.characters import Characters
from forge.groups.families import named_group


def analysed(source: Path) -> tuple[dict, str]:
    out = source.with_name(f"{source.stem}-analysis")
    cost = timed("analyze", source, "--out", out)
    return json.loads((out / "analysis.json").read_text()), str(cost)


def relabelled(cells: np.ndarray, seed: int) -> np.ndarray:
    old = np.random.default_rng(seed).permutation(len(cells)).astype(np.int16)
    return np.argsort(old).astype(np.int16)[cells[old][:, old]]


def small(folder: Path) -> None:
    """GAP's 143 groups, each with its elements in a random order, in one command."""
    with gzip.open(SHARED_DATA / "groups/small_groups.jsonl.gz", "rt") as file:
        groups = {f"{number}.npz": json.loads(line) for number, line in enumerate(file, 1)}
    (tables := folder / "tables").mkdir()
    for seed, (name, group) in enumerate(groups.items(), 1):
        np.savez(tables / name, predicted=relabelled(np.array(group["table"]), seed))
    found, cost = analysed(tables)
    equal = 0
    for model in found["models"]:
        gap = groups[model["name"]]
        ours = sorted(zip(model["irrep_dimensions"], model["frobenius_schur"], strict=True))
        theirs = sorted(zip(gap["degrees"], gap["indicators"], strict=True))
        equal += ours == theirs and sorted(model["class_sizes"]) == sorted(gap["class_sizes"])
    classes = sum(model["wedderburn"]["classes"] - 1 for model in found["models"])
    separating = sum(model["wedderburn"]["separating_classes"] for model in found["models"])
    print(f"{equal} of {len(groups)} equal GAP's; {cost}. One class sum suffices for {separating} of {classes} classes")


def large(folder: Path) -> None:
    """Wedderburn recovery from a predicted table, exact or with some wrong cells."""
    for name, wrong in (("A7", 0), ("A7", 0.009), ("S7", 0), ("D1000", 0), ("Z6000", 0)):
        cells, generator = relabelled(named_group(name).cells, 1), np.random.default_rng(1)
        places = generator.integers(cells.size, size=round(wrong * cells.size))
        cells.flat[places] = generator.integers(len(cells), size=len(places))
        np.savez(path := folder / f"{name}-{wrong}.npz", predicted=cells)
        found, cost = analysed(path)
        print(f"{name}, {wrong:.1%} wrong: {cost}. {found['findings']['Wedderburn recovery']}", flush=True)


def class_sums(_: Path) -> None:
    """The paper's method, the eigenvalues of each n × n class sum, beside the class algebra."""
    for name in ("A6", "S6"):
        cells, started = named_group(name).cells, time.perf_counter()
        group = Characters.of(cells)
        ours, started = time.perf_counter() - started, time.perf_counter()
        for number in range(1, len(group.values)):
            matrix = np.zeros(cells.shape)
            for row in cells[group.classes == number]:
                matrix[row, np.arange(len(cells))] += 1
            np.linalg.eigvals(matrix)
        print(f"{name}: {1000 * ours:.1f} ms, and {1000 * (time.perf_counter() - started):.0f} ms by class sums")


def runs(folder: Path) -> None:
    """Every measure of a trained run, with its figures."""
    for number, words in enumerate(("Z97", "Z97 --steps 195 --snapshot-every 5", "S5", "Z1009 --train-fraction 0.05")):
        timed("group", "--group", *words.split(), "--seed", 1, "--out", run := folder / str(number))
        print(f"{words}: {analysed(run)[1]}", flush=True)


def a7_run(folder: Path) -> None:
    timed("group", "--group", "A7", "--train-fraction", 0.1, "--seed", 1, "--out", run := folder / "a7")
    found, cost = analysed(run)
    print(f"A7: {cost}", *found["summary"], sep="\n  ")


def coverage(_: Path) -> None:
    """How often the scaling law's 95% intervals hold a planted exponent, where groups differ and seeds are alike."""
    generator = np.random.default_rng(1)
    for groups in (4, 8, 20):
        orders, laws = np.repeat(np.geomspace(6, 1000, groups).round().astype(int), 3), []
        for _trial in range(400):
            scatter = 0.15 * np.repeat(generator.normal(size=groups), 3) + 0.05 * generator.normal(size=len(orders))
            steps = map(Duration, 732 * orders**0.17 * np.exp(scatter))
            laws.append(scaling_law(list(zip(map(str, orders), orders, steps, strict=True))))
        for name in ("interval", "interval_over_runs"):
            held = np.mean([low <= 0.17 <= high for low, high in (getattr(law, name) for law in laws)])
            print(f"{groups} groups of 3 seeds, {name}: {held:.0%}")


CASES = {"small": small, "large": large, "class-sums": class_sums, "runs": runs, "a7-run": a7_run, "coverage": coverage}

if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            CASES[case](Path(scratch))
