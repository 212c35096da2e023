"""The public functions. Each command is a thin call of one of them."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from forge.analysis.section import Analysis, Section
from forge.analysis.sources import common_app, find_sources
from forge.apps import App
from forge.errors import DamagedFileError, InputError, suggest
from forge.registry import APPS
from forge.runs.folder import Run, fresh_folder, locked, new_run
from forge.runs.resolve import resolve
from forge.runs.settings import RunSettings
from forge.settings import declarations
from forge.training.extras import Extras
from forge.training.settings import TrainSettings
from forge.untrained import is_untrained, read_description, solve
from forge.words import first_few

if TYPE_CHECKING:
    from forge.training.fit import Fit
    from forge.training.task import Task

log = logging.getLogger("forge")
RunPath = str | PathLike[str]


def load_app(name: str) -> App:
    app = APPS.load(name)()
    if not isinstance(app, App):
        raise InputError(f"`forge-app {name}` trains nothing, so it has no runs.")
    return app


def _opened(run: Run) -> tuple[App, RunSettings]:
    app, config = load_app(run.app), run.config
    try:
        return app, app.settings_class.from_values(config)
    except InputError as error:
        raise InputError(f"{run.config_file}: {error}") from None


def train(app: str, /, **options: Any) -> Run:
    """Do what `forge-app APP` does. Options are the app's settings, and the objects of `Extras`."""
    extras, given = Extras.split_from(options)
    entry = load_app(app)
    if "from" in given:
        parent, its_settings = _opened(Run.holding(given["from"]))
        if is_untrained(parent, its_settings):
            raise InputError(f"--from {given['from']}: that run trained nothing, so there is nothing to branch from.")
    settings = resolve(app, entry, given, extras.names())
    with new_run(app, settings) as run:
        _execute(run, entry, settings, extras)
    return run


def resume(run: RunPath, /, device: str | None = None, **objects: Any) -> Run:
    """Finish a run that was interrupted. One that was given Python objects needs the same ones again."""
    run = Run.holding(run)
    extras, unknown = Extras.split_from(objects)
    if changed := [key for key in unknown if getattr(extras, key, None) is None]:
        raise InputError(f"Resuming cannot change {changed[0]}. Branch the run with from_= instead.")
    app, settings = _opened(run)
    settings = replace(settings, device=device or settings.device)
    with locked(run.path):
        if not _is_whole(run, is_untrained(app, settings)):
            if set(extras.names()) != set(settings.python_objects):
                objects_used = ", ".join(settings.python_objects) or "none"
                raise InputError(
                    f"{run.path} was started with these Python objects: {objects_used}. "
                    "Call forge.resume with the same ones."
                )
            _execute(run, app, settings, extras)
    return run


def _is_whole(run: Run, untrained: bool) -> bool:
    if not (run.results_file.exists() and run.model_file.exists()):
        return False
    try:
        _ = run.results, run.history
        if untrained:
            read_description(run)
        else:
            from forge.runs.store import load_tree

            load_tree(run.model_file)
    except DamagedFileError as error:
        log.warning(f"{error} Making the run's files again.")
        return False
    return True


def _execute(run: Run, app: App, settings: RunSettings, extras: Extras) -> None:
    try:
        if is_untrained(app, settings):
            solve(run, app, settings)
        else:
            from forge.runs.execute import execute

            execute(run, app, settings, extras)
    except (KeyboardInterrupt, OSError) as error:
        error.add_note(f"What was saved is safe. To go on: forge-app resume {run.path}")
        raise


def load(run: RunPath, /, step: int | None = None, device: str = "cpu", head: Any = None) -> Any:
    """The model of a run, or of its snapshot at `step`. `head` is needed if the run was given one."""
    app, settings = _opened(folder := Run.holding(run))
    if is_untrained(app, settings):
        return app.load_solved(read_description(folder, step))

    from forge.runs.saved import SavedModel
    from forge.training.devices import pick_device, repeatable

    saved = SavedModel.open(run, step, Extras(head=head), device)
    # Building the model draws random weights, which must not move the caller's generator.
    with repeatable(pick_device("cpu")):
        return app.load(settings, saved)


def predict(run: RunPath, /, input: RunPath, output: RunPath, head: Any = None, **options: Any) -> Sequence[str]:
    """Do what `forge-app predict` does, and return the lines that it prints."""
    app = load_app(Run.holding(run).app)
    settings = app.predict_settings_class.from_values({"input": input, "output": output} | options)
    return app.predict(load(run, device=settings.device, head=head), settings)


def analyze(*paths: RunPath | Iterable[RunPath], head: Any = None, **options: Any) -> Analysis:
    """Do what `forge-app analyze` does, on runs, folders of runs or NPZ files. `head` is as for `load`."""
    from forge.analysis.page import write_analysis

    named = [
        Path(one).expanduser() for given in paths for one in ([given] if isinstance(given, str | PathLike) else given)
    ]
    sources, unfinished = find_sources(named)
    app = load_app(name := common_app(sources))
    settings = app.analyze_settings_class.from_values(options)
    sections = [*app.analyze([replace(source, head=head) for source in sources], settings)]
    if unfinished:
        statement = f"Runs that failed or have not finished are left out: {first_few(unfinished, 10)}."
        sections.append(Section("Left out", statement, results={"unfinished": unfinished}))
    folder = settings.out or (named[0] if len(named) == 1 and named[0].is_dir() else fresh_folder("analysis"))
    return write_analysis(folder, name, [source.name for source in sources], sections)


def prepare(app: str, /, **options: Any) -> tuple[Task, RunSettings]:
    """An app's task and settings, for `fit`. Nothing is written."""
    extras, given = Extras.split_from(options)
    if extras != Extras(head=extras.head):
        raise InputError("prepare takes settings and head=. Give other Python objects to forge.fit.")
    entry = load_app(app)
    settings = resolve(app, entry, given, extras.names())
    return entry.task(settings, extras), settings


def fit(
    task: Task,
    settings: TrainSettings | None = None,
    /,
    members: Sequence[Mapping[str, Any]] = ({},),
    checkpoints: RunPath | None = None,
    **options: Any,
) -> list[Fit]:
    """Train a task with no run folder: one model for each entry of `members`, as one batch where possible.

    Each entry changes some of the trainer's settings, on top of `settings` and `options`. With a
    `checkpoints` folder, the same call goes on from where it was interrupted.
    """
    from forge.runs.checkpoints import Checkpoints
    from forge.runs.session import fit_identity
    from forge.runs.store import digest
    from forge.training.trainer import Trainer

    extras, given = Extras.split_from(options)
    known = declarations(TrainSettings)
    for key in (key for changes in (given, *members) for key in changes if key not in known):
        raise InputError(
            f"The trainer has no setting {key!r}; the task fixes the model and the data. {suggest(key, known)}"
        )
    population = [replace(settings or TrainSettings(), **(given | dict(changes))) for changes in members]
    recorder = None
    if checkpoints is not None:
        recorder = Checkpoints(Path(checkpoints), fit_identity(digest(task.data()), population))
        recorder.folder.mkdir(parents=True, exist_ok=True)
    with locked(recorder.folder) if recorder else nullcontext():
        return Trainer(task, extras, recorder).train(population)
