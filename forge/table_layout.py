"""From a file to rows of text cells, and from its first rows to its header."""

import csv
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import NamedTuple

from forge.errors import InputError

SEPARATORS = ("\t", ";", ",", " ")
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
SAMPLE_ROWS = 200
MAX_LINE, MAX_COLUMNS = 2**22, 100_000
MISSING = frozenset({"", "na", "n/a", "nan", "#n/a", "null"})
NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+−]?\d+)?", re.ASCII)
_SPACED_CELL = re.compile(r'"([^"]*)"(?!\S)|(\S+)')


class _BadRow(Exception):
    """Its message lacks only the file's name."""


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def reach(self) -> int:
        """The number of cells, not counting empty ones at the end."""
        return next((index for index in range(len(self.cells), 0, -1) if self.cells[index - 1].strip()), 0)

    @property
    def is_comment(self) -> bool:
        return bool(self.cells) and self.cells[0].lstrip().startswith("#")


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    if separator == " ":
        for number, line in enumerate(lines, 1):
            yield Row(number, [quoted or bare for quoted, bare in _SPACED_CELL.findall(line)])
        return
    # A file of one column may still quote its cells. No text file holds the unit separator.
    reader = csv.reader(lines, delimiter=separator or "\x1f", skipinitialspace=True, strict=strict)
    line_number = 1
    try:
        for cells in reader:
            yield Row(line_number, cells)
            line_number = reader.line_num + 1
    except csv.Error as error:
        cause = f"a cell has more than {csv.field_size_limit():,} characters" if "limit" in str(error) else error
        raise _BadRow(f"line {line_number}: {cause}. Check the quotation marks there.") from None


def _usual(counts: Iterable[int]) -> tuple[int, int]:
    """The commonest count, the larger where two tie, and how often it occurs."""
    return max(Counter(counts).items(), key=lambda item: item[::-1], default=(0, 0))


def _find_separator(sample: Sequence[str]) -> str:
    """The one that gives most lines the same number of cells, or "" for a single column."""
    best, best_lines = "", 0
    for separator in SEPARATORS:
        try:
            rows = [row for row in _split(sample, separator) if row.reach and not row.is_comment]
        except _BadRow:
            continue  # Under the wrong separator, a wide row is one cell that is too long.
        width, lines = _usual(len(row.cells) for row in rows)
        if separator == " ":
            # Text in any file has spaces. They count only if most lines agree, and then only where
            # nothing else does, or where the cells are numbers whose commas are decimal.
            if 2 * lines <= len(rows):
                continue
            if best and not all(NUMBER.fullmatch(cell) for cell in rows[-1].cells):
                continue
        if width > 1 and lines > best_lines:
            best, best_lines = separator, lines
    return best


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8, or as .xlsx.") from None
    except _BadRow as error:
        raise InputError(f"{path}: {error}") from None


def text_lines(path: Path) -> Iterator[str]:
    """With their endings. The fences around a table that was copied from Markdown become blank lines."""
    with _naming(path), path.open(encoding="utf-8-sig", newline="") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
            if "\0" in line:
                raise UnicodeError
            if len(line) > MAX_LINE:
                raise _BadRow(f"line {number} has more than {MAX_LINE:,} characters. Write one row a line.")
            yield "\n" if line.startswith("```") else line


def _text_rows(path: Path) -> tuple[str, Iterator[Row]]:
    lines, skipped, sample = text_lines(path), 0, list[str]()
    # Comments may be many, and their quotation marks need not pair up. Only the last can be a header.
    for line in lines:
        sample.append(line)
        if line.strip() and not line.lstrip().startswith("#"):
            break
        skipped += len(sample) - 1
        sample = [line if re.match("#[,;\t]", line) else line.replace('"', "")]
    room = MAX_LINE
    for line in islice(lines, SAMPLE_ROWS):
        sample.append(line)
        if (room := room - len(line)) < 0:
            break
    if hint := re.fullmatch(r"sep=([^\w\r\n\"])\s*", sample[0] if sample else ""):
        sample[0] = "\n"
    separator = hint[1] if hint else _find_separator(sample)
    return separator, _split(chain(repeat("\n", skipped), sample, lines), separator, strict=True)


def _sheet_rows(path: Path) -> tuple[str, Iterator[Row]]:
    import subprocess

    from forge import sheet_worker

    path.open("rb").close()  # A missing file gets the usual message.
    done = subprocess.run([sys.executable, "-P", sheet_worker.__file__, path], capture_output=True)
    if done.returncode == sheet_worker.REFUSED:
        raise _BadRow(done.stderr.decode(errors="replace").splitlines()[-1])
    if done.returncode:
        raise _BadRow(
            f"it is damaged, or reading it would take more than {sheet_worker.MAX_MEMORY // 2**30} GB of memory or "
            f"{sheet_worker.MAX_SECONDS} s. Delete stray cells far from the table, or save it as CSV."
        )
    lines = done.stdout.splitlines()
    return "\t" if lines and len(json.loads(lines[0])[1]) > 1 else "", (Row(*json.loads(line)) for line in lines)


def read_rows(path: Path) -> tuple[str, Iterator[Row]]:
    """A file's separator, and its rows as they are needed."""
    with _naming(path):
        separator, rows = (_sheet_rows if path.suffix.lower() in SPREADSHEETS else _text_rows)(path)

    def checked() -> Iterator[Row]:
        with _naming(path):
            for row in rows:
                if len(row.cells) > MAX_COLUMNS:
                    raise _BadRow(f"line {row.line} has more than {MAX_COLUMNS:,} columns. Write one row a line.")
                yield row

    return separator, checked()


def _is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell.strip()) is not None


def _is_data(row: Row, below: Sequence[Row]) -> bool | None:
    """Whether a row has numbers where the rows below do. None if those have no column of numbers."""
    verdicts = []
    for column, cell in enumerate(row.cells):
        others = [other.cells[column] for other in below or [row] if column < len(other.cells)]
        filled = [other for other in others if other.strip().casefold() not in MISSING]
        if 2 * sum(map(_is_number, filled)) > len(filled) and cell.strip().casefold() not in MISSING:
            verdicts.append(_is_number(cell))
    return all(verdicts) if verdicts else None


def find_header(path: Path, rows: Sequence[Row], separator: str) -> tuple[list[str] | None, int]:
    """From a table's first rows: the column names, if there are any, and where the data starts."""
    # A first column may be named "#".
    candidates = [
        index
        for index, row in enumerate(rows)
        if row.reach and (not row.is_comment or (row.cells[0] == "#" and separator != " " and row.reach > 1))
    ]
    if not candidates:
        raise InputError(f"{path} has no rows. Check that it is the right file.")
    width, _ = _usual(rows[index].reach for index in candidates)
    start = next(index for index in candidates if rows[index].reach >= width)
    if width == 1 and start + 1 < len(rows) and rows[start].reach < rows[start + 1].reach:
        start += 1  # A title, over a table whose later columns are mostly blank.
    first = rows[start]
    is_data = _is_data(first, rows[start + 1 :])
    while is_data and start and not rows[start - 1].is_comment and _is_data(rows[start - 1], rows[start:]):
        start -= 1  # Not a title, but data that is short of cells.
    if is_data is not False and start:
        above = rows[start - 1]
        if above.is_comment or not above.reach:
            # NumPy writes its header as a comment.
            names = next(_split([separator.join(above.cells).lstrip("# ")], separator), Row(0, []))
            if is_data and names.reach == first.reach > 1 and _is_data(names, rows[start:]) is False:
                return names.cells, start
        elif is_data and above.reach > 1 and len(above.cells) >= first.reach:
            return above.cells, start  # Its last columns are there, but have no names.
        elif above.reach > 1 or (is_data and " " not in above.cells[0].strip()):
            raise InputError(
                f"{path}, line {above.line}: the header names {above.reach} of the {first.reach} columns that "
                f"line {first.line} holds. Name every column, or start the line with # if it is a title. "
                "If the numbers have decimal commas, separate the columns with semicolons."
            )
    return (None, start) if is_data else (first.cells, start + 1)
