"""Choosing, for each target, whether it is a sum over atoms or a mean."""

import numpy as np

from forge_apps.molecules.dataset import Dataset, Split
from forge_apps.molecules.environments import count_codes, environments
from forge_apps.molecules.ridge import ridge
from forge_apps.molecules.settings import Pooling

MOST_ROWS = 20_000


def choose_summed(dataset: Dataset, split: Split, pooling: Pooling | None) -> np.ndarray:
    """Unless `pooling` says: whichever fits the validation rows better, of a linear model of how many atoms
    there are of each kind, and one of their shares. It costs milliseconds, so each fold can choose afresh."""
    if pooling:
        return np.full(len(dataset.targets), pooling == "sum")
    train, validation = split.train[:MOST_ROWS], split.validation[:MOST_ROWS]
    rows = np.r_[train, validation]
    kinds, _, owner = environments(dataset.graphs, rows)
    counts, summed = count_codes(kinds, owner, np.unique(kinds)), []
    designs = counts, (counts / np.bincount(owner)[:, None]).tocsr()
    for values in dataset.values[rows].T:
        errors = []
        for design in designs if np.isfinite(values[: len(train)]).any() else ():
            weights, intercept = ridge(design[: len(train)], values[: len(train)])
            errors.append(np.nansum(np.abs(design @ weights + intercept - values)[len(train) :]))
        summed.append(not errors or errors[0] <= errors[1])
    return np.array(summed)
