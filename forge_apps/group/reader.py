"""Reading a user's multiplication table."""

from collections import Counter
from itertools import dropwhile
from pathlib import Path

import numpy as np

from forge.errors import InputError
from forge.groups.families import MAX_ORDER, UNKNOWN, CayleyTable
from forge.table_layout import Row, read_rows
from forge.tables import unescape

BLANKS = ("", "?", ".")
CORNERS = ("", "*", "·", "×", "∘", "+")


def _grid(path: Path) -> list[Row]:
    """The table's rows, without any title, comments or empty margin."""
    _, rows = read_rows(path)
    body = dropwhile(lambda row: row.is_comment or (row.reach < 2 and not _starts_bare_table(row)), rows)
    # Equal cells share one string, which keeps a table of millions of cells small.
    seen: dict[str, str] = {}
    grid: list[Row] = []
    for row in (row for row in body if row.reach or len(row.cells) > 1):
        if max(row.reach, len(grid)) > MAX_ORDER + 1:
            raise InputError(f"{path} has more than {MAX_ORDER:,} elements, which is the limit.")
        grid.append(Row(row.line, [seen.setdefault(text := unescape(cell).strip(), text) for cell in row.cells]))
    if not grid:
        raise InputError(f"{path} has no table. Write one row a line, with commas or tabs between the cells.")
    # A title may hold the separator, but it is words, and much shorter than the table's rows.
    return list(dropwhile(lambda row: len(row.cells) < grid[-1].reach - 1 and not _starts_bare_table(row), grid))


def _starts_bare_table(row: Row) -> bool:
    return len(row.cells) > 1 and row.cells[0].strip().isdecimal()


def _labelled(path: Path, grid: list[Row]) -> CayleyTable:
    header, *rows = (row for row in grid if row.reach)
    labels = [row.cells[0] for row in rows]
    # Where spaces separate the cells, a blank corner leaves no trace.
    columns = (
        header.cells[: header.reach]
        if header.reach == len(rows) and header.cells[0] in labels
        else header.cells[1 : header.reach]
    )
    for kind, names in (("row", labels), ("column", columns)):
        for name, times in Counter(names).items():
            if name in BLANKS:
                raise InputError(f"{path}: a {kind} has no label. Put the labels in the first row and column.")
            if times > 1:
                raise InputError(f"{path}: {times} {kind}s are labelled {name!r}. Give each a label of its own.")
    if odd := set(labels) ^ set(columns):
        raise InputError(
            f"{path}, line {header.line}: {min(odd)!r} labels a row or a column, but not both. "
            "Label the rows and the columns with the same elements."
        )
    cells = _numbered(path, [Row(row.line, row.cells[1:]) for row in rows], labels)
    place = {label: index for index, label in enumerate(columns)}
    return CayleyTable(labels, cells[:, [place[label] for label in labels]])


def _bare(path: Path, grid: list[Row]) -> CayleyTable:
    width = max(row.reach for row in grid)
    while len(grid) > width and not grid[-1].reach:
        grid = grid[:-1]
    order, used = len(grid), {cell for row in grid for cell in row.cells}
    if "0" not in used and str(order) not in used:
        raise InputError(
            f"{path}: its {order} rows hold neither 0 nor {order}, so they may be numbered from 0 or from 1. "
            "Add a row and a column of labels."
        )
    first = 0 if "0" in used else 1
    labels = [str(first + index) for index in range(order)]
    return CayleyTable(labels, _numbered(path, grid, labels))


def _numbered(path: Path, rows: list[Row], labels: list[str]) -> np.ndarray:
    order = len(labels)
    if order < 2:
        raise InputError(f"{path} has fewer than two elements. Write one row of the table a line.")
    number_of = {label: index for index, label in enumerate(labels)} | dict.fromkeys(BLANKS, UNKNOWN)
    cells = np.empty((order, order), dtype=np.int16)
    for index, row in enumerate(rows):
        if row.reach > order or len(row.cells) < order:
            raise InputError(
                f"{path}, line {row.line}: there are {len(row.cells)} cells for {order} elements. "
                "The table must be square, with ? for each unknown cell."
            )
        try:
            cells[index] = [number_of[cell] for cell in row.cells[:order]]
        except KeyError as error:
            raise InputError(
                f"{path}, line {row.line}: {error.args[0][:40]!r} is none of the table's elements. "
                "Correct it, or write ? if the cell is unknown."
            ) from None
    return cells


def read_cayley_table(path: Path) -> CayleyTable:
    """A table with a row and a column of labels, or bare numbers from 0 or from 1."""
    grid = _grid(path)
    header, *rows = [row for row in grid if row.reach]
    only_numbers = all(cell in BLANKS or cell.isdecimal() for cell in header.cells)
    # Numeric labels are told from a bare table's first row by matching the first column and the cells.
    # One stray cell is taken for a slip, which `_labelled` names.
    names = set(header.cells[: header.reach]) - set(CORNERS)
    matches = len(names) == len(rows) and names == {row.cells[0] for row in rows}
    labelled = matches and sum(cell not in names and cell not in BLANKS for row in rows for cell in row.cells) < 2
    return _labelled(path, grid) if labelled or not only_numbers else _bare(path, grid)
