"""Settings and recipes of the stoichiometry app, and of the balance command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from forge.algebra.settings import ProductSettings
from forge.errors import InputError
from forge.runs.settings import PredictSettings, RunSettings
from forge.settings import Settings, setting

TIME_LIMIT = 10.0
LAWS_TIME_LIMIT = 200.0


@dataclass(frozen=True, kw_only=True)
class StoichiometrySettings(ProductSettings, RunSettings):
    data: Path | None = setting(
        None,
        "A network: equations, a stoichiometric table, a Cantera mechanism or SBML. Without it, the toy network.",
        common=True,
    )
    exclude: tuple[str, ...] = setting((), "Leave out reactions by name or pattern, such as EX_ biomass.", common=True)
    learn: bool = setting(False, "Also train the head on the network, and score it against the laws.", common=True)
    species_in: Literal["rows", "columns"] | None = setting(None, "Where a table has its species, if that is unclear.")
    phase: str | None = setting(None, "The one phase of a Cantera mechanism to read, if not all of them.")
    time_limit: float = setting(LAWS_TIME_LIMIT, "Seconds that finding the laws may take.", above=0)
    combinations: int = setting(19, "Combinations of reactions to learn from, for each reaction.", minimum=2)
    train_fraction: float = setting(0.8, "Share of the combinations to train on.", above=0, below=1)
    blend: float = setting(0.5, "Share of a batch's rows to which some of another row is added.", minimum=0, maximum=1)


@dataclass(frozen=True, kw_only=True)
class StoichiometryPredictSettings(PredictSettings):
    project: bool = setting(False, "Snap rows of changes to the nearest integers that obey the laws.", common=True)
    lower: float | None = setting(None, "With --project, the least change of any species.", common=True)
    upper: float | None = setting(None, "With --project, the greatest change of any species.", common=True)
    limits: Path | None = setting(
        None, "With --project, a table of species with any of the columns lower, upper and weight.", common=True
    )
    time_limit: float = setting(TIME_LIMIT, "Seconds for each row that needs the MILP.", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.project and (self.lower, self.upper, self.limits) != (None, None, None):
            raise InputError("--lower, --upper and --limits need --project.")


@dataclass(frozen=True, kw_only=True)
class BalanceSettings(Settings):
    equation: str | None = setting(None, 'An equation in quotation marks: "CH4 + O2 -> CO2 + H2O".', positional=True)
    json: bool = setting(False, "Print the coefficients as JSON.", common=True)
    per: str | None = setting(None, "Scale the answer so that this species has the coefficient 1.", common=True)
    input: Path | None = setting(None, "A file of equations: one a line, or a column of a table.", common=True)
    output: Path | None = setting(None, "With --input, the CSV file to write.", common=True)
    time_limit: float = setting(TIME_LIMIT, "Seconds to search for the smallest of many answers.", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.equation is None) == (self.input is None) or (self.input is None) != (self.output is None):
            raise InputError('Give an equation, such as "CH4 + O2 -> CO2 + H2O", or --input FILE --output FILE.')
        if self.json and self.input:
            raise InputError("--json is for one equation. With --input, the coefficients are a column of the output.")


RECIPES: dict[str, dict[str, Any]] = {
    "default": {
        "head": "bilinear",
        "dim": 32,
        "rank": 3,
        "lr": 0.01,
        "weight_decay": 0.05,
        "schedule": "linear",
        "warmup": 50,
        "batch_size": 256,
        "max_steps": 3000,
        "eval_every": 100,
        "compare": True,
    },
    "paper": {
        "head": "paper",
        "dim": 64,
        "rank": 8,
        "lr": 1e-3,
        "weight_decay": 1.0,
        "blend": 0.0,
        "batch_size": 512,
        "max_steps": 4000,
        "eval_every": 100,
        "compare": True,
    },
}
