"""The files that a run's settings name."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from forge.errors import InputError
from forge.files import write_file
from forge.runs.folder import Run
from forge.settings import read_toml


def map_paths(values: Mapping[str, Any], path_keys: Collection[str], change: Callable[[str], Any]) -> dict[str, Any]:
    """`values` with `change` applied to each path."""

    def changed(value: str | list[str]) -> Any:
        return list(map(change, value)) if isinstance(value, list) else change(value)

    return {key: changed(value) if key in path_keys else value for key, value in values.items()}


def files_of(path: Path) -> tuple[Path, list[Path]]:
    """The file or folder that an input belongs to, and what must be read of it."""
    try:
        run = Run.holding(path)
    except InputError:
        return path, sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    # Reports and analyses may be added to a run at any time, and training reads none of them.
    return run.path, [run.config_file, *sorted(run.path.rglob("*.safetensors"))]


def fingerprint(name: str) -> str:
    """An input's name, with a hash of what it holds."""
    path, hashed = Path(name), hashlib.sha256()
    try:
        for file in files_of(path)[1]:
            with file.open("rb") as stream:
                hashed.update(hashlib.file_digest(stream, "sha256").digest())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path, which starts from the sweep file.") from None
    return f"{path.name} {hashed.hexdigest()}"


def point_at(run: Run, values: Mapping[str, Any], path_keys: Collection[str]) -> None:
    """Make a run's config name the files in `values`, which hold what it was started with."""
    config = read_toml(run.config_file)
    if (moved := config | {key: values[key] for key in path_keys if key in values}) != config:
        write_file(run.config_file, tomli_w.dumps(moved))
