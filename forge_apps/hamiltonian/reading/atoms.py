"""Trajectories of atoms, read by ASE. Lengths are in Å, times in fs and masses in u."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import ase.data
import ase.io
import ase.units
import numpy as np
from ase.geometry import find_mic

from forge.errors import InputError
from forge_apps.hamiltonian.reading.tabular import body_columns, with_rates
from forge_apps.hamiltonian.recording import Recording, Source
from forge_apps.hamiltonian.settings import MAX_COORDINATES, HamiltonianSettings

ELECTRONVOLTS = 1 / ase.units.fs**2
"""In one u·Å²/fs²."""
WAVENUMBERS = 1e13 / 299_792_458
"""In cm⁻¹, of one cycle in a femtosecond."""


def _options(path: Path) -> dict[str, Any]:
    """ASE drops the velocities of a plain XYZ file, unless it is told that the columns are there."""
    if path.suffix.lower() != ".xyz":
        return {}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        comment, atom = [*islice(file, 3), "", "", ""][1:3]
    if "properties=" in comment.lower():
        return {}
    layout = "species:S:1:pos:R:3" + ":velo:R:3" * (len(atom.split()) == 7)
    return {"properties_parser": lambda comment: {"Properties": layout}}


def _frames(path: Path) -> list[Any]:
    frames: list[Any] = []
    try:
        for frame in ase.io.iread(path, ":", do_not_split_by_at_sign=True, parallel=False, **_options(path)):
            frames.append(frame)
            if 3 * len(frame) > MAX_COORDINATES:
                break
    # Each of ASE's many readers fails in its own way.
    except Exception as error:
        raise InputError(
            f"{path}, frame {len(frames) + 1}: ASE cannot read it ({type(error).__name__}: {str(error)[:80]!r}). "
            "Mend or remove that frame. For a table or an NPZ file, give --positions."
        ) from None
    if not frames or not 0 < 3 * len(frames[-1]) <= MAX_COORDINATES:
        raise InputError(
            f"{path} must hold frames of 1 to {MAX_COORDINATES // 3} atoms. Check that it is the right file."
        )
    for number, frame in enumerate(frames, 1):
        if not np.array_equal(frame.numbers, frames[0].numbers):
            raise InputError(f"{path}, frame {number}: the atoms differ from the first frame's. Keep them the same.")
    return frames


def read_atoms(path: Path, settings: HamiltonianSettings) -> Source:
    frames, notes = _frames(path), []
    first, parts = frames[0], [np.array([frame.positions for frame in frames])]
    if first.pbc.any() and first.cell.rank:
        # Each atom is followed across the walls, starting from its image nearest to the first atom.
        steps = np.diff(parts[0], axis=0, prepend=parts[0][:1, :1].repeat(len(first), 1))
        steps = find_mic(steps.reshape(-1, 3), first.cell, first.pbc)[0].reshape(steps.shape)
        parts = [parts[0][0, 0] + steps.cumsum(0)]
        notes.append(f"{path.name} has a periodic cell. The atoms were fitted as one cluster, without their images.")
    if all(frame.has("velo") for frame in frames):
        parts.append(np.array([frame.arrays["velo"] for frame in frames]))
    elif all(frame.has("momenta") for frame in frames):
        parts.append(np.array([frame.get_velocities() for frame in frames]) * ase.units.fs)
    values = np.concatenate([part.reshape(len(frames), -1) for part in parts if part.any() or part is parts[0]], axis=1)
    symbols = first.get_chemical_symbols()
    bodies = [f"{symbol}{number}" for number, symbol in enumerate(symbols, 1)]
    rows = Recording.of_runs(np.arange(len(frames)) * float(settings.dt or 0), values[None])
    columns = body_columns(bodies, with_rates("xyz", ()))
    return Source(rows, columns, [str(path)], bodies=bodies, symbols=symbols, notes=notes)


def tabulated_masses(symbols: Sequence[str]) -> tuple[np.ndarray, int]:
    """Standard atomic weights, and the atom whose isotope is least in doubt."""
    numbers = [ase.data.atomic_numbers[symbol] for symbol in symbols]
    masses = ase.data.atomic_masses[numbers]
    doubt = np.abs(ase.data.atomic_masses_common[numbers] / masses - 1)
    # Hydrogen is nearly pure in nature, but is the one that people deuterate.
    return masses, int((doubt + np.equal(numbers, 1)).argmin())
