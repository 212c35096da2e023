"""Finding constant columns, straight lines and rigid arms."""

from dataclasses import replace

import numpy as np

from forge.errors import InputError
from forge_apps.hamiltonian.chart import Arm, Chart
from forge_apps.hamiltonian.preparing.smoothing import noise_level
from forge_apps.hamiltonian.recording import Recording, Source, evenly

CIRCLE_ROWS = 8192
SLACK, STILL = 0.02, 1.4


def _circle(points: np.ndarray) -> tuple[complex, float]:
    """Taubin's fit, which noise does not shrink on a short arc. A line gets an enormous circle."""
    middle = points.mean()
    size = np.sqrt(np.mean(np.abs(points - middle) ** 2))
    z = (points - middle) / size
    bend, x, y = np.linalg.svd(np.column_stack([(np.abs(z) ** 2 - 1) / 2, z.real, z.imag]), full_matrices=False)[2][-1]
    centre = middle - size * complex(x, y) / (bend + 1e-30)
    return centre, float(np.abs(points - centre).mean())


def _arm(
    rows: Recording, noise: np.ndarray, columns: tuple[int, int], parent: tuple[int, ...]
) -> tuple[float, Arm] | None:
    """The arm, if there is one, after its scatter in units of the noise."""
    blank = Arm(columns, parent, (0, 0), 0, 0)
    path = blank.plane(rows.values)
    points, sigma = evenly(path, CIRCLE_ROWS), np.sqrt(np.square(noise[[*columns, *parent]]).sum() / 2)
    width = np.sqrt(np.linalg.eigvalsh(np.cov([points.real, points.imag]))[0].clip(min=0))
    if width <= 1e-7 * points.std():
        return None
    centre, length = _circle(points)
    scatter = np.abs(points - centre).std()
    turns = np.angle((path[1:] - centre) / (path[:-1] - centre))[rows.unbroken]
    # A nearly round orbit must not pass for an arm, but no orbit turns back. A swing may be a little out of round.
    swings = abs(turns.sum()) < 0.5 * np.abs(turns).sum()
    if scatter > max(2 * sigma, min(10 * sigma, 0.01 * length) * swings, 1e-9 * length) or scatter > width / 2:
        return None
    rest = float(np.angle(points.mean() - centre))
    return scatter / (sigma + 1e-9 * length), replace(blank, pivot=(centre.real, centre.imag), length=length, rest=rest)


def _arms(source: Source, rows: Recording, noise: np.ndarray, moving: list[int], angles: dict[int, float]) -> list[Arm]:
    """Each parent comes before the arm that hangs from it."""
    planar = list(range(source.dim)) if source.dim % 2 == 0 and len(moving) != 2 else moving
    pairs = list(zip(planar[::2], planar[1::2], strict=True)) if len(planar) % 2 == 0 else []
    # An arm hangs from a fixed pivot, or from another body. Momenta do not subtract as velocities do.
    parents = [(), *(pairs if not source.momenta else ())]
    ends = [pair for pair in pairs if {*pair} <= {*moving} - {*angles}]
    fits = [fit for end in ends for parent in parents if parent != end and (fit := _arm(rows, noise, end, parent))]
    placed: set[tuple[int, ...]] = {()}
    arms = []
    while fits := [fit for fit in fits if fit[1].columns not in placed]:
        arms.append(min(fits, key=lambda fit: (fit[1].parent not in placed, fit[0]))[1])
        placed |= {arms[-1].columns, arms[-1].parent}
    return arms


def _rails(source: Source, rows: Recording, noise: np.ndarray, columns: list[int]) -> list[tuple[int, int, float]]:
    """One body's motion along a slanted line. Between bodies, such a line is only their centre of mass at rest."""
    if source.dim > 3 or len(source.bodies) > 1 or len(columns) < 2:
        return []
    values = evenly(rows.values, CIRCLE_ROWS)
    leader, rails = max(columns, key=lambda index: values[:, index].std()), []
    for column in (index for index in columns if index != leader):
        slope = np.cov(values[:, leader], values[:, column])[0, 1] / (
            values[:, leader].var(ddof=1) - noise[leader] ** 2
        )
        scatter = (values[:, column] - slope * values[:, leader]).std()
        if scatter <= STILL * np.hypot(noise[column], slope * noise[leader]) + 1e-12 * values[:, column].std():
            rails.append((column, leader, float(slope)))
    return rails


def find_chart(source: Source, rows: Recording, angles: dict[int, float]) -> Chart:
    """From the training rows. `angles` gives the period of each column that is one."""
    dim, noise, spread = source.dim, noise_level(rows), rows.values.std(0)
    resting = np.median(rows.values[:, :dim], axis=0)
    still = spread[:dim] <= STILL * noise[:dim] + 1e-13 * (spread[:dim].max() + np.abs(resting))
    if still.all():
        raise InputError(
            f"Nothing moves in the columns {', '.join(source.columns[:dim])}, beyond their noise. Check that they "
            "are the right ones, and that the rows are close enough in time to follow the motion."
        )
    # Forces between atoms are wanted in every direction, even where the data has only one.
    moving = [index for index in range(dim) if source.symbols or not still[index]]
    for index in sorted({*range(dim)} - {*moving}):
        source.notes.append(f"Constraint: {source.columns[index]} is constant, at {resting[index]:.6g}.")
    rails = _rails(source, rows, noise, [index for index in moving if index not in angles])
    for column, leader, slope in rails:
        resting[column] = np.mean(rows.values[:, column] - slope * rows.values[:, leader])
        line = f"{source.columns[column]} = {resting[column]:.6g} {slope:+.6g}·{source.columns[leader]}"
        source.notes.append(f"Constraint: the motion is along the line {line}.")
        moving.remove(column)
    arms = [] if source.symbols or rails else _arms(source, rows, noise, moving, angles)
    free = [index for index in moving if all(index not in arm.columns for arm in arms)]
    for arm in arms:
        names = [
            "({}, {})".format(*(source.columns[index] for index in pair)) for pair in (arm.columns, arm.parent) if pair
        ]
        pivot = names[1] if arm.parent else "({:.6g}, {:.6g})".format(*arm.pivot)
        source.notes.append(
            f"Constraint: {names[0]} is a rigid arm of length {arm.length:.6g} about the pivot {pivot}. "
            "Its angle from its mean direction is the coordinate."
        )
    speeds = spread[dim:] if len(spread) > dim else np.diff(rows.values, axis=0)[rows.unbroken].std(0) / rows.interval
    slack = np.repeat([spread[:dim].max(), speeds.max()], dim) * SLACK + 6 * np.pad(noise, (0, 2 * dim - len(noise)))
    factors = [2 * np.pi / angles[index] if index in angles else 1.0 for index in free]
    return Chart(
        tuple(source.columns), tuple(free), tuple(factors), tuple(resting), tuple(slack), tuple(arms), tuple(rails)
    )
