"""Learn a group's multiplication table from some of its cells."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from forge.apps import App, Outcome
from forge.errors import InputError, suggest
from forge.registry import TABLE_HEADS
from forge_apps.group.recipes import BASELINES, RECIPES, baseline_recipe, default_for
from forge_apps.group.settings import GroupAnalyzeSettings, GroupPredictSettings, GroupSettings

if TYPE_CHECKING:
    from forge.analysis.section import Section
    from forge.analysis.sources import Source
    from forge.runs.saved import SavedModel
    from forge.runs.session import Session
    from forge.training.extras import Extras
    from forge_apps.group.examples import Examples
    from forge_apps.group.model import TableModel
    from forge_apps.group.task import TableTask


class GroupApp(App[GroupSettings]):
    settings_class = GroupSettings
    predict_settings_class = GroupPredictSettings
    analyze_settings_class = GroupAnalyzeSettings
    recipes = RECIPES

    def __init__(self) -> None:
        self._loaded: dict[object, Examples] = {}

    def examples(self, settings: GroupSettings) -> Examples:
        """Both the recipe and the task need them, and a large table is slow to read."""
        from forge_apps.group.examples import Examples

        if (key := (settings.source, settings.train_fraction)) not in self._loaded:
            self._loaded[key] = Examples.load(settings)
        return self._loaded[key]

    def recipe_for(self, head: str | None) -> str:
        return "paper" if head == "paper" else "default"

    def recipe(self, name: str, asked: Mapping[str, Any]) -> Mapping[str, Any]:
        settings = GroupSettings.from_values(asked)
        if settings.head in BASELINES:
            values = baseline_recipe(settings.head, name, settings.device)
        elif name == "default":
            values = default_for(self.examples(settings).evidence, settings.device)
        else:
            values = self.recipes[name]
        if settings.product_from is None:
            return values
        from forge_apps.group.heads import source_shape

        return values | source_shape(settings.product_from)

    def task(self, settings: GroupSettings, extras: Extras) -> TableTask:
        from forge_apps.group.heads import head_builder
        from forge_apps.group.task import TableTask

        build = head_builder(settings, extras)
        return TableTask(self.examples(settings), settings, build)

    def train(self, session: Session[GroupSettings], task: TableTask) -> Outcome:
        from forge_apps.group.fits import train_baselines, train_until_settled
        from forge_apps.group.report import conclude

        task, fit = train_until_settled(session, task)
        return conclude(session, task, fit, train_baselines(session, task) if session.settings.compare else {})

    def load(self, settings: GroupSettings, saved: SavedModel) -> TableModel:
        from forge_apps.group.model import TableModel, known_cells

        labels, size = saved.description["labels"], saved.description["settings"]
        head = saved.fill(saved.head_factory(TABLE_HEADS, settings.head)(len(labels), size["dim"], size["rank"]))
        return TableModel(head, labels, known_cells(saved.description))

    def predict(self, model: TableModel, settings: GroupPredictSettings) -> Sequence[str]:
        from forge.tables import read_table, write_table

        elements, columns = set(model.labels), (settings.left, settings.right)
        table = read_table(settings.input, columns, is_data=lambda cells: elements.issuperset(cells[:2]))
        left, right = map(table.text, columns)
        for column, labels in zip(columns, (left, right), strict=True):
            for row, label in enumerate(labels):
                if label not in elements:
                    raise InputError(
                        f"{table.place(row, column)}: {label!r} is not an element. {suggest(label, model.labels)}"
                    )
        rows = ([*cells, product] for cells, product in zip(table.rows, model.multiply(left, right), strict=True))
        write_table(settings.output, [*table.names, "product"], rows)
        return [f"Wrote {len(left):,} products to {settings.output}."]

    def analyze(self, sources: Sequence[Source], settings: GroupAnalyzeSettings) -> Sequence[Section]:
        from forge_apps.group.analysis import analyze

        return analyze(sources, settings)

    def only_adds_data(self, parent: GroupSettings, branch: GroupSettings) -> bool:
        # The training cells are the start of one shuffled list, so a larger share holds a smaller one.
        same = parent.source == branch.source and parent.table is None and not parent.wrong_fraction
        return same and (branch.train_fraction or 0) >= (parent.train_fraction or 0)
