"""Reading a user's multiplication table."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import dropwhile, islice, pairwise
from pathlib import Path

import numpy as np

from forge.errors import InputError
from forge.files import read_limited
from forge.groups.table import MAX_ORDER, UNKNOWN, CayleyTable, check_written_size
from forge.table_layout import MISSING, SPREADSHEETS, Row, read_rows, text_lines
from forge.tables import unescape

BLANKS = ("", "?", ".")
CORNERS = ("", "*", "·", "×", "∘", "+")
# GAP's, Python's and NumPy's lists of lists, perhaps after a prompt, a name or a function.
_LISTS = re.compile(r"^(?:[^\n,;\t\[#]*[=(>])?[ \t]*\[\s*\[(?=[\s,]*(?:[\d?.\[]|None|null|nan|fail))", re.MULTILINE)
_NOTHING = MISSING | {"none", "fail"}
# The line under the labels in Sage's tables, and in those that people type.
_RULE = re.compile(r"(?=[-+|: ]*+$)[-: ]*+[+|].*?--")
_LIST = re.compile(r"\[([^][]*+)\]([\s,]*+\])?")
_SPACED_LABEL = re.compile(r"(?:\([^()|]*+\)|\[[^][|]*+\]|[^\s|])++")
_FLOAT = re.compile(r"-?[0-9]{1,9}([.,][0-9]*|([.,][0-9]*)?[eE][-+]?[0-9]{1,2})")
_START, MAX_MEGABYTES = 2**20, 400
# With its labels, a table of the largest order has one row and column more. One beyond that is too many.
_TOO_MANY = MAX_ORDER + 2


def _list_rows(path: Path, start: int) -> Iterator[Row]:
    """GAP wraps long lines, at times inside a number with a backslash, and leaves unknown entries out."""
    text = _as_text(read_limited(path, MAX_MEGABYTES))
    line, end = text.count("\n", 0, start) + 1, text.index("[", start) + 1
    while (start := text.find("[", end)) >= 0 and (match := _LIST.match(text, start)):
        line += text.count("\n", end, start)
        entries = match[1].replace("\\\n", "")
        yield Row(line, entries.split("," if "," in entries else None, _TOO_MANY))
        if match[2]:
            return
        line, end = line + match[0].count("\n"), match.end()
    raise InputError(
        f"{path}, line {line}: the list of rows is cut short, or a row holds a list. "
        "Write a list of rows, each a list of numbers."
    )


def _ruled_rows(path: Path, header: int) -> Iterator[Row]:
    """Labels end in a bar. Cells are parted by bars too, or else by spaces outside brackets."""
    for number, line in enumerate(map(str.rstrip, islice(text_lines(path), header - 1, None)), header):
        if (number == header or "|" in line) and not _RULE.match(line):
            if line.count("|") > 1:
                yield Row(number, line.strip().removeprefix("|").removesuffix("|").split("|"))
            else:
                yield Row(number, _SPACED_LABEL.findall(line))


def _as_text(content: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace").read()


def _rows(path: Path) -> Iterable[Row]:
    if path.suffix.lower() not in SPREADSHEETS and path.is_file():
        with path.open("rb") as file:
            start = _as_text(file.read(_START))
        # Lists on many lines are labels, such as matrices.
        if len(lists := list(_LISTS.finditer(start))) == 1:
            return _list_rows(path, lists[0].start())
        for number, (above, line) in enumerate(pairwise(start.split("\n")), 1):
            if above.strip() and _RULE.match(line):
                return _ruled_rows(path, number)
    return read_rows(path)[1]


def _grid(path: Path) -> list[Row]:
    """The table's rows, without any title, comments or empty margin."""
    body = dropwhile(lambda row: row.is_comment or (row.reach < 2 and not _starts_bare_table(row)), _rows(path))
    # Equal cells share one string, which keeps a table of millions of cells small.
    text_of = cache(lambda cell: unescape(cell).strip())
    grid: list[Row] = []
    for row in body:
        reach = row.reach
        if reach and max(reach, len(grid) + 1) >= _TOO_MANY:
            raise InputError(f"{path} has more than {MAX_ORDER:,} elements, which is the limit.")
        # A spreadsheet may end in a million empty rows.
        if reach or (len(row.cells) > 1 and len(grid) < _TOO_MANY):
            grid.append(Row(row.line, list(map(text_of, row.cells[:_TOO_MANY]))))
    if not grid:
        raise InputError(f"{path} has no table. Write one row a line, with commas or tabs between the cells.")
    # A title may hold the separator, but it is words, and much shorter than the table's rows.
    shortest = grid[-1].reach - 1
    return list(dropwhile(lambda row: len(row.cells) < shortest and not _starts_bare_table(row), grid))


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
                raise InputError(f"{path}: {times} {kind}s are labelled {name[:40]!r}. Give each a label of its own.")
    if odd := set(labels) ^ set(columns):
        raise InputError(
            f"{path}, line {header.line}: {min(odd)[:40]!r} labels a row or a column, but not both. "
            "Label the rows and the columns with the same elements."
        )
    check_written_size(len(labels), sum(map(len, labels)), str(path))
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
