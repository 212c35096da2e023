"""What the molecular apps share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

from forge.apps import App, Outcome
from forge_apps.molecules.settings import MoleculePredictSettings, NetworkSettings

if TYPE_CHECKING:
    from forge.runs.saved import SavedModel
    from forge.runs.session import Session
    from forge_apps.molecules.model import PropertyModel
    from forge_apps.molecules.task import PropertyTask

OwnSettings = TypeVar("OwnSettings", bound=NetworkSettings)


class PropertyApp(App[OwnSettings]):
    predict_settings_class = MoleculePredictSettings
    main_score: str

    def train(self, session: Session[OwnSettings], task: PropertyTask) -> Outcome:
        from forge_apps.molecules.report import conclude
        from forge_apps.molecules.study import run_study

        return conclude(session, run_study(session, task), self.main_score)

    def load(self, settings: OwnSettings, saved: SavedModel) -> PropertyModel:
        from forge_apps.molecules.model import PropertyModel

        return PropertyModel.load(settings, saved)

    def predict(self, model: PropertyModel, settings: MoleculePredictSettings) -> Sequence[str]:
        from forge_apps.molecules.predict import predict_file

        return predict_file(model, settings)
