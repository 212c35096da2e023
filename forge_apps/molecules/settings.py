"""Settings and recipes of the molecular apps."""

from dataclasses import dataclass
from typing import Any, Literal

from forge.algebra.settings import ProductSettings
from forge.runs.settings import PredictSettings, RunSettings
from forge.settings import setting
from forge_apps.molecules.qm9_targets import TargetName

Pooling = Literal["sum", "mean"]


@dataclass(frozen=True, kw_only=True)
class QM9Settings(ProductSettings, RunSettings):
    target: TargetName = setting("u0", "The property; u0 is the atomisation energy at 0 K, in eV.", common=True)
    train_size: int = setting(80_000, "Molecules to train on.", common=True, minimum=100, maximum=110_831)
    layers: int = setting(6, "Rounds of messages.", minimum=1, maximum=64)
    pooling: Pooling | None = setting(
        None, "By default, sum for a property that grows with size, and mean for the rest."
    )


@dataclass(frozen=True, kw_only=True)
class MoleculePredictSettings(PredictSettings):
    smiles: str | None = setting(None, "The column of SMILES, if it is not called smiles.", common=True)


_DEFAULT: dict[str, Any] = {
    "head": "bilinear",
    "dim": 64,
    "rank": 2,
    "layers": 6,
    "optimizer": "muon",
    "lr": 0.005,
    "weight_decay": 0.02,
    "schedule": "linear",
    "warmup": 100,
    "batch_size": 128,
    "max_steps": 7500,
    "eval_every": 625,
}
RECIPES: dict[str, dict[str, Any]] = {
    "default": _DEFAULT,
    "long": _DEFAULT
    | {
        "train_size": 110_000,
        "dim": 256,
        "layers": 8,
        "lr": 0.003,
        "weight_decay": 0.06,
        "batch_size": 1024,
        "max_steps": 8000,
        "eval_every": 1000,
    },
    "paper": {
        "head": "paper",
        "dim": 64,
        "rank": 8,
        "layers": 3,
        "optimizer": "adamw",
        "lr": 1e-3,
        "associativity_weight": 1.0,
        "commutativity_weight": 1.0,
        "batch_size": 128,
        "max_steps": 150 * 625,
        "eval_every": 625,
    },
}
