"""Proposition 2: how the associativity loss grows with the distance from a table's own product."""

from dataclasses import dataclass

import numpy as np

DISTANCES = np.logspace(-4, 0, 9)
_TRIPLES = 256
_RANK = 64


@dataclass(frozen=True)
class Growth:
    """`exponent` is the slope of log loss against log distance, up to a distance of 0.01."""

    distances: np.ndarray
    losses: np.ndarray
    exponent: float


def associativity_growth(cells: np.ndarray, seed: int = 0) -> Growth:
    """The mean of |(ab)c − a(bc)|² over random triples of elements, for the product T + εΔ.

    T is the tensor of the table [n, n], and Δ a random tensor of the same norm. The exponent is 2 if the
    table is associative, and 0 if it is not. Δ has a low rank, so no n³ numbers are ever held.
    """
    order, generator = len(cells), np.random.default_rng(seed)
    left, right, output = generator.normal(size=(3, order, _RANK))
    output *= order / np.sqrt(((left.T @ left) * (right.T @ right) * (output.T @ output)).sum())
    a, b, c = generator.integers(order, size=(3, _TRIPLES))
    rows = np.arange(_TRIPLES)[:, None]

    def loss(distance: float) -> float:
        ab, bc = (distance * (left[x] * right[y]) @ output.T for x, y in ((a, b), (b, c)))
        ab[rows[:, 0], cells[a, b]] += 1
        bc[rows[:, 0], cells[b, c]] += 1
        associator = distance * (ab @ left * right[c] - left[a] * (bc @ right)) @ output.T
        np.add.at(associator, (rows, cells[:, c].T), ab)
        np.subtract.at(associator, (rows, cells[a]), bc)
        return float((associator**2).sum(1).mean())

    losses, near = np.array([loss(distance) for distance in DISTANCES]), DISTANCES <= 0.011
    return Growth(DISTANCES, losses, float(np.polyfit(np.log(DISTANCES[near]), np.log(losses[near]), 1)[0]))


def shuffled_table(cells: np.ndarray, seed: int = 0) -> np.ndarray:
    """The control: the same results in random cells."""
    return np.random.default_rng(seed).permutation(cells.ravel()).reshape(cells.shape)
