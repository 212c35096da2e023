"""The molecule apps beside Chemprop 2, on the same splits: molecules_chemprop.py CHEMPROP [CASE ...]

CHEMPROP is the `chemprop` command of an environment of its own.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import SHARED_DATA, Cost, cost_of, spread, timed

import forge
from forge.tables import read_table, write_table
from forge_apps.molecules.qm9_data import read_source

# Its faster featuriser, which gives the same features.
FAST = "--use-cuikmolmaker-featurization"
# Of four settings tried on 4,000 molecules, these gave it the least error in few epochs.
FOR_QM9 = ("--loss-function", "mae", "--warmup-epochs", 1, "--aggregation", "sum")
# Enough that it takes about as long as forge. Both times are printed.
EPOCHS = 6
MEASURED = {"esol": "measured log solubility in mols per litre", "freesolv": "expt"}


def chemprop(*arguments: object) -> Cost:
    return cost_of([sys.argv[1], *map(str, arguments)], quiet=True)


def chemprop_train(data: Path, *options: object) -> tuple[np.ndarray, Cost]:
    """Its errors on the test rows of a table with the columns smiles, y and split."""
    out, table = data.with_suffix(""), read_table(data)
    columns = ("-s", "smiles", "--target-columns", "y", "--splits-column", "split")
    cost = chemprop("train", "-i", data, "-o", out, *columns, FAST, *options)
    truth = table.numbers(["y"])[np.array(table.text("split")) == "test"]
    return read_table(out / "model_0/test_predictions.csv").numbers(["y"]) - truth, cost


def write_qm9(path: Path, target: str) -> Path:
    """forge's split, with what its linear fit to the elements leaves over as the target."""
    task, _ = forge.prepare("qm9", target=target)
    data, linear, rows = task.dataset, task.build_model().linear_part, []
    for name, part in zip(("train", "val", "test"), task.split, strict=True):
        left = (data.values[part] - linear(data.graphs, part))[:, 0]
        rows += [[smiles, value, name] for smiles, value in zip(data.names(part), left.tolist(), strict=True)]
    write_table(path, ["smiles", "y", "split"], rows)
    return path


def forge_qm9(folder: Path, *options: object) -> tuple[forge.Run, Cost]:
    """With no cache, so that the features are paid for."""
    os.environ["FORGE_CACHE"] = str(folder / "cache")
    cost = timed("qm9", "--device", "cpu", "--seed", 1, "--out", folder / "run", *options)
    run = forge.Run(folder / "run")
    print(f"  forge, {run.results['steps']} steps: MAE {run.metrics['test_mae']:.4g}", end=", ")
    print(f"worst {run.metrics['worst_test_error']:.2g}; linear {run.metrics['baseline_mae']:.3g}; {cost}", flush=True)
    return run, cost


def qm9(target: str, folder: Path) -> None:
    print(f"QM9 {target}")
    forge_qm9(folder, "--target", target)
    errors, theirs = chemprop_train(
        write_qm9(folder / "all.csv", target), *FOR_QM9, "--epochs", EPOCHS, "--pytorch-seed", 1
    )
    print(f"  Chemprop, {EPOCHS} epochs: MAE {np.abs(errors).mean():.4g}; {theirs}", flush=True)
    if target == "u0":
        print("  In less than a fifth of Chemprop's time:")
        forge_qm9(folder / "short", "--steps", 500)
        predict(folder / "run", folder / "all", folder)


def predict(ours: Path, theirs: Path, folder: Path) -> None:
    write_table(molecules := folder / "molecules.csv", ["smiles"], zip(read_source()[0][:100_000]))
    print("  predict, 100,000 of QM9's SMILES")
    print(f"    forge: {timed('predict', ours, '--input', molecules, '--output', folder / 'ours.csv')}")
    for label, options in (("Chemprop", ()), ("Chemprop, faster featuriser", (FAST,))):
        files = ("-i", molecules, "--model-path", theirs / "model_0/best.pt", "-o", folder / "theirs.csv")
        print(f"    {label}: {chemprop('predict', *files, *options)}", flush=True)


def measured(name: str, folder: Path) -> None:
    table = read_table(SHARED_DATA / f"molecules/{name}.csv")
    smiles, values = table.text("smiles"), table.numbers([MEASURED[name]])[:, 0].tolist()
    own, rows = ("test_rmse", "networks_rmse", "kernel_rmse", "baseline_rmse", "coverage"), []
    for seed in range(1, 6):
        task, _ = forge.prepare("molecules", data=table.path, target=MEASURED[name], folds=1, seed=seed)
        parts = {row: part for part, chosen in zip(("train", "val", "test"), task.split, strict=True) for row in chosen}
        data, run = folder / f"split-{seed}.csv", forge.Run(folder / f"run-{seed}")
        write_table(
            data, ["smiles", "y", "split"], zip(smiles, values, map(parts.get, range(len(smiles))), strict=True)
        )
        ours = timed(
            "molecules", "--data", data, "--target", "y", "--split", "split", "--seed", seed, "--out", run.path
        )
        errors, theirs = chemprop_train(data, "--pytorch-seed", seed)
        rows.append([*map(run.metrics.get, own), ours.seconds, np.sqrt(np.mean(errors**2)), theirs.seconds])
    print(f"{name}, five splits of 80, 10 and 10%")
    for label, column in zip((*own, "seconds", "Chemprop's RMSE", "Chemprop's seconds"), np.array(rows).T, strict=True):
        print(f"  {label}: mean {column.mean():.4g}; {spread(column)}")
    cost = timed("molecules", "--data", table.path, "--target", MEASURED[name], "--seed", 1, "--out", folder / "all")
    print("  Cross-validated and refitted:", *forge.Run(folder / "all").summary[:3], cost, flush=True)
    if name == "esol":
        predict(folder / "all", folder / "split-1", folder)


CASES = {name: partial(qm9, name) for name in ("u0", "gap", "mu")} | {
    name: partial(measured, name) for name in MEASURED
}

if __name__ == "__main__":
    for case in sys.argv[2:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            CASES[case](Path(scratch))
