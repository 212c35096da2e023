"""Several models of one data set: how much each counts, and how far off they may be together."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from forge_apps.molecules.graphs import Graphs
from forge_apps.molecules.kernel import KernelModel
from forge_apps.molecules.network import MoleculeNetwork

COVERAGE = 0.9
KERNEL_SHARES = np.linspace(0, 1, 11)
# Errors have heavier tails than the likelihood allows for, so its verdict is softened.
TEMPERATURE = 4.0
# A network that has memorised its labels is too sure of itself.
CONFIDENCES = (0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Ensemble:
    """The members are the networks, which share one linear fit, and then the kernel model if there is one."""

    networks: Sequence[MoleculeNetwork]
    kernel: KernelModel | None

    def __len__(self) -> int:
        return len(self.networks) + (self.kernel is not None)

    def opinions(self, graphs: Graphs, rows: np.ndarray) -> np.ndarray:
        """[members, rows, targets]."""
        found = [network.predict(graphs, rows) for network in self.networks]
        if self.kernel:
            found.append(self.networks[0].linear_part(graphs, rows) + self.kernel.predict(graphs, rows))
        return np.array(found)

    def weigh(self, opinions: np.ndarray, truth: np.ndarray, is_class: np.ndarray) -> np.ndarray:
        """Each member's weight [members, targets], from opinions on validation rows.

        It is the mean of some simple mixtures, weighted by their likelihood. On a few dozen rows, the single
        best mixture would follow the noise.
        """
        weights = []
        for target, column in enumerate(truth.T):
            known = ~np.isnan(column)
            mixtures, said, column = self._mixtures(), opinions[:, known, target], column[known]
            if is_class[target]:
                mixtures = np.concatenate([confidence * mixtures for confidence in CONFIDENCES])
                surprise = np.array([np.logaddexp(0, (1 - 2 * column) * (one @ said)).sum() for one in mixtures])
            else:
                errors = np.array([np.abs(one @ (said - column)).sum() for one in mixtures])
                surprise = len(column) * np.log(errors + np.finfo(float).tiny)
            belief = np.exp((surprise.min() - surprise) / TEMPERATURE)
            weights.append(belief @ mixtures / belief.sum())
        return np.array(weights).T

    def _mixtures(self) -> np.ndarray:
        """All networks alike, each alone, or all but one; and any share for the kernel model."""
        count = len(self.networks)
        choices = np.unique(np.vstack([np.ones(count), np.eye(count), 1 - np.eye(count)]), axis=0)[count == 1 :]
        choices /= choices.sum(1, keepdims=True)
        if self.kernel is None:
            return choices
        return np.array([[*(1 - share) * choice, share] for share in KERNEL_SHARES for choice in choices])


class Estimate(NamedTuple):
    """[rows, targets] each: the members' weighted mean, and how far they are from it."""

    values: np.ndarray
    spreads: np.ndarray

    @classmethod
    def of(cls, opinions: np.ndarray, weights: np.ndarray) -> Self:
        values = np.einsum("mrt,mt->rt", opinions, weights)
        return cls(values, np.sqrt(np.einsum("mrt,mt->rt", np.square(opinions - values), weights)))


class Calibration(NamedTuple):
    """Split conformal intervals, wider where the members disagree. Both arrays are [targets].

    `floors` keeps an agreement by chance from giving a narrow interval.
    """

    floors: np.ndarray
    factors: np.ndarray

    @classmethod
    def of(cls, estimate: Estimate, truth: np.ndarray) -> Self:
        """From rows that the members did not train on. A target with no such rows gets no interval."""
        floors, factors = np.full((2, truth.shape[1]), np.nan)
        for target, errors in enumerate(np.abs(estimate.values - truth).T):
            if count := int((known := ~np.isnan(errors)).sum()):
                spreads = estimate.spreads[known, target]
                floors[target] = 2 * np.median(spreads) or 1.0
                scores = np.sort(errors[known] / np.hypot(spreads, floors[target]))
                factors[target] = scores[min(count, ceil(COVERAGE * (count + 1))) - 1]
        return cls(floors, factors)

    def half_widths(self, spreads: np.ndarray) -> np.ndarray:
        return self.factors * np.hypot(spreads, self.floors)
