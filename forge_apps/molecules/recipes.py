"""Recipes of the molecular apps."""

from typing import Any

Recipe = dict[str, Any]
MOST_ROWS_TO_CROSS_VALIDATE = 2000

_DEFAULT: Recipe = {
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
_PAPER: Recipe = {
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
}
_LONG = _DEFAULT | {"train_size": 110_000, "eval_every": 1000}
LONG_ON_GPU = _LONG | {
    "dim": 256,
    "layers": 8,
    "lr": 0.003,
    "weight_decay": 0.06,
    "batch_size": 1024,
    "max_steps": 8000,
}
QM9_RECIPES = {
    "default": _DEFAULT,
    "long": _LONG | {"dim": 96, "lr": 0.004, "weight_decay": 0.03, "batch_size": 256, "max_steps": 9000},
    "paper": _PAPER,
}
FILE_RECIPES: dict[str, Recipe] = {"default": {"head": "bilinear", "ensemble": 3}, "long": {}, "paper": {}}


def recipe_for_rows(name: str, rows: int) -> Recipe:
    """From a small network and 50 steps for a small file, up to QM9's default at 100,000 rows."""
    folds = 5 if rows <= MOST_ROWS_TO_CROSS_VALIDATE else 1
    if name == "paper":
        steps = 150 * max(1, round(0.8 * rows / _PAPER["batch_size"]))
        alone = {"descriptors": False, "kernel": False, "folds": folds}
        return _PAPER | alone | {"max_steps": steps, "eval_every": steps // 10}
    # Twenty passes over a few hundred rows are as good as more.
    steps = round(min(max(50, rows / 3), 150 * max(1, rows / 1000) ** 0.85)) * (4 if name == "long" else 1)
    lr = round(0.02 * (150 / steps) ** 0.35, 4)
    return _DEFAULT | {
        "ensemble": 6 if name == "long" else 3,
        "folds": folds,
        "dim": 32 if folds > 1 else 64,
        "layers": 3 if folds > 1 else 4 if rows < 20_000 else 6,
        "batch_size": 64 if rows < 20_000 else 128,
        "max_steps": steps,
        "eval_every": -(-steps // 4),
        "warmup": min(100, steps // 15),
        "lr": lr,
        # What counts is how much of a weight is forgotten over the whole fit.
        "weight_decay": round(0.75 / (lr * steps), 4),
        "huber": 0.3 if folds > 1 else 0.05,
    }
