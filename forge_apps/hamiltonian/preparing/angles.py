"""Which columns are angles, and in what unit."""

from dataclasses import replace

import numpy as np

from forge.errors import InputError, suggest
from forge.tables import folded_name
from forge_apps.hamiltonian.preparing.smoothing import choose_width, local_fit
from forge_apps.hamiltonian.recording import Recording, Source, evenly
from forge_apps.hamiltonian.settings import HamiltonianSettings

TURN = 2 * np.pi


def wrapped(values: np.ndarray, period: float = TURN) -> np.ndarray:
    return values - period * np.round(values / period)


def unwrapped(rows: Recording, columns: list[int], wrong: np.ndarray | None = None) -> Recording:
    """These angles, in radians, without their jumps. Each track keeps its first value. `wrong` rows lead no others."""
    if not columns:
        return rows
    trusted = np.arange(len(rows)) if wrong is None else np.flatnonzero(~wrong)
    angles, track = rows.values[trusted][:, columns], rows.track[trusted]
    turns = np.round(np.diff(angles, axis=0, prepend=angles[:1]) / TURN).cumsum(0)
    guide = (angles - TURN * (turns - turns[track.searchsorted(track)]))[
        trusted.searchsorted(np.arange(len(rows))).clip(max=len(trusted) - 1)
    ]
    values = rows.values.copy()
    values[:, columns] += TURN * np.round((guide - values[:, columns]) / TURN)
    return replace(rows, values=values)


def _wraps(rows: Recording, column: int, period: float) -> bool:
    """Whether the column jumps by a period, and goes on smoothly if that is taken off."""
    values = rows.values[:, column]
    steps = np.diff(values)[rows.unbroken]
    jumps, smooth = np.flatnonzero(np.abs(steps) > period / 2), wrapped(steps, period)
    if not len(jumps) or np.ptp(np.quantile(values, [0.02, 0.98])) > 1.05 * period:
        return False
    usual = np.sqrt(np.square(smooth).mean())
    neighbours = smooth[np.where(jumps > 0, jumps - 1, 1)]
    return bool(usual < period / 8 and np.median(np.abs(smooth[jumps] - neighbours)) < min(2 * usual, period / 20))


def _column(source: Source, settings: HamiltonianSettings, name: str) -> list[int]:
    """Every column that `--angles` means by this name: one, or one for each body or entry of an array."""
    folded = [folded_name(one) for one in (name, *settings.positions, *source.columns[: source.dim])]
    wanted, given, columns = folded[0], folded[1 : len(settings.positions) + 1], folded[-source.dim :]
    if name in settings.positions or wanted in given:
        place = settings.positions.index(name) if name in settings.positions else given.index(wanted)
        share = source.dim // len(given)
        return list(
            range(place, source.dim, len(given)) if settings.body else range(place * share, (place + 1) * share)
        )
    if wanted not in columns:
        raise InputError(f"--angles {name} is not one of the positions. {suggest(name, source.columns[: source.dim])}")
    return [columns.index(wanted)]


def find_angles(source: Source, rows: Recording, settings: HamiltonianSettings) -> dict[int, float]:
    """The period of each column that the user calls an angle, or that wraps around like one."""
    named = [column for name in settings.angles for column in _column(source, settings, name)]
    periods = dict.fromkeys(named, 360.0 if settings.degrees else TURN)
    for column, name in enumerate(source.columns[: source.dim] if not source.symbols else ()):
        if periods.get(column) != 360 and _wraps(rows, column, 360):
            raise InputError(f"{source.files[0]}: {name!r} jumps by 360. Give --angles {name} --degrees.")
        if periods.get(column) != TURN and _wraps(rows, column, TURN):
            if column in periods:
                raise InputError(f"{source.files[0]}: {name!r} jumps by 2π, so it is in radians. Leave out --degrees.")
            periods[column] = TURN
            source.notes.append(f"{name} jumps by 2π, so it was read as an angle in radians.")
    return periods


def check_radians(source: Source, rows: Recording, periods: dict[int, float]) -> None:
    """Refuse angles that swing as only degrees can: far past a turn and back, in a pull that is not periodic."""
    columns = [column for column, period in periods.items() if period == TURN and not _wraps(rows, column, TURN)]
    if not columns or np.ptp(rows.values[:, columns], axis=0).max() < 4:
        return
    fit = local_fit(rows, evenly(np.arange(len(rows)), 2048), choose_width(rows))
    trust = (fit.gains[2] <= np.median(fit.gains[2]) * 2)[:, None]
    angles, pulls = fit.estimates[0][:, columns], fit.estimates[2][:, columns] * trust

    def unexplained(phases: np.ndarray) -> np.ndarray:
        design = np.column_stack([np.cos(phases), np.sin(phases), fit.estimates[1][:, columns]]) * trust
        return np.square(design @ np.linalg.lstsq(design, pulls)[0] - pulls).sum(0) / np.square(pulls).sum(0).clip(
            1e-300
        )

    as_radians, as_degrees = unexplained(angles), unexplained(np.radians(angles))
    too_fast = np.quantile(np.abs(np.diff(rows.values[:, columns], axis=0))[rows.unbroken], 0.9, axis=0) > np.pi / 2
    if (wrong := too_fast | ((as_radians > 0.05) & (as_degrees < as_radians / 2))).any():
        name, values = source.columns[columns[wrong.argmax()]], rows.values[:, columns[wrong.argmax()]]
        raise InputError(
            f"{source.files[0]}: {name!r} runs from {values.min():.4g} to {values.max():.4g}, and does not move like "
            "an angle in radians. Give --degrees if it is in degrees, or leave it out of --angles."
        )
