"""Figures and tables for a report, and the figure that every run has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Figure:
    """`draw` gets `panels` matplotlib axes. The caption says how to read them."""

    name: str
    caption: str
    draw: Callable[..., None]
    panels: int = 1


@dataclass(frozen=True)
class ReportTable:
    """Cells are shown as text, and numbers to four digits. In a run's report, an `appendix` follows the figures."""

    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    appendix: bool = False


def literal(text: str) -> str:
    """A user's text, safe from matplotlib's reading of `$…$` as mathematics."""
    return text.replace("$", r"\$")


def plot_history(axes: Any, history: Sequence[Mapping[str, Any]], series: Mapping[str, str], **style: Any) -> None:
    """Draw logged metrics against the step. `series` maps each metric to its label; fits are not joined."""
    for metric, label in series.items():
        steps, values, fit = [], [], None
        for row in (row for row in history if metric in row):
            if fit not in (None, row["fit"]):
                steps.append(row["step"])
                values.append(float("nan"))
            fit = row["fit"]
            steps.append(row["step"])
            values.append(row[metric])
        if values:
            axes.plot(steps, values, label=literal(label), marker="." if len(values) < 40 else "", **style)
    axes.set_xlabel("step")
    axes.locator_params(axis="x", integer=True)
    if axes.lines:
        axes.legend()


def log_scale(axes: Any) -> None:
    """Make the vertical axis logarithmic, unless nothing on it is above zero."""
    if any(0 < value < float("inf") for line in axes.lines for value in line.get_ydata()):
        axes.set_yscale("log", nonpositive="mask")


def loss_figure(history: Sequence[Mapping[str, Any]]) -> Figure:
    names = dict.fromkeys(name for row in history for name in row if name.endswith("_loss"))

    def draw(axes: Any) -> None:
        plot_history(axes, history, {name: name.removesuffix("_loss").replace("_", " ") for name in names})
        axes.set_ylabel("loss, before weighting")
        log_scale(axes)

    return Figure("losses", "Each loss term during training. A break in a line is the start of another fit.", draw)
