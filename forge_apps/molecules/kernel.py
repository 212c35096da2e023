"""A Gaussian process on atoms' surroundings and descriptors: the ensemble's member for scarce data."""

from collections.abc import Iterator
from functools import cached_property
from math import log
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from forge_apps.molecules.environments import Environments, count_codes, environments
from forge_apps.molecules.graphs import Graphs

# The cost is cubic in these. Past the first, the networks have enough data to do better anyway.
MOST_REFERENCES = 2000
ROWS_FOR_VARIANCES = 700
VARIANCE_ROUNDS = 10
LEAST_NOISE = 1e-5
MATERN_LENGTH = 3.0
ROWS_AT_ONCE = 128


class Kernels:
    """Similarities of molecules to a fixed set of them.

    Three kinds: linear, for what adds up over atoms; Tanimoto, for likeness of structure; and Matérn 3/2 on
    the standardised features, the last `conditions` of which are not the molecule's own.
    """

    def __init__(self, references: Environments, features: np.ndarray, conditions: int) -> None:
        self.mean, spread = features.mean(0), features.std(0)
        self.spread = np.where(spread > 1e-9 * np.abs(self.mean), spread, np.inf)
        self.features, self.conditions = self._standard(features), conditions
        self.sizes = torch.from_numpy(np.bincount(references.owner)).double()
        self.tables = []
        for codes in references[:2]:
            vocabulary = np.unique(codes)
            counts = count_codes(codes, references.owner, vocabulary).T.toarray(order="C")
            self.tables.append((vocabulary, counts, np.sqrt(counts)))

    def _standard(self, features: np.ndarray) -> Tensor:
        return torch.from_numpy((features - self.mean) / self.spread)

    def between(self, found: Environments, features: np.ndarray) -> Iterator[Tensor]:
        """Each kernel, as [molecules, references]."""
        # The square roots of the counts have a squared norm of one for each atom, known to the references or not.
        norms = torch.from_numpy(np.bincount(found.owner))[:, None] + self.sizes
        shared: Any = 0
        for radius, (codes, (vocabulary, counts, roots)) in enumerate(zip(found, self.tables, strict=False)):
            mine = count_codes(codes, found.owner, vocabulary)
            yield torch.from_numpy(mine @ counts)
            shared = shared + torch.from_numpy(mine.sqrt() @ roots)
            yield shared / ((radius + 1) * norms - shared)
        standard, own = self._standard(features), features.shape[1] - self.conditions
        for part in (slice(own), slice(own, None), slice(None))[: 3 if self.conditions else 1]:
            mine, theirs = standard[:, part], self.features[:, part]
            yield mine @ theirs.T
            distances = torch.cdist(mine, theirs).div_(MATERN_LENGTH)
            yield distances.neg().exp_().mul_(distances.add_(1))


def _covariance(kernels: Tensor, variances: Tensor) -> Tensor:
    covariance = torch.tensordot(variances[:-1], kernels, 1)
    covariance.diagonal().add_(variances[-1] + LEAST_NOISE)
    return covariance


def _variances(kernels: Tensor, values: Tensor) -> Tensor:
    """The weight of each kernel, then the noise, by fixed-point steps towards the greatest evidence."""
    sizes = torch.cat([kernels.diagonal(dim1=1, dim2=2).mean(1), values.new_ones(1)])
    variances = torch.where(sizes > 0, 0.2 / sizes, 0)
    for _ in range(VARIANCE_ROUNDS):
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(_covariance(kernels, variances)))
        dual = inverse @ values
        fitted = torch.cat([kernels @ dual @ dual, dual.square().sum()[None]])
        expected = torch.cat([kernels.flatten(1) @ inverse.flatten(), inverse.trace()[None]])
        variances = variances * (fitted / expected).nan_to_num(0, 0, 0).clamp(0, 10)
    return variances


def _log_odds(left_out: Tensor, labels: Tensor) -> tuple[float, float]:
    """The slope and offset that turn a regression on 0 and 1 into a change of log-odds, as for two normal laws."""
    if labels.min() == labels.max():
        return 0.0, 0.0
    means = torch.stack([left_out[labels == label].mean() for label in (0, 1)])
    variance = (left_out - means[labels.long()]).square().mean()
    # However cleanly n labels separate, they cannot support odds of much more than n to 1.
    slope = float((means.diff() / variance).nan_to_num().clamp(0, 2 * log(len(labels))))
    return slope, -slope * float(means.mean())


class KernelWeights(NamedTuple):
    """The references' environments and features; `duals` [kernels, references, targets]; `offsets` [targets]."""

    alone: np.ndarray
    bonded: np.ndarray
    owner: np.ndarray
    features: np.ndarray
    duals: np.ndarray
    offsets: np.ndarray


class KernelModel:
    def __init__(self, weights: KernelWeights, conditions: int) -> None:
        self.weights, self.conditions = weights, conditions

    @cached_property
    def kernels(self) -> Kernels:
        return Kernels(Environments(*self.weights[:3]), self.weights.features, self.conditions)

    def predict(self, graphs: Graphs, rows: np.ndarray) -> np.ndarray:
        """[rows, targets]: the value that was fitted, or for two classes the change of log-odds."""
        values, duals = np.tile(self.weights.offsets, (len(rows), 1)), torch.from_numpy(self.weights.duals)
        for start in range(0, len(rows), ROWS_AT_ONCE):
            piece = rows[start : start + ROWS_AT_ONCE]
            kernels = self.kernels.between(environments(graphs, piece), graphs.features[piece])
            for kernel, dual in zip(kernels, duals, strict=True):
                values[start : start + ROWS_AT_ONCE] += (kernel @ dual).numpy()
        return values


def fit_kernel(
    graphs: Graphs, rows: np.ndarray, values: np.ndarray, is_class: np.ndarray, conditions: int
) -> KernelModel:
    """Fit `values` [rows, targets], which may have blanks."""
    chosen = np.random.default_rng(0).permutation(len(rows))[:MOST_REFERENCES]
    references, features = environments(graphs, rows[chosen]), graphs.features[rows[chosen]]
    kernels = torch.stack(list(Kernels(references, features, conditions).between(references, features)))
    duals, offsets = np.zeros((*kernels.shape[:2], len(is_class))), np.zeros(len(is_class))
    for target, column in enumerate(torch.from_numpy(values[chosen]).T):
        known = torch.nonzero(~column.isnan())[:, 0]
        if len(known) < 2 or not (spread := float(column[known].std())):
            continue
        level, own = (
            float(column[known].mean()),
            kernels if len(known) == len(column) else kernels[:, known][..., known],
        )
        centred, few = column[known] - level, slice(ROWS_FOR_VARIANCES)
        variances = _variances(own[:, few, few].contiguous(), centred[few] / spread)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(_covariance(own, variances)))
        dual = inverse @ centred
        slope, offset = 1.0, level
        if is_class[target]:
            slope, offset = _log_odds(centred - dual / inverse.diagonal(), column[known])
        duals[:, known.numpy(), target], offsets[target] = (slope * variances[:-1, None] * dual).numpy(), offset
    return KernelModel(KernelWeights(*references, features, duals, offsets), conditions)
