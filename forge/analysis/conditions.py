"""Sorting runs into conditions: sets of runs that differ only in their seeds."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from forge.bins import binned

_NO_CONDITION = ("seed", "split_seed", "device", "snapshot_every", "compare")
# These come first in a label, and their values need no name.
_TELLING = ("group", "operation", "table", "system", "data", "condition", "head")


def _short(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "+".join(map(_short, value)) or "none"
    if isinstance(value, float):
        return f"{value:g}"
    return PurePath(value).name if isinstance(value, str) and PurePath(value).is_absolute() else str(value)


def conditions(settings: Sequence[Mapping[str, Any]]) -> dict[str, list[int]]:
    """The places in `settings` of each condition's runs, under a label of just the settings that tell it apart."""
    keys = dict.fromkeys([*_TELLING, "recipe", *(key for one in settings for key in one if key not in _NO_CONDITION)])
    kept: list[str] = []
    marks: list[tuple[str, ...]] = [()] * len(settings)
    for key in keys:
        finer = [(*mark, repr(one.get(key))) for mark, one in zip(marks, settings, strict=True)]
        if len(set(finer)) > len(set(marks)):
            kept.append(key)
            marks = finer
    members = binned(marks.__getitem__, range(len(marks)))
    labelled: dict[str, list[int]] = {}
    for places in sorted(members.values(), key=lambda places: [_rank(settings[places[0]].get(key)) for key in kept]):
        one = settings[places[0]]
        words = [("" if key in _TELLING else f"{key}=") + _short(one[key]) for key in kept if key in one]
        label = ", ".join(words) or ("default" if kept else "all")
        labelled[f"{label} ({len(labelled) + 1})" if label in labelled else label] = places
    return labelled


def _rank(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (float("-inf"), "" if value is None else str(value))
