"""From a file to a network: equations and stoichiometric tables here, and the choice among all the formats."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from os import PathLike
from pathlib import Path

import numpy as np

from forge.errors import InputError
from forge.tables import Table, read_table
from forge_apps.stoichiometry.equation_files import read_equations
from forge_apps.stoichiometry.equations import THIRD_BODY, Term, has_arrow, split_equation, without_rounding
from forge_apps.stoichiometry.formulas import CHARGE, PLAIN, Amount, FormulaError, is_formula, readings
from forge_apps.stoichiometry.mechanisms import read_cantera, read_sbml
from forge_apps.stoichiometry.network import Network, Reaction, with_formulas_from_names

_SUBSCRIPTS = {code: plain for code, plain in PLAIN.items() if chr(plain).isdigit()}
_NOTHING = ("0", "∅", "Ø", "null", "nothing")
_SPECIES_WORD = re.compile(r"speci|metabolite|compound|component|molecule|^mets?$", re.IGNORECASE)
_REACTION_WORD = re.compile(r"reaction|rxn|equation|process|step", re.IGNORECASE)
_REACTION_LABEL = re.compile(r"(?:r|rx|rxn|reaction|v|j|step|eq)[ _.]?[0-9]+[a-z]?|(?:R_|EX_).*", re.IGNORECASE)
_COMPARTMENT = re.compile(r"M_.*|.+(?:_[a-z]|\[[a-z]\])")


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
    # A table's header may have equations as the names of its reactions.
    if not lines or (sum(map(has_arrow, lines[0].cells)) > 1 and not has_arrow(lines[-1].equation)):
        return _from_table(read_table(path), species_in)
    return _from_equations([(f"{path}, line {line.line}", line.label, line.equation) for line in lines])


def network_from_equations(equations: Iterable[str]) -> Network:
    """Coefficients are taken as they are written. Names need not be formulas."""
    return _from_equations([(f"Equation {number}", "", text) for number, text in enumerate(equations, 1)])


def _from_equations(lines: Sequence[tuple[str, str, str]]) -> Network:
    """Each line is its place, its label and its equation."""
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
    numbers: dict[str, int] = {}
    reactions = []
    for (place, label, _), equation in zip(lines, parsed, strict=True):
        sides: dict[int, dict[str, Amount]] = {-1: {}, 1: {}}
        for term in equation.terms:
            name, amount = _name_and_amount(equation.text, term, names, spaced)
            if re.search(r"\s[0-9.]+(?:[eE][-+]?[0-9]+)?\s|\s[-+]|\+\s", name):
                raise InputError(f"{place}: {name[:60]!r} is not one species. Put a rate or a remark after # or ;.")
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
    return with_formulas_from_names(Network(list(numbers), reactions))


def _name_and_amount(text: str, term: Term, names: set[str], spaced: bool) -> tuple[str, Amount]:
    """A number that touches a name is its coefficient, as in 2H2O, unless the file's other terms show otherwise."""
    name = term.name.translate(_SUBSCRIPTS)
    if term.joined:
        whole = text[len(text[: term.position].rstrip("0123456789.,/")) : term.position] + name
        if whole in names or (
            term.name not in names
            and not is_formula(name)
            and (spaced or _COMPARTMENT.fullmatch(name) or name[0] in "-,")
        ):
            return whole, 1
    return name, 1 if term.coefficient is None else term.coefficient


def _from_table(table: Table, species_in: str | None) -> Network:
    about = {key: at for key in ("formula", CHARGE) if table.has_header and (at := table.find(key)) is not None}
    first_numbers = next((at for at in range(len(table.names)) if _holds_numbers(table, at)), len(table.names))
    columns = [at for at in range(first_numbers, len(table.names)) if at not in about.values()]
    columns = [at for at in columns if table.names[at] or any(row[at].strip() for row in table.rows)]
    corner = table.names[0] if table.has_header else ""
    if (
        not first_numbers
        and table.has_header
        and (
            not corner
            or _SPECIES_WORD.search(corner)
            or _REACTION_WORD.fullmatch(corner)
            or corner.lower() in ("id", "#")
        )
    ):
        columns, first_numbers = columns[1:], 1  # Rows that are numbered, not named.
    if not columns:
        raise InputError(
            f"{table.path} has neither equations nor columns of coefficients. Write reactions like A + B -> C."
        )
    by_number = replace(table, names=[f"{name} (column {at + 1})" for at, name in enumerate(table.names)])
    matrix = np.nan_to_num(by_number.numbers([by_number.names[at] for at in columns], allow_missing=True))
    across = [table.names[at] for at in columns] if table.has_header else []
    down = [row[0].strip() for row in table.rows] if first_numbers else []

    def oriented(where: str) -> Network:
        species, names, changes = (down, across, matrix.T) if where == "rows" else (across, down, matrix)
        species = species or [f"S{number + 1}" for number in range(changes.shape[1])]
        names = names or [f"R{number + 1}" for number in range(len(changes))]
        return with_formulas_from_names(Network(species, [*map(_reaction, names, changes)]))

    where = species_in or ("rows" if about else _orientation(corner if first_numbers else "", down, across))
    if where is None:
        fitting = [where for where in ("rows", "columns") if oriented(where).compositions]
        if len(fitting) != 1:
            raise InputError(
                f"{table.path}: the species could be its rows or its columns. "
                "Say which with --species-in rows, or columns."
            )
        [where] = fitting
    network = oriented(where)
    if not all(network.species) or len(set(network.species)) < len(network.species):
        name = next(name for name in network.species if not name or network.species.count(name) > 1)
        raise InputError(
            f"{table.path}: {f'the species {name!r} is there twice' if name else 'a species has no name'}. "
            "Give each a name of its own."
        )
    return replace(network, compositions=_listed_formulas(table)) if "formula" in about else network


def _holds_numbers(table: Table, column: int) -> bool:
    cells = [cell for row in table.rows if (cell := row[column].strip())]
    return 2 * sum(re.fullmatch(r"[-+−]?[0-9.,]+(?:[eE][-+]?[0-9]+)?", cell) is not None for cell in cells) >= len(
        cells
    )


def _reaction(name: str, changes: np.ndarray) -> Reaction:
    amounts = {int(at): without_rounding(Fraction(repr(float(changes[at])))) for at in np.flatnonzero(changes)}
    return Reaction(
        name, {at: -one for at, one in amounts.items() if one < 0}, {at: one for at, one in amounts.items() if one > 0}
    )


def _orientation(corner: str, down: Sequence[str], across: Sequence[str]) -> str | None:
    """Where the species are, if the labels say. Failing that, the corner names what is below it."""

    def leaning(labels: Sequence[str]) -> float:
        species = sum(bool(_COMPARTMENT.fullmatch(label)) or is_formula(label) for label in labels)
        reactions = sum(bool(_REACTION_LABEL.fullmatch(label)) or has_arrow(label) for label in labels)
        return (species - 2 * reactions) / max(len(labels), 1)

    if abs(difference := leaning(down) - leaning(across)) > 0.75:
        return "rows" if difference > 0 else "columns"
    words = [
        (found.start(), where)
        for where, word in (("rows", _SPECIES_WORD), ("columns", _REACTION_WORD))
        if (found := word.search(corner))
    ]
    return min(words)[1] if words else None


def _listed_formulas(table: Table) -> dict[int, dict[str, Amount]]:
    charges = np.zeros(len(table.rows))
    if table.find(CHARGE) is not None:
        charges = np.nan_to_num(table.numbers([CHARGE], allow_missing=True)[:, 0])
    compositions = {}
    for row, (formula, charge) in enumerate(zip(table.text("formula"), charges.tolist(), strict=True)):
        if formula:
            try:
                compositions[row] = readings(formula)[0].composition | (
                    {CHARGE: Fraction(repr(charge))} if charge else {}
                )
            except FormulaError as error:
                raise InputError(f"{table.place(row, 'formula')}: in {formula[:40]!r}, {error}.") from None
    return compositions
