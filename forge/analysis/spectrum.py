"""How an embedding's energy is shared among a group's irreps: on a cyclic group, its Fourier spectrum."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, rel_entr

from forge.analysis.inference import p_value
from forge.groups.isotypic import Blocks

TOP = 10
# Multiplications to spend on shuffles. A large group gets fewer, but enough to reach p = 0.025.
_EFFORT = 2**33


@dataclass(frozen=True)
class Spectrum:
    """Of the blocks after the constants; on Z/97, of the 48 frequencies.

    top_10_mass: the share of the ten strongest blocks.
    entropy: of the shares, in nats. `effective_modes` is its exponential.
    """

    shares: np.ndarray
    top_10_mass: float
    entropy: float
    effective_modes: float


@dataclass(frozen=True)
class SpectrumTest:
    """The same embedding with its elements shuffled, which keeps its rank and scale but knows nothing of the group.

    divergence: Kullback and Leibler's, of the true shares from those that counting dimensions gives.
    p_value: the share of shuffles, the embedding itself included, that diverge at least as much.
    """

    shuffled_top_10_mass: float
    shuffled_entropy: float
    shuffled_effective_modes: float
    divergence: float
    p_value: float
    shuffles: int


def is_constant(embedding: np.ndarray) -> bool:
    """Whether all elements have one vector, so that there is no spectrum."""
    return not np.ptp(embedding, axis=0).any()


def spectrum(embedding: np.ndarray, blocks: Blocks) -> Spectrum:
    """Of an embedding [n, d] that is not constant."""
    energy = blocks.energy(embedding - embedding.mean(0)).sum(1)[1:]
    shares = energy / energy.sum()
    entropy = float(entr(shares).sum())
    return Spectrum(shares, float(np.sort(shares)[-TOP:].sum()), entropy, float(np.exp(entropy)))


def dimension_shares(blocks: Blocks) -> np.ndarray:
    """The shares that a random embedding has on average."""
    return blocks.sizes[1:] / blocks.sizes[1:].sum()


def key_blocks(shares: np.ndarray, blocks: Blocks) -> np.ndarray:
    """The blocks with more than an equal share of the energy, or than their dimensions' share, the strongest first.

    A small group's largest irrep holds most of the dimensions, and can carry the answer with less than that.
    """
    key = np.flatnonzero(shares > np.minimum(dimension_shares(blocks), 1 / len(shares)) * (1 + 1e-6))
    return 1 + key[np.argsort(-shares[key], kind="stable")]


def against_shuffles(embedding: np.ndarray, blocks: Blocks, seed: int = 0) -> SpectrumTest:
    """A permutation test of whether an embedding [n, d] prefers some irreps."""
    count = int(np.clip(_EFFORT // (len(embedding) * embedding.size), 39, 199))
    generator, flat = np.random.default_rng(seed), dimension_shares(blocks)
    shuffled = [spectrum(generator.permutation(embedding), blocks) for _ in range(count)]
    own, *others = (float(rel_entr(one.shares, flat).sum()) for one in (spectrum(embedding, blocks), *shuffled))
    top, entropy = np.mean([(one.top_10_mass, one.entropy) for one in shuffled], axis=0).tolist()
    return SpectrumTest(top, entropy, float(np.exp(entropy)), own, p_value(own, np.array(others)), count)
