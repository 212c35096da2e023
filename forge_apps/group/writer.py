"""Writing a square table, which may have tens of millions of cells."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from forge.files import replacing
from forge.tables import escape


def _as_csv(text: str) -> str:
    line = io.StringIO()
    csv.writer(line).writerow([escape(text)])
    return line.getvalue().removesuffix("\r\n")


def write_square(path: Path, labels: Sequence[str], texts: Sequence[str], cells: np.ndarray) -> None:
    """Write `texts[cell]` for each cell, with a row and a column of labels. Each text is quoted only once."""
    names, words = list(map(_as_csv, labels)), np.array(list(map(_as_csv, texts)), dtype=object)
    with replacing(path) as file:
        file.write(f"*,{','.join(names)}\r\n")
        for name, row in zip(names, cells, strict=True):
            file.write(f"{name},{','.join(words[row].tolist())}\r\n")
