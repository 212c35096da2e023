"""From a chemist's table to a data set."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator

from forge.bins import binned
from forge.errors import InputError
from forge.progress import progress_bar
from forge.tables import Table
from forge_apps.molecules.columns import Faults, named_columns, read_conditions, read_targets
from forge_apps.molecules.dataset import Dataset, Problem, Split
from forge_apps.molecules.features import GraphBuilder, parse
from forge_apps.molecules.graphs import Graphs
from forge_apps.molecules.settings import MoleculeSettings
from forge_apps.molecules.splits import PART_NAMES, PARTS, drawn_splits, given_split

FEWEST_MOLECULES = 20
FEWEST_TO_TRAIN = 5
MOST_COLUMNS = 200
FINGERPRINT_BITS = 1024


class _Molecules(NamedTuple):
    """Of the rows that can be used. Rows of one `group` must not be split up."""

    rows: np.ndarray
    smiles: np.ndarray
    groups: np.ndarray
    graphs: Graphs
    fingerprints: np.ndarray


def _scaffold(molecule: Chem.Mol) -> str:
    """Bemis and Murcko's: the rings and what links them, which is nothing for a molecule with no ring."""
    core = Chem.MurckoDecompose(molecule)
    core.UpdatePropertyCache(strict=False)
    return Chem.MolToSmiles(core, isomericSmiles=False)


def _read_molecules(texts: Sequence[str], unusable: Faults, settings: MoleculeSettings) -> _Molecules:
    """Adds the rows whose SMILES cannot be read to `unusable`."""
    builder = GraphBuilder(settings.descriptors)
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=FINGERPRINT_BITS)
    rows: list[int] = []
    smiles, groups = [], []
    numbers: dict[str, int] = {}
    fingerprints = np.zeros((len(texts), FINGERPRINT_BITS), np.uint8)
    with progress_bar("reading molecules", len(texts)) as show:
        for row, text in enumerate(texts):
            show(row, "")
            try:
                molecule = parse(text)
            except InputError as error:
                unusable[row] = str(error)
            if row in unusable:
                continue
            builder.add(molecule)
            fingerprints[len(rows)] = morgan.GetCountFingerprintAsNumPy(molecule).clip(max=255)
            rows.append(row)
            smiles.append(key := Chem.MolToSmiles(molecule))
            if settings.split == "scaffold":
                key = _scaffold(molecule)
            elif any(mark in key for mark in "[/\\"):
                Chem.RemoveStereochemistry(flat := Chem.Mol(molecule))
                key = Chem.MolToSmiles(Chem.RemoveHs(flat) if "[H]" in key else flat)
            groups.append(numbers.setdefault(key, len(numbers)))
    if (count := len(set(smiles))) < FEWEST_MOLECULES:
        example = f" The first that cannot be used: {unusable[min(unusable)]}." if unusable else ""
        raise InputError(
            f"{count} different molecules have a SMILES and a value that can be used, and at least "
            f"{FEWEST_MOLECULES} are needed.{example} Check --smiles and --target"
        )
    names = np.array(smiles, dtype=object)
    return _Molecules(np.array(rows), names, np.array(groups), builder.graphs(), fingerprints[: len(rows)])


def _conflicts(smiles: np.ndarray, conditions: np.ndarray, values: np.ndarray) -> Iterator[list[int]]:
    """Rows of one molecule under the same conditions, whose values differ."""
    copies = binned(lambda row: (smiles[row], conditions[row].tobytes()), range(len(smiles)))
    for rows in copies.values():
        if len(rows) > 1 and (np.fmax.reduce(values[rows]) > np.fmin.reduce(values[rows])).any():
            yield rows


def _check_enough(dataset: Dataset) -> None:
    for split in dataset.splits:
        for target, count in zip(dataset.targets, np.isfinite(dataset.values[split.train]).sum(0), strict=True):
            if count < FEWEST_TO_TRAIN:
                raise InputError(
                    f"only {count} training rows have a value of {target.name!r}, and at least {FEWEST_TO_TRAIN} "
                    "are needed. Leave that target out, or use another --split"
                )


def _roles(table: Table, settings: MoleculeSettings) -> tuple[list[str], list[str]]:
    """The columns of the targets and of the conditions."""
    if max(len(settings.target), len(settings.features)) > MOST_COLUMNS:
        raise InputError(f"--target and --features may each name at most {MOST_COLUMNS} columns.")
    targets, conditions = named_columns(table, settings.target), named_columns(table, settings.features)
    columns = [settings.smiles, *targets, *conditions, *([settings.split] if settings.split_is_given else [])]
    places = [table.index(column) for column in columns]
    if twice := [table.names[place] for place in places if places.count(place) > 1]:
        raise InputError(
            f"{table.path}: column {twice[0]!r} is named twice among --smiles, --target, --features and --split. "
            "Give each column one part."
        )
    return targets, conditions


def read_dataset(table: Table, settings: MoleculeSettings) -> Dataset:
    """Every row is either used or listed in the data set's `problems`."""
    target_columns, condition_columns = _roles(table, settings)
    targets, values, bad_values = read_targets(table, target_columns, settings.log_target)
    conditions, unusable = read_conditions(table, condition_columns)
    notes = [(row, message, False) for faults in bad_values for row, message in faults.items()]
    for row in np.flatnonzero(np.isnan(values).all(1)).tolist():
        unusable[row] = next((faults[row] for faults in bad_values if row in faults), "it has no value")
    labels = table.text(settings.split) if settings.split_is_given else []
    parts = np.array([PART_NAMES.get(label.casefold(), -1) for label in labels])
    for row in np.flatnonzero(parts < 0).tolist():
        unusable[row] = f"its split is {labels[row][:40]!r}, and not train, validation or test"
    texts = table.text(settings.smiles)
    try:
        rows, smiles, groups, graphs, fingerprints = _read_molecules(texts, unusable, settings)
        splits: list[Split]
        if settings.split_is_given:
            split, latest = given_split(parts[rows], groups, settings.split_seed or 0)
            for index in np.flatnonzero(latest != parts[rows]):
                unusable[rows[index]] = f"the molecule, or a stereoisomer, is also in the {PARTS[latest[index]]} set"
            splits = [split]
        else:
            what = "scaffolds" if settings.split == "scaffold" else "molecules"
            splits = drawn_splits(groups, 1 if settings.single_fit else settings.folds, settings.split_seed or 0, what)
        lines, conditions, values = np.array(table.lines)[rows], conditions[rows], values[rows]
        for copies in _conflicts(smiles, conditions, values):
            places = ", ".join(map(str, lines[copies[:10]]))
            notes += [(rows[index], f"lines {places} give this molecule different values", False) for index in copies]
        notes = [note for note in notes if note[0] not in unusable] + [(*item, True) for item in unusable.items()]
        dataset = Dataset(
            smiles,
            replace(graphs, features=np.hstack([graphs.features, conditions])),
            values,
            targets,
            splits,
            [table.names[table.index(column)] for column in condition_columns],
            lines,
            fingerprints,
            sorted(Problem(table.lines[row], texts[row], message, left_out) for row, message, left_out in notes),
        )
        _check_enough(dataset)
    except InputError as error:
        raise InputError(f"{table.path}: {error}.") from None
    return dataset
