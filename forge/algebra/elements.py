"""Learned elements: fibers, the identity and the inverse."""

import torch
from torch import Tensor, nn


def unit_rms(vectors: Tensor) -> Tensor:
    """Scale each vector to a root mean square of 1."""
    return vectors * torch.rsqrt(vectors.square().mean(-1, keepdim=True) + 1e-12)


class Fibers(nn.Module):
    """One learned vector for each of `count` elements. Calling it gives them all, as [count, d].

    Normalised fibers cannot meet the axioms by shrinking to zero. Their weights start at norm 1, so that
    the first steps turn them quickly; plain fibers start unit-normal.
    """

    parameter_role = "fiber"

    def __init__(self, count: int, dim: int, normalized: bool = False) -> None:
        super().__init__()
        self.normalized = normalized
        self.weight = nn.Parameter(torch.randn(count, dim) / (dim**0.5 if normalized else 1.0))

    def forward(self) -> Tensor:
        return unit_rms(self.weight) if self.normalized else self.weight


class Identity(Fibers):
    """The learned identity element, as [1, d]."""

    parameter_role = "product"

    def __init__(self, dim: int, normalized: bool = False) -> None:
        super().__init__(1, dim, normalized)


class InverseMap(nn.Sequential):
    """The learned inverse as a two-layer MLP, which applies to any vector."""

    parameter_role = "product"

    def __init__(self, dim: int) -> None:
        super().__init__(nn.Linear(dim, 2 * dim), nn.GELU(), nn.Linear(2 * dim, dim))


class InverseTable(nn.Module):
    """The learned inverse as one normalised vector for each element of a finite set."""

    def __init__(self, count: int, dim: int) -> None:
        super().__init__()
        self.fibers = Fibers(count, dim, normalized=True)

    def forward(self, elements: Tensor) -> Tensor:
        """The inverses of all the elements, in their order."""
        return self.fibers()
