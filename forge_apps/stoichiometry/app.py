"""Find a reaction network's conservation laws, and snap predictions to them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

from forge.apps import Outcome
from forge.registry import STOICHIOMETRY_HEADS
from forge.untrained import Solution, SolvingApp
from forge_apps.stoichiometry.laws import Laws, conservation_laws
from forge_apps.stoichiometry.settings import RECIPES, StoichiometryPredictSettings, StoichiometrySettings
from forge_apps.stoichiometry.toy import TOY_EQUATIONS

if TYPE_CHECKING:
    from forge.runs.folder import Run
    from forge.runs.saved import SavedModel
    from forge.runs.session import Session
    from forge.training.extras import Extras
    from forge_apps.stoichiometry.model import NetworkModel
    from forge_apps.stoichiometry.network import Network
    from forge_apps.stoichiometry.task import ReactionTask


def _network_and_laws(settings: StoichiometrySettings) -> tuple[Network, Laws]:
    from forge_apps.stoichiometry.readers import network_from_equations, read_network

    if settings.data:
        network = read_network(settings.data, settings.species_in, settings.phase)
    else:
        network = network_from_equations(TOY_EQUATIONS)
    network = network.without(settings.exclude)
    return network, conservation_laws(network, settings.time_limit)


def _builder(head: Callable[..., Any], species: int, settings: StoichiometrySettings) -> Callable[[], Any]:
    # A head without dimensions to spare leaves some sums unchanged for want of room, and they pass for laws.
    return partial(head, species, max(settings.dim, 2 * species), settings.rank)


class StoichiometryApp(SolvingApp):
    settings_class = StoichiometrySettings
    predict_settings_class = StoichiometryPredictSettings
    recipes = RECIPES
    packages = ("cantera", "highspy", "pulp")

    def recipe_for(self, head: str | None) -> str:
        return "paper" if head == "paper" else "default"

    def needs_training(self, settings: StoichiometrySettings) -> bool:
        return settings.learn or settings.data is None

    def solve(self, settings: StoichiometrySettings, run: Run) -> Solution:
        from forge_apps.stoichiometry.law_report import report_laws

        return report_laws(run.path, *_network_and_laws(settings))

    def load_solved(self, description: Mapping[str, Any]) -> NetworkModel:
        from forge_apps.stoichiometry.model import NetworkModel

        return NetworkModel(Laws.from_description(description))

    def task(self, settings: StoichiometrySettings, extras: Extras) -> ReactionTask:
        from forge_apps.stoichiometry.task import ReactionTask

        head = extras.head_factory(STOICHIOMETRY_HEADS, settings.head)
        network, laws = _network_and_laws(settings)
        return ReactionTask(network, laws, settings, _builder(head, len(laws.species), settings))

    def train(self, session: Session[StoichiometrySettings], task: ReactionTask) -> Outcome:
        from forge_apps.stoichiometry.learning_report import conclude

        fit, mlp = session.fit("main", task), None
        if session.settings.compare:
            rival = copy(task)
            rival.build = _builder(STOICHIOMETRY_HEADS.load("mlp"), len(task.laws.species), session.settings)
            mlp = session.fit_baseline("mlp", rival)
        return conclude(session, task, fit, mlp)

    def load(self, settings: StoichiometrySettings, saved: SavedModel) -> NetworkModel:
        from forge_apps.stoichiometry.model import NetworkModel

        laws = Laws.from_description(saved.description)
        build = _builder(saved.head_factory(STOICHIOMETRY_HEADS, settings.head), len(laws.species), settings)
        return NetworkModel(laws, saved.fill(build()))

    def predict(self, model: NetworkModel, settings: StoichiometryPredictSettings) -> Sequence[str]:
        from forge_apps.stoichiometry.predict import predict_file

        return predict_file(model, settings)
