"""The recipes of each head, and how the default follows a table's size and known cells."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from forge.algebra.settings import AXIOMS

if TYPE_CHECKING:
    from forge.groups.evidence import Evidence

Values = dict[str, Any]


def _axioms(associativity: float = 0, identity: float = 0, inverse: float = 0, **others: float) -> Values:
    weights = dict.fromkeys(AXIOMS, 0) | {"associativity": associativity, "identity": identity, "inverse": inverse}
    return {f"{name}_weight": weight for name, weight in (weights | others).items()}


def _muon(lr: float, fiber_lr: float, decay: float, fiber_decay: float, momentum: float) -> Values:
    rates = {"lr": lr, "fiber_lr": fiber_lr, "weight_decay": decay, "fiber_weight_decay": fiber_decay}
    return {"optimizer": "muon", "momentum": momentum, "schedule": "linear", "eval_every": 5} | rates


SMALL: Values = {
    **_muon(0.16, 0.3, 0.18, 0.03, 0.74),
    **_axioms(4.5, 0.2, 0.08, cancellation=0.35, closure=0.4),
    **{"dim": 24, "rank": 4, "batch_size": 1024, "chains": 256, "triples": 128, "logit_scale": 11.0},
    **{"algebra_end": 0.4, "restart_every": 100, "max_steps": 2000},
}
# A low scale keeps a wrong cell from pulling harder than the axioms do.
SMALL_FLAWED: Values = SMALL | {"logit_scale": 3.0, "closure_weight": 0.1, "cancellation_weight": 1.5}
# Known cells chain into so many triples that random ones are not worth their cost.
DENSE: Values = {
    **_muon(0.14, 0.45, 0.18, 0.06, 0.65),
    **_axioms(0.75, 0.4, 0.02, orthogonality=0.1),
    **{"dim": 40, "rank": 4, "batch_size": 4096, "chains": 512, "triples": 0, "rivals": 32, "logit_scale": 10.0},
    **{"algebra_end": 1.0, "restart_every": 100, "max_steps": 3000},
}
# An abelian group's representations have one complex dimension, so few rank-one terms multiply them.
DENSE_ABELIAN: Values = {
    **DENSE,
    **_muon(0.13, 0.95, 0.02, 0.0, 0.6),
    **_axioms(0.68, 0.3, 0.05),
    **{"dim": 32, "rank": 3, "rivals": 0, "logit_scale": 11.0},
}
# Strong axioms keep the model from memorising cells that are few or wrong.
SPARSE: Values = {
    **_muon(0.08, 1.6, 0.16, 0.065, 0.81),
    **_axioms(4.0, 0.6, 0.035, cancellation=1.55, closure=0.07, orthogonality=0.1),
    **{"dim": 32, "rank": 5, "batch_size": 2048, "chains": 384, "triples": 768, "logit_scale": 5.5},
    **{"algebra_end": 0.4, "restart_every": 150, "max_steps": 4000, "max_dim": 64},
}
SPARSEST: Values = {
    **SPARSE,
    **_muon(0.106, 0.85, 0.41, 0.17, 0.87),
    **_axioms(2.7, 0.45, 0.065, cancellation=0.95, closure=0.25, orthogonality=0.03),
    **{"dim": 27, "logit_scale": 3.1, "algebra_end": 0.12, "restart_every": 400, "max_steps": 6000, "max_dim": 32},
}
LARGE: Values = {
    **_muon(0.09, 0.55, 0.45, 0.055, 0.66),
    **_axioms(0.35, 0.3, 0.04, cancellation=0.12, orthogonality=0.15),
    **{"dim": 64, "rank": 8, "rivals": 64, "logit_scale": 9.0, "algebra_end": 1.0},
}
LARGE_ABELIAN: Values = LARGE | {
    "dim": 48,
    "rank": 3,
    "lr": 0.12,
    "associativity_weight": 0.7,
    "orthogonality_weight": 0.6,
}
# For a table that is no group, where weight decay alone must bring generalisation.
NO_AXIOMS: Values = {
    **_muon(0.1, 0.4, 0.5, 0.1, 0.7),
    **_axioms(),
    **{"dim": 64, "rank": 4, "batch_size": 4096, "chains": 0, "triples": 0, "rivals": 0, "logit_scale": 8.0},
    **{"restart_every": 0, "max_steps": 400},
}
SEMIGROUP: Values = NO_AXIOMS | _axioms(0.5, 0.2) | {"chains": 1024, "triples": 512}

_ADAMW: Values = {"optimizer": "adamw", "lr": 1e-3, "weight_decay": 1.0, "eval_every": 100}
_FULL_BATCH = 2**16
_PAPER: Values = _ADAMW | {"dim": 64, "rank": 8, "batch_size": 512, "max_steps": 30_000}
RECIPES: dict[str, Values] = {
    "default": DENSE | {"head": "bilinear"},
    "paper": {
        **_PAPER,
        **_axioms(associativity=1.0, identity=1.0, inverse=1.0),
        **{"head": "paper", "grokfast": 7.0, "eval_every": 25},
    },
}
_TUNED: Values = {"dim": 64, "rank": 4, "batch_size": 4096, "max_steps": 1250, "restart_every": 250}
BASELINES: dict[str, dict[str, Values]] = {
    "mlp": {"default": _TUNED | _muon(0.165, 0.85, 1.45, 0.075, 0.69) | {"rank": 8}, "paper": _PAPER},
    "dixon": {
        "default": _TUNED | _muon(0.26, 0.62, 0.85, 0.045, 0.35),
        "paper": _ADAMW | {"dim": 32, "rank": 4, "lr": 0.01, "batch_size": _FULL_BATCH, "max_steps": 6000},
    },
    "transformer": {
        "default": _TUNED | _muon(0.15, 0.06, 0.26, 0.55, 0.72) | {"batch_size": 1024},
        "paper": _ADAMW | {"dim": 128, "rank": 4, "warmup": 10, "batch_size": _FULL_BATCH, "max_steps": 40_000},
    },
}


def quickest_precision(device: str) -> Values:
    from forge.training.devices import multiplies_bfloat16, pick_device

    return {"precision": "mixed" if multiplies_bfloat16(pick_device(device)) else "float32"}


def baseline_recipe(head: str, recipe: str, device: str) -> Values:
    return BASELINES[head][recipe] | {"triples": 0} | (quickest_precision(device) if recipe == "default" else {})


def default_for(evidence: Evidence, device: str) -> Values:
    """The default recipe for a table, from its order and its training cells alone."""
    order, kind = evidence.order, evidence.kind
    # How hard a table is depends on its known cells over n^1.5, whatever the order n.
    plenty = evidence.known / order**1.5
    # Preparing bfloat16's kernels takes longer than the whole of a small or a dense fit.
    precision = quickest_precision(device)
    if kind in ("other", "semigroup"):
        return (NO_AXIOMS if kind == "other" else SEMIGROUP) | precision
    if order <= 40:
        return SMALL if kind == "group" else SMALL_FLAWED
    if order > 250 and plenty > 0.8:
        return _large(evidence) | precision
    if plenty >= 2 and kind == "group":
        return DENSE_ABELIAN if evidence.commutes else DENSE
    if plenty >= 0.6:
        return SPARSE | precision
    # Below this hardly any table is determined, and restarts would only keep the user waiting.
    return SPARSEST | precision | ({"max_steps": SPARSEST["restart_every"]} if plenty < 0.25 else {})


def _large(evidence: Evidence) -> Values:
    # A fit generalises once it has seen about n² cells, repeats included.
    cells = evidence.order**2
    batch = min(max(cells // 400, 4096), 30_000)
    steps = max(200, round(1.25 * cells / batch))
    draws = {"batch_size": batch, "chains": batch // 4, "triples": batch // 16}
    return (LARGE_ABELIAN if evidence.commutes else LARGE) | draws | {"restart_every": steps, "max_steps": 6 * steps}
