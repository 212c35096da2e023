"""The verdict, scores and figures of a group run."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from forge.apps import Outcome
from forge.groups.certificate import group_violation
from forge.groups.families import UNKNOWN
from forge.runs.figures import Figure, loss_figure, plot_history
from forge.runs.session import Session
from forge.training.fit import Fit
from forge_apps.group.model import whole_table
from forge_apps.group.settings import GroupSettings
from forge_apps.group.task import TableTask

LEARNED = 0.99


def _steps_to_learn(history: Sequence[Mapping[str, Any]]) -> int | None:
    return next((row["step"] for row in history if row.get("held_out_accuracy", 0) >= LEARNED), None)


def _reached(steps: int | None) -> str:
    return "never reached 99%" if steps is None else f"99% at step {steps:,}"


def conclude(session: Session[GroupSettings], task: TableTask, fit: Fit, baseline: Fit | None) -> Outcome:
    labels, truth = task.truth.labels, task.truth.cells
    predicted = whole_table(fit.model, task.order)
    names = np.array(labels, dtype=object)
    session.write_table(
        "completed.csv", ["*", *labels], ([label, *names[row]] for label, row in zip(labels, predicted, strict=True))
    )
    changed = task.known & (predicted != truth)
    witness = group_violation(predicted, labels)
    history, held_out = session.history(), (truth != UNKNOWN) & ~task.known
    metrics: dict[str, Any] = {
        "is_group": witness is None,
        "steps_to_99": _steps_to_learn(history),
        "order": task.order,
        "train_cells": int(task.known.sum()),
        "train_accuracy": 1 - changed.sum() / task.known.sum(),
    }
    confirmed = bool((predicted == truth)[~task.known].all())
    summary = [_verdict(witness, int(changed.sum()), metrics["train_cells"], task.order, confirmed)]
    if changed.any():
        rows = zip(*(names[part] for part in (*changed.nonzero(), truth[changed], predicted[changed])), strict=True)
        session.write_table("changed.csv", ["left", "right", "given", "predicted"], rows)
    if held_out.any():
        metrics["held_out_accuracy"] = (predicted == truth)[held_out].mean()
        commonest = np.bincount(truth[task.known]).argmax()
        metrics["baseline_accuracy"] = (truth[held_out] == commonest).mean()
        summary.append(
            f"Held-out accuracy {metrics['held_out_accuracy']:.2%} of {held_out.sum():,} cells "
            f"({_reached(metrics['steps_to_99'])}). Always guessing the commonest result gives "
            f"{metrics['baseline_accuracy']:.2%}."
        )
    if baseline:
        metrics["mlp_steps_to_99"] = _steps_to_learn(baseline.history)
        metrics["mlp_train_seconds"] = baseline.seconds
        accuracy = baseline.metrics.get("held_out_accuracy")
        score = (
            "" if accuracy is None else f"held-out accuracy {accuracy:.2%} ({_reached(metrics['mlp_steps_to_99'])}), "
        )
        ending = "solved" if baseline.metrics["solved"] else "not solved"
        summary.append(
            f"The paper's MLP, untuned: {score}{ending} in {baseline.steps:,} steps and {baseline.seconds:.3g} s."
        )
    summary.append(
        f"Trained for {session.steps:,} steps in {session.seconds:.3g} s. The whole table is in completed.csv."
    )
    figures = [
        Figure("accuracy", _ACCURACY_CAPTION, partial(_draw_accuracy, history, session.history(baseline=True))),
        Figure("table", _TABLE_CAPTION, partial(_draw_tables, task.given, predicted), panels=2),
        loss_figure(history),
    ]
    return Outcome(fit, metrics, summary, figures)


def _verdict(witness: str | None, changed: int, known: int, order: int, confirmed: bool) -> str:
    """`confirmed` says that every cell outside training is known, and was predicted rightly."""
    agreement = f"agrees with all {known:,} training cells"
    if changed:
        agreement = f"differs from {changed:,} of {known:,} training cells, listed in changed.csv"
    if witness:
        return f"Not solved: the predicted table is no group, as {witness}. It is a best guess, and {agreement}."
    caveat = "" if confirmed else " Whether another group fits them too is not checked."
    return f"The predicted table is a group of order {order}, and {agreement}.{caveat}"


_ACCURACY_CAPTION = (
    "Accuracy on up to 2,000 training cells and 2,000 held-out cells. A gap between the two curves is "
    "memorising, and its closing is grokking."
)
_TABLE_CAPTION = "The cells that the model was given, and the table that it predicts. Each colour is an element."


def _draw_accuracy(history: Sequence[Mapping[str, Any]], baseline: Sequence[Mapping[str, Any]], axes: Any) -> None:
    plot_history(axes, history, {"train_accuracy": "training", "held_out_accuracy": "held out"})
    if baseline:
        series = {"train_accuracy": "MLP, training", "held_out_accuracy": "MLP, held out"}
        plot_history(axes, baseline, series, linestyle="--")
        axes.set_xscale("symlog", linthresh=10)
    axes.set(ylabel="accuracy", ylim=(-0.02, 1.02), xlim=(0, None))


def _draw_tables(given: np.ndarray, predicted: np.ndarray, *panels: Any) -> None:
    stride = -(-len(given) // 400)
    for axes, cells, title in zip(panels, (given, predicted), ("given", "predicted"), strict=True):
        shown = np.ma.masked_equal(cells[::stride, ::stride], UNKNOWN)
        axes.imshow(shown, vmin=0, vmax=len(given) - 1, interpolation="nearest")
        axes.set(title=title, xlabel="right operand", ylabel="left operand", xticks=[], yticks=[])
