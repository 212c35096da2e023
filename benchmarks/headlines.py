"""Each app's main command, over seeds that no setting was tuned on: headlines.py [CASE ...]"""

import os
import sys
import tempfile
from pathlib import Path

from common import MERCURY, spread, timed

import forge

GM_SUN = 2.959122e-4  # au³/d². It scores the forecast, and the learner never sees it.
HELD_OUT_FROM = 2922
Z97 = "group --group Z97 --train-fraction 0.3"
PLANET = f"hamiltonian --time t --positions x,y,z --velocities vx,vy,vz --validate-from {HELD_OUT_FROM}"
ORBITS = ("state_error", "worst_state_error", "energy_drift", "worst_energy_drift")
GROKKING = ("steps_to_99", "held_out_accuracy")
# The arguments, the number of seeds and the metrics to show.
CASES = {
    "z97": (Z97, 10, GROKKING),
    "z97-paper": (f"{Z97} --recipe paper", 3, GROKKING),
    "z97-paper-plain": (f"{Z97} --recipe paper --grokfast 0", 3, GROKKING),
    "z97-mlp": (f"{Z97} --compare", 3, ("mlp_steps_to_99", "mlp_train_seconds")),
    "s5": ("group --group S5", 10, GROKKING),
    "kepler": ("hamiltonian --system kepler", 5, ORBITS),
    "kepler-paper": (
        "hamiltonian --system kepler --recipe paper --compare",
        3,
        (*ORBITS, *(f"mlp_{name}" for name in ORBITS)),
    ),
    "mercury": (PLANET, 3, ("position_rmse", "state_error")),
    "mercury-mlp": (f"{PLANET} --compare", 3, ("mlp_position_rmse",)),
    "qm9": ("qm9", 3, ("test_mae", "worst_test_error", "baseline_mae")),
}


def two_body_drift(run: forge.Run) -> float:
    """The largest relative change in the Sun-Mercury energy along the forecast."""
    import numpy as np

    states = np.loadtxt(MERCURY, delimiter=",", skiprows=1)[HELD_OUT_FROM:, 1:]
    path = forge.load(run).rollout(states[0], 1.0, len(states) - 1)[0]
    energy = np.square(path[:, 3:]).sum(1) / 2 - GM_SUN / np.linalg.norm(path[:, :3], axis=1)
    return float(np.abs(energy / energy[0] - 1).max())


def measure(name: str, folder: Path) -> None:
    words, seeds, metrics = CASES[name]
    arguments = [*words.split(), *(["--data", MERCURY] if name.startswith("mercury") else [])]
    runs = [forge.Run(folder / f"{name}-{seed}") for seed in range(1, seeds + 1)]
    costs = [timed(*arguments, "--seed", seed, "--out", run.path) for seed, run in enumerate(runs, 1)]
    rows = {metric: [run.metrics[metric] for run in runs] for metric in metrics}
    if name == "mercury":
        rows["two-body energy drift"] = [two_body_drift(run) for run in runs]
    rows["training seconds"] = [run.results["train_seconds"] for run in runs]
    rows |= {"command seconds": [cost.seconds for cost in costs], "peak MB": [cost.megabytes for cost in costs]}
    print(f"forge-app {words}, seeds 1 to {seeds}")
    print("\n".join(f"  {label}: {spread(values)}" for label, values in rows.items()), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FORGE_CACHE"] = scratch  # The first QM9 run pays for its features.
        for case in sys.argv[1:] or CASES:
            measure(case, Path(scratch))
