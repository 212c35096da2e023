"""Learn a Hamiltonian from trajectories, and roll it out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from forge.apps import App, Outcome
from forge.errors import InputError
from forge.registry import HAMILTONIAN_HEADS
from forge_apps.hamiltonian.settings import AUTO, RECIPES, HamiltonianSettings, RolloutSettings

if TYPE_CHECKING:
    from forge.runs.saved import SavedModel
    from forge.runs.session import Session
    from forge.training.extras import Extras
    from forge_apps.hamiltonian.fitting.stepping import SteppingTask
    from forge_apps.hamiltonian.fitting.task import ShootingTask
    from forge_apps.hamiltonian.model import Dynamics


class HamiltonianApp(App[HamiltonianSettings]):
    settings_class = HamiltonianSettings
    predict_settings_class = RolloutSettings
    recipes = RECIPES
    packages = ("scipy", "ase")

    def recipe_for(self, head: str | None) -> str:
        # The default recipe only polishes a closed-form fit, which other heads need not have.
        return "default" if head in (None, AUTO) else "paper"

    def task(self, settings: HamiltonianSettings, extras: Extras) -> ShootingTask | SteppingTask:
        from forge_apps.hamiltonian.fitting.candidates import families
        from forge_apps.hamiltonian.fitting.fits import closed_form_task
        from forge_apps.hamiltonian.fitting.stepping import SteppingTask
        from forge_apps.hamiltonian.model import Design
        from forge_apps.hamiltonian.preparing.preparation import prepare_motion
        from forge_apps.hamiltonian.reading.reader import read_source

        head = extras.head_factory(HAMILTONIAN_HEADS, settings.head)
        if settings.system:
            from forge_apps.hamiltonian.reading.systems import simulate_source

            source = simulate_source(settings.system, settings.split_seed or 0, settings.noise)
        else:
            source = read_source(settings)
        motion = prepare_motion(source, settings, one_unit=settings.head != AUTO)
        if settings.head != AUTO:
            return SteppingTask(motion, Design(settings.head, head, settings))
        if (simplest := next(families(motion, settings.potential), None)) is None:
            names = ", ".join(motion.layout.chart.names)
            raise InputError(f"--potential {settings.potential} does not suit the coordinates {names}. Leave it out.")
        return closed_form_task(motion, Design(AUTO, head, settings, simplest), motion.period)

    def train(self, session: Session[HamiltonianSettings], task: ShootingTask | SteppingTask) -> Outcome:
        from forge_apps.hamiltonian.fitting.fits import train_baseline, train_main
        from forge_apps.hamiltonian.reporting.report import conclude

        result = train_main(session, task)
        return conclude(session, result, train_baseline(session, result.motion) if session.settings.compare else None)

    def load(self, settings: HamiltonianSettings, saved: SavedModel) -> Dynamics:
        from forge.heads.hamiltonian.structured.design import Structure
        from forge_apps.hamiltonian.layout import Layout, frozen
        from forge_apps.hamiltonian.model import Design

        name, structure = saved.description["head"], saved.description["structure"]
        head = saved.head_factory(HAMILTONIAN_HEADS, name)
        design = Design(name, head, settings, structure and Structure(**frozen(structure)))
        return saved.fill(design.build(Layout.from_json(saved.description["layout"])))

    def predict(self, model: Dynamics, settings: RolloutSettings) -> Sequence[str]:
        from forge_apps.hamiltonian.rollout import predict_file

        return predict_file(model, settings)
