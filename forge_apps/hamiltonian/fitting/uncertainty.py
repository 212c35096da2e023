"""How well a fit's weights are known, and which could as well be zero."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from forge.heads.hamiltonian.structured.design import Structure
from forge.heads.hamiltonian.structured.friction import friction_terms
from forge.heads.hamiltonian.structured.inertia import MassMatrix
from forge_apps.hamiltonian.fitting.shooting import Shot
from forge_apps.hamiltonian.fitting.task import EXACT, inverse_root
from forge_apps.hamiltonian.model import Dynamics

DRAWS = 48
SIGNIFICANT, DRIVING_SHARE = 4.0, 0.02


def covariance_root(shot: Shot) -> Tensor:
    """R, with R·Rᵀ the covariance of the weights.

    Residuals that a model's error leaves are smooth, and say less than as many independent ones. The variance
    is therefore the largest that sums over blocks of any length show.
    """
    residuals, variance = np.nan_to_num(shot.residuals), max(shot.score.error, EXACT / 20) ** 2
    length = 4
    while 2 * length <= np.bincount(shot.window).max() and (blocks := len(residuals) // length) >= 4:
        sums = residuals[: blocks * length].reshape(blocks, length, -1).sum(1)
        variance, length = max(variance, np.square(sums).mean() / length / (1 + (2 / sums.size) ** 0.5)), 2 * length
    return inverse_root(shot.normal) * variance**0.5


def draws(model: Dynamics, shot: Shot) -> list[Dynamics]:
    """Models that the data could as well have given. Their scatter is the uncertainty of anything read off."""
    root, centre, models = covariance_root(shot), parameters_to_vector(model.parameters()).detach().cpu(), []
    normal = torch.randn(len(root), DRAWS, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    # With few weights, the draws can have exactly the covariance that they should.
    normal = torch.linalg.qr(normal.T)[0].T * DRAWS**0.5 if len(root) <= DRAWS else normal
    for step in (root @ normal).T:
        models.append(deepcopy(model).cpu())
        vector_to_parameters(centre + step, models[-1].parameters())
    return models


def _labels(model: Dynamics) -> list[str | None]:
    """One for each weight, or None where it cannot be dropped."""
    terms = {f"head.{name}": term for name, term in model.structured.labelled().items()}
    return [
        label
        for name, parameter in model.named_parameters()
        for label in (terms[name].labels if name in terms else [None] * parameter.numel())
    ]


def without(model: Dynamics, labels: list[str]) -> Structure:
    head = model.structured
    structure = replace(head.structure, dropped=(*head.structure.dropped, *labels))
    kinds = {kind for kind, _ in friction_terms(structure, model.dim).values()}
    friction = tuple(kind for kind in structure.friction if kind in kinds)
    # Terms are numbered from the lowest degree up, so a lower degree keeps the labels of the rest.
    terms = zip(head.series.labels, head.series.terms, strict=True) if head.series else ()
    degree = max((term.degree for label, term in terms if label not in labels), default=0)
    structure = replace(structure, friction=friction, degree=degree)
    if isinstance(inertia := head.inertia, MassMatrix):
        entries = zip(inertia.labels, inertia.entries, strict=True)
        structure = replace(
            structure, inertia_degree=max(term.degree for label, (*_, term) in entries if label not in labels)
        )
        if model.dim == 1 and not structure.inertia_degree:
            return replace(structure, inertia="fixed")
    return structure


def _eliminate(model: Dynamics, shot: Shot, eligible: Collection[str | None], signed: bool, limit: float) -> list[str]:
    """Hold the weakest eligible coefficient at zero, again and again, while it is under `limit` deviations."""
    root, labels, dropped = covariance_root(shot), _labels(model), []
    values = parameters_to_vector(model.parameters()).detach().cpu().clone()
    free = torch.tensor([label is not None and label in eligible for label in labels]) & (root.abs().amax(1) > 0)
    while free.any():
        sigmas = ((values if signed else values.abs()) / root.norm(dim=1)).where(free, torch.inf)
        if not sigmas[weakest := int(sigmas.argmin())] < limit:
            break
        # That moves the others, and narrows them, as their covariance says.
        direction = root[weakest] / root[weakest].norm()
        along = root @ direction
        values, root = values - along * values[weakest] / along[weakest], root - torch.outer(along, direction)
        free[weakest] = False
        dropped.append(str(labels[weakest]))
    return dropped


def insignificant(model: Dynamics, shot: Shot) -> list[str]:
    """Labels of the coefficients that could as well be zero."""
    return _eliminate(model, shot, _labels(model), False, SIGNIFICANT)


def negative_friction(model: Dynamics, shot: Shot) -> list[str]:
    """Labels of the friction terms that must go, for none to be negative."""
    friction = model.structured.friction
    return _eliminate(model, shot, friction.labels, True, 0) if friction else []


def drives(model: Dynamics, shot: Shot) -> bool:
    """Whether the friction would push the motion on.

    One term may be negative where the others outweigh it, at every speed down to rest: real friction often
    falls as sliding starts.
    """
    if (friction := model.structured.friction) is None:
        return False
    states = shot.states[~np.isnan(shot.states).any(1)][:: len(shot.states) // 1024 + 1]
    power = friction.power(model.velocities(states) * np.array([1, 0.3, 0.1, 0.03])[:, None, None])
    return bool((power.clip(min=0).sum(1) > -DRIVING_SHARE * power.sum(1)).any())
