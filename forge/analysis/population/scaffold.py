"""The Fourier scaffold: where a hidden layer's power lies, as a function of both operands."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forge.analysis.inference import p_value
from forge.analysis.population.geometry import correlation
from forge.groups.isotypic import Blocks


@dataclass(frozen=True, eq=False)
class Harmonics:
    """The axes of a power map: a line for each irrep of an abelian group, and else for each real block.

    On a cyclic group the map is the squared two-dimensional DFT, scaled to keep norms.
    """

    blocks: Blocks

    @property
    def abelian(self) -> bool:
        return len(self.blocks.characters.values) == self.blocks.characters.order

    @cached_property
    def basis(self) -> np.ndarray:
        """[n, n]: an orthonormal function in each row, line after line."""
        if not self.abelian:
            return self.blocks.basis.astype(np.float32)
        group = self.blocks.characters
        return (group.values[:, group.classes].conj() / group.order**0.5).astype(np.complex64)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The rows of `basis` in each line."""
        return np.ones(len(self.basis), int) if self.abelian else self.blocks.sizes

    @cached_property
    def owners(self) -> np.ndarray:
        """The block of each line."""
        return self.blocks.block_of if self.abelian else np.arange(len(self.blocks))

    @cached_property
    def signature(self) -> np.ndarray:
        """[lines, lines]: the block whose cross or diagonals a cell is on, 0 for the constant, and −1 off them all."""
        left, right = np.meshgrid(self.owners, self.owners, indexing="ij")
        return np.where((left == right) | (left * right == 0), np.maximum(left, right), -1)

    def transform(self, hidden: np.ndarray) -> np.ndarray:
        """Activations [n, n, units] → their coefficients [n, n, units]."""
        return self.basis @ np.tensordot(self.basis, hidden, 1)

    def power(self, coefficients: np.ndarray) -> np.ndarray:
        """[n, n, units] → [lines, lines]: the mean squared coefficient, over units and a cell's coefficients."""
        starts, squares = np.cumsum(self.sizes) - self.sizes, (np.abs(coefficients) ** 2).mean(2, dtype=float)
        return np.add.reduceat(np.add.reduceat(squares, starts), starts, axis=1) / np.outer(self.sizes, self.sizes)

    def contrasts(self, power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Maps [..., lines, lines] → the mean power on the cross, and on the diagonals, over that off both."""
        on_axis, on = np.outer(self.owners, self.owners) == 0, self.signature > 0
        # Below float32's rounding of the largest cell, power is not resolved.
        elsewhere = np.maximum(power[..., self.signature < 0].mean(-1), 1e-14 * power.max((-2, -1)))
        return power[..., on & on_axis].mean(-1) / elsewhere, power[..., on & ~on_axis].mean(-1) / elsewhere

    def profile(self, power: np.ndarray) -> np.ndarray:
        """Maps [..., lines, lines] → [..., blocks]: the mean power on each block's cross and diagonals."""
        return np.stack([power[..., self.signature == block].mean(-1) for block in range(len(self.blocks))], -1)

    def slope(self, hidden: np.ndarray, blocks: np.ndarray) -> np.ndarray:
        """The gradient by `hidden` [n, n, units] of Σ log power, over the cells of these blocks."""
        coefficients, chosen = self.transform(hidden), np.isin(self.signature, blocks)
        energy = self.power(coefficients) * np.outer(self.sizes, self.sizes) * hidden.shape[2]
        factors = (2 * chosen / np.maximum(energy, 1e-14 * energy.max())).astype(np.float32)
        weighted = coefficients * factors.repeat(self.sizes, 0).repeat(self.sizes, 1)[:, :, None]
        inverse = self.basis.conj().T
        return (inverse @ np.tensordot(inverse, weighted, 1)).real


def ranked(profile: np.ndarray) -> np.ndarray:
    """[blocks] → every block but the constants', strongest first."""
    return 1 + np.argsort(-profile[1:], kind="stable")


def agreement(profiles: np.ndarray, generator: np.random.Generator, shuffles: int = 999) -> tuple[float, float]:
    """Whether independent models favour the same frequencies, from their power [models, frequencies].

    Returns the mean correlation between two models, and its p-value when each one's frequencies are shuffled.
    """
    pairs = np.triu_indices(len(profiles), 1)

    def mean_correlation(rows: np.ndarray) -> float:
        return float(correlation(rows[pairs[0]], rows[pairs[1]]).mean())

    found = mean_correlation(profiles)
    null = np.array([mean_correlation(generator.permuted(profiles, axis=1)) for _ in range(shuffles)])
    return found, p_value(found, null)
