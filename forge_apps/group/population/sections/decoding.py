"""Which features tell where a model's function lies: within the population, and for a seed never seen."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from forge.analysis.population import features as sets
from forge.analysis.population.decoding import LEAST_IN_FOLD, Decoder, Decoding, Features, held_out_seeds
from forge.analysis.population.geometry import quotient
from forge.analysis.population.sample import Sample, Unavailable
from forge.analysis.section import Section
from forge.runs.figures import Figure, ReportTable
from forge_apps.group.population.sections.words import mean_and_spread
from forge_apps.group.population.settings import PopulationAnalyzeSettings

LEAST_FOLDS = 3
THRESHOLDS = {"weak": 0.05, "meaningful": 0.15, "strong": 0.3}
_FAMILIES = {"hidden": "C0", "readout": "C1", "budget": "C2", "control": "grey"}
_TITLES = {
    "hidden_selected": "Hidden Fourier, selected cells",
    "hidden_top": "Hidden Fourier, strongest cells",
    "hidden_phases": "Selected cells and phases",
    "hidden_coherence": "Selected cells and coherence",
    "hidden_interactions": "Selected cells and interactions",
    "readout_full": "Readout, aligned",
    "readout_pca24": "Readout, 24 components",
    "readout_pca64": "Readout, 64 components",
    "budget_irreps": "Budget, each irrep",
    "budget_collapsed": "Budget, collapsed",
    "budget_pca12": "Budget, 12 components",
    "budget_pca6": "Budget, 6 components",
    "control_shares": "Control: budget without its total",
    "control_total": "Control: total energy alone",
    "control_random": "Control: random numbers",
}


class Scores(NamedTuple):
    """`other_gaps` are the held-out gaps with a hundredfold ridge, and with one scale for all features."""

    pooled: Decoding
    held_out: Decoding
    other_gaps: list[float]


def _hidden_sets(sample: Sample) -> dict[str, Features]:
    harmonics, (power, coefficients) = sample.harmonics, sample.spectra
    selected = sets.selected_power(harmonics, power)
    found = {"hidden_selected": selected, "hidden_top": sets.top_power(power)}
    if coefficients is not None:
        found["hidden_phases"] = sets.joined(selected, sets.phases(harmonics, power, coefficients))
        found["hidden_coherence"] = sets.joined(selected, sets.coherence(harmonics, power, coefficients))
    return found | {"hidden_interactions": sets.joined(selected, sets.interactions(selected))}


def _readout_sets(sample: Sample) -> dict[str, Features]:
    aligned = sample.aligned_readouts
    aligned(np.ones(len(sample), bool))  # Missing arrays must show now, and not in a fold.
    return {"readout_full": aligned} | {f"readout_pca{count}": sets.compressed(aligned, count) for count in (24, 64)}


def _budget_sets(sample: Sample) -> dict[str, Features]:
    each, total = sets.fixed(sample.irrep_budgets), sample.budgets.sum(1, keepdims=True)
    found = {"budget_irreps": each, "budget_collapsed": sets.fixed(sample.budgets)}
    found |= {f"budget_pca{count}": sets.compressed(each, count) for count in (12, 6) if count < len(sample.blocks)}
    return found | {"control_shares": sets.fixed(quotient(sample.budgets, total)), "control_total": sets.fixed(total)}


def _feature_sets(sample: Sample) -> tuple[dict[str, Features], list[str]]:
    """The sets that the arrays allow, and a note on each family that they do not."""
    families: dict[str, Callable[[Sample], dict[str, Features]]] = {
        "Hidden Fourier features are": _hidden_sets,
        "The aligned readout is": _readout_sets,
        "The budget is": _budget_sets,
    }
    found, notes = dict[str, Features](), []
    for subject, family in families.items():
        try:
            found |= family(sample)
        except Unavailable as reason:
            notes.append(f"{subject} left out. {reason}")
    if not found:
        raise Unavailable(" ".join(notes))
    return found | {"control_random": sets.fixed(np.random.default_rng(0).normal(size=(len(sample), 24)))}, notes


def _draw_gaps(scores: Mapping[str, Scores], pooled: Any, held_out: Any) -> None:
    places, colours = -np.arange(len(scores)), [_FAMILIES[key.partition("_")[0]] for key in scores]
    gaps = np.array([one.held_out.gap for one in scores.values()])
    pooled.barh(places, [one.pooled.mantel[0] for one in scores.values()], color=colours)
    pooled.plot([one.held_out.mantel.mean() for one in scores.values()], places, "ko", markersize=4)
    pooled.set_yticks(places, [_TITLES[key] for key in scores], fontsize="small")
    pooled.set(xlabel="Mantel: pooled (bars), held out (dots)", ylim=(-len(scores), 1))
    held_out.barh(places, gaps.mean(1), xerr=gaps.std(1), color=colours, error_kw={"linewidth": 0.8})
    for name, gap in THRESHOLDS.items():
        held_out.axvline(gap, color="black", linestyle=":", linewidth=0.8)
        held_out.text(gap, 1.1, name, fontsize="x-small", rotation=30)
    held_out.set(xlabel="Mantel gap on a held-out seed", yticks=[], ylim=(-len(scores), 1))


def _draw_fits(scores: Mapping[str, Scores], *panels: Any) -> None:
    for axes, (key, one) in zip(panels, scores.items(), strict=True):
        values, seeds = one.held_out.r_squared, one.held_out.seeds
        # Zero is the middle of the colours, though the scale reaches further down than up.
        axes.imshow(np.where(values < 0, values / 2, values), cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
        if len(seeds) <= 15:
            axes.set_yticks(range(len(seeds)), seeds)
            for (row, column), value in np.ndenumerate(values):
                text, dark = f"{value:.2f}" if value > -10 else f"{value:.0f}", not -1.2 < value < 0.6
                axes.text(column, row, text, ha="center", va="center", size="x-small", color="w" if dark else "k")
        axes.set_xticks(range(values.shape[1]), range(1, values.shape[1] + 1))
        axes.set(title=_TITLES[key], xlabel="component of the logits", ylabel="held-out seed")


def _result(scores: Scores) -> dict[str, Any]:
    pooled, held_out, other_gaps = scores
    return {
        **{"features": held_out.features, "pooled_mantel": pooled.mantel[0], "pooled_r_squared": pooled.explained[0]},
        **{"pooled_gap": pooled.gap[0], "pooled_z": pooled.z[0], "pooled_by_component": pooled.r_squared[0]},
        **{"gap": held_out.gap.mean(), "gap_spread": held_out.gap.std(), "z": held_out.z.mean()},
        "mantel": held_out.mantel.mean(),
        **{"gap_by_seed": held_out.gap, "mantel_by_seed": held_out.mantel, "r_squared": held_out.r_squared},
        **{"gap_at_100_times_ridge": other_gaps[0], "gap_on_one_scale": other_gaps[1]},
    }


def _tables(scores: Mapping[str, Scores], shuffles: int) -> list[ReportTable]:
    def rounded(*values: float) -> list[str]:
        return [f"{value:z.2f}" for value in values]

    gaps = [
        [
            *(_TITLES[key], held_out.features, *rounded(pooled.mantel[0], pooled.explained[0])),
            *rounded(held_out.mantel.mean()),
            *(mean_and_spread(held_out.gap), *rounded(held_out.z.mean()), ", ".join(rounded(*others))),
        ]
        for key, (pooled, held_out, others) in scores.items()
    ]
    about_gaps = (
        f"The gap is the held-out Mantel correlation less its mean over {shuffles} shuffles of the targets, with its "
        "spread over seeds; z is the gap over the shuffles' spread. The other fits use a hundredfold ridge, and one "
        "scale for all features. Pooled figures flatter: with as many features as models they are perfect."
    )
    header = ["Features", "Count", "Pooled Mantel", "Pooled R²", "Held-out Mantel", "Gap", "z", "Gap in other fits"]
    fits = [[_TITLES[key], *rounded(*np.median(one.held_out.r_squared, 0))] for key, one in scores.items()]
    about_fits = "The median over held-out seeds. Below zero, the seed's own mean would have predicted better."
    return [
        ReportTable("Geometry", about_gaps, header, gaps),
        ReportTable("R² by component", about_fits, ["Features", *map(str, range(1, len(fits[0])))], fits),
    ]


def decoding(sample: Sample, settings: PopulationAnalyzeSettings) -> Section:
    if (folds := len(held_out_seeds(sample.seeds))) < LEAST_FOLDS:
        raise Unavailable(
            f"Leaving a seed out needs {LEAST_FOLDS} seeds with {LEAST_IN_FOLD} generalising models each, and there "
            f"{'is' if folds == 1 else 'are'} {folds}."
        )
    pooled, held_out = (Decoder(sample.function_products, one, settings.shuffles) for one in (None, sample.seeds))
    if not held_out.components:
        raise Unavailable("The models all compute one function, so there is no geometry to decode.")
    (features, notes), ridge, scores = _feature_sets(sample), settings.ridge, {}
    for key, one in features.items():
        others = [held_out.decode(one, 100 * ridge).gap.mean(), held_out.decode(one, ridge, each=False).gap.mean()]
        scores[key] = Scores(pooled.decode(one, ridge), held_out.decode(one, ridge), others)
    told = {"budget_collapsed": "the budget", "readout_full": "the readout"}
    told |= {"hidden_selected": "selected hidden Fourier cells", "hidden_top": "the strongest such cells"}
    told["control_random"] = "random numbers"
    listed = ", ".join(
        f"{name} {scores[key].held_out.gap.mean():.2f} (z = {scores[key].held_out.z.mean():.1f})"
        for key, name in told.items()
        if key in scores
    )
    finding = f"Mantel gaps in decoding how a held-out seed's functions differ: {listed}."
    if "control_total" in scores:
        whole, total = (scores[key].held_out.mantel.mean() for key in ("budget_collapsed", "control_total"))
        finding += f" The budget's correlation itself is {whole:.2f}, and that of its total alone {total:.2f}."
        notes.append(
            "If the total does as well as the budget, what carries over is the size of the logits, and not their "
            "frequencies. Judge it by its correlation: shuffling only rescales one feature's distances, so its gap "
            "is always zero. For the same reason a gap understates any set with few directions."
        )
    notes.append(
        f"The targets are the {held_out.components} leading components of the logits. Components, chosen cells, the "
        "reference for alignment, scales and ridge are all fitted without the held-out seed."
    )
    about_gaps = (
        "Whether predicted distances between models follow the true ones. A long bar on the left with a short one on "
        "the right is a feature that describes this population but not a new seed. Lines span the seeds' spread."
    )
    about_fits = (
        "R² of each component for each held-out seed. Blue is a coordinate that is predicted; red, one for which the "
        "seed's own mean does better. Distances can be recovered even where coordinates are not."
    )
    shown = [key for key in ("readout_pca24", "budget_collapsed") if key in scores] or list(scores)[:1]
    figures = [
        Figure("decoding", about_gaps, partial(_draw_gaps, scores), 2),
        Figure("coordinates", about_fits, partial(_draw_fits, {key: scores[key] for key in shown}), len(shown)),
    ]
    results = {"seeds": held_out.seeds, "sets": {key: _result(one) for key, one in scores.items()}}
    return Section("", finding, notes, figures, _tables(scores, settings.shuffles), results)
