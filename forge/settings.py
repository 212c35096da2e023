"""Settings: each is one dataclass field, from which its flag, TOML key, help and checks derive."""

import math
import re
import reprlib
import tomllib
from collections.abc import Hashable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Self, Union, cast, get_args, get_origin, get_type_hints

from forge.errors import InputError, suggest
from forge.files import read_limited

MAX_MEGABYTES, MAX_DEPTH = 2, 20
_KEY_PART = rb"""(?:[\w-]++|'[^'\n]*+'|"(?:[^"\\\n]|\\.)*+")"""
_LONG_DOTTED_KEY = re.compile(rb"(?:\.[ \t]*+%b[ \t]*+){%d}" % (_KEY_PART, MAX_DEPTH + 1))


def setting(
    default: Any = MISSING,
    help: str = "",
    *,
    common: bool = False,
    positional: bool = False,
    per_member: bool = False,
    minimum: float | None = None,
    above: float | None = None,
    maximum: float | None = None,
    below: float | None = None,
) -> Any:
    """Declare a setting.

    A `common` one is shown by `--help`, the rest by `--help-all`, and one without `help` has no flag.
    Members of a population that differ only in `per_member` settings train as one batched model.
    """
    limits = {"at least": minimum, "above": above, "at most": maximum, "below": below}
    marks = {"help": help, "common": common, "positional": positional, "per_member": per_member}
    return field(default=default, metadata=marks | {"limits": limits})


@dataclass(frozen=True)
class Declaration:
    """One setting, with its annotation taken apart: `tuple[Path, ...]` is `many` of kind `Path`."""

    attribute: str
    kind: Any
    many: bool
    default: Any
    help: str = ""
    common: bool = False
    positional: bool = False
    per_member: bool = False
    limits: Mapping[str, float | None] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """The TOML key. A trailing underscore only keeps the attribute clear of a Python keyword."""
        return self.attribute.rstrip("_")

    @property
    def flag(self) -> str:
        return "--" + self.key.replace("_", "-")

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()

    def convert(self, value: Any) -> Any:
        """Turn text from a flag, or a value from TOML or Python, into the declared type."""
        if value is None and self.default is None:
            return None
        if not self.many:
            return self._convert_one(value)
        if isinstance(value, str) and self.kind is not Path:
            value = [part.strip() for part in value.split(",")]
        return tuple(map(self._convert_one, value if isinstance(value, list | tuple) else [value]))

    def _convert_one(self, value: Any) -> Any:
        if isinstance(value, int) and abs(value) >= 2**64:
            raise InputError(f"{self.flag} is too large: a whole number may have up to 64 bits.")
        if self.choices:
            if value not in self.choices:
                raise InputError(f"{self.flag} cannot be {reprlib.repr(value)}. {suggest(str(value), self.choices)}")
            return value
        accepted, wanted = _KINDS[self.kind]
        try:
            if not isinstance(value, accepted) or isinstance(value, bool) != (self.kind is bool):
                raise ValueError
            converted = self.kind(value)
            if self.kind is float and not math.isfinite(converted):
                raise ValueError
            if self.kind is Path:
                converted = converted.expanduser()  # For a user who does not exist, this is a RuntimeError.
            if isinstance(value, str) and "\0" in value:
                raise ValueError
        except (ValueError, RuntimeError):
            raise InputError(f"{self.flag} must be {wanted}, not {reprlib.repr(value)}.") from None
        for relation, limit in self.limits.items():
            if limit is not None and not _HOLDS[relation](converted, limit):
                raise InputError(f"{self.flag} must be {relation} {limit:,}, not {value}.")
        return converted


_KINDS: dict[type, tuple[Any, str]] = {
    bool: (bool, "true or false"),
    int: (Integral | str, "a whole number"),
    float: (Real | str, "a number"),
    str: (str | Integral, "text"),
    Path: (str | PathLike, "a path"),
}
_HOLDS = {
    "at least": lambda value, limit: value >= limit,
    "above": lambda value, limit: value > limit,
    "at most": lambda value, limit: value <= limit,
    "below": lambda value, limit: value < limit,
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Base of every group of settings. Values are converted and checked on construction."""

    def __post_init__(self) -> None:
        for declared in declarations(type(self)).values():
            object.__setattr__(self, declared.attribute, declared.convert(getattr(self, declared.attribute)))

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Build from TOML keys. An unknown or missing key is an error."""
        declared = declarations(cls)
        for key in values:
            if key not in declared:
                raise InputError(f"There is no setting {key!r}. {suggest(key, declared)}")
        for key, one in declared.items():
            if one.default is MISSING and key not in values:
                raise InputError(f"{key.upper() if one.positional else one.flag} is needed. {one.help}")
        return cls(**{declared[key].attribute: value for key, value in values.items()})

    def to_values(self) -> dict[str, Any]:
        """The settings that have a value, under their TOML keys, with paths made absolute."""
        values = {key: getattr(self, one.attribute) for key, one in declarations(type(self)).items()}
        return {key: _plain(value) for key, value in values.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return str(value.absolute()) if isinstance(value, Path) else value


def declarations(settings: type[Settings]) -> dict[str, Declaration]:
    """Every setting of a class, by TOML key."""
    return _declarations(cast(Hashable, settings))


@cache
def _declarations(settings: Any) -> dict[str, Declaration]:
    hints = get_type_hints(settings)
    found = {}
    for one in fields(settings):
        kind = hints[one.name]
        if get_origin(kind) in (Union, UnionType):
            kind = get_args(kind)[0]
        many = get_origin(kind) is tuple
        declared = Declaration(one.name, get_args(kind)[0] if many else kind, many, one.default, **one.metadata)
        found[declared.key] = declared
    return found


def read_toml(path: Path) -> dict[str, Any]:
    too_deep = InputError(f"{path} is nested more than {MAX_DEPTH} deep. Write one `key = value` a line.")
    content = read_limited(path, MAX_MEGABYTES)
    # tomllib's time and memory grow as the square of a dotted key's length.
    if _LONG_DOTTED_KEY.search(content):
        raise too_deep
    try:
        values = tomllib.loads(content.decode("utf-8-sig"))
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}. Write one `key = value` a line.") from None
    level: list[Any] = [values]
    for _ in range(MAX_DEPTH + 1):
        items = (item for one in level for item in (one.values() if isinstance(one, dict) else one))
        level = [item for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep
    return values
