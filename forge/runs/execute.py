"""Carrying a run from its config to its results, for the first time or again."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from forge.apps import App, Outcome
from forge.errors import InputError
from forge.files import write_file
from forge.registry import LOSSES, OPTIMIZERS
from forge.runs.folder import Run
from forge.runs.report import write_report
from forge.runs.results import run_results, write_json
from forge.runs.saved import SavedModel
from forge.runs.session import Session, read_origin
from forge.runs.settings import RunSettings
from forge.runs.store import digest, load_tree, save_tree
from forge.training.devices import pick_device
from forge.training.extras import Extras
from forge.training.task import Task
from forge.training.trainer import steps_within


def execute(run: Run, app: App, settings: RunSettings, extras: Extras) -> None:
    """Train whatever is not on disk yet, and write the run's files. The caller holds the lock."""
    with started(run, app, settings, extras) as (session, task):
        _finish(session, app, app.train(session, task))


def check_names(settings: RunSettings, extras: Extras) -> None:
    """Find misspelt names before data that may take a minute to read."""
    pick_device(settings.device)
    if extras.optimizer is None:
        OPTIMIZERS.load(settings.optimizer)
    for name in settings.extra_loss_weights():
        LOSSES.load(name)


@contextmanager
def started(
    run: Run, app: App, settings: RunSettings, extras: Extras, kind: type[Session] = Session
) -> Iterator[tuple[Session, Task]]:
    """What an app's `train` takes, with torch on the run's number of threads."""
    check_names(settings, extras)
    task = app.task(settings, extras)
    data_hash = digest(task.data())
    origin = _origin(run, app, settings, data_hash)
    threads = torch.get_num_threads()
    torch.set_num_threads(_threads_at_start(run, data_hash))
    try:
        if settings.max_minutes is not None:
            steps = steps_within(task, settings, extras, 60 * settings.max_minutes)
            settings = replace(settings, max_steps=steps, max_minutes=None)
            run.write_config(run.app, settings)
        yield kind(run, settings, extras, data_hash, origin), task
    finally:
        torch.set_num_threads(threads)


def _threads_at_start(run: Run, data_hash: str) -> int:
    """Sums depend on how they are shared among threads, so a run keeps the number that it began with."""
    path = run.checkpoints / "start.json"
    try:
        start = json.loads(path.read_bytes())
        first_hash, threads = start["data_hash"], max(1, int(start["threads"]))
    except (FileNotFoundError, ValueError, TypeError, KeyError, RecursionError):
        first_hash, threads = data_hash, torch.get_num_threads()
        write_file(path, json.dumps({"data_hash": data_hash, "threads": threads}))
    if first_hash != data_hash:
        raise InputError(f"The data has changed since {run.path} began. Put it back, or start a new run.")
    return threads


def _origin(run: Run, app: App, settings: RunSettings, data_hash: str) -> dict[str, Any] | None:
    """The state that a branch starts from. The branch keeps a copy, so it can outlive its parent."""
    if settings.from_ is None:
        return None
    copy = run.checkpoints / "origin.safetensors"
    if not copy.exists():
        parent = SavedModel.open(settings.from_, settings.from_step)
        before = app.settings_class.from_values(parent.run.config)
        if parent.stored["data_hash"] != data_hash and not app.only_adds_data(before, settings):
            raise InputError(
                f"--from {settings.from_}: the data or its split differs from that run's, so the branch could "
                "be scored on what its parent trained on. Keep the data's settings, or start a new run."
            )
        save_tree(copy, read_origin(parent))
    return load_tree(copy)


def _finish(session: Session, app: App, outcome: Outcome) -> None:
    run = session.run
    fits = [
        {
            "name": stage.name,
            "baseline": stage.baseline,
            "status": fit.status,
            "steps": fit.steps,
            "seconds": fit.seconds,
        }
        for stage in session.stages
        for fit in stage.fits
    ]
    results = run_results(
        run,
        ("torch", "numpy", *app.packages),
        steps=session.steps,
        train_seconds=session.seconds,
        device=str(pick_device(session.settings.device)),
        data_hash=session.data_hash,
        fits=fits,
        metrics=outcome.metrics,
        summary=[line for line in (outcome.fit.message, *outcome.summary) if line],
    )
    session.save_model(outcome.fit)
    write_report(run, results, outcome.figures, outcome.tables)
    write_json(run.results_file, results)
