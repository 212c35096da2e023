"""Scaling one irrep of a readout, and comparing the function's move with the one that the budget predicts."""

from dataclasses import dataclass

import numpy as np

from forge.analysis.population.decoding import COMPONENTS, ridge_map, standardised
from forge.analysis.population.geometry import correlation, cosines, principal_components

SCALES = np.array([0.0, 0.5, 0.75, 1.5, 2.0])


def function_axes(logits: np.ndarray, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From logits [models, ...] and their Gram matrix: the models' coordinates [models, k], and the axes [k, size]."""
    coordinates, mixtures = principal_components(products, np.ones(len(logits), bool), COMPONENTS)
    return coordinates, mixtures.T.astype(logits.dtype) @ logits.reshape(len(logits), -1)


def predicted_shifts(budgets: np.ndarray, coordinates: np.ndarray, scaled: np.ndarray, ridge: float) -> np.ndarray:
    """[models, scales, k]: how a ridge decoder, fitted on all, expects each model to move.

    `scaled` marks the entries of `budgets` [models, irreps] whose amplitudes are multiplied by each of SCALES.
    """
    doubled = np.vstack([budgets, budgets * (1 + scaled)])
    fitted = np.arange(len(doubled)) < len(budgets)
    before, after = np.split(ridge_map(standardised(doubled, fitted), fitted, ridge) @ coordinates, 2)
    return (SCALES**2 - 1)[:, None] * (after - before)[:, None]


def observed_shifts(part: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """[scales, k]: how a model moves when `part` of its logits is multiplied by each of SCALES."""
    return np.outer(SCALES - 1, axes @ part.ravel())


@dataclass(frozen=True)
class Shifts:
    """Predicted and observed moves [models, scales, k]. As in Dixon's test, the first component is set apart."""

    predicted: np.ndarray
    observed: np.ndarray

    @property
    def cosines(self) -> np.ndarray:
        return cosines(self.predicted[..., 1:], self.observed[..., 1:])

    @property
    def lengths(self) -> tuple[np.ndarray, np.ndarray]:
        predicted, observed = (np.linalg.norm(one[..., 1:], axis=-1).ravel() for one in (self.predicted, self.observed))
        return predicted, observed

    def summary(self) -> dict[str, float]:
        predicted, observed = self.lengths
        return {
            "mean_cosine": self.cosines.mean(),
            "median_cosine": float(np.median(self.cosines)),
            "share_above_half": (self.cosines > 0.5).mean(),
            "share_below_minus_half": (self.cosines < -0.5).mean(),
            "correlation": float(correlation(self.predicted[..., 1:].ravel(), self.observed[..., 1:].ravel())),
            "first_component_cosine": cosines(self.predicted[..., :1], self.observed[..., :1]).mean(),
            "length_correlation": float(correlation(predicted, observed)),
            "length_slope": float(np.linalg.lstsq(np.vander(predicted, 2), observed)[0][0]),
            "mean_length": observed.mean(),
        }
