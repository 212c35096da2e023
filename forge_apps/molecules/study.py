"""The fits of a molecular run: an ensemble for each split, its held-out predictions, and the final model."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forge.registry import MESSAGE_HEADS
from forge.runs.session import Session
from forge.training.fit import Fit
from forge_apps.molecules.dataset import Split
from forge_apps.molecules.ensemble import Calibration, Ensemble, Estimate
from forge_apps.molecules.kernel import fit_kernel
from forge_apps.molecules.pooling import choose_summed
from forge_apps.molecules.ridge import ridge
from forge_apps.molecules.storage import packed
from forge_apps.molecules.task import PropertyTask, ensemble_members


@dataclass(frozen=True)
class Trial:
    """One split. All choices are made on its validation rows, and the rest is about its test rows.

    `rivals` holds the predictions of the ensemble's parts, and of what it is compared with.
    """

    task: PropertyTask
    fits: Sequence[Fit]
    ensemble: Ensemble
    weights: np.ndarray
    calibration: Calibration
    validation: Estimate
    test: Estimate
    rivals: dict[str, np.ndarray]


@dataclass(frozen=True)
class Study:
    """`task`, `fits` and `weights` are those of the model that the run keeps."""

    trials: Sequence[Trial]
    task: PropertyTask
    fits: Sequence[Fit]
    weights: np.ndarray

    @cached_property
    def test_rows(self) -> np.ndarray:
        return np.concatenate([trial.task.split.test for trial in self.trials])

    @cached_property
    def predicted(self) -> np.ndarray:
        return np.concatenate([trial.test.values for trial in self.trials])

    @cached_property
    def half_widths(self) -> np.ndarray | None:
        """Of the test rows, each from its own split's validation rows, so that their coverage is a real test."""
        if len(self.weights) == 1:
            return None
        return np.concatenate([trial.calibration.half_widths(trial.test.spreads) for trial in self.trials])

    @cached_property
    def rivals(self) -> dict[str, np.ndarray]:
        return {name: np.concatenate([trial.rivals[name] for trial in self.trials]) for name in self.trials[0].rivals}


def _train(session: Session, name: str, task: PropertyTask) -> tuple[list[Fit], Ensemble]:
    settings, data = session.settings, task.dataset
    fits = session.fit_population(name, task, ensemble_members(settings, settings.ensemble))
    kernel = None
    if settings.kernel:
        kernel = fit_kernel(data.graphs, task.split.train, task.residuals, data.is_class, len(data.conditions))
    return fits, Ensemble([fit.model for fit in fits], kernel)


def _baseline(task: PropertyTask, ensemble: Ensemble) -> np.ndarray:
    """Ridge regression on fingerprints, or where there are none, the linear fit to the elements."""
    data, (train, validation, test) = task.dataset, task.split
    if data.fingerprints is None:
        return ensemble.networks[0].linear_part(data.graphs, test)
    # It needs no validation rows, so it may learn from them.
    rows, columns = np.r_[train, validation], []
    for target, values in zip(data.targets, data.values[rows].T, strict=True):
        weights, intercept = ridge(data.fingerprints[rows], values)
        predicted = data.fingerprints[test] @ weights + intercept
        # Near one half, the log-odds are four times the probability's distance from it.
        columns.append(4 * (predicted - 0.5) if target.classes else predicted)
    return np.column_stack(columns)


def _try(session: Session, name: str, task: PropertyTask) -> Trial:
    data, split = task.dataset, task.split
    fits, ensemble = _train(session, name, task)
    on_validation, on_test = (ensemble.opinions(data.graphs, rows) for rows in (split.validation, split.test))
    weights = ensemble.weigh(on_validation, data.values[split.validation], data.is_class)
    validation = Estimate.of(on_validation, weights)
    rivals = {"baseline": _baseline(task, ensemble)}
    if len(fits) > 1:
        rivals["one_network"] = on_test[0]
    if ensemble.kernel:
        rivals |= {"networks": on_test[:-1].mean(0), "kernel": on_test[-1]}
    if session.settings.compare:
        rival = copy(task)
        rival.head = MESSAGE_HEADS.load("mlp")
        rivals["mlp"] = session.fit_baseline(f"{name}-mlp", rival).model.predict(data.graphs, split.test)
    calibration = Calibration.of(validation, data.values[split.validation])
    return Trial(task, fits, ensemble, weights, calibration, validation, Estimate.of(on_test, weights), rivals)


def run_study(session: Session, first: PropertyTask) -> Study:
    """Train from the task of the first split, and have the session keep all that prediction needs."""
    data, settings = first.dataset, session.settings
    if session.origin:
        # A branch predicts with its parent's references, whatever molecules it adds.
        first.linear_fit = {name: session.origin["weights"][name] for name in first.linear_fit}
    if not data.cross_validated:
        trial = _try(session, "main", first)
        study, ensemble, calibration = (
            Study([trial], first, trial.fits, trial.weights),
            trial.ensemble,
            trial.calibration,
        )
    else:
        others = [
            PropertyTask(data, split, choose_summed(data, split, settings.pooling), first.head, settings)
            for split in data.splits[1:]
        ]
        trials = [_try(session, f"fold-{fold}", task) for fold, task in enumerate([first, *others], 1)]
        rows = np.concatenate([split.test for split in data.splits])
        summed = np.mean([trial.task.summed for trial in trials], axis=0) >= 0.5
        task = PropertyTask(data, Split(rows, rows[:0], rows[:0]), summed, first.head, settings)
        fits, ensemble = _train(session, "main", task)
        study = Study(trials, task, fits, np.mean([trial.weights for trial in trials], axis=0))
        held_out = Estimate(study.predicted, np.concatenate([trial.test.spreads for trial in trials]))
        calibration = Calibration.of(held_out, data.values[rows])
    if len(ensemble) > 1:
        kept = {"shares": study.weights.tolist(), "calibration": packed(calibration)}
        session.kept["ensemble"] = kept | {"kernel": ensemble.kernel and packed(ensemble.kernel.weights)}
    return study
