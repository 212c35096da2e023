"""A sweep's page: each metric against each varied setting, and the training curves."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from forge.bins import binned
from forge.runs.figures import Figure, ReportTable, literal, log_scale
from forge.runs.report import without_folders, write_page
from forge.sweeps.folder import OWN_COLUMNS, Listing, Sweep, aligned, summarize

MAX_METRICS, MAX_PANELS, MAX_COLOURS, MAX_CURVES, MAX_TICKS, MAX_ROWS = 5, 3, 6, 36, 12, 60
_SEEDS = ("seed", "split_seed")
Row = Mapping[str, Any]


def _label(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_label, value)) or "none"
    return "default" if value is None else f"{value:g}" if isinstance(value, float) else str(without_folders(value))


def _short(text: str) -> str:
    return literal(text if len(text) <= 24 else f"…{text[-23:]}")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


@dataclass(frozen=True)
class _Factor:
    """A varied setting. `levels` has the place of each value, by its `repr`; numbers are in order."""

    key: str
    levels: dict[str, int]
    labels: list[str]

    @classmethod
    def of(cls, key: str, rows: Sequence[Row]) -> "_Factor":
        values = list({repr(row[key]): row[key] for row in rows}.values())
        values.sort(key=lambda value: value if _is_number(value) else -math.inf)
        return cls(key, {repr(value): place for place, value in enumerate(values)}, list(map(_label, values)))

    def place(self, row: Row) -> int:
        return self.levels[repr(row[self.key])]


def _grouped(rows: Iterable[Row], factors: Sequence[_Factor]) -> dict[tuple[int, ...], list[Row]]:
    return binned(lambda row: tuple(factor.place(row) for factor in factors), rows)


def _colours(factors: Iterable[_Factor]) -> list[_Factor]:
    """The first that has few enough values to give each a colour, if any has."""
    return [factor for factor in factors if len(factor.labels) <= MAX_COLOURS][:1]


def _legend(axes: Any, colours: Sequence[_Factor]) -> None:
    for factor in colours:
        keys = [axes.plot([], [], "o", color=f"C{place}")[0] for place in range(len(factor.labels))]
        above = {
            "loc": "lower center",
            "bbox_to_anchor": (0.5, 1),
            "ncols": 3,
            "columnspacing": 0.5,
            "handletextpad": 0,
        }
        axes.legend(keys, list(map(_short, factor.labels)), title=factor.key, title_fontsize="small", **above)


def _draw_metric(rows: Sequence[Row], metric: str, factors: Sequence[_Factor], *panels: Any) -> None:
    for axes, factor in zip(panels, factors, strict=False):
        colours = _colours(other for other in factors if other is not factor)
        count = len(colours[0].labels) if colours else 1
        for shade, members in _grouped(rows, colours).items():
            colour, shift = f"C{sum(shade)}", 0.08 * (sum(shade) - (count - 1) / 2)
            known = [(factor.place(row) + shift, row[metric]) for row in members if _is_number(row[metric])]
            axes.plot([x for x, _ in known], [y for _, y in known], "o", color=colour, alpha=0.5, markersize=5)
            lacking = [factor.place(row) + shift for row in members if not _is_number(row[metric])]
            edge = {"transform": axes.get_xaxis_transform(), "clip_on": False, "in_layout": False}
            axes.scatter(lacking, [1] * len(lacking), marker="x", color=colour, **edge)
            # A median of only the runs that have a value would flatter a setting whose other runs never got there.
            medians = [
                (place + shift, statistics.median(values) if all(map(_is_number, values)) else math.nan)
                for (place,), same in sorted(_grouped(members, [factor]).items())
                for values in [[row[metric] for row in same]]
            ]
            axes.plot(*zip(*medians, strict=True), "-_", color=colour, linewidth=1, markersize=12)
        places = range(0, len(factor.labels), math.ceil(len(factor.labels) / MAX_TICKS))
        labels = [_short(factor.labels[place]) for place in places]
        slanted = {"rotation": 35, "ha": "right"} if sum(len(one) + 1 for one in labels) > 75 / len(panels) else {}
        axes.set_xticks(places, labels, **slanted)
        axes.set(xlabel=factor.key, xlim=(-0.5, len(factor.labels) - 0.5))
        values = [row[metric] for row in rows if _is_number(row[metric])]
        if 0 < 50 * min(values) < max(values):
            axes.set_yscale("log")
        _legend(axes, colours)
    panels[0].set_ylabel(literal(metric))


def _curves(sweep: Sweep, rows: Sequence[Row], factors: Sequence[_Factor]) -> list[Figure]:
    shown = rows[:: math.ceil(len(rows) / MAX_CURVES)]
    colours, lines = _colours(factors), list[tuple[int, list[Row]]]()
    for row in shown:
        run = sweep.run(row["run"])
        own = {fit["name"] for fit in run.results["fits"] if not fit["baseline"]}
        history = [line for line in run.history if line["fit"] in own and not line.get("member")]
        shade = sum(factor.place(row) for factor in colours)
        lines += [(shade, list(fit)) for _, fit in groupby(history, lambda line: line["fit"])]
    if not lines:
        return []
    series = ["loss", *[name for name in lines[0][1][0] if name in rows[0] and name != "loss"][-1:]]

    def draw(*panels: Any) -> None:
        for axes, name in zip(panels, series, strict=True):
            for shade, fit in lines:
                values = [math.nan if line.get(name) is None else line[name] for line in fit]
                axes.plot([line["step"] for line in fit], values, color=f"C{shade}", alpha=0.7, linewidth=1)
            axes.set(xlabel="step", ylabel=literal(name))
        log_scale(panels[0])
        _legend(panels[0], colours)

    which = "each run" if len(shown) == len(rows) else f"{len(shown)} of the {len(rows):,} runs, evenly spread"
    return [Figure("training", f"Training, with a line for each fit of {which}.", draw, len(series))]


def _metrics(rows: Sequence[Row], varied: Sequence[str]) -> list[str]:
    """The first of the app's numbers that differ between runs, and what they cost."""
    names = [name for name in rows[0] if name not in (*OWN_COLUMNS, *varied, "train_seconds")]
    numeric = [name for name in names if any(_is_number(row[name]) for row in rows)]
    changing = [name for name in numeric if len({repr(row[name]) for row in rows}) > 1]
    own_first = sorted(changing or numeric, key=lambda name: "baseline" in name or name.endswith("_uncertainty"))
    return [*own_first[:MAX_METRICS], "train_seconds"]


def _median(rows: Sequence[Row], metric: str) -> Any:
    values = [row[metric] for row in rows if _is_number(row[metric])]
    if not values:
        return None
    if isinstance(values[0], bool):
        return f"{sum(values)} of {len(rows)}"
    middle = statistics.median(values)
    text = f"{middle:,.0f}" if 1000 <= abs(middle) < 1e9 else f"{middle:.3g}"
    return text if len(values) == len(rows) else f"{text} (in {len(values)} of {len(rows)})"


def _medians_table(rows: Sequence[Row], factors: Sequence[_Factor], metrics: Sequence[str]) -> ReportTable:
    groups = list(_grouped(rows, factors).values())
    cells = [
        [*(_label(same[0][one.key]) for one in factors), len(same), *(_median(same, name) for name in metrics)]
        for same in groups[:MAX_ROWS]
    ]
    cut = f" These are the first {MAX_ROWS} of {len(groups):,}." * (len(groups) > MAX_ROWS)
    caption = f"Medians over the seeds.{cut} Every run and every metric is in runs.csv."
    return ReportTable("Results", caption, [*(one.key for one in factors), "runs", *metrics], cells)


def write_report(sweep: Sweep, listing: Listing, rows: Sequence[Row]) -> None:
    figures, tables = list[Figure](), list[ReportTable]()
    if done := aligned(row for row in rows if row["status"] in ("finished", "diverged")):
        varying = [factor for key in listing.varied if len((factor := _Factor.of(key, done)).labels) > 1]
        conditions = [factor for factor in varying if factor.key not in _SEEDS]
        metrics, factors = _metrics(done, listing.varied), conditions or varying
        tables.append(_medians_table(done, conditions, metrics))
        caption = "{}: a dot for each run, and a line through the medians. A cross on the top edge has no value."
        for number, metric in enumerate(metrics if factors else (), 1):
            draw = partial(_draw_metric, done, metric, factors)
            # A metric may be named after a user's column, which makes no file name.
            name = metric if metric.isidentifier() and metric != "training" else f"metric-{number}"
            figures.append(Figure(name, caption.format(metric), draw, min(len(factors), MAX_PANELS)))
        figures += _curves(sweep, done, factors)
    if troubled := [row for row in rows if row["reason"]]:
        cells = [
            [row["run"], *(_label(row[key]) for key in listing.varied), row["status"], row["reason"]]
            for row in troubled[:MAX_ROWS]
        ]
        caption = f"All {len(troubled):,} are in runs.csv."
        tables.append(ReportTable("Runs that went wrong", caption, ["run", *listing.varied, "status", "reason"], cells))
    for outdated in (sweep.path / "figures").glob("*.png"):
        outdated.unlink()
    shared = {key: value for key, value in listing.runs[0].settings.items() if key not in listing.varied}
    write_page(sweep.path, {"app": f"sweep: {listing.app}", "summary": summarize(rows)}, figures, tables, shared)
