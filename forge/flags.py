"""Flags and their help, derived from a class of settings."""

import argparse
import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import MISSING
from pathlib import Path
from typing import Any, NoReturn

from forge.errors import InputError, suggest
from forge.settings import Declaration, Settings, declarations


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _help(declared: Declaration, default: Any) -> str:
    notes = [f"One of: {', '.join(declared.choices)}."] if declared.choices else []
    if default not in (None, MISSING, ()) and declared.kind is not bool:
        notes.append(f"[{default}]")
    return " ".join([declared.help, *notes]).replace("%", "%%")


def _add(parser: argparse.ArgumentParser, declared: Declaration, help: str) -> None:
    if declared.positional:
        parser.add_argument(declared.key, nargs="*" if declared.many else "?", metavar=declared.key.upper(), help=help)
    elif declared.kind is bool:
        parser.add_argument(declared.flag, dest=declared.key, action=argparse.BooleanOptionalAction, help=help)
    else:
        metavar = {int: "N", float: "X", Path: "PATH"}.get(declared.kind, "NAME")
        repeated: dict[str, Any] = {"nargs": "+", "action": "extend"} if declared.many else {}
        parser.add_argument(declared.flag, dest=declared.key, metavar=metavar, help=help, **repeated)


def parse_flags(
    command: str, about: str, settings: type[Settings], arguments: Sequence[str], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """The settings that `arguments` give, by TOML key, and no others. `defaults` is for the help."""
    parser = _Parser(f"forge-app {command}", description=about, allow_abbrev=False)
    # An app's own settings are declared last, and users look for them first.
    own = inspect.get_annotations(settings)
    flagged = sorted(
        (one for one in declarations(settings).values() if one.help), key=lambda one: one.attribute not in own
    )
    parser.usage = " ".join(["%(prog)s", *(one.key.upper() for one in flagged if one.positional), "[options]"])
    for declared in flagged:
        shown = declared.common or declared.positional or "--help-all" in arguments
        _add(
            parser,
            declared,
            _help(declared, defaults.get(declared.key, declared.default)) if shown else argparse.SUPPRESS,
        )
    parser.add_argument("--help-all", action="help", help="show every setting and exit")
    # Before Python 3.14, argparse takes a number such as -1e-3 for a flag.
    joined: list[str] = []
    for argument in arguments:
        if re.match(r"-\.?\d", argument) and joined and re.fullmatch(r"--[\w-]+", joined[-1]):
            argument = f"{joined.pop()}={argument}"
        joined.append(argument)
    parsed, unknown = parser.parse_known_args(joined)
    if unknown and unknown[0].startswith("-"):
        flag = unknown[0].partition("=")[0]
        raise InputError(f"`{parser.prog}` has no option {flag}. {suggest(flag, (one.flag for one in flagged))}")
    if unknown:
        parser.error(f"{unknown[0]!r} follows no option")
    given = {}
    for declared in flagged:
        if (value := getattr(parsed, declared.key)) not in (None, []):
            given[declared.key] = ",".join(value) if declared.many and declared.kind is not Path else value
    return given
