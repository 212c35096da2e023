"""Settings of the population app, and the members that they stand for."""

import re
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from forge.algebra.settings import ProductSettings
from forge.analysis.sources import AnalyzeSettings
from forge.errors import InputError
from forge.runs.settings import RunSettings
from forge.settings import setting

MAX_MEMBERS = 5000
_NUMBER = r"\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*"
_CYCLE = re.compile(rf"{_NUMBER}-{_NUMBER}/\s*([0-9]{{1,9}})\s*")


def _cycle(text: str) -> dict[str, float]:
    match = _CYCLE.fullmatch(text)
    if not match or float(match[1]) >= float(match[2]) or int(match[3]) < 2:
        raise InputError(
            f"--cycles: {text[:40]!r} is no schedule. Write LOW-HIGH/PERIOD, such as 0.3-2.5/1500, or none."
        )
    return {"weight_decay": float(match[1]), "weight_decay_peak": float(match[2]), "weight_decay_period": int(match[3])}


@dataclass(frozen=True, kw_only=True)
class PopulationSettings(ProductSettings, RunSettings):
    group: str | None = setting(None, "Z47, Z53, A5, or any other name that `forge-app group` takes.", common=True)
    operation: str | None = setting(None, "Another operation, such as 'x-y mod 47'.")
    table: Path | None = setting(None, "A multiplication table in a file.")
    train_fraction: float = setting(0.4, "Share of the cells that all members train on.", common=True, above=0, below=1)
    seeds: int = setting(10, "How many seeds, counted from --seed.", common=True, minimum=1, maximum=MAX_MEMBERS)
    lrs: tuple[float, ...] = setting((), "Learning rates of the constant schedules.", common=True, minimum=0)
    weight_decays: tuple[float, ...] = setting((), "Constant decays, each run at every rate.", common=True, minimum=0)
    cycles: tuple[str, ...] = setting((), "Cyclic decays as LOW-HIGH/PERIOD, each run at --lr; or none.", common=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if [self.group, self.operation, self.table].count(None) != 2:
            raise InputError("Give one of --group, --table and --operation.")
        if self.from_ is not None:
            raise InputError("A population cannot branch with --from, since its seeds would no longer differ.")
        count = self.seeds * (len(self.lrs) * len(self.weight_decays) + len(self._cycles()))
        if not 0 < count <= MAX_MEMBERS:
            raise InputError(
                f"That grid has {count:,} members, and a population has 1 to {MAX_MEMBERS:,}. "
                "Change --seeds, --lrs, --weight-decays or --cycles."
            )

    def _cycles(self) -> list[dict[str, float]]:
        return [_cycle(text) for text in self.cycles if text.casefold() != "none"]

    def members(self) -> list["PopulationSettings"]:
        """Every schedule for the first seed, then for the next. A schedule that is listed twice runs once."""
        constant = [
            {"lr": lr, "weight_decay": decay, "weight_decay_peak": None}
            for lr, decay in product(self.lrs, self.weight_decays)
        ]
        schedules: list[dict] = list({tuple(one.items()): one for one in constant + self._cycles()}.values())
        return [replace(self, seed=self.seed + index, **one) for index in range(self.seeds) for one in schedules]


@dataclass(frozen=True, kw_only=True)
class PopulationAnalyzeSettings(AnalyzeSettings):
    step: int | None = setting(None, "Analyse the members' snapshots at this step.", common=True, minimum=0)
    shuffles: int = setting(100, "Shuffles of the targets in each fold's null.", common=True, minimum=2, maximum=10**4)
    ridge: float = setting(1.0, "Ridge of the decoders, on standardised features.", common=True, minimum=1e-6)
    pairs: int = setting(5, "Seeds whose two most different models are joined by a path.", common=True, minimum=0)
    bezier_steps: int = setting(500, "Adam steps that fit each curved path's midpoint.", common=True, minimum=1)
