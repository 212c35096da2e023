"""Learn a group's multiplication table from some of its cells."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING

from forge.apps import App, Outcome
from forge.errors import InputError, suggest
from forge.registry import TABLE_HEADS
from forge_apps.group.settings import MLP_BASELINE, RECIPES, GroupPredictSettings, GroupSettings

if TYPE_CHECKING:
    from forge.runs.saved import SavedModel
    from forge.runs.session import Session
    from forge.training.extras import Extras
    from forge_apps.group.model import TableModel
    from forge_apps.group.task import TableTask


class GroupApp(App[GroupSettings]):
    settings_class = GroupSettings
    predict_settings_class = GroupPredictSettings
    recipes = RECIPES

    def recipe_for(self, head: str | None) -> str:
        return "paper" if head == "paper" else "default"

    def task(self, settings: GroupSettings, extras: Extras) -> TableTask:
        from forge.groups.families import named_group
        from forge_apps.group.reader import read_cayley_table
        from forge_apps.group.task import TableTask

        assert settings.train_fraction is not None and settings.split_seed is not None
        table = read_cayley_table(settings.table) if settings.table else named_group(str(settings.group))
        head = extras.head_factory(TABLE_HEADS, settings.head)
        build = partial(head, len(table.labels), settings.dim, settings.rank)
        return TableTask(table, settings.train_fraction, settings.split_seed, build)

    def train(self, session: Session[GroupSettings], task: TableTask) -> Outcome:
        from forge_apps.group.fits import train_with_restarts
        from forge_apps.group.report import conclude

        fit, baseline = train_with_restarts(session, task), None
        if session.settings.compare:
            settings = GroupSettings(group=session.settings.group, table=session.settings.table, **MLP_BASELINE)
            rival = copy(task)
            rival.build = partial(TABLE_HEADS.load(settings.head), task.order, settings.dim, settings.rank)
            baseline = session.fit_baseline("mlp", rival, settings)
        return conclude(session, task, fit, baseline)

    def load(self, settings: GroupSettings, saved: SavedModel) -> TableModel:
        import numpy as np

        from forge_apps.group.model import TableModel

        labels = saved.description["labels"]
        order = len(labels)
        head = saved.fill(saved.head_factory(TABLE_HEADS, settings.head)(order, settings.dim, settings.rank))
        known = np.unpackbits(saved.description["known"].numpy(), count=order**2).reshape(order, order)
        return TableModel(head, labels, known.astype(bool))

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

    def only_adds_data(self, parent: GroupSettings, branch: GroupSettings) -> bool:
        # The training cells are the start of one shuffled list, so a larger share holds a smaller one.
        same = parent.group is not None and (parent.group, parent.split_seed) == (branch.group, branch.split_seed)
        return same and (branch.train_fraction or 0) >= (parent.train_fraction or 0)
