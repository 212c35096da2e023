"""The page about one model."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from forge.analysis.associator import associativity_growth, shuffled_table
from forge.analysis.components import component_masses
from forge.analysis.inference import SIGNIFICANT
from forge.analysis.ranks import rank_bounds
from forge.analysis.section import Section
from forge.analysis.spectrum import TOP, dimension_shares
from forge.groups.characters import Characters
from forge.groups.isotypic import Blocks
from forge.runs.figures import ReportTable
from forge.words import counted
from forge_apps.group.analysis import figures
from forge_apps.group.analysis.snapshots import snapshot_section
from forge_apps.group.analysis.study import Study, bilinear_factors
from forge_apps.group.analysis.words import (
    MOST_ROWS,
    PAPER,
    Numbers,
    dimensions,
    listing,
    not_measured,
    span,
    step,
)

KINDS = {1: "real", 0: "complex", -1: "quaternionic"}
MOST_CLASSES_IN_JSON = 128


def _standing(study: Study) -> Section:
    sentence = study.standing.sentence
    if study.true_witness and study.recovered is None:
        sentence += f" The table is no group: {study.true_witness}."
    elif study.predicted_witness and study.recovered is None:
        sentence += f" Its predicted table is no group: {study.predicted_witness}."
    notes = []
    if study.standing.generalised is False:
        notes.append("To measure it all the same, add --min-accuracy 0.")
    elif study.spectral_basis[0] is None and study.embedding_of(study.model) is not None:
        notes.append(f"For the embedding's spectrum over a group of your choice, add --basis Z{study.model.order}.")
    notes.append(PAPER)
    drawn = [figures.accuracy(study)] if {"train_accuracy", "held_out_accuracy"} & set(study.model.curves) else []
    return Section("Generalisation", " ".join([sentence, *study.model.remarks]), notes, drawn, results=study.results)


def _spectrum(study: Study, found: Numbers) -> Section:
    blocks = study.spectral_basis[0]
    assert blocks is not None
    generator, count = blocks.characters.generator, len(blocks) - 1
    noun = "irrep blocks" if generator is None else "frequencies"
    chance = f"p = {found['p_value']:.2g} against {found['shuffles']} shuffles of its elements"
    if found["p_value"] > SIGNIFICANT:
        finding = f"The embedding prefers no {noun} beyond chance ({chance})."
    elif generator is None:
        flat = dimension_shares(blocks)
        places = [place for place in np.argsort(-found["shares"]) if found["shares"][place] > flat[place]]
        finding = (
            f"The embedding has {found['shares'][places].sum():.0%} of its energy in {flat[places].sum():.0%} of the "
            f"dimensions, in the irrep{'s' * (len(places) > 1)} "
            f"{listing([found['blocks'][place] for place in places])} ({chance})."
        )
    else:
        finding = (
            f"The embedding uses {found['effective_modes']:.1f} effective frequencies of {count}, and "
            f"{found['shuffled_effective_modes']:.1f} when shuffled ({chance})."
        )
    measures = {"entropy, nats": "entropy", "effective modes": "effective_modes"}
    measures = ({"top-10 mass": "top_10_mass"} if count > TOP else {}) | measures
    most = {"top_10_mass": TOP / count, "entropy": float(np.log(count)), "effective_modes": count}
    rows = [(label, found[key], found[f"shuffled_{key}"], most[key]) for label, key in measures.items()]
    caption = "The constant part is left out. Shuffling the elements keeps the embedding's rank and scale."
    note = "A block is named by its irrep's dimension. A complex irrep shares one with its conjugate."
    if generator is not None:
        element = study.model.labels[study.spectral_basis[1][generator]]
        note = f"Frequency k makes k turns over the powers of the element {element}."
    table = ReportTable("Concentration", caption, ("", "embedding", "shuffled", "equal shares"), rows)
    return Section("Spectrum of the embedding", finding, [note], [figures.spectrum(found, blocks)], [table])


def _ablation(study: Study, found: Numbers) -> Section:
    assert study.blocks is not None
    key, others = found["key_blocks"], found["control_blocks"]
    noun = "irreps" if study.blocks.characters.generator is None else "frequencies"
    unseen = study.model.train is not None and not study.model.train.all()
    restricted, excluded = ("held-out", "training") if unseen else ("all", "all")
    extent = f"{len(key)} of {len(study.blocks) - 1}, with {found['key_share']:.0%} of the energy"
    finding = (
        f"With only the key {noun} ({extent}) the loss is {found['restricted']:.2g}, and "
        f"without them {found['excluded']:.2g}; the whole model's is {found['held_out']:.2g}. With "
        f"{counted(len(others), 'other')} in their place, the two are {found['control_restricted']:.2g} and "
        f"{found['control_excluded']:.2g}."
    )
    rows = [
        ("whole model", found["held_out"], found["train"]),
        (f"key: {listing(key, 12)}", found["restricted"], found["excluded"]),
        (f"control: {listing(others, 12)}", found["control_restricted"], found["control_excluded"]),
        ("guessing", *[float(np.log(study.model.order))] * 2),
    ]
    caption = (
        "Cross-entropy when the logits keep only, or lose, the part that depends on the product ab through these "
        f"{noun}. If the key ones carry the answer, their restricted loss is low and their excluded loss high, and "
        "the control's are the other way round. Key ones are those with more than their share of the energy."
    )
    header = ("", f"restricted, on {restricted} cells", f"excluded, on {excluded} cells")
    return Section("Restricted and excluded losses", finding, tables=[ReportTable("Losses", caption, header, rows)])


def _character(value: complex) -> str:
    real, imaginary = (round(part, 3) + 0.0 for part in (value.real, value.imag))
    return f"{real:g}" if not imaginary else f"{real:g}{imaginary:+g}i" if real else f"{imaginary:g}i"


def _irreps_table(blocks: Blocks, labels: list[str]) -> ReportTable:
    group = blocks.characters
    if len(group.values) > MOST_ROWS:
        counts = Counter(zip(group.dimensions.tolist(), group.indicators.tolist(), strict=True))
        rows = [(size, f"{kind} ({KINDS[kind]})", count) for (size, kind), count in counts.items()]
        return ReportTable("Irreps", "The indicator is the mean of χ(g²).", ("dimension", "indicator", "irreps"), rows)
    classes = [f"{labels[one]} ({size})" for one, size in zip(group.representatives, group.class_sizes, strict=True)]
    irreps = zip(blocks.block_of, group.indicators, group.values, strict=True)
    values = [[blocks.names[block], int(kind), *map(_character, row)] for block, kind, row in irreps]
    caption = (
        "A row for each irrep, and a column for each class, named by one of its elements and its size. The first "
        "class gives the dimensions. The indicator is 1 if an irrep is real, 0 if complex, -1 if quaternionic."
    )
    return ReportTable("Character table", caption, ["block", "indicator", *classes], values)


def _wedderburn(study: Study, found: Numbers) -> Section:
    assert study.recovered is not None
    group, labels = study.recovered.characters, study.model.labels
    kinds = Counter(group.indicators.tolist())
    table = "The predicted table is a group"
    if mended := found["mended_cells"]:
        table = (
            f"The predicted table is no group, but becomes one when the other cells outvote {counted(mended, 'cell')}"
        )
    finding = (
        f"{table}. Its {len(group.values):,} irreps have dimensions {dimensions(group.dimensions)}; "
        f"{listing([f'{kinds[kind]:,} {name}' for kind, name in KINDS.items() if kinds[kind]])}."
    ) + {True: " It is the true table.", False: " It is not the true table.", None: ""}[found["is_true_table"]]
    notes = [
        "This is a property of the predicted table, and not of the weights: any model with these answers gives it.",
        f"Proposition 3 reads the dimensions from the eigenvalues of any one class sum. That works for "
        f"{found['separating_classes']:,} of the {found['classes'] - 1:,} classes here; forge combines them all.",
    ]
    results: dict[str, Any] = {"classes": None, "characters": None}
    if len(group.values) <= MOST_CLASSES_IN_JSON:
        members = [[labels[one] for one in np.flatnonzero(group.classes == k)] for k in range(len(group.values))]
        values = group.values.round(9) + 0.0
        results = {"classes": members, "characters": {"real": values.real, "imaginary": values.imag}}
    return Section(
        "Wedderburn recovery", finding, notes, tables=[_irreps_table(study.recovered, labels)], results=results
    )


def _components(study: Study, found: Numbers) -> Section:
    factors, blocks = bilinear_factors(study.model), study.blocks
    assert factors is not None and blocks is not None
    finding = (
        f"A rank-one component has {found['purity']:.0%} of its mass in its strongest block, against "
        f"{found['random_purity']:.0%} for random weights and {found['remixed_purity']:.0%} for random mixtures of the "
        "components."
    )
    moved = f"{found['distance_from_cubes']:.0%} of the mass would have to move to give Proposition 4's shares, by dim³"
    if blocks.dimensions.max() > 1:
        moved += f", and {found['distance_from_squares']:.0%} to give those of the group's own tensor, by dim²"
    notes = [
        f"{moved}. Random weights have the shares by dim², so meeting those shows nothing learned.",
        "A component's mass is the product of its three vectors' norms, shared out as its output vector's energy is. "
        "Random mixtures use the same irreps as the model, so only purity beyond theirs belongs to single components.",
    ]
    columns = {"mass": "shares", "tensor's norm²": "tensor_shares", "dim³": "predicted_by_cubes"}
    columns |= {"dim²": "predicted_by_squares", "random weights": "random_shares"}
    columns = {label: key for label, key in columns.items() if found[key] is not None}
    rows = [
        (name, KINDS[blocks.indicators[block]], *(f"{found[key][block]:.1%}" for key in columns.values()))
        for block, name in enumerate(blocks.names)
    ]
    caption = "The tensor's share is what is left of the mass once the components have cancelled each other."
    tables = [ReportTable("Shares", caption, ("block", "kind", *columns), rows)] if len(rows) <= MOST_ROWS else []
    drawn = figures.components(component_masses(*factors, blocks), found, blocks)
    return Section("Rank-one components", finding, notes, [drawn], tables)


def _onset(axiom: Numbers) -> str:
    if axiom["step"] is not None:
        return step(axiom["step"])
    return "always, so it had no onset" if axiom["always_below"] else "not by the end"


def _timing(study: Study, found: Numbers) -> Section:
    axioms, threshold = found["axioms"], study.settings.axiom_threshold
    held = {axiom: one["step"] for axiom, one in axioms.items() if one["step"] is not None}
    falls = listing([f"{axiom} at step {at:,.0f}" for axiom, at in sorted(held.items(), key=lambda pair: pair[1])])
    finding = f"Axiom losses fell below {threshold:g}: {falls}." if held else f"No axiom loss fell below {threshold:g}."
    if found["generalised"] is not None:
        finding += f" Held-out accuracy reached 99% at step {found['generalised']:,.0f}."
    elif study.duration is not None:
        finding += " Held-out accuracy never reached 99%."
    rows = [
        (
            axiom,
            _onset(one),
            one["lead"] and round(one["lead"]),
            one["last"],
            one["weight"],
        )
        for axiom, one in axioms.items()
    ]
    caption = (
        "A lead is positive if the axiom held first. A loss that is low only before its first rise does not count."
    )
    header = ("axiom", f"below {threshold:g} at step", "lead, steps", "last loss", "weight in training")
    fitted = f"The training cells were 99% right at step {step(at)}. " if (at := found["memorised"]) else ""
    note = (
        f"{fitted}An order in time, as in Proposition 6, is not a cause, and it depends on the threshold "
        "(--axiom-threshold). To test the cause, analyse this run beside runs with an axiom's weight at 0."
    )
    table = ReportTable("Onsets", caption, header, rows)
    return Section("When the axioms came to hold", finding, [note], [figures.axioms(study, found)], [table])


def _ranks(study: Study, group: Characters) -> Section:
    bounds, factors = rank_bounds(group), bilinear_factors(study.model)
    finding = (
        f"The group's tensor has a complex CP rank of {span(bounds.lower, bounds.refined)}, where Σ dim³ is "
        f"{bounds.naive:,}, and a real one of {span(bounds.real_lower, bounds.real_refined)}."
    )
    if factors is not None:
        finding += f" This model has {factors[0].shape[1]:,} real components."
    notes = [
        "The upper bounds use Strassen's 7 and Laderman's 23 products for 2 × 2 and 3 × 3 matrices, and the lower "
        "are Alder and Strassen's. They are for reproducing the tensor exactly. To predict the table, one faithful "
        "representation is enough, so a model can generalise with fewer components."
    ]
    return Section("Bounds on the CP rank", finding, notes, results={"rank_bounds": asdict(bounds)}, headline=False)


def _associativity(group: Characters) -> Section:
    near, control = associativity_growth(group.cells), associativity_growth(shuffled_table(group.cells))
    finding = (
        f"At a distance ε from this group's product, the associativity loss grows as ε^{near.exponent:.2f}; "
        f"Proposition 2 says ε². Around a shuffled table it goes as ε^{control.exponent:z.2f}."
    )
    note = "This is a property of the loss around the group's exact tensor. The model plays no part in it."
    results = {"associativity": asdict(near) | {"control_exponent": control.exponent}}
    drawn = [figures.associativity(near, control)]
    return Section("The associativity loss near the group", finding, [note], drawn, results=results, headline=False)


_MEASURES: dict[str, tuple[str, Callable[[Study, Numbers], Section]]] = {
    "wedderburn": ("Wedderburn recovery", _wedderburn),
    "spectrum": ("the spectrum", _spectrum),
    "ablation": ("restricted and excluded losses", _ablation),
    "components": ("rank-one components", _components),
    "axiom_timing": ("the axioms' timing", _timing),
}


def sections_of_one(study: Study) -> list[Section]:
    sections, reasons = [_standing(study)], {}
    for key, (name, section) in _MEASURES.items():
        if (found := study.results[key]) is None:
            reasons[name] = study.results["not_measured"][key]
        else:
            sections.append(section(study, found))
    sections += snapshot_section(study)
    if study.blocks is None:
        reasons |= dict.fromkeys(("rank bounds", "Proposition 2"), study.no_group)
    else:
        sections += [_ranks(study, study.blocks.characters), _associativity(study.blocks.characters)]
    # Every key is there for any one model, so that a script need not ask first.
    given = {key for section in sections for key in section.results}
    absent = [key for key in ("classes", "characters", "snapshots", "rank_bounds", "associativity") if key not in given]
    sections[0] = replace(sections[0], results=study.results | dict.fromkeys(absent))
    return sections + not_measured(reasons)
