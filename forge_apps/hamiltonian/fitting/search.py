"""Finding the structure: start simple, and keep an addition only if rollouts on the rows set aside improve."""

from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np

from forge.errors import DamagedFileError
from forge.heads.hamiltonian.structured.design import Structure
from forge.runs.store import digest, load_tree, save_tree
from forge_apps.hamiltonian.fitting.candidates import frictions, inertias, larger, perturbed, size_of
from forge_apps.hamiltonian.fitting.screening import Screened, screen, shortlist, smaller
from forge_apps.hamiltonian.fitting.shooting import Score
from forge_apps.hamiltonian.fitting.task import EXACT
from forge_apps.hamiltonian.fitting.trials import Trial, Trials
from forge_apps.hamiltonian.fitting.uncertainty import drives, insignificant, negative_friction, without
from forge_apps.hamiltonian.layout import frozen

# An addition must remove this share of the error that is not noise, and this many squares of the noise.
SHARE, CHI_SQUARE = 0.25, 6.0
# No measurement is this fine, and a simulation has errors of its own, so there far larger shares are asked for.
FINE, FINE_SHARE, FINE_FRICTION_SHARE = 3e-5, 0.75, 0.99
# Errors in the head's units.
NEARLY_EXACT, SMALL, LOST, HOPELESS = 5e-7, 0.01, 0.1, 0.5
LENGTHENING, LONGEST_IN_PERIODS = 4, 40
MANY_WEIGHTS = 40


def better(new: Score, old: Score, fine_share: float = FINE_SHARE) -> bool:
    share = fine_share if old.error < FINE else SHARE
    return old.error**2 - new.error**2 > max(share * old.excess, CHI_SQUARE * new.white**2 / new.values, EXACT**2)


def _fits_better(large: Trial, small: Trial) -> bool:
    windows = large.task.windows
    return small.is_improved_by(large.shot.score.error, large.model.structured.size, windows)


def _bare(structure: Structure) -> Structure:
    return replace(structure, friction=(), dropped=())


def _keep(trial: Trial) -> Trial:
    trial.kept = True
    return trial


def _screened(trials: Trials) -> list[list[Screened]]:
    """Kept beside the checkpoints, so that a resumed run does not screen again."""
    session, potential = trials.session, trials.session.settings.potential
    path = session.run.checkpoints / f"{trials.name}-screened.safetensors"
    identity = digest({"outliers": trials.motion.wrong}, f"{session.data_hash} {potential}")
    with suppress(FileNotFoundError, DamagedFileError):
        if (stored := load_tree(path))["identity"] == identity:
            return [
                [Screened(**one | {"structure": Structure(**frozen(one["structure"]))}) for one in ladder]
                for ladder in stored["ladders"]
            ]
    ladders = screen(trials.motion, potential)
    save_tree(path, {"identity": identity, "ladders": [[*map(asdict, ladder)] for ladder in ladders]})
    return ladders


class Search:
    def __init__(self, trials: Trials) -> None:
        self.trials, self.motion, self.settings = trials, trials.motion, trials.session.settings
        self.screened = _screened(trials)
        self._rivals: list[Structure] = []
        self._rejected: dict[tuple[Structure, int], float] = {}

    def run(self) -> Trial:
        first, *rivals = shortlist(self.screened)
        # Positions follow far more closely than accelerations do.
        best = _keep(self.trials.fit(first.structure, self.motion.period, error=first.misfit / 30))
        if min(best.score.excess**0.5, *(one.misfit for one in (first, *rivals))) > HOPELESS:
            return best
        if self.settings.single_fit:
            return self._improve(best, 0)
        self._rivals = [one.structure for one in rivals]
        return self._simplify(self._swap_friction(self._lengthen(self._shrink(self._improve(best)))))

    def _shrink(self, best: Trial) -> Trial:
        """A flexible form can reach the noise before a shorter one has had its turn.

        The form that gives way is the one rival that is left, in case longer rollouts need it after all.
        """
        self._rivals = []
        if not best.score.is_noise:
            return best
        tried = {trial.structure for trial in self.trials}
        for one in smaller(self.screened, size_of(self.motion, _bare(best.structure))):
            if (structure := replace(one.structure, friction=best.structure.friction)) not in tried:
                trial = self.trials.fit(structure, best.length, best)
                suffers = better(best.score, trial.score) or _fits_better(best, trial)
                if not suffers and not drives(trial.model, trial.shot):
                    self._rivals = [_bare(best.structure)]
                    return _keep(trial)
        return best

    def _lengthen(self, best: Trial) -> Trial:
        """Longer rollouts pin frequencies and weak friction down, until the model's errors or chaos take over."""
        period = self.motion.period
        longest = min(np.diff(self.motion.parts[0].edges).max(), LONGEST_IN_PERIODS * period)
        while best.length * 1.5 < longest and best.score.error > NEARLY_EXACT:
            longer = self.trials.fit(best.structure, best.length * LENGTHENING, best)
            if longer.shot.score.excess > LOST**2:
                break
            if longer.score.excess > 2 * best.score.excess and longer.score.error > FINE * longer.length / period:
                longer = self._improve(longer, 1)
            if better(self.trials.judge(best.model, longer.length), longer.score):
                for trial in self.trials:
                    trial.kept &= trial.length < longer.length
                break
            best = _keep(longer)
        return best

    def _swap_friction(self, best: Trial) -> Trial:
        """One kind was chosen on short rollouts, where any kind makes a swing shrink. Long ones tell them apart."""
        if len(chosen := best.structure.friction) == 1 and best.length > self.motion.period:
            for other in frictions(_bare(best.structure), {*self.settings.friction} - {*chosen}):
                if trial := self._try(other, best):
                    best = _keep(trial)
        return best

    def _beats(self, trial: Trial, best: Trial, fine_share: float) -> bool:
        wins = better(trial.score, best.score, fine_share)
        # Many weights make the score on the rows set aside so uncertain that it can win by luck.
        if trial.model.structured.size > best.model.structured.size:
            return wins and _fits_better(trial, best)
        # With no more weights to overfit with, the fitted rows are evidence too, and there are more of them.
        rival = best.shot_on(trial.task.windows).score
        return wins or better(trial.shot.score.pooled(trial.score), rival.pooled(best.score))

    def _try(self, structure: Structure, best: Trial) -> Trial | None:
        """The fit, if it beats `best`. What failed before is tried again only once a larger error has gone."""
        adds_friction = structure.friction != best.structure.friction
        key = Structure(friction=structure.friction) if adds_friction else _bare(structure), best.length
        if (
            best.score.error <= EXACT
            or self.trials.exhausted
            or best.score.excess >= self._rejected.get(key, np.inf) / 2
        ):
            return None
        trial = self.trials.challenge(structure, best)
        while trial and self._beats(trial, best, FINE_FRICTION_SHARE if adds_friction else FINE_SHARE):
            if not drives(trial.model, trial.shot):
                return trial
            reduced = without(trial.model, negative_friction(trial.model, trial.shot))
            if reduced == trial.structure or (adds_friction and {*reduced.friction} <= {*best.structure.friction}):
                break
            trial = self.trials.fit(reduced, best.length, best)
        self._rejected[key] = best.score.excess
        return None

    def _additions(self, best: Trial) -> list[Structure]:
        """All but friction, in the order to try them."""
        motion, structure = self.motion, best.structure
        self._rivals = [rival for rival in self._rivals if rival != _bare(structure)]
        grown = larger(motion, structure)[:2]
        if structure.radial and not (structure.soft or structure.curve or structure.coupling):
            grown += [replace(one, soft=True) for one in grown[1:]]
        found = [*(replace(rival, friction=structure.friction) for rival in self._rivals), *grown]
        found += perturbed(motion, structure)[: 1 if best.score.error < FINE else None]
        # Masses cannot account for what little is left beside a large potential, and are costly to try there.
        if best.model.structured.size < MANY_WEIGHTS or best.score.excess > SMALL**2 or structure.bodies:
            found += inertias(motion, structure)[: 3 if structure.inertia == "fixed" else 2]
        return found

    def _improve(self, best: Trial, most: int | None = None) -> Trial:
        """Try friction and up to `most` other additions, again and again. A growing potential goes before friction."""
        growing = False
        while True:
            groups = [[one] for one in self._additions(best)[:most]]
            groups.insert(int(growing), frictions(best.structure, self.settings.friction))
            for group in groups:
                if found := [trial for one in group if (trial := self._try(one, best))]:
                    # Of rival mixes of friction, the one of fewest kinds that no other beats.
                    found = [one for one in found if not any(better(other.score, one.score) for other in found)]
                    chosen = min(found, key=lambda one: (len(one.structure.friction), one.score.error))
                    best, growing = _keep(chosen), chosen.structure.friction == best.structure.friction
                    break
            else:
                return best

    def _simplify(self, best: Trial) -> Trial:
        """Drop negative friction, and the terms that could be zero, unless rollouts suffer.

        The law reads better, and noise has fewer weights to move.
        """
        for find in (negative_friction, insignificant):
            if labels := find(best.model, best.shot):
                simpler = self.trials.fit(without(best.model, labels), best.length, best)
                if not better(best.score, simpler.score) and not drives(simpler.model, simpler.shot):
                    best = _keep(simpler)
        # A coordinate was tried as an angle, and no term is left that needs it to be one.
        if idle := {*best.structure.periodic} - {*self.motion.periodic} - best.model.structured.angles_in_use():
            periodic = tuple(index for index in best.structure.periodic if index not in idle)
            plain = replace(best.structure, periodic=periodic, linked=False, dropped=())
            if not better(best.score, (trial := self.trials.fit(plain, best.length, best)).score):
                return self._simplify(_keep(trial))
        return best
