"""The readout's energy in each irrep: who shares it, what it sums away, and what moves it."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from forge.analysis.inference import SIGNIFICANT
from forge.analysis.population.budget import (
    amplitude_variation,
    phase_concentration,
    schedule_effect,
    uniform_concentration,
    variance_between,
)
from forge.analysis.population.geometry import quotient
from forge.analysis.population.sample import Sample, Unavailable
from forge.analysis.population.scaffold import agreement, ranked
from forge.analysis.section import Section
from forge.runs.figures import Figure, ReportTable
from forge.words import first_few
from forge_apps.group.population.sections.words import extent, names, noun
from forge_apps.group.population.settings import PopulationAnalyzeSettings

LEAST_SEEDS = 3


def roles(sample: Sample) -> tuple[np.ndarray, int]:
    """The two dominant blocks of this population's readouts, and the weakest as a control.

    They are ranked by mean energy for each of their dimensions, in which a random readout favours none.
    """
    order = ranked(sample.budgets.mean(0) / sample.harmonics.blocks.sizes)
    return order[: min(2, len(order) - 1)], int(order[-1])


def _draw_shares(sample: Sample, shares: np.ndarray, each: Any, mean: Any) -> None:
    seeds = np.array([model.seed or 0 for model in sample.models])
    rows, blocks = np.argsort(seeds, kind="stable"), np.arange(shares.shape[1])
    image = each.imshow(shares[rows], aspect="auto", interpolation="nearest", cmap="magma")
    each.figure.colorbar(image, ax=each, label="share of the readout's energy")
    values, starts, counts = np.unique(seeds[rows], return_index=True, return_counts=True)
    if 1 < len(values) <= 20:
        each.set_yticks(starts + counts / 2 - 0.5, values)
    each.set_ylabel("models, by seed")
    mean.bar(blocks, shares.mean(0), label="mean of the models")
    mean.plot(blocks, sample.blocks.sizes / sample.order, "k_", markersize=9, label="a random readout")
    mean.set(ylabel="share of the readout's energy", ylim=(0, 1.3 * mean.get_ylim()[1]))
    mean.legend(loc="upper left", ncols=2)
    for axes in (each, mean):
        axes.set_xticks(shown := blocks[:: -(-len(blocks) // 12)], names(sample, shown))
        axes.set_xlabel(noun(sample))


def budget(sample: Sample, settings: PopulationAnalyzeSettings) -> Section:
    budgets, (dominant, control) = sample.budgets, roles(sample)
    shares = quotient(budgets, budgets.sum(1, keepdims=True))
    held, by_chance = shares[:, dominant].sum(1).mean(), sample.blocks.sizes[dominant].sum() / sample.order
    finding = (
        f"By {noun(sample)}, the readouts' energy is greatest at {' and '.join(names(sample, dominant))}: "
        f"{held:.0%} of it, where a random readout has {by_chance:.0%}."
    )
    results: dict[str, Any] = {"blocks": sample.blocks.names, "collapsed": budgets, "mean_shares": shares.mean(0)}
    results |= {"dominant": names(sample, dominant), "control": sample.blocks.names[control]}
    kept = quotient(budgets.sum(1), np.array([np.square(one, dtype=float).sum() for one in sample.readouts]))
    results |= {"irreps": sample.irrep_budgets.shape[1], "energy_kept_by_collapse": [kept.min(), kept.max()]}
    notes = [
        f"A real readout has equal energy in an irrep and its conjugate, so the {results['irreps']} energies collapse "
        f"to {len(sample.blocks)}. These add up to {extent(kept, '.4f')} of the readout's squared norm."
    ]
    with suppress(Unavailable):
        seeds = np.unique(sample.seeds)
        profiles = np.array([shares[sample.seeds == seed].mean(0) for seed in seeds]) / sample.blocks.sizes
        if len(seeds) >= LEAST_SEEDS:
            results["leading_by_seed"] = leading = names(sample, (ranked(profile)[0] for profile in profiles))
            alike, p = agreement(profiles[:, 1:], np.random.default_rng(0))
            results |= {"correlation_between_seeds": alike, "correlation_p": p}
            finding += (
                f" Two seeds' budgets correlate by {alike:.2f}, which is {'more' if p < SIGNIFICANT else 'no more'} "
                f"than shuffled ones do (p = {p:.3f})."
            )
            notes.append(
                f"The leading {noun(sample)} of each seed: {first_few(leading, 50)}. "
                "Seeds that share a split can owe a common preference to that split."
            )
    caption = (
        "Left, each model's budget as a row. A bright column is common to all; a bright block belongs to one seed. "
        "Right, the mean budget, beside the share that each column would get from its dimension alone."
    )
    return Section(
        "", finding, notes, [Figure("budget", caption, partial(_draw_shares, sample, shares), 2)], (), results
    )


def units(sample: Sample, settings: PopulationAnalyzeSettings) -> Section:
    blocks, (dominant, _) = sample.blocks, roles(sample)
    readouts = sample.aligned_readouts(np.ones(len(sample), bool))
    variation = amplitude_variation(np.sqrt([blocks.energy(readout) for readout in readouts]))
    summed = amplitude_variation(np.sqrt(sample.budgets)[:, :, None])
    results: dict[str, Any] = {"amplitude_variation": variation, "variation_of_the_sum": summed}
    finding = (
        f"At a dominant {noun(sample)}, an aligned unit's amplitude varies across models by "
        f"{extent(variation[dominant])} of its mean, and that of all units together by {extent(summed[dominant])}."
    )
    if not sample.harmonics.abelian:
        return Section("", finding, ["A phase is defined only for an abelian group's irreps."], results=results)
    rows = sample.harmonics.basis[blocks.irreps[1:]]
    aligned, unaligned = (phase_concentration(rows @ one) for one in (readouts, np.stack(sample.readouts)))
    uniform = uniform_concentration(len(sample))
    results |= {"phase_concentration": aligned, "unaligned_concentration": unaligned, "uniform_concentration": uniform}
    finding += f" Its phases concentrate by {extent(aligned)}, where independent uniform ones give {uniform:.2f}."
    note = (
        f"A concentration of 1 is one phase in all models. Without alignment it is {extent(unaligned)}; "
        "alignment itself pairs units of like phase."
    )
    return Section("", finding, [note], results=results)


def schedule(sample: Sample, settings: PopulationAnalyzeSettings) -> Section:
    budgets, seeds, cyclic = sample.budgets, sample.seeds, sample.cyclic
    labels = {"seeds": seeds, "schedules": sample.schedules}
    if not all(1 < len(np.unique(one)) < len(sample) for one in labels.values()):
        raise Unavailable("This needs several seeds, each with several schedules (`condition` or `setting_` arrays).")
    results: dict[str, Any] = {}
    for name, one in labels.items():
        results[f"variance_between_{name}"], results[f"chance_between_{name}"] = variance_between(budgets, one)
    finding = (
        "Of the budget's variance, {variance_between_seeds:.0%} lies between seeds "
        "(chance: {chance_between_seeds:.0%}) and "
        "{variance_between_schedules:.0%} between schedules (chance: {chance_between_schedules:.0%})."
    ).format(**results)
    # A covariance needs more models than dimensions, or any two groups can be told apart perfectly.
    most = min(budgets.shape[1], (len(sample) - 2) // 2)
    if min(cyclic.sum(), (~cyclic).sum()) < 2:
        note = "Comparing cyclic with constant decay needs two models of each; `setting_weight_decay_peak` marks one."
        return Section("", finding, [note], results=results)
    generator = np.random.default_rng(0)
    results["cyclic"] = effects = [
        schedule_effect(budgets, cyclic, seeds, count, generator)
        for count in sorted({min(6, most), min(12, most), most})
    ]
    finding += (
        " Cyclic and constant decay lie a Mahalanobis distance of {distance:.2f} apart, and shuffled labels "
        "{shuffled:.2f} (p = {p:.3f})."
    ).format(**effects[-1])
    caption = (
        f"Between {cyclic.sum()} cyclic and {(~cyclic).sum()} constant models, in the leading components of the "
        "collapsed budget, under the groups' pooled covariance. Labels are shuffled 999 times within each seed."
    )
    header = ["Dimensions", "Distance", "With shuffled labels", "p"]
    table = ReportTable("Cyclic against constant", caption, header, [list(effect.values()) for effect in effects])
    return Section("", finding, tables=[table], results=results)
