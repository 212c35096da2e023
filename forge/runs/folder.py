"""A run's folder: making it, locking it and reading it. Nothing here needs torch."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count, takewhile
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w

from forge.errors import DamagedFileError, InputError
from forge.files import PARTIAL_SUFFIX, write_file
from forge.runs.settings import RunSettings
from forge.settings import read_toml

FORMAT_VERSION = 1
LOCK_FILE = ".lock"
# These say how a run was asked for. Kept in config.toml, they would stop it from repeating the run.
_NOT_SAVED = ("out", "config")


def check_version(path: Path, version: object) -> None:
    """Runs, sweeps, analyses and files of arrays have one format version between them."""
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, and this forge reads {FORMAT_VERSION}. Upgrade it.")


def read_config(path: Path) -> tuple[str | None, dict[str, Any]]:
    """The app that a TOML file names, if any, and its settings."""
    values = read_toml(path)
    check_version(path, values.pop("format_version", FORMAT_VERSION))
    return values.pop("app", None), values


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold `folder` against other processes. The system frees the lock of one that is killed."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{folder} is in use by another process. Wait for it, or stop it first.") from None
    try:
        for leftover in folder.rglob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        yield
    finally:
        lock.release()


@dataclass(frozen=True)
class Folder(PathLike[str]):
    """Results on disk, with their page. It can be passed wherever a path can."""

    path: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path).expanduser())

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def report(self) -> Path:
        return self.path / "report.html"


@dataclass(frozen=True)
class Run(Folder):
    """A run on disk."""

    @classmethod
    def holding(cls, path: str | PathLike[str]) -> "Run":
        """The run at `path`, or the run whose model or snapshot `path` is."""
        path = Path(path).expanduser()
        is_weights = path.suffix == ".safetensors" and path.is_file()
        for folder in path.parents if is_weights else [path]:
            if (folder / "config.toml").is_file():
                return cls(folder)
        raise InputError(f"{path} is not a run: it has no config.toml. Name the folder that training made.")

    @property
    def config_file(self) -> Path:
        return self.path / "config.toml"

    @property
    def model_file(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def results_file(self) -> Path:
        """Written last, so its presence marks a finished run."""
        return self.path / "results.json"

    @property
    def history_file(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def app(self) -> str:
        app, _ = read_config(self.config_file)
        if not isinstance(app, str):
            raise InputError(f"{self.config_file} names no app, so {self.path} is not a run.")
        return app

    @property
    def config(self) -> dict[str, Any]:
        return read_config(self.config_file)[1]

    @property
    def results(self) -> dict[str, Any]:
        content = self._finished(self.results_file).read_bytes()
        with suppress(ValueError, RecursionError):
            match json.loads(content):
                case {"metrics": dict(), "summary": list()} as results:
                    return results
        raise DamagedFileError(f"{self.results_file} is damaged. `forge-app resume {self.path}` writes it again.")

    @property
    def metrics(self) -> dict[str, Any]:
        return self.results["metrics"]

    @property
    def summary(self) -> list[str]:
        return self.results["summary"]

    @property
    def history(self) -> list[dict[str, Any]]:
        with suppress(OSError, ValueError, RecursionError):
            rows = [json.loads(line) for line in self.history_file.read_bytes().splitlines()]
            if all(isinstance(row, dict) and "step" in row for row in rows):
                return rows
        raise DamagedFileError(f"{self.history_file} is missing or damaged. `forge-app resume {self.path}` mends it.")

    @property
    def snapshots(self) -> list[int]:
        """The steps whose weights were kept."""
        steps = (path.stem[5:] for path in (self.path / "snapshots").rglob("step-*.safetensors"))
        return sorted({int(step) for step in steps if step.isdecimal()})

    def snapshot_file(self, step: int, member: int | None = None) -> Path:
        return self.path / "snapshots" / ("" if member is None else f"member-{member}") / f"step-{step:08d}.safetensors"

    def weights_file(self, step: int | None = None) -> Path:
        """The final weights, or the snapshot of `step`."""
        if step is None:
            return self._finished(self.model_file)
        if step not in (steps := self.snapshots):
            remedy = "Train with --snapshot-every to keep some."
            if steps:
                remedy = f"The nearest is at step {min(steps, key=lambda kept: abs(kept - step))}."
            raise InputError(f"{self.path} has no snapshot at step {step}. {remedy}")
        # A population has a file for each member, and its app finds the others from the first.
        return min((self.path / "snapshots").rglob(self.snapshot_file(step).name))

    def _finished(self, path: Path) -> Path:
        if not path.is_file():
            raise InputError(f"{self.path} has no {path.name}. Finish the run with `forge-app resume {self.path}`.")
        return path

    def write_config(self, app: str, settings: RunSettings) -> None:
        values = {key: value for key, value in settings.to_values().items() if key not in _NOT_SAVED}
        header = {"format_version": FORMAT_VERSION, "app": app}
        write_file(self.config_file, tomli_w.dumps(header | dict(sorted(values.items()))))


def find_weights(path: str | PathLike[str], step: int | None = None) -> tuple[Run, Path]:
    """A run and one file of its weights, from the run's folder or from that file."""
    run, path = Run.holding(path), Path(path).expanduser()
    return run, path if path.is_file() and step is None else run.weights_file(step)


def fresh_folder(app: str) -> Path:
    stem = f"{app}-{datetime.now():%Y%m%d-%H%M%S}"
    for number in count(1):
        path = Path("runs") / (stem if number == 1 else f"{stem}-{number}")
        with suppress(FileExistsError):
            path.mkdir(parents=True)
            return path
    raise AssertionError


@contextmanager
def new_run(app: str, settings: RunSettings) -> Iterator[Run]:
    """Make and lock a run. If bad input shows before anything is trained, leave no trace of it.

    The folder is made before the data is read, so that a run killed at any later moment can resume.
    """
    wanted = settings.out or Path("runs")
    made = list(takewhile(lambda folder: not folder.exists(), [wanted, *wanted.parents]))

    def refuse_if_used(path: Path) -> None:
        if path.exists() and not (path.is_dir() and all(entry.name == LOCK_FILE for entry in path.iterdir())):
            raise InputError(f"--out {path} is in use, and a run is never overwritten. Name a new folder.")

    try:
        if path := settings.out:
            refuse_if_used(path)
            path.mkdir(parents=True, exist_ok=True)
        else:
            path = fresh_folder(app)
            made.insert(0, path)
    except OSError as error:
        raise InputError(f"{wanted} cannot be made: {error.strerror}. Choose another folder with --out.") from None
    run = Run(path)
    with locked(path):
        # Another process may have made a whole run here since the first look.
        refuse_if_used(path)
        try:
            run.write_config(app, settings)
            yield run
            return
        except InputError as error:
            if any(run.checkpoints.glob("*/*.safetensors")):
                raise
            refusal = error
    for entry in path.iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    for folder in made:
        with suppress(OSError):
            folder.rmdir()
    raise refusal
