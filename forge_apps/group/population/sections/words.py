"""Phrases that several sections share."""

from collections.abc import Iterable

import numpy as np

from forge.analysis.population.sample import Sample


def noun(sample: Sample) -> str:
    return "irrep" if sample.blocks.characters.generator is None else "frequency"


def names(sample: Sample, blocks: Iterable[int]) -> list[str]:
    return [sample.blocks.names[block] for block in blocks]


def mean_and_spread(values: np.ndarray) -> str:
    return f"{values.mean():z.2f}\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{values.std():.2f}"


def extent(values: Iterable[float], form: str = ".2f") -> str:
    low, high = (format(end(listed), form) for listed in [list(values)] for end in (min, max))
    return low if low == high else f"{low} to {high}"
