"""Reading a user's multiplication table."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import dropwhile
from pathlib import Path

import numpy as np

from forge.errors import InputError
from forge.groups.table import MAX_ORDER, UNKNOWN, CayleyTable
from forge.table_layout import MISSING, SPREADSHEETS, Row, read_rows
from forge.tables import unescape

BLANKS = ("", "?", ".")
CORNERS = ("", "*", "·", "×", "∘", "+")
# GAP's, Python's and NumPy's lists of lists, perhaps after a prompt, a name or a function.
_LISTS = re.compile(r"^(?:[^\n,;\t\[#]*[=(>])?[ \t]*\[\s*\[(?=[\s,]*(?:[\d?.]|None|null|nan|fail))", re.MULTILINE)
_NOTHING = MISSING | {"none", "fail"}
# The line under the labels in Sage's tables, and in those that people type.
_RULE = re.compile(r"^[ |:]*(?:-+[ :]*)?[+|][-+|: ]*--[-+|: ]*$", re.MULTILINE)
_FLOAT = re.compile(r"-?[0-9]{1,9}([.,][0-9]*|([.,][0-9]*)?[eE][-+]?[0-9]{1,2})")
_START = 2**20


def _list_rows(text: str, start: int) -> Iterator[Row]:
    """GAP wraps long lines, at times inside a number with a backslash, and leaves unknown entries out."""
    line, end = text.count("\n", 0, start) + 1, start
    for match in re.compile(r"\[([^][]*)\]([\s,]*\])?").finditer(text, start):
        line, end = line + text.count("\n", end, match.start()), match.start()
        entries = match[1].replace("\\\n", "")
        yield Row(line, entries.split("," if "," in entries else None))
        if match[2]:
            return


def _ruled_rows(text: str, rule: int) -> Iterator[Row]:
    """Labels end in a bar. Cells are parted by bars too, or else by spaces outside brackets."""
    first = text.count("\n", 0, rule) - 1
    for index, line in enumerate(text.splitlines()[first:], first + 1):
        if line.count("|") > 1:
            cells = line.strip().removeprefix("|").removesuffix("|").split("|")
        else:
            cells = re.findall(r"(?:\([^()]*\)|\[[^][]*\]|[^\s|])+", line)
        if (index == first + 1 or "|" in line) and not _RULE.match(line):
            yield Row(index, cells)


def _rows(path: Path) -> Iterable[Row]:
    _, rows = read_rows(path)
    if path.suffix.lower() in SPREADSHEETS:
        return rows
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(_START)
        # Lists on many lines are labels, such as matrices.
        if len(lists := list(_LISTS.finditer(start))) == 1:
            return _list_rows(start + file.read(), lists[0].start())
        if (rule := _RULE.search(start)) and rule.start():
            return _ruled_rows(start + file.read(), rule.start())
    return rows


def _grid(path: Path) -> list[Row]:
    """The table's rows, without any title, comments or empty margin."""
    rows = (row for row in _rows(path) if not "".join(row.cells[:1]).startswith("```"))
    body = dropwhile(lambda row: row.is_comment or (row.reach < 2 and not _starts_bare_table(row)), rows)
    # Equal cells share one string, which keeps a table of millions of cells small.
    text_of = cache(lambda cell: unescape(cell).strip())
    grid: list[Row] = []
    for row in (row for row in body if row.reach or len(row.cells) > 1):
        if max(row.reach, len(grid)) > MAX_ORDER + 1:
            raise InputError(f"{path} has more than {MAX_ORDER:,} elements, which is the limit.")
        grid.append(Row(row.line, list(map(text_of, row.cells))))
    if not grid:
        raise InputError(f"{path} has no table. Write one row a line, with commas or tabs between the cells.")
    # A title may hold the separator, but it is words, and much shorter than the table's rows.
    return list(dropwhile(lambda row: len(row.cells) < grid[-1].reach - 1 and not _starts_bare_table(row), grid))


def _starts_bare_table(row: Row) -> bool:
    return len(row.cells) > 1 and _plain(row.cells[0].strip()).isdecimal()


def _plain(cell: str) -> str:
    """A whole number without the decimals that NumPy and pandas give it, and anything else as it is."""
    match = _FLOAT.fullmatch(cell)
    number = float(cell.replace(",", ".")) if match else 0.5
    return str(int(number)) if number.is_integer() else cell


def _as_labels(grid: list[Row]) -> list[Row]:
    """Undo what exporting does to a table with gaps: 2 becomes 2.0, and a blank NaN. A label stays as it is."""
    header, *rows = [row for row in grid if row.reach] or grid
    labels = {*header.cells} & {row.cells[0] for row in rows}
    if _plain(header.cells[0]).isdecimal() or header.cells[0].casefold() == "nan" or len(labels) < len(rows) - 1:
        labels = set()
    others = set().union(*(row.cells for row in grid)) - labels
    meant = {cell: "" if cell.casefold() in _NOTHING else _plain(cell) for cell in others}
    if all(cell == meaning for cell, meaning in meant.items()):
        return grid
    return [Row(row.line, [meant.get(cell, cell) for cell in row.cells]) for row in grid]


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
            cells[index] = list(map(number_of.__getitem__, row.cells[:order]))
        except KeyError as error:
            raise InputError(
                f"{path}, line {row.line}: {error.args[0][:40]!r} is none of the table's elements. "
                "Correct it, or write ? if the cell is unknown."
            ) from None
    return cells


def read_cayley_table(path: Path) -> CayleyTable:
    """A table with a row and a column of labels, or bare numbers from 0 or from 1. GAP's and Sage's are such."""
    grid = _as_labels(_grid(path))
    if not any(row.reach for row in grid):
        raise InputError(f"{path} has no known cell. Fill some in.")
    header, *rows = [row for row in grid if row.reach]
    # After a number in the corner, one stray cell is a slip, which `_bare` names.
    only_numbers = sum(not (cell in BLANKS or cell.isdecimal()) for cell in header.cells) <= header.cells[0].isdecimal()
    # Numeric labels are told from a bare table's first row by matching the first column and the cells.
    # One stray cell is taken for a slip, which `_labelled` names.
    names = set(header.cells[: header.reach]) - set(CORNERS)
    matches = len(names) == len(rows) and names == {row.cells[0] for row in rows}
    labelled = matches and sum(cell not in names and cell not in BLANKS for row in rows for cell in row.cells) < 2
    return _labelled(path, grid) if labelled or not only_numbers else _bare(path, grid)
