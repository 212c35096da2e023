"""Train many models of one table over seeds and decay schedules, as in Dixon's experiment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from forge.apps import App, Outcome
from forge.errors import InputError
from forge_apps.group.app import GroupApp
from forge_apps.group.population.settings import PopulationAnalyzeSettings, PopulationSettings
from forge_apps.group.recipes import quickest_precision
from forge_apps.group.settings import GroupPredictSettings

if TYPE_CHECKING:
    from forge.analysis.section import Section
    from forge.analysis.sources import Source
    from forge.runs.saved import SavedModel
    from forge.runs.session import Session
    from forge.training.extras import Extras
    from forge_apps.group.population.model import Population
    from forge_apps.group.population.task import PopulationTask

# Dixon names only AdamW, so its betas are torch's defaults.
_PAPER: dict[str, Any] = {
    **{"group": "Z47", "head": "dixon", "dim": 32, "rank": 4, "batch_size": 2**18, "beta2": 0.999, "lr": 0.01},
    **{"seeds": 10, "max_steps": 6000, "eval_every": 250},
    "lrs": "0.005,0.01,0.02",
    "weight_decays": "0.3,0.5,1,1.5,2,3",
    "cycles": "0.3-2.5/1500,0.3-2.5/3000,0.3-2.5/6000,0.5-2.0/3000",
}
_QUICK: dict[str, Any] = {
    **{"seeds": 6, "max_steps": 2000, "eval_every": 125},
    **{"lrs": "0.01,0.02", "weight_decays": "1,1.5,2,3", "cycles": "0.5-2.5/1000,0.5-2.5/2000"},
}


class PopulationApp(App[PopulationSettings]):
    settings_class = PopulationSettings
    predict_settings_class = GroupPredictSettings
    analyze_settings_class = PopulationAnalyzeSettings
    recipes = {"default": _PAPER, "paper": _PAPER, "quick": _PAPER | _QUICK}

    def recipe(self, name: str, asked: Mapping[str, Any]) -> Mapping[str, Any]:
        if "weight_decay_peak" in asked:
            raise InputError("A population's cyclic decays are set with --cycles, such as --cycles 0.3-2.5/1500.")
        values = dict(self.recipes[name])
        if name != "paper":
            values |= quickest_precision(str(asked.get("device", "auto")))
        if asked.keys() & {"table", "operation"}:
            del values["group"]
        # One rate or one decay, if asked for, takes the place of the recipe's list.
        if "lr" in asked:
            values["lrs"] = [asked["lr"]]
        if "weight_decay" in asked:
            values |= {"weight_decays": [asked["weight_decay"]], "cycles": ()}
        return values

    def task(self, settings: PopulationSettings, extras: Extras) -> PopulationTask:
        from forge_apps.group.population.task import PopulationTask

        return PopulationTask(settings, extras)

    def train(self, session: Session[PopulationSettings], task: PopulationTask) -> Outcome:
        from forge_apps.group.population.model import Population
        from forge_apps.group.population.report import conclude

        fits = session.fit_population("population", task, session.settings.members())
        return conclude(session, Population.of(task.describe(), dict(enumerate(fit.model for fit in fits))), fits)

    def load(self, settings: PopulationSettings, saved: SavedModel) -> Population:
        from forge_apps.group.population.model import Population

        return Population.load(saved, settings.head)

    def predict(self, model: Any, settings: GroupPredictSettings) -> Sequence[str]:
        return GroupApp().predict(model, settings)

    def analyze(self, sources: Sequence[Source], settings: PopulationAnalyzeSettings) -> Sequence[Section]:
        from forge_apps.group.population.opening import open_members
        from forge_apps.group.population.sections import population_sections

        return population_sections(open_members(sources, settings.step), settings)
