"""Settings and recipes of the group app."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from forge.algebra.settings import ProductSettings
from forge.errors import InputError
from forge.runs.settings import PredictSettings, RunSettings
from forge.settings import setting

DEFAULT_FRACTION = 0.3


@dataclass(frozen=True, kw_only=True)
class GroupSettings(ProductSettings, RunSettings):
    group: str | None = setting(None, "A named group: Z97, D4, Q8, S5, A5 and so on.", common=True)
    table: Path | None = setting(None, "A multiplication table whose blank cells are to be filled.", common=True)
    train_fraction: float | None = setting(
        None,
        f"Share of the known cells to train on: by default {DEFAULT_FRACTION} of a named group, and all of a file.",
        common=True,
        above=0,
        maximum=1,
    )
    restart_every: int = setting(0, "Steps after which an unsolved fit starts afresh; 0 is never.", minimum=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.group is None) == (self.table is None):
            raise InputError("Give either --group, such as --group Z97, or --table FILE.")
        if self.train_fraction is None:
            object.__setattr__(self, "train_fraction", DEFAULT_FRACTION if self.group else 1.0)


@dataclass(frozen=True, kw_only=True)
class GroupPredictSettings(PredictSettings):
    left: str = setting("1", "The column of left operands.", common=True)
    right: str = setting("2", "The column of right operands.", common=True)


RECIPES: dict[str, dict[str, Any]] = {
    "default": {
        "head": "bilinear",
        "dim": 48,
        "rank": 3,
        "optimizer": "muon",
        "lr": 0.105,
        "fiber_lr": 0.45,
        "weight_decay": 0.4,
        "fiber_weight_decay": 0.047,
        "momentum": 0.65,
        "schedule": "linear",
        "associativity_weight": 0.5,
        "identity_weight": 0.2,
        "inverse_weight": 0.05,
        "batch_size": 8192,
        "eval_every": 5,
        "max_steps": 1200,
        "restart_every": 300,
    },
    "paper": {
        "head": "paper",
        "dim": 64,
        "rank": 8,
        "optimizer": "adamw",
        "lr": 1e-3,
        "weight_decay": 1.0,
        "grokfast": 7.0,
        "associativity_weight": 1.0,
        "identity_weight": 1.0,
        "inverse_weight": 1.0,
        "batch_size": 512,
        "eval_every": 25,
        "max_steps": 30_000,
    },
}
MLP_BASELINE: dict[str, Any] = RECIPES["paper"] | {"head": "mlp", "grokfast": 0.0, "eval_every": 100}
