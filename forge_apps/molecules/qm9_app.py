"""Learn a property of QM9's molecules from their SMILES."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

from forge.apps import App, Outcome
from forge.registry import MESSAGE_HEADS
from forge_apps.molecules.qm9_targets import TARGETS
from forge_apps.molecules.settings import RECIPES, MoleculePredictSettings, Pooling, QM9Settings

if TYPE_CHECKING:
    from forge.runs.saved import SavedModel
    from forge.runs.session import Session
    from forge.training.extras import Extras
    from forge_apps.molecules.model import PropertyModel
    from forge_apps.molecules.network import MoleculeNetwork
    from forge_apps.molecules.task import PropertyTask


def _pooling(settings: QM9Settings) -> Pooling:
    return settings.pooling or ("sum" if TARGETS[settings.target].extensive else "mean")


def _builder(head: Callable[..., Any], settings: QM9Settings) -> Callable[[], MoleculeNetwork]:
    from forge_apps.molecules.network import MoleculeNetwork

    return partial(MoleculeNetwork, head, settings.dim, settings.rank, settings.layers, _pooling(settings))


class QM9App(App[QM9Settings]):
    settings_class = QM9Settings
    predict_settings_class = MoleculePredictSettings
    recipes = RECIPES
    packages = ("torch-geometric", "rdkit", "qm9pack")

    def task(self, settings: QM9Settings, extras: Extras) -> PropertyTask:
        from forge_apps.molecules.qm9_data import load_qm9
        from forge_apps.molecules.task import PropertyTask

        build = _builder(extras.head_factory(MESSAGE_HEADS, settings.head), settings)
        return PropertyTask(load_qm9(settings.target, settings.train_size), build, _pooling(settings))

    def train(self, session: Session[QM9Settings], task: PropertyTask) -> Outcome:
        from forge_apps.molecules.report import conclude

        settings = session.settings
        if session.origin:
            # A branch predicts with its parent's references, whatever molecules it adds.
            inherited = session.origin["weights"]
            task.set_references(inherited["references"].numpy(), float(inherited["scale"]))
        fit, baseline = session.fit("main", task), None
        if settings.compare:
            rival = copy(task)
            rival.build = _builder(MESSAGE_HEADS.load("mlp"), settings)
            baseline = session.fit_baseline("mlp", rival)
        return conclude(session, task, fit, baseline, settings.target, TARGETS[settings.target])

    def load(self, settings: QM9Settings, saved: SavedModel) -> PropertyModel:
        from forge_apps.molecules.model import PropertyModel

        network = _builder(saved.head_factory(MESSAGE_HEADS, settings.head), settings)()
        return PropertyModel(saved.fill(network), settings.target)

    def predict(self, model: PropertyModel, settings: MoleculePredictSettings) -> Sequence[str]:
        from forge_apps.molecules.model import predict_file

        return predict_file(model, settings)

    def only_adds_data(self, parent: QM9Settings, branch: QM9Settings) -> bool:
        # The validation and test molecules are the same at every training size.
        return (parent.target, _pooling(parent)) == (branch.target, _pooling(branch))
