"""Settings of the group app."""

from dataclasses import dataclass
from pathlib import Path

from forge.algebra.settings import ProductSettings
from forge.analysis.sources import AnalyzeSettings
from forge.errors import InputError
from forge.runs.settings import PredictSettings, RunSettings
from forge.settings import setting

DEFAULT_FRACTION = 0.3
MAX_DRAWS = 10**7


@dataclass(frozen=True, kw_only=True)
class GroupSettings(ProductSettings, RunSettings):
    group: str | None = setting(
        None, "Z97, D4, Q8, S5, A5, U15, a product such as Z2xS3, or generators: '(1,2,3), (1,2)'.", common=True
    )
    operation: str | None = setting(
        None, "Another operation: 'x-y mod 97', 'x/y mod 97', 'x^2+xy+y^2 mod 97' or 'xyx^-1 in S5'.", common=True
    )
    table: Path | None = setting(None, "A multiplication table whose blank cells are to be filled.", common=True)
    train_fraction: float | None = setting(
        None,
        f"Share of the known cells to train on: by default {DEFAULT_FRACTION}, or all those of a file.",
        common=True,
        above=0,
        maximum=1,
    )
    fixed_model: bool = setting(False, "Train one model, with no restart or growth, as an ablation needs.", common=True)
    wrong_fraction: float = setting(0.0, "Share of the training cells to give a wrong result.", minimum=0, maximum=1)
    product_from: Path | None = setting(None, "Take the product of this run, freeze it, and learn new fibers.")
    restart_every: int = setting(0, "Steps after which the first unsolved fit starts afresh; 0 is never.", minimum=0)
    max_dim: int = setting(128, "The largest --dim that a restart may grow to.", minimum=1, maximum=4096)
    triples: int | None = setting(
        None, "Triples in a step whose third element is random; by default one a cell.", minimum=0, maximum=MAX_DRAWS
    )
    chains: int = setting(0, "Triples in a step whose ab and bc are both known cells.", minimum=0, maximum=MAX_DRAWS)
    rivals: int = setting(0, "Score a product against this many random elements; 0 is all.", minimum=0)
    logit_scale: float = setting(8.0, "In the bilinear head's loss, the score of an exact product.", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if [self.group, self.operation, self.table].count(None) != 2:
            raise InputError("Give either --group, such as --group Z97, or --table FILE, or --operation.")
        if self.train_fraction is None:
            object.__setattr__(self, "train_fraction", 1.0 if self.table else DEFAULT_FRACTION)

    @property
    def single_fit(self) -> bool:
        return super().single_fit or self.fixed_model or not self.restart_every

    @property
    def source(self) -> tuple[object, ...]:
        """All that decides the examples, but for the share to train on."""
        return self.group, self.operation, self.table, self.split_seed, self.wrong_fraction


@dataclass(frozen=True, kw_only=True)
class GroupPredictSettings(PredictSettings):
    left: str = setting("1", "The column of left operands.", common=True)
    right: str = setting("2", "The column of right operands.", common=True)


@dataclass(frozen=True, kw_only=True)
class GroupAnalyzeSettings(AnalyzeSettings):
    min_accuracy: float = setting(
        0.95, "Held-out accuracy below which a model's weights are not measured.", common=True, minimum=0, maximum=1
    )
    basis: str | None = setting(
        None, "Take spectra over this group, such as Z97, as for a table that is no group.", common=True
    )
    baseline: str | None = setting(
        None, "The method to compare with, such as mlp or grokfast=0. By default an MLP, or the first.", common=True
    )
    hold_out: tuple[str, ...] = setting((), "Groups to leave out of the scaling law, and predict by it.", common=True)
    axiom_threshold: float = setting(0.05, "The loss below which an axiom holds.", common=True, above=0)
    snapshots: int = setting(40, "The most snapshots of one run to measure; 0 is none.", common=True, minimum=0)
