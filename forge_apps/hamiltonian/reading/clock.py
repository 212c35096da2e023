"""Times as files hold them: restarted for each run, or rounded."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from forge.errors import InputError
from forge_apps.hamiltonian.recording import Recording, Source, edges_of

SHORTEST_RUN = 5
MOST_DIGITS = 14


def _on_grid(times: np.ndarray, spacing: float | np.ndarray) -> bool:
    multiples = times / spacing
    return bool((np.abs(multiples - multiples.round()) <= 1e-15 * np.abs(multiples) + 1e-9).all())


def _last_digit(times: np.ndarray) -> np.ndarray:
    """What the last written digit of each time is worth, whether decimals or significant digits were kept."""
    leading = 10.0 ** np.floor(np.log10(np.abs(times).clip(min=1e-200)))
    worth = np.zeros(len(times))
    for largest in (leading, leading.max()):
        spacings = (largest / 10**digits for digits in range(MOST_DIGITS))
        worth = np.maximum(worth, next((spacing for spacing in spacings if _on_grid(times, spacing)), 0))
    return worth


def _even_grid(times: np.ndarray, digit: np.ndarray) -> np.ndarray | None:
    """The even grid, perhaps with rows missing, of which these times are the rounded values."""
    steps = np.diff(times)
    repeats, fine = steps == 0, digit.max() <= np.median(steps) / 3
    if repeats.any() or not fine:
        # One row too many or too few would fit a slightly different grid. Coarse rounding leaves more trace.
        usual = (times[-1] - times[0]) / len(steps)
        traces = digit[1:][repeats] > 1.05 * usual if repeats.any() else np.abs(steps - np.median(steps)) > usual / 10
        if not (traces.all() if repeats.any() else traces.mean() > 0.05):
            return None
        ticks = np.arange(len(times))
    else:
        usual = steps[steps < 1.5 * np.median(steps)].mean()
        ticks = np.concatenate([[0], np.cumsum((steps / usual).round().clip(min=1))])
    slope, start = np.polyfit(ticks, times - times[0], 1, w=digit.min() / digit)
    if not slope > 0:
        return None
    # Clocks are set to round steps or round rates, and one that fits is nearer the truth than the fitted step.
    for digits in range(1, 6):
        for step in (float(f"{slope:.{digits}g}"), 1 / float(f"{1 / slope:.{digits}g}")):
            offsets = times - times[0] - step * ticks
            low, high = (offsets - 0.5001 * digit).max(), (offsets + 0.5001 * digit).min()
            if low <= high:
                return times[0] + (np.clip(0, low, high) + step * ticks)
    grid = times[0] + (start + slope * ticks)
    return grid if (np.abs(grid - times) <= 0.75 * digit).all() else None


def _split_at_restarts(source: Source) -> Recording:
    recording = source.recording
    back = recording.same_track & (np.diff(recording.times) < 0)
    if not back.any():
        return recording
    split = recording.split_after(back)
    edges, rows = edges_of(split.track), np.flatnonzero(back) + 1
    track = split.track[rows]
    # A clock that restarts goes back by more than a step, and leaves a run on both sides.
    short = np.minimum(np.diff(edges)[track], np.diff(edges)[track - 1]) < SHORTEST_RUN
    slight = split.times[rows] > split.times[np.maximum(rows - 4, 0)]
    if len(odd := rows[short | slight]):
        raise InputError(
            f"{source.place(recording.origin[odd[0]])}: the time {split.times[odd[0]]:g} is earlier than the "
            f"{split.times[odd[0] - 1]:g} before it. Sort the rows by time, or give --trajectory COLUMN or "
            "--body COLUMN if they belong to different runs or bodies."
        )
    source.notes.append(f"The time starts again {len(rows):,} times, so a new trajectory starts at each.")
    return split


def set_clock(source: Source) -> Source:
    """Times that rise within each track."""
    recording = _split_at_restarts(source)
    times, steps = recording.times.copy(), np.diff(recording.times)[recording.same_track]
    if not len(steps) or (steps.min() > 0 and np.ptp(steps) < 1e-9 * steps.min()):
        return replace(source, recording=recording)
    digit, recovered = _last_digit(times).clip(min=1e-300), []
    for first, stop in pairwise(edges_of(recording.track)):
        own = times[first:stop]
        if (
            len(own) > SHORTEST_RUN
            and digit[stop - 1] > 1e-200
            and (grid := _even_grid(own, digit[first:stop])) is not None
        ):
            if np.abs(grid - own).max() > 0.01 * digit[first:stop].min():
                recovered.append(np.diff(grid).min())
                own[:] = grid
        elif len(repeats := np.flatnonzero(np.diff(own) == 0)):
            raise InputError(
                f"{source.place(recording.origin[first + repeats[0] + 1])}: the time {own[repeats[0]]:g} repeats, "
                "and the times are not those of an even grid, rounded. Remove repeated rows, or give --dt in "
                "place of --time, or --body COLUMN if each time has a row for each body."
            )
    if recovered:
        source.notes.append(f"The times are rounded. Their even grid, of step {np.median(recovered):.8g}, was used.")
    return replace(source, recording=replace(recording, times=times))
