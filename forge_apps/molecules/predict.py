"""Applying a model to a table of any length."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from multiprocessing import current_process
from typing import Any

import numpy as np
import torch

from forge.errors import InputError
from forge.progress import progress_bar
from forge.tables import Table, read_chunks, write_table
from forge.words import counted, first_few
from forge_apps.molecules.columns import holds_smiles, read_conditions
from forge_apps.molecules.features import Featurised, featurise
from forge_apps.molecules.model import PropertyModel
from forge_apps.molecules.settings import MoleculePredictSettings

ROWS_AT_ONCE = 2000
LINES_NAMED = 10
# Workers take half a second to start. More than four would only wait for the model.
CHUNKS_WITHOUT_WORKERS = 3
MOST_WORKERS = 4


def _featurised(tables: Iterator[Table], column: str, descriptors: bool) -> Iterator[tuple[Table, Featurised]]:
    """RDKit holds Python's lock and takes most of the time, so other processes read ahead in a long file."""
    ahead, threads = list(islice(tables, CHUNKS_WITHOUT_WORKERS + 1)), torch.get_num_threads()
    if len(ahead) <= CHUNKS_WITHOUT_WORKERS or threads == 1 or current_process().daemon:
        yield from ((table, featurise(table.text(column), descriptors)) for table in chain(ahead, tables))
        return
    # Unlike the standard library's pool, this one does not run the caller's script again in each worker.
    from loky import ProcessPoolExecutor

    workers = min(threads, MOST_WORKERS)
    torch.set_num_threads(max(1, threads - workers))
    try:
        with ProcessPoolExecutor(workers, env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}) as pool:
            jobs = ((table, pool.submit(featurise, table.text(column), descriptors)) for table in chain(ahead, tables))
            pending = deque(islice(jobs, 2 * workers))
            while pending:
                table, job = pending.popleft()
                pending.extend(islice(jobs, 1))
                yield table, job.result()
    finally:
        torch.set_num_threads(threads)


def _usual_column(table: Table, model: PropertyModel) -> str:
    """The only column; or the one called smiles; or the one with the name that training had."""
    if len(table.names) == 1:
        return "1"
    trained = getattr(model.settings, "smiles", "smiles")
    renamed = table.find("smiles") is None and not trained.isdigit() and table.find(trained) is not None
    return trained if renamed else "smiles"


def predict_file(model: PropertyModel, settings: MoleculePredictSettings) -> list[str]:
    """Copy every row, in order, and add the predictions and their flag."""
    chunks = read_chunks(settings.input, ROWS_AT_ONCE, [settings.smiles or "smiles", *model.conditions], holds_smiles)
    first = next(chunks)
    column = settings.smiles or _usual_column(first, model)
    for needed in (column, *model.conditions):
        first.index(needed)
    added = list(model.predict([], dict.fromkeys(model.conditions, 0)))
    if clash := [name for name in added if name in first.names]:
        raise InputError(f"{settings.input} has a column {clash[0]!r} already, and predict adds one. Rename it.")
    total = flagged = unread = 0
    first_unread: list[int] = []

    def rows() -> Iterator[list[Any]]:
        nonlocal total, flagged, unread
        with progress_bar("predicting", None) as show:
            for table, read in _featurised(chain([first], chunks), column, model.settings.descriptors):
                columns = model.apply(read, *read_conditions(table, model.conditions))
                blank = np.flatnonzero(np.isnan(columns[added[0]]))
                first_unread.extend(table.lines[row] for row in blank[: LINES_NAMED + 1 - len(first_unread)])
                total, unread = total + len(table.rows), unread + len(blank)
                flagged += int(np.count_nonzero(columns["flag"]))
                show(total, "")
                results = zip(table.rows, *(values.tolist() for values in columns.values()), strict=True)
                yield from ([*cells, *result] for cells, *result in results)

    write_table(settings.output, [*first.names, *added], rows())
    lines = [f"Wrote {counted(total, 'row')} to {settings.output}, {flagged:,} with a flag."]
    if unread:
        places = first_few(first_unread, LINES_NAMED)
        lines.append(f"No prediction for {counted(unread, 'row')} that could not be read: line {places}.")
    return lines
