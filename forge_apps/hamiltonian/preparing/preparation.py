"""Making a source ready to learn from: split, cleaned, and in the head's coordinates and units.

Every choice on the way is made from the training rows alone.
"""

from dataclasses import replace

import numpy as np

from forge.errors import InputError
from forge.heads.hamiltonian.structured.design import Frame
from forge_apps.hamiltonian.chart import Chart
from forge_apps.hamiltonian.layout import Layout
from forge_apps.hamiltonian.preparing.angles import check_radians, find_angles, unwrapped
from forge_apps.hamiltonian.preparing.cleaning import Inspector, frozen_rows
from forge_apps.hamiltonian.preparing.constraints import find_chart
from forge_apps.hamiltonian.preparing.motion import ASIDE, FITTED, HELD, Motion
from forge_apps.hamiltonian.preparing.smoothing import choose_width, local_fit, noise_level
from forge_apps.hamiltonian.preparing.velocities import Rates, classify_rates
from forge_apps.hamiltonian.recording import GAP, Recording, Source, evenly, set_aside
from forge_apps.hamiltonian.settings import HamiltonianSettings

MIN_TRAINING_STEPS = 20
PAUSE = 100
SCALE_ROWS = 2048


def _steps(rows: Recording) -> np.ndarray:
    return np.diff(rows.times)[rows.same_track]


def _is_enough(rows: Recording, held: np.ndarray) -> bool:
    return len(_steps(rows.take(~held))) >= MIN_TRAINING_STEPS and len(_steps(rows.take(held))) > 0


def _split(source: Source, settings: HamiltonianSettings) -> tuple[Recording, np.ndarray]:
    """The rows, with a new track after each long pause, and which are held out."""
    rows, start, files = source.recording, settings.validate_from, ", ".join(source.files)
    held = np.zeros(len(rows), dtype=bool) if start is None else rows.times >= start
    if len(steps := _steps(rows.take(~held))) >= MIN_TRAINING_STEPS:
        rows = replace(rows, interval=float(np.median(steps)))
        rows = rows.split_after(np.diff(rows.times) > PAUSE * rows.interval)
        if start is None:
            held = set_aside(rows, settings.split_seed or 0) if source.simulated is None else source.simulated
    if _is_enough(rows, held):
        return rows, held
    if start is not None and len(rows) > MIN_TRAINING_STEPS + 2:
        raise InputError(
            f"--validate-from {start:g} leaves too little on one side, as the times in {files} run from "
            f"{rows.times.min():g} to {rows.times.max():g}. Choose a time with at least {MIN_TRAINING_STEPS} steps "
            "before it and one after."
        )
    raise InputError(
        f"{files} has too few complete rows: {MIN_TRAINING_STEPS} steps from one row to the next are needed "
        "for training, and a fifth as many for scoring. Give more data."
    )


def _inspect(source: Source, inspector: Inspector, rows: Recording, held: np.ndarray) -> np.ndarray:
    """Which rows are outliers, and which start another run."""
    marks = np.zeros((2, len(rows)), dtype=bool)
    if source.simulated is None:
        marks[:] = inspector.inspect(rows)
    marks[:, ~held] = inspector.inspect(rows.take(~held))
    return marks


def _unfree(source: Source, inspector: Inspector, positions: Recording, starts: np.ndarray) -> np.ndarray:
    """The rows that show no motion under the law, each kind with a note."""
    if source.simulated is not None:
        return np.zeros(len(positions), dtype=bool)
    frozen = frozen_rows(positions.values, starts)
    waiting = inspector.before_release(positions) & ~frozen
    for rows, why in (frozen, "that repeat one position beside a jump"), (waiting, "at rest before the motion starts"):
        if rows.any():
            first = source.place(positions.origin[rows.argmax()])
            source.notes.append(f"Left out {rows.sum():,} rows {why}, from {first}.")
    return frozen | waiting


def _clean(
    source: Source, rows: Recording, held: np.ndarray, angles: dict[int, float]
) -> tuple[Recording, np.ndarray, np.ndarray]:
    """The rows of free motion, with a new track after each jump.

    Then which of them are held out, and which have a wrong position, and a wrong rate.
    """
    if gaps := int((rows.same_track & (np.diff(rows.times) > 1.75 * rows.interval)).sum()):
        wide = int((rows.same_track & ~rows.unbroken).sum())
        source.notes.append(
            f"There are {gaps:,} gaps in time. Nothing was fitted across the {wide:,} of over {GAP:g} rows."
        )
    wrong, positions = np.zeros((2, len(rows)), dtype=bool), replace(rows, values=rows.values[:, : source.dim])
    inspector = Inspector(positions.take(~held), angles)
    wrong[0], starts = _inspect(source, inspector, positions, held)
    if jumps := np.flatnonzero(starts & ~wrong[0]).tolist():
        first = source.place(rows.origin[jumps[0]])
        source.notes.append(
            f"The motion jumps {len(jumps):,} times, first at {first}. A new trajectory starts at each."
        )
    rows = rows.split_after(starts[1:])
    if (unfree := _unfree(source, inspector, replace(positions, track=rows.track), starts)).any():
        rows, held, wrong = rows.take(~unfree), held[~unfree], wrong[:, ~unfree]
        if not _is_enough(rows, held):
            raise InputError(f"{source.files[0]} has too little motion. {source.notes[-1]} Remove those rows.")
    if rows.values.shape[1] > source.dim:
        rates = replace(rows, values=rows.values[:, source.dim :])
        wrong[1] = _inspect(source, Inspector(rates.take(~held), {}), rates, held)[0]
    return rows, held, wrong


def _expected_masses(
    source: Source, chart: Chart, rates: Rates, settings: HamiltonianSettings
) -> tuple[np.ndarray, int]:
    """For each coordinate, in the user's units, and the coordinate whose mass is surest."""
    masses, anchor = np.array(settings.masses or [1.0]), 0
    if source.symbols and not settings.masses:
        from forge_apps.hamiltonian.reading.atoms import tabulated_masses

        masses, anchor = tabulated_masses(source.symbols)
    if source.dim % len(masses) or (source.bodies and len(masses) not in (1, len(source.bodies), source.dim)):
        raise InputError(
            f"--masses has {len(masses)} numbers for {source.dim} positions. Give one for each, or for each body."
        )
    if settings.masses and any(arm.parent for arm in chart.arms):
        raise InputError("--masses does not go with arms that hang from other bodies. Leave it out: it is fitted.")
    masses = masses.repeat(source.dim // len(masses))
    for column, leader, slope in chart.rails:
        masses[leader] += slope**2 * masses[column]
    masses = np.array([*masses[list(chart.free)], *(masses[arm.columns[0]] * arm.length**2 for arm in chart.arms)])
    return masses * np.abs(rates.gain) ** (source.momenta and not settings.masses), 3 * anchor


def _frame(rows: Recording, width: int, rates: Rates, masses: np.ndarray, anchor: int, one_unit: bool) -> Frame:
    """Units in which velocities and accelerations are of order 1."""
    dim, fit = len(masses), local_fit(rows, evenly(np.arange(len(rows)), SCALE_ROWS), width)
    central = fit.gains[1] <= 1.5 * np.median(fit.gains[1])
    value, rate, change = np.sqrt(np.square(fit.estimates[:, central]).mean(1))
    pull = rate[dim:] / value[dim:].clip(1e-300) * rate[:dim] if rates.used else change[:dim]
    moving = rate[:dim] > 1e-9 * rate[:dim].max() if one_unit else rate[:dim] > 0
    frequency = np.sqrt(np.mean(np.square(pull[moving] / rate[:dim][moving])))
    time = float(1 / max(frequency, 1 / (rows.interval * len(rows))))
    unit = np.where(moving & (not one_unit), rate[:dim], np.sqrt(np.square(rate[:dim]).mean())) * time
    # Powers of a coordinate read best about the user's zero, but lose their digits about a distant one.
    low, high = rows.values[:, :dim].min(0), rows.values[:, :dim].max(0)
    origin = np.where((low <= 0) & (high >= 0), 0, (low + high) / 2)
    digit = 10 ** np.floor(np.log10(np.maximum((high - low) / 4, 1e-9 * unit)))
    origin = np.array([float(f"{value:.13g}") for value in np.round(origin / digit) * digit])
    action = np.mean(value[dim:] * unit) if rates.kind == "momenta" else np.mean(masses * unit**2) / time
    masses = masses * unit**2 / np.mean(masses * unit**2)
    held = None if rates.kind == "momenta" else anchor
    return Frame(tuple(origin), tuple(unit), tuple(masses), held, time, float(action))


def _identity(
    source: Source, settings: HamiltonianSettings, rows: Recording, held: np.ndarray
) -> dict[str, np.ndarray]:
    reading = settings.split_seed, settings.angles, settings.degrees, settings.masses, source.momenta
    words = {"reading": np.frombuffer(repr((settings.system, settings.noise, *reading)).encode(), np.uint8).copy()}
    # The last bits of a simulation differ between machines, so its settings stand for it.
    return words if settings.system else words | {"times": rows.times, "values": rows.values, "held": held}


def prepare_motion(source: Source, settings: HamiltonianSettings, one_unit: bool) -> Motion:
    """`one_unit` gives all coordinates one unit, as a head that knows nothing of the frame needs."""
    raw, held = _split(source, settings)
    identity = _identity(source, settings, raw, held)
    angles = find_angles(source, raw.take(~held), settings)
    if settings.angles:
        check_radians(source, raw.take(~held), angles)
    raw, held, wrong = _clean(source, raw, held, angles)
    training = raw.take(~held & ~wrong.any(0))
    chart = find_chart(source, training, angles)
    periodic = [index for index, column in enumerate(chart.free) if column in angles]
    periodic += range(len(chart.free), chart.dim)
    training = unwrapped(replace(training, values=chart.inward(training.values)), periodic)
    rates = classify_rates(source, chart.names, training)
    wrong = wrong[0] | (wrong[1] & rates.used)
    rows = replace(raw, values=chart.inward(raw.values)[:, : chart.dim * (1 + rates.used)])
    rows = unwrapped(rows, periodic, wrong)
    training = rows.take(~held & ~wrong)
    noise, width = noise_level(training), choose_width(training)
    masses, anchor = _expected_masses(source, chart, rates, settings)
    frame = _frame(training, width, rates, masses, anchor, one_unit or bool(source.symbols))
    unit = np.array(frame.unit)
    rate_unit = frame.action / unit if rates.kind == "momenta" else rates.gain * unit / frame.time
    fits_gain = rates.used and bool((rates.gain != 1).any())
    bodies, symbols = tuple(source.bodies), tuple(source.symbols)
    layout = Layout(chart, frame, rates.kind, tuple(rate_unit), fits_gain, raw.interval, bodies, symbols, settings.body)
    origin, unit = layout.origin[: len(noise)], layout.unit[: len(noise)]
    rows = Recording(
        rows.times / frame.time, (rows.values - origin) / unit, rows.track, rows.origin, raw.interval / frame.time
    )

    role = np.full(len(rows), HELD, dtype=np.int8)
    role[~held] = np.where(set_aside(rows.take(~held), settings.split_seed or 0), ASIDE, FITTED)
    source, known, noise = replace(source, recording=raw), bool(settings.masses), noise / np.abs(unit)
    motion = Motion(source, layout, rows, role, wrong, noise, width, tuple(periodic), known, identity)
    if min(np.diff(part.edges).max() for part in motion.parts) < (2 if rates.used else 4):
        raise InputError("The trajectories are too short to set a part aside. Give longer ones, or ten or more.")
    return motion
