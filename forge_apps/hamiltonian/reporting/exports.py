"""The tables that a run writes beside its model."""

from pathlib import Path

import numpy as np

from forge.large_tables import write_columns
from forge.runs.session import Session
from forge_apps.hamiltonian.fitting.fits import Result
from forge_apps.hamiltonian.fitting.shooting import shoot
from forge_apps.hamiltonian.fitting.windows import Windows, cut_windows
from forge_apps.hamiltonian.preparing.motion import Motion
from forge_apps.hamiltonian.recording import Recording
from forge_apps.hamiltonian.reporting.physics import Physics
from forge_apps.hamiltonian.rollout import output_header

ROWS_AT_ONCE = 2**17


def _run_names(motion: Motion, rows: Recording) -> np.ndarray:
    runs = rows.origin[:, 2]
    return np.array(motion.source.runs, dtype=object)[runs] if motion.source.runs else runs


def _smoothed(result: Result, rows: Recording) -> np.ndarray:
    """Scaled states: from the model's rollouts where those follow the data, and else from neighbouring rows."""
    motion, states = result.motion, np.full((len(rows), 2 * result.motion.dim), np.nan)
    if result.shot and result.follows_data:
        windows = cut_windows(motion, rows, result.faithful)
        for part in windows.chunks(ROWS_AT_ONCE):
            some = Windows(rows, windows.first[part], windows.count[part], 1, windows.starts[part])
            shot = shoot(result.fit.model, motion, some)
            states[shot.rows] = shot.states
    if len(rest := np.flatnonzero(np.isnan(states).any(1))):
        states[rest] = motion.states(rows, rest)[0]
    return states


def write_states(session: Session, result: Result) -> None:
    """Every row of a file, and the training rows of a built-in system."""
    motion, layout = result.motion, result.motion.layout
    states = np.empty((len(motion.rows), 2 * motion.dim))
    states[~motion.held] = _smoothed(result, motion.training)
    if motion.source.simulated is None:
        states[motion.held] = _smoothed(result, motion.rows.take(motion.held))
    listed = np.flatnonzero(~motion.held | (motion.source.simulated is None))

    def block(part: np.ndarray) -> list[np.ndarray]:
        raw = motion.raw.take(part)
        return [_run_names(motion, raw), raw.times, *layout.unscaled(states[part]).T]

    blocks = map(block, np.array_split(listed, len(listed) // ROWS_AT_ONCE + 1))
    write_columns(session.run.path / "states.csv", output_header(layout.chart.columns), blocks)


def write_outliers(session: Session, motion: Motion) -> None:
    rows, source = motion.source.recording.take(motion.wrong), motion.source
    files = [Path(file).name for file in source.files]
    cells = zip(rows.origin.tolist(), _run_names(motion, rows).tolist(), rows.times.tolist(), strict=True)
    session.write_table(
        "outliers.csv", ["file", "line", "trajectory", "t"], ([files[at[0]], at[1], name, t] for at, name, t in cells)
    )


def write_potential(session: Session, physics: Physics) -> None:
    header = ["along", "position", "potential", "force", "potential_uncertainty", "force_uncertainty"]
    rows = (
        [profile.name, *numbers]
        for profile, bands in physics.profiles
        for numbers in np.column_stack([*profile[1:], *bands]).tolist()
    )
    session.write_table("potential.csv", header, rows)
