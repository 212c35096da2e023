"""Several models, sorted by their table and by how they were trained."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from forge.analysis.conditions import conditions
from forge.analysis.timing import Duration
from forge.bins import binned
from forge.errors import InputError, suggest
from forge_apps.group.analysis.study import Study, fingerprint
from forge_apps.group.recipes import BASELINES
from forge_apps.group.settings import GroupAnalyzeSettings

_TABLE_KEYS = ("group", "operation", "table")
_DATA_KEYS = ("train_fraction", "wrong_fraction")


@dataclass(frozen=True, eq=False)
class Condition:
    """Models that differ only in their seeds."""

    table: str
    method: str
    studies: Sequence[Study]

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.studies[0].model.settings

    @property
    def order(self) -> int:
        return self.studies[0].model.order

    @property
    def names(self) -> dict[str, str]:
        return {"table": self.table, "method": self.method}

    @property
    def durations(self) -> list[Duration]:
        return [study.duration for study in self.studies if study.duration is not None]

    def measured(self, measure: str) -> list[Mapping[str, Any]]:
        """The numbers of those models that have them."""
        return [study.results[measure] for study in self.studies if study.results[measure] is not None]


def _by_table(studies: Sequence[Study]) -> dict[str, list[Study]]:
    def name(study: Study) -> str:
        given = [PurePath(value).name if key == "table" else value for key, value in _texts(study).items()]
        return given[0] if given else f"order {study.model.order}"

    def identity(study: Study) -> str:
        return name(study) if study.model.table is None else fingerprint(study.model.table)

    seen, tables = Counter[str](), {}
    for same in sorted(binned(identity, studies).values(), key=lambda same: (same[0].model.order, name(same[0]))):
        seen[label := name(same[0])] += 1
        tables[label if seen[label] == 1 else f"{label} ({seen[label]})"] = same
    return tables


def _texts(study: Study) -> dict[str, str]:
    return {key: str(study.model.settings[key]) for key in _TABLE_KEYS if key in study.model.settings}


def _methods(studies: Sequence[Study], tables: Mapping[str, Sequence[Study]]) -> dict[str, list[int]]:
    """A setting that only follows the table, as a larger model does for a larger group, makes no new method."""
    chosen = sorted({key for study in studies for key in study.subject.chosen}.difference(_TABLE_KEYS))
    keys = [
        key
        for key in chosen
        if key in ("head", "recipe", "condition")
        or any(len({repr(study.model.settings.get(key)) for study in same}) > 1 for same in tables.values())
    ]
    return conditions([{key: one.model.settings[key] for key in keys if key in one.model.settings} for one in studies])


def _folded(text: str) -> set[str]:
    return {"".join(word.split()).casefold() for word in text.split(",")}


@dataclass(frozen=True)
class Field:
    """`baselines` gives a condition the one that it is compared with, which had the same table and share of it."""

    studies: Sequence[Study]
    conditions: Sequence[Condition]
    methods: Sequence[str]
    baselines: Mapping[Condition, Condition]
    held_out_tables: Sequence[str]

    @classmethod
    def of(cls, studies: Sequence[Study], settings: GroupAnalyzeSettings) -> "Field":
        tables = _by_table(studies)
        methods = _methods(studies, tables)
        table_of = {study: name for name, same in tables.items() for study in same}
        by_table = {name: list[Condition]() for name in tables}
        for method, places in methods.items():
            for name, same in binned(table_of.__getitem__, (studies[place] for place in places)).items():
                by_table[name].append(Condition(name, method, same))
        found = [condition for some in by_table.values() for condition in some]
        names = {name.casefold(): name for name in tables}
        for name in (name for name in settings.hold_out if name.casefold() not in names):
            raise InputError(f"--hold-out {name} is none of these models' tables. {suggest(name, tables)}")
        held_out = [names[name.casefold()] for name in settings.hold_out]
        return cls(studies, found, list(methods), _baselines(found, settings.baseline), held_out)

    @property
    def tables(self) -> dict[str, list[Condition]]:
        return binned(lambda condition: condition.table, self.conditions)

    def label(self, condition: Condition) -> str:
        """As much of a condition's names as tells it from the others."""
        if len(self.methods) == 1:
            return condition.table
        one_table = self.conditions[0].table == self.conditions[-1].table
        return condition.method if one_table else f"{condition.table}, {condition.method}"


def _baselines(found: Sequence[Condition], asked: str | None) -> dict[Condition, Condition]:
    if asked is not None and not any(_folded(asked) <= _folded(one.method) for one in found):
        raise InputError(f"--baseline {asked} is none of the methods. {suggest(asked, (one.method for one in found))}")

    def is_rival(one: Condition) -> bool:
        return one.settings.get("head") in BASELINES or any(word in one.method.lower() for word in ("mlp", "baseline"))

    baselines: dict[Condition, Condition] = {}
    for alike in binned(lambda one: (one.table, *map(one.settings.get, _DATA_KEYS)), found).values():
        if asked is None:
            candidates = sorted(alike, key=lambda one: (one.settings.get("head") != "mlp", not is_rival(one)))
        else:
            candidates = [one for one in alike if _folded(asked) <= _folded(one.method)]
        baselines |= {one: candidates[0] for one in alike if candidates and one is not candidates[0]}
    return baselines
