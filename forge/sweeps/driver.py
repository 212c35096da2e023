"""Carrying a sweep from its file to its table and page, for the first time or again."""

from __future__ import annotations

import math
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from forge.errors import InputError
from forge.progress import progress_bar
from forge.runs.folder import locked
from forge.settings import Settings, setting
from forge.sweeps.folder import Entry, Listing, Sweep
from forge.sweeps.grid import Grid, Point, read_grid
from forge.sweeps.job import Errors, Job, do, thread_limit

if TYPE_CHECKING:
    from forge.sweeps.plan import Kin

BYTES_A_WORKER = 2 * 2**30
# These start before the checks, which alone show how many are needed.
EARLY_WORKERS = 4
TABLE_SECONDS = 5.0


@dataclass(frozen=True, kw_only=True)
class SweepOptions(Settings):
    out: Path | None = setting(None, "The sweep's folder, new or to go on in; by default runs/NAME.", common=True)
    scheduler: str | None = setting(None, "A Dask scheduler's address, to train on its workers.", common=True)
    workers: int | None = setting(
        None,
        "Processes on this machine: by default one a core, or one for a GPU. 0 trains in this one.",
        common=True,
        minimum=0,
        maximum=1024,
    )
    batch: int | None = setting(None, "The most runs that may share a model; 1 trains each alone.", minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheduler is not None and not self.scheduler.strip():
            raise InputError("--scheduler is empty. Give an address, such as tcp://10.0.0.5:8786.")
        if self.scheduler is not None and self.workers is not None:
            raise InputError("--workers is for this machine. With --scheduler, start workers with `dask worker`.")


def sweep(source: str | PathLike[str] | Mapping[str, Any], /, **options: Any) -> Sweep:
    """Do what `forge-app sweep` does, from a sweep file or a mapping with the same parts.

    The options are `out`, `scheduler`, `workers` and `batch`.
    """
    asked = SweepOptions.from_values(options)
    source = source if isinstance(source, Mapping) else Path(source).expanduser()
    grid = read_grid(source)
    folder = Sweep(asked.out or Path("runs", source.stem if isinstance(source, Path) else f"{grid.app}-sweep"))
    before = folder.listing_so_far()
    listing = (before or Listing(grid.app)).extended(grid, folder.path)
    left = {
        entry.name: point
        for entry, point in zip(listing.runs, grid.points, strict=True)
        if not folder.run(entry.name).results_file.exists()
    }
    with ExitStack() as stack:
        endings = _prepare(stack, grid, folder, listing, left, asked) if left else ()
        try:
            folder.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder.path} cannot be made: {error.strerror}. Name another with --out.") from None
        stack.enter_context(locked(folder.path))
        if folder.listing_so_far() != before:
            raise InputError(f"Another process has just changed {folder.path}. Run the command again.")
        try:
            # Runs in this process show their own progress.
            rows = _follow(folder, listing, endings, shows_progress=asked.workers != 0)
        except (KeyboardInterrupt, OSError) as error:
            # In place of any advice to resume just the run that was training.
            error.__notes__ = ["Finished runs are safe. The same command goes on from here."]
            raise
        shutil.rmtree(folder.batches, ignore_errors=True)
        from forge.sweeps.page import write_report

        write_report(folder, listing, rows)
    return folder


def _prepare(
    stack: ExitStack, grid: Grid, folder: Sweep, listing: Listing, left: dict[str, Point], asked: SweepOptions
) -> Iterator[tuple[Job, Errors]]:
    """Check the runs that are `left`, and put them in batches. Training starts when the result is iterated."""
    # Workers are started first, so that they import torch while this process does.
    if asked.scheduler is not None:
        from forge.sweeps.cluster import Cluster

        cluster = stack.enter_context(closing(Cluster(asked.scheduler)))
        cluster.warm_up()

        from forge.sweeps.plan import check

        _assign_batches(listing.runs, check(grid, left, here=False), max(cluster.slots(), 1), asked.batch)
        return cluster.each(_jobs(grid, folder, listing, left, asked.batch), listing.token)

    from forge.sweeps.processes import Processes

    processes = stack.enter_context(closing(Processes()))
    workers = _workers_that_fit() if asked.workers is None else asked.workers
    processes.warm_up(min(workers, len(left), EARLY_WORKERS))

    import torch

    from forge.sweeps.plan import check, uses_gpu

    families, cores = check(grid, left, here=True), torch.get_num_threads()
    if asked.workers is None:
        workers = 1 if uses_gpu(families) else min(cores, workers)
    _assign_batches(listing.runs, families, max(workers, 1), asked.batch)
    # Rounding depends on the threads, so their number follows the whole sweep, and not what is left of it.
    threads = max(1, cores // max(1, min(workers, len({entry.batch or entry.name for entry in listing.runs}))))
    jobs = [replace(job, threads=threads) for job in _jobs(grid, folder, listing, left, asked.batch)]
    if workers == 0:
        return ((job, do(job)) for job in jobs)
    return stack.enter_context(closing(processes.each(jobs, workers)))


def _workers_that_fit() -> int:
    """As far as can be told without torch, which takes seconds to import."""
    most = thread_limit() or os.cpu_count() or 1
    if hasattr(os, "sysconf"):
        most = min(most, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // BYTES_A_WORKER)
    return max(1, most)


def _assign_batches(entries: Sequence[Entry], families: Sequence[Kin], slots: int, most: int | None) -> None:
    """Rounding depends on a run's batch too, so it keeps its first. Batches are small enough to leave no slot idle."""
    new = {entry.name: entry for entry in entries if not entry.batch}
    most = min(most or len(new), math.ceil(len(new) / slots))
    for kin in families:
        if runs := {name: settings for name, settings in kin.runs.items() if name in new}:
            for names in replace(kin, runs=runs).batches(most):
                for name in names:
                    new[name].batch = names[0]


def _jobs(grid: Grid, folder: Sweep, listing: Listing, left: Mapping[str, Point], most: int | None) -> list[Job]:
    batches: dict[str, list[str]] = {}
    for entry in (entry for entry in listing.runs if entry.name in left):
        batches.setdefault(entry.batch or entry.name, []).append(entry.name)
        entry.error = ""
    size, place = most or len(left), str(folder.path.absolute())
    return [
        Job(grid.app, place, {name: left[name].values for name in names[start : start + size]}, grid.path_keys)
        for names in batches.values()
        for start in range(0, len(names), size)
    ]


def _follow(
    folder: Sweep, listing: Listing, endings: Iterable[tuple[Job, Errors]], shows_progress: bool
) -> list[dict[str, Any]]:
    """Keep the list and the table up to date while jobs end, and return the table's rows."""
    entries = {entry.name: entry for entry in listing.runs}
    rows = {name: folder.row(entry, listing.varied) for name, entry in entries.items()}

    def save() -> float:
        started = monotonic()
        folder.write_listing(listing)
        folder.write_table(rows.values(), listing.varied)
        return monotonic() + max(TABLE_SECONDS, 100 * (monotonic() - started))

    due, done, failed = save(), sum(row["status"] != "waiting" for row in rows.values()), 0
    try:
        with progress_bar("runs", len(rows)) if shows_progress else nullcontext(lambda done, note: None) as show:
            show(done, "")
            for job, errors in endings:
                for name in job.runs:
                    entries[name].error = errors.get(name, "")
                    rows[name] = folder.row(entries[name], listing.varied)
                done, failed = done + len(job.runs), failed + len(errors)
                show(done, f"{failed} failed" if failed else "")
                if monotonic() >= due:
                    # On Windows, a table that is open in a spreadsheet cannot be replaced.
                    with suppress(PermissionError):
                        due = save()
    finally:
        save()
    return list(rows.values())
