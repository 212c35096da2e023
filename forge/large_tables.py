"""Writing tables of millions of cells, for which `write_table`'s work on each cell would take too long."""

import csv
import io
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import orjson

from forge.files import replacing
from forge.tables import escape

CELLS_AT_ONCE = 2**17
NEWLINE = csv.excel.lineterminator


def _quoted(text: str) -> str:
    line = io.StringIO()
    csv.writer(line).writerow([escape(text)])
    return line.getvalue().removesuffix(NEWLINE) if text else ""


def _cells(column: np.ndarray) -> Iterable[str]:
    if column.dtype.kind not in "iuf":
        return map(cache(_quoted), column.tolist())
    # The same shortest digits as `repr` gives, in a tenth of its time.
    listed = orjson.dumps(np.ascontiguousarray(column), option=orjson.OPT_SERIALIZE_NUMPY)
    return listed[1:-1].replace(b"null", b"").decode().split(",")


def write_columns(path: Path, header: Sequence[str], blocks: Iterable[Sequence[np.ndarray]]) -> None:
    """Write CSV from blocks of rows, each an array of numbers or text for every column. NaN and infinity are blank."""
    size = max(1, CELLS_AT_ONCE // len(header))
    with replacing(path) as file:
        file.write(",".join(map(_quoted, header)) + NEWLINE)
        for columns in blocks:
            for start in range(0, len(columns[0]), size):
                rows = zip(*(_cells(column[start : start + size]) for column in columns), strict=True)
                file.write(NEWLINE.join(map(",".join, rows)) + NEWLINE)


def write_square(path: Path, labels: Sequence[str], texts: Sequence[str], cells: np.ndarray) -> None:
    """Write `texts[cell]` for each cell, with a row and a column of labels. Each text is quoted only once."""
    names, words = list(map(_quoted, labels)), np.array(list(map(_quoted, texts)), dtype=object)
    with replacing(path) as file:
        file.write(f"*,{','.join(names)}{NEWLINE}")
        for name, row in zip(names, cells, strict=True):
            file.write(f"{name},{','.join(words[row].tolist())}{NEWLINE}")
