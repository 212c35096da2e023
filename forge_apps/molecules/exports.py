"""The tables that a molecular run leaves in its folder."""

from typing import Any

import numpy as np

from forge.runs.session import Session
from forge_apps.molecules.dataset import Dataset
from forge_apps.molecules.splits import PARTS
from forge_apps.molecules.study import Study


def write_predictions(session: Session, study: Study) -> None:
    data, rows, widths = study.task.dataset, study.test_rows, study.half_widths
    columns: list[tuple[str, Any]] = [] if data.lines is None else [("line", data.lines[rows])]
    columns.append(("smiles", np.array(data.names(rows), dtype=object)))
    columns += [
        (name, data.graphs.features[rows, at]) for at, name in enumerate(data.conditions, -len(data.conditions))
    ]
    for index, target in enumerate(data.targets):
        truth = data.values[rows, index]
        if target.classes:
            columns.append((target.name, np.select([truth == 0, truth == 1], target.classes, "")))
        else:
            columns.append((target.name, target.restore(truth)))
        columns += target.columns(study.predicted[:, index], None if widths is None else widths[:, index]).items()
    order = np.argsort(rows) if data.lines is not None else np.arange(len(rows))
    cells = zip(*(values[order].tolist() for _, values in columns), strict=True)
    session.write_table("test_predictions.csv", [name for name, _ in columns], cells)


def write_split(session: Session, data: Dataset, lines: np.ndarray) -> None:
    parts = np.full((len(data.splits), len(lines)), "", dtype=object)
    for fold, split in enumerate(data.splits):
        for name, rows in zip(PARTS, split, strict=True):
            parts[fold, rows] = name
    names = [f"fold_{fold + 1}" for fold in range(len(parts))] if data.cross_validated else ["split"]
    session.write_table("split.csv", ["line", "smiles", *names], zip(lines.tolist(), data.smiles, *parts, strict=True))
