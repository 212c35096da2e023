"""Fitting one candidate structure by rollouts, and scoring it on the rows set aside."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import torch

from forge.heads.hamiltonian.structured.design import Kinematics, Structure
from forge.runs.session import Session
from forge_apps.hamiltonian.fitting.candidates import size_of
from forge_apps.hamiltonian.fitting.shooting import Score, Shot, shoot
from forge_apps.hamiltonian.fitting.task import ShootingTask
from forge_apps.hamiltonian.fitting.windows import cut_windows
from forge_apps.hamiltonian.model import Design, Dynamics
from forge_apps.hamiltonian.preparing.motion import Motion
from forge_apps.hamiltonian.settings import HamiltonianSettings

STEPS = 6
MOST_TRIALS, MOST_WORK = 48, 6e7
GOOD_ENOUGH_TO_BUILD_ON = 0.02
QUIET = 1e-4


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

    @property
    def shot(self) -> Shot:
        """On the rows that it was fitted to."""
        return self.task.shot(self.model)


class Trials(list[Trial]):
    """Each is a fit of the run, called `name` and a number."""

    def __init__(self, session: Session[HamiltonianSettings], motion: Motion, design: Design, name: str) -> None:
        super().__init__()
        self.session, self.motion, self.design, self.name, self.work = session, motion, design, name, 0.0
        self._fitted, self._aside = (cache(partial(cut_windows, motion, part)) for part in motion.parts)
        self._kinematics = cache(partial(motion.kinematics, motion.parts[0]))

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
        is_first_generic = structure.smooth and not parent.structure.smooth
        is_poor = parent.score.excess > GOOD_ENOUGH_TO_BUILD_ON**2
        if parent.length == self.motion.period and (is_first_generic or is_poor):
            return data
        head, (q, v) = parent.model.structured, (part.to(parent.model.gain.device) for part in data[:2])
        with torch.no_grad():
            p = head.inertia.momentum(q, v)
            a, p, push = head.acceleration(q, v).cpu(), p.cpu(), head.rates(q, p)[1].cpu()
        return Kinematics(data.q, data.v, a, torch.ones_like(data.trust), *(() if data.p is None else (p, push)))

    def fit(self, structure: Structure, length: int, parent: Trial | None = None, error: float = 0) -> Trial:
        """`error` is about what to expect, where there is no parent to show it."""
        motion, settings, size = self.motion, self.session.settings, size_of(self.motion, structure)
        windows = self._fitted(
            length, row_budget(motion, size, 4e6, 8192, parent.score.excess**0.5 if parent else error)
        )
        same = parent is not None and parent.structure == structure
        start = parent.model.state_dict() if parent and same else self._accelerations(structure, size, parent)
        design = replace(self.design, structure=structure)
        task = ShootingTask(motion, design, start, windows, is_scratch=settings.snapshot_every is None)
        brief = replace(settings, max_steps=min(STEPS, settings.max_steps), steps=0 if settings.single_fit else None)
        fit = self.session.fit(f"{self.name}-{len(self) + 1}", task, brief)
        self.work += (fit.steps + 2) * windows.count.sum() * motion.dim * (2 * motion.dim + size)
        self.append(Trial(structure, length, task, fit.model, self.judge(fit.model, length)))
        return self[-1]
