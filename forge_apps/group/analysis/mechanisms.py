"""What several models learned: their spectra, components and axioms, condition by condition."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from forge.analysis.components import predicted_shares
from forge.analysis.inference import LEAST_PAIRS, SIGNIFICANT, rank_sum_test, sign_test
from forge.analysis.section import Section
from forge.analysis.spectrum import TOP
from forge.bins import binned
from forge.groups.isotypic import Blocks
from forge.runs.figures import Figure, ReportTable, literal
from forge.words import counted
from forge_apps.group.analysis.field import Condition, Field
from forge_apps.group.analysis.words import MOST_ROWS, MOST_SAID, Numbers, listing, mean_and_error

_SPECTRAL = {"top_10_mass": "top-10 mass", "entropy": "entropy, nats", "effective_modes": "effective modes"}


def _column(rows: Sequence[Numbers], key: str) -> np.ndarray:
    return np.array([row[key] for row in rows])


def _commonest_reason(field: Field, measure: str) -> str:
    reasons = [study.results["not_measured"][measure] for study in field.studies]
    return max(reasons, key=reasons.count)


def _by_seed(condition: Condition) -> dict[int, Numbers]:
    """A seed that was run twice has no one partner, and counting both would count one draw twice."""
    seeds = binned(lambda study: study.model.seed, (one for one in condition.studies if one.results["spectrum"]))
    return {seed: same[0].results["spectrum"] for seed, same in seeds.items() if seed is not None and len(same) == 1}


def _paired(condition: Condition, baseline: Condition) -> dict[str, Any]:
    own, other = _by_seed(condition), _by_seed(baseline)
    seeds = sorted(own.keys() & other.keys())
    entry: dict[str, Any] = condition.names | {"baseline": baseline.method, "seeds": seeds}
    for key in _SPECTRAL:
        values, others = (np.array([side[seed][key] for seed in seeds]) for side in (own, other))
        entry[key] = {"values": values, "baseline_values": others} | asdict(sign_test((values - others).round(9)))
    return entry


def _verdict(label: str, test: Numbers) -> str:
    entropy, modes, count = test["entropy"], test["effective_modes"], len(test["seeds"])
    if entropy["p_greater"] is None:
        return (
            f"Too few seeds to compare {label} with {test['baseline']}: a sign test needs {LEAST_PAIRS} in which both "
            f"generalised and differ, and there are {entropy['greater'] + entropy['less']}."
        )
    way, seeds = (
        ("more diffuse", entropy["greater"]) if entropy["greater"] >= entropy["less"] else ("sparser", entropy["less"])
    )
    return (
        f"The spectrum of {label} is {way} than that of {test['baseline']} in {seeds} of {count} paired seeds: "
        f"{modes['values'].mean():.1f} effective modes against {modes['baseline_values'].mean():.1f} (sign test: "
        f"p = {entropy['p_two_sided']:.2g}; one-sided, for more diffuse, {entropy['p_greater']:.2g})."
    )


def _draw_pairs(test: Numbers, keys: Sequence[str], *panels: Any) -> None:
    for axes, key in zip(panels, keys, strict=True):
        axes.plot([test[key]["baseline_values"], test[key]["values"]], "C0o-", linewidth=1, alpha=0.7)
        axes.set(ylabel=_SPECTRAL[key], xlim=(-0.4, 1.4))
        axes.set_xticks([0, 1], [literal(test["baseline"]), literal(test["method"])])


def spectra_section(field: Field) -> Section | str:
    if not (found := {one: spectra for one in field.conditions if (spectra := one.measured("spectrum"))}):
        return _commonest_reason(field, "spectrum")
    rows = [
        [
            field.label(one),
            f"{(_column(spectra, 'p_value') <= SIGNIFICANT).sum()} of {len(spectra)}",
            mean_and_error(_column(spectra, "top_10_mass")) if len(spectra[0]["blocks"]) > TOP else None,
            *(
                mean_and_error(_column(spectra, key))
                for key in ("entropy", "effective_modes", "shuffled_effective_modes")
            ),
        ]
        for one, spectra in found.items()
    ]
    caption = (
        "Means over the models that generalised, ± their standard error. A model is structured if its spectrum departs "
        "from those of its shuffled elements, at p ≤ 0.05. A narrower embedding has fewer modes even when shuffled."
    )
    table = ReportTable("Spectra", caption, ["condition", "structured", *_SPECTRAL.values(), "when shuffled"], rows)
    tests = {one: _paired(one, other) for one, other in field.baselines.items() if one in found and other in found}
    drawn: list[Figure] = []
    for one, test in sorted(tests.items(), key=lambda pair: pair[1]["entropy"]["p_two_sided"] or 1):
        keys = ["top_10_mass"] * (len(found[one][0]["blocks"]) > TOP) + ["entropy"]
        how = f"{one.table}: a line joins the two models of one seed. See whether the lines all slope one way."
        if test["seeds"] and len(drawn) < MOST_SAID:
            drawn.append(Figure(f"paired-spectra-{len(drawn) + 1}", how, partial(_draw_pairs, test, keys), len(keys)))
    labelled = {field.label(one): test for one, test in tests.items()}
    finding = _spectra_finding([spectrum["p_value"] for spectra in found.values() for spectrum in spectra], labelled)
    tables = [table, _tests_table(labelled)] if tests else [table]
    return Section("Spectra of the embeddings", finding, (), drawn, tables, {"sign_tests": list(tests.values())})


def _spectra_finding(p_values: Sequence[float], tests: Mapping[str, Numbers]) -> str:
    tested = [test["entropy"] for test in tests.values() if test["entropy"]["p_greater"] is not None]
    if len(tests) == 1 or (tested and len(tests) <= MOST_SAID):
        return " ".join(_verdict(label, test) for label, test in tests.items())
    count = sum(p_value <= SIGNIFICANT for p_value in p_values)
    finding = f"Some irreps are preferred beyond chance in {count} of {counted(len(p_values), 'embedding')}."
    if not tested:
        return finding + f" Too few seeds for a sign test, which needs {LEAST_PAIRS} pairs." * bool(tests)
    signs = [one["greater"] > one["less"] for one in tested if one["p_two_sided"] < 2 * SIGNIFICANT]
    return (
        f"{finding} Of {counted(len(tested), 'sign test')}, {sum(signs)} find the spectrum more diffuse than the "
        f"baseline's and {len(signs) - sum(signs)} sparser, at a one-sided p < 0.05; chance would give up to "
        f"{SIGNIFICANT * len(tested):.1f} of each."
    )


def _tests_table(tests: Mapping[str, Numbers]) -> ReportTable:
    rows = [
        [
            label,
            test["baseline"],
            f"{test['entropy']['greater']} of {len(test['seeds'])}",
            *(test["entropy"][side] or "too few seeds" for side in ("p_greater", "p_two_sided")),
        ]
        for label, test in tests.items()
    ]
    caption = "The paper's title claim is that the bilinear model's entropy is higher than the MLP's, seed for seed."
    return ReportTable(
        "Sign tests", caption, ("condition", "baseline", "higher entropy", "p, one-sided", "two-sided"), rows
    )


def _largest(blocks: Blocks) -> np.ndarray:
    return blocks.dimensions == blocks.dimensions.max()


def _twins(found: Mapping[Condition, Sequence[Numbers]], groups: Mapping[Condition, Blocks]) -> list[dict[str, Any]]:
    """Groups like D4 and Q8 under one method: their irreps have equal dimensions, but the largest differ in kind."""
    kinds = {one: sorted(blocks.indicators[_largest(blocks)]) for one, blocks in groups.items()}
    alike = binned(lambda one: (one.method, groups[one].characters.dimensions.tobytes()), groups).values()
    entries = []
    for pair in (pair for some in alike for pair in combinations(some, 2) if kinds[pair[0]] != kinds[pair[1]]):
        shares = [_column(found[one], "largest_irreps_share").tolist() for one in pair]
        names = {"method": pair[0].method, "tables": [one.table for one in pair]}
        entries.append(names | {"shares": shares, "p_value": rank_sum_test(*shares)})
    return entries


def _twin_sentence(twin: Numbers) -> str:
    shares = (f"{np.mean(values):.1%} for {name}" for name, values in zip(twin["tables"], twin["shares"], strict=True))
    test = "too few seeds to test, which takes four a side"
    if (p_value := twin["p_value"]) is not None:
        test = f"{'a' if p_value < SIGNIFICANT else 'no'} significant difference, rank-sum p = {p_value:.2g}"
    return f"The largest irreps hold {' and '.join(shares)} ({test})."


def _draw_shares(rows: Sequence[tuple[str, Blocks, Sequence[Numbers]]], axes: Any) -> None:
    for place, (_, _, models) in enumerate(rows):
        shares = _column(models, "largest_irreps_share")
        axes.plot(shares, np.full(len(shares), place), "C0o", alpha=0.6, label=None if place else "a model")
    for power, style, label in ((3, "C1|", "dim³"), (2, "C2|", "dim², and random weights")):
        predicted = [predicted_shares(blocks, power)[_largest(blocks)].sum() for _, blocks, _ in rows]
        axes.plot(predicted, range(len(rows)), style, markersize=16, markeredgewidth=2, label=label)
    axes.set_yticks(range(len(rows)), [literal(label) for label, _, _ in rows], fontsize="small")
    axes.set(xlabel="share of the mass in the largest irreps", xlim=(-0.02, 1.02), ylim=(len(rows) - 0.5, -0.5))
    axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))


def components_section(field: Field) -> Section | str:
    if not (found := {one: models for one in field.conditions if (models := one.measured("components"))}):
        return _commonest_reason(field, "components")
    columns = {"purity": "purity", "random weights": "random_purity", "random mixtures": "remixed_purity"}
    columns |= {"from dim³": "distance_from_cubes", "from dim²": "distance_from_squares"}
    rows = [
        [field.label(one), len(models), *(mean_and_error(_column(models, key)) for key in columns.values())]
        for one, models in found.items()
    ]
    caption = (
        "Purity is a component's share in its strongest block, beside two controls. The last columns are the share of "
        "the mass that would have to move to meet Proposition 4's prediction, and that of the group's own tensor."
    )
    everyone = [model for models in found.values() for model in models]
    purity, random, remixed = (_column(everyone, key).mean() for key in ("purity", "random_purity", "remixed_purity"))
    finding = (
        f"Over {counted(len(everyone), 'bilinear model')}, a rank-one component has {purity:.0%} of its mass in its "
        f"strongest block, against {random:.0%} for random weights and {remixed:.0%} for random mixtures."
    )
    groups = {one: blocks for one in found if (blocks := one.studies[0].blocks) and blocks.dimensions.max() > 1}
    twins = _twins(found, groups)
    said = [_twin_sentence(twin) for twin in twins]
    shown = [(field.label(one), blocks, found[one]) for one, blocks in groups.items()][:MOST_ROWS]
    how = "Proposition 4 puts the points on the dim³ mark. Points on the other show no more than dimension counting."
    return Section(
        "Rank-one components",
        " ".join([finding, *said[:1]]),
        notes=said[1:MOST_ROWS],
        figures=[Figure("largest-irreps", how, partial(_draw_shares, shown))] if shown else [],
        tables=[ReportTable("Components", caption, ["condition", "models", *columns], rows)],
        results={"frobenius_schur_tests": twins},
    )


def timing_section(field: Field) -> Section | str:
    entries, rows = list[dict[str, Any]](), []
    for one in field.conditions:
        grokked = [timing["axioms"] for timing in one.measured("axiom_timing") if timing["generalised"] is not None]
        for axiom in ("identity", "associativity", "inverse"):
            if not (runs := [run[axiom] for run in grokked if axiom in run]):
                continue
            leads = np.array([run["lead"] for run in runs if run["lead"] is not None])
            entry = {"axiom": axiom, "weight": runs[0]["weight"], "runs": len(runs), "first": int((leads > 0).sum())}
            entries.append(one.names | entry | {"leads": leads, "mean_lead": leads.mean() if len(leads) else None})
            counts = f"{entry['first']} of {len(runs)}", len(runs) - len(leads)
            rows.append(
                [field.label(one), axiom, entry["weight"], *counts, mean_and_error(leads) if len(leads) else None]
            )
    if not entries:
        return "it needs a model that generalised, with a curve of an axiom's loss"
    said, threshold = [], field.studies[0].settings.axiom_threshold
    for (axiom, off), some in binned(lambda entry: (entry["axiom"], entry["weight"] == 0), entries).items():
        first, total = (_column(some, key).sum() for key in ("first", "runs"))
        said.append(f"{axiom}{' at weight 0' * off} in {first} of {total}")
    finding = f"Among runs that grokked, an axiom's loss fell below {threshold:g} beforehand: {listing(said)}."
    caption = (
        "The lead is the steps from the axiom's onset to 99% held out, over the runs in which it had an onset; a "
        "run that stops as soon as its table is exact may end before it has one. Coming first is not "
        "causing: the control is a condition with that axiom's weight at 0, and its grokking time above."
    )
    table = ReportTable("Onsets", caption, ["condition", "axiom", "weight", "came first", "no onset", "lead"], rows)
    return Section("When the axioms came to hold", finding, tables=[table], results={"axiom_leads": entries})
