"""What the held-out molecules say of one target."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from forge.runs.figures import Figure, ReportTable
from forge_apps.molecules.ensemble import COVERAGE
from forge_apps.molecules.figures import class_figure, parity_figure, worst_figures
from forge_apps.molecules.scores import score
from forge_apps.molecules.study import Study

ROWS_SHOWN = 10
RIVALS = {
    "one_network": "The first network alone",
    "networks": "The networks alone",
    "kernel": "The kernel model alone",
    "mlp": "One network with MLP messages",
}


class Verdict:
    """What there is to say of one target."""

    def __init__(self, study: Study, index: int, flagged: np.ndarray) -> None:
        self.study, self.index, self.data = study, index, study.task.dataset
        self.target = target = self.data.targets[index]
        known = ~np.isnan(self.data.values[study.test_rows, index])
        self.rows, self.flagged = study.test_rows[known], flagged[known]
        self.truth, self.predicted = self.data.values[self.rows, index], study.predicted[known, index]
        self.rivals = {name: values[known, index] for name, values in study.rivals.items()}
        widths = study.half_widths
        self.widths = None if widths is None or target.classes or not known.any() else widths[known, index]
        self.errors = np.abs((target.restore(self.predicted) if target.classes else self.predicted) - self.truth)
        self.scores = {
            name: score(target, self.truth, values) for name, values in ({"test": self.predicted} | self.rivals).items()
        }

    def metrics(self) -> dict[str, Any]:
        validation = np.concatenate([trial.task.split.validation for trial in self.study.trials])
        said = np.concatenate([trial.validation.values[:, self.index] for trial in self.study.trials])
        scores = self.scores | {"validation": score(self.target, self.data.values[validation, self.index], said)}
        metrics: dict[str, Any] = {
            f"{who}_{name}": value
            for who, found in scores.items()
            for name, value in list(found.items())[: None if who == "test" else 2]
        }
        metrics |= {"worst_test_error": self.errors.max(initial=0), "pooling": self.pooling}
        if self.widths is not None:
            metrics |= {"coverage": np.mean(self.errors <= self.widths), "interval_half_width": self.widths.mean()}
        return metrics

    @property
    def pooling(self) -> str:
        return "sum" if self.study.task.summed[self.index] else "mean"

    @property
    def baseline(self) -> str:
        if self.data.fingerprints is not None:
            return "Ridge regression on Morgan fingerprints"
        return f"A linear fit to element {'counts' if self.pooling == 'sum' else 'fractions'}"

    def summary(self, main: str) -> Iterator[str]:
        """`main` is the score of a numeric target that comes first."""
        target, scores = self.target, self.scores["test"]
        if not len(self.rows):
            yield f"No held-out molecule has a value of {target.name}, so its error is unknown."
            return
        about, unit = f", the {target.meaning}" if target.meaning else "", f" {target.error_unit}".rstrip()
        if target.classes:
            main, about = "auc", f" being {target.classes[1]}"
            rest = f"accuracy {scores['accuracy']:.1%}"
        else:
            other = "rmse" if main == "mae" else "mae"
            rest = f"{other.upper()} {scores[other]:.3g}, worst {self.errors.max():.3g}"
        yield (
            f"{'Cross-validated' if self.data.cross_validated else 'Test'} {main.upper()} of {target.name}{about}: "
            f"{scores[main]:.4g}{unit} on {len(self.rows):,} molecules ({rest})."
        )
        yield f"{self.baseline} gives {self.scores['baseline'][main]:.4g}{unit}."
        if "mlp" in self.scores:
            yield f"{RIVALS['mlp']}, trained alike, gives {self.scores['mlp'][main]:.4g}{unit}."
        if scores.get("r2", 1) < 0.1 or scores.get("auc", 1) < 0.6:
            yield f"That is little or no better than a constant guess: do not rely on predictions of {target.name}."
        if self.widths is not None:
            yield (
                f"{COVERAGE:.0%} intervals cover {np.mean(self.errors <= self.widths):.1%} of them, "
                f"and are ±{self.widths.mean():.3g}{unit} on average."
            )

    def comparison(self) -> ReportTable:
        names = {"test": "The model", **RIVALS, "baseline": self.baseline}
        rows = [
            [label, len(self.rows), *self.scores[who].values()] for who, label in names.items() if who in self.scores
        ]
        for label, chosen in (("unlike its training set", self.flagged), ("like it", ~self.flagged)):
            if self.flagged.any() and chosen.any():
                found = score(self.target, self.truth[chosen], self.predicted[chosen])
                rows.append([f"The model, on molecules {label}", int(chosen.sum()), *found.values()])
        header = ["", "Molecules", *({"r2": "R²"}.get(name, name.upper()) for name in self.scores["test"])]
        caption = "On held-out molecules. Predictions for those unlike the training set get a flag."
        return ReportTable(f"Errors: {self.target.name}", caption, header, [list(map(_plain, row)) for row in rows])

    def figure(self, name: str) -> Figure:
        draw = class_figure if self.target.classes else parity_figure
        return draw(name, self.target, self.truth, self.predicted, self.rivals["baseline"])

    def worst(self) -> tuple[ReportTable, list[Figure]]:
        order, target = np.argsort(-self.errors)[:ROWS_SHOWN], self.target
        smiles, predicted = self.data.names(self.rows[order]), target.restore(self.predicted[order]).tolist()
        truth = (self.truth[order] if target.classes else target.restore(self.truth[order])).tolist()
        columns: dict[str, Any] = (
            {} if self.data.lines is None else {"Line": self.data.lines[self.rows[order]].tolist()}
        )
        columns |= {"SMILES": smiles, "True": truth, "Predicted": predicted}
        caption = "The largest errors. test_predictions.csv has every held-out molecule."
        table = ReportTable(
            f"Worst molecules: {target.name}", caption, [*columns], [*zip(*columns.values(), strict=True)]
        )
        titles = [f"true {true:.4g}, predicted {said:.4g}" for true, said in zip(truth, predicted, strict=True)]
        return table, worst_figures(target, smiles, titles)


def _plain(value: Any) -> Any:
    return None if value != value else value
