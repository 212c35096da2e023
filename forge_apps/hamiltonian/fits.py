"""The fits of a Hamiltonian run."""

from copy import copy
from dataclasses import replace

from forge.registry import HAMILTONIAN_HEADS
from forge.runs.session import Session
from forge.training.fit import Fit
from forge.training.settings import TrainSettings
from forge_apps.hamiltonian.settings import AUTO, CANDIDATES, PAPER, HamiltonianSettings
from forge_apps.hamiltonian.task import MotionTask

# A simpler head holds further from the data, so it is kept unless another halves its error.
TOLERANCE = 2.0


def _with_head(task: MotionTask, name: str) -> MotionTask:
    other = copy(task)
    other.design = replace(task.design, name=name, head=HAMILTONIAN_HEADS.load(name))
    return other


def train_main(session: Session[HamiltonianSettings], task: MotionTask) -> tuple[Fit, str]:
    """The fit, and its head. With `auto`, each candidate's closed-form fit is tried, and the best trained."""
    settings = session.settings
    if settings.head == AUTO and session.origin:
        task = _with_head(task, session.origin["description"]["head"])
    elif settings.head == AUTO:
        untrained = replace(settings, steps=0)
        errors = {
            name: session.fit(f"try-{name}", _with_head(task, name), untrained).metrics["rollout_error"]
            for name in CANDIDATES
        }
        simplest_good = next(name for name in CANDIDATES if errors[name] <= TOLERANCE * min(errors.values()))
        task = _with_head(task, simplest_good)
    return session.fit("main", task), task.design.name


def train_baseline(session: Session[HamiltonianSettings], task: MotionTask) -> Fit:
    rival = _with_head(task, "mlp")
    rival.stops_early = False
    settings = TrainSettings(**{key: value for key, value in PAPER.items() if hasattr(TrainSettings, key)})
    return session.fit_baseline("mlp", rival, settings)
