"""A potential of no special form."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from forge.heads.hamiltonian.structured.design import Array, Kinematics, Potential, add_constants, arrays

SQUEEZES = (0.0, 0.6)
"""The second crowds the terms towards the middle, which suits a well whose force fades outwards."""
# Past KNEE of the series' [−1, 1] a coordinate levels off, so that forces stay bounded. The data stops short
# of that by a share of ROOM / degree, as a series of low degree can be trusted further beyond it.
KNEE, ROOM = 0.92, 6.0
FAINTEST = 1e-10


class SmoothPotential(Potential):
    """V is a Chebyshev series in all coordinates, up to a total `degree`.

    The data seldom fills its box, and there the terms are nearly dependent. The coefficients therefore belong
    to `modes`, the combinations whose forces are orthonormal on the data.
    """

    middle: Tensor
    scale: Tensor
    squeeze: Tensor
    modes: Tensor
    orders: Tensor

    def __init__(self, dim: int, degree: int) -> None:
        super().__init__()
        cells = np.array(list(product(range(degree + 1), repeat=dim)))
        self.used = np.flatnonzero((cells.sum(1) > 0) & (cells.sum(1) <= degree))
        self.cells, self.dim, size = cells[self.used], dim, len(self.used)
        self.coefficients = nn.Parameter(torch.zeros(size, dtype=torch.float64))
        for name, shape in {"middle": (dim,), "scale": (dim,), "squeeze": (), "modes": (len(cells), size)}.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        add_constants(self, orders=np.arange(degree + 1))

    def variants(self) -> list[dict[str, float]]:
        return [{"squeeze": squeeze} for squeeze in SQUEEZES]

    def _tables(self, xp: Any) -> Callable[[Array], tuple[Array, Array]]:
        """Each coordinate's polynomials [rows, dim, degree + 1], and their slopes."""
        stretch = KNEE / (1 + ROOM / (len(self.orders) - 1)) * (1 + self.squeeze).sqrt()
        middle, scale, squeeze, stretch, orders = arrays(
            xp, self.middle, self.scale, self.squeeze, stretch, self.orders
        )

        def evaluate(q: Array) -> tuple[Array, Array]:
            x = (q - middle) * scale
            root = (1 + squeeze * x * x) ** -0.5
            u = x * root * stretch
            inside = u.clip(-KNEE, KNEE)
            beyond = xp.tanh((u - inside) / (0.99 - KNEE))
            u = inside + (0.99 - KNEE) * beyond
            slope = (1 - beyond * beyond) * root**3 * (stretch * scale) * (1 - u * u) ** -0.5
            phases = xp.arccos(u)[..., None] * orders
            return xp.cos(phases), xp.sin(phases) * orders * slope[..., None]

        return evaluate

    def place(self, data: Kinematics) -> None:
        low, high = data.q.aminmax(dim=0)
        self.middle.copy_((low + high) / 2)
        self.scale.copy_(2 / (high - low).clamp_min(1e-3 * (high - low).max()))
        # The rows at the edges matter most, as the series is free to swing past the last of them.
        outer = ((data.q - data.q.mean(0)) * self.scale).norm(dim=1).argsort(descending=True)[: len(self.used)]
        values, slopes = self._tables(torch)(
            torch.cat([data.q[:: max(1, len(data.q) // (3 * len(self.used)))], data.q[outer]])
        )
        axes = range(self.dim)
        forces = [
            torch.stack([(slopes if axis == along else values)[:, axis, self.cells[:, axis]] for axis in axes]).prod(0)
            for along in axes
        ]
        design = torch.cat(forces) / len(values) ** 0.5
        design = torch.cat([design, design.new_zeros(max(0, len(self.used) - len(design)), len(self.used))])
        _, sizes, vectors = torch.linalg.svd(torch.linalg.qr(design, mode="r")[1])
        self.modes[self.used] = torch.where(sizes > FAINTEST * sizes[0], vectors.T / sizes, 0)

    def _contract(self, weights: Array, factors: list[Array]) -> Array:
        total = factors[0] @ weights.reshape(len(self.orders), -1)
        for factor in factors[1:]:
            total = (factor[:, None] @ total.reshape(len(total), len(self.orders), -1))[:, 0]
        return total

    def forward(self, q: Tensor) -> Tensor:
        return self._contract(self.modes @ self.coefficients, list(self._tables(torch)(q)[0].unbind(1)))[:, 0]

    def force(self, xp: Any) -> Callable[[Array], Array]:
        tables, [weights], axes = self._tables(xp), arrays(xp, -(self.modes @ self.coefficients)), range(self.dim)

        def evaluate(q: Array) -> Array:
            values, slopes = tables(q)
            factors = ([(slopes if axis == along else values)[:, axis] for axis in axes] for along in axes)
            return (np.concatenate if xp is np else torch.cat)([self._contract(weights, one) for one in factors], 1)

        return evaluate
