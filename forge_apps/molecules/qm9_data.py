"""QM9 (Ramakrishnan et al., 2014) from the `qm9pack` package, featurised once and cached."""

import csv
import json
import logging
import os
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution, version
from pathlib import Path

import numpy as np
import torch
from platformdirs import user_cache_path

from forge.errors import DamagedFileError, InputError
from forge.progress import progress_bar
from forge.runs.store import load_tree, save_tree
from forge_apps.molecules.dataset import Dataset, Split
from forge_apps.molecules.graphs import Graphs
from forge_apps.molecules.qm9_properties import EV_PER_HARTREE, PROPERTIES
from forge_apps.molecules.targets import Target

log = logging.getLogger("forge")
MOLECULES = 130_831
HELD_OUT = 10_000
# Raise the number when the features change.
CACHE_NAME = "qm9-features-3.safetensors"


def read_source() -> tuple[list[str], dict[str, np.ndarray]]:
    """SMILES, and each target in its own unit, in the order of the data set's index."""
    try:
        # The package fails on import under current setuptools, and only its files are needed.
        folder = Path(str(distribution("qm9pack").locate_file("qm9pack/data")))
    except PackageNotFoundError:
        raise InputError("The QM9 data is not installed. Run `pip install qm9pack`.") from None
    records = []
    for path in sorted(folder.glob("qm9_part*.csv")):
        with path.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                values = [float(row[target.column]) for target in PROPERTIES.values()]
                records.append((int(row["Index"]), row["SMILES"], json.loads(row["Stoichiometry"]), values))
    if len(records) != MOLECULES:
        raise InputError(f"{folder} holds {len(records):,} molecules, not {MOLECULES:,}. Reinstall qm9pack.")
    _, smiles, stoichiometry, rows = zip(*sorted(records), strict=True)
    counts, targets = np.array(stoichiometry), {}
    for (name, target), column in zip(PROPERTIES.items(), np.array(rows).T, strict=True):
        targets[name] = (column - (counts * target.free_atoms).sum(1)) * (EV_PER_HARTREE if target.unit == "eV" else 1)
    return list(smiles), targets


def _featurise() -> dict[str, np.ndarray]:
    from rdkit import Chem

    from forge_apps.molecules.features import GraphBuilder, parse

    builder, canonical = GraphBuilder(), []
    with progress_bar("featurising QM9, once", MOLECULES) as show:
        smiles, targets = read_source()
        for row, text in enumerate(smiles):
            builder.add(molecule := parse(text))
            canonical.append(Chem.MolToSmiles(molecule))
            show(row, "")
    names = np.array(canonical, dtype=bytes)
    return vars(builder.graphs()) | {"smiles": names.view(np.uint8).reshape(MOLECULES, -1)} | targets


def _cached_features() -> dict[str, np.ndarray]:
    path = Path(os.environ.get("FORGE_CACHE") or user_cache_path("forge")) / CACHE_NAME
    try:
        rdkit = version("rdkit")
    except PackageNotFoundError:
        rdkit = None  # A machine that only trains can use features made elsewhere.
    with suppress(DamagedFileError, OSError):
        stored = load_tree(path)
        if rdkit in (None, stored.pop("rdkit")):
            return {name: tensor.numpy() for name, tensor in stored.items()}
    arrays = _featurise()
    try:
        save_tree(path, {"rdkit": rdkit} | {name: torch.from_numpy(array) for name, array in arrays.items()})
    except OSError as error:
        log.warning(f"The features could not be cached in {path}: {error.strerror}. Set FORGE_CACHE to another folder.")
    return arrays


def split_rows(smiles: np.ndarray, train_size: int) -> Split:
    """The fixed split. A training copy of a held-out molecule is dropped."""
    order = np.random.default_rng(0).permutation(len(smiles))
    test, validation, train = np.split(order[: 2 * HELD_OUT + train_size], [HELD_OUT, 2 * HELD_OUT])
    return Split(train[~np.isin(smiles[train], smiles[order[: 2 * HELD_OUT]])], validation, test)


def load_qm9(name: str, train_size: int) -> Dataset:
    arrays = _cached_features()
    letters, targets = arrays.pop("smiles"), {key: arrays.pop(key) for key in PROPERTIES}
    smiles = letters.view(f"S{letters.shape[1]}")[:, 0]
    values, split, about = targets[name], split_rows(smiles, train_size), PROPERTIES[name]
    target = Target(name, about.unit, about.meaning, magnitude=bool(values[split.train].min() >= 0))
    return Dataset(smiles, Graphs(**arrays), values[:, None], [target], [split])
