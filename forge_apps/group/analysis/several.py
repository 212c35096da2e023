"""The page about several models."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from forge.analysis.arrays import TableArrays
from forge.analysis.associator import associativity_growth, shuffled_table
from forge.analysis.ranks import rank_bounds
from forge.analysis.section import Section
from forge.analysis.wedderburn import separating_classes
from forge.bins import binned
from forge.runs.figures import ReportTable
from forge.words import counted
from forge_apps.group.analysis.field import Field
from forge_apps.group.analysis.mechanisms import components_section, spectra_section, timing_section
from forge_apps.group.analysis.speed import scaling_section, speed_section
from forge_apps.group.analysis.study import Study
from forge_apps.group.analysis.words import MOST_SAID, PAPER, dimensions, listing, not_measured, span

MOST_LISTED = 300
_KEYS = ("conditions", "scaling_laws", "sign_tests", "frobenius_schur_tests", "axiom_leads")


def _table(name: str, studies: Sequence[Study]) -> tuple[dict[str, Any], list[Any]]:
    """One table's entry in analysis.json, and its row on the page."""
    recoveries = [study.wedderburn for study in studies if not isinstance(study.wedderburn, str)]
    order, recovered = studies[0].model.order, sum(one["is_true_table"] is not False for one in recoveries)
    entry: dict[str, Any] = {"table": name, "order": order, "models": len(studies), "recovered": recovered}
    row = [name, order, f"{recovered} of {len(studies)}"]
    if (blocks := next((study.blocks for study in studies if study.blocks), None)) is None:
        return entry, [*row, f"none, as {studies[0].no_group}", None, None, None]
    group = blocks.characters
    bounds, separating = rank_bounds(group), separating_classes(group)
    near, control = (associativity_growth(one).exponent for one in (group.cells, shuffled_table(group.cells)))
    entry |= {
        "irrep_dimensions": group.dimensions,
        "frobenius_schur": group.indicators,
        "separating_classes": separating,
        "rank_bounds": asdict(bounds),
        "associativity": {"exponent": near, "control_exponent": control},
    }
    ranks, growth = f"{span(bounds.lower, bounds.refined)} ({bounds.naive:,})", f"{near:.2f} ({control:z.2f})"
    return entry, [*row, dimensions(group.dimensions), f"{separating:,} of {len(group.values) - 1:,}", ranks, growth]


def _overview(field: Field) -> Section:
    counts = Counter(study.standing.generalised for study in field.studies)
    standings = {True: "generalised", False: "did not generalise", None: "not shown to generalise"}
    recovered = sum(study.recovered is not None for study in field.studies)
    remarks = list(dict.fromkeys(remark for study in field.studies for remark in study.model.remarks))
    finding = (
        f"{counted(len(field.studies), 'model')} in {counted(len(field.conditions), 'condition')}: "
        f"{listing([f'{counts[state]:,} {words}' for state, words in standings.items() if counts[state]])}. "
        f"A group is recovered from {counted(recovered, 'predicted table')}."
    )
    by_table = {name: [study for one in some for study in one.studies] for name, some in field.tables.items()}
    entries, rows = zip(*(_table(name, studies) for name, studies in by_table.items()), strict=True)
    header = ("table", "order", "recovered", "irreps", "classes that suffice", "CP rank (Σ dim³)", "power of ε")
    caption = (
        "Recovered counts the models whose predicted table is within 1% of the group. The last three columns are of it "
        "alone: the classes whose own class sum shows every irrep (Proposition 3), bounds on the complex rank "
        "(Proposition 1), and how the associativity loss grows near it, and near a shuffled table (Proposition 2)."
    )
    finding, table = " ".join([finding, *remarks[:MOST_SAID]]), ReportTable("Tables", caption, header, rows)
    return Section("Groups", finding, [PAPER], tables=[table], results={"tables": entries})


def _each(field: Field) -> Section:
    names = {study: one.names for one in field.conditions for study in one.studies}
    models = [{"name": study.model.name, **names[study], "seed": study.model.seed, **study.results} for study in names]
    rows, labels = [], [field.label(one) for one in field.conditions for _ in one.studies]
    for model, label in zip(models[:MOST_LISTED], labels, strict=False):
        modes, losses = model["spectrum"] or {}, model["ablation"] or {}
        numbers = modes.get("effective_modes"), losses.get("restricted"), losses.get("excluded")
        steps = model["steps_to_99"] and round(model["steps_to_99"])
        rows.append([model["name"], label, model["held_out_accuracy"], steps, model["is_group"], *numbers])
    header = ("model", "condition", "held out", "steps to 99%", "a group", "modes", "restricted loss", "excluded loss")
    table = ReportTable("Models", "A dash is a measure that does not apply. analysis.json says why.", header, rows)
    finding = "Analyse one by itself for its figures, its controls and its snapshots."
    if len(models) > MOST_LISTED:
        finding += f" These are the first {MOST_LISTED}; analysis.json has all {len(models):,}."
    return Section("Each model", finding, tables=[table], results={"models": models}, headline=False)


def _architecture(model: TableArrays) -> tuple[object, ...]:
    shapes = (None if array is None else array.shape for array in (model.left_weight, model.readout))
    return model.activation, model.has_hidden, model.has_logits, *shapes


def _population(field: Field) -> list[Section] | str:
    """Arrays of one table may be a population like Dixon's. forge's own populations have their own app."""
    if len(field.tables) > 1 or any(study.subject.snapshots is not None for study in field.studies):
        return []
    models = [study.model for study in field.studies]
    usable = [model for model in models if model.has_hidden or model.has_logits or model.readout is not None]
    if not usable:
        return "it needs `logits`, `hidden` and `readout`, or the weights that give them"
    from forge_apps.group.population.sections import population_sections

    alike = max(binned(_architecture, usable).values(), key=len)
    first, *rest = population_sections(alike)
    if len(alike) < len(models):
        chosen = f"A population has one architecture, so it is taken from the {len(alike)} models like {alike[0].name}."
        first = replace(first, finding=f"{chosen} {first.finding}")
    return [first, *rest]


def sections_of_several(field: Field) -> list[Section]:
    found = {
        "grokking time": speed_section(field),
        "the scaling law": scaling_section(field),
        "spectra": spectra_section(field),
        "rank-one components": components_section(field),
        "the axioms' timing": timing_section(field),
    }
    sections = [_overview(field), *(one for one in found.values() if isinstance(one, Section))]
    absent: dict[str, Any] = {key: [] for key in _KEYS if not any(key in section.results for section in sections)}
    sections[0] = replace(sections[0], results={**sections[0].results, **absent})
    reasons = {name: reason for name, reason in found.items() if isinstance(reason, str)}
    if isinstance(population := _population(field), str):
        reasons["a population's measures"], population = population, []
    return [*sections, *population, *not_measured(reasons), _each(field)]
