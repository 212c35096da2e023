"""Reading a sweep file into the settings of each run."""

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from forge.api import load_app
from forge.errors import InputError, suggest
from forge.runs.folder import Run
from forge.settings import Declaration, declarations, read_toml
from forge.sweeps.inputs import fingerprint, map_paths

MAX_RUNS = 10_000
_PARTS = ("app", "settings", "grid", "cases")
_REFUSED = {
    "out": "The sweep names its runs' folders. Give --out to the command.",
    "config": "Copy that file's keys into [settings].",
    "python_objects": "A sweep cannot send Python objects. Register them as a plugin.",
}
Values = dict[str, Any]


@dataclass(frozen=True)
class Point:
    """One run of a grid. All three hold only what JSON can.

    values: what the run is given, with absolute paths.
    varied: those that set it apart, with paths as they were typed.
    identity: `values` with each path replaced by what it holds, so that files may move but not change.
    """

    values: Values
    varied: Values
    identity: Values

    def __str__(self) -> str:
        return ", ".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in self.varied.items())


@dataclass(frozen=True)
class Grid:
    """`source` names it in messages. `path_keys` are the app's settings that name files."""

    source: str
    app: str
    varied: list[str]
    path_keys: list[str]
    points: list[Point]


def key_of(identity: Values) -> str:
    return json.dumps(identity, sort_keys=True)


def read_grid(source: Path | Mapping[str, Any]) -> Grid:
    """From a file, whose paths start from its folder, or from a mapping with the same parts."""
    if isinstance(source, Path):
        name, folder, parts = str(source), source.parent, read_toml(source)
    else:
        name, folder, parts = "The sweep", Path(), dict(source)
    try:
        return _expand(name, folder.absolute(), parts)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _expand(name: str, folder: Path, parts: Values) -> Grid:
    for part in (part for part in parts if part not in _PARTS):
        raise InputError(f"{part!r} is no part of a sweep, which has app, [settings], [grid] and [[cases]].")
    if not isinstance(parts.get("app"), str):
        raise InputError('It names no app. Begin it with a line such as app = "group".')
    declared = declarations(load_app(parts["app"]).settings_class)
    fixed = _converted("[settings]", parts.get("settings", {}), declared)
    cases = parts.get("cases") or [{}]
    if not isinstance(cases, list | tuple):
        raise InputError("Begin each case with [[cases]], in double brackets.")
    lists = _lists(parts.get("grid", {}))
    if (size := len(cases) * math.prod(map(len, lists.values()))) > MAX_RUNS:
        raise InputError(f"It has {size:,} runs, and the limit is {MAX_RUNS:,}. Shorten its lists, or split it.")
    cases = [_converted(f"Case {number}", case, declared) for number, case in enumerate(cases, 1)]
    axes = [[_converted("[grid]", {key: value}, declared) for value in values] for key, values in lists.items()]
    in_cases = dict.fromkeys(key for case in cases for key in case)
    for key in (key for key in lists if key in fixed or key in in_cases):
        raise InputError(f"{key} is in [grid] and also in {'[settings]' if key in fixed else 'a case'}. Keep one.")

    varied, path_keys = [*in_cases, *lists], [key for key, one in declared.items() if one.kind is Path]
    held, points = cache(fingerprint), dict[str, Point]()
    for layers in product(cases, *axes):
        typed = {key: value for layer in (fixed, *layers) for key, value in layer.items() if value is not None}
        values = map_paths(typed, path_keys, lambda path: str(folder / path))
        values = _inherited_files(values, path_keys) | values
        point = Point(values, {key: typed[key] for key in varied if key in typed}, map_paths(values, path_keys, held))
        if points.setdefault(key_of(point.identity), point) is not point:
            raise InputError(f"The run with {str(point) or 'no setting changed'} comes twice. Remove the repeat.")
    return Grid(name, parts["app"], varied, path_keys, list(points.values()))


def _lists(grid: Any) -> Mapping[str, Collection[Any]]:
    if not isinstance(grid, Mapping):
        raise InputError("grid must be a table. Write [grid], and below it lines such as seed = [1, 2, 3].")
    for key, values in grid.items():
        if not isinstance(values, Collection) or isinstance(values, str | Mapping) or not len(values):
            raise InputError(f"[grid], key {key}: give a list of values, or move a single one to [settings].")
    return grid


def _converted(place: str, table: Any, declared: Mapping[str, Declaration]) -> Values:
    if not isinstance(table, Mapping):
        raise InputError(f"{place} must be a table, with one `key = value` a line.")
    converted = {}
    for key, value in table.items():
        if key in _REFUSED:
            raise InputError(f"{place} cannot set {key}. {_REFUSED[key]}")
        if key not in declared:
            raise InputError(f"{place}: there is no setting {key!r}. {suggest(str(key), declared)}")
        try:
            converted[key] = json.loads(json.dumps(declared[key].convert(value), default=str))
        except InputError as error:
            advice = " Lists of values to try go in [grid]." * (place != "[grid]" and isinstance(value, list))
            raise InputError(f"{place}, key {key}: {error}{advice}") from None
    return converted


def _inherited_files(values: Values, path_keys: Collection[str]) -> Values:
    """A branch reads its parent's data, so a worker needs that too."""
    if "from" not in values:
        return {}
    return {key: value for key, value in Run.holding(values["from"]).config.items() if key in path_keys}
