"""The files, scores and figures of a group run."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from forge.algebra.settings import AXIOMS
from forge.analysis.timing import LEARNED
from forge.apps import Outcome
from forge.groups.table import UNKNOWN
from forge.large_tables import write_square
from forge.runs.figures import Figure, ReportTable, log_scale, plot_history
from forge.runs.session import Session
from forge.training.fit import Fit
from forge_apps.group.examples import Examples
from forge_apps.group.model import Prediction
from forge_apps.group.settings import GroupSettings
from forge_apps.group.task import TableTask
from forge_apps.group.verdict import Verdict

CHANGES_SHOWN = 10
History = Sequence[Mapping[str, Any]]


def _steps_to_learn(history: History) -> int | None:
    return next((row["step"] for row in history if row.get("held_out_accuracy", 0) >= LEARNED), None)


def _reached(steps: int | None) -> str:
    return "never reached 99%" if steps is None else f"99% at step {steps:,}"


def _in_sequence(fits: Sequence[Fit]) -> History:
    starts = accumulate((fit.steps for fit in fits), initial=0)
    pairs = zip(fits, starts, strict=False)
    return [row | {"fit": start, "step": start + row["step"]} for fit, start in pairs for row in fit.history]


def conclude(session: Session[GroupSettings], task: TableTask, fit: Fit, baselines: Mapping[str, list[Fit]]) -> Outcome:
    examples, prediction, history = task.examples, task.prediction(fit.model), session.history()
    verdict = Verdict.of(prediction.cells, examples)
    metrics: dict[str, Any] = {
        "verdict": verdict.status,
        "is_group": verdict.certificate.is_group,
        "deduction": verdict.deduction.status,
        "steps_to_99": _steps_to_learn(history),
        "order": task.order,
        "train_cells": verdict.known,
        "changed_cells": int(verdict.changed.sum()),
        "train_accuracy": 1 - verdict.changed.sum() / verdict.known,
    }
    summary = [verdict.sentence(), *_score(examples, prediction.cells, verdict, metrics)]
    summary.append(verdict.deduction_sentence(prediction.cells))
    summary += [_compare(head, baseline, metrics) for head, baseline in baselines.items()]
    fits = f" over {len(session.fits)} fits" if len(session.fits) > 1 else ""
    summary.append(
        f"Trained for {session.steps:,} steps{fits} in {session.seconds:.3g} s. The whole table is in "
        "completed.csv, and each cell's confidence in confidence.csv."
    )
    figures = [
        Figure("accuracy", _ACCURACY_CAPTION, partial(_draw_accuracy, history, baselines)),
        Figure("table", _TABLE_CAPTION, partial(_draw_tables, examples.given, prediction), panels=3),
        Figure("losses", _LOSS_CAPTION, partial(_draw_logs, history, _LOSSES, "cross-entropy")),
        Figure(
            "norms", "The norms of all the weights and of their gradient.", partial(_draw_logs, history, _NORMS, "norm")
        ),
    ]
    if axioms := {f"{axiom}_loss": axiom for axiom in AXIOMS if f"{axiom}_loss" in history[0]}:
        figures.insert(3, Figure("axioms", _AXIOM_CAPTION, partial(_draw_logs, history, axioms, "loss")))
    words = {True: "holds", False: "fails", None: "not decided"}
    findings = [(axiom, words[one.holds], one.detail) for axiom, one in verdict.certificate.findings.items()]
    tables = [ReportTable("Certificate", "Exact tests of the predicted table.", ("axiom", "result", "why"), findings)]
    return Outcome(fit, metrics, summary, figures, tables + _write_files(session, examples, prediction, verdict))


def _write_files(
    session: Session[GroupSettings], examples: Examples, prediction: Prediction, verdict: Verdict
) -> list[ReportTable]:
    """Returns the first of the changed cells, for the report."""
    labels, folder, (cells, confidence) = examples.truth.labels, session.run.path, prediction
    write_square(folder / "completed.csv", labels, labels, cells)
    # Rounded down, so that no cell looks surer than it is.
    hundredths = (np.nan_to_num(confidence).astype(np.float32) * 100).astype(np.int8)
    write_square(folder / "confidence.csv", labels, [f"{value / 100:.2f}" for value in range(101)], hundredths)
    if verdict.deduction.status == "complete" and (verdict.deduction.cells != cells).any():
        write_square(folder / "deduced.csv", labels, labels, verdict.deduction.cells)
    if not verdict.changed.any():
        return []
    changed, names = verdict.changed, np.array(labels, dtype=object)
    columns = [names[part] for part in (*changed.nonzero(), examples.given[changed], cells[changed])]
    rows = list(zip(*columns, (hundredths[changed] / 100).tolist(), strict=True))
    header = ("left", "right", "given", "predicted", "confidence")
    session.write_table("changed.csv", header, rows)
    caption = f"Known cells that the model believes are wrong. All {len(rows):,} are in changed.csv."
    return [ReportTable("Changed cells", caption, header, rows[:CHANGES_SHOWN])]


def _score(examples: Examples, predicted: np.ndarray, verdict: Verdict, metrics: dict[str, Any]) -> list[str]:
    """Add to `metrics` what only the hidden truth can tell, and say it."""
    truth, lines = examples.truth.cells, []
    if (held_out := (truth != UNKNOWN) & ~examples.known).any():
        metrics["held_out_accuracy"] = (predicted == truth)[held_out].mean()
        metrics["baseline_accuracy"] = (truth[held_out] == np.bincount(examples.train[2]).argmax()).mean()
        metrics["deduction_accuracy"] = (verdict.deduction.cells == truth)[held_out].mean()
        lines.append(
            f"Held-out accuracy {metrics['held_out_accuracy']:.2%} of {held_out.sum():,} cells "
            f"({_reached(metrics['steps_to_99'])}). Always guessing the commonest result gives "
            f"{metrics['baseline_accuracy']:.2%}."
        )
    if (spoilt := examples.known & (examples.given != truth)).any():
        metrics["wrong_cells"], metrics["wrong_cells_mended"] = spoilt.sum(), (predicted == truth)[spoilt].sum()
        lines.append(f"Of the {spoilt.sum():,} cells made wrong, {metrics['wrong_cells_mended']:,} were put right.")
    return lines


def _compare(head: str, fits: Sequence[Fit], metrics: dict[str, Any]) -> str:
    history = _in_sequence(fits)
    steps = metrics[f"{head}_steps_to_99"] = _steps_to_learn(history)
    seconds = metrics[f"{head}_train_seconds"] = sum(fit.seconds for fit in fits)
    accuracy = history[-1].get("held_out_accuracy")
    score = "" if accuracy is None else f"held-out accuracy {accuracy:.2%} ({_reached(steps)}), "
    ending = "settled" if fits[-1].status == "stopped" else "not settled"
    return f"Baseline {head}: {score}{ending} after {history[-1]['step']:,} steps and {seconds:.3g} s."


_ACCURACY_CAPTION = (
    "Accuracy on up to 500 training cells and 2,000 held-out cells. A gap between the two curves is "
    "memorising, and its closing is grokking."
)
_LOSS_CAPTION = "Cross-entropy on the same cells. A break in a line is the start of another fit."
_AXIOM_CAPTION = "Each axiom's loss before weighting, whether it was switched on or not."
_LOSSES = {"train_loss": "training", "held_out_loss": "held out"}
_NORMS = {"weight_norm": "weights", "gradient_norm": "gradient"}
_TABLE_CAPTION = (
    "The cells that the model was given and the table that it predicts, in which each colour is an element; "
    "and its confidence, from black for 0 to white for 1."
)


def _draw_accuracy(history: History, baselines: Mapping[str, list[Fit]], axes: Any) -> None:
    series = {"train_accuracy": "training", "held_out_accuracy": "held out"}
    plot_history(axes, history, series)
    metric = [name for name in series if name in history[-1]][-1]
    for head, fits in baselines.items():
        plot_history(axes, _in_sequence(fits), {metric: f"{head}, {series[metric]}"}, linestyle="--")
    if baselines:
        axes.set_xscale("symlog", linthresh=10)
    axes.set(ylabel="accuracy", ylim=(-0.02, 1.02), xlim=(0, None))


def _draw_logs(history: History, series: Mapping[str, str], quantity: str, axes: Any) -> None:
    plot_history(axes, history, series)
    axes.set_ylabel(quantity)
    log_scale(axes)


def _draw_tables(given: np.ndarray, prediction: Prediction, *panels: Any) -> None:
    stride = -(-len(given) // 400)
    for axes, cells, title in zip(panels, (given, *prediction), ("given", "predicted", "confidence"), strict=True):
        scale = {"vmax": 1, "cmap": "gray"} if title == "confidence" else {"vmax": len(given) - 1}
        shown = np.ma.masked_equal(cells[::stride, ::stride].astype(float), UNKNOWN)
        axes.imshow(shown, vmin=0, interpolation="nearest", **scale)
        axes.set(title=title, xlabel="right operand", ylabel="left operand", xticks=[], yticks=[])
