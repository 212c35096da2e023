"""What a population's training tells the user: who grokked, and when."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from forge.analysis.population import GROKKED
from forge.apps import Outcome
from forge.bins import binned
from forge.runs.figures import Figure, ReportTable
from forge.runs.session import Session
from forge.training.fit import Fit
from forge_apps.group.population.model import Member, Population

Trained = list[tuple[Member, Fit]]
_COLUMNS = ("seed", "lr", "weight_decay", "peak", "period", "held_out_accuracy", "grokked")


def _grokking_step(fit: Fit) -> float:
    return next((row["step"] for row in fit.history if row["held_out_accuracy"] >= GROKKED), math.inf)


def _finite(step: float) -> int | None:
    return round(step) if math.isfinite(step) else None


def _schedule_table(trained: Trained) -> ReportTable:
    groups = binned(lambda pair: (pair[0].lr, pair[0].decay), trained)
    rows = [
        [
            *schedule,
            f"{sum(member.grokked for member, _ in group)} of {len(group)}",
            statistics.median(member.held_out_accuracy for member, _ in group),
            _finite(statistics.median(_grokking_step(fit) for _, fit in group)),
        ]
        for schedule, group in groups.items()
    ]
    return ReportTable(
        "Schedules",
        f"Medians over seeds. The step is that of the first evaluation at {GROKKED:.0%} held out; a seed that never "
        "got there counts as later than all others, and a dash says that at least half did not.",
        ["Rate", "Weight decay", "Grokked", "Held-out accuracy", "Grokked by step"],
        rows,
    )


def _curves(trained: Trained) -> Figure:
    def draw(accuracy: Any, norm: Any) -> None:
        for label, colour, cyclic in (("constant decay", "C0", False), ("cyclic decay", "C1", True)):
            histories = [fit.history for member, fit in trained if (member.peak is not None) == cyclic]
            for axes, metric in ((accuracy, "held_out_accuracy"), (norm, "weight_norm")):
                for number, history in enumerate(histories):
                    points = [row["step"] for row in history], [row.get(metric, math.nan) for row in history]
                    axes.plot(*points, color=colour, alpha=0.4, linewidth=0.7, label=None if number else label)
        accuracy.axhline(GROKKED, color="black", linestyle=":", linewidth=1)
        accuracy.set(xlabel="step", ylabel="held-out accuracy")
        norm.set(xlabel="step", ylabel="norm of the weights")
        norm.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)

    caption = "A line for each member. One that ends above the dotted line has grokked, and enters the analysis."
    return Figure("grokking", caption, draw, panels=2)


def conclude(session: Session, population: Population, fits: Sequence[Fit]) -> Outcome:
    trained, grokked = list(zip(population, fits, strict=True)), population.grokked
    session.write_table(
        "members.csv",
        ["member", *_COLUMNS, "steps_to_95", "status"],
        (
            [number, *(getattr(member, name) for name in _COLUMNS), _finite(_grokking_step(fit)), fit.status]
            for number, (member, fit) in enumerate(trained)
        ),
    )
    steps, seeds = sum(fit.steps for fit in fits), len({member.seed for member in population})
    metrics = {
        "members": len(population),
        "grokked": len(grokked),
        "diverged": sum(fit.status == "diverged" for fit in fits),
        "held_out_accuracy": statistics.median(member.held_out_accuracy for member in population),
        "model_steps_per_second": steps / session.seconds,
    }
    summary = [
        f"{len(grokked)} of {len(population)} models grokked, at {GROKKED:.0%} of the held-out cells "
        f"(seeds: {seeds}; schedules: {len(population) // seeds}; steps: {session.steps:,}).",
        f"Median held-out accuracy: {metrics['held_out_accuracy']:.1%}. Chance is {1 / len(population.labels):.1%}.",
        f"Trained in {session.seconds:.1f} s, at {metrics['model_steps_per_second']:,.0f} model-steps a second.",
        *([f"{metrics['diverged']} diverged, and kept their last finite weights."] if metrics["diverged"] else []),
        "`forge-app analyze` on this run measures what they share and how they differ."
        if grokked
        else "There is nothing to analyse. More --steps, a larger --train-fraction or more decay may help.",
    ]
    return Outcome(fits[0], metrics, summary, [_curves(trained)], [_schedule_table(trained)])
