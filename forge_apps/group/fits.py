"""The fits of a group run."""

from dataclasses import replace
from functools import partial
from itertools import count

from forge.registry import TABLE_HEADS
from forge.runs.session import Session
from forge.training.fit import Fit
from forge_apps.group.recipes import BASELINES, NO_AXIOMS, baseline_recipe
from forge_apps.group.settings import GroupSettings
from forge_apps.group.task import TableTask

# A fit fails by bad luck, or for want of room for a faithful representation. Nothing shows which.
GROWTH = (1, 1, 1.5, 1, 2, 1, 3, 1, 1, 4)


def _restart(settings: GroupSettings, attempt: int, steps_left: int) -> GroupSettings:
    growth = 1 if settings.product_from else GROWTH[attempt % len(GROWTH)]
    # In fours, which a transformer's heads can share.
    grown = min(4 * round(settings.dim * growth / 4), settings.max_dim)
    return replace(
        settings,
        seed=settings.further_seed(attempt),
        dim=settings.dim if growth == 1 else max(settings.dim, grown),
        max_steps=min(settings.restart_every * min(1 + attempt // 2, 3), steps_left),
    )


def _merit(fit: Fit) -> tuple[bool, float]:
    last = fit.evaluations[-1]
    return fit.status == "stopped", last["train_accuracy"] + last["latin_share"]


def train_until_settled(session: Session[GroupSettings], task: TableTask) -> tuple[TableTask, Fit]:
    """Start afresh, at times larger, until a fit settles or the steps run out. Only known cells decide."""
    settings = session.settings
    if settings.single_fit:
        return task, session.fit("main", task)
    # Cells that contradict the axioms may be no slips, so some steps are kept for a fit without axioms.
    doubtful = task.evidence.kind == "flawed" and settings.head == "bilinear" and not settings.product_from
    kept = min(NO_AXIOMS["max_steps"], settings.max_steps // 4) if doubtful else 0
    tried = []

    def attempt(name: str, changed: GroupSettings) -> Fit:
        varied = TableTask(task.examples, changed, task.build)
        tried.append((varied, session.fit(name, varied, changed)))
        return tried[-1][1]

    for number in count():
        changed = _restart(settings, number, settings.max_steps - kept - session.steps)
        fit = attempt(f"restart-{number}" if number else "main", changed)
        if fit.status != "finished" or session.steps >= settings.max_steps - kept:
            break
    if kept and fit.status == "finished":
        attempt("no-axioms", replace(replace(settings, **NO_AXIOMS), max_steps=kept))
    return max(tried, key=lambda pair: _merit(pair[1]))


def train_baselines(session: Session[GroupSettings], task: TableTask) -> dict[str, list[Fit]]:
    """The tuned baselines or, under the paper's recipe, the one that the paper compares with.

    A tuned one that has not settled in the steps that it was tuned for gets the rest as one longer fit.
    """
    settings, fits = session.settings, dict[str, list[Fit]]()
    recipe, heads = ("paper", ["mlp"]) if settings.recipe == "paper" else ("default", list(BASELINES))
    source = partial(GroupSettings, group=settings.group, operation=settings.operation, table=settings.table)
    for head in heads:
        own = source(**baseline_recipe(head, recipe, settings.device))
        rival, first = TableTask(task.examples, own, TABLE_HEADS.load(head)), own.restart_every or own.max_steps
        fits[head] = [session.fit_baseline(head, rival, replace(own, max_steps=first))]
        if fits[head][0].status == "finished" and own.max_steps > first:
            longer = replace(own, max_steps=own.max_steps - first)
            fits[head].append(session.fit_baseline(f"{head}-longer", rival, longer))
    return fits
