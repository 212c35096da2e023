"""Settings and recipes of the Hamiltonian app."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from forge.errors import InputError
from forge.runs.settings import PredictSettings, RunSettings
from forge.settings import setting

AUTO = "auto"
MAX_COORDINATES = 60
SystemName = Literal["sho", "pendulum", "kepler", "double-pendulum", "henon-heiles", "three-body"]
_COLUMN_OPTIONS = ("time", "velocities", "momenta", "angles", "trajectory", "body")
_FILE_OPTIONS = (*_COLUMN_OPTIONS, "dt", "positions", "degrees", "masses", "validate_from")


@dataclass(frozen=True, kw_only=True)
class HamiltonianSettings(RunSettings):
    system: SystemName | None = setting(None, "A built-in system to simulate.", common=True)
    noise: float = setting(
        0.0, "Noise on a system's training rows, as a share of each column's spread.", common=True, minimum=0, maximum=1
    )
    data: tuple[Path, ...] = setting((), "Tables, NPZ files, or files of atoms that ASE reads.", common=True)
    time: str | None = setting(None, "The column of times.", common=True)
    dt: float | None = setting(
        None, "The time between rows, where there is no time column. For atoms, in fs.", common=True, above=0
    )
    positions: tuple[str, ...] = setting((), "The columns of positions, such as x,y.", common=True)
    velocities: tuple[str, ...] = setting((), "The columns of velocities, if any, in the same order.", common=True)
    momenta: tuple[str, ...] = setting((), "The columns of momenta, in place of --velocities.", common=True)
    angles: tuple[str, ...] = setting((), "The positions that are angles.", common=True)
    degrees: bool = setting(False, "The angles are in degrees, and not radians.", common=True)
    trajectory: str | None = setting(None, "A column that tells a file's trajectories apart.", common=True)
    body: str | None = setting(None, "A column that names the body, where each has rows of its own.", common=True)
    masses: tuple[float, ...] = setting((), "Known masses: one for each body or position.", common=True, above=0)
    validate_from: float | None = setting(
        None, "Rows from this time on are only scored. By default a fifth of the data is.", common=True
    )
    potential: Literal["auto", "central", "pairwise", "generic"] = setting("auto", "The kind of potential to search.")
    friction: tuple[Literal["viscous", "dry", "quadratic", "none"], ...] = setting(
        ("viscous", "dry", "quadratic"), "The kinds of friction to try."
    )
    integrator: Literal["leapfrog", "leapfrog4", "gauss"] = setting(
        "leapfrog", "Leapfrog, its fourth-order composition, or implicit Gauss-Legendre collocation."
    )
    substeps: int = setting(
        1, "Integrator steps between two rows. The head auto picks its own.", minimum=1, maximum=1000
    )

    def _given(self, names: tuple[str, ...]) -> str | None:
        given = [name for name in names if getattr(self, name) not in (None, ()) and getattr(self, name) is not False]
        return f"--{given[0].replace('_', '-')}" if given else None

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.system) == bool(self.data):
            raise InputError("Give either --system NAME, or --data FILE with the names of its columns.")
        if self.head == AUTO and (self.precision, self.integrator) != ("float64", "gauss"):
            raise InputError("The head auto needs --precision float64 and --integrator gauss. Choose another --head.")
        if self.system:
            if flag := self._given(_FILE_OPTIONS):
                raise InputError(f"{flag} describes --data, and does not go with --system.")
            return
        if self.noise:
            raise InputError("--noise is added to a --system. The noise of a file is measured.")
        if not self.positions and (self._given(_COLUMN_OPTIONS) or not self.dt):
            raise InputError("Give --positions for a table or an NPZ file, or only --dt, in fs, for a file of atoms.")
        if (self.time is None) == (self.dt is None):
            raise InputError("Give either --time COLUMN or, where the rows have no times, --dt.")
        if self.velocities and self.momenta:
            raise InputError("Give either --velocities or --momenta, or neither.")
        if len(self.velocities or self.momenta or self.positions) != len(self.positions):
            raise InputError(f"--positions names {len(self.positions)} columns. Name as many velocities or momenta.")
        if self.degrees and not self.angles:
            raise InputError("--degrees needs --angles, to say which columns are in degrees.")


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
        "integrator": "gauss",
        "precision": "float64",
        "device": "cpu",  # The rollouts are there, and the rest is too small to gain from a GPU.
        "optimizer": "levenberg-marquardt",
        "max_steps": 12,
        "eval_every": 1,
    },
    "paper": PAPER,
}
