"""Finding the structure: start simple, and keep an addition only if rollouts on the rows set aside improve."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch

from forge.heads.hamiltonian.structured.design import Kinematics, Structure
from forge.heads.hamiltonian.structured.friction import SPEED_POWERS
from forge.heads.hamiltonian.structured.head import StructuredHead
from forge.runs.session import Session
from forge_apps.hamiltonian.candidates import describe, inertias, larger, perturbed
from forge_apps.hamiltonian.model import Design, Dynamics
from forge_apps.hamiltonian.motion import Motion
from forge_apps.hamiltonian.screening import Screened, screen, shortlist
from forge_apps.hamiltonian.settings import HamiltonianSettings
from forge_apps.hamiltonian.shooting import Score, Shot, shoot
from forge_apps.hamiltonian.task import EXACT, ShootingTask
from forge_apps.hamiltonian.uncertainty import drives, insignificant, negative_friction, without
from forge_apps.hamiltonian.windows import Windows, cut_windows

TRIAL_STEPS = 6
MOST_TRIALS, MOST_WORK, LARGE = 48, 6e7, 40
# An addition must remove this share of the error that is not noise, and this many squares of the noise.
SHARE, CHI_SQUARE = 0.25, 6.0
# No measurement is this fine, and a simulation has errors of its own, so a far larger share is asked for.
FINE, FINE_SHARE, FINE_FRICTION_SHARE = 3e-5, 0.75, 0.99
GOOD_ENOUGH_TO_BUILD_ON, LOST, HOPELESS = 0.02, 0.1, 0.5
LENGTHENING, LONGEST_IN_PERIODS = 4, 40
QUIET = 1e-4


def better(new: Score, old: Score, fine_share: float = FINE_SHARE) -> bool:
    share = fine_share if old.error < FINE else SHARE
    return old.error**2 - new.error**2 > max(share * old.excess, CHI_SQUARE * new.white**2 / new.count, EXACT**2)


def _bare(structure: Structure) -> Structure:
    return replace(structure, friction=(), dropped=())


def row_budget(motion: Motion, size: int, work: float, most: int, misfit: float = 0) -> int:
    """The rows that a fit of `size` weights can afford. Few will do where noise is not what limits it."""
    if motion.noise.max() < max(QUIET, misfit / 3):
        most = min(most, max(most // 4, 32 * size))
    return int(np.clip(work / (motion.dim * (2 * motion.dim + size)), 4 * size / motion.dim + 256, most))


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
        return self.task.shot(self.model)

    @property
    def own(self) -> Score:
        """On the rows that it was fitted to."""
        return self.shot.score


@dataclass
class Search:
    session: Session[HamiltonianSettings]
    motion: Motion
    design: Design
    name: str
    trials: list[Trial] = field(default_factory=list)
    screened: list[list[Screened]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._cache: dict[tuple[int, int, int], Windows] = {}
        self._kinematics: dict[int, Kinematics] = {}
        self._misfit = self._work = 0.0
        self._rivals: list[Structure] = []
        self._rejected: dict[tuple[Structure, int], float] = {}

    def run(self) -> Trial:
        self.screened = screen(self.motion, self.session.settings.potential)
        candidates = shortlist(self.screened)
        first, *self._rivals = (one.structure for one in candidates)
        self._misfit = candidates[0].misfit / 30
        best = self._keep(self._fit(first, self.motion.period))
        if min(best.score.excess**0.5, candidates[-1].misfit) > HOPELESS:
            return best
        best = self._improve(best)
        longest = min(np.diff(self.motion.parts[0].edges).max(), LONGEST_IN_PERIODS * self.motion.period)
        while best.length * 1.5 < longest and best.score.error > 10 * EXACT and not self.session.settings.single_fit:
            # Longer rollouts pin frequencies and weak friction down, until the model's errors or chaos take over.
            longer = self._fit(best.structure, best.length * LENGTHENING, best)
            if longer.own.excess > LOST**2:
                break
            if (
                longer.score.excess > 2 * best.score.excess
                and longer.score.error > FINE * longer.length / self.motion.period
            ):
                longer = self._improve(longer, briefly=True)
            if better(self._judge(best.model, longer.length), longer.score):
                for trial in self.trials:
                    trial.kept &= trial.length < longer.length
                break
            best = self._keep(longer)
        return self._simplify(best)

    def _windows(self, part: int, length: int, budget: int) -> Windows:
        if (key := (part, length, budget)) not in self._cache:
            self._cache[key] = cut_windows(self.motion, self.motion.parts[part], length, budget)
        return self._cache[key]

    def _judge(self, model: Dynamics, length: int) -> Score:
        return shoot(model, self.motion, self._windows(1, length, row_budget(self.motion, 40, 2e6, 4096))).score

    def _start(self, structure: Structure, size: int, parent: Trial | None) -> Kinematics:
        """Accelerations for the closed form. A good parent's are free of noise, and its child starts as its equal."""
        count = 2 ** int(np.log2(row_budget(self.motion, size, 2e6, 4096)) + 0.5)
        if count not in self._kinematics:
            self._kinematics[count] = self.motion.kinematics(self.motion.parts[0], count)[0]
        data = self._kinematics[count]
        if parent is None:
            return data
        first_length = parent.length == self.motion.period
        if first_length and parent.score.excess > GOOD_ENOUGH_TO_BUILD_ON**2:
            return data
        # The first generic potential must choose its form from the data, and not from a polynomial.
        if self.session.settings.single_fit or (structure.smooth and not parent.structure.smooth and first_length):
            return data
        head, (q, v) = parent.model.structured, (part.to(parent.model.gain.device) for part in data[:2])
        with torch.no_grad():
            p = head.inertia.momentum(q, v)
            a, p, push = head.acceleration(q, v).cpu(), p.cpu(), head.rates(q, p)[1].cpu()
        return Kinematics(data.q, data.v, a, torch.ones_like(data.trust), *(() if data.p is None else (p, push)))

    def _fit(self, structure: Structure, length: int, parent: Trial | None = None) -> Trial:
        settings, size = (
            self.session.settings,
            StructuredHead(self.motion.dim, structure, self.motion.layout.frame).size,
        )
        budget = 2 ** int(
            np.log2(row_budget(self.motion, size, 4e6, 8192, parent.score.excess**0.5 if parent else self._misfit))
            + 0.5
        )
        same = parent is not None and parent.structure == structure
        start = parent.model.state_dict() if parent and same else self._start(structure, size, parent)
        task = ShootingTask(
            self.motion, replace(self.design, structure=structure), start, self._windows(0, length, budget)
        )
        steps = {"steps": 0} if settings.single_fit else {"max_steps": min(TRIAL_STEPS, settings.max_steps)}
        fit = self.session.fit(f"{self.name}-{len(self.trials) + 1}", task, replace(settings, **steps))
        # Counted, and not timed, so that a run makes the same choices on any machine and after resuming.
        self._work += (fit.steps + 2) * task.windows.count.sum() * self.motion.dim * (2 * self.motion.dim + size)
        model = fit.model
        self.trials.append(Trial(structure, length, task, model, self._judge(model, length)))
        return self.trials[-1]

    def _keep(self, trial: Trial) -> Trial:
        trial.kept = True
        return trial

    def _try(self, structure: Structure, best: Trial) -> Trial | None:
        """The fit, if it beats `best`. What failed before is tried again only once a larger error has gone."""
        adds_friction = structure.friction != best.structure.friction
        addition = Structure(friction=structure.friction) if adds_friction else _bare(structure)
        key, share = (addition, best.length), FINE_FRICTION_SHARE if adds_friction else FINE_SHARE
        if best.score.error <= EXACT or len(self.trials) >= MOST_TRIALS or self._work > MOST_WORK:
            return None
        if best.score.excess >= self._rejected.get(key, np.inf) / 2:
            return None
        trial = self._fit(structure, best.length, best)
        while better(trial.score, best.score, share):
            if not drives(trial.model, trial.shot):
                return trial
            if not (wrong := negative_friction(trial.model, trial.shot)):
                break
            if adds_friction and {*without(trial.model, wrong).friction} <= {*best.structure.friction}:
                break
            trial = self._fit(without(trial.model, wrong), best.length, best)
        self._rejected[key] = best.score.excess
        return None

    def _frictions(self, structure: Structure) -> list[Structure]:
        """Each further kind, and then all of them, as kinds can make up for each other."""
        kinds = [kind for kind in SPEED_POWERS if kind in self.session.settings.friction]
        mixes = [tuple(one for one in kinds if one in (*structure.friction, kind)) for kind in kinds]
        mixes += [tuple(kinds)] * bool(structure.friction)
        return [
            replace(structure, friction=mix, dropped=()) for mix in dict.fromkeys(mixes) if mix != structure.friction
        ]

    def _additions(self, best: Trial, growing: bool, briefly: bool) -> list[list[Structure]]:
        """Groups of alternatives, in the order to try them. A potential that is `growing` goes on before all else."""
        structure = best.structure
        grown = larger(self.motion, structure)[:2]
        if structure.radial and not structure.soft and not structure.curve:
            grown += [replace(one, soft=True) for one in grown[1:]]
        self._rivals = [rival for rival in self._rivals if rival != _bare(structure) and not briefly]
        others = [replace(rival, friction=structure.friction) for rival in self._rivals]
        others += [*grown, *perturbed(self.motion, structure)[: 1 if best.score.error < FINE else None]]
        # Masses cannot account for what little is left beside a large potential, and are costly to try there.
        if best.model.structured.size < LARGE or best.score.excess > QUIET:
            others += inertias(self.motion, structure)[: 3 if structure.inertia == "fixed" else 2]
        groups = [[one] for one in others[: 1 if briefly else None]]
        groups.insert(int(growing), self._frictions(structure))
        return groups

    def _improve(self, best: Trial, briefly: bool = False) -> Trial:
        growing = False
        while True:
            for group in self._additions(best, growing, briefly):
                if found := [trial for one in group if (trial := self._try(one, best))]:
                    # Of rival mixes of friction, the one of fewest kinds that no other beats.
                    found = [one for one in found if not any(better(other.score, one.score) for other in found)]
                    chosen = min(found, key=lambda one: (len(one.structure.friction), one.score.error))
                    best, growing = self._keep(chosen), chosen.structure.friction == best.structure.friction
                    break
            else:
                return best

    def _simplify(self, best: Trial) -> Trial:
        """Drop negative friction, and the terms that could be zero, unless rollouts suffer.

        The law reads better, and noise has fewer weights to move.
        """
        for find in (negative_friction, insignificant):
            if labels := find(best.model, best.shot):
                simpler = self._fit(without(best.model, labels), best.length, best)
                if not better(best.score, simpler.score) and not drives(simpler.model, simpler.shot):
                    best = self._keep(simpler)
        return best

    def words(self, structure: Structure) -> str:
        return describe(structure, self.motion.layout.chart.names)
