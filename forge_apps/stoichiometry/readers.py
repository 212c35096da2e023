"""From a file to a network: equations here, and the choice among all the formats."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path

from forge.errors import InputError
from forge.table_layout import NUMBER
from forge.tables import Table, read_table
from forge_apps.stoichiometry.cantera_files import read_cantera
from forge_apps.stoichiometry.equation_files import EquationLine, read_equations
from forge_apps.stoichiometry.equations import ENERGY, THIRD_BODY, Equation, Term, has_arrow, split_equation
from forge_apps.stoichiometry.formulas import CHARGE, PLAIN, Amount, is_formula
from forge_apps.stoichiometry.matrix_files import network_from_table
from forge_apps.stoichiometry.network import (
    COMPARTMENT,
    MAX_REACTIONS,
    Network,
    Reaction,
    check_count,
    with_formulas_from_names,
)
from forge_apps.stoichiometry.sbml_files import read_sbml

_SUBSCRIPTS = {code: plain for code, plain in PLAIN.items() if chr(plain).isdigit()}
_NOT_IN_A_NAME = re.compile(r"\s[0-9.]+(?:[eE][-+]?[0-9]+)?\s|\s[-+]|\+\s(?!\()|[\x00-\x1f<>]")
_RATE_AT_END = re.compile(r"\s(?:[0-9]*+\.[0-9]++|[0-9.]++[eE][-+]?[0-9]++|k(?:[-_0-9]\S*+|[fbr]|cat|on|off)?)\Z")
_NOTHING = ("0", "∅", "Ø", "null", "nothing", *ENERGY)


def read_network(path: str | PathLike[str], species_in: str | None = None, phase: str | None = None) -> Network:
    """Read a Cantera mechanism (.yaml), SBML (.xml, .sbml, perhaps .gz), equations, or a stoichiometric table."""
    path = Path(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".yaml", ".yml"):
        return read_cantera(path, phase)
    if phase is not None:
        raise InputError(f"--phase is for a Cantera mechanism, and {path} is not a .yaml file.")
    if suffix in (".xml", ".sbml"):
        return read_sbml(path)
    if suffix in (".inp", ".ck", ".cti", ".json", ".mat"):
        raise InputError(
            f"{path}: {suffix} files are not read. Convert it with Cantera's ck2yaml, or export it as SBML."
        )
    _, lines = read_equations(path)
    if (table := _as_table(path, lines)) is not None:
        return network_from_table(table, species_in)
    return _from_equations([(f"{path}, line {line.line}", line.label, line.equation) for line in lines])


def _as_table(path: Path, lines: Sequence[EquationLine]) -> Table | None:
    """The file as a table of coefficients, unless the `lines` that were found in it are its reactions."""
    # A table's header may have equations as the names of its reactions.
    if not lines or (sum(map(has_arrow, lines[0].cells)) > 1 and not has_arrow(lines[-1].equation)):
        return read_table(path)
    # Or a few of its species, such as CH2=CH2, may look like equations.
    if len(lines[0].cells) > 1 and not any(has_arrow(re.sub("=(?![ >=])", "", line.equation)) for line in lines):
        with suppress(InputError):
            table = read_table(path)
            if 2 * sum(has_arrow(line.equation) for line in lines) <= len(table.rows):
                return table
    return None


def network_from_equations(equations: Iterable[str]) -> Network:
    """Coefficients are taken as they are written. Names need not be formulas."""
    return _from_equations([(f"Equation {number}", "", text) for number, text in enumerate(equations, 1)])


def _from_equations(lines: Sequence[tuple[str, str, str]]) -> Network:
    """Each line is its place, its label and its equation."""
    check_count(len(lines), MAX_REACTIONS, "reactions")
    parsed = []
    for place, _, text in lines:
        try:
            parsed.append(split_equation(text))
        except InputError as error:
            # Without one of its reactions, a network could seem to have a law that it has not.
            raise InputError(f"{place}: {error} Mend the line, or start it with #.") from None
    terms = [term for equation in parsed for term in equation.terms]
    # In `2 3pg` the second number is part of the name, and so it is in a bare `3pg`.
    names = {term.name for term in terms if not term.joined}
    spaced = any(term.coefficient is not None and not term.joined for term in terms)
    has_other_arrows = any(equation.arrow != "=" for equation in parsed)
    numbers: dict[str, int] = {}
    reactions, doubts = [], set()
    for (place, label, _), equation in zip(lines, parsed, strict=True):
        if _sets_a_value(equation, has_other_arrows):
            raise InputError(f"{place}: this sets a value, and is no reaction. Start the line with #.")
        sides: dict[int, dict[str, Amount]] = {-1: {}, 1: {}}
        for term in equation.terms:
            name, amount, doubt = _name_and_amount(equation.text, term, names, spaced)
            doubts.add(doubt)
            if not _is_one_species(name, names):
                raise InputError(
                    f"{place}: {name[:60]!r} is not one species. Put + between species, and a rate or a remark after #."
                )
            if amount and name not in _NOTHING:
                side = sides[-term.side if equation.is_backward else term.side]
                side[name] = side.get(name, 0) + amount
        if sides[-1].get(THIRD_BODY) == sides[1].get(THIRD_BODY):
            sides = {
                side: {name: one for name, one in amounts.items() if name != THIRD_BODY}
                for side, amounts in sides.items()
            }
        for name in (*sides[-1], *sides[1], *(name for name in equation.colliders if name.upper() != THIRD_BODY)):
            numbers.setdefault(name, len(numbers))
        reactants, products = ({numbers[name]: one for name, one in side.items()} for side in sides.values())
        reactions.append(Reaction(label or equation.text.strip(), reactants, products))
    read = ", ".join(sorted(doubts - {""})[:10])
    notes = [f"Read {read}. A space after each coefficient leaves no doubt."] if read else []
    return _with_spellings_checked(with_formulas_from_names(Network(list(numbers), reactions, notes=notes)))


def _sets_a_value(equation: Equation, has_other_arrows: bool) -> bool:
    """As k1 = 0.1 does. Where = is the arrow, a whole number may be a species, or the 0 that stands for none."""
    value = equation.text[equation.arrow_position + 1 :].strip()
    return equation.arrow == "=" and bool(NUMBER.fullmatch(value)) and (has_other_arrows or not value.isdigit())


def _is_one_species(name: str, names: set[str]) -> bool:
    """A name may have spaces, as acetic acid has. One that swallows a rate or a neighbour would give false laws."""
    if _NOT_IN_A_NAME.search(name) or _RATE_AT_END.search(name):
        return False
    *start, last = name.split()
    return not start or not (all(map(is_formula, [*start, last])) or (last.isdigit() and " ".join(start) in names))


def _with_spellings_checked(network: Network) -> Network:
    """One species under two names has a law that the real network lacks."""
    first: dict[object, str] = {}
    alike = []
    for index, name in enumerate(network.species):
        atoms = network.compositions.get(index, {})
        if CHARGE in atoms:
            letters = re.sub(r"[^A-Za-z*•·]", "", name)
            if (other := first.setdefault((letters, frozenset(atoms.items())), name)) != name:
                raise InputError(f"{other} and {name} are one ion, spelled in two ways. Spell it alike everywhere.")
        elif not atoms and (other := first.setdefault(name.casefold(), name)) != name:
            alike.append(f"{other} and {name}")
    notes = [f"Letter case counts, so these are two species each: {'; '.join(alike[:5])}."] * bool(alike)
    return replace(network, notes=[*network.notes, *notes])


def _name_and_amount(text: str, term: Term, names: set[str], spaced: bool) -> tuple[str, Amount, str]:
    """A number that touches a name is its coefficient, as in 2H2O, unless the file's other terms show otherwise.

    Where they leave a doubt, the third value says how the term was read.
    """
    name, amount = term.name.translate(_SUBSCRIPTS), 1 if term.coefficient is None else term.coefficient
    if not term.joined:
        return name, amount, ""
    whole = text[len(text[: term.position].rstrip("0123456789.,/")) : term.position] + name
    if whole in names or name[0] in "-," or (COMPARTMENT.fullmatch(name) and term.name not in names):
        return whole, 1, ""
    if term.name in names or is_formula(name):
        return name, amount, ""
    return (whole, 1, f"{whole} as one name") if spaced else (name, amount, f"{whole} as {amount} of {name}")
