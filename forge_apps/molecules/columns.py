"""Finding and reading the columns of a chemist's table. A bad cell is named, and ends nothing."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from forge.errors import InputError
from forge.table_layout import MISSING, NUMBER
from forge.tables import Table
from forge.words import first_few
from forge_apps.molecules.features import parse
from forge_apps.molecules.targets import Target

# A condition must fit in float32.
LARGEST = 1e38
_UNDETERMINED = re.compile(
    r"n\.?[dt]\.?|n/[dt]|n\.a\.?|[-–—?]+|unknown|inconclusive|unspecified|not (determined|tested)"
)
_NEGATIVE = re.compile(r"no|n|false|f|neg|negative|inactive|insoluble|low|(non|not)\b.*|non.+|.*-")
Faults = dict[int, str]


def holds_smiles(cells: list[str]) -> bool:
    """Whether a table's first row is data. A lone cell is a header only if it is words, and no molecule."""
    if len(cells) == 1 and not cells[0].replace(" ", "").replace("_", "").isalpha():
        return True
    for cell in cells:
        # Beside other columns, a single letter such as N is likelier to be a name.
        if len(cell) > 1 or len(cells) == 1:
            with suppress(InputError):
                return bool(parse(cell))
    return False


def named_columns(table: Table, words: Sequence[str]) -> list[str]:
    """The columns that `words` name. A list of settings is cut at commas, so a name with one is put together."""
    found, start = [], 0
    while start < len(words):
        ends = range(min(len(words), start + 8), start + 1, -1)
        end = next((end for end in ends if table.find(",".join(words[start:end])) is not None), start + 1)
        found.append(",".join(words[start:end]))
        table.index(found[-1])
        start = end
    return found


def _is_number(text: str) -> bool:
    return bool(NUMBER.fullmatch(text)) and abs(float(text.replace(",", ".").replace("−", "-"))) < LARGEST


def read_numbers(table: Table, columns: Sequence[str]) -> tuple[np.ndarray, list[Faults]]:
    """[rows, columns] with NaN for a cell that is blank or no number, and each column's faults of the second kind."""
    cleaned, faults = [], []
    for column in columns:
        texts, name = table.text(column), table.names[table.index(column)]
        good = list(map(_is_number, texts))
        cleaned.append([text if fine else "" for text, fine in zip(texts, good, strict=True)])
        bad = (row for row, text in enumerate(texts) if not good[row] and text.casefold() not in MISSING)
        faults.append({row: f"{name} is {texts[row][:40]!r}, which is not a number" for row in bad})
    if not columns:
        return np.zeros((len(table.rows), 0)), faults
    names = [table.names[table.index(column)] for column in columns]
    numbers = replace(table, names=names, rows=list(zip(*cleaned, strict=True))).numbers(names, allow_missing=True)
    return numbers, faults


def read_conditions(table: Table, columns: Sequence[str]) -> tuple[np.ndarray, Faults]:
    """[rows, columns], and why a row has no use."""
    values, faults = read_numbers(table, columns)
    reasons = {}
    for row, column in np.argwhere(np.isnan(values)).tolist():
        reasons[row] = faults[column].get(row, f"{table.names[table.index(columns[column])]} is blank")
    return values, reasons


def _two_labels(table: Table, column: str) -> tuple[tuple[str, ...], np.ndarray, Faults]:
    """The classes of a column of words. The second is the one that is not a denial, or else the rarer."""
    texts, name = table.text(column), table.names[table.index(column)]
    folded = np.array([text.casefold()[:200] for text in texts])
    counts = Counter(word for word in folded.tolist() if word not in MISSING and not _UNDETERMINED.fullmatch(word))
    commonest = counts.most_common(2)
    # A stray label, such as a slip of the keys, is a bad row. A third class is not.
    if len(counts) < 2 or counts.total() - commonest[0][1] - commonest[1][1] > max(1, 0.01 * counts.total()):
        found = first_few((repr(word[:20]) for word, _ in counts.most_common()), 3)
        raise InputError(
            f"{table.path}, column {name!r} holds neither numbers nor two classes, but {found or 'no values'}. "
            "Give --target a column of plain numbers, or of two labels."
        )
    labels = sorted((word for word, _ in commonest), key=lambda word: not _NEGATIVE.fullmatch(word))
    values = np.select([folded == label for label in labels], [0.0, 1.0], np.nan)
    bad = (row for row in np.flatnonzero(np.isnan(values)).tolist() if folded[row] not in MISSING)
    faults = {row: f"{name} is {texts[row][:40]!r}, which is neither class" for row in bad}
    return tuple(texts[int(np.argmax(folded == label))] for label in labels), values, faults


def read_targets(table: Table, columns: Sequence[str], log: bool) -> tuple[list[Target], np.ndarray, list[Faults]]:
    """Each column as numbers or as two classes; the values [rows, targets] on the models' scale; their faults."""
    values, faults = read_numbers(table, columns)
    targets = []
    for index, column in enumerate(columns):
        name, numbers = table.names[table.index(column)], values[:, index]
        distinct = np.unique(numbers[~np.isnan(numbers)])
        if len(distinct) < 2 or (len(distinct) < 4 and np.isfinite(numbers).sum() < len(faults[index])):
            classes, values[:, index], faults[index] = _two_labels(table, column)
            targets.append(Target(name, classes=classes))
        elif len(distinct) == 2 and np.isin(distinct, (-1, 0, 1, 2)).all():
            values[:, index] = (numbers - distinct[0]) / np.ptp(distinct)
            targets.append(Target(name, classes=tuple(f"{label:g}" for label in distinct)))
        else:
            if log:
                for row in np.flatnonzero(numbers <= 0).tolist():
                    faults[index][row] = f"{name} is {numbers[row]:g}, which has no logarithm"
                values[:, index] = np.log10(np.where(numbers > 0, numbers, np.nan))
            targets.append(Target(name, log=log))
    return targets, values, faults
