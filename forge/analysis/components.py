"""Where the rank-one components of a bilinear model lie among a group's isotypic blocks."""

from dataclasses import dataclass

import numpy as np

from forge.groups.isotypic import Blocks

CONTROL_COMPONENTS = 1024


@dataclass(frozen=True)
class ComponentMasses:
    """
    masses: each component's share of Σ |left||right||output| [components].
    by_block: the share of each one's output vector's energy in each block [components, blocks].
    """

    masses: np.ndarray
    by_block: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """The share of all the mass in each block."""
        return self.masses @ self.by_block

    @property
    def purity(self) -> float:
        """The share of a component in its strongest block, averaged by mass: 1 if each lies in one block."""
        return float(self.masses @ self.by_block.max(1))


def component_masses(left: np.ndarray, right: np.ndarray, output: np.ndarray, blocks: Blocks) -> ComponentMasses:
    """Of the tensor Σₛ left[a, s] right[b, s] output[c, s], which is not zero. Each factor is [n, components]."""
    energy = blocks.energy(output).T
    norms = np.sqrt(energy.sum(1))
    masses = np.linalg.norm(left, axis=0) * np.linalg.norm(right, axis=0) * norms
    return ComponentMasses(masses / masses.sum(), energy / np.where(norms > 0, norms, 1)[:, None] ** 2)


def tensor_shares(left: np.ndarray, right: np.ndarray, output: np.ndarray, blocks: Blocks) -> np.ndarray:
    """The share of the whole tensor's squared norm in each block, after its components have cancelled."""
    turned, energy = blocks.basis @ output, np.zeros(len(output))
    for start in range(0, output.shape[1], CONTROL_COMPONENTS):
        part = slice(start, start + CONTROL_COMPONENTS)
        overlaps = (left.T @ left[:, part]) * (right.T @ right[:, part])
        energy += (turned @ overlaps * turned[:, part]).sum(1)
    return np.bincount(blocks.owners, energy) / energy.sum()


def predicted_shares(blocks: Blocks, power: int) -> np.ndarray:
    """Shares in proportion to dim(ρ) to this power: 3 is Proposition 4's, and 2 is the group tensor's own."""
    weights = blocks.counts * blocks.dimensions.astype(float) ** power
    return weights / weights.sum()


def random_components(blocks: Blocks, seed: int = 0) -> ComponentMasses:
    """The control of random weights, whose shares only count dimensions."""
    output = np.random.default_rng(seed).normal(size=(blocks.characters.order, CONTROL_COMPONENTS))
    return component_masses(output, output, output, blocks)


def remixed_components(output: np.ndarray, blocks: Blocks, seed: int = 0) -> ComponentMasses:
    """The control of random mixtures of the trained output vectors.

    They use the blocks that the model uses, so only purity beyond theirs belongs to single components.
    """
    mixed = output @ np.random.default_rng(seed).normal(size=(output.shape[1], CONTROL_COMPONENTS))
    return component_masses(np.ones_like(mixed), np.ones_like(mixed), mixed, blocks)
