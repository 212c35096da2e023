"""Fitting one candidate structure by rollouts, and scoring it on the rows set aside."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch

from forge.heads.hamiltonian.structured.design import Kinematics, Structure
from forge.runs.session import Session
from forge.training.trainer import new_fit
from forge_apps.hamiltonian.fitting.candidates import size_of
from forge_apps.hamiltonian.fitting.shooting import Score, Shot, shoot
from forge_apps.hamiltonian.fitting.task import ShootingTask
from forge_apps.hamiltonian.fitting.uncertainty import SIGNIFICANT
from forge_apps.hamiltonian.fitting.windows import Windows, cut_windows
from forge_apps.hamiltonian.model import Design, Dynamics
from forge_apps.hamiltonian.preparing.motion import Motion
from forge_apps.hamiltonian.settings import HamiltonianSettings

STEPS = 6
MOST_TRIALS, MOST_WORK = 48, 6e7
GOOD_ENOUGH_TO_BUILD_ON = 0.02
QUIET = 1e-4
NEAR = 2.0


def row_budget(motion: Motion, size: int, work: float, most: int, error: float = 0) -> int:
    """The rows that a fit of `size` weights can afford. Few will do where its `error`, and not noise, limits it."""
    if motion.noise.max() < max(QUIET, error / 3):
        most = min(most, max(most // 4, 32 * size))
    rows = np.clip(work / (motion.dim * (2 * motion.dim + size)), 4 * size / motion.dim + 256, most)
    # Few distinct budgets let trials share their windows.
    return 2 ** round(np.log2(rows))


def scoring_rows(motion: Motion) -> int:
    """The rows that a model is scored on. They do not depend on its size, so that scores can be compared."""
    return row_budget(motion, 40, 2e6, 4096)


@dataclass
class Trial:
    """A structure fitted by rollouts of `length` rows, and its `score` on the rows set aside."""

    structure: Structure
    length: int
    task: ShootingTask
    model: Dynamics
    score: Score
    kept: bool = False
    _shots: dict[Hashable, Shot] = field(default_factory=dict, repr=False)

    @property
    def shot(self) -> Shot:
        """On the rows that it was fitted to."""
        return self.task.shot(self.model)

    def shot_on(self, windows: Windows) -> Shot:
        """On the rows of a rival, whose size may have given it fewer."""
        if windows.cut == self.task.windows.cut:
            return self.shot
        if windows.cut not in self._shots:
            self._shots[windows.cut] = shoot(self.model, self.task.motion, windows)
        return self._shots[windows.cut]

    def is_improved_by(self, error: float, size: int, windows: Windows) -> bool:
        """Whether a larger model's `error` on the rows that it is fitted to is lower than chance would make it.

        By chance, each further weight takes up one square of the noise.
        """
        own, spare = self.shot_on(windows).score, max(1, size - self.model.structured.size)
        return own.error**2 - error**2 > (spare + SIGNIFICANT * (2 * spare) ** 0.5) * own.white**2 / own.values


class Dismissed(NamedTuple):
    """A structure that was not worth a fit. `after` counts the fits before it."""

    structure: Structure
    size: int
    rows: int
    after: int


class Trials(list[Trial]):
    """Each is a fit of the run, called `name` and a number."""

    def __init__(self, session: Session[HamiltonianSettings], motion: Motion, design: Design, name: str) -> None:
        super().__init__()
        self.session, self.motion, self.design, self.name, self.work = session, motion, design, name, 0.0
        self._fitted, self._aside = (cache(partial(cut_windows, motion, part)) for part in motion.parts)
        self._kinematics = cache(partial(motion.kinematics, motion.parts[0]))
        self.dismissed: list[Dismissed] = []

    @property
    def exhausted(self) -> bool:
        """Work is counted, and not timed, so that a run makes the same choices on any machine and after resuming."""
        return len(self) >= MOST_TRIALS or self.work > MOST_WORK

    def judge(self, model: Dynamics, length: int) -> Score:
        return shoot(model, self.motion, self._aside(length, scoring_rows(self.motion))).score

    def _accelerations(self, structure: Structure, size: int, parent: Trial | None) -> Kinematics:
        """For the closed form. A good parent's are free of noise, and its child starts as its equal."""
        data = self._kinematics(row_budget(self.motion, size, 2e6, 4096))[0]
        if parent is None or self.session.settings.single_fit:
            return data
        # The first generic potential must choose its form from the data, and not from a polynomial.
        is_first_generic = structure.smooth and not parent.structure.smooth and not parent.score.is_noise
        is_poor = parent.score.excess > GOOD_ENOUGH_TO_BUILD_ON**2
        if parent.length == self.motion.period and (is_first_generic or is_poor):
            return data
        head, (q, v) = parent.model.structured, (part.to(parent.model.gain.device) for part in data[:2])
        with torch.no_grad():
            p = head.inertia.momentum(q, v)
            a, p, push = head.acceleration(q, v).cpu(), p.cpu(), head.rates(q, p)[1].cpu()
        return Kinematics(data.q, data.v, a, torch.ones_like(data.trust), *(() if data.p is None else (p, push)))

    def _task(self, structure: Structure, length: int, parent: Trial | None, error: float = 0) -> ShootingTask:
        motion, size = self.motion, size_of(self.motion, structure)
        budget = row_budget(motion, size, 4e6, 8192, parent.score.excess**0.5 if parent else error)
        windows = self._fitted(length, budget)
        if parent and parent.length == length and parent.score.is_noise:
            windows = replace(windows, starts=parent.shot_on(windows).starts)
        same = parent is not None and parent.structure == structure
        start = parent.model.state_dict() if parent and same else self._accelerations(structure, size, parent)
        is_scratch = self.session.settings.snapshot_every is None
        return ShootingTask(motion, replace(self.design, structure=structure), start, windows, is_scratch)

    def _fit(self, task: ShootingTask, length: int) -> Trial:
        settings, dim = self.session.settings, self.motion.dim
        brief = replace(settings, max_steps=min(STEPS, settings.max_steps), steps=0 if settings.single_fit else None)
        fit = self.session.fit(f"{self.name}-{len(self) + 1}", task, brief)
        head = fit.model.structured
        self.work += (fit.steps + 2) * task.windows.count.sum() * dim * (2 * dim + head.size)
        self.append(Trial(head.structure, length, task, fit.model, self.judge(fit.model, length)))
        return self[-1]

    def fit(self, structure: Structure, length: int, parent: Trial | None = None, error: float = 0) -> Trial:
        """`error` is about what to expect, where there is no parent to show it."""
        return self._fit(self._task(structure, length, parent, error), length)

    def challenge(self, structure: Structure, best: Trial) -> Trial | None:
        """A fit beside `best`, unless one rollout shows that it cannot gain more than chance would.

        That is Rao's score test. It needs a start so near the optimum that the problem is linear there.
        """
        task = self._task(structure, best.length, best)
        if best.score.is_noise and size_of(self.motion, structure) > best.model.structured.size:
            model = new_fit(task, self.session.settings).model
            score, size, own = task.shot(model).score, model.structured.size, best.shot_on(task.windows).score
            least = max(0, score.error**2 - task.left_to_gain(model) ** 2) ** 0.5
            if score.error < NEAR * own.error and not best.is_improved_by(least, size, task.windows):
                self.dismissed.append(Dismissed(structure, size, task.windows.longest, len(self)))
                return None
        return self._fit(task, best.length)
