"""A group run, and its snapshots, as arrays."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch

from forge.analysis.arrays import TableArrays
from forge.analysis.layout import CURVES, head_weights
from forge.analysis.sources import Source
from forge.api import load
from forge.errors import InputError
from forge.groups.certificate import certify
from forge.heads.group_table import first_embedding
from forge.runs.folder import Run
from forge.runs.saved import SavedModel
from forge.runs.store import digest
from forge_apps.group.analysis.study import Subject
from forge_apps.group.app import GroupApp
from forge_apps.group.examples import Examples
from forge_apps.group.model import TableModel, predict_pairs
from forge_apps.group.reader import read_cayley_table
from forge_apps.group.recipes import NO_AXIOMS
from forge_apps.group.settings import GroupSettings

# Up to this order, predicting a table is quicker than reading it.
PREDICTED_AGAIN = 256


def _as_array(value: Any) -> Any:
    return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value


def model_arrays(model: TableModel, name: str, **fields: Any) -> TableArrays:
    """A model whose head is on the CPU and needs no gradients, with any other `fields` of `TableArrays`."""

    def logits(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return _as_array(model.head(*(torch.as_tensor(side, dtype=torch.int64) for side in (left, right))))

    # A user's plain module needs only `forward`.
    arrays_of: Any = getattr(type(model.head), "arrays", None)
    given = arrays_of(model.head) if arrays_of else first_embedding(model.head, len(model.labels))
    weights = head_weights({key: _as_array(one) for key, one in given.items()}, len(model.labels), f"{name}'s head")
    own: dict[str, Any] = {"train": model.known, "given_logits": logits, "given_table": model.table}
    return TableArrays(name=name, labels=model.labels, **(own | weights | fields))


def _predicted(run: Run, model: TableModel) -> np.ndarray:
    """A large table takes n³ logits to predict, so the run's own copy serves if it is still the model's.

    A few edited cells would leave no group, and another group differs in enough cells for a sample to show it.
    """
    order = len(model.labels)
    if order > PREDICTED_AGAIN and run.metrics["is_group"]:
        with suppress(InputError):
            kept = read_cayley_table(run.path / "completed.csv")
            if kept.labels == model.labels and certify(kept.cells, kept.labels).is_group:
                pairs = np.random.default_rng(0).integers(order, size=(2, 8 * order))
                if np.array_equal(predict_pairs(model.head, order, pairs), kept.cells[*pairs]):
                    return kept.cells
    return model.table()


def _curves(run: Run) -> tuple[dict[str, np.ndarray], list[str]]:
    """The run's own curves, without those of its baselines, and the names of the fits that `fit` numbers."""
    fits = [fit["name"] for fit in run.results["fits"] if not fit["baseline"]]
    rows = [row | {"fit": fits.index(row["fit"])} for row in run.history if row["fit"] in fits]
    logged = [name for name in ("step", "fit", *CURVES) if any(name in row for row in rows)]
    return {name: np.array([row.get(name) for row in rows], dtype=float) for name in logged}, fits


def _examples(app: GroupApp, run: Run) -> Examples | None:
    """None if the user's table has been moved or changed since."""
    try:
        examples = app.examples(GroupSettings.from_values(run.config))
    except InputError:
        return None
    return examples if digest(examples.arrays()) == run.results["data_hash"] else None


def _chosen(app: GroupApp, config: Mapping[str, Any]) -> frozenset[str]:
    """The settings that the recipe did not give. It follows the training cells, so it can differ between seeds."""
    data = {key: config[key] for key in ("group", "operation", "table", "train_fraction") if key in config}
    # The run's device may be absent here, and the run that gave it a product may be gone.
    recipe = app.recipe(config["recipe"], {**config, "device": "cpu", "product_from": None})
    given = GroupSettings.from_values({**recipe, **data}).to_values()
    return frozenset(key for key, value in config.items() if given.get(key) != value) | {"head", "recipe", *data}


def open_run(source: Source) -> Subject:
    run, app = Run(source.path), GroupApp()
    config, examples, kept = run.config, _examples(app, run), SavedModel.open(run).stored["fit"]
    curves, fits = _curves(run)
    remarks = [] if examples else ["The table that it was trained on has moved or changed, so the truth is unknown."]
    model = model_arrays(
        final := load(run, head=source.head),
        source.name,
        given_table=partial(_predicted, run, final),
        table=examples.truth.cells if examples else None,
        curves=curves,
        seed=config["seed"],
        settings=config,
        remarks=tuple(remarks),
    )
    # Other fits began from other weights, so their snapshots are no part of this model's story.
    own = curves["step"][curves["fit"] == fits.index(kept)] if curves else np.zeros(1)
    steps = [step for step in run.snapshots if own[0] + (kept != fits[0]) <= step <= own[-1]]

    def snapshot(step: int) -> TableArrays:
        return model_arrays(load(run, step, head=source.head), source.name, table=model.table)

    return Subject(
        model,
        chosen=_chosen(app, config) if examples else frozenset(config),
        snapshots={step: partial(snapshot, step) for step in steps},
        fit=fits.index(kept),
        fit_settings=NO_AXIOMS if kept == "no-axioms" else {},
    )
