"""Checking the velocity or momentum columns against the positions that they should describe."""

from typing import Literal, NamedTuple

import numpy as np

from forge.errors import InputError
from forge_apps.hamiltonian.preparing.smoothing import choose_width, local_fit, noise_level
from forge_apps.hamiltonian.recording import Recording, Source, evenly

PROBES = 4096
SIGMAS = 5.0
# A factor this near to 1 is a filter's doing, and not that of a unit or a mass.
FILTER_GAIN, LAGGING_GAIN = 0.03, 0.25


class Rates(NamedTuple):
    """What the second half of a state is. As velocities, the columns are `gain` times the positions' rates.

    used: whether they are fitted. If not, the positions alone are.
    """

    kind: Literal["velocities", "momenta"]
    used: bool
    gain: np.ndarray


class _Comparison(NamedTuple):
    """The positions' rates as [gain⁻¹, lag / gain] times the columns and their rates; each entry [2, dim]."""

    factors: np.ndarray
    doubt: np.ndarray
    unexplained: np.ndarray
    correlation: np.ndarray


def _compare(rows: Recording, noise: np.ndarray, width: int, degree: int, moving: np.ndarray) -> _Comparison:
    dim, probes = len(noise) // 2, evenly(np.arange(len(rows)), PROBES)
    fit = local_fit(rows, probes, width, degree)
    central = fit.gains[1] <= np.median(fit.gains[1]) * 1.2
    slopes, gains = fit.estimates[1, central, :dim][:, moving], np.sqrt(np.square(fit.gains[:, central]).mean(1))
    design = fit.estimates[:2, central, dim:][..., moving].T
    size = np.square(design).sum(1, keepdims=True) + 1e-200
    scale = np.sqrt(size) * np.sqrt(size).mT
    inverse = np.linalg.pinv(design.mT @ design / scale, 1e-10) / scale
    factors = (inverse @ (design.mT @ slopes.T[..., None]))[..., 0]
    left = np.square(slopes.T - (design @ factors[..., None])[..., 0]).mean(1)
    # Overlapping fits share their noise, and noise in the columns shrinks their factor.
    overlap = max(1, width / 2 * len(probes) / len(rows))
    doubt = SIGMAS * np.sqrt(np.abs(np.diagonal(inverse, axis1=1, axis2=2)) * left[:, None] * overlap)
    own_noise = noise[dim:][moving] * gains[0]
    doubt[:, 0] += 3 * np.abs(factors[:, 0]) * own_noise**2 * design.shape[1] / size[:, 0, 0]
    expected = (noise[:dim][moving] * gains[1]) ** 2 + (factors[:, 0] * own_noise) ** 2
    unexplained = np.sqrt((left - 4 * expected).clip(min=0) / np.square(slopes).mean(0))
    correlation = slopes.T @ design[..., 0].T / np.sqrt(np.outer(np.square(slopes).sum(0), size[:, 0, 0]))
    return _Comparison(factors.T, doubt.T, unexplained, correlation)


def classify_rates(source: Source, names: list[str], rows: Recording) -> Rates:
    """`rows` are in the coordinates that `names` lists. The option says what the columns are, unless they deny it."""
    dim, notes = len(names), source.notes
    gain = np.ones(dim)
    if rows.values.shape[1] == dim:
        return Rates("velocities", False, gain)
    if np.median(np.diff(rows.edges)[rows.piece]) < 13:
        return Rates("momenta" if source.momenta else "velocities", True, gain)
    noise, width = noise_level(rows), choose_width(rows)
    moving = rows.values[:, :dim].std(0) > 2 * noise[:dim]
    moving |= not moving.any()
    found, rougher = (_compare(rows, noise, max(width, 13), degree, moving) for degree in (10, 8))
    doubt = found.doubt + 4 * np.abs(found.factors - rougher.factors) + 1e-7 * np.array([[1], [rows.interval]])
    best, names = np.abs(found.correlation).argmax(1), [name for name, kept in zip(names, moving, strict=True) if kept]
    if (found.unexplained > 0.02 + 4 * np.abs(found.unexplained - rougher.unexplained)).any() or not found.factors[
        0
    ].all():
        swapped = (best != np.arange(len(best))) & (np.abs(found.correlation).max(1) > 0.98) & (found.unexplained > 0.1)
        if swapped.any() and not source.symbols:
            raise InputError(
                f"{source.files[0]}: the rate of {names[swapped.argmax()]!r} is in the column that was given for "
                f"{names[best[swapped.argmax()]]!r}. Name the velocities or momenta in the order of the positions."
            )
        # Only the momenta of a mass matrix are not in proportion, and they still go the same way.
        if source.momenta and (np.diagonal(found.correlation) > 0.1).all():
            return Rates("momenta", True, gain)
        notes.append("The velocities are not the rates of the positions, so the positions alone were fitted.")
        return Rates("velocities", False, gain)
    measured, lags = 1 / found.factors[0], found.factors[1] / found.factors[0]
    lagging, scaled = (np.abs(found.factors[1]) > doubt[1]).any(), (np.abs(found.factors[0] - 1) > doubt[0]).any()
    if source.momenta and scaled and not lagging and (measured > 0).all():
        return Rates("momenta", True, gain)
    unlike = np.abs(measured - 1) > (LAGGING_GAIN if lagging else FILTER_GAIN)
    if scaled and unlike.any():
        gain[:] = np.median(measured)
        gain[moving] = measured
        factors = ", ".join(f"{factor:.5g}" for factor in measured[:6])
        notes.append(
            f"The columns of rates are {factors} times the positions' own, as other units or masses make them."
        )
        if source.symbols:
            implied = rows.interval / np.median(measured)
            notes.append(f"Check --dt. Velocities in Å/fs, or from ASE, put the frames {implied:.4g} fs apart.")
    if lagging:
        lag = lags[np.abs(found.factors[1] / doubt[1]).argmax()]
        notes.append(
            f"The velocities {'lag' if lag > 0 else 'lead'} the positions by {abs(lag):.2g} units of time, "
            "so the positions alone were fitted."
        )
    elif scaled and not unlike.any():
        notes.append(
            f"The velocities are {measured[np.abs(measured - 1).argmax()]:.5g} times the positions' rates, as a "
            "filter or a wrong time step leaves them, so the positions alone were fitted."
        )
    return Rates("velocities", not lagging and not (scaled and not unlike.any()), gain)
