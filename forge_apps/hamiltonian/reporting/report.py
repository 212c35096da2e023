"""The verdict, scores and figures of a Hamiltonian run."""

from pathlib import Path
from typing import Any

import numpy as np

from forge.apps import Outcome
from forge.runs.figures import Figure, loss_figure
from forge.runs.session import Session
from forge.training.fit import Fit
from forge.words import counted, first_few
from forge_apps.hamiltonian.fitting.fits import Result
from forge_apps.hamiltonian.preparing.motion import Motion
from forge_apps.hamiltonian.recording import evenly
from forge_apps.hamiltonian.reporting import exports, figures, verdict
from forge_apps.hamiltonian.reporting.conservation import balances
from forge_apps.hamiltonian.reporting.findings import Findings, add_balances, add_equilibria, add_law, add_search
from forge_apps.hamiltonian.reporting.forecast import (
    Course,
    Forecast,
    drift,
    forecast,
    naive_forecast,
    plan_course,
    starting_states,
)
from forge_apps.hamiltonian.reporting.physics import read_physics
from forge_apps.hamiltonian.settings import HamiltonianSettings

LEARNED, MLP, NAIVE = "learned", "unconstrained MLP", "naive"


def _true_drift(motion: Motion, result: Forecast) -> np.ndarray:
    assert motion.source.true_energy
    with np.errstate(all="ignore"):
        return drift(motion.source.true_energy(result.states))


def _scores(motion: Motion, result: Forecast) -> dict[str, Any]:
    final, rmse = result.error()[:, -1], result.rms(result.error(positions_only=True))
    scores = {
        "state_error": np.median(final),
        "worst_state_error": final.max(),
        "position_rmse": np.median(rmse),
        "worst_position_rmse": rmse.max(),
    }
    if motion.source.true_energy:
        largest = _true_drift(motion, result).max(1)
        scores |= {"energy_drift": largest.mean(), "worst_energy_drift": largest.max()}
    return scores


def _describe(scores: dict[str, Any], several: bool) -> str:
    def spread(name: str) -> str:
        return f"{scores[name]:.2g}" + (f" (worst {scores[f'worst_{name}']:.2g})" if several else "")

    if "energy_drift" in scores:
        return f"median final state error {spread('state_error')}, true-energy drift {spread('energy_drift')}"
    return f"{'median ' * several}position RMSE {spread('position_rmse')} in the data's units"


def _forecast_figures(
    motion: Motion, fit: Fit, course: Course, forecasts: dict[str, Forecast], naive: Forecast
) -> list[Figure]:
    learned, model, simulated = forecasts[LEARNED], fit.model, motion.source.true_energy is not None
    rows = course.rows if len(motion.noise) > motion.dim else course.rows[: figures.ORBITS_SHOWN]
    scaled = motion.rows.values[rows]
    if len(motion.noise) == motion.dim:
        scaled = motion.states(motion.rows, rows.ravel())[0].reshape(*rows.shape, -1)
    measured = motion.layout.unscaled(scaled)
    errors = {name: one.error(positions_only=not simulated) for name, one in (forecasts | {NAIVE: naive}).items()}
    caption = "The forecast's distance from the held-out data, beside the naive one's."
    plane = (
        motion.dim > 1
        and len(motion.layout.chart.free) == motion.source.dim
        and not motion.periodic
        and not motion.source.symbols
    )
    made = [
        figures.orbit_figure(forecasts, model, plane),
        figures.curve_figure("error", caption, learned, errors, "state error" if simulated else "position error"),
        figures.phase_figure(learned, measured[: figures.ORBITS_SHOWN], model.columns),
    ]
    if simulated:
        caption = "Drift of the system's true energy along each forecast. The learner was never told this energy."
        drifts = {name: _true_drift(motion, one) for name, one in forecasts.items()}
        made.append(figures.curve_figure("energy", caption, learned, drifts, "true-energy drift"))
    elif model.has_energy:
        caption = (
            "Change of the learned H along the held-out measurements, and along the forecast. A symplectic forecast "
            "conserves its own H whether or not it is right, so the data is the test. Friction shows in both."
        )
        shown = slice(len(measured))
        drifts = {
            "forecast": drift(model.energy(learned.states[shown])),
            "held-out data": drift(model.energy(measured)),
        }
        along = Forecast(*(part[shown] for part in vars(learned).values()))
        made.append(figures.curve_figure("energy", caption, along, drifts, "change of the learned H"))
    return made


def _physics(session: Session[HamiltonianSettings], result: Result, found: Findings) -> list[Figure]:
    motion, model, layout = result.motion, result.fit.model, result.motion.layout
    physics = read_physics(model, motion, result.shot)
    exports.write_potential(session, physics)
    if result.shot:
        add_law(found, model, physics, layout.rates == "momenta" or motion.masses_known or bool(layout.symbols))
        add_equilibria(found, model, physics)
    made = [figures.potential_figure(physics)] * bool(physics.profiles)
    if motion.dim == 2 and not (result.shot and model.structured.radial):
        visited = evenly(motion.sample[:, :2].numpy(), 1500) * layout.frame.unit + layout.frame.origin
        made.append(figures.map_figure(model, physics, visited))
    return made


def _data_lines(motion: Motion) -> list[str]:
    lines = list(motion.source.notes)
    if count := int(motion.wrong.sum()):
        first, *others = motion.source.recording.origin[motion.wrong]
        places = first_few([motion.source.place(first), *(line for file, line, _ in others if file == first[0])], 8)
        lines.append(f"Left out {counted(count, 'outlier')}, listed in outliers.csv: {places}.")
    # A report gets passed around, and where its author keeps their files is not its readers' business.
    for path in motion.source.files:
        lines = [line.replace(path, Path(path).name) for line in lines]
    return lines


def conclude(session: Session[HamiltonianSettings], result: Result, baseline: Fit | None) -> Outcome:
    motion, fit, found = result.motion, result.fit, Findings()
    course = plan_course(motion, result.length)
    starts = starting_states(fit.model, motion, course)
    models = {LEARNED: fit.model} | ({MLP: baseline.model} if baseline else {})
    forecasts = {name: forecast(model, motion, course, starts) for name, model in models.items()}
    learned, naive = forecasts[LEARNED], naive_forecast(motion, course, starts)
    count, steps = len(learned.truth), learned.truth.shape[1] - 1
    missed, holds_for = verdict.misses(motion, learned, naive)
    scores = _scores(motion, learned) | {"baseline_position_rmse": _scores(motion, naive)["position_rmse"]}

    conserved = balances(fit.model, motion) if result.follows_data else []
    objected, physics_figures = verdict.objection(result, conserved[0] if conserved else None), []
    # Numbers read off a law that the data does not obey would only mislead.
    if fit.model.has_energy and not objected:
        physics_figures = _physics(session, result, found)
        if conserved:
            add_balances(found, conserved)
    if result.search:
        add_search(found, result.search)
    exports.write_states(session, result)
    exports.write_outliers(session, motion)

    course_words = f"{count} held-out trajectories of up to" if count > 1 else "the held-out"
    span = f"{steps:,} steps, or {learned.elapsed.max():.4g} units of time"
    scored = f"Rolled out over {course_words} {span}: {_describe(scores, count > 1)}."
    summary = [
        " ".join([*verdict.warnings(result, objected, count, missed, holds_for), scored]),
        *[verdict.CAUSES] * bool(objected),
        f"A naive forecast, of no motion, has a position RMSE of {scores['baseline_position_rmse']:.2g}, "
        f"against this model's {scores['position_rmse']:.2g}.",
    ]
    metrics = {"head": session.settings.head, "forecast_steps": steps, "missed_trajectories": missed} | scores
    metrics |= {"hamiltonian": not objected, "misfit": result.misfit} if result.shot else {}
    if baseline:
        rival = _scores(motion, forecasts[MLP])
        metrics |= {f"mlp_{name}": value for name, value in rival.items()}
        summary.append(f"The paper's unconstrained MLP: {_describe(rival, count > 1)}.")
    summary += [*found.lines, *_data_lines(motion)]
    made = _forecast_figures(motion, fit, course, forecasts, naive)
    made[2:2] = physics_figures
    if not result.shot:
        made.append(loss_figure(session.history()))
    return Outcome(fit, metrics | found.metrics | {"outliers": int(motion.wrong.sum())}, summary, made, found.tables)
