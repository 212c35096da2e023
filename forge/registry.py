"""Entry-point registries. An entry is imported only when it is used."""

import ast
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from forge.errors import InputError, suggest


@cache
def _installed(group: str) -> tuple[EntryPoint, ...]:
    return tuple(sorted(entry_points(group=group), key=lambda entry: entry.name))


def provider(entry: EntryPoint) -> str:
    """The package that an entry comes from."""
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module


def summary(entry: EntryPoint) -> str:
    """The first line of the docstring of an entry's module, read without running any of its code."""
    top, *inner = entry.module.split(".")
    spec = find_spec(top)
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
    try:
        docstring = ast.get_docstring(ast.parse(Path(spec.origin).read_bytes())) if spec and spec.origin else ""
    except (OSError, SyntaxError, ValueError):
        return ""  # Loading the entry says what is wrong with it.
    return (docstring or "").partition("\n")[0]


@dataclass(frozen=True)
class Registry:
    group: str
    noun: str

    def entries(self) -> tuple[EntryPoint, ...]:
        return _installed(self.group)

    def names(self) -> list[str]:
        return [entry.name for entry in self.entries()]

    def load(self, name: str) -> Any:
        matches = [entry for entry in self.entries() if entry.name == name]
        if not matches:
            raise InputError(f"There is no {self.noun} {name!r}. {suggest(name, self.names())}")
        if len(matches) > 1:
            providers = " and ".join(map(provider, matches))
            raise InputError(f"The {self.noun} {name!r} is provided by both {providers}. Uninstall one.")
        try:
            return matches[0].load()
        except (Exception, SystemExit) as error:
            raise InputError(
                f"The {self.noun} {name!r} from {provider(matches[0])} failed to load "
                f"({type(error).__name__}: {error}). Repair or uninstall that package."
            ) from error


APPS = Registry("forge.apps", "app")
OPTIMIZERS = Registry("forge.optimizers", "optimiser")
LOSSES = Registry("forge.losses", "loss")
TABLE_HEADS = Registry("forge.heads.group_table", "group table head")
HAMILTONIAN_HEADS = Registry("forge.heads.hamiltonian", "Hamiltonian head")
MESSAGE_HEADS = Registry("forge.heads.message", "message head")
STOICHIOMETRY_HEADS = Registry("forge.heads.stoichiometry", "stoichiometry head")
REGISTRIES = (APPS, TABLE_HEADS, HAMILTONIAN_HEADS, MESSAGE_HEADS, STOICHIOMETRY_HEADS, OPTIMIZERS, LOSSES)
