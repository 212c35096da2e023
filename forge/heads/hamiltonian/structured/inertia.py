"""The mass matrix: diagonal and constant, or a series in the coordinates."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from forge.heads.hamiltonian.structured.design import Array, Frame, Structure, add_constants, arrays, tensor_of
from forge.heads.hamiltonian.structured.series import Basis, Term, terms_up_to


class Inertia(nn.Module):
    """M is linear in `values`. Where motion cannot tell their common factor, `hold` ties one to the rest."""

    mix: Tensor
    offset: Tensor
    usual: Tensor
    """The mean of M's diagonal over the data."""

    def __init__(self, start: np.ndarray, frame: Frame) -> None:
        super().__init__()
        self.coefficients = nn.Parameter(tensor_of(start))
        self.register_buffer("mix", tensor_of(np.eye(len(start))))
        self.register_buffer("offset", tensor_of(np.zeros(len(start))))
        self.register_buffer("usual", tensor_of(frame.masses))

    @property
    def values(self) -> Tensor:
        return self.coefficients @ self.mix + self.offset

    def hold(self, weights: Tensor, total: float) -> None:
        """Keep weights · values at `total`."""
        self.coefficients.copy_(self.values)
        tied = int(weights.abs().argmax())
        self.mix.copy_(torch.eye(len(weights)))
        self.mix[:, tied] = -weights / weights[tied]
        self.mix[tied] = 0
        self.offset.zero_()[tied] = total / weights[tied]

    def mean_diagonal(self, q: Tensor) -> Tensor:
        """The map [dim, values] to the mean of M's diagonal over these rows."""
        raise NotImplementedError

    def forward(self, q: Tensor) -> tuple[Tensor, Tensor]:
        """M [rows, dim, dim], and its slopes [rows, along, dim, dim]."""
        raise NotImplementedError

    def momentum(self, q: Tensor, v: Tensor) -> Tensor:
        return (self(q)[0] * v[:, None]).sum(-1)

    def turning(self, q: Tensor, v: Tensor) -> Tensor:
        """∂T/∂q at a fixed velocity."""
        return ((self(q)[1] * v[:, None, None]).sum(-1) * v[:, None]).sum(-1) / 2

    def reaction(self, q: Tensor, v: Tensor, a: Tensor) -> Tensor:
        """The force that this motion needs: d(Mv)/dt − ∂T/∂q."""
        matrix, slopes = self(q)
        turned = (slopes * v[:, None, None]).sum(-1)
        return (matrix * a[:, None]).sum(-1) + (turned * v[..., None]).sum(1) - (turned * v[:, None]).sum(-1) / 2

    def motion(self, xp: Any) -> Callable[[Array, Array], tuple[Array, Array | None]]:
        """(q, p) → the velocity, and the inertial force if M depends on q."""
        raise NotImplementedError


class Masses(Inertia):
    """A factor on the expected masses: one for all, for each species, or for each coordinate."""

    groups: Tensor

    def __init__(self, structure: Structure, frame: Frame) -> None:
        group, masses = np.arange(len(frame.unit)) * (structure.inertia == "diagonal"), np.array(frame.masses)
        for body, species in zip(structure.bodies, structure.species, strict=True):
            group[list(body)] = species * (structure.inertia == "diagonal")
        groups = (group[:, None] == np.unique(group)) * masses[:, None]
        # Columns in unlike units start with like kinetic energies, whatever their numbers suggest.
        groups /= groups.max(0)
        alike = structure.inertia == "diagonal" and not structure.bodies
        super().__init__(np.ones(groups.shape[1]) if alike else masses @ groups / np.square(groups).sum(0), frame)
        add_constants(self, groups=groups)

    @property
    def masses(self) -> Tensor:
        return self.groups @ self.values

    def mean_diagonal(self, q: Tensor) -> Tensor:
        return self.groups

    def forward(self, q: Tensor) -> tuple[Tensor, Tensor]:
        rows, dim = q.shape
        return torch.diag(self.masses).expand(rows, dim, dim), q.new_zeros(()).expand(rows, dim, dim, dim)

    def momentum(self, q: Tensor, v: Tensor) -> Tensor:
        return v * self.masses

    def turning(self, q: Tensor, v: Tensor) -> Tensor:
        return torch.zeros_like(v)

    def reaction(self, q: Tensor, v: Tensor, a: Tensor) -> Tensor:
        return a * self.masses

    def motion(self, xp: Any) -> Callable[[Array, Array], tuple[Array, Array | None]]:
        [inverse] = arrays(xp, 1 / self.masses)
        return lambda q, p: (p * inverse, None)


def _of_a_chain(i: int, j: int, term: Term) -> bool:
    return not term.degree or (term.degree == 2 and (term.waves[i], term.waves[j]) == (1, -1))


class MassMatrix(Inertia):
    """`entries` holds each coefficient's row, column and term."""

    placing: Tensor

    def __init__(self, structure: Structure, frame: Frame) -> None:
        dim = len(frame.unit)
        terms = terms_up_to(structure.inertia_degree, dim, structure.periodic)
        entries = ((*cell, term) for term in terms for cell in combinations_with_replacement(range(dim), 2))
        entries = (entry for entry in entries if not structure.linked or _of_a_chain(*entry))
        labelled = {f"inertia {index}": entry for index, entry in enumerate(entries)}
        kept = {label: entry for label, entry in labelled.items() if label not in structure.dropped}
        essential = [i == j and not any(term.powers + term.waves) for i, j, term in kept.values()]
        super().__init__(np.array(essential), frame)
        self.entries = list(kept.values())
        self.labels = [None if needed else label for label, needed in zip(kept, essential, strict=True)]
        used = list(dict.fromkeys(term for *_, term in self.entries))
        self.basis = Basis(used, frame, True, True)
        placing = np.zeros((len(used), dim, dim, len(kept)))
        for index, (i, j, term) in enumerate(self.entries):
            placing[used.index(term), [i, j], [j, i], index] = 1
        add_constants(self, placing=placing)

    def _weights(self) -> Tensor:
        """Features → M and its slopes, flattened."""
        cells = (self.values @ self.placing.flatten(0, 2).T).view(len(self.placing), -1)
        return (cells.T @ self.basis.maps.flatten(0, 1).T).T.reshape(self.basis.size, -1)

    def mean_diagonal(self, q: Tensor) -> Tensor:
        means = self.basis.features(torch)(q).mean(0) @ self.basis.maps[:, 0]
        return torch.einsum("t,tiik->ik", means, self.placing)

    def forward(self, q: Tensor) -> tuple[Tensor, Tensor]:
        rows, dim = q.shape
        both = (self.basis.features(torch)(q) @ self._weights()).view(rows, 1 + dim, dim, dim)
        return both[:, 0], both[:, 1:]

    def motion(self, xp: Any) -> Callable[[Array, Array], tuple[Array, Array | None]]:
        features, [weights], dim = self.basis.features(xp), arrays(xp, self._weights()), len(self.usual)
        eye = torch.eye(dim).to(self.usual)
        first, second, halves = arrays(
            xp,
            eye.repeat_interleave(dim, 1).repeat(1, dim),
            eye.repeat(1, dim**2),
            eye.repeat_interleave(dim**2, 0) / 2,
        )

        def evaluate(q: Array, p: Array) -> tuple[Array, Array]:
            both = features(q) @ weights
            v = xp.linalg.solve(both[:, : dim**2].reshape(-1, dim, dim), p[..., None])[..., 0]
            # ½·vᵀ(∂M/∂q)v. Products with fixed matrices are far faster than sums over short axes.
            return v, (both[:, dim**2 :] * (v @ first) * (v @ second)) @ halves

        return evaluate
