"""Start-up, reading and predicting, on small and large inputs."""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import spread, timed

from forge.tables import read_table


def oscillators(path: Path, rows: int) -> None:
    t = np.arange(rows) * 0.01
    columns = t, np.cos(t), np.sin(1.3 * t), -np.sin(t), 1.3 * np.cos(1.3 * t)
    np.savetxt(path, np.column_stack(columns), delimiter=",", header="t,x,y,vx,vy", comments="")


def main(folder: Path) -> None:
    print("--help, seconds:", spread([timed("--help").seconds for _ in range(20)]))
    timed("qm9", "--steps", 1, "--out", folder / "qm9")
    smiles = read_table(folder / "qm9/test_predictions.csv").text("smiles")
    for rows in (10, 100_000):
        (folder / "in.csv").write_text("\n".join(["smiles", *(smiles * 10)[:rows]]))
        cost = timed("predict", folder / "qm9", "--input", folder / "in.csv", "--output", folder / "out.csv")
        print(f"predict, {rows:,} SMILES: {cost}")
    columns = ["--time", "t", "--positions", "x,y", "--velocities", "vx,vy"]
    for rows in (10_000, 1_000_000):
        oscillators(folder / "motion.csv", rows)
        cost = timed("hamiltonian", "--data", folder / "motion.csv", *columns, "--out", folder / f"motion-{rows}")
        print(f"hamiltonian, {rows:,} rows: {cost}")
    started = time.perf_counter()
    table = read_table(folder / "motion.csv")
    table.numbers(table.names)
    middle = time.perf_counter()
    np.loadtxt(folder / "motion.csv", delimiter=",", skiprows=1)
    print(f"reading those rows: {middle - started:.2f} s; numpy.loadtxt: {time.perf_counter() - middle:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
