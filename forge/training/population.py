"""Deciding which members of a population train as one batched model."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from forge.settings import declarations
from forge.training.batches import to_model
from forge.training.cohort import optimizer_factory
from forge.training.devices import repeatable, seed_torch
from forge.training.extras import Extras
from forge.training.fit import Fit
from forge.training.settings import TrainSettings
from forge.training.task import Task

# On a CPU, batching pays only while a step's tensors stay in the cache. Past that it is slower than a loop.
CPU_BYTES = 40 * 2**20
SHARE_OF_GPU_MEMORY = 0.2


class _ByteCounter(TorchFunctionMode):
    """Adds up the sizes of the tensors that torch's functions return. Views of one array count once."""

    def __init__(self) -> None:
        super().__init__()
        # The arrays are kept, or a later one could take an earlier one's address.
        self._arrays: dict[int, Tensor | torch.UntypedStorage] = {}

    @property
    def total(self) -> int:
        return 1 + sum(one.nbytes if isinstance(one, Tensor) else one.nbytes() for one in self._arrays.values())

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and result.layout == torch.strided:
            try:
                self._arrays[result.untyped_storage().data_ptr()] = result.untyped_storage()
            except NotImplementedError:  # Inside torch.func's transforms, a tensor hides its storage.
                self._arrays[id(result)] = result
        return result


def _members_that_fit(task: Task, fit: Fit) -> int:
    """Judged by the size of one member's forward pass. A timing would differ between a run and its resumption."""
    settings, device = fit.settings, next(fit.model.parameters()).device
    counter = _ByteCounter()
    with repeatable(device):
        seed_torch(settings.seed, 0, device)
        batch = to_model(fit.model, task.batch(0, settings.batch_size, settings.seed))
        with torch.autocast(device.type, torch.bfloat16, enabled=settings.precision == "mixed"), counter:
            task.losses(fit.model, batch, settings.axiom_weights().keys())
    room: float = CPU_BYTES
    if device.type == "cuda":
        room = SHARE_OF_GPU_MEMORY * torch.cuda.get_device_properties(device).total_memory
    return max(1, int(room // counter.total))


def group_members(task: Task, fits: Sequence[Fit], extras: Extras) -> list[list[Fit]]:
    """Part a population into cohorts. Anything not known to be batchable trains member by member."""
    shared = [one.attribute for one in declarations(TrainSettings).values() if not one.per_member]
    cohorts: dict[Any, list[Fit]] = {}
    for fit in fits:
        batchable = (
            getattr(fit.model, "batchable", False)
            and getattr(optimizer_factory(fit.settings, extras), "batchable", False)
            and not (extras.losses or extras.transforms)
        )
        key = tuple(getattr(fit.settings, name) for name in shared) if batchable else fit
        cohorts.setdefault(key, []).append(fit)
    sized = [(group, _members_that_fit(task, group[0]) if len(group) > 1 else 1) for group in cohorts.values()]
    return [part for group, size in sized for part in _even_parts(group, size)]


def _even_parts(fits: list[Fit], most: int) -> list[list[Fit]]:
    """A small remainder would pay a whole step's overhead for few members."""
    parts = math.ceil(len(fits) / most)
    return [fits[len(fits) * part // parts : len(fits) * (part + 1) // parts] for part in range(parts)]
