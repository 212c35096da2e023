"""Settings and recipes of the molecular apps."""

from dataclasses import dataclass
from typing import Any, Literal

from forge.algebra.settings import ProductSettings
from forge.runs.settings import PredictSettings, RunSettings
from forge.settings import setting


@dataclass(frozen=True, kw_only=True)
class QM9Settings(ProductSettings, RunSettings):
    target: Literal["u0"] = setting("u0", "The property; u0 is the atomisation energy at 0 K, in eV.", common=True)
    train_size: int = setting(80_000, "Molecules to train on.", common=True, minimum=100, maximum=110_831)
    layers: int = setting(6, "Rounds of messages.", minimum=1, maximum=64)


@dataclass(frozen=True, kw_only=True)
class MoleculePredictSettings(PredictSettings):
    smiles: str | None = setting(None, "The column of SMILES, if it is not called smiles.", common=True)


RECIPES: dict[str, dict[str, Any]] = {
    "default": {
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
