"""Training the first fits of several runs as one batched model.

Each run is left with the last checkpoint of that fit, so that resuming it replays the fit and does the rest.
"""

import shutil
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NoReturn

from torch import Tensor, nn

from forge.api import load_app
from forge.runs.checkpoints import Checkpoints, checkpoint_files
from forge.runs.execute import started
from forge.runs.folder import Run, locked
from forge.runs.session import Session, Stage, StageRecorder, fit_identity
from forge.training.extras import Extras
from forge.training.fit import Fit
from forge.training.settings import TrainSettings
from forge.training.task import Metrics, Task
from forge.training.trainer import Trainer


class _FirstFit(Exception):
    """Stops an app's `train` at the first fit that it asks for."""

    def __init__(self, session: Session, stage: Stage, members: Sequence[TrainSettings]) -> None:
        self.stage, self.members, self.data_hash = stage, members, session.data_hash
        self.recorder = StageRecorder(session, stage, members)


class _Probe(Session):
    def train_stage(self, stage: Stage, members: Sequence[TrainSettings], extras: Extras) -> NoReturn:
        raise _FirstFit(self, stage, members)


class _JointTask(Task):
    """The first run's model and losses, with each member's own batches and scores."""

    def __init__(self, firsts: Sequence[_FirstFit]) -> None:
        self.lead = firsts[0].stage.task
        self.by_seed = {first.members[0].seed: first.stage.task for first in firsts}
        self.by_model: dict[nn.Module, Task] = {}
        self.seeded_batches = self.lead.seeded_batches or len({first.data_hash for first in firsts}) > 1

    def build_model(self) -> nn.Module:
        return self.lead.build_model()

    def batch(self, step: int, size: int, seed: int) -> Any:
        return self.by_seed.get(seed, self.lead).batch(step, size, seed)

    def losses(self, model: nn.Module, batch: Any, axioms: Collection[str]) -> dict[str, Tensor]:
        return self.lead.losses(model, batch, axioms)

    def evaluate(self, model: nn.Module) -> Metrics:
        return self.by_model[model].evaluate(model)

    def measure(self, model: nn.Module) -> Metrics:
        return self.by_model[model].measure(model)

    def should_stop(self, evaluations: Sequence[Metrics]) -> bool:
        return self.lead.should_stop(evaluations)


class _JointRecorder(Checkpoints):
    """One checkpoint for all members, since a kill must never leave them at different steps."""

    def __init__(self, folder: Path, firsts: Sequence[_FirstFit], task: _JointTask) -> None:
        identity = fit_identity(" ".join(one.data_hash for one in firsts), [one.members[0] for one in firsts])
        super().__init__(folder / identity[:16], identity)
        self.firsts, self.task = firsts, task
        self.own: dict[Fit, StageRecorder] = {}

    def restore(self, fits: Sequence[Fit]) -> None:
        for fit, first in zip(fits, self.firsts, strict=True):
            self.own[fit], self.task.by_model[fit.model] = first.recorder, first.stage.task
            first.recorder.begin([fit])
        super().restore(fits)

    def snapshot_due(self, fit: Fit) -> bool:
        return self.own[fit].snapshot_due(fit)

    def snapshot(self, fit: Fit) -> None:
        self.own[fit].snapshot(fit)


def _first_fit(run: Run, stack: ExitStack) -> _FirstFit | None:
    app = load_app(run.app)
    stack.enter_context(locked(run.path))
    session, task = stack.enter_context(started(run, app, app.settings_class.from_values(run.config), Extras(), _Probe))
    try:
        app.train(session, task)
    except _FirstFit as first:
        return first if len(first.members) == 1 and not first.stage.baseline else None
    return None


def _can_share(firsts: Sequence[_FirstFit]) -> bool:
    if len({first.data_hash for first in firsts}) == 1:
        return True
    # The trainer asks for a member's batch by its seed.
    data = {(first.members[0].seed, first.data_hash) for first in firsts}
    return firsts[0].stage.task.shares_across_splits and len(data) == len(dict(data))


def train_together(runs: Sequence[Run], folder: Path) -> None:
    """Each run has its config already. The batch's own checkpoints go in `folder`."""
    with ExitStack() as stack:
        firsts = [first for run in runs if (first := _first_fit(run, stack))]
        if len(firsts) > 1 and _can_share(firsts) and not all(checkpoint_files(one.recorder.folder) for one in firsts):
            task = _JointTask(firsts)
            recorder = _JointRecorder(folder, firsts, task)
            for fit in Trainer(task, recorder=recorder).train([first.members[0] for first in firsts], "batch"):
                recorder.own[fit].checkpoint([fit])
    shutil.rmtree(folder, ignore_errors=True)
