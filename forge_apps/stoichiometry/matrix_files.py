"""A stoichiometric table: what each reaction changes each species by, with the species in rows or in columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from forge.errors import InputError
from forge.tables import Table
from forge_apps.stoichiometry.equations import exact_amount, has_arrow
from forge_apps.stoichiometry.formulas import CHARGE, Amount, FormulaError, is_formula, readings
from forge_apps.stoichiometry.network import COMPARTMENT, Network, Reaction, with_formulas_from_names

_KIND = re.compile(r"(?P<species>speci|metabolite|compound|component|molecule)|reaction|rxn|equation", re.IGNORECASE)
_LABEL_HEADS = ("", "#", "id", "name", "species", "metabolite", "reaction", "rxn")
_REACTION_LABEL = re.compile(r"(?:r|rx|rxn|reaction|v|j|step|eq)[ _.]?[0-9]+[a-z]?|(?:R_|EX_).*", re.IGNORECASE)
_NUMERIC = re.compile(r"[-+−]?[0-9.,/]+(?:[eE][-+]?[0-9]+)?")


def network_from_table(table: Table, species_in: str | None) -> Network:
    """Columns of text other than the labels are passed over, except `formula` and `charge`."""
    about = [at for key in ("formula", CHARGE) if (at := table.find(key)) is not None]
    cells = {at: [row[at].strip() for row in table.rows] for at in range(len(table.names)) if at not in about}
    cells = {at: column for at, column in cells.items() if table.names[at] or any(column)}
    texts = [at for at, column in cells.items() if _is_text(table, at, column)]
    columns = [at for at in cells if at not in texts]
    matrix = _coefficients(table, columns)
    label = next((at for at in texts if _KIND.search(table.names[at])), min(texts, default=None))
    corner, down = ("", []) if label is None else (table.names[label], cells[label])
    across = [table.names[at] for at in columns] if table.has_header else []
    if total := next((name for name in (*down, *across) if name.casefold() in ("total", "sum")), None):
        raise InputError(f"{table.path}: {total!r} is neither a species nor a reaction. Remove it, or rename it.")

    def oriented(where: str) -> Network:
        species, names, changes = (down, across, matrix.T) if where == "rows" else (across, down, matrix)
        species = species or [f"S{number + 1}" for number in range(changes.shape[1])]
        names = names or [f"R{number + 1}" for number in range(len(changes))]
        network = Network(species, [*map(_reaction, names, changes)])
        if table.find("formula") is not None and where == "rows":
            return replace(network, compositions=_listed_formulas(table))
        return with_formulas_from_names(network)

    where = species_in or ("rows" if about else _orientation(corner, down, across))
    fitting = [oriented(where)] if where else [one for one in map(oriented, ("rows", "columns")) if one.compositions]
    if len(fitting) != 1:
        raise InputError(
            f"{table.path}: the species could be its rows or its columns. Say which with --species-in rows, or columns."
        )
    for name, count in Counter(fitting[0].species).items():
        if count > 1 or not name:
            fault = f"the species {name!r} is there twice" if name else "a species has no name"
            raise InputError(f"{table.path}: {fault}. Give each a name of its own.")
    return fitting[0]


def _is_text(table: Table, column: int, cells: Sequence[str]) -> bool:
    """The first column may hold labels of which some, or all, are numbers."""
    counts = Counter(filter(None, cells))
    numbers, filled = sum(count for cell, count in counts.items() if _NUMERIC.fullmatch(cell)), counts.total()
    if column == 0 and (2 * numbers < filled or table.names[0].casefold() in _LABEL_HEADS):
        return True
    return filled > 0 and numbers == 0


def _coefficients(table: Table, columns: Sequence[int]) -> np.ndarray:
    """A blank is 0. Two reactions may have one name, so the columns are told apart by number."""
    names = [f"{name} (column {at + 1})" for at, name in enumerate(table.names)]
    filled = replace(table, names=names, rows=[tuple(cell.strip() or "0" for cell in row) for row in table.rows])
    matrix = filled.numbers([names[at] for at in columns])
    if not (matrix < 0).any():
        raise InputError(
            f"{table.path} has neither equations nor a table of coefficients. Write reactions like A + B -> C, "
            "or give reactants negative coefficients."
        )
    return matrix


def _reaction(name: str, changes: np.ndarray) -> Reaction:
    amounts = {int(at): exact_amount(changes[at]) for at in np.flatnonzero(changes)}
    return Reaction(
        name, {at: -one for at, one in amounts.items() if one < 0}, {at: one for at, one in amounts.items() if one > 0}
    )


def _orientation(corner: str, down: Sequence[str], across: Sequence[str]) -> str | None:
    """Where the species are, if the labels say. Failing that, the corner names what is below it."""

    def leaning(labels: Sequence[str]) -> float:
        species = sum(bool(COMPARTMENT.fullmatch(label)) or is_formula(label) for label in labels)
        reactions = sum(bool(_REACTION_LABEL.fullmatch(label)) or has_arrow(label) for label in labels)
        return (species - 2 * reactions) / max(len(labels), 1)

    if abs(difference := leaning(down) - leaning(across)) > 0.75:
        return "rows" if difference > 0 else "columns"
    if word := _KIND.search(corner):
        return "rows" if word["species"] else "columns"
    return None


def _listed_formulas(table: Table) -> dict[int, dict[str, Amount]]:
    charges = np.zeros(len(table.rows))
    if table.find(CHARGE) is not None:
        charges = np.nan_to_num(table.numbers([CHARGE], allow_missing=True)[:, 0])
    compositions = {}
    for row, (formula, charge) in enumerate(zip(table.text("formula"), charges.tolist(), strict=True)):
        if formula:
            try:
                compositions[row] = readings(formula)[0].composition | (
                    {CHARGE: exact_amount(charge)} if charge else {}
                )
            except FormulaError as error:
                raise InputError(f"{table.place(row, 'formula')}: in {formula[:40]!r}, {error}.") from None
    return compositions
