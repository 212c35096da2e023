"""How soon several models grokked: their curves, speed-ups and scaling law."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from forge.analysis.inference import SpeedUp, speed_up
from forge.analysis.scaling import LEAST_ORDERS, ScalingLaw, scaling_law
from forge.analysis.section import Section
from forge.bins import binned
from forge.runs.figures import Figure, ReportTable, literal
from forge.words import counted
from forge_apps.group.analysis.field import Condition, Field
from forge_apps.group.analysis.figures import broken_curve
from forge_apps.group.analysis.words import MOST_ROWS, MOST_SAID, listing, step

MOST_PANELS = 12
MOST_IN_LEGEND = 12


def _style(number: int) -> dict[str, Any]:
    return {"color": f"C{number}", "linestyle": ("-", "--", ":", "-.")[number // 6 % 4]}


def _draw_curves(names: Sequence[str], panels: Mapping[str, Mapping[str, Condition]], *all_axes: Any) -> None:
    handles = {}
    for axes, (title, by_name) in zip(all_axes, panels.items(), strict=True):
        for name, condition in by_name.items():
            for study in condition.studies:
                curve = broken_curve(study, "held_out_accuracy")
                (handles[name],) = axes.plot(*curve, linewidth=1, alpha=0.8, **_style(names.index(name)))
        ends = [line.get_xdata()[-1] for line in axes.lines if len(line.get_xdata())]
        axes.locator_params(axis="x", nbins=5)
        if max(ends) > 10 * min(ends):
            axes.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(max(min(ends), 10))))
            axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set(title=literal(title), xlabel="step", ylabel="held-out accuracy", ylim=(-0.02, 1.02), xlim=(0, None))
    if len(names) > 1 and len(handles) <= MOST_IN_LEGEND:
        all_axes[0].figure.legend(handles.values(), map(literal, handles), loc="outside right center")


def _curve_figures(field: Field, timed: Sequence[Condition]) -> list[Figure]:
    tables = binned(lambda one: one.table, timed)
    if len(field.methods) == 1:
        names, panels = list(tables), [("", {one.table: one for one in timed})]
    else:
        names = list(field.methods)
        panels = [(table, {one.method: one for one in some}) for table, some in tables.items()][:MOST_PANELS]
    caption = "A line for each run: the further left it rises, the sooner it grokked. A break is a restart."
    across = 2 if len(panels) == 4 else 3
    rows = [dict(panels[start : start + across]) for start in range(0, len(panels), across)]
    return [
        Figure(f"curves-{number}", caption, partial(_draw_curves, names, row), len(row))
        for number, row in enumerate(rows, 1)
    ]


def _ratio(found: SpeedUp) -> str:
    low, high = found.at_least, found.at_most
    if math.isinf(high):
        return f"at least {low:.3g}" if low else "unknown"
    return f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}" if low else f"at most {high:.3g}"


def _interval(found: SpeedUp) -> str:
    if found.interval is None or found.confidence is None:
        return "too few seeds for an interval"
    low, high = found.interval
    if not low and math.isinf(high):
        return "too many runs censored for an interval"
    extent = f"{low:.3g} or more" if math.isinf(high) else f"{low:.3g} to {high:.3g}"
    return f"{math.floor(100 * found.confidence + 1e-6)}% interval {extent}"


def _plain_ticks(axis: Any) -> None:
    """Write a logarithmic axis's numbers out, with the twos and fives if it is short."""
    low, high = axis.get_view_interval()
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter(lambda x, _: f"{x:,g}" if high / low < 200 and f"{x:e}"[0] in "25" else "")


def _draw_speed_ups(found: Mapping[str, SpeedUp], axes: Any) -> None:
    ends = [end for one in found.values() for end in (one.at_least, one.at_most, *(one.interval or ()))]
    seen = [1, *(end for end in ends if 0 < end < math.inf)]
    left, right = min(seen) / 1.5, max(seen) * 1.5
    for row, one in enumerate(found.values()):
        if one.interval:
            axes.plot(np.clip(one.interval, left, right), [row, row], "C0-", linewidth=1)
        for end, other, open_end in ((one.at_least, one.at_most, ">"), (one.at_most, one.at_least, "<")):
            axes.plot(end, row, "C0", marker="o" if end == other else open_end)
    axes.axvline(1, color="gray", linestyle=":")
    axes.set(
        xscale="log", xlim=(left, right), ylim=(len(found) - 0.5, -0.5), xlabel="times fewer steps than the baseline"
    )
    axes.set_yticks(range(len(found)), map(literal, found), fontsize="small")
    _plain_ticks(axes.xaxis)


def _steps(condition: Condition) -> dict[str, Any]:
    steps, censored, _ = np.array(condition.durations, dtype=float).T
    median = float(np.median(np.where(censored, np.inf, steps)))
    counts = {"runs": len(steps), "grokked": int((censored == 0).sum())}
    return condition.names | counts | {"median_steps": median, "mean_steps": float(steps.mean())}


def speed_section(field: Field) -> Section | str:
    if not (timed := [one for one in field.conditions if one.durations]):
        return "it needs curves of `held_out_accuracy`"
    pairs = {one: other for one, other in field.baselines.items() if one.durations and other.durations}
    found = {one: speed_up(other.durations, one.durations) for one, other in pairs.items()}
    entries, rows = list[dict[str, Any]](), list[list[Any]]()
    for one in timed:
        entry: dict[str, Any] = _steps(one) | {"baseline": pairs[one].method if one in pairs else None}
        entries.append(entry | {"speed_up": asdict(found[one]) if one in found else None})
        median = step(entry["median_steps"])
        mean = "≥ " * (entry["grokked"] < entry["runs"]) + step(entry["mean_steps"])
        rows.append([field.label(one), f"{entry['grokked']} of {entry['runs']}", median, mean])
        if found:
            rows[-1] += [entry["baseline"], f"{_ratio(found[one])} ({_interval(found[one])})" if one in found else None]
    grokked, runs = (sum(entry[key] for entry in entries) for key in ("grokked", "runs"))
    finding = f"{grokked:,} of {counted(runs, 'run')} reached 99% of the held-out cells."
    if 0 < len(found) <= MOST_SAID:
        said = (
            f"{field.label(one)} over {pairs[one].method}: {_ratio(ratio)} ({_interval(ratio)})"
            for one, ratio in found.items()
        )
        finding += f" Speed-up in steps of {'; of '.join(said)}."
    elif found:
        intervals = [ratio.interval for ratio in found.values() if ratio.interval]
        faster, slower = sum(low > 1 for low, _ in intervals), sum(high < 1 for _, high in intervals)
        finding += (
            f" Of {len(found)} conditions, {faster} need fewer steps than their baseline and {slower} more; for "
            f"{len(found) - faster - slower} the seeds cannot tell."
        )
    elif len(timed) == 1:
        finding += f" Their median is {rows[0][2]} steps." if rows[0][2] != "never" else ""
    drawn = _curve_figures(field, timed)
    caption = "A run that never grokked is censored: it counts as needing more steps than it took, and is not dropped."
    header = ["condition", "grokked", "median steps", "mean steps"]
    if found:
        header += ["baseline", "speed-up"]
        caption += (
            " A speed-up is the median ratio over all pairs of runs, with a rank-based interval that needs three seeds "
            "a side. It counts steps, not seconds. Evaluating more often narrows it. See also --baseline."
        )
        how = (
            "A line clear of the dotted one is a real difference. An arrow is a bound, and a line that runs off the "
            "edge has no end, because some runs never grokked."
        )
        shown = {field.label(one): ratio for one, ratio in list(found.items())[:MOST_ROWS]}
        drawn += [Figure("speed-ups", how, partial(_draw_speed_ups, shown))] * (len(shown) > 1)
    table = ReportTable("Steps to 99%", caption, header, rows)
    return Section("Grokking time", finding, figures=drawn, tables=[table], results={"conditions": entries})


def _draw_scaling(field: Field, laws: Mapping[str, ScalingLaw], axes: Any) -> None:
    for number, (method, law) in enumerate(laws.items()):
        some = [one for one in field.conditions if one.method == method and one.durations]
        for one in some:
            face = "none" if one.table in field.held_out_tables else f"C{number}"
            for steps, censored, _ in one.durations:
                axes.plot(
                    one.order, steps, f"C{number}", marker="^" if censored else "o", markerfacecolor=face, alpha=0.7
                )
        orders = np.array([some[0].order, some[-1].order], dtype=float)
        name = f"{literal(method)}: " * (len(field.methods) > 1)
        axes.plot(
            orders, law.steps(orders), f"C{number}", label=f"{name}{step(law.coefficient)} · |G|^{law.exponent:.2f}"
        )
    axes.set(xscale="log", yscale="log", xlabel="order of the group, |G|", ylabel="steps to 99%")
    low, high = axes.get_ylim()
    axes.plot(orders, law.steps(orders[0]) * (orders / orders[0]) ** 2, color="gray", linestyle="--", label="|G|²")
    axes.set_ylim(low / 1.2, high * 2)
    for axis in (axes.xaxis, axes.yaxis):
        _plain_ticks(axis)
    named = binned(lambda one: one.order, (some[0] for some in field.tables.values()))
    for order, tables in named.items() if len(named) <= 2 * MOST_IN_LEGEND else ():
        names = literal(listing([one.table for one in tables], 3))
        axes.text(order, 1, names, transform=axes.get_xaxis_transform(), rotation=90, ha="center", size="x-small")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def scaling_section(field: Field) -> Section | str | None:
    """None unless the models are of several tables."""
    if len(field.tables) == 1:
        return None
    laws, entries, said = {}, [], []
    for method, some in binned(lambda one: one.method, field.conditions).items():
        runs = [
            (one.table, one.order, time)
            for one in some
            if one.table not in field.held_out_tables
            for time in one.durations
        ]
        if not runs or (law := scaling_law(runs)) is None:
            continue
        laws[method] = law
        held_out: list[dict[str, Any]] = [
            _steps(one) | {"predicted_steps": law.steps(one.order)}
            for one in some
            if one.table in field.held_out_tables and one.durations
        ]
        entries.append({"method": method, **asdict(law), "held_out": held_out})
        low, high = law.interval
        fit = "" if law.r_squared is None else f", R² = {law.r_squared:.2f}"
        said.append(
            f"{'Steps' if len(field.methods) == 1 else f'For {method}, steps'} to 99% ≈ {step(law.coefficient)} · "
            f"|G|^{law.exponent:.3f} (95% interval of the exponent {low:.3f} to {high:.3f}{fit}; "
            f"{law.groups} tables, {law.runs} runs, {law.censored} censored)"
            + (", which is no evidence of a trend." if low <= 0 <= high else ".")
        )
        said += [
            f"For {one['table']}, held out, it predicts {one['predicted_steps']:,.0f} steps, and the mean is "
            f"{'at least ' * (one['grokked'] < one['runs'])}{one['mean_steps']:,.0f}."
            for one in held_out
        ]
    if not laws:
        return f"it needs one method to grok in most of its runs, on groups of {LEAST_ORDERS} different orders"
    narrow = listing([f"{law.interval_over_runs[0]:.3f} to {law.interval_over_runs[1]:.3f}" for law in laws.values()])
    notes = [
        "The interval resamples whole groups, since the seeds of one group are alike. Resampling single runs, as the "
        f"paper does, gives {narrow}. Censored runs enter the fit as lower limits.",
        "Where a recipe, a model's size or the share trained on follows the group, the law describes that choice too.",
    ]
    caption = (
        "A point for each run: a triangle never grokked and lies somewhere higher, and a hollow one is held out of the "
        "fit. The dashed line is how the table itself grows."
    )
    drawn = [Figure("scaling", caption, partial(_draw_scaling, field, laws))]
    return Section("Scaling law", " ".join(said), notes, drawn, results={"scaling_laws": entries})
