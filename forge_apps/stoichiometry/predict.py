"""`forge-app predict`: snapping a file of changes to the laws, or predicting products from a file of reactants."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from forge.errors import InputError, suggest
from forge.table_layout import NUMBER
from forge.tables import Table, read_chunks, read_table, write_table
from forge.words import counted, first_few
from forge_apps.stoichiometry.model import NetworkModel
from forge_apps.stoichiometry.settings import StoichiometryPredictSettings

CELLS_AT_ONCE = 2_000_000


def predict_file(model: NetworkModel, settings: StoichiometryPredictSettings) -> Sequence[str]:
    species = model.laws.species
    options = {"time_limit": settings.time_limit} | (_limits(species, settings) if settings.project else {})
    if not settings.project:
        model.raw_products(np.zeros(len(species)))  # A run with no head is refused before the file is read.
    # Whether there is a flag column shows only at the end. Until then the answers wait as integers, not as text.
    answers: list[tuple[np.ndarray, np.ndarray, list[list[str]]]] = []
    flags, distance, total = dict[int, str](), 0.0, 0
    for table in read_chunks(settings.input, max(1, CELLS_AT_ONCE // len(species)), species):
        columns = _columns(table, species, all_needed=settings.project)
        values, unread = _values(table, columns)
        if settings.project:
            result = model.project(values, **options)
        else:
            partial = np.flatnonzero(((values != values.round()) | (values < 0) | (values > 1e6)).any(1))
            unread |= dict.fromkeys(partial.tolist(), "amounts of reactants must be whole numbers from 0 to 1,000,000")
            values[partial] = 0
            result = model.products(values, **options)
        usable = result.balanced & ~np.isin(np.arange(len(values)), list(unread))
        flags |= {total + row: flag for row, flag in (result.flags | unread).items()}
        distance += result.distance[usable].sum()
        copied = [at for at in range(len(table.names)) if not settings.project or at not in columns]
        answers.append((result.values, usable, [[row[at] for at in copied] for row in table.rows]))
        total += len(values)

    names = table.names + ([] if settings.project else [f"{name}_predicted" for name in species])
    order = np.argsort([*copied, *(columns if settings.project else range(len(table.names), len(names)))]).tolist()

    def rows() -> Iterator[list[Any]]:
        each = (row for values, usable, texts in answers for row in zip(values.tolist(), usable, texts, strict=True))
        for row, (numbers, good, text) in enumerate(each):
            cells = text + (numbers if good else [""] * len(numbers))
            yield [cells[at] for at in order] + ([flags.get(row, "")] if flags else [])

    write_table(settings.output, names + (["flag"] if flags else []), rows())
    good = sum(int(usable.sum()) for _, usable, _ in answers)
    lines = [
        f"Wrote {counted(total, 'row')} to {settings.output}. {good:,} obey{'s' * (good == 1)} "
        f"{'the' if len(model.laws) < 2 else 'all'} {counted(len(model.laws), 'law')} exactly, "
        f"after a mean move of {distance / max(good, 1):.4g} in L1."
    ]
    if flags:
        first = min(flags)
        lines.append(f"The flag column is set in {counted(len(flags), 'row')}. In row {first + 1}: {flags[first]}.")
    return lines


def _columns(table: Table, species: Sequence[str], all_needed: bool) -> list[int]:
    """Each species' column, or -1. Letter case is ignored only where it cannot matter, as it does for CO and Co."""
    if not table.has_header:
        if len(table.names) != len(species):
            raise InputError(
                f"{table.path} has no header, and {len(table.names)} columns for {len(species)} species. "
                "Name the columns."
            )
        return list(range(len(species)))
    columns = []
    for name in species:
        found = table.find(name)
        if found is None and name.startswith("M_"):
            found = table.find(name[2:])  # COBRA drops SBML's prefix.
        if found is not None and table.names[found] != name and (table.names[found] in species or found in columns):
            found = None
        columns.append(-1 if found is None else found)
    missing = [name for name, column in zip(species, columns, strict=True) if column < 0]
    others = [name for at, name in enumerate(table.names) if at not in columns]
    # Reactants that are absent may be left out, unless another column could be one of them misspelt.
    if missing and (all_needed or others):
        raise InputError(
            f"{table.path} has no column for {first_few(missing, 5)}. "
            f"Give a column for each species.{f' Its other columns: {others[:5]}.' if others else ''}"
        )
    return columns


def _values(table: Table, columns: Sequence[int]) -> tuple[np.ndarray, dict[int, str]]:
    """The numbers, with 0 for an absent column and for a row that cannot be read; and why such a row cannot."""
    present = [at for at, column in enumerate(columns) if column >= 0]
    names = [table.names[columns[at]] for at in present]
    values, unread = np.zeros((len(table.rows), len(columns))), {}
    try:
        values[:, present] = table.numbers(names)
    except InputError:
        for row, cells in enumerate(table.rows):
            if bad := [columns[at] for at in present if not NUMBER.fullmatch(cells[columns[at]].strip())]:
                cell = cells[bad[0]].strip()
                unread[row] = f"{table.names[bad[0]]} is {f'{cell[:40]!r}, not a number' if cell else 'blank'}"
        blank = ("0",) * len(table.names)
        readable = replace(table, rows=[blank if row in unread else cells for row, cells in enumerate(table.rows)])
        values[:, present] = readable.numbers(names)
    return values, unread


def _limits(species: Sequence[str], settings: StoichiometryPredictSettings) -> dict[str, Any]:
    """Bounds and weights by species: the flags' values, except where the table of limits has its own."""
    lower = -np.inf if settings.lower is None else settings.lower
    upper = np.inf if settings.upper is None else settings.upper
    limits = {key: np.full(len(species), value) for key, value in (("lower", lower), ("upper", upper), ("weight", 1.0))}
    if settings.limits:
        table = read_table(settings.limits, ["species"])
        given = [key for key in limits if table.find(key) is not None]
        if not given:
            raise InputError(f"{table.path} needs a column lower, upper or weight beside its column of species.")
        for row, (name, numbers) in enumerate(
            zip(table.text("species"), table.numbers(given, allow_missing=True), strict=True)
        ):
            if name not in species:
                raise InputError(
                    f"{table.place(row, 'species')}: there is no species {name!r}. {suggest(name, species)}"
                )
            for key, number in zip(given, numbers, strict=True):
                if not np.isnan(number):
                    limits[key][species.index(name)] = number
    return {"lower": limits["lower"], "upper": limits["upper"], "weights": limits["weight"]}
