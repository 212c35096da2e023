"""Whether some features of a model tell where its function lies among the population's."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from forge.analysis.population.geometry import mantel, principal_components, quotient

COMPONENTS = 6
LEAST_IN_FOLD = 4
# A feature that hardly varies in the fitted seeds would otherwise be magnified without limit in another.
_LEAST_SCALE = 0.1
Features = Callable[[np.ndarray], np.ndarray]
"""From a mask of the models that may be fitted on to the features of all, [models, features]."""


def standardised(features: np.ndarray, fitted: np.ndarray, each: bool = True) -> np.ndarray:
    """Centred and scaled as the fitted models are: each feature by its own spread, or all by their common one."""
    features = features.reshape(len(features), -1).astype(float)
    spread = features[fitted].std(0)
    common = np.sqrt((spread**2).mean()) if spread.size else np.zeros(())
    return quotient(features - features[fitted].mean(0), np.maximum(spread, _LEAST_SCALE * common) if each else common)


def ridge_map(features: np.ndarray, fitted: np.ndarray, ridge: float) -> np.ndarray:
    """[models, fitted]: the matrix from centred targets of the fitted models to ridge predictions for all."""
    kernel = features @ features[fitted].T
    return np.linalg.solve(kernel[fitted] + ridge * np.eye(kernel.shape[1]), kernel.T).T


@dataclass(frozen=True)
class Decoding:
    """For each fold: the Mantel correlation of predicted and true coordinates, and that with shuffled targets.

    r_squared: [folds, components], about the scored models' own mean. `explained` is over all components.
    """

    seeds: np.ndarray
    features: int
    mantel: np.ndarray
    null_mean: np.ndarray
    null_spread: np.ndarray
    r_squared: np.ndarray
    explained: np.ndarray

    @property
    def gap(self) -> np.ndarray:
        return self.mantel - self.null_mean

    @property
    def z(self) -> np.ndarray:
        # With one feature, every shuffle gives the same distances but for rounding.
        return quotient(self.gap, self.null_spread.round(12))


class Decoder:
    """Decodes the leading components of the space whose Gram matrix is `products`.

    With `seeds`, each one that has enough models is held out in turn, and components, features, scales and
    ridge are fitted without it. With None there is one fold, fitted and scored on all.
    """

    def __init__(self, products: np.ndarray, seeds: np.ndarray | None, shuffles: int = 100) -> None:
        everyone = np.ones(len(products), bool)
        self.seeds, self._folds = np.zeros(0, int), [(everyone, everyone)]
        if seeds is not None:
            self.seeds = held_out_seeds(seeds)
            self._folds = [(seeds != seed, seeds == seed) for seed in self.seeds]
        coordinates = [principal_components(products, fitted, COMPONENTS)[0] for fitted, _ in self._folds]
        self.components = min(one.shape[1] for one in coordinates)
        self._targets, self._shuffles = [one[:, : self.components] for one in coordinates], shuffles

    def decode(self, features: Features, ridge: float = 1.0, each: bool = True) -> Decoding:
        # Every set of features meets the same shuffles, so that they differ by their own merit.
        generator, scores = np.random.default_rng(0), []
        for (fitted, scored), targets in zip(self._folds, self._targets, strict=True):
            inputs = standardised(features(fitted), fitted, each)
            predict, known, truth = ridge_map(inputs, fitted, ridge)[scored], targets[fitted], targets[scored]
            shuffled, null = targets.copy(), []
            for _ in range(self._shuffles):
                # Models that are both fitted and scored take their shuffled targets along, or overfitting would count.
                shuffled[fitted] = generator.permutation(known)
                null.append(mantel(predict @ shuffled[fitted], shuffled[scored]))
            errors, variances = ((predict @ known - truth) ** 2).mean(0), truth.var(0)
            explained = 1 - quotient(errors, variances), 1 - quotient(errors.sum(), variances.sum())
            scores.append((mantel(predict @ known, truth), np.mean(null), np.std(null), *explained))
        return Decoding(self.seeds, inputs.shape[1], *map(np.array, zip(*scores, strict=True)))


def held_out_seeds(seeds: np.ndarray) -> np.ndarray:
    """The seeds with enough models for their distances to correlate with anything."""
    values, counts = np.unique(seeds, return_counts=True)
    return values[counts >= LEAST_IN_FOLD]
