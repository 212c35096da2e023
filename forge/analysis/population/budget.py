"""The irrep-energy budget of a readout, what it sums away, and what moves it."""

import numpy as np

from forge.analysis.inference import p_value
from forge.analysis.population.geometry import gram, principal_components, quotient
from forge.groups.isotypic import Blocks


def irrep_budget(blocks: Blocks, readout: np.ndarray) -> np.ndarray:
    """[n, units] → [irreps]: the energy in each irrep along the output axis, summed over units."""
    return blocks.irrep_energy(readout).sum(1)


def collapsed_budget(blocks: Blocks, readout: np.ndarray) -> np.ndarray:
    """[n, units] → [blocks]: the same, with each irrep's energy added to its conjugate's, which equals it."""
    return blocks.energy(readout).sum(1)


def amplitude_variation(amplitudes: np.ndarray) -> np.ndarray:
    """[models, frequencies, units] → [frequencies]: each unit's spread across models over its mean, averaged."""
    return quotient(amplitudes.std(0), amplitudes.mean(0)).mean(-1)


def phase_concentration(coefficients: np.ndarray) -> np.ndarray:
    """Complex [models, frequencies, units] → [frequencies]: the length of each unit's mean phasor, averaged."""
    return np.abs(quotient(coefficients, np.abs(coefficients)).mean(0)).mean(-1)


def uniform_concentration(count: int) -> float:
    """What `count` independent uniform phases give, by Rayleigh's distribution."""
    return float(np.sqrt(np.pi / (4 * count)))


def mahalanobis(points: np.ndarray, chosen: np.ndarray) -> float:
    """The distance between the means of the chosen points [models, k] and the rest, under their pooled covariance."""
    centres = np.where(chosen[:, None], points[chosen].mean(0), points[~chosen].mean(0))
    covariance = (points - centres).T @ (points - centres) / (len(points) - 2)
    difference = points[chosen].mean(0) - points[~chosen].mean(0)
    return float(np.sqrt(difference @ np.linalg.pinv(covariance, hermitian=True) @ difference))


def schedule_effect(
    budgets: np.ndarray, cyclic: np.ndarray, seeds: np.ndarray, components: int, generator: np.random.Generator
) -> dict[str, float]:
    """The Mahalanobis distance of cyclic from constant schedules in the budgets' leading components.

    Its null shuffles the schedules within each seed. In many dimensions that alone leaves a distance.
    """
    points = principal_components(gram(budgets), np.ones(len(budgets), bool), components)[0]
    found, null, shuffled = mahalanobis(points, cyclic), np.empty(999), cyclic.copy()
    places = [np.flatnonzero(seeds == seed) for seed in np.unique(seeds)]
    for trial in range(len(null)):
        for own in places:
            shuffled[own] = generator.permutation(cyclic[own])
        null[trial] = mahalanobis(points, shuffled)
    return {"dimensions": points.shape[1], "distance": found, "shuffled": null.mean(), "p": p_value(found, null)}


def variance_between(points: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The share of the points' variance that lies between the labelled groups, and what random labels would get."""
    centred, groups = points - points.mean(0), np.unique(labels)
    between = sum((labels == one).sum() * (centred[labels == one].mean(0) ** 2).sum() for one in groups)
    return float(quotient(np.asarray(between), (centred**2).sum())), (len(groups) - 1) / (len(points) - 1)
