"""The page about a population: a section for each question that Dixon asks."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from forge.analysis.arrays import TableArrays
from forge.analysis.population import GROKKED
from forge.analysis.population.sample import Sample, Unavailable, accuracy_of, grokked
from forge.analysis.section import Section
from forge.errors import InputError
from forge.progress import progress_bar
from forge_apps.group.population.sections import budget, causes, connectivity, decoding, spread
from forge_apps.group.population.settings import PopulationAnalyzeSettings

LEAST_MODELS = 4
Measure = Callable[[Sample, PopulationAnalyzeSettings], Section]
# By their keys in analysis.json. A measure's section gets its title here, and its results that key.
_MEASURES: dict[str, tuple[str, Measure]] = {
    "scaffold": ("The Fourier scaffold", spread.scaffold),
    "ladder": ("The dimension ladder", spread.ladder),
    "connectivity": ("Mode connectivity", connectivity.connectivity),
    "budget": ("The irrep-energy budget", budget.budget),
    "decoding": ("Decoding the function's geometry", decoding.decoding),
    "units": ("Amplitudes and phases of single units", budget.units),
    "interventions": ("Interventions on the budget", causes.interventions),
    "perturbations": ("Perturbing the weights", causes.perturbations),
    "schedule": ("The effect of schedule", budget.schedule),
}


def _filter_section(models: Sequence[TableArrays], kept: Sequence[TableArrays]) -> Section:
    known = [accuracy for model in models if (accuracy := accuracy_of(model)) is not None]
    seeds = {model.seed for model in kept} - {None}
    unknown, said = len(models) - len(known), []
    if known:
        said.append(f"{len(kept) - unknown} of {len(known)} models reach {GROKKED:.0%} held-out accuracy.")
    if unknown:
        said.append(f"The accuracy of {unknown} is unknown, so they are kept, though they may not have generalised.")
    if len(kept) < LEAST_MODELS:
        said.append(f"A population's measures need at least {LEAST_MODELS} that have generalised, so none is taken.")
    else:
        said.append(f"The population is these {len(kept)} (seeds: {len(seeds) or 'unknown'}).")
    notes = []
    if any(model.held_out_accuracy is None for model in models):
        notes.append(
            "Some models mark no held-out cells, so their last logged held-out accuracy stands in, or else "
            "that on the whole table. Give `train` and `logits` for an exact filter."
        )
    results = {"models": len(models), "grokked": len(kept) - unknown, "seeds": len(seeds)}
    members = {"members": [one.name for one in kept]}
    return Section("The population", " ".join(said), notes, results=results | members)


def population_sections(
    models: Sequence[TableArrays], settings: PopulationAnalyzeSettings | None = None
) -> list[Section]:
    """Every measure that these models of one table allow, with its results under the key `population`."""
    first, settings = models[0], settings or PopulationAnalyzeSettings()
    for model in models:
        if model.order != first.order or not np.array_equal(np.asarray(model.table), np.asarray(first.table)):
            raise InputError(f"{first.name} and {model.name} are of different tables. Analyse one table at a time.")
    kept = grokked(models)
    opening, sections = _filter_section(models, kept), []
    results = dict(opening.results)
    if len(kept) >= LEAST_MODELS:
        sample = Sample(kept)
        with progress_bar("analysing", len(_MEASURES)) as show:
            for done, (key, (title, measure)) in enumerate(_MEASURES.items()):
                show(done, title)
                try:
                    section = measure(sample, settings)
                except Unavailable as reason:
                    section = Section(title, f"Not measured. {reason}", headline=False)
                results[key] = section.results or None
                sections.append(replace(section, title=title, results={}))
    if missing := [section.title.lower().removeprefix("the ") for section in sections if not section.headline]:
        opening = replace(
            opening, finding=f"{opening.finding} Not measured, as the page explains: {'; '.join(missing)}."
        )
    return [replace(opening, results={"population": results}), *sections]
