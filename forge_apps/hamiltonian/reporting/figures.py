"""The figures of a Hamiltonian run."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from forge.runs.figures import Figure, literal, log_scale
from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.reporting.forecast import Forecast
from forge_apps.hamiltonian.reporting.physics import Physics

ORBITS_SHOWN, PROFILES_SHOWN, PORTRAITS_SHOWN = 3, 6, 2
GREY = "0.78"


def _overlay(axes: Any, data: Sequence[np.ndarray], paths: Sequence[np.ndarray], name: str, colour: int) -> None:
    """Curves [rows, 2]. The view stays on the data, however far a forecast flies."""
    for number, (measured, path) in enumerate(zip(data, paths, strict=True)):
        labels = ("_", "_") if number else ("held-out data", name)
        axes.plot(*measured.T, color=GREY, linewidth=3.5, label=labels[0], zorder=1)
        axes.plot(*path.T, color=f"C{colour}", linewidth=0.8, label=labels[1])
    shown = np.concatenate(data)
    low, high, margin = shown.min(0), shown.max(0), 0.12 * np.ptp(shown, axis=0) + 1e-12 * np.abs(shown).max(0) + 1e-300
    axes.set(xlim=(low[0] - margin[0], high[0] + margin[0]), ylim=(low[1] - margin[1], high[1] + margin[1]))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def _liveliest(forecast: Forecast, count: int) -> list[int]:
    """The position columns that move most along a trajectory, in their own order."""
    spread = np.ptp(forecast.truth[:ORBITS_SHOWN, :, : forecast.dim], axis=1).max(0)
    return sorted(int(index) for index in np.argsort(-spread, kind="stable")[:count] if spread[index] > 0) or [0]


def _draw_orbits(forecasts: Mapping[str, Forecast], columns: Sequence[str], plane: bool, *panels: Any) -> None:
    for colour, (axes, (name, forecast)) in enumerate(zip(panels, forecasts.items(), strict=True)):
        chosen = [0, 1] if plane else _liveliest(forecast, 1)
        curves = [
            states[:ORBITS_SHOWN, :, chosen] if plane else np.dstack([forecast.elapsed, states[..., chosen]])[:1]
            for states in (forecast.truth, forecast.states)
        ]
        _overlay(axes, list(curves[0]), list(curves[1]), name, colour)
        labels = ["time into the forecast", *(literal(columns[index]) for index in chosen)]
        axes.set(xlabel=labels[-2], ylabel=labels[-1])
        if plane and 0.2 < np.ptp(axes.get_xlim()) / np.ptp(axes.get_ylim()) < 5:
            axes.set_aspect("equal")


def orbit_figure(forecasts: Mapping[str, Forecast], model: Dynamics, plane: bool) -> Figure:
    caption = "Forecasts over the held-out data, with no correction on the way. A good one stays in the grey band."
    return Figure("orbits", caption, partial(_draw_orbits, forecasts, model.columns, plane), panels=len(forecasts))


def phase_figure(forecast: Forecast, measured: np.ndarray, columns: Sequence[str]) -> Figure:
    """`measured` holds the held-out states, with rates even where the file has none."""
    chosen = _liveliest(forecast, PORTRAITS_SHOWN)

    def draw(*panels: Any) -> None:
        for axes, index in zip(panels, chosen, strict=True):
            pair = [index, index + forecast.dim]
            _overlay(axes, list(measured[..., pair]), list(forecast.states[: len(measured), :, pair]), "learned", 0)
            axes.set(xlabel=literal(columns[pair[0]]), ylabel=literal(columns[pair[1]]))

    caption = "Phase portraits of the same forecasts. A closed loop is periodic motion, and a spiral is friction."
    return Figure("phase", caption, draw, panels=len(chosen))


def potential_figure(physics: Physics) -> Figure:
    def draw(*panels: Any) -> None:
        for which, (axes, quantity) in enumerate(zip(panels, ("potential", "force"), strict=True)):
            for profile, bands in physics.profiles[:PROFILES_SHOWN]:
                values, band = profile[2 + which], 2 * bands[which]
                [line] = axes.plot(profile.positions, values, label=literal(profile.name))
                axes.fill_between(profile.positions, values - band, values + band, color=line.get_color(), alpha=0.25)
            axes.set(ylabel=quantity, xlabel=literal(profile.name) if len(physics.profiles) == 1 else "position")
            if len(physics.profiles) > 1:
                axes.legend()

    caption = (
        "The learned potential and force over the data's range, in bands of two standard uncertainties, which may be "
        "too thin to see. Along one coordinate, the others are held at the equilibrium, or else amid the data."
    )
    return Figure("potential", caption, draw, panels=2)


def map_figure(model: Dynamics, physics: Physics, visited: np.ndarray) -> Figure:
    """The potential of two coordinates, under the training positions `visited`."""

    def draw(axes: Any) -> None:
        q = np.stack(np.meshgrid(*np.linspace(physics.box[0], physics.box[1], 80).T), axis=-1)
        heights, shown = model.hamiltonian(q, 0 * q), model.layout.chart.shown
        seen = model.hamiltonian(visited, 0 * visited)
        levels = np.linspace(seen.min(), seen.max() + 1e-12 * np.abs(seen).max() + 1e-300, 13)
        filled = axes.contourf(*(q * shown).transpose(2, 0, 1), heights, levels, cmap="viridis")
        axes.figure.colorbar(filled, label="potential")
        axes.plot(*(visited * shown).T, ".", color="white", markersize=1, alpha=0.6, scalex=False, scaley=False)
        axes.set(xlabel=literal(model.coordinates[0]), ylabel=literal(model.coordinates[1]))

    return Figure("potential-map", "The potential, with training positions as dots. Trust it only among them.", draw)


def _draw_curves(along: Forecast, curves: Mapping[str, np.ndarray], quantity: str, axes: Any) -> None:
    elapsed = np.nanmedian(np.where(along.real, along.elapsed, np.nan)[:, 1:], axis=0)
    for colour, (name, values) in enumerate(curves.items()):
        values = np.where(along.real, values.clip(max=1e100), np.nan)[:, 1:]
        axes.plot(elapsed, np.nanmedian(values, axis=0), color=f"C{colour}", label=name, linewidth=1)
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
