"""Building a run's head, perhaps around the frozen product of another run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from forge.errors import InputError
from forge.registry import TABLE_HEADS
from forge.runs.saved import SavedModel
from forge.training.extras import Extras
from forge.training.fit import load_weights
from forge_apps.group.settings import GroupSettings

_PRODUCT = "product."


def _source(path: Path) -> tuple[SavedModel, dict[str, Tensor]]:
    saved = SavedModel.open(path)
    weights = saved.stored["weights"]
    product = {name.removeprefix(_PRODUCT): weights[name] for name in weights if name.startswith(_PRODUCT)}
    if saved.run.app != "group" or not product:
        raise InputError(f"--product-from {path} has no table product. Name a group run whose head is bilinear.")
    return saved, product


def source_shape(path: Path) -> dict[str, Any]:
    """The settings under which a new head fits the product of the run at `path`."""
    saved, _ = _source(path)
    return {"head": saved.run.config["head"]} | saved.description["settings"]


def head_builder(settings: GroupSettings, extras: Extras) -> Callable[..., nn.Module]:
    """What makes a head from (order, dim, rank)."""
    build = extras.head_factory(TABLE_HEADS, settings.head)
    if settings.head == "bilinear":
        build = partial(build, logit_scale=settings.logit_scale)
    if settings.product_from is None:
        return build
    _, weights = _source(settings.product_from)

    def around_product(*sizes: int) -> nn.Module:
        head = build(*sizes)
        if not hasattr(head, "product"):
            raise InputError(f"--product-from needs a head with a product, and {settings.head} has none.")
        load_weights(head.product.requires_grad_(False), weights, settings.product_from)
        return head

    return around_product
