"""Scoring a molecular run on its test set."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from forge.apps import Outcome
from forge.runs.figures import Figure, log_scale, loss_figure, plot_history
from forge.runs.session import Session
from forge.training.fit import Fit
from forge_apps.molecules.qm9_targets import Target
from forge_apps.molecules.task import PropertyTask


def conclude(
    session: Session, task: PropertyTask, fit: Fit, baseline: Fit | None, name: str, target: Target
) -> Outcome:
    data, unit = task.dataset, target.unit
    truth, predicted = data.targets[data.test], fit.model.predict(data.graphs, data.test)
    rows = zip(data.smiles[data.test].astype(str).tolist(), truth.tolist(), predicted.tolist(), strict=True)
    session.write_table("test_predictions.csv", ["smiles", name, f"{name}_predicted"], rows)
    metrics = {
        "test_mae": task.mean_error(predicted, data.test),
        "test_rmse": np.sqrt(np.square(predicted - truth).mean()),
        "worst_test_error": np.abs(predicted - truth).max(),
        "validation_mae": fit.metrics["validation_mae"],
        "baseline_mae": task.mean_error(task.linear_prediction(data.test), data.test),
        "train_molecules": len(data.train),
    }
    amounts = "counts" if task.pooling == "sum" else "fractions"
    summary = [
        f"Test MAE of {name}, the {target.meaning}: {metrics['test_mae']:.4g} {unit} on {len(data.test):,} molecules "
        f"(RMSE {metrics['test_rmse']:.3g}, worst {metrics['worst_test_error']:.3g}).",
        f"A linear fit to element {amounts} gives {metrics['baseline_mae']:.3g} {unit}.",
    ]
    if baseline:
        metrics["mlp_test_mae"] = task.mean_error(baseline.model.predict(data.graphs, data.test), data.test)
        summary.append(f"MLP messages, trained alike, give {metrics['mlp_test_mae']:.4g} {unit}.")
    summary.append(f"Trained on {len(data.train):,} molecules for {session.steps:,} steps in {session.seconds:.0f} s.")
    figures = [
        Figure("parity", _PARITY_CAPTION, partial(_draw_parity, truth, predicted, f"{name} ({unit})", unit), panels=2),
        Figure(
            "learning",
            _LEARNING_CAPTION,
            partial(_draw_learning, session.history(), session.history(baseline=True), unit),
        ),
        loss_figure(session.history()),
    ]
    return Outcome(fit, metrics, summary, figures)


_PARITY_CAPTION = (
    "The test molecules. A perfect model would put each on the diagonal; the histogram, whose counts are on "
    "a logarithmic scale, shows the rare large errors."
)
_LEARNING_CAPTION = "Mean absolute error during training. The test molecules are scored only once it has ended."


def _draw_parity(truth: np.ndarray, predicted: np.ndarray, label: str, unit: str, parity: Any, errors: Any) -> None:
    parity.axline((truth[0], truth[0]), slope=1, color="0.6", linewidth=0.8)
    parity.plot(truth, predicted, ".", markersize=2)
    parity.set(xlabel=f"true {label}", ylabel=f"predicted {label}")
    errors.hist((predicted - truth)[np.isfinite(predicted)], bins=100, log=bool(np.isfinite(predicted).any()))
    errors.set(xlabel=f"error ({unit})", ylabel="molecules")


def _draw_learning(
    history: Sequence[Mapping[str, Any]], baseline: Sequence[Mapping[str, Any]], unit: str, axes: Any
) -> None:
    plot_history(axes, history, {"train_mae": "training", "validation_mae": "validation"})
    plot_history(axes, baseline, {"validation_mae": "MLP messages, validation"}, linestyle="--")
    axes.set_ylabel(f"MAE ({unit})")
    log_scale(axes)
