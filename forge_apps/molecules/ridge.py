"""Ridge regression whose strength is set by the evidence (MacKay, 1992)."""

from typing import Any

import numpy as np
from scipy import sparse

# Down to almost none, which total energies need: their element counts explain all but a part in a million.
RELATIVE_STRENGTHS = np.logspace(-15, 1, 49)


def ridge(design: Any, values: np.ndarray, intercept: bool = True) -> tuple[np.ndarray, float]:
    """The weights of the columns of a dense or sparse `design`, and the intercept. Blank values are skipped."""
    known = np.flatnonzero(~np.isnan(values))
    # Sparse products use one thread, so a resumed run gets the same bits.
    design, values = sparse.csr_array(design)[known].astype(float), values[known]
    weights, used = np.zeros(design.shape[1]), np.unique(design.indices)
    design = design[:, used]
    centre, level = (design.mean(0), values.mean()) if intercept else (np.zeros(len(used)), 0.0)
    values, gram = values - level, (design.T @ design).toarray()
    sizes, axes = np.linalg.eigh(gram - len(values) * np.outer(centre, centre))
    real = sizes > 1e-11 * gram.max(initial=0)
    if real.any() and values.any():
        sizes, axes = sizes[real], axes[:, real]
        moments, strengths = axes.T @ (design.T @ values), sizes.max() * RELATIVE_STRENGTHS[:, None]
        total = np.square(values).sum()
        unexplained = (total - (moments**2 / (sizes + strengths)).sum(1)).clip(min=1e-14 * total)
        evidence = -(len(values) - intercept) * np.log(unexplained) - np.log1p(sizes / strengths).sum(1)
        weights[used] = axes @ (moments / (sizes + strengths[evidence.argmax()]))
    return weights, float(level - centre @ weights[used])
