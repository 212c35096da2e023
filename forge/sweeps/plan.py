"""Checking a sweep's settings before anything is trained, and finding the runs that can share a model."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace

from forge.api import load_app
from forge.errors import InputError
from forge.runs.execute import check_names
from forge.runs.resolve import resolve
from forge.runs.settings import RunSettings
from forge.settings import declarations
from forge.sweeps.grid import Grid, Point, key_of
from forge.training.devices import pick_device
from forge.training.extras import Extras
from forge.training.fit import Fit
from forge.training.population import group_members
from forge.training.settings import TrainSettings
from forge.training.task import Task
from forge.training.trainer import new_fit
from forge.untrained import is_untrained

# A batch holds each run's lock, and some systems let a process open only 256 files.
MAX_BATCH = 128
# On a CPU, a batch only saves Python's time. That outweighs its own cost for several members, each of them small.
FEWEST_ON_CPU, LEAST_ROOM_ON_CPU = 4, 16
_TRAINER = declarations(TrainSettings)
_NOT_OF_THE_TASK = {*_TRAINER, "split_seed", "max_minutes", "snapshot_every"}


@dataclass
class Kin:
    """Runs that differ only in what the members of a population may. Up to `room` of them fit in one model."""

    runs: dict[str, RunSettings]
    room: int = 1
    fewest: int = 2

    @property
    def lead(self) -> RunSettings:
        return next(iter(self.runs.values()))

    def batches(self, most: int) -> list[list[str]]:
        """As few as will do, of nearly one size."""
        names = list(self.runs)
        count = math.ceil(len(names) / min(self.room, most))
        if len(names) // count < self.fewest:
            count = len(names)
        return [names[index * len(names) // count : (index + 1) * len(names) // count] for index in range(count)]


@contextmanager
def _blaming(grid: Grid, point: Point) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{grid.source}{f', the run with {point}' if point.varied else ''}: {error}") from None
    except Exception:
        # Not the user's to mend. The run meets it again, and has it as its reason.
        return


def check(grid: Grid, points: dict[str, Point], here: bool) -> list[Kin]:
    """Raise `InputError` for the first run that cannot start. Unless the runs train `here`, no GPU is needed."""
    # Reading data may be slow, so it is done only until each value has been tried once.
    tried: set[str] = set()
    loners: set[str] = set()
    found = []
    for kin in _families(grid, points, here):
        lead, app, point, parts = kin.lead, load_app(grid.app), points[next(iter(kin.runs))], [kin]
        values = {"", *(key_of({key: value}) for key, value in point.values.items() if key not in _NOT_OF_THE_TASK)}
        may_share = len(kin.runs) > 1 and lead.max_minutes is None and lead.head not in loners
        if (may_share or values - tried) and not is_untrained(app, lead):
            with _blaming(grid, point):
                task = app.task(lead, Extras())
                tried |= values
                if may_share and len(task.members(lead)) == 1:
                    fit = new_fit(task, lead)
                    if not getattr(fit.model, "batchable", False):
                        loners.add(lead.head)
                    sized = _sized(kin, task, fit)
                    parts = [sized] if task.shares_across_splits else _by_split(sized)
        found += parts
    return found


def _families(grid: Grid, points: dict[str, Point], here: bool) -> list[Kin]:
    families: dict[str, Kin] = {}
    for name, point in points.items():
        stand_in = {"device": "cpu"} if not here and point.values.get("device", "").startswith("cuda") else {}
        with _blaming(grid, point):
            settings = resolve(grid.app, load_app(grid.app), point.values | stand_in)
            check_names(settings, Extras())
            shared = {
                key: value
                for key, value in (settings.to_values() | point.values).items()
                if not (key in _TRAINER and _TRAINER[key].per_member) and (key != "split_seed" or key in point.values)
            }
            families.setdefault(key_of(shared), Kin({})).runs[name] = settings
    return list(families.values())


def _sized(kin: Kin, task: Task, fit: Fit) -> Kin:
    room = len(group_members(task, [copy(fit) for _ in range(MAX_BATCH)], Extras())[0])
    if pick_device(fit.settings.device).type != "cpu":
        return replace(kin, room=room)
    return replace(kin, room=room if room >= LEAST_ROOM_ON_CPU else 1, fewest=FEWEST_ON_CPU)


def _by_split(kin: Kin) -> list[Kin]:
    parts: dict[int | None, Kin] = {}
    for name, settings in kin.runs.items():
        parts.setdefault(settings.split_seed, replace(kin, runs={})).runs[name] = settings
    return list(parts.values())


def uses_gpu(families: Sequence[Kin]) -> bool:
    return any(pick_device(kin.lead.device).type == "cuda" for kin in families)
