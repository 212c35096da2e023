"""A run in progress: a sequence of named fits, of which the finished ones replay from disk."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic

from forge.apps import AppSettings
from forge.runs.checkpoints import Checkpoints, checkpoint_files, newest_checkpoint
from forge.runs.folder import Run
from forge.runs.results import json_ready
from forge.runs.saved import SavedModel
from forge.runs.store import digest, save_tree
from forge.settings import declarations
from forge.tables import write_table
from forge.training.extras import CUSTOM, Extras
from forge.training.fit import Fit, load_weights
from forge.training.settings import TrainSettings
from forge.training.task import Task
from forge.training.trainer import Trainer

log = logging.getLogger("forge")
_INHERITED = ("optimizer", "grokfast")


def fit_identity(data_hash: str, members: Sequence[TrainSettings]) -> str:
    """A hash of all that a checkpoint depends on. A fit may move to another device.

    Settings at their defaults are left out, so that a release with a new setting still resumes older runs.
    """
    declared = sorted((key, one) for key, one in declarations(TrainSettings).items() if key != "device")
    chosen = [
        [(key, value) for key, one in declared if (value := getattr(member, one.attribute)) != one.default]
        for member in members
    ]
    return digest({}, repr([data_hash, chosen]))


def read_origin(saved: SavedModel) -> dict[str, Any]:
    """All that a branch takes from its parent. The final model's optimiser state is in a checkpoint."""
    origin = saved.stored
    if "memory" in origin:
        return origin
    if checkpoint := newest_checkpoint(saved.run.checkpoints / origin["fit"]):
        return origin | {"memory": checkpoint["members"][origin["member"]]["memory"]}
    log.warning(f"{saved.run.checkpoints} is gone, so the branch starts with a new optimiser state.")
    return origin | {"memory": {}}


@dataclass
class Stage:
    """A named fit or population. `offset` turns a member's step into the run's."""

    name: str
    task: Task
    baseline: bool
    offset: int
    fits: Sequence[Fit] = ()

    def rows(self, fit: Fit, rows: Iterable[dict[str, float]]) -> list[dict[str, Any]]:
        labels = {"fit": self.name} | ({"member": self.fits.index(fit)} if len(self.fits) > 1 else {})
        return [labels | row | {"step": self.offset + row["step"]} for row in rows]


class Session(Generic[AppSettings]):
    """What an app's `train` works with. On resuming, `train` runs again from its start."""

    def __init__(
        self, run: Run, settings: AppSettings, extras: Extras, data_hash: str, origin: dict[str, Any] | None
    ) -> None:
        self.run, self.settings, self.extras, self.data_hash, self.origin = (run, settings, extras, data_hash, origin)
        self.stages: list[Stage] = []
        self.kept: dict[str, Any] = {}
        """Tensors and plain values that the app adds to the final model's file, such as a calibration."""
        run.history_file.write_bytes(b"")

    @property
    def fits(self) -> list[Fit]:
        """Every member so far, baselines apart."""
        return [fit for stage in self.stages if not stage.baseline for fit in stage.fits]

    @property
    def steps(self) -> int:
        return sum(max(fit.steps for fit in stage.fits) for stage in self.stages if not stage.baseline)

    @property
    def seconds(self) -> float:
        return sum(fit.seconds for fit in self.fits)

    def history(self, baseline: bool = False) -> list[dict[str, Any]]:
        """The rows of `metrics.jsonl`, for the baselines or for the rest."""
        stages = [stage for stage in self.stages if stage.baseline == baseline]
        return [row for stage in stages for fit in stage.fits for row in stage.rows(fit, fit.history)]

    def fit(self, name: str, task: Task, settings: TrainSettings | None = None) -> Fit:
        """Train one model, by default under the run's settings."""
        return self.fit_population(name, task, [settings or self.settings])[0]

    def fit_population(self, name: str, task: Task, members: Sequence[TrainSettings]) -> list[Fit]:
        inherited = self.origin["run_step"] - self.origin["step"] if self.origin else 0
        return self.train_stage(Stage(name, task, False, inherited + self.steps), members, self.extras)

    def fit_baseline(self, name: str, task: Task, settings: TrainSettings | None = None) -> Fit:
        """Train a model to compare with. It adds nothing to the run's steps, time or snapshots.

        With no `settings` of its own, it is trained just as the run's model is.
        """
        stage = Stage(name, task, True, 0)
        if settings is None:
            return self.train_stage(stage, [self.settings], Extras(optimizer=self.extras.optimizer))[0]
        members = [replace(settings, seed=self.settings.seed, device=self.settings.device)]
        return self.train_stage(stage, members, Extras())[0]

    def train_stage(self, stage: Stage, members: Sequence[TrainSettings], extras: Extras) -> list[Fit]:
        if any(earlier.name == stage.name for earlier in self.stages):
            raise ValueError(f"Two fits of one run are both named {stage.name!r}.")
        recorder = StageRecorder(self, stage, members)
        fits = Trainer(stage.task, extras, recorder).train(members, stage.name)
        self.stages.append(stage)
        return fits

    def write_table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        write_table(self.run.path / name, header, rows)

    def save_model(self, fit: Fit) -> None:
        """Store the run's model, and drop the checkpoints that only guarded a fit in progress."""
        stage = next(stage for stage in self.stages if fit in stage.fits)
        population = {"members": [one.model.state_dict() for one in stage.fits]} if len(stage.fits) > 1 else {}
        save_tree(self.run.model_file, self.model_tree(stage, fit) | population | self.kept)
        for stage in self.stages:
            for path in checkpoint_files(self.run.checkpoints / stage.name)[1:]:
                path.unlink()

    def model_tree(self, stage: Stage, fit: Fit) -> dict[str, Any]:
        return {
            "weights": fit.model.state_dict(),
            "description": stage.task.describe(),
            "data_hash": self.data_hash,
            "fit": stage.name,
            "member": stage.fits.index(fit),
            "optimizer": fit.settings.optimizer,
            "precision": fit.settings.precision,
            "step": fit.step,
            "run_step": stage.offset + fit.step,
            "horizon": fit.horizon,
        }


class StageRecorder(Checkpoints):
    """Adds a run's log, snapshots and branching to the checkpoints."""

    def __init__(self, session: Session, stage: Stage, members: Sequence[TrainSettings]) -> None:
        super().__init__(session.run.checkpoints / stage.name, fit_identity(session.data_hash, members))
        self.session, self.stage = session, stage

    def begin(self, fits: Sequence[Fit]) -> None:
        """Bring new members to the stage's start, which for a branch is its parent's state."""
        self.stage.fits = fits
        if (origin := self.session.origin) and not self.stage.baseline:
            for fit in fits:
                load_weights(fit.model, origin["weights"], self.session.settings.from_)
                fit.first_step = fit.step = origin["step"]
                # Nothing shows whether two of a user's own optimisers are alike.
                same = origin["optimizer"] == fit.settings.optimizer != CUSTOM
                if same and origin["precision"] == fit.settings.precision:
                    fit.memory = {key: origin["memory"][key] for key in _INHERITED if key in origin["memory"]}

    def restore(self, fits: Sequence[Fit]) -> None:
        self.begin(fits)
        super().restore(fits)
        self._append([row for fit in fits for row in self.stage.rows(fit, fit.history)])

    def logged(self, fit: Fit) -> None:
        self._append(self.stage.rows(fit, [fit.metrics]))

    def _append(self, rows: list[dict[str, Any]]) -> None:
        with self.session.run.history_file.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(json_ready(row)) + "\n" for row in rows)

    def snapshot_due(self, fit: Fit) -> bool:
        every, step = self.session.settings.snapshot_every, self.stage.offset + fit.step
        # A later fit starts at the step where the one before it ended, and that one keeps the snapshot.
        is_restart = fit.steps == 0 and self.session.steps > 0
        return every is not None and step % every == 0 and not self.stage.baseline and not is_restart

    def snapshot(self, fit: Fit) -> None:
        tree: dict[str, Any] = self.session.model_tree(self.stage, fit) | {"memory": fit.memory}
        member = tree["member"] if len(self.stage.fits) > 1 else None
        save_tree(self.session.run.snapshot_file(tree["run_step"], member), tree)
