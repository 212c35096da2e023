"""From the runs or files that `analyze` was given to the arrays of every member."""

from collections.abc import Sequence

import forge
from forge.analysis.arrays import TableArrays
from forge.analysis.layout import read_arrays
from forge.analysis.sources import Source
from forge.errors import InputError
from forge_apps.group.analysis.runs import model_arrays
from forge_apps.group.population.model import Population


def member_arrays(population: Population, prefix: str = "") -> list[TableArrays]:
    """Each member as the arrays that the measures take."""
    return [
        model_arrays(
            member.model,
            f"{prefix}member {number}",
            table=population.cells,
            seed=member.seed,
            settings={"condition": f"rate {member.lr:g}, decay {member.decay}", "weight_decay_peak": member.peak},
        )
        for number, member in enumerate(population)
    ]


def open_members(sources: Sequence[Source], step: int | None) -> list[TableArrays]:
    """Several runs make one population, as when more seeds were trained later."""
    if len(heads := {source.run.config["head"] for source in sources if source.run}) > 1:
        raise InputError(f"These populations have different heads: {', '.join(sorted(heads))}. Analyse each alone.")
    models = []
    for source in sources:
        if source.run is None:
            models.append(read_arrays(source.path, source.name))
        else:
            population = forge.load(source.path, step=step, head=source.head)
            models += member_arrays(population, f"{source.name}, " if len(sources) > 1 else "")
    return models
