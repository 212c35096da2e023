"""Files of equations: one a line, or a column of a table."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from forge.errors import InputError
from forge.table_layout import Row, read_rows, text_lines
from forge.tables import MAX_CELLS, too_many_cells, unescape
from forge_apps.stoichiometry.equations import has_arrow
from forge_apps.stoichiometry.formulas import is_formula

MAX_LINES = 1_000_000
_LABEL = re.compile(r"\s*(?:([\w.-]+) ?:|\(?([0-9]+)[.)]|[-*•](?=\s+[\w(\[]))\s+")
_REMARK = re.compile(r"(?:\s[#!]|\s//|;).*")
_COMMENT = re.compile(r"\s*(?:[#!%]|//)")
_COMMA_BETWEEN_CELLS = re.compile(r"(?<![0-9]),|,(?![0-9]+ ?[A-Z(])|^[1-9][0-9]*,")
_LOCANTS = re.compile(r"\b[0-9NO]{1,2}'?(?:,[0-9NO]{1,2}'?){1,9}-(?=[^\W\d])")
_NAME_COLUMNS = ("id", "abbreviation", "name", "reaction", "label")


@dataclass(frozen=True)
class EquationLine:
    """`cells` is the whole row. In `equation`, a label and a remark are blanked, so that positions stay true."""

    line: int
    cells: list[str]
    equation: str
    label: str


def read_equations(path: Path) -> tuple[list[str], list[EquationLine]]:
    """A file's column names and its equations. There are none if no line has an arrow."""
    rows = _rows(path)
    width = max((row.reach for row in rows), default=0)
    arrowed_rows = (row for row in rows if has_arrow(" ".join(row.cells)))
    arrows = Counter(column for row in arrowed_rows for column, cell in enumerate(row.cells) if has_arrow(cell))
    sides = _side_columns(rows)
    if sides:
        start, names = sides[0] + 1, rows[sides[0]].cells
    elif arrows:
        column = max(arrows, key=lambda at: (arrows[at], sum(len("".join(row.cells[at : at + 1])) for row in rows)))
        start = next(at for at, row in enumerate(rows) if has_arrow("".join(row.cells[column : column + 1])))
        # Bad equations may come before the first good one. What is above those is the header, or a title.
        while start and _looks_chemical("".join(rows[start - 1].cells[column : column + 1])):
            start -= 1
        names = rows[start - 1].cells if start and rows[start - 1].reach > column else []
        names = names or ["equation" if at == column else str(at + 1) for at in range(width)]
    else:
        return [], []
    width = max(row.reach for row in [Row(0, names), *rows[start:]] if row.reach)
    names = [name.strip() for name in [*names, *[""] * width][:width]]
    folded = [name.casefold() for name in names]
    named_by = [folded.index(name) for name in _NAME_COLUMNS if name in folded]
    lines = []
    for row in rows[start:]:
        cells = [*row.cells, *[""] * width][:width]
        text = f"{cells[sides[1]]} -> {cells[sides[2]]}" if sides else cells[column]
        if (arrowed := "".join(filter(has_arrow, cells))) and not re.search(r"\w", arrowed):
            text = " ".join(cells)  # The arrow has a cell of its own.
        label = " ".join(cells[at].strip() for at in named_by if cells[at] is not text).strip()
        if found := _LABEL.match(text):
            text, label = " " * found.end() + text[found.end() :], found[1] or found[2] or label
        lines.append(EquationLine(row.line, cells, _REMARK.sub("", text).rstrip(), label))
    return names, lines


def _rows(path: Path) -> list[Row]:
    separator, found = read_rows(path)
    rows, width = [], 0
    for row in found:
        if row.reach:
            rows.append(row)
            if len(rows) > MAX_LINES:
                raise InputError(f"{path} has more than {MAX_LINES:,} lines, which is the limit. Split it.")
            if len(rows) * (width := max(width, len(row.cells))) > MAX_CELLS:
                raise too_many_cells(path)
    if _is_inside_equations(separator, rows, is_csv=path.suffix.lower() == ".csv"):
        lines = enumerate(map(str.strip, text_lines(path)), 1)
        rows = [Row(number, [re.sub(r'^"(.*)"$', r"\1", line)]) for number, line in lines if line]
    return [
        Row(row.line, list(map(unescape, row.cells))) if "'" in "".join(row.cells) else row
        for row in rows
        if row.reach and not (_COMMENT.match(row.cells[0]) and not (row.cells[0] == "#" and row.reach > 1))
    ]


def _is_inside_equations(separator: str, rows: Sequence[Row], is_csv: bool) -> bool:
    """Spaces part no columns here. Nor do the commas of 0,5 O2 and 1,3-BPG, or a text file's ; before a rate."""
    lines = (separator.join(row.cells) for row in rows if not row.is_comment)
    if separator == ";":
        return not is_csv and has_arrow(next(lines, "").partition(";")[0])
    if separator == ",":
        return not any(_COMMA_BETWEEN_CELLS.search(_LOCANTS.sub("", line)) for line in lines)
    return separator == " "


def _side_columns(rows: Sequence[Row]) -> tuple[int, int, int] | None:
    """The header's row, and its columns of reactants and of products, in a table that has no arrows."""
    for at, row in enumerate(rows[:10]):
        names = [cell.strip().casefold() for cell in row.cells]
        if "reactants" in names and "products" in names:
            return at, names.index("reactants"), names.index("products")
    return None


def _looks_chemical(cell: str) -> bool:
    return bool(re.search(r"[+<>]| - ", cell)) or is_formula(cell.strip())
