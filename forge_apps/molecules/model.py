"""A trained network, applied to SMILES."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from rdkit import Chem

from forge.errors import InputError
from forge.progress import progress_bar
from forge.tables import read_chunks, write_table
from forge_apps.molecules.features import GraphBuilder, parse
from forge_apps.molecules.graphs import ATOM_COLUMNS, Graphs
from forge_apps.molecules.network import MoleculeNetwork
from forge_apps.molecules.settings import MoleculePredictSettings

ROWS_AT_ONCE = 5000


@dataclass(frozen=True)
class PropertyModel:
    network: MoleculeNetwork
    target: str

    def predict(self, smiles: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """A value for each SMILES, NaN where it cannot be read, and a reason or caution, or ""."""
        builder, readable, flags = GraphBuilder(), [], []
        for row, text in enumerate(smiles):
            try:
                canonical, molecule = parse(text)
            except InputError as error:
                flags.append([str(error)])
                continue
            builder.add(molecule)
            readable.append(row)
            flags.append(_unusual(canonical, molecule))
        values = np.full(len(smiles), np.nan)
        if readable:
            graphs = builder.graphs()
            values[readable] = self.network.predict(graphs, np.arange(len(graphs)))
            for caution, applies in self._unlike_training(graphs):
                for index in np.flatnonzero(applies):
                    flags[readable[index]].append(caution)
        return values, ["; ".join(reasons) for reasons in flags]

    def _unlike_training(self, graphs: Graphs) -> Iterator[tuple[str, np.ndarray]]:
        network = self.network
        unseen = ~network.seen.cpu().numpy()[graphs.atoms + network.atom_codes.offsets.cpu().numpy()]
        by_molecule = np.logical_or.reduceat(unseen, graphs.atom_starts[:-1])
        new_element = by_molecule[:, list(ATOM_COLUMNS).index("element")]
        yield "an element that was not in training", new_element
        yield "an atom whose charge, bonds or rings were not in training", by_molecule.any(1) & ~new_element
        yield "larger than any training molecule", np.diff(graphs.atom_starts) > int(network.largest)


def _unusual(canonical: str, molecule: Chem.Mol) -> list[str]:
    cautions = ["several fragments"] if "." in canonical else []
    # Only an atom in brackets can be charged or a radical.
    if "[" in canonical:
        if Chem.GetFormalCharge(molecule):
            cautions.append("an ion")
        if any(atom.GetNumRadicalElectrons() for atom in molecule.GetAtoms()):
            cautions.append("a radical")
    return cautions


def _holds_smiles(cells: list[str]) -> bool:
    """Whether a table's first row is data. A lone cell is a header only if it is words, and no molecule."""
    if len(cells) == 1 and not cells[0].replace(" ", "").replace("_", "").isalpha():
        return True
    for cell in cells:
        # Beside other columns, a single letter such as N is likelier to be a name.
        if len(cell) > 1 or len(cells) == 1:
            with suppress(InputError):
                return bool(parse(cell))
    return False


def predict_file(model: PropertyModel, settings: MoleculePredictSettings) -> list[str]:
    """Copy every row, in order, and add the prediction and its flag."""
    wanted = settings.smiles or "smiles"
    chunks = read_chunks(settings.input, ROWS_AT_ONCE, [wanted], _holds_smiles)
    first = next(chunks)
    column = "1" if settings.smiles is None and len(first.names) == 1 else wanted
    first.index(column)
    added = [f"{model.target}_predicted", "flag"]
    if clash := [name for name in added if name in first.names]:
        raise InputError(f"{settings.input} has a column {clash[0]!r} already, and predict adds one. Rename it.")
    total = flagged = 0
    unread: list[int] = []

    def rows() -> Iterator[list[Any]]:
        nonlocal total, flagged
        with progress_bar("predicting", None) as show:
            for table in chain([first], chunks):
                values, flags = model.predict(table.text(column))
                unread.extend(table.lines[row] for row in np.flatnonzero(np.isnan(values)))
                total, flagged = total + len(flags), flagged + sum(map(bool, flags))
                show(total, "")
                yield from (
                    [*cells, *result] for cells, *result in zip(table.rows, values.tolist(), flags, strict=True)
                )

    write_table(settings.output, [*first.names, *added], rows())
    lines = [f"Wrote {total:,} rows to {settings.output}; {flagged:,} have a flag."]
    if unread:
        places = ", ".join(map(str, unread[:10])) + (", ..." if len(unread) > 10 else "")
        lines.append(f"{len(unread):,} could not be read, and have no prediction: line {places}.")
    return lines
