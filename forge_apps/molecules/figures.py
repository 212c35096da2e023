"""The figures of a molecular run."""

import io
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from forge.runs.figures import Figure, literal, log_scale
from forge_apps.molecules.scores import roc_curve
from forge_apps.molecules.study import Study
from forge_apps.molecules.targets import Target

MOLECULES_DRAWN = 4


def _label(target: Target) -> str:
    name = literal(target.name if len(target.name) < 40 else target.name[:38] + "…")
    return f"log₁₀ {name}" if target.log else f"{name} ({target.unit})" if target.unit else name


def parity_figure(name: str, target: Target, truth: np.ndarray, predicted: np.ndarray, baseline: np.ndarray) -> Figure:
    def draw(parity: Any, errors: Any) -> None:
        size = 2 if len(truth) > 2000 else 4
        parity.axline((truth[0], truth[0]), slope=1, color="0.6", linewidth=0.8)
        parity.plot(truth, baseline, ".", markersize=size, color="0.8", label="baseline")
        parity.plot(truth, predicted, ".", markersize=size, label="model")
        parity.set(xlabel=f"true {_label(target)}", ylabel="predicted")
        parity.legend(markerscale=3, loc="upper left")
        finite = (predicted - truth)[np.isfinite(predicted)]
        errors.hist(finite, bins=min(100, 10 + len(truth) // 20), log=bool(len(finite)))
        errors.set(
            xlabel="the model's error" + (f" ({unit})" if (unit := target.error_unit) else ""), ylabel="molecules"
        )

    caption = (
        f"Held-out molecules, for {target.name}. A perfect model would put each on the diagonal; the histogram, "
        "whose counts are on a logarithmic scale, shows the rare large errors."
    )
    return Figure(name, caption, draw, panels=2)


def class_figure(name: str, target: Target, truth: np.ndarray, predicted: np.ndarray, baseline: np.ndarray) -> Figure:
    def draw(roc: Any, reliability: Any) -> None:
        for axes in (roc, reliability):
            axes.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
        if np.ptp(truth):
            roc.plot(*roc_curve(truth, baseline), color="0.7", label="baseline")
            roc.plot(*roc_curve(truth, predicted), label="model")
            roc.legend(loc="lower right")
        roc.set(xlabel="false positive rate", ylabel="true positive rate")
        bins = np.array_split(predicted.argsort(), min(10, 1 + len(truth) // 20))
        reliability.plot(
            [target.restore(predicted[one]).mean() for one in bins], [truth[one].mean() for one in bins], "o-"
        )
        reliability.set(xlabel=f"predicted probability of {literal(target.classes[1][:30])}", ylabel="observed share")

    caption = (
        f"Held-out molecules, for {target.name}. Left: the nearer a curve comes to the top left, the better it ranks "
        "them. Right: where the points lie on the diagonal, the probabilities can be taken at their word."
    )
    return Figure(name, caption, draw, panels=2)


def learning_figure(study: Study) -> Figure:
    task = study.task

    def draw(axes: Any) -> None:
        for part, label, colour in (("train", "training", "C0"), ("validation", "validation", "C1")):
            for index, fit in enumerate(fit for trial in study.trials for fit in trial.fits):
                steps, errors = zip(*((row["step"], row[f"{part}_{task.watched}"]) for row in fit.history), strict=True)
                axes.plot(steps, errors, ".-", color=colour, linewidth=0.8, label=None if index else label)
        unit = task.dataset.targets[0].error_unit
        axes.set(xlabel="step", ylabel="loss" if task.watched != "mae" else f"MAE ({unit})" if unit else "MAE")
        axes.legend()
        log_scale(axes)

    caption = (
        "The error of each network as it trains. Validation curves that turn upwards would mean overfitting. "
        "The test molecules are scored only once training has ended."
    )
    return Figure("learning", caption, draw)


def _draw_molecules(smiles: Sequence[str], titles: Sequence[str], *panels: Any) -> None:
    from matplotlib.image import imread
    from rdkit import Chem
    from rdkit.Chem.Draw import rdMolDraw2D

    for axes in panels:
        axes.set_axis_off()
    for axes, text, title in zip(panels, smiles, titles, strict=False):
        canvas = rdMolDraw2D.MolDraw2DCairo(330, 330)
        rdMolDraw2D.PrepareAndDrawMolecule(canvas, Chem.MolFromSmiles(text))
        canvas.FinishDrawing()
        axes.imshow(imread(io.BytesIO(canvas.GetDrawingText())))
        axes.set_title(literal(title), fontsize="medium")


def worst_figures(target: Target, smiles: Sequence[str], titles: Sequence[str]) -> list[Figure]:
    """None on a machine that trains from cached features, without RDKit."""
    if find_spec("rdkit") is None:
        return []
    caption = f"The held-out molecules with the largest errors in {target.name}. Check their values, and their SMILES."
    return [Figure("worst", caption, partial(_draw_molecules, smiles, titles), panels=MOLECULES_DRAWN)]
