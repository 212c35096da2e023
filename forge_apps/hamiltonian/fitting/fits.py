"""The fits of a Hamiltonian run."""

from dataclasses import dataclass, replace
from functools import cached_property

from forge.heads.hamiltonian.structured.design import Structure
from forge.registry import HAMILTONIAN_HEADS
from forge.runs.session import Session
from forge.training.fit import Fit
from forge.training.settings import TrainSettings
from forge_apps.hamiltonian.fitting.candidates import size_of
from forge_apps.hamiltonian.fitting.outliers import acquitted, strays
from forge_apps.hamiltonian.fitting.search import Search
from forge_apps.hamiltonian.fitting.shooting import Shot, shoot
from forge_apps.hamiltonian.fitting.stepping import SteppingTask
from forge_apps.hamiltonian.fitting.task import ShootingTask
from forge_apps.hamiltonian.fitting.trials import Trial, Trials, row_budget, scoring_rows
from forge_apps.hamiltonian.fitting.windows import Windows, cut_windows
from forge_apps.hamiltonian.layout import frozen
from forge_apps.hamiltonian.model import Design
from forge_apps.hamiltonian.preparing.motion import Motion
from forge_apps.hamiltonian.settings import PAPER, HamiltonianSettings

MOST_ROWS, WORK = 2**17, 2e7
ROUNDS, SEARCHES = 3, 3
ASTRAY = 0.2


@dataclass(frozen=True)
class Result:
    """The run's fit. The rest belongs to the structured head.

    length: the rows of a window in the final fit.
    faithful: those of the longest window that the model follows as closely as the noise allows.
    shot: the final fit's rollouts.
    """

    motion: Motion
    fit: Fit
    length: int
    faithful: int
    shot: Shot | None = None
    search: Search | None = None

    @cached_property
    def misfit(self) -> float:
        """The error of rollouts of one cycle, less the noise, as a share of the motion's size."""
        windows = cut_windows(self.motion, self.motion.training, self.motion.period, scoring_rows(self.motion))
        return shoot(self.fit.model, self.motion, windows).score.excess ** 0.5

    @property
    def follows_data(self) -> bool:
        return self.shot is not None and self.misfit < ASTRAY


def _windows(motion: Motion, structure: Structure, length: int) -> Windows:
    return cut_windows(motion, motion.training, length, row_budget(motion, size_of(motion, structure), WORK, MOST_ROWS))


def closed_form_task(motion: Motion, design: Design, length: int) -> ShootingTask:
    """One structure, on all the training rows, with no search."""
    assert design.structure
    start = motion.kinematics(motion.training, 4096)[0]
    return ShootingTask(motion, design, start, _windows(motion, design.structure, length))


def _without_strays(motion: Motion, best: Trial) -> tuple[Motion, bool]:
    """Also says whether they were much of the error, so that they may have misled the search."""
    motion, errors = replace(motion, wrong=motion.wrong & ~acquitted(best.model, motion)), []
    for _ in range(ROUNDS):
        shot = shoot(best.model, motion, _windows(motion, best.structure, motion.period))
        errors.append(shot.score.error)
        if not (stray := strays(motion, shot)).any():
            break
        motion = replace(motion, wrong=motion.wrong | stray)
    return motion, errors[-1] < errors[0] / 1.5


def train_main(session: Session[HamiltonianSettings], task: ShootingTask | SteppingTask) -> Result:
    motion, design = task.motion, task.design
    if isinstance(task, SteppingTask):
        return Result(motion, session.fit("main", task), motion.period, motion.period)
    if session.origin:
        described = session.origin["description"]
        design = replace(design, structure=Structure(**frozen(described["structure"])))
        task = closed_form_task(motion, design, described["window"])
        fit = session.fit("main", task)
        return Result(motion, fit, described["window"], motion.period, task.shot(fit.model))
    for attempt in range(SEARCHES):
        search = Search(Trials(session, motion, design, f"retry{attempt}" if attempt else "try"))
        best = search.run()
        motion, misled = _without_strays(motion, best)
        if not misled or session.settings.single_fit:
            break
    windows = _windows(motion, best.structure, best.length)
    windows = replace(windows, starts=shoot(best.model, motion, windows).starts)
    task = ShootingTask(motion, best.task.design, best.model.state_dict(), windows)
    fit = session.fit("main", task)
    faithful = [one.length for one in search.trials if one.kept and one.score.excess <= one.score.white**2]
    return Result(motion, fit, best.length, max([motion.period, *faithful]), task.shot(fit.model), search)


def train_baseline(session: Session[HamiltonianSettings], motion: Motion) -> Fit:
    settings = replace(session.settings, head="mlp", precision="float32")
    task = SteppingTask(motion, Design("mlp", HAMILTONIAN_HEADS.load("mlp"), settings))
    paper = TrainSettings(**{key: value for key, value in PAPER.items() if hasattr(TrainSettings, key)})
    return session.fit_baseline("mlp", task, paper)
