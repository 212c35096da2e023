"""What the models share, and in how many directions they differ."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from forge.analysis.population.decoding import held_out_seeds
from forge.analysis.population.geometry import gram, normalised, participation_ratio
from forge.analysis.population.sample import Sample, Unavailable
from forge.analysis.population.scaffold import ranked
from forge.analysis.population.weights import flattened
from forge.analysis.section import Section
from forge.groups.table import UNKNOWN
from forge.runs.figures import Figure, ReportTable
from forge_apps.group.population.sections.words import extent, names, noun
from forge_apps.group.population.settings import PopulationAnalyzeSettings

RELABELLED_MODELS = 20
# A model has the scaffold if its diagonals stand this far above the cells off the signature.
CLEAR_CONTRAST = 10


def _relabelled_power(sample: Sample) -> np.ndarray:
    """The control: the same activations with each operand's elements shuffled, which loses only the group."""
    generator, harmonics, maps = np.random.default_rng(0), sample.harmonics, []
    for hidden in sample.hidden[:: -(-len(sample) // RELABELLED_MODELS)]:
        left, right = generator.permutation(sample.order), generator.permutation(sample.order)
        maps.append(harmonics.power(harmonics.transform(hidden.reshape(len(left), len(right), -1)[left][:, right])))
    return np.mean(maps, 0)


def _draw_maps(sample: Sample, maps: Mapping[str, np.ndarray], *panels: Any) -> None:
    logs = {title: np.log10(np.maximum(one, 1e-14 * one.max())) for title, one in maps.items()}
    low, high = min(one.min() for one in logs.values()), max(one.max() for one in logs.values())
    for axes, (title, values) in zip(panels, logs.items(), strict=True):
        image = axes.imshow(values, origin="lower", vmin=low, vmax=high, cmap="magma")
        axes.set(title=title, xlabel=f"{noun(sample)} of the right operand", ylabel=f"{noun(sample)} of the left")
        if not sample.harmonics.abelian and len(values) <= 20:
            axes.set_xticks(range(len(values)), sample.blocks.names)
            axes.set_yticks(range(len(values)), sample.blocks.names)
    panels[0].figure.colorbar(image, ax=panels, label="log₁₀ of the mean power")


def scaffold(sample: Sample, settings: PopulationAnalyzeSettings) -> Section:
    harmonics, (power, _) = sample.harmonics, sample.spectra
    mean, control = power.mean(0), _relabelled_power(sample)
    (cross, diagonals), (control_cross, control_diagonals) = harmonics.contrasts(mean), harmonics.contrasts(control)
    clear = int((harmonics.contrasts(power)[1] >= CLEAR_CONTRAST).sum())
    dominant = names(sample, ranked(harmonics.profile(mean))[:3])
    finding = (
        f"The hidden layers put {diagonals:,.1f} times as much power on the diagonals as off the cross and diagonals "
        f"({control_diagonals:,.1f} times with the elements shuffled); {clear} of {len(sample)} models exceed "
        f"{CLEAR_CONTRAST} times. By {noun(sample)}, the strongest are {', '.join(dominant)}."
    )
    note = (
        f"The cross holds {cross:,.1f} times as much, and {control_cross:,.1f} times with the elements shuffled. Any "
        "layer that adds a term for each operand has a cross, so only the diagonals show the group."
    )
    caption = (
        "The power of the hidden activations as a function of both operands, averaged over units and models. The "
        "bottom row and left column are the cross: what depends on one operand. A bright diagonal is what depends on "
        "their product or quotient, and should vanish in the control."
    )
    maps = {"the population": mean, "control: elements shuffled": control}
    results = {
        **{"cross_contrast": cross, "diagonal_contrast": diagonals, "models_with_scaffold": clear},
        **{"shuffled_cross_contrast": control_cross, "shuffled_diagonal_contrast": control_diagonals},
        **{"dominant": dominant, "power": mean},
    }
    return Section(
        "", finding, [note], [Figure("scaffold", caption, partial(_draw_maps, sample, maps), 2)], (), results
    )


def _aligned_hidden(sample: Sample) -> tuple[np.ndarray, int]:
    orders, products = sample.alignment()[0], np.zeros((len(sample), len(sample)))
    for part in np.array_split(sample.hidden, sample.order, axis=1):
        products += gram(np.stack([one.take(order, 1) for one, order in zip(part, orders, strict=True)]))
    return products, sample.hidden[0].size


def _aligned_weights(sample: Sample) -> tuple[np.ndarray, int]:
    size, pairs = sample.weights.shape[1], zip(sample.models, sample.alignment()[0], strict=True)
    return gram(np.stack([flattened(model, order) for model, order in pairs])), size


def _rung(sample: Sample, products: np.ndarray, size: int) -> dict[str, Any]:
    rung: dict[str, Any] = {"ambient": size, "raw": participation_ratio(products), "within_seeds": []}
    rung["normalised"] = participation_ratio(normalised(products))
    with suppress(Unavailable):
        for seed in held_out_seeds(sample.seeds):
            own = sample.seeds == seed
            ratio = participation_ratio(products[own][:, own])
            rung["within_seeds"].append({"seed": seed, "ratio": ratio, "share_of_most": ratio / (own.sum() - 1)})
    return rung


def _subsets(sample: Sample) -> dict[str, dict[str, Any]]:
    """The logits' ratio on other inputs. Models must be compared on the same cells, so errors are pooled."""
    if (held_out := sample.held_out) is None:
        return {}
    truth = sample.table.ravel()
    right = (sample.logits.argmax(2) == truth).all(0)
    masks = {
        "training cells": ~held_out & (truth != UNKNOWN),
        "held-out cells that all get right": held_out & right,
        "held-out cells that some get wrong": held_out & ~right,
    }
    return {
        name: {"cells": mask.sum(), "ratio": participation_ratio(gram(sample.logits[:, mask])) if mask.any() else None}
        for name, mask in masks.items()
    }


def _draw_ladder(rungs: Mapping[str, Mapping[str, Any]], most: int, axes: Any) -> None:
    for shift, kind, label in ((-0.2, "raw", "as they are"), (0.2, "normalised", "each model scaled to length 1")):
        bars = axes.bar(np.arange(len(rungs)) + shift, [rung[kind] for rung in rungs.values()], 0.4, label=label)
        axes.bar_label(bars, fmt="%.1f", padding=-14, color="white")
    axes.axhline(most, color="black", linestyle=":", linewidth=1, label="unrelated models of one size")
    axes.set_xticks(range(len(rungs)), list(rungs))
    axes.set(yscale="log", ylim=(1, 4 * most), ylabel="participation ratio")
    axes.legend(loc="upper left", ncols=3)


def ladder(sample: Sample, settings: PopulationAnalyzeSettings) -> Section:
    spaces: dict[str, Callable[[Sample], tuple[np.ndarray, int]]] = {
        "logits": lambda sample: (sample.function_products, sample.functions[0].size),
        "hidden activations": _aligned_hidden,
        "parameters": _aligned_weights,
    }
    rungs, notes = {}, []
    for name, space in spaces.items():
        try:
            rungs[name] = _rung(sample, *space(sample))
        except Unavailable as reason:
            if name == "parameters" and not rungs:
                raise Unavailable("This needs `logits` or `hidden`, or the weights that give them.") from None
            notes.append(f"The {name} are left out. {reason}")
    results: dict[str, Any] = {"spaces": rungs, "most": len(sample) - 1}
    if "hidden activations" in rungs:
        _, before, after = sample.alignment()
        results |= {"cosine_before_alignment": before[1:].mean(), "cosine_after_alignment": after[1:].mean()}
        notes.append(
            "Hidden units are aligned to the first model's by the Hungarian method, which takes the mean cosine of "
            f"matched units from {before[1:].mean():.2f} to {after[1:].mean():.2f}."
        )
    rows = [
        [name, f"{rung['ambient']:,}", rung["raw"], rung["normalised"]]
        + [
            extent((one[key] for one in rung["within_seeds"]), form) if rung["within_seeds"] else None
            for key, form in (("ratio", ".1f"), ("share_of_most", ".0%"))
        ]
        for name, rung in rungs.items()
    ]
    header = ["Space", "Coordinates", "Raw", "Normalised", "Within a seed", "Share of a seed's most"]
    caption = "A seed with m models can reach m − 1. A few models with large weights lower the raw ratio."
    tables = [ReportTable("Participation ratios", caption, header, rows)]
    if "logits" in rungs:
        lengths = np.sqrt(sample.function_products.diagonal())
        results["logit_norms"] = {"least": lengths.min(), "median": np.median(lengths), "most": lengths.max()}
        results["subsets"] = subsets = _subsets(sample)
        where = "all cells, as the models share no split" if sample.held_out is None else "the held-out cells"
        notes.append(f"Logits are taken on {where}. Their norm runs from {extent(lengths, ',.0f')}.")
        if subsets:
            rows = [[name, one["cells"], one["ratio"]] for name, one in subsets.items()]
            caption = "If these agree with the ratio above, it does not depend on the inputs chosen."
            tables.append(ReportTable("Logits on other inputs", caption, ["Inputs", "Cells", "Raw"], rows))
    listed = ", ".join(f"{name} {rung['raw']:.1f}" for name, rung in rungs.items())
    finding = (
        f"Effective directions in which the models differ: {listed}. Unrelated models would fill {len(sample) - 1}."
    )
    caption = (
        "The effective number of directions in which the models differ, in each space. Low logits beside high "
        "parameters mean that many different networks compute a small family of functions."
    )
    figure = Figure("ladder", caption, partial(_draw_ladder, rungs, len(sample) - 1))
    return Section("", finding, notes, [figure], tables, results)
