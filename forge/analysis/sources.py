"""Finding what `forge-app analyze` was asked about. Importing this needs neither NumPy nor torch."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from forge.errors import InputError
from forge.runs.folder import Run, read_config
from forge.settings import Settings, setting

DEFAULT_APP = "group"


@dataclass(frozen=True, kw_only=True)
class AnalyzeSettings(Settings):
    out: Path | None = setting(
        None, "Where to write. By default, the one folder that was named, or else a new one under runs/.", common=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.out and not next(one for one in (self.out, *self.out.parents) if one.exists()).is_dir():
            raise InputError(f"--out {self.out} cannot be a folder, as a file is in its way. Choose another.")


@dataclass(frozen=True)
class Source:
    """A finished run, or an NPZ file. `name` is as much of its path as tells it from the others.

    `head` is for `forge.load`, if the run was given one from Python.
    """

    path: Path
    name: str
    head: Any = None

    @property
    def run(self) -> Run | None:
        return Run(self.path) if self.path.is_dir() else None

    @property
    def app(self) -> str:
        if run := self.run:
            return run.app
        from forge.npz import ArrayFile

        return str(ArrayFile(self.path).scalar("app", DEFAULT_APP))


def _is_run(folder: Path) -> bool:
    """A folder of arrays from elsewhere may have a config.toml too, but not one that names an app."""
    return (config := Run(folder).config_file).is_file() and read_config(config)[0] is not None


def _within(folder: Path) -> Iterator[Path]:
    """A folder is a run, or holds runs and NPZ files at any depth."""
    if _is_run(folder):
        yield folder
        return
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_dir() and (not entry.is_symlink() or _is_run(entry)):
            yield from _within(entry)
        elif entry.suffix.lower() == ".npz":
            yield entry


def _named(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a run, a folder of runs, or an NPZ file.")
    if path.is_file():
        if path.suffix.lower() != ".npz":
            raise InputError(f"{path} is no NPZ file. Name a run's folder, or save arrays with numpy.savez.")
        return [path]
    if not (found := list(_within(path))):
        raise InputError(f"{path} is not a run, and holds no run or NPZ file. Name the folder that training made.")
    # Beside runs, an NPZ file is their data, and no model.
    return [one for one in found if one.is_dir()] or found


def first_app(path: Path) -> str:
    return Source(_named(path)[0], "").app


def find_sources(paths: Sequence[Path]) -> tuple[list[Source], list[str]]:
    """The sources at these paths, each once, and the names of the runs among them that never finished."""
    if not paths:
        raise InputError("Name a run, a folder of runs, or NPZ files.")
    found = {one.resolve(): one for path in paths for one in _named(path)}
    root = os.path.commonpath([place.parent for place in found])
    sources = [Source(path, place.relative_to(root).as_posix()) for place, path in found.items()]
    unfinished = [one.name for one in sources if one.run and not one.run.results_file.is_file()]
    if len(unfinished) == len(sources):
        first = sources[0].path
        raise InputError(f"{first} has not finished. Finish the run with `forge-app resume {first}`.")
    return [one for one in sources if one.name not in unfinished], unfinished


def common_app(sources: Sequence[Source]) -> str:
    apps = {source.app: source.path for source in sources}
    if len(apps) > 1:
        (one, here), (other, there), *_ = apps.items()
        raise InputError(f"{here} is of the app {one}, and {there} of {other}. Analyse one app's models at a time.")
    return next(iter(apps))
