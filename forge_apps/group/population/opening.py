"""From the runs or files that `analyze` was given to the arrays of every member."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import nn

import forge
from forge.analysis.arrays import TableArrays
from forge.analysis.layout import head_weights, read_arrays
from forge.analysis.sources import Source
from forge.heads.group_table import TableHead
from forge_apps.group.population.model import Population


@torch.no_grad()
def _logits(head: nn.Module, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return head(torch.from_numpy(left).long(), torch.from_numpy(right).long()).numpy()


def member_arrays(population: Population, prefix: str = "") -> list[TableArrays]:
    """Each member as the arrays that the measures take."""
    models = []
    for number, member in enumerate(population):
        head, name = member.head, f"{prefix}member {number}"
        given = head.arrays() if isinstance(head, TableHead) else {}
        weights = {key: one if isinstance(one, str) else one.detach().numpy() for key, one in given.items()}
        settings: dict[str, float | None] = {"lr": member.lr, "weight_decay": member.weight_decay}
        if member.peak is not None:
            settings |= {"weight_decay_peak": member.peak, "weight_decay_period": member.period}
        models.append(
            TableArrays(
                name=name,
                labels=population.labels,
                table=population.cells,
                train=population.known,
                seed=member.seed,
                settings=settings,
                given_logits=partial(_logits, head),
                **head_weights(weights, len(population.labels), name),
            )
        )
    return models


def open_members(sources: Sequence[Source], step: int | None) -> list[TableArrays]:
    """Several runs make one population, as when more seeds were trained later."""
    models = []
    for source in sources:
        if source.run is None:
            models.append(read_arrays(source.path, source.name))
        else:
            population = forge.load(source.path, step=step, head=source.head)
            models += member_arrays(population, f"{source.name}, " if len(sources) > 1 else "")
    return models
