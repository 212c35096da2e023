"""A sweep's folder: the list of its runs, and the table of their results."""

import json
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from forge.errors import DamagedFileError, InputError
from forge.files import PARTIAL_SUFFIX, write_file
from forge.runs.folder import FORMAT_VERSION, LOCK_FILE, Folder, Run, check_version
from forge.sweeps.grid import Grid, Point, Values, key_of
from forge.words import counted

LIST_FILE = "sweep.json"
OWN_COLUMNS = ("run", "status", "reason")


@dataclass
class Entry:
    """A run in the list. Runs with one `batch` train together, and `error` is why its last try failed."""

    name: str
    settings: Values
    varied: Values
    batch: str = ""
    error: str = ""


@dataclass
class Listing:
    """What sweep.json holds. `token` tells this sweep's work from any other's on a cluster."""

    app: str
    varied: list[str] = field(default_factory=list)
    runs: list[Entry] = field(default_factory=list)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def extended(self, grid: Grid, folder: Path) -> "Listing":
        """An entry for each point of `grid`, in its order. Runs that are listed already keep their names."""
        known = {key_of(entry.settings): entry for entry in self.runs}
        entries, count = [], len(known)
        for point in grid.points:
            if (entry := known.pop(key_of(point.identity), None)) is None:
                count += 1
                entry = Entry(f"{count:04d}", point.identity, {})
            entries.append(replace(entry, varied=point.varied))
        if known or grid.app != self.app:
            difference = "app" if grid.app != self.app else _difference(next(iter(known.values())), grid.points)
            raise InputError(
                f"{folder} holds a sweep with runs that differ from these in their {difference}. "
                "A sweep may only gain runs. Put back what was changed, or name a new folder with --out."
            )
        return replace(self, varied=grid.varied, runs=entries)


def _difference(entry: Entry, points: Sequence[Point]) -> str:
    def differing(point: Point) -> list[str]:
        return [key for key in entry.settings | point.identity if entry.settings.get(key) != point.identity.get(key)]

    nearest = min(map(differing, points), key=len)
    return " and ".join(nearest)


@dataclass(frozen=True)
class Sweep(Folder):
    """A sweep on disk."""

    @staticmethod
    def is_at(path: str | PathLike[str]) -> bool:
        return (Sweep(Path(path)).path / LIST_FILE).is_file()

    @property
    def table(self) -> Path:
        return self.path / "runs.csv"

    @property
    def batches(self) -> Path:
        """The checkpoints of runs that are sharing a model."""
        return self.path / ".batches"

    @property
    def varied(self) -> list[str]:
        return self.listing().varied

    @property
    def runs(self) -> list[Run]:
        """The runs that have ended with a model, in the grid's order."""
        return [run for entry in self.listing().runs if (run := self.run(entry.name)).results_file.exists()]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of runs.csv. A value that a run lacks is None."""
        listing = self.listing()
        return aligned(self.row(entry, listing.varied) for entry in listing.runs)

    def run(self, name: str) -> Run:
        return Run(self.path / "runs" / name)

    def listing(self) -> Listing:
        path = self.path / LIST_FILE
        if not path.is_file():
            raise InputError(f"{self.path} is not a sweep: it has no {LIST_FILE}. Name the folder that a sweep made.")
        with suppress(json.JSONDecodeError, UnicodeError, RecursionError, KeyError, TypeError):
            stored = json.loads(path.read_bytes())
            check_version(path, stored["format_version"])
            return Listing(stored["app"], stored["varied"], [Entry(**run) for run in stored["runs"]], stored["token"])
        raise DamagedFileError(f"{path} is damaged. Restore it, or name a new folder with --out.")

    def listing_so_far(self) -> Listing | None:
        """None for a folder that a new sweep may take."""
        if Sweep.is_at(self):
            return self.listing()
        if self.path.exists() and not (self.path.is_dir() and all(map(_is_leftover, self.path.iterdir()))):
            raise InputError(f"--out {self.path} is in use, and is not a sweep. Name a new folder.")
        return None

    def write_listing(self, listing: Listing) -> None:
        stored = {"format_version": FORMAT_VERSION} | asdict(listing)
        write_file(self.path / LIST_FILE, json.dumps(stored, indent=1) + "\n")

    def row(self, entry: Entry, varied: Sequence[str]) -> dict[str, Any]:
        run = self.run(entry.name)
        row = {"run": entry.name} | {key: entry.varied.get(key) for key in varied}
        if not run.results_file.exists():
            return row | {"status": "failed" if entry.error else "waiting", "reason": entry.error}
        results = run.results
        endings = {fit["status"] for fit in results["fits"] if not fit["baseline"]}
        diverged = endings == {"diverged"}
        row |= {"status": "diverged" if diverged else "finished", "reason": results["summary"][0] if diverged else ""}
        measured = results["metrics"] | {key: results[key] for key in ("steps", "train_seconds")}
        return row | {f"result_{name}" if name in row else name: value for name, value in measured.items()}

    def write_table(self, rows: Iterable[Mapping[str, Any]], varied: Sequence[str]) -> None:
        from forge.tables import write_table

        full = aligned(rows)
        write_table(self.table, list(full[0]), ([_cell(row[name], name in varied) for name in row] for row in full))


def _is_leftover(path: Path) -> bool:
    return path.name == LOCK_FILE or (path.name.startswith(f".{LIST_FILE}") and path.suffix == PARTIAL_SUFFIX)


def aligned(rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Rows that all have the same columns."""
    rows = list(rows)
    blank = dict.fromkeys(name for row in rows for name in row)
    return [blank | dict(row) for row in rows]


def _cell(value: Any, is_setting: bool) -> Any:
    if is_setting and isinstance(value, list):
        return ",".join(map(str, value))  # As its flag takes it.
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def summarize(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    counts = Counter(row["status"] for row in rows)
    lines = [f"{counted(len(rows), 'run')}: {', '.join(f'{n:,} {word}' for word, n in counts.items())}."]
    if failed := next((row for row in rows if row["status"] == "failed"), None):
        lines += [f"Run {failed['run']} failed: {failed['reason']}", "The same command tries failed runs again."]
    return lines
