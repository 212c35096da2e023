"""Settings of one fit."""

import math
from dataclasses import dataclass
from typing import Literal

from forge.algebra.settings import AxiomSettings
from forge.errors import InputError
from forge.settings import setting

MAX_SEED = 2**63 - 1
SEED_STRIDE = 1_000_003


@dataclass(frozen=True, kw_only=True)
class TrainSettings(AxiomSettings):
    seed: int = setting(
        0, "Seed of the weights and batches.", common=True, per_member=True, minimum=0, maximum=MAX_SEED
    )
    steps: int | None = setting(
        None, "Train one fit for exactly this many steps, with no early stop or restart.", common=True, minimum=0
    )
    max_steps: int = setting(1000, "The most steps to take, where --steps is not given.", minimum=1)
    eval_every: int = setting(100, "Steps between evaluations, at which a fit may stop.", minimum=1)
    batch_size: int = setting(512, "Examples in a step.", minimum=1)
    device: str = setting("auto", "cpu, cuda, cuda:N, or auto for the best present.")
    precision: Literal["float32", "float64", "mixed"] = setting(
        "float32", "Arithmetic. mixed keeps float32 weights and multiplies in bfloat16."
    )
    optimizer: str = setting("adamw", "An optimiser from `forge-app list`.")
    lr: float = setting(1e-3, "Learning rate.", minimum=0, per_member=True)
    fiber_lr: float | None = setting(None, "Rate of the fibers, if not --lr.", minimum=0, per_member=True)
    weight_decay: float = setting(0.0, "Decoupled weight decay.", minimum=0, per_member=True)
    fiber_weight_decay: float | None = setting(
        None, "Decay of the fibers, if not --weight-decay.", minimum=0, per_member=True
    )
    product_weight_decay: float | None = setting(
        None, "Decay of the product, if not --weight-decay.", minimum=0, per_member=True
    )
    weight_decay_peak: float | None = setting(
        None, "Make --weight-decay swing up to this and back, as a sinusoid.", minimum=0, per_member=True
    )
    weight_decay_period: int = setting(3000, "Steps in one such swing.", minimum=2, per_member=True)
    momentum: float = setting(0.9, "Muon's momentum, and AdamW's β₁.", minimum=0, below=1, per_member=True)
    beta2: float = setting(0.98, "AdamW's β₂.", minimum=0, below=1, per_member=True)
    schedule: Literal["constant", "linear", "cosine"] = setting("constant", "How the rate falls to zero.")
    warmup: int = setting(0, "Steps over which the rate first rises.", minimum=0)
    grokfast: float = setting(0.0, "Grokfast's gain λ on slow gradients; 0 is off.", minimum=0, per_member=True)
    grokfast_alpha: float = setting(0.98, "Grokfast's memory α.", minimum=0, below=1, per_member=True)
    losses: tuple[str, ...] = setting(
        (), "Extra loss terms from `forge-app list`, as NAME or NAME=WEIGHT.", per_member=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.extra_loss_weights()
        if self.weight_decay_peak is not None and self.weight_decay_peak < self.weight_decay:
            raise InputError(
                f"--weight-decay-peak {self.weight_decay_peak} is below --weight-decay {self.weight_decay}, "
                "which is where the swing starts. Swap them."
            )

    @property
    def budget(self) -> int:
        """The steps that a fit takes unless it stops early."""
        return self.max_steps if self.steps is None else self.steps

    def further_seed(self, number: int) -> int:
        """For a run's restarts or ensemble. They lie so far apart that runs with nearby seeds share none."""
        return (self.seed + number * SEED_STRIDE) % (MAX_SEED + 1)

    def rate_for(self, role: str) -> float:
        return self.fiber_lr if role == "fiber" and self.fiber_lr is not None else self.lr

    def decay_for(self, role: str, swing: float = 0.0) -> float:
        """`swing` is the share of the way to the peak. A role with a decay of its own keeps it constant."""
        own = {"fiber": self.fiber_weight_decay, "product": self.product_weight_decay}.get(role)
        rise = 0.0 if self.weight_decay_peak is None else self.weight_decay_peak - self.weight_decay
        return self.weight_decay + swing * rise if own is None else own

    def extra_loss_weights(self) -> dict[str, float]:
        weights = {}
        for term in self.losses:
            name, _, weight = term.partition("=")
            try:
                weights[name] = float(weight or 1)
            except ValueError:
                weights[name] = math.nan
            if not math.isfinite(weights[name]):
                raise InputError(f"--losses: {term!r} has no usable weight. Write it like {name}=0.01.")
        return weights
