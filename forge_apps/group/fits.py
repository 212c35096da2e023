"""The fits of a group run."""

from dataclasses import replace
from itertools import count

from forge.runs.session import Session
from forge.training.fit import Fit
from forge.training.settings import MAX_SEED
from forge_apps.group.settings import GroupSettings
from forge_apps.group.task import TableTask

# Far apart, so that one run's restart is not another run's first seed.
RESTART_STRIDE = 1_000_003


def train_with_restarts(session: Session[GroupSettings], task: TableTask) -> Fit:
    """Start afresh until a fit is solved or the steps run out. Only known cells and the axioms decide."""
    settings = session.settings
    if settings.single_fit or not settings.restart_every:
        return session.fit("main", task)
    for attempt in count():
        steps = min(settings.restart_every, settings.max_steps - session.steps)
        seed = (settings.seed + attempt * RESTART_STRIDE) % (MAX_SEED + 1)
        fit = session.fit(
            f"restart-{attempt}" if attempt else "main", task, replace(settings, seed=seed, max_steps=steps)
        )
        if fit.status != "finished" or session.steps >= settings.max_steps:
            break
    merits = ("solved", "train_accuracy", "associative_share")
    return max(session.fits, key=lambda fit: [fit.evaluations[-1][merit] for merit in merits])
