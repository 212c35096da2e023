"""The figures of a Hamiltonian run."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from forge.runs.figures import Figure, literal, log_scale
from forge_apps.hamiltonian.forecast import Forecast

ORBITS_SHOWN = 3


def _draw_orbits(forecasts: Mapping[str, Forecast], columns: Sequence[str], *panels: Any) -> None:
    for colour, (axes, (name, forecast)) in enumerate(zip(panels, forecasts.items(), strict=True)):
        for row in range(min(ORBITS_SHOWN, len(forecast.truth))):
            labels = ("_", "_") if row else ("held-out data", name)
            axes.plot(*forecast.truth[row, :, :2].T, color="0.78", linewidth=3.5, label=labels[0], zorder=1)
            axes.plot(*forecast.states[row, :, :2].T, color=f"C{colour}", linewidth=0.8, label=labels[1])
        # The view stays on the data, however far a forecast flies.
        shown = forecast.truth[:ORBITS_SHOWN, :, :2].reshape(-1, 2)
        low, high, margin = shown.min(0), shown.max(0), 0.25 * np.ptp(shown, axis=0) + 1e-300
        axes.set(xlim=(low[0] - margin[0], high[0] + margin[0]), ylim=(low[1] - margin[1], high[1] + margin[1]))
        axes.set(xlabel=literal(columns[0]), ylabel=literal(columns[1]))
        if forecast.dim > 1 and 0.1 < margin[0] / margin[1] < 10:
            axes.set_aspect("equal")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def orbit_figure(forecasts: Mapping[str, Forecast], columns: Sequence[str]) -> Figure:
    caption = "Forecasts from the first held-out state, over the data. A good one stays inside the grey band."
    return Figure("orbits", caption, partial(_draw_orbits, forecasts, columns), panels=len(forecasts))


def _draw_curves(along: Forecast, curves: Mapping[str, np.ndarray], quantity: str, axes: Any) -> None:
    elapsed = np.nanmedian(np.where(along.real, along.elapsed, np.nan), axis=0)[1:]
    for colour, (name, values) in enumerate(curves.items()):
        values = np.where(along.real, values.clip(max=1e100), np.nan)[:, 1:]
        axes.plot(elapsed, np.nanmedian(values, axis=0), color=f"C{colour}", label=name)
        if len(values) > 1:
            axes.plot(elapsed, np.nanmax(values, axis=0), color=f"C{colour}", linestyle=":", linewidth=1)
    axes.set(xlabel="time into the forecast", ylabel=quantity)
    log_scale(axes)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)


def curve_figure(name: str, caption: str, along: Forecast, curves: Mapping[str, np.ndarray], quantity: str) -> Figure:
    """Values [trajectory, row] against time."""
    if len(along.truth) > 1:
        caption += " Solid lines are the median over the trajectories, and dotted ones the worst."
    return Figure(name, caption, partial(_draw_curves, along, curves, quantity))
