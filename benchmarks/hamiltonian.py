"""The Hamiltonian app, over seeds that no setting was tuned on: hamiltonian.py [CASE ...]"""

import shlex
import sys
import tempfile
from pathlib import Path

from common import SHARED_DATA, measure, spread

import forge

GM_SUN = 2.959122e-4  # au³/d². It scores the forecast, and the learner never sees it.
HELD_OUT_FROM = 2922
MERCURY = SHARED_DATA / "trajectories/mercury.csv"
PLANET = (
    f"hamiltonian --data {shlex.quote(str(MERCURY))} --time t --positions x,y,z --velocities vx,vy,vz "
    f"--validate-from {HELD_OUT_FROM}"
)
ORBITS = ("state_error", "worst_state_error", "energy_drift", "worst_energy_drift")
# The arguments, the number of seeds and the metrics to show.
CASES = {
    "kepler": ("hamiltonian --system kepler", 5, ORBITS),
    "kepler-paper": (
        "hamiltonian --system kepler --recipe paper --compare",
        3,
        (*ORBITS, *(f"mlp_{name}" for name in ORBITS)),
    ),
    "mercury": (PLANET, 3, ("position_rmse", "state_error")),
    "mercury-mlp": (f"{PLANET} --compare", 3, ("mlp_position_rmse",)),
}


def two_body_drift(run: forge.Run) -> float:
    """The largest relative change in the Sun-Mercury energy along the forecast."""
    import numpy as np

    states = np.loadtxt(MERCURY, delimiter=",", skiprows=1)[HELD_OUT_FROM:, 1:]
    path = forge.load(run).rollout(states[0], 1.0, len(states) - 1)[0]
    energy = np.square(path[:, 3:]).sum(1) / 2 - GM_SUN / np.linalg.norm(path[:, :3], axis=1)
    return float(np.abs(energy / energy[0] - 1).max())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for case in sys.argv[1:] or CASES:
            runs = measure(*CASES[case], Path(scratch) / case)
            if case == "mercury":
                print("  two-body energy drift:", spread([two_body_drift(run) for run in runs]))
