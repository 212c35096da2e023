"""Learn a property of QM9's molecules from their SMILES."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from forge.registry import MESSAGE_HEADS
from forge_apps.molecules.base_app import PropertyApp
from forge_apps.molecules.qm9_properties import PROPERTIES
from forge_apps.molecules.recipes import LONG_ON_GPU, QM9_RECIPES
from forge_apps.molecules.settings import QM9Settings

if TYPE_CHECKING:
    from forge.training.extras import Extras
    from forge_apps.molecules.task import PropertyTask


def _is_summed(settings: QM9Settings) -> bool:
    return settings.pooling == "sum" if settings.pooling else PROPERTIES[settings.target].extensive


class QM9App(PropertyApp[QM9Settings]):
    settings_class = QM9Settings
    recipes = QM9_RECIPES
    packages = ("torch-geometric", "rdkit", "qm9pack")
    main_score = "mae"

    def recipe(self, name: str, asked: Mapping[str, Any]) -> Mapping[str, Any]:
        if name == "long":
            from forge.training.devices import pick_device

            if pick_device(str(asked.get("device", "auto"))).type == "cuda":
                return LONG_ON_GPU
        return self.recipes[name]

    def task(self, settings: QM9Settings, extras: Extras) -> PropertyTask:
        import numpy as np

        from forge_apps.molecules.qm9_data import load_qm9
        from forge_apps.molecules.task import PropertyTask

        head = extras.head_factory(MESSAGE_HEADS, settings.head)
        data = load_qm9(settings.target, settings.train_size)
        return PropertyTask(data, data.splits[0], np.array([_is_summed(settings)]), head, settings)

    def only_adds_data(self, parent: QM9Settings, branch: QM9Settings) -> bool:
        # The validation and test molecules are the same at every training size.
        return (parent.target, _is_summed(parent)) == (branch.target, _is_summed(branch))
