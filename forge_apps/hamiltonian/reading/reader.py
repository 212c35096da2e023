"""Reading a user's files, of whichever kind, into one recording."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from forge.errors import InputError
from forge_apps.hamiltonian.reading.clock import set_clock
from forge_apps.hamiltonian.reading.npz import read_npz
from forge_apps.hamiltonian.reading.tabular import read_tabular
from forge_apps.hamiltonian.recording import Source, joined
from forge_apps.hamiltonian.settings import HamiltonianSettings


def _read_file(path: Path, settings: HamiltonianSettings, bodies: Sequence[str]) -> Source:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if settings.positions and path.suffix.lower() == ".npz":
        source = read_npz(path, settings)
    elif settings.positions:
        source = read_tabular(path, settings, bodies if settings.body else ())
    else:
        from forge_apps.hamiltonian.reading.atoms import read_atoms  # ASE takes a third of a second to import.

        source = read_atoms(path, settings)
    rows = source.recording
    timed = np.isfinite(rows.times)
    if not (complete := timed & np.isfinite(rows.values).all(1)).all():
        source.notes.append(
            f"{path.name}: left out {(~complete).sum():,} rows with a value missing, the first at line "
            f"{rows.origin[complete.argmin(), 1]}."
        )
    # A row that lacks only a value still counts a tick of the clock.
    source = set_clock(replace(source, recording=rows.take(timed)))
    return replace(source, recording=source.recording.take(complete[timed]))


def read_source(settings: HamiltonianSettings) -> Source:
    first, runs = _read_file(settings.data[0], settings, ()), []
    sources = [first, *(_read_file(path, settings, first.bodies) for path in settings.data[1:])]
    width = min(source.recording.values.shape[1] for source in sources)
    for index, source in enumerate(sources):
        if (source.dim, source.bodies) != (first.dim, first.bodies):
            raise InputError(
                f"{source.files[0]} has other bodies or coordinates than {first.files[0]}. Fit them apart."
            )
        origin = source.recording.origin
        origin[:, 0] = index
        names = [*source.runs, *map(str, range(len(source.runs), origin[:, 2].max(initial=-1) + 1))]
        runs += [
            f"file {index + 1}, " * (len(sources) > 1) + name for name in names[: origin[:, 2].max(initial=-1) + 1]
        ]
    return replace(
        first,
        recording=joined([replace(one.recording, values=one.recording.values[:, :width]) for one in sources]),
        files=[source.files[0] for source in sources],
        runs=runs,
        notes=list(dict.fromkeys(note for source in sources for note in source.notes)),
    )
