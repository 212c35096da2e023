"""Trajectories of atoms, read by ASE. Lengths are in Å, times in fs and masses in u."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import ase.data
import ase.io
import ase.units
import numpy as np
from ase.geometry import find_mic
from ase.io.formats import filetype, open_with_compression

from forge.errors import InputError
from forge.files import MEGABYTE
from forge_apps.hamiltonian.reading.tabular import body_columns, with_rates
from forge_apps.hamiltonian.recording import Recording, Source
from forge_apps.hamiltonian.settings import MAX_COORDINATES, HamiltonianSettings

MAX_MEGABYTES, MAX_FRAMES = 1024, 10**6
ELECTRONVOLTS = 1 / ase.units.fs**2
"""In one u·Å²/fs²."""
WAVENUMBERS = 1e13 / 299_792_458
"""In cm⁻¹, of one cycle in a femtosecond."""


def _check_size(path: Path) -> None:
    with open_with_compression(str(path), "rb") as file:
        if any(islice(iter(partial(file.read, MEGABYTE), b""), MAX_MEGABYTES, None)):
            raise InputError(f"{path} holds more than {MAX_MEGABYTES:,} MB, which is the limit. Keep fewer frames.")


def _lines(path: Path) -> Iterator[bytes]:
    with open_with_compression(str(path), "rb") as file:
        yield from iter(partial(file.readline, MEGABYTE), b"")


def _check_frame(path: Path, number: int, atoms: int) -> None:
    if not 0 < atoms <= MAX_COORDINATES // 3:
        raise InputError(
            f"{path}, frame {number}: there are {atoms:,} atoms, and 1 to {MAX_COORDINATES // 3} can be fitted. "
            "Check that it is the right file."
        )
    if number > MAX_FRAMES:
        raise InputError(f"{path} has more than {MAX_FRAMES:,} frames, which is the limit. Keep fewer.")


def _check_xyz(path: Path) -> None:
    """ASE believes every count in the file, and takes a blank line between two frames for the file's end."""
    lines = _lines(path)
    for number, line in enumerate((line for line in lines if not line.lstrip().startswith(b"VEC")), 1):
        if not line.strip() and any(map(bytes.strip, islice(lines, 1000))):
            raise InputError(f"{path}, frame {number}: there is a blank line before it. Remove that line.")
        if not (count := line.strip().lstrip(b"+")[:18]).isdigit():
            return
        _check_frame(path, number, int(count))
        if re.search(rb":[RISL]:[0-9]{4}", next(lines, b"")):
            raise InputError(f"{path}, frame {number}: a property has 1,000 columns or more. Remove it.")
        deque(islice(lines, int(count)), maxlen=0)


def _xyz_options(path: Path) -> dict[str, Any]:
    """ASE drops the velocities of a plain XYZ file, unless it is told that the columns are there."""
    comment, atom = [*islice(_lines(path), 3), b"", b"", b""][1:3]
    if b"properties=" in comment.lower():
        return {}
    layout = "species:S:1:pos:R:3" + ":velo:R:3" * (len(atom.split()) == 7)
    return {"properties_parser": lambda comment: {"Properties": layout}}


def _frames(path: Path) -> tuple[ase.Atoms, np.ndarray, np.ndarray | None]:
    """The first frame, and the positions and any velocities [frames, atoms, 3]."""
    first, positions, velocities = None, list[np.ndarray](), []
    try:
        if path.is_file():
            _check_size(path)
        if is_xyz := filetype(str(path)) == "extxyz":
            _check_xyz(path)
        options = _xyz_options(path) if is_xyz else {}
        for frame in ase.io.iread(path, ":", do_not_split_by_at_sign=True, parallel=False, **options):
            _check_frame(path, len(positions) + 1, len(frame))
            if not np.array_equal(frame.numbers, (first := first or frame).numbers):
                raise InputError(
                    f"{path}, frame {len(positions) + 1}: the atoms differ from the first frame's. Keep them the same."
                )
            positions.append(frame.positions)
            if frame.has("velo") or frame.has("momenta"):
                velocities.append(frame.arrays["velo"] if frame.has("velo") else frame.get_velocities() * ase.units.fs)
    except InputError:
        raise
    # Each of ASE's many readers fails in its own way.
    except Exception as error:
        raise InputError(
            f"{path}, frame {len(positions) + 1}: ASE cannot read it ({type(error).__name__}: {str(error)[:80]!r}). "
            "Mend or remove that frame. For a table or an NPZ file, give --positions."
        ) from None
    if first is None:
        raise InputError(f"{path} has no frames. Check that it is the right file.")
    moving = len(velocities) == len(positions) and all(one.shape == (len(first), 3) for one in velocities)
    return first, np.array(positions), np.array(velocities, dtype=float) if moving and np.any(velocities) else None


def read_atoms(path: Path, settings: HamiltonianSettings) -> Source:
    (first, positions, velocities), notes = _frames(path), []
    if first.pbc.any() and first.cell.rank:
        if not np.isfinite(positions).all():
            frame = np.isfinite(positions).all((1, 2)).argmin() + 1
            raise InputError(f"{path}, frame {frame}: a position is no number. Keep the frames before it.")
        # Each atom is followed across the walls, starting from its image nearest to the first atom.
        steps = np.diff(positions, axis=0, prepend=positions[:1, :1].repeat(len(first), 1))
        steps = find_mic(steps.reshape(-1, 3), first.cell, first.pbc)[0].reshape(steps.shape)
        positions = positions[0, 0] + steps.cumsum(0)
        notes.append(f"{path.name} has a periodic cell. The atoms were fitted as one cluster, without their images.")
    values = np.hstack([positions] if velocities is None else [positions, velocities]).reshape(len(positions), -1)
    symbols = first.get_chemical_symbols()
    bodies = [f"{symbol}{number}" for number, symbol in enumerate(symbols, 1)]
    rows = Recording.of_runs(np.arange(len(values)) * float(settings.dt or 0), values[None])
    columns = body_columns(bodies, with_rates("xyz", ()))
    return Source(rows, columns, [str(path)], bodies=bodies, symbols=symbols, notes=notes)


def tabulated_masses(symbols: Sequence[str]) -> tuple[np.ndarray, int]:
    """Standard atomic weights, and the atom whose isotope is least in doubt."""
    numbers = [ase.data.atomic_numbers[symbol] for symbol in symbols]
    masses = ase.data.atomic_masses[numbers]
    doubt = np.abs(ase.data.atomic_masses_common[numbers] / masses - 1)
    # Hydrogen is nearly pure in nature, but is the one that people deuterate.
    return masses, int((doubt + np.equal(numbers, 1)).argmin())
