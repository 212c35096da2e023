"""Learn a Hamiltonian from trajectories, and roll it out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from forge.apps import App, Outcome
from forge.registry import HAMILTONIAN_HEADS
from forge_apps.hamiltonian.settings import AUTO, CANDIDATES, RECIPES, HamiltonianSettings, RolloutSettings

if TYPE_CHECKING:
    from forge.runs.saved import SavedModel
    from forge.runs.session import Session
    from forge.training.extras import Extras
    from forge_apps.hamiltonian.model import Dynamics
    from forge_apps.hamiltonian.task import MotionTask


class HamiltonianApp(App[HamiltonianSettings]):
    settings_class = HamiltonianSettings
    predict_settings_class = RolloutSettings
    recipes = RECIPES
    packages = ("scipy",)

    def recipe_for(self, head: str | None) -> str:
        # The default recipe only polishes a closed-form fit, which other heads need not have.
        return "default" if head in (None, AUTO, *CANDIDATES) else "paper"

    def task(self, settings: HamiltonianSettings, extras: Extras) -> MotionTask:
        from forge_apps.hamiltonian.task import Design, MotionTask

        name = CANDIDATES[-1] if settings.head == AUTO else settings.head
        design = Design.of(name, extras.head_factory(HAMILTONIAN_HEADS, name), settings)
        seed = settings.split_seed or 0
        if settings.system:
            from forge_apps.hamiltonian.systems import kepler

            motion = kepler(seed)
        else:
            from forge_apps.hamiltonian.reader import read_motion

            motion = read_motion(settings)
        # A falling rate does its best work at the end, so a plateau is no reason to stop under one.
        return MotionTask(motion, design, seed, stops_early=settings.schedule == "constant")

    def train(self, session: Session[HamiltonianSettings], task: MotionTask) -> Outcome:
        from forge_apps.hamiltonian.fits import train_baseline, train_main
        from forge_apps.hamiltonian.report import conclude

        fit, head = train_main(session, task)
        return conclude(session, task, fit, head, train_baseline(session, task) if session.settings.compare else None)

    def load(self, settings: HamiltonianSettings, saved: SavedModel) -> Dynamics:
        from forge_apps.hamiltonian.task import Design

        name = saved.description["head"]
        design = Design.of(name, saved.head_factory(HAMILTONIAN_HEADS, name), settings)
        return saved.fill(design.build(saved.description["columns"]))

    def predict(self, model: Dynamics, settings: RolloutSettings) -> Sequence[str]:
        from forge_apps.hamiltonian.rollout import predict_file

        return predict_file(model, settings)

    def only_adds_data(self, parent: HamiltonianSettings, branch: HamiltonianSettings) -> bool:
        # The same simulation, whose last bits, and so its hash, may differ on another machine.
        return parent.system is not None and (parent.system, parent.split_seed) == (branch.system, branch.split_seed)
