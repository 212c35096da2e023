"""How good held-out predictions are."""

import numpy as np

from forge_apps.molecules.targets import Target


def roc_curve(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and the true positive rate at each threshold. Both classes must be there."""
    _, level = np.unique(-scores, return_inverse=True)
    false, true = (np.r_[0, np.bincount(level, truth == label).cumsum()] / (truth == label).sum() for label in (0, 1))
    return false, true


def score(target: Target, truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Over the rows that have a value. The first two scores matter most. One that is undefined is NaN."""
    truth, predicted = truth[~np.isnan(truth)], predicted[~np.isnan(truth)]
    if not len(truth):
        return dict.fromkeys(("auc", "accuracy", "brier") if target.classes else ("rmse", "mae", "r2"), np.nan)
    if target.classes:
        return {
            "auc": float(np.trapezoid(*roc_curve(truth, predicted)[::-1])) if np.ptp(truth) else np.nan,
            "accuracy": np.mean((predicted > 0) == truth),
            "brier": np.square(target.restore(predicted) - truth).mean(),
        }
    squared = np.square(predicted - truth).mean()
    return {
        "rmse": np.sqrt(squared),
        "mae": np.abs(predicted - truth).mean(),
        "r2": 1 - squared / truth.var() if np.ptp(truth) else np.nan,
    }
