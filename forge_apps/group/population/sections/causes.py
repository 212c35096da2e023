"""Changing the models: one irrep of the readout at a time, and then along whole directions."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from forge.analysis.population import GROKKED
from forge.analysis.population import perturbation as moves
from forge.analysis.population.geometry import correlation
from forge.analysis.population.interventions import SCALES, Shifts, function_axes, observed_shifts, predicted_shifts
from forge.analysis.population.perturbation import NORMS, first_crossing
from forge.analysis.population.sample import Sample, Unavailable
from forge.analysis.population.scaffold import ranked
from forge.analysis.population.weights import pulled_back
from forge.analysis.section import Section
from forge.runs.figures import Figure, ReportTable
from forge_apps.group.population.sections.budget import roles
from forge_apps.group.population.sections.words import extent, noun
from forge_apps.group.population.settings import PopulationAnalyzeSettings

LEAST_COMPONENTS = 3
_DIRECTIONS = {
    "dialect": ("dialect: more of the dominant irreps", "C0", "-"),
    "opposite": ("control: less of them", "C0", "--"),
    "scaled_readout": ("control: more of the whole readout", "black", "--"),
    "random_readout": ("random, in the readout", "C1", "-"),
    "random": ("random, in all weights", "C2", "-"),
    "scaffold": ("scaffold: more hidden power", "C3", "-"),
}


def _intervened(sample: Sample, block: int, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each model's moves [models, scales, k] and accuracies [models, scales] as one block of its readout is scaled."""
    shifts, accuracies = [], []
    for model, logits, hidden, readout in zip(
        sample.models, sample.logits, sample.hidden, sample.readouts, strict=True
    ):
        part = hidden @ sample.blocks.project(readout, [block]).astype(np.float32).T
        shifts.append(observed_shifts(part if sample.held_out is None else part[sample.held_out], axes))
        probe = sample.probe(model)
        cells = probe.left * sample.order + probe.right
        accuracies.append([probe.accuracy(logits[cells] + float(scale - 1) * part[cells]) for scale in SCALES])
    return np.array(shifts), np.array(accuracies)


def _draw_shifts(shifts: Mapping[str, Shifts], agreement: Any, sizes: Any) -> None:
    # Every scale moves a model along one line, so each model is counted once.
    agreement.hist([one.cosines[:, -1] for one in shifts.values()], np.linspace(-1, 1, 21), label=list(shifts))
    agreement.set(xlabel="cosine between predicted and observed shift", ylabel="models")
    agreement.legend()
    for one in shifts.values():
        sizes.plot(*one.lengths, ".", markersize=3, alpha=0.5)
    sizes.axline((1, 1), (10, 10), color="black", linestyle=":", linewidth=1)
    sizes.set(xscale="log", yscale="log", xlabel="predicted length", ylabel="observed length")


def interventions(sample: Sample, settings: PopulationAnalyzeSettings) -> Section:
    (dominant, control), blocks = roles(sample), sample.blocks
    coordinates, axes = function_axes(sample.functions, sample.function_products)
    if len(axes) < LEAST_COMPONENTS:
        raise Unavailable(f"This needs functions that differ in at least {LEAST_COMPONENTS} directions.")
    shifts, results = {}, list[dict[str, Any]]()
    for block in (*dominant, control):
        irrep, role = blocks.irreps[block], "control" if block == control else "dominant"
        scaled = np.isin(np.arange(sample.irrep_budgets.shape[1]), [irrep, blocks.characters.conjugates[irrep]])
        observed, accuracies = _intervened(sample, block, axes)
        moved = Shifts(predicted_shifts(sample.irrep_budgets, coordinates, scaled, settings.ridge), observed)
        shifts[f"{noun(sample)} {blocks.names[block]}, {role}"] = moved
        kept = dict(zip(map("{:g}".format, SCALES), (accuracies >= GROKKED).sum(0), strict=True))
        results.append({"block": blocks.names[block], "role": role, **moved.summary(), "still_grokked": kept})
        uses = sample.budgets[:, block] > sample.budgets.sum(1) * blocks.sizes[block] / sample.order
        results[-1] |= {"users": uses.sum(), "users_cosine": moved.cosines[uses].mean() if uses.any() else None}
    lengths = np.hstack([one.lengths for one in shifts.values()])
    finding = (
        f"When a dominant {noun(sample)} of the readout is scaled, the function's move and the one that the budget "
        f"predicts have a mean cosine of {extent((one['mean_cosine'] for one in results[:-1]), '+.2f')}. For the "
        f"weakest, as a control, it is {results[-1]['mean_cosine']:+.2f}."
    )
    columns = {"mean_cosine": "Mean cosine", "median_cosine": "Median", "share_above_half": "Share above 0.5"}
    columns |= {"correlation": "r of coordinates", "length_slope": "Slope of lengths"}
    columns |= {"first_component_cosine": "Cosine on component 1"}
    rows = [
        [
            name,
            *(f"{one[key]:.2f}" for key in columns),
            f"{one['users_cosine']:.2f} in {one['users']}" if one["users"] else None,
            ", ".join(map(str, one["still_grokked"].values())),
        ]
        for name, one in zip(shifts, results, strict=True)
    ]
    about = (
        f"Each of the {len(sample)} models is scaled by {', '.join(map('{:g}'.format, SCALES))}, and the last column "
        f"counts those still at {GROKKED:.0%} after each. Shifts are compared on components 2 to {len(axes)} of the "
        f"logits, where the decoder is fitted on all models. Their lengths correlate by {correlation(*lengths):.2f}. "
        f"The users of an irrep give it more of their energy than a random readout would."
    )
    caption = (
        "Left, whether each model moves the way that the budget's decoder expects: 1 is exactly, and 0 is unrelated. "
        "Right, how far: points below the dotted line move less than predicted."
    )
    table = ReportTable(
        "Agreement", about, ["Scaled", *columns.values(), "Mean cosine in its users", "Still grokked"], rows
    )
    figure = Figure("interventions", caption, partial(_draw_shifts, shifts), 2)
    return Section("", finding, (), [figure], [table], {"blocks": results, "length_correlation": correlation(*lengths)})


def _in_readout(sample: Sample, number: int, blocks: np.ndarray, generator: np.random.Generator) -> dict[str, Any]:
    readout, probe = sample.readouts[number], sample.probe(sample.models[number])
    cells = probe.left * sample.order + probe.right
    start = probe, sample.logits[number, cells], sample.hidden[number, cells]
    dialect = sample.blocks.project(readout, blocks)
    directions = {"dialect": dialect, "opposite": -dialect, "scaled_readout": readout}
    curves = {name: moves.along_readout(*start, direction) for name, direction in directions.items()}
    return curves | {"random_readout": moves.random_in_readout(*start, generator)}


def _in_weights(sample: Sample, number: int, blocks: np.ndarray, generator: np.random.Generator) -> dict[str, Any]:
    model = sample.models[number]
    probe, hidden = sample.probe(model), sample.hidden[number].reshape(sample.order, sample.order, -1)
    scaffold = pulled_back(model, sample.harmonics.slope(hidden, blocks))
    curves = {"random": moves.random_in_weights(probe, model, generator)}
    return curves | {"scaffold": moves.along_weights(probe, model, [scaffold] * len(NORMS))}


def _draw_sweep(quartiles: Mapping[str, np.ndarray], chance: float, axes: Any) -> None:
    for name, (low, median, high) in quartiles.items():
        label, colour, style = _DIRECTIONS[name]
        axes.plot(NORMS, median, style, color=colour, label=label)
        axes.fill_between(NORMS, low, high, color=colour, alpha=0.12, linewidth=0)
    for level in (GROKKED, chance):
        axes.axhline(level, color="grey", linestyle=":", linewidth=1)
    axes.set(xscale="log", xlabel="norm of the change in the weights", ylabel="held-out accuracy")
    axes.legend(loc="center left")


def _fate(result: Mapping[str, Any]) -> str:
    return f"over {NORMS[-1]:g}" if result["crossing"] is None else f"{result['crossing']:.3g}"


def perturbations(sample: Sample, settings: PopulationAnalyzeSettings) -> Section:
    generator, numbers, dominant = np.random.default_rng(0), range(len(sample)), roles(sample)[0]
    swept = [_in_readout(sample, number, dominant, generator) for number in numbers]
    results: dict[str, Any] = {"norms": NORMS}
    try:
        size = np.median(np.linalg.norm(sample.weights, axis=1))
    except Unavailable as reason:
        notes = [f"Directions outside the readout are left out. {reason}"]
    else:
        in_hidden = ranked(sample.harmonics.profile(sample.spectra[0].mean(0)))[: len(dominant)]
        swept = [swept[number] | _in_weights(sample, number, in_hidden, generator) for number in numbers]
        change = np.mean([moves.permutation_change(sample.probe(model), model, generator) for model in sample.models])
        results |= {"permutation_change": change, "median_weight_norm": size}
        notes = [
            f"Shuffling the hidden units, which cannot change the function, changes the accuracy by {change:.1g} on "
            f"average. The weights' own norm has a median of {size:.3g}."
        ]
    quartiles = {name: np.quantile([one[name] for one in swept], [0.25, 0.5, 0.75], axis=0) for name in swept[0]}
    results["directions"] = found = {
        name: {"crossing": first_crossing(median), "last_accuracy": median[-1], "median": median}
        for name, (_, median, _) in quartiles.items()
    }
    finding = (
        f"Before the median accuracy falls below {GROKKED:.0%}, the readout can move by {_fate(found['dialect'])} "
        f"along the dialect direction and by {_fate(found['random_readout'])} at random. The controls: "
        f"{_fate(found['opposite'])} against the dialect direction, and {_fate(found['scaled_readout'])} by growing "
        "as a whole."
    )
    rows = [[_DIRECTIONS[name][0], _fate(one), one["last_accuracy"]] for name, one in found.items()]
    header = ["Direction", f"Norm at which it falls below {GROKKED:.0%}", f"Accuracy at {NORMS[-1]:g}"]
    about = f"Medians over the models. Random directions are drawn {moves.DRAWS} times for each model and norm."
    caption = (
        "Median accuracy, with quartiles, as the weights move a given distance. The dialect direction is special only "
        "if it outlasts the dashed controls: one that fails in reverse, and does no better than a larger readout, "
        "merely strengthens logits that were right already."
    )
    figure = Figure("perturbations", caption, partial(_draw_sweep, quartiles, 1 / sample.order))
    return Section("", finding, notes, [figure], [ReportTable("Directions", about, header, rows)], results)
