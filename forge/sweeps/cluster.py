"""Jobs on a Dask cluster that shares no disk: inputs go to the workers, and run folders come back."""

import errno
import hashlib
import logging
import shutil
import tempfile
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from forge.errors import InputError
from forge.files import write_file
from forge.runs.folder import LOCK_FILE
from forge.sweeps.inputs import files_of, map_paths, point_at
from forge.sweeps.job import Errors, Job, reason, thread_limit
from forge.sweeps.processes import Processes

log = logging.getLogger("forge")
CONNECT_SECONDS = 10
POLL_SECONDS = 2
Files = dict[str, bytes]
_PROCESSES = Processes()
"""Those of this worker."""


def _read(files: Iterable[Path], folder: Path) -> Files:
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def _write(files: Files, folder: Path) -> None:
    for name, content in files.items():
        write_file(folder / name, content)


def _warm_up() -> None:
    _PROCESSES.warm_up(1)


def work(text: str, places: list[tuple[str, str]], *inputs: Files) -> tuple[Files, Errors]:
    """Do a job on a worker. `places` has each input's path on the driver, and its place among that input's files."""
    from distributed import get_worker

    job, worker = Job.from_json(text), get_worker()
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as scratch:
        copies = {}
        for number, ((path, place), files) in enumerate(zip(places, inputs, strict=True)):
            _write(files, folder := Path(scratch, f"input-{number}"))
            copies[path] = str(folder / place)
        runs = {name: map_paths(values, job.path_keys, copies.__getitem__) for name, values in job.runs.items()}
        here = replace(job, folder=scratch, runs=runs, threads=thread_limit() or 1)
        errors = _PROCESSES.do(here)
        for name, values in job.runs.items():
            if (run := here.sweep.run(name)).config_file.exists():
                point_at(run, values, job.path_keys)
        made = Path(scratch, "runs")
        return _read((file for file in made.rglob("*") if file.is_file() and file.name != LOCK_FILE), made), errors


def _receive(job: Job, files: Files) -> None:
    """A run appears whole or not at all. A failed one never replaces the checkpoints of an earlier try."""
    shutil.rmtree(arriving := job.sweep.path / ".arriving", ignore_errors=True)
    _write(files, arriving)
    for name in job.runs:
        run = job.sweep.run(name)
        if (arriving / name / run.results_file.name).exists() and run.path.exists():
            shutil.rmtree(run.path)
        if (arriving / name).exists() and not run.path.exists():
            run.path.parent.mkdir(exist_ok=True)
            (arriving / name).rename(run.path)
    shutil.rmtree(arriving, ignore_errors=True)


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask. Install it with `pip install distributed`.") from None
        try:
            self.client: Any = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"--scheduler {address} cannot be reached ({reason(error)}). Give the address that "
                "`dask scheduler` prints, such as tcp://10.0.0.5:8786."
            ) from None
        self.address = address
        self._inputs: dict[str, tuple[str, Any]] = {}

    def close(self) -> None:
        # Closing a client that has lost its scheduler logs a traceback, which adds nothing to our message.
        noise = logging.getLogger("distributed.client")
        was, noise.disabled = noise.disabled, True
        try:
            self.client.close()
        finally:
            noise.disabled = was

    def warm_up(self) -> None:
        """Have each worker start a process, which also shows whether it has forge."""
        for worker, outcome in self.client.run(_warm_up, on_error="return").items():
            # A worker that has just been lost is no fault. One without forge would die of its first job.
            if isinstance(outcome, Exception) and not isinstance(outcome, OSError):
                raise InputError(f"The worker {worker} cannot run forge ({reason(outcome)}). Install it there.")

    def slots(self) -> int:
        """How many jobs the workers take at once."""
        return sum(self.client.nthreads().values())

    def each(self, jobs: Sequence[Job], token: str) -> Iterator[tuple[Job, Errors]]:
        """Give each job as it ends, with its runs in the sweep's folder."""
        from distributed.client import ClosedClientError

        try:
            yield from self._each(deque(jobs), f"forge-{token}-")
        except (CancelledError, ClosedClientError, OSError, RuntimeError) as error:
            if self.client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise OSError(errno.ECONNRESET, "The scheduler was lost", self.address) from None

    def _each(self, waiting: deque[Job], prefix: str) -> Iterator[tuple[Job, Errors]]:
        from distributed import wait

        out: dict[Any, Job] = {}
        slots = None
        while waiting or out:
            before, slots = slots, self.slots()
            if slots == 0 != before:
                log.warning(f"Waiting for a worker. Start one with `dask worker {self.address}`.")
            # Enough that no worker waits, and few enough that a driver that is killed leaves little behind.
            room = max(2 * slots, 1)
            while waiting and len(out) < room:
                job = waiting.popleft()
                out[self._hand_out(job, prefix)] = job
            with suppress(TimeoutError), self.client.as_current():
                wait(list(out), POLL_SECONDS, "FIRST_COMPLETED")
            for future in [future for future in out if future.done()]:
                job = out.pop(future)
                if future.status == "error":
                    errors = dict.fromkeys(job.runs, reason(future.exception()))
                else:
                    files, errors = future.result()
                    _receive(job, files)
                self.client.unpublish_dataset(future.key)
                yield job, errors
        for name in self.client.list_datasets():
            if isinstance(name, str) and name.startswith(prefix):
                self.client.unpublish_dataset(name)

    def _hand_out(self, job: Job, prefix: str) -> Any:
        """A published job outlives its driver, so the next one collects it and does not repeat it."""
        key = prefix + hashlib.sha256(" ".join(job.runs).encode()).hexdigest()[:16]
        if (future := self.client.get_dataset(key, default=None)) is not None:
            return future
        used: dict[str, tuple[str, Any]] = {}
        for values in job.runs.values():
            map_paths(values, job.path_keys, lambda path: used.setdefault(path, self._input(path)))
        places = [(path, place) for path, (place, _) in used.items()]
        future = self.client.submit(work, job.to_json(), places, *(files for _, files in used.values()), key=key)
        self.client.publish_dataset(future, name=key, override=True)
        return future

    def _input(self, path: str) -> tuple[str, Any]:
        """Sent once, as a task, because scattered data would be lost with the worker that holds it."""
        if path not in self._inputs:
            root, files = files_of(Path(path).resolve() if Path(path).is_dir() else Path(path))
            place = root.name if Path(path).is_dir() else Path(path).relative_to(root.parent).as_posix()
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._inputs[path] = place, self.client.submit(dict, _read(files, root.parent), pure=False)
        return self._inputs[path]
