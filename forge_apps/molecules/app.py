"""Learn measured properties of your own molecules from their SMILES."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from forge.errors import InputError
from forge.registry import MESSAGE_HEADS
from forge_apps.molecules.base_app import PropertyApp
from forge_apps.molecules.recipes import FILE_RECIPES, recipe_for_rows
from forge_apps.molecules.settings import MoleculeSettings

if TYPE_CHECKING:
    from forge.tables import Table
    from forge.training.extras import Extras
    from forge_apps.molecules.task import PropertyTask

MOST_ROWS = 1_000_000


class MoleculesApp(PropertyApp[MoleculeSettings]):
    settings_class = MoleculeSettings
    recipes = FILE_RECIPES
    packages = ("torch-geometric", "rdkit")
    main_score = "rmse"

    def __init__(self) -> None:
        self._tables: dict[object, Table] = {}

    def _table(self, settings: MoleculeSettings) -> Table:
        """Both the recipe and the task need it."""
        from forge.tables import read_chunks
        from forge_apps.molecules.columns import holds_smiles

        if (key := (settings.data, settings.smiles)) not in self._tables:
            table = next(read_chunks(settings.data, MOST_ROWS + 1, [settings.smiles], holds_smiles))
            if len(table.rows) > MOST_ROWS:
                raise InputError(f"{settings.data} has more than {MOST_ROWS:,} rows, the limit. Train on a sample.")
            self._tables[key] = table
        return self._tables[key]

    def recipe(self, name: str, asked: Mapping[str, Any]) -> Mapping[str, Any]:
        return recipe_for_rows(name, len(self._table(MoleculeSettings.from_values(asked)).rows))

    def task(self, settings: MoleculeSettings, extras: Extras) -> PropertyTask:
        from forge_apps.molecules.pooling import choose_summed
        from forge_apps.molecules.reader import read_dataset
        from forge_apps.molecules.task import PropertyTask

        head = extras.head_factory(MESSAGE_HEADS, settings.head)
        data = read_dataset(self._table(settings), settings)
        return PropertyTask(data, data.splits[0], choose_summed(data, data.splits[0], settings.pooling), head, settings)
