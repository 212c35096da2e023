"""A job: one run, or several that share a model, carried to their ends in this process."""

import json
import logging
import os
import traceback
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from forge import api
from forge.errors import InputError
from forge.files import write_file
from forge.runs.resolve import resolve
from forge.sweeps.folder import Sweep
from forge.sweeps.grid import Values
from forge.sweeps.inputs import map_paths, point_at

log = logging.getLogger("forge")
ERROR_FILE = "error.txt"
Errors = dict[str, str]
"""Why runs failed, by their names."""


@dataclass(frozen=True)
class Job:
    """`runs` has each run's settings by its name in the sweep at `folder`."""

    app: str
    folder: str
    runs: dict[str, Values]
    path_keys: list[str]
    threads: int = 1

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Job":
        return cls(**json.loads(text))

    @property
    def sweep(self) -> Sweep:
        return Sweep(Path(self.folder))

    def unfinished(self) -> "Job":
        runs = {name: one for name, one in self.runs.items() if not self.sweep.run(name).results_file.exists()}
        return replace(self, runs=runs)


def thread_limit() -> int:
    """The threads that the environment allows, or 0 if it does not say."""
    text = os.environ.get("OMP_NUM_THREADS", "")
    return int(text) if text.isdecimal() else 0


def reason(error: BaseException) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}".removesuffix(": ")


def do(job: Job) -> Errors:
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(job.threads)
    try:
        job = job.unfinished()
        if len(job.runs) > 1:
            _share_a_model(job)
        return {name: error for name in job.runs if (error := _finish(job, name))}
    finally:
        torch.set_num_threads(threads)


def _configure(job: Job, name: str) -> None:
    run, values = job.sweep.run(name), job.runs[name]
    if run.config_file.exists():
        point_at(run, values, job.path_keys)
    else:
        run.write_config(job.app, resolve(job.app, api.load_app(job.app), values))


def _share_a_model(job: Job) -> None:
    from forge.sweeps.batching import train_together

    try:
        for name in job.runs:
            _configure(job, name)
        train_together(list(map(job.sweep.run, job.runs)), job.sweep.batches / min(job.runs))
    except Exception as error:
        # The fault may be one run's, or the batch may be too large. Either way the others can still train.
        log.warning(f"Runs {', '.join(job.runs)} could not share a model ({reason(error)}), and train one by one.")


def _finish(job: Job, name: str) -> str | None:
    run = job.sweep.run(name)
    try:
        if run.path.exists():
            (run.path / ERROR_FILE).unlink(missing_ok=True)
            _configure(job, name)
            api.resume(run)
        else:
            api.train(job.app, out=run.path, **job.runs[name])
    except Exception as error:
        if not isinstance(error, InputError):
            with suppress(OSError):
                write_file(run.path / ERROR_FILE, traceback.format_exc())
        return _without_folders(reason(error), job, name)
    return None


def _without_folders(text: str, job: Job, name: str) -> str:
    """A sweep's page gets passed around, and a worker's copy of a file is nowhere that its user knows."""
    paths = [job.folder]
    map_paths(job.runs[name], job.path_keys, paths.append)
    for folder in sorted({Path(path).parent for path in paths}, reverse=True):
        text = text.replace(f"{folder}{os.sep}", "")
    return text
