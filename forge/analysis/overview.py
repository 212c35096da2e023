"""The analysis of an app that has none of its own: its runs' metrics and curves, side by side."""

import statistics
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from forge.analysis.conditions import conditions
from forge.analysis.section import Section
from forge.analysis.sources import Source
from forge.bins import binned
from forge.errors import InputError
from forge.runs.figures import Figure, ReportTable, literal, log_scale
from forge.runs.folder import Run

History = Sequence[Mapping[str, Any]]


def _spread(values: Sequence[Any]) -> dict[str, Any] | None:
    if not (numbers := [value for value in values if isinstance(value, int | float)]):
        return None
    return {"median": statistics.median(numbers), "min": min(numbers), "max": max(numbers), "runs": len(numbers)}


def _cell(spread: Mapping[str, Any] | None, runs: int) -> str | None:
    if spread is None:
        return None
    extent = f" ({spread['min']:.4g} to {spread['max']:.4g})" if spread["min"] < spread["max"] else ""
    return f"{spread['median']:.4g}{extent}" + (f" in {spread['runs']} of {runs}" if spread["runs"] < runs else "")


def _draw_losses(histories: Mapping[str, Sequence[History]], axes: Any) -> None:
    for number, (label, runs) in enumerate(histories.items()):
        for fit, rows in enumerate(rows for history in runs for rows in _fits(history)):
            steps, losses = zip(*((row["step"], row["loss"]) for row in rows), strict=True)
            axes.plot(steps, losses, f"C{number}.-", markersize=3, label=None if fit else literal(label))
    axes.set(xlabel="step", ylabel="training loss")
    axes.locator_params(axis="x", integer=True)
    log_scale(axes)
    if len(histories) > 1:
        axes.legend()


def _fits(history: History) -> list[History]:
    logged = (row for row in history if row.get("loss") is not None)
    return list(binned(lambda row: (row["fit"], row.get("member")), logged).values())


def overview(sources: Sequence[Source]) -> list[Section]:
    app = sources[0].app
    for source in (source for source in sources if source.run is None):
        raise InputError(f"{source.path} names the app {app}, which analyses no arrays. Name one of its runs.")
    runs = [Run(source.path) for source in sources]
    groups, metrics = conditions([run.config for run in runs]), [run.metrics for run in runs]
    names = dict.fromkeys(name for one in metrics for name, value in one.items() if isinstance(value, int | float))
    spreads = {
        label: {name: _spread([metrics[place].get(name) for place in places]) for name in names}
        for label, places in groups.items()
    }
    rows = [[name, *(_cell(spreads[label][name], len(groups[label])) for label in groups)] for name in names]
    header = ["metric", *(f"{label} ({len(places)})" for label, places in groups.items())]
    caption = "The median over each condition's runs, whose number is in its heading, with their range."
    histories = {label: [runs[place].history for place in places] for label, places in groups.items()}
    figure = Figure("losses", "A line for each fit, and a colour for each condition.", partial(_draw_losses, histories))
    finding = f"The {app} app has no analysis beyond each run's own report.html. " + (
        f"Here its {len(runs)} runs stand side by side." if len(runs) > 1 else "Name several runs to compare them."
    )
    return [
        Section(
            "Runs",
            finding,
            notes=runs[0].summary if len(runs) == 1 else (),
            figures=[figure] if any(_fits(history) for some in histories.values() for history in some) else [],
            tables=[ReportTable("Metrics", caption, header, rows)],
            results={"conditions": spreads},
        )
    ]
