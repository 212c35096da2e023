"""One model's measures over its run's snapshots."""

from functools import partial
from typing import Any

import numpy as np

from forge.analysis.ablation import ablated_losses, control_blocks
from forge.analysis.arrays import TableArrays
from forge.analysis.components import component_masses, remixed_components
from forge.analysis.section import Section
from forge.analysis.spectrum import spectrum
from forge.analysis.wedderburn import nearest_group
from forge.progress import progress_bar
from forge.runs.figures import Figure, log_scale
from forge_apps.group.analysis.figures import mark_step, name_blocks
from forge_apps.group.analysis.study import Study, bilinear_factors

Series = dict[str, Any]


def _measure(study: Study, model: TableArrays) -> dict[str, Any]:
    """The key blocks are the final model's throughout, as in Nanda et al."""
    assert model.predicted is not None
    row: dict[str, Any] = {"held_out_accuracy": model.held_out_accuracy}
    table = None if study.true_witness else nearest_group(model.predicted)
    row["irrep_dimensions"] = None if table is None else study.groups.of(table).characters.dimensions
    basis, blocks = study.spectral_basis[0], study.blocks
    if basis is not None and (embedding := study.embedding_of(model)) is not None:
        row |= vars(spectrum(embedding, basis))
    if blocks is not None and not isinstance(study.ablation, str):
        choices = study.key_blocks, control_blocks(study.key_blocks, blocks)
        found, control = ablated_losses(model.logits, blocks, model.train, choices)
        row |= {f"{name}_loss": loss for name, loss in vars(found).items()}
        row["control_restricted_loss"] = control.restricted
    if blocks is not None and (factors := bilinear_factors(model)) is not None:
        masses = component_masses(*factors, blocks)
        row |= {"purity": masses.purity, "remixed_purity": remixed_components(factors[2], blocks).purity}
        row["component_shares"] = masses.shares
    return row


def _lines(study: Study, series: Series, labels: dict[str, str], quantity: str, axes: Any) -> None:
    for key, label in labels.items():
        control = key.startswith(("control", "remixed"))
        style = {"color": "gray", "linestyle": ":"} if control else {"marker": "."}
        axes.plot(series["step"], np.array(series[key], dtype=float), label=label, **style)
    mark_step(axes, study.results["steps_to_99"], "99% held out")
    axes.set(xlabel="step", ylabel=quantity)
    axes.legend()


def _draw_losses(study: Study, series: Series, axes: Any) -> None:
    labels = {"train_loss": "training", "held_out_loss": "held out", "restricted_loss": "restricted"}
    labels |= {"excluded_loss": "excluded", "control_restricted_loss": "restricted to other blocks"}
    _lines(study, series, labels, "cross-entropy", axes)
    log_scale(axes)


def _draw_spectra(study: Study, series: Series, image: Any, modes: Any) -> None:
    blocks = study.spectral_basis[0]
    assert blocks is not None
    shares = np.array([np.full(len(blocks) - 1, np.nan) if one is None else one for one in series["shares"]])
    mesh = image.pcolormesh(series["step"], np.arange(1, len(blocks)), shares.T, cmap="Blues", vmin=0)
    image.figure.colorbar(mesh, label="share of the energy")
    name_blocks(image.yaxis, blocks, first=1)
    image.set_xlabel("step")
    _lines(study, series, {"effective_modes": "embedding"}, "effective modes", modes)


def _figures(study: Study, series: Series) -> list[Figure]:
    drawn = []
    if "restricted_loss" in series:
        caption = (
            "A restricted loss that falls before the held-out loss shows the circuit forming under the memorised "
            "answers, and an excluded loss that rises shows the model coming to rely on it."
        )
        drawn.append(Figure("progress", caption, partial(_draw_losses, study, series)))
    if "shares" in series:
        caption = "Left: the embedding's spectrum; dark streaks are the blocks that win. Right: how many it uses."
        drawn.append(Figure("spectra-over-time", caption, partial(_draw_spectra, study, series), panels=2))
    if "purity" in series:
        labels = {"purity": "components", "remixed_purity": "random mixtures of them"}
        caption = "The gap between the lines is how far single components have sorted themselves into blocks."
        drawn.append(Figure("purity", caption, partial(_lines, study, series, labels, "share in the strongest block")))
    return drawn


def snapshot_section(study: Study) -> list[Section]:
    """Empty for a model that is no run's, or whose final weights are not measured either."""
    snapshots = study.subject.snapshots
    if snapshots is None or not study.settings.snapshots or study.obstacle(study.spectral_basis[0]):
        return []
    if len(snapshots) < 2:
        statement = "The run has too few snapshots to follow these measures over time. Train with --snapshot-every."
        return [Section("Over training", statement, headline=False)]
    places = np.linspace(0, len(snapshots) - 1, max(2, study.settings.snapshots)).round().astype(int)
    steps, rows = np.array(list(snapshots))[np.unique(places)].tolist(), []
    with progress_bar("snapshots", len(steps)) as show:
        for done, step in enumerate(steps):
            show(done, f"step {step}")
            rows.append({"step": step} | _measure(study, snapshots[step]()))
    series = {key: [row.get(key) for row in rows] for key in dict.fromkeys(key for row in rows for key in row)}
    finding = f"{len(steps)} snapshots, from step {steps[0]:,} to {steps[-1]:,}."
    if None not in (modes := series.get("effective_modes", [None])):
        finding += f" The embedding went from {modes[0]:.1f} to {modes[-1]:.1f} effective modes."
    if recovered := [row["step"] for row in rows if row["irrep_dimensions"] is not None]:
        finding += f" A group could first be recovered at step {recovered[0]:,}."
    return [Section("Over training", finding, figures=_figures(study, series), results={"snapshots": series})]
