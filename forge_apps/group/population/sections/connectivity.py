"""Whether two models of one seed are joined by a path of low loss."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from forge.analysis.population.connectivity import PLACES, along_path, barrier, farthest_pair
from forge.analysis.population.perturbation import Probe
from forge.analysis.population.sample import Sample, Unavailable
from forge.analysis.section import Section
from forge.groups.table import UNKNOWN
from forge.runs.figures import Figure, ReportTable
from forge_apps.group.population.bezier import fit_midpoint
from forge_apps.group.population.sections.words import extent
from forge_apps.group.population.settings import PopulationAnalyzeSettings

_PATHS = {"linear": "straight line", "bezier": "Bézier curve"}


def _joined(sample: Sample, seed: int, steps: int) -> dict[str, Any]:
    own = np.flatnonzero(sample.seeds == seed)
    *pair, distance = farthest_pair(sample.function_products[own][:, own])
    ends, (first, second) = sample.weights[own[pair]], (sample.models[place] for place in own[pair])
    if first.train is None or second.train is None:
        raise Unavailable("This needs `train`, since a curve is fitted on the training cells and judged on the rest.")
    trained, known = first.train | second.train, sample.table != UNKNOWN
    if not ((known & trained).any() and (known & ~trained).any()):
        raise Unavailable("This needs cells that were trained on, and cells that both models of a pair held out.")
    training, held_out = Probe.of(sample.table, known & trained), Probe.of(sample.table, known & ~trained)
    result: dict[str, Any] = {"seed": seed, "models": [first.name, second.name], "distance": distance}
    result["schedules"] = sample.schedules[own[pair]].tolist()
    for path, midpoint in (("linear", ends.mean(0)), ("bezier", fit_midpoint(first, ends, training, steps))):
        controls = np.stack([ends[0], midpoint, ends[1]])
        losses, accuracies = along_path(held_out, first, controls)
        result[path] = {"barrier": barrier(losses), "highest_loss": losses.max(), "lowest_accuracy": accuracies.min()}
        result[path] |= {"losses": losses, "training_barrier": barrier(along_path(training, first, controls)[0])}
    return result


def _draw(pairs: Sequence[Mapping[str, Any]], *panels: Any) -> None:
    top = 1.05 * max(pair[path]["highest_loss"] for pair in pairs for path in _PATHS)
    for axes, (path, title) in zip(panels, _PATHS.items(), strict=True):
        for pair in pairs:
            axes.plot(PLACES, pair[path]["losses"], linewidth=1, label=f"seed {pair['seed']}")
        axes.plot(PLACES, np.mean([pair[path]["losses"] for pair in pairs], 0), color="black", label="mean")
        axes.set(title=title, xlabel="place on the path", ylabel="held-out cross-entropy", ylim=(0, top))
    panels[1].legend(ncols=2)


def connectivity(sample: Sample, settings: PopulationAnalyzeSettings) -> Section:
    if not settings.pairs:
        raise Unavailable("--pairs is 0.")
    seeds, counts = np.unique(sample.seeds, return_counts=True)
    if not (pairs := [_joined(sample, seed, settings.bezier_steps) for seed in seeds[counts > 1][: settings.pairs]]):
        raise Unavailable("This needs two generalising models of one seed.")
    straight, curved = (extent(pair[path]["barrier"] for pair in pairs) for path in _PATHS)
    finding = (
        f"Between the two most different models of a seed, the held-out loss rises by {straight} on the straight "
        f"line, and by {curved} on a fitted curve (seeds: {len(pairs)}; guessing costs {np.log(sample.order):.2f})."
    )
    keys = ("barrier", "lowest_accuracy")
    rows = [
        [pair["seed"], *pair["schedules"], pair["distance"], *(pair[path][key] for path in _PATHS for key in keys)]
        for pair in pairs
    ]
    header = ["Seed", "From", "To", "Logit distance", "Line: barrier", "accuracy", "Curve: barrier", "accuracy"]
    about = "A barrier is the highest loss on a path less the higher of its ends. The accuracy is the lowest on it."
    caption = (
        "The held-out loss between two models. A hump on the left that is gone on the right means that they lie in "
        "one curved valley, and not in separate basins. Each curve was fitted on the training cells alone."
    )
    figure = Figure("connectivity", caption, partial(_draw, pairs), 2)
    fitted = extent(pair["bezier"]["training_barrier"] for pair in pairs)
    note = f"On the training cells, to which it was fitted, the curve's barrier is {fitted}."
    return Section("", finding, [note], [figure], [ReportTable("Pairs", about, header, rows)], {"pairs": pairs})
