"""Mechanisms in Cantera's YAML, which Cantera reads once they are known to be safe for it."""

import math
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from forge.errors import InputError, suggest
from forge.files import read_limited
from forge_apps.stoichiometry.equations import exact_amount
from forge_apps.stoichiometry.formulas import CHARGE, Amount, Composition
from forge_apps.stoichiometry.network import Network, Reaction

MAX_MEGABYTES, MAX_DEPTH, MAX_REPEATED = 64, 50, 10**6
_PHASES = re.compile(r"^phases:.*?(?=^[A-Za-z]|\Z)", re.MULTILINE | re.DOTALL)
_FROM_OTHER_FILES = ("elements", "species", "reactions", "adjacent-phases")


def read_cantera(path: Path, phase: str | None = None) -> Network:
    """The reactions of every phase, or of one. A name with no folder may be that of a mechanism that Cantera ships."""
    try:
        import cantera
    except ImportError:
        raise InputError(f"Reading {path} needs Cantera. Install it with `pip install cantera`.") from None

    notes = []
    if not path.exists() and path.absolute().parent == Path.cwd():
        for shipped in (Path(cantera.__file__).parent / "data").rglob("*.yaml"):
            if shipped.name == path.name:
                path, notes = shipped, [f"Read the {path.name} that comes with Cantera."]
    if not (phases := _phases(path, set())):
        raise InputError(f"{path} is not a Cantera mechanism: it has no list of named phases.")
    if phase is not None and phase not in phases:
        raise InputError(f"{path} has no phase {phase!r}. {suggest(phase, phases)}")
    numbers: dict[str, int] = {}
    compositions: dict[int, Composition] = {}
    reactions: list[Reaction] = []
    read = []
    for name in phases if phase is None else [phase]:
        solution = _load_phase(path, name, phases)
        if solution.kinetics_model.lower() == "none" or not solution.n_reactions:
            continue
        for part in (solution, *getattr(solution, "adjacent", {}).values()):
            for species in part.species():
                # Cantera counts electrons as the element E.
                atoms = {element: exact_amount(count) for element, count in species.composition.items() if count}
                atoms = {CHARGE if key == "E" else key: -one if key == "E" else one for key, one in atoms.items()}
                if compositions.setdefault(numbers.setdefault(species.name, len(numbers)), atoms) != atoms:
                    raise InputError(f"{path}: two phases have different species called {species.name}. Use --phase.")
        # Phases that differ only in their equation of state list the same reactions.
        earlier = {reaction.title for reaction in reactions}
        if added := [one for one in _reactions_of(solution, numbers) if one.title not in earlier]:
            reactions += added
            read.append(name)
    if not reactions:
        where = f" in the phase {phase!r}" if phase else ""
        raise InputError(f"{path} has no reactions{where}. Check that it is the right file.")
    if len(read) > 1:
        notes.append(f"Read the reactions of the phases {', '.join(read)}. --phase chooses one.")
    return Network(list(numbers), reactions, compositions, notes=notes)


def _load_phase(path: Path, name: str, phases: Mapping[str, Mapping[str, Any]]) -> Any:
    import cantera

    try:
        with warnings.catch_warnings(action="ignore"):
            if "adjacent-phases" in phases[name] or phases[name].get("kinetics") in ("surface", "edge"):
                return cantera.Interface(str(path), name)
            return cantera.Solution(str(path), name, transport_model=None)
    except (cantera.CanteraError, ValueError, TypeError) as error:
        lines = (line.strip() for line in str(error).splitlines() if line.strip("* ") and line[0] not in "|>")
        other = " To read one phase alone, name it with --phase." if len(phases) > 1 else ""
        raise InputError(f"{path}: Cantera cannot read the phase {name!r}. {' '.join(lines)[:600]}{other}") from None


def _reactions_of(solution: Any, numbers: Mapping[str, int]) -> Iterator[Reaction]:
    def side(amounts: Mapping[str, float]) -> dict[int, Amount]:
        """A reaction may spell a species in another letter case, which Cantera resolves."""
        names = (solution.kinetics_species_name(solution.kinetics_species_index(name)) for name in amounts)
        return {numbers[name]: exact_amount(amount) for name, amount in zip(names, amounts.values(), strict=True)}

    for one in solution.reactions():
        yield Reaction(one.ID or one.equation, side(one.reactants), side(one.products), one.equation)


def _phases(path: Path, seen: set[Path]) -> dict[str, Mapping[str, Any]]:
    """A file's phases, after a check of it and of each file that it draws on.

    Cantera cannot list phases. Only their section is parsed, since all of a large file takes long.
    """
    from ruamel.yaml import YAML, YAMLError

    seen.add(path.resolve())
    text, phases = read_limited(path, MAX_MEGABYTES).decode("utf-8-sig", errors="replace"), {}
    if re.search(r"\bextensions[\"']?\s*:", text):
        raise InputError(f"{path} has extensions, which would run Python code. Remove that section to read it.")
    section = _PHASES.search(text)
    has_aliases = {*re.findall(r"&([^\s,\[\]{}]+)", text)} & {*re.findall(r"\*([^\s,\[\]{}]+)", text)}
    try:
        _check_nesting(path, text if has_aliases else section[0] if section else "")
        with suppress(TypeError, KeyError, ValueError):
            entries = YAML(typ="safe").load(section[0])["phases"] if section else []
            phases = {str(entry["name"]): entry for entry in entries}
    except YAMLError as error:
        raise InputError(f"{path} is not YAML that can be read: {' '.join(str(error).split())[:300]}") from None
    for name in {name for phase in phases.values() for name in _files_named(phase)}:
        for other in (path.parent / name, Path(name)):
            if os.path.isfile(other) and other.resolve() not in seen:  # noqa: PTH113, as it takes any text.
                _phases(other, seen)
    return phases


def _files_named(phase: Mapping[str, Any]) -> Iterator[str]:
    """A section of another file is written FILE/SECTION, alone or as the key of a list of names."""
    for entries in (phase[key] for key in _FROM_OTHER_FILES if isinstance(phase.get(key), list)):
        for entry in entries:
            yield from (str(name).rpartition("/")[0] for name in (entry if isinstance(entry, dict) else [entry]))


def _check_nesting(path: Path, text: str) -> None:
    """Cantera copies what each alias stands for, so a few lines can be billions of values, or have no end."""
    from ruamel.yaml import YAML, events

    sizes: dict[str | None, float] = {}
    opened: list[tuple[str | None, float]] = []
    values = 0.0
    for written, event in enumerate(YAML(typ="safe").parse(text), 1):
        values += sizes.get(event.anchor, 1) if isinstance(event, events.AliasEvent) else 1
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = math.inf
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        if len(opened) > MAX_DEPTH:
            raise InputError(f"{path} is nested more than {MAX_DEPTH} deep. Check that it is the right file.")
        if values - written > MAX_REPEATED:
            raise InputError(f"{path}: its aliases stand for more than {MAX_REPEATED:,} values. Write fewer.")
