"""A potential of no special form."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from forge.heads.hamiltonian.structured.design import Array, Kinematics, Potential, arrays

# Wide Gaussians converge fastest on a smooth function. The width is in units of the centres' spacing.
WIDTH = 3.0
SMALLEST_EIGENVALUE = 1e-11


def spread_out(points: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """Rows that are each the farthest from those before, and how far any point then is from the nearest."""
    distance, chosen = np.square(points - points.mean(0)).sum(1) + 1e100, []
    columns = np.ascontiguousarray(points.T)
    for _ in range(count):
        chosen.append(int(distance.argmax()))
        distance = np.minimum(distance, np.square(columns - columns[:, chosen[-1], None]).sum(0))
    return np.array(chosen), float(np.sqrt(distance.max()))


class BumpPotential(Potential):
    """V is a sum of Gaussians, spread evenly over the data.

    They overlap so much that their own weights would be huge and cancel. The coefficients therefore belong
    to the eigenvectors of their overlaps, and those too faint to compute are left out.
    """

    middle: Tensor
    scale: Tensor
    centres: Tensor
    modes: Tensor

    def __init__(self, dim: int, size: int) -> None:
        super().__init__()
        self.coefficients = nn.Parameter(torch.zeros(size, dtype=torch.float64))
        for name, shape in {"middle": (dim,), "scale": (dim,), "centres": (size, dim), "modes": (size, size)}.items():
            self.register_buffer(name, torch.ones(shape, dtype=torch.float64))

    def place(self, data: Kinematics) -> None:
        self.middle.copy_(data.q.mean(0))
        spread = data.q.std(0)
        spread = spread.clamp_min(1e-3 * spread.max())
        points = (data.q - self.middle) / spread
        chosen, gap = spread_out(points.numpy(), len(self.centres))
        width = WIDTH * max(gap, 1 / len(chosen))
        self.scale.copy_(1 / (spread * width))
        self.centres.copy_(points[chosen] / width)
        values, vectors = torch.linalg.eigh(self._gaussians(torch)(self.centres))
        self.modes.copy_(torch.where(values > SMALLEST_EIGENVALUE * values[-1], vectors / values, 0))

    def _gaussians(self, xp: Any) -> Callable[[Array], Array]:
        centres, offsets = arrays(xp, self.centres.T.contiguous(), self.centres.square().sum(1) / 2)
        return lambda x: xp.exp(x @ centres - offsets - (x * x).sum(-1)[:, None] / 2)

    def forward(self, q: Tensor) -> Tensor:
        return self._gaussians(torch)((q - self.middle) * self.scale) @ (self.modes @ self.coefficients)

    def force(self, xp: Any) -> Callable[[Array], Array]:
        gaussians, moments = self._gaussians(xp), torch.cat([torch.ones_like(self.centres[:, :1]), self.centres], 1)
        middle, scale, weights, moments = arrays(xp, self.middle, self.scale, self.modes @ self.coefficients, moments)

        def evaluate(q: Array) -> Array:
            x = (q - middle) * scale
            sums = (gaussians(x) * weights) @ moments
            return (x * sums[:, :1] - sums[:, 1:]) * scale

        return evaluate
