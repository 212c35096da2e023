"""The one table reader and writer. Cells stay text until a caller asks for numbers."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from forge.errors import InputError, suggest
from forge.files import replacing
from forge.table_layout import MISSING, NUMBER, SAMPLE_ROWS, Row, find_header, read_rows

MAX_CELLS = 10**8
# What a spreadsheet would run. A signed number or a signed word, such as the label -i, is harmless.
_FORMULA = re.compile(r"'*\s*(?:[=@]|[-+](?![\w.,]*(?:(?<=[\d.][eE])[-+]\d+)?\s*\Z))")
_MAY_BE_FORMULA = frozenset("=@+-' \t\r\n")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

RowTest = Callable[[list[str]], bool]


def escape(cell: str) -> str:
    """Keep a cell from being run as a formula. `unescape` undoes it exactly."""
    return "'" + cell if cell[:1] in _MAY_BE_FORMULA and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def folded_name(name: str) -> str:
    """What is left of a column's name when spaces and letter case do not count."""
    return "".join(name.split()).casefold()


@dataclass(frozen=True)
class Table:
    """`rows` all have a cell for each of `names`; `lines` holds their places in the file.

    A file with no header has the names "1", "2" and so on.
    """

    path: Path
    names: list[str]
    rows: list[tuple[str, ...]]
    lines: list[int]
    has_header: bool
    separator: str

    def find(self, column: str) -> int | None:
        """The index of the column with this name exactly, or else ignoring case and spaces."""
        for normal in (str, folded_name):
            matches = [index for index, name in enumerate(self.names) if normal(name) == normal(column)]
            if len(matches) > 1:
                places = " and ".join(str(index + 1) for index in matches)
                raise InputError(f"{self.path}: columns {places} are all called {column!r}. Choose one by number.")
            if matches:
                return matches[0]
        return None

    def index(self, column: str) -> int:
        """The index of a column chosen by name, or by its number from 1."""
        if (found := self.find(column)) is not None:
            return found
        if re.fullmatch(r"[0-9]{1,9}", column) and 1 <= int(column) <= len(self.names):
            return int(column) - 1
        remedy = suggest(column, self.names)
        if column.isdigit() or not self.has_header:
            remedy = (
                f"{'' if self.has_header else 'It has no header. '}Columns are numbered from 1 to {len(self.names)}."
            )
        raise InputError(f"{self.path} has no column {column!r}. {remedy}")

    def text(self, column: str) -> list[str]:
        index = self.index(column)
        return [row[index].strip() for row in self.rows]

    def place(self, row: int, column: str) -> str:
        """The start of a message about one cell."""
        return f"{self.path}, line {self.lines[row]}, column {self.names[self.index(column)]!r}"

    def numbers(self, columns: Sequence[str], allow_missing: bool = False) -> np.ndarray:
        """[rows, columns] in float64. With `allow_missing`, a blank or NA cell is NaN."""
        cells = [self.text(column) for column in columns]
        if any("," in "".join(one) for one in cells):
            self._check_commas_are_decimal(columns, cells)
        values = np.empty((len(self.rows), len(columns)))
        for position, (column, texts) in enumerate(zip(columns, cells, strict=True)):
            try:
                values[:, position] = np.array(texts, dtype=float)
                # Python reads 1_000, inf and nan too, and those must take the careful road.
                if np.isfinite(values[:, position]).all() and "_" not in "".join(texts):
                    continue
            except ValueError:
                pass
            values[:, position] = [self._number(text, row, column, allow_missing) for row, text in enumerate(texts)]
        return values

    def _number(self, text: str, row: int, column: str, allow_missing: bool) -> float:
        if NUMBER.fullmatch(text) and np.isfinite(value := float(text.replace(",", ".").replace("−", "-"))):
            return value
        if allow_missing and text.casefold() in MISSING:
            return np.nan
        found = repr(text[:40]) if text else "an empty cell"
        raise InputError(
            f"{self.place(row, column)}: {found} is not a number. Write one like -1234.5, or remove the row."
        )

    def _check_commas_are_decimal(self, columns: Sequence[str], cells: list[list[str]]) -> None:
        """1,234 may be a thousand. It is read as a decimal only if the file's other numbers show that."""
        marked = {
            mark: [
                (row, column, text)
                for column, texts in zip(columns, cells, strict=True)
                for row, text in enumerate(texts)
                if mark in text and NUMBER.fullmatch(text)
            ]
            for mark in ",."
        }
        unclear = [
            found for found in marked.values() if found and all(_THOUSANDS.fullmatch(text) for *_, text in found)
        ]
        # Semicolons are the separator wherever the comma is the decimal mark.
        if unclear and marked[","] and (marked["."] or self.separator != ";"):
            row, column, text = unclear[0][0]
            raise InputError(
                f"{self.place(row, column)}: {text!r} may have a decimal mark or a thousands separator. "
                "Write the numbers with a decimal point and no grouping."
            )


def read_chunks(
    path: Path, size: int | None, expect: Sequence[str] = (), is_data: RowTest | None = None
) -> Iterator[Table]:
    """A table in pieces of at most `size` rows.

    A row that has all the names in `expect` is the header, whatever is above it. Failing that, the header
    is told from the layout. In a table of text nothing marks it, and `is_data` can say that there is none.
    """
    separator, all_rows = read_rows(path)
    rows = _filled(all_rows, keep_gaps=not separator)
    sample = list(islice(rows, SAMPLE_ROWS))
    wanted = {folded_name(name) for name in expect if not name.isdigit()}
    named = (
        index for index, row in enumerate(sample) if wanted <= set(map(folded_name, row.cells)) and not row.is_comment
    )
    found: list[str] | None
    if wanted and (index := next(named, None)) is not None:
        found, start = sample[index].cells, index + 1
    else:
        found, start = find_header(path, sample, separator)
        if found is not None and is_data and is_data([cell.strip() for cell in found]):
            found, start = None, start - 1
    if start == len(sample):
        raise InputError(f"{path} has a header and no rows below it. Check that it is the right file.")
    reaches = [row.reach for row in sample[start:]]
    if found is None:
        names = [str(number + 1) for number in range(max(reaches))]
    else:
        width = max(Row(0, found).reach, int(np.bincount(reaches).argmax()))
        names = [unescape(name).strip() for name in found[:width]]
    rows, most = chain(sample[start:], rows), MAX_CELLS // len(names)
    while True:
        table = Table(path, names, [], [], found is not None, separator)
        for row in islice(rows, min(size or most, most)):
            table.rows.append(_fitted(path, row, len(names), separator))
            table.lines.append(row.line)
        if not table.rows:
            return
        if size is None and next(rows, None):
            raise too_many_cells(path)
        # Short rows are filled only now, so that a file past the limit costs no more than its own size.
        if min(map(len, table.rows)) < len(names):
            table.rows[:] = (cells + ("",) * (len(names) - len(cells)) for cells in table.rows)
        yield table


def too_many_cells(path: Path) -> InputError:
    return InputError(f"{path} has more than {MAX_CELLS:,} cells, which is the limit. Keep fewer rows or columns.")


def _filled(rows: Iterable[Row], keep_gaps: bool) -> Iterator[Row]:
    """The rows that are not blank. In a single column, a gap between rows is an empty cell, and is kept."""
    first_blank = None
    for row in rows:
        if any(map(str.strip, row.cells)):
            if first_blank:
                yield from (Row(line, [""]) for line in range(first_blank, row.line))
                first_blank = None
            yield row
        elif keep_gaps:
            first_blank = first_blank or row.line


def _fitted(path: Path, row: Row, width: int, separator: str) -> tuple[str, ...]:
    cells = row.cells
    if len(cells) != width:
        # Where spaces separate the cells, there is no telling which one a short row lacks.
        if row.reach > width or separator == " ":
            raise InputError(
                f"{path}, line {row.line}: there are {row.reach} cells for {width} columns. Give each column "
                "a name and a cell, and put quotation marks around a cell that holds the separator."
            )
        cells = cells[:width]
    # Tuples, because the garbage collector would walk a million lists again and again.
    return tuple(map(unescape, cells) if "'" in "".join(cells) else cells)


def read_table(path: str | Path, expect: Sequence[str] = (), is_data: RowTest | None = None) -> Table:
    """Read CSV, TSV, space-separated text or a spreadsheet."""
    return next(read_chunks(Path(path), None, expect, is_data))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return escape(value)
    return "" if value is None or value != value else value


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write CSV, whole or not at all. Numbers keep every digit; None and NaN are blank."""
    with replacing(path) as file:
        csv.writer(file).writerows(map(_cell, row) for row in chain([header], rows))
