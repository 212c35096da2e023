"""Dixon's sets of features. Whatever is chosen or fitted is so on the models that a mask allows."""

import numpy as np

from forge.analysis.population.decoding import Features, standardised
from forge.analysis.population.geometry import gram, principal_components, quotient
from forge.analysis.population.scaffold import Harmonics, ranked

SELECTED_FREQUENCIES = 3
TOP_CELLS = 96


def fixed(values: np.ndarray) -> Features:
    return lambda fitted: values


def compressed(features: Features, count: int) -> Features:
    """Their leading principal components."""
    return lambda fitted: principal_components(gram(features(fitted)), fitted, count)[0]


def joined(*parts: Features) -> Features:
    """Side by side, each on a scale of its own."""
    return lambda fitted: np.hstack([standardised(part(fitted), fitted, each=False) for part in parts])


def selected_cells(harmonics: Harmonics, power: np.ndarray) -> np.ndarray:
    """From maps [models, lines, lines], a mask of the dominant frequencies' cross and diagonals: 24 cells on Z/p."""
    return np.isin(harmonics.signature, ranked(harmonics.profile(power.mean(0)))[:SELECTED_FREQUENCIES])


def selected_power(harmonics: Harmonics, power: np.ndarray) -> Features:
    return lambda fitted: power[:, selected_cells(harmonics, power[fitted])]


def top_power(power: np.ndarray) -> Features:
    """The strongest cells, wherever they lie."""
    cells = power.reshape(len(power), -1)
    return lambda fitted: cells[:, np.argsort(-cells[fitted].mean(0), kind="stable")[:TOP_CELLS]]


def interactions(features: Features) -> Features:
    """The product of each pair of features."""

    def products(fitted: np.ndarray) -> np.ndarray:
        values = features(fitted)
        first, second = np.triu_indices(values.shape[1], 1)
        return values[:, first] * values[:, second]

    return products


def _selected(harmonics: Harmonics, power: np.ndarray, coefficients: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    return coefficients[:, selected_cells(harmonics, power[fitted])[harmonics.signature > 0]]


def phases(harmonics: Harmonics, power: np.ndarray, coefficients: np.ndarray) -> Features:
    """The real and imaginary parts of the selected cells' mean over units.

    `coefficients` is [models, cells, units], at the cells of an abelian group's cross and diagonals.
    """

    def parts(fitted: np.ndarray) -> np.ndarray:
        mean = _selected(harmonics, power, coefficients, fitted).mean(2)
        return np.hstack([mean.real, mean.imag])

    return parts


def coherence(harmonics: Harmonics, power: np.ndarray, coefficients: np.ndarray) -> Features:
    """For each pair of selected cells, the size of the cosine between their coefficients across units."""

    def overlaps(fitted: np.ndarray) -> np.ndarray:
        cells = _selected(harmonics, power, coefficients, fitted)
        cells = quotient(cells, np.linalg.norm(cells, axis=2, keepdims=True))
        return np.abs(cells @ cells.conj().mT)[:, *np.triu_indices(cells.shape[1], 1)]

    return overlaps
