"""The spread of a population in any space. With far more coordinates than models, all of it is in the Gram matrix."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import pdist

_NUMBERS_AT_ONCE = 2**22
# Below this share of the vectors' squared size, a variance is the rounding of their products.
_ROUNDING = 1e-12


def gram(vectors: np.ndarray) -> np.ndarray:
    """[models, ...] → their dot products [models, models], summed in float64 without a float64 copy of them all."""
    flat, total = vectors.reshape(len(vectors), -1), np.zeros((len(vectors), len(vectors)))
    size = _NUMBERS_AT_ONCE // len(flat)
    for start in range(0, flat.shape[1], size):
        part = flat[:, start : start + size].astype(float)
        total += part @ part.T
    return total


def normalised(products: np.ndarray) -> np.ndarray:
    """The Gram matrix of the same vectors, each scaled to length 1."""
    lengths = np.sqrt(products.diagonal())
    return quotient(products, np.outer(lengths, lengths))


def quotient(above: np.ndarray, below: np.ndarray | np.floating) -> np.ndarray:
    """Division, with 0 for a share of nothing, such as a dead unit's."""
    return above / np.where(below == 0, np.inf, below)


def _centred(products: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """[models, fitted]: the products after the mean of the `fitted` vectors is taken from all."""
    columns = products[:, fitted] - products[:, fitted].mean(1, keepdims=True)
    return columns - columns[fitted].mean(0)


def participation_ratio(products: np.ndarray) -> float:
    """(Σμ)² / Σμ² over the eigenvalues μ of the covariance: from 1 on a line to models − 1, and 0 at a point."""
    centred = _centred(products, np.ones(len(products), bool))
    spread = centred.trace()
    return float(spread**2 / (centred**2).sum()) if spread > _ROUNDING * products.trace() else 0.0


def principal_components(products: np.ndarray, fitted: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` leading components of the models that the mask `fitted` marks, from the Gram matrix of all.

    Returns every model's coordinates [models, k], and the mixtures [fitted, k] of fitted vectors that are the axes.
    """
    centred = _centred(products, fitted)
    variances, vectors = np.linalg.eigh(centred[fitted])
    kept = np.flatnonzero(variances > _ROUNDING * products.diagonal()[fitted].sum())[::-1][:count]
    mixtures = vectors[:, kept] / np.sqrt(variances[kept])
    return centred @ mixtures, mixtures


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine of the angle along the last axis, and 0 where either vector is zero."""
    return quotient((first * second).sum(-1), np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1))


def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's r along the last axis, and 0 where either side is constant."""
    return cosines(first - first.mean(-1, keepdims=True), second - second.mean(-1, keepdims=True))


def mantel(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation between the models' pairwise distances in two spaces, [models, j] and [models, k]."""
    return float(correlation(pdist(first), pdist(second)))


def match_units(reference: np.ndarray, hidden: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Hungarian alignment of two models' activations [inputs, units], by the cosine between units.

    Returns the order in which `hidden[:, order]` is most like `reference`, and the mean cosine before and after.
    """
    lengths = np.outer(np.linalg.norm(reference, axis=0), np.linalg.norm(hidden, axis=0))
    similarity = quotient(reference.T @ hidden, lengths)
    units, order = linear_sum_assignment(similarity, maximize=True)
    return order, float(similarity.diagonal().mean()), float(similarity[units, order].mean())
