"""Settings and recipes of the Hamiltonian app."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from forge.errors import InputError
from forge.runs.settings import PredictSettings, RunSettings
from forge.settings import setting

AUTO = "auto"
CANDIDATES = ("central", "generic")  # The simplest first.
_FILE_OPTIONS = ("time", "dt", "positions", "velocities", "momenta", "trajectory", "validate_from")


@dataclass(frozen=True, kw_only=True)
class HamiltonianSettings(RunSettings):
    system: Literal["kepler"] | None = setting(None, "A built-in system to simulate.", common=True)
    data: tuple[Path, ...] = setting((), "Tables of measured motion, a row for each time.", common=True)
    time: str | None = setting(None, "The column of times.", common=True)
    dt: float | None = setting(None, "The time between rows, where there is no time column.", common=True, above=0)
    positions: tuple[str, ...] = setting((), "The columns of positions, such as x,y.", common=True)
    velocities: tuple[str, ...] = setting((), "The columns of velocities, in the same order.", common=True)
    momenta: tuple[str, ...] = setting((), "The columns of momenta, in place of --velocities.", common=True)
    trajectory: str | None = setting(None, "A column that tells a file's trajectories apart.", common=True)
    validate_from: float | None = setting(
        None, "Rows from this time on are only scored. By default a fifth of the data is.", common=True
    )
    integrator: Literal["leapfrog", "leapfrog4"] = setting("leapfrog", "Leapfrog, or its fourth-order composition.")
    substeps: int = setting(1, "Integrator steps between two rows.", minimum=1, maximum=1000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.system) == bool(self.data):
            raise InputError("Give either --system kepler, or --data FILE with the names of its columns.")
        if self.system:
            if given := [name for name in _FILE_OPTIONS if getattr(self, name) not in (None, ())]:
                raise InputError(f"--{given[0].replace('_', '-')} describes --data, and does not go with --system.")
            return
        if (self.time is None) == (self.dt is None):
            raise InputError("Give either --time COLUMN or, where the rows have no times, --dt.")
        if not self.positions or bool(self.velocities) == bool(self.momenta):
            raise InputError(
                "Give --positions, and either --velocities or --momenta: --positions x,y --velocities vx,vy."
            )
        if len(self.positions) != len(self.velocities or self.momenta):
            raise InputError(f"--positions names {len(self.positions)} columns. Name as many velocities or momenta.")


@dataclass(frozen=True, kw_only=True)
class RolloutSettings(PredictSettings):
    dt: float | None = setting(None, "The time between output rows; by default, the training data's.", common=True)
    steps: int = setting(500, "Steps to roll each starting state out for.", common=True, minimum=0, maximum=10**7)


PAPER: dict[str, Any] = {
    "head": "paper",
    "integrator": "leapfrog",
    "substeps": 1,
    "optimizer": "adamw",
    "lr": 3e-3,
    "beta2": 0.999,
    "schedule": "cosine",
    "batch_size": 512,
    "max_steps": 10_000,
    "eval_every": 500,
}
RECIPES: dict[str, dict[str, Any]] = {
    "default": {
        "head": AUTO,
        "integrator": "leapfrog4",
        "substeps": 4,
        "precision": "float64",
        "optimizer": "levenberg-marquardt",
        "batch_size": 2048,
        "max_steps": 20,
        "eval_every": 1,
    },
    "paper": PAPER,
}
