"""The scores and figures of a run that trained a head."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from forge.apps import Outcome
from forge.runs.figures import Figure, ReportTable, log_scale, loss_figure, plot_history
from forge.runs.session import Session
from forge.training.fit import Fit
from forge.words import counted
from forge_apps.stoichiometry.law_report import report_laws
from forge_apps.stoichiometry.scores import Scorer, with_random_fibers
from forge_apps.stoichiometry.task import ReactionTask

_COLUMNS = {
    "conservation_unprojected": "Conservation, rounded",
    "conservation": "Conservation, projected",
    "exact_match_unprojected": "Exact match, rounded",
    "exact_match": "Exact match, projected",
    "alignment": "Alignment",
}
_SCORES_CAPTION = (
    "Shares of the held-out combinations. Alignment is the cosine of the widest principal angle between the laws "
    "and the directions that a model changes least."
)
_SPECTRUM_CAPTION = (
    "How much the head changes random mixtures along each principal direction. A head that has learned the laws "
    "changes nothing along as many directions as there are laws, which are those left of the line."
)
_MATCH_CAPTION = "The share of combinations whose products are all right after plain rounding."


def conclude(session: Session, task: ReactionTask, fit: Fit, mlp: Fit | None) -> Outcome:
    exact, scorer = report_laws(session.run.path, task.network, task.laws), Scorer(task)
    predicted, control = scorer.of_head(fit.model), scorer.of_head(with_random_fibers(task, fit))
    own = scorer.scores(predicted)
    rivals = {"mlp": scorer.scores(scorer.of_head(mlp.model))} if mlp else {}
    rivals["linear"] = scorer.scores(scorer.of_linear_map())
    metrics = {**exact.metrics, **own}
    metrics |= {"random_fiber_alignment": scorer.alignment(control), "exact_match_ceiling": task.ceiling}
    metrics |= {f"{rival}_{name}": value for rival, scores in rivals.items() for name, value in scores.items()}
    titles = {"mlp": "MLP", "linear": "linear map"}
    beside = "; ".join(
        f"{titles[rival]} {scores['exact_match']:.1%} ({scores['exact_match_unprojected']:.1%})"
        for rival, scores in rivals.items()
    )
    summary = [
        *exact.summary,
        f"Exact match on {counted(len(scorer.reactants), 'held-out combination')}: {own['exact_match']:.1%} "
        f"({own['exact_match_unprojected']:.1%} without projection). Beside it: {beside}.",
        f"Conservation: {own['conservation']:.1%} ({own['conservation_unprojected']:.1%} without projection).",
    ]
    if task.ceiling < 1:
        summary.append(f"Some reactants have several sets of products, so no model can pass {task.ceiling:.1%}.")
    if own["alignment"] is not None:
        summary.append(
            f"Alignment of what the head conserves with the laws: {own['alignment']:.4f} "
            f"({metrics['random_fiber_alignment']:.4f} with random fibers)."
        )
    rows = [
        [title, *(scores[name] for name in _COLUMNS)]
        for title, scores in ((f"head ({session.settings.head})", own), *((titles[one], rivals[one]) for one in rivals))
    ]
    spectra = {"trained": scorer.directions(predicted)[0], "with random fibers": scorer.directions(control)[0]}
    figures = [
        Figure(
            "exact_match", _MATCH_CAPTION, partial(_draw_matches, session.history(), session.history(baseline=True))
        ),
        Figure("conserved", _SPECTRUM_CAPTION, partial(_draw_spectra, spectra, len(task.laws))),
        loss_figure(session.history()),
    ]
    table = ReportTable("Scores", _SCORES_CAPTION, ["Model", *_COLUMNS.values()], rows)
    return Outcome(fit, metrics, summary, figures, [table, *exact.tables])


def _draw_matches(history: Sequence[Mapping[str, Any]], baseline: Sequence[Mapping[str, Any]], axes: Any) -> None:
    plot_history(axes, history, {"train_exact_match": "training", "held_out_exact_match": "held out"})
    series = {"train_exact_match": "MLP, training", "held_out_exact_match": "MLP, held out"}
    plot_history(axes, baseline, series, linestyle="--")
    axes.set(ylabel="exact match", ylim=(-0.02, 1.02))


def _draw_spectra(spectra: Mapping[str, np.ndarray], laws: int, axes: Any) -> None:
    for label, lengths in spectra.items():
        axes.plot(np.arange(1, len(lengths) + 1), lengths, marker=".", label=label)
    log_scale(axes)
    axes.axvline(laws + 0.5, color="grey", linewidth=0.8)
    axes.set(xlabel="direction", ylabel="root mean square change")
    axes.locator_params(axis="x", integer=True)
    axes.legend()
