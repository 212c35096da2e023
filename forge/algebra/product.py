"""The rank-R bilinear product μ(a, b) = Σ_r W_r (U_r a ⊙ V_r b)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class Projected(NamedTuple):
    """Vectors [..., d] with their projections [..., R·d] as a left and as a right operand."""

    vectors: Tensor
    left: Tensor
    right: Tensor


class BilinearProduct(nn.Module):
    """A product on R^d, stored as three flat matrices.

    Its steps are public, so that a caller with few distinct operands and many pairs can project each
    operand once and gather rows. Weights start at `scale` / √fan-in.
    """

    parameter_role = "product"

    def __init__(self, dim: int, rank: int, scale: float = 1.0) -> None:
        super().__init__()
        self.dim, self.rank, self.width = dim, rank, rank * dim
        self.u = nn.Parameter(torch.randn(self.width, dim) * scale / dim**0.5)
        self.v = nn.Parameter(torch.randn(self.width, dim) * scale / dim**0.5)
        self.w = nn.Parameter(torch.randn(dim, self.width) * scale / self.width**0.5)

    def left(self, a: Tensor) -> Tensor:
        """[..., d] → [..., R·d]."""
        return linear(a, self.u)

    def right(self, b: Tensor) -> Tensor:
        """[..., d] → [..., R·d]."""
        return linear(b, self.v)

    def project(self, vectors: Tensor) -> Projected:
        return Projected(vectors, self.left(vectors), self.right(vectors))

    def output(self, terms: Tensor) -> Tensor:
        """[..., R·d] → [..., d]. It is linear, so sums and differences are cheaper taken before it."""
        return linear(terms, self.w)

    def combine(self, left: Tensor, right: Tensor, gate: Tensor | None = None) -> Tensor:
        """The product of two projected operands, each rank-one term scaled by `gate` if there is one."""
        terms = left * right
        return self.output(terms if gate is None else terms * gate)

    def operators(self, a: Tensor) -> Tensor:
        """[..., d] → [..., d, d]: the matrix of multiplying by `a` from the left."""
        return (self.w * self.left(a)[..., None, :]) @ self.v

    def forward(self, a: Tensor, b: Tensor, gate: Tensor | None = None) -> Tensor:
        return self.combine(self.left(a), self.right(b), gate)
