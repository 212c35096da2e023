"""Splitting a user's rows so that no molecule, nor a stereoisomer of it, is on both sides."""

import numpy as np

from forge.errors import InputError
from forge_apps.molecules.dataset import Split

PARTS = ("train", "validation", "test")
PART_NAMES = {
    "train": 0,
    "training": 0,
    "val": 1,
    "valid": 1,
    "validation": 1,
    "dev": 1,
    "test": 2,
    "testing": 2,
}


def _deal(groups: np.ndarray, shares: list[float], rng: np.random.Generator) -> np.ndarray:
    """Each row's part. Whole groups go, in random order, to the part that is furthest from its share.

    Groups too big for the smallest part go first, so that the small ones can even things out.
    """
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = rng.permutation(len(sizes))
    big = sizes > min(shares) * len(groups) / 2
    order = order[np.argsort(-(sizes * big)[order], kind="stable")]
    parts, filled = np.zeros(len(sizes), int), [0] * len(shares)
    for done, (group, size) in enumerate(zip(order.tolist(), sizes[order].tolist(), strict=True)):
        empty = [part for part, count in enumerate(filled) if not count]
        choices = empty if len(empty) >= len(order) - done else range(len(shares))
        parts[group] = part = min(choices, key=lambda part: (filled[part] + size / 2) / shares[part])
        filled[part] += size
    return parts[group_of_row]


def _with_validation(rest: np.ndarray, test: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> Split:
    held = _deal(groups[rest], [7 / 8, 1 / 8], rng) == 1
    return Split(rng.permutation(rest[~held]), rest[held], test)


def drawn_splits(groups: np.ndarray, folds: int, seed: int, what: str) -> list[Split]:
    """One split of 80, 10 and 10%, or the folds of a cross-validation. Rows of one group stay together."""
    if (count := len(np.unique(groups))) < max(folds, 3):
        raise InputError(f"there are only {count} different {what}, too few to split. Use another --split or --folds")
    rng = np.random.default_rng(seed)
    if folds == 1:
        parts = _deal(groups, [0.8, 0.1, 0.1], rng)
        train, validation, test = (np.flatnonzero(parts == part) for part in range(3))
        return [Split(rng.permutation(train), validation, test)]
    parts = _deal(groups, [1 / folds] * folds, rng)
    return [
        _with_validation(np.flatnonzero(parts != fold), np.flatnonzero(parts == fold), groups, rng)
        for fold in range(folds)
    ]


def given_split(parts: np.ndarray, groups: np.ndarray, seed: int) -> tuple[Split, np.ndarray]:
    """The split that `parts` gives, and each row's latest part among the copies of its molecule.

    A row with a copy in a later part is in none. Where there are no validation rows, training gives some.
    """
    _, group_of_row = np.unique(groups, return_inverse=True)
    latest = np.zeros(len(groups), int)
    np.maximum.at(latest, group_of_row, parts)
    latest = latest[group_of_row]
    train, validation, test = (np.flatnonzero((parts == part) & (latest == part)) for part in range(3))
    if len(np.unique(groups[train])) < 2 or not len(test):
        raise InputError(
            f"the split has {len(train)} rows to train on and {len(test)} to test on. "
            "Mark each row as train, validation or test, with other molecules in each"
        )
    rng = np.random.default_rng(seed)
    if len(validation):
        return Split(rng.permutation(train), validation, test), latest
    return _with_validation(train, test, groups, rng), latest
