"""The closed-form fit. Lagrange's equations are linear in nearly all of a structured head's weights."""

from itertools import product

import torch
from torch import Tensor

from forge.heads.hamiltonian.structured.design import Kinematics
from forge.heads.hamiltonian.structured.head import StructuredHead
from forge.jacobians import row_jacobians

REFINEMENTS = 5
ENTRIES_AT_ONCE = 2**20
RIDGE = 1e-13


def _imbalance(head: StructuredHead, rows: Tensor) -> list[Tensor]:
    q, v, rate, *p = rows.split(head.dim, dim=1)
    if not p:
        return [head.inertia.reaction(q, v, rate) - head.applied(q, v)]
    return [rate - head.inertia.turning(q, v) - head.applied(q, v), head.inertia.momentum(q, v) - p[0]]


def _rows(data: Kinematics) -> Tensor:
    """The rate of measured momenta has far less noise than the second derivative of the positions."""
    rest = [data.a] if data.p is None or data.push is None else [data.push, data.p]
    return torch.cat([data.q, data.v, *rest], dim=1)


def _step(head: StructuredHead, data: Kinematics, names: list[str]) -> None:
    """One least-squares solve for these parameters. What the data leaves open stays as it is."""
    rows = _rows(data)
    # Dividing by the masses gives light and heavy bodies an equal say.
    masses = (head.inertia.mean_diagonal(data.q) @ head.inertia.values).abs()
    weights = data.trust / masses.clamp_min(1e-12 * masses.max()).repeat(1 if data.p is None else 2)
    chunk, normal = max(16, ENTRIES_AT_ONCE // (head.size * head.dim)), torch.zeros(())
    for part, weight in zip(rows.split(chunk), weights.split(chunk), strict=True):
        errors, jacobian = row_jacobians(head, _imbalance, part, names, by_rows=False)
        both = (torch.cat([jacobian, errors[..., None]], dim=2) * weight[..., None]).flatten(0, 1)
        normal = normal + both.T @ both
    scale = normal.diagonal()[:-1].sqrt()
    scale = torch.where(scale > 1e-12 * scale.max(), 1 / scale, 0)
    matrix = normal[:-1, :-1] * scale * scale[:, None] + RIDGE * len(scale) * torch.eye(len(scale))
    change = (torch.linalg.solve_ex(matrix, normal[:-1, -1] * scale)[0] * scale).nan_to_num(0, 0, 0)
    parameters = [head.get_parameter(name) for name in names]
    for parameter, part in zip(parameters, change.split([one.numel() for one in parameters]), strict=True):
        parameter -= part.view(parameter.shape)


@torch.no_grad()
def misfit(head: StructuredHead, data: Kinematics) -> float:
    """The error of the head's accelerations and momenta, relative to the data's accelerations.

    It is infinite for a mass matrix that is not positive.
    """
    if torch.linalg.cholesky_ex(head.inertia(data.q)[0])[1].any():
        return torch.inf
    errors = torch.cat([head.velocity(data.q, part) for part in _imbalance(head, _rows(data))], dim=1).square()
    size = (data.a * data.trust).square().sum().clamp_min(1e-12 * data.trust.square().sum())
    return float(((errors * data.trust**2).sum() / size).sqrt().nan_to_num(torch.inf, torch.inf))


def _copy(head: StructuredHead) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in head.state_dict().items()}


@torch.no_grad()
def solve(head: StructuredHead, data: Kinematics) -> None:
    """Fit a new head to estimated accelerations."""
    inertia, anchor = head.inertia, head.frame.anchor
    diagonal = inertia.mean_diagonal(data.q)
    if anchor is not None:
        # Holding a single mass would let the fit shrink the others, and their equations, to nothing.
        inertia.hold(diagonal.sum(0), float((diagonal @ inertia.values).sum()))
    names = [name for name, _ in head.named_parameters()]
    linear, start, tried = [name for name in names if name.endswith("coefficients")], _copy(head), []
    for variant in product(*(term.variants() for term in head.potentials)):
        head.load_state_dict(start)
        for term, values in zip(head.potentials, variant, strict=True):
            for name, value in values.items():
                getattr(term, name).fill_(value)
            term.place(data)
        _step(head, data, linear)
        tried.append((misfit(head, data), _copy(head)))
    error, best = min(tried, key=lambda pair: pair[0])
    head.load_state_dict(best)
    # The centre and the exponent are not linear, and fitted masses change the equations' weights.
    for _ in range(REFINEMENTS if names != linear else int(len(inertia.coefficients) > 1)):
        _step(head, data, names)
        before, error = error, misfit(head, data)
        best = _copy(head) if error < before else best
        if not error < 0.9 * before:
            break
    head.load_state_dict(best)
    if anchor is not None:
        factor = head.frame.masses[anchor] / (diagonal[anchor] @ inertia.values).abs().clamp_min(1e-100)
        for name in linear:
            head.get_parameter(name).mul_(factor)
        inertia.offset.mul_(factor)
        inertia.hold(diagonal[anchor], head.frame.masses[anchor])
    inertia.usual.copy_(diagonal @ inertia.values)
