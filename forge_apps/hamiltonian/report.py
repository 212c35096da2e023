"""The verdict, scores and figures of a Hamiltonian run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from forge.apps import Outcome
from forge.runs.figures import Figure, loss_figure
from forge.runs.session import Session
from forge.training.fit import Fit
from forge_apps.hamiltonian import exports, figures
from forge_apps.hamiltonian.conservation import NOISES, Balance, balances
from forge_apps.hamiltonian.findings import Findings, add_balances, add_equilibria, add_law, add_search
from forge_apps.hamiltonian.fits import Result
from forge_apps.hamiltonian.forecast import (
    Course,
    Forecast,
    drift,
    forecast,
    naive_forecast,
    plan_course,
    starting_states,
)
from forge_apps.hamiltonian.motion import Motion
from forge_apps.hamiltonian.physics import read_physics
from forge_apps.hamiltonian.recording import evenly
from forge_apps.hamiltonian.settings import HamiltonianSettings

# A forecast counts as good while its error, less the noise, is below this share of the naive forecast's.
GOOD_FORECAST = 0.15
WANDERING_ENERGY, ROUGH = 0.1, 0.02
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


@np.errstate(all="ignore")
def _misses(motion: Motion, learned: Forecast, naive: Forecast) -> tuple[int, float]:
    """How many forecasts fail, and the median time for which those hold."""
    noise = np.square(motion.noise[: motion.dim]).sum() * (motion.source.simulated is None)
    baseline = naive.rms(naive.miss)
    limit = GOOD_FORECAST**2 * np.maximum(baseline, np.median(baseline)) ** 2 + 1.5 * noise
    running = np.cumsum(np.where(learned.real, learned.miss**2, 0), axis=1) / learned.real.cumsum(1).clip(min=1)
    # A forecast that is no better than the naive one has failed, however much of that is noise.
    missed = ~((running[:, -1] <= limit) & (running[:, -1] < 0.8 * np.maximum(baseline, np.median(baseline)) ** 2))
    last_good = np.where(running <= limit[:, None], learned.elapsed, 0).max(1)
    return int(missed.sum()), float(np.median(last_good[missed])) if missed.any() else 0.0


def _doubt(result: Result, energy: Balance | None) -> str:
    """Why the data is not Hamiltonian, if it is not."""
    if result.shot is None:
        return ""
    if not result.follows_data:
        return "no law that was tried follows it for even one cycle"
    if energy and energy.unaccounted > max(WANDERING_ENERGY, NOISES * energy.noise, energy.lost / 2):
        return f"the best law's energy wanders by {energy.unaccounted:.0%} of the kinetic energy"
    return ""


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


def _physics(
    session: Session[HamiltonianSettings], result: Result, found: Findings
) -> tuple[list[Figure], Sequence[Balance]]:
    motion, model, layout = result.motion, result.fit.model, result.motion.layout
    # Numbers read off a law that the data does not obey would only mislead.
    if not model.has_energy or (result.shot and not result.follows_data):
        return [], []
    physics, conserved = read_physics(model, motion, result.shot), []
    exports.write_potential(session, physics)
    if result.shot:
        add_law(found, model, physics, layout.rates == "momenta" or motion.masses_known or bool(layout.symbols))
        add_equilibria(found, model, physics)
        add_balances(found, conserved := balances(model, motion))
    made = [figures.potential_figure(physics)] * bool(physics.profiles)
    if motion.dim == 2 and not (result.shot and model.structured.radial):
        visited = evenly(motion.sample[:, :2].numpy(), 1500) * layout.frame.unit + layout.frame.origin
        made.append(figures.map_figure(model, physics, visited))
    return made, conserved


def _data_lines(motion: Motion) -> list[str]:
    lines = list(motion.source.notes)
    if count := int(motion.wrong.sum()):
        places = [motion.source.place(origin) for origin in motion.source.recording.origin[motion.wrong][:1]]
        others = "".join(f", {line}" for line in motion.source.recording.origin[motion.wrong][1:8, 1])
        lines.append(f"Left out {count:,} outliers, listed in outliers.csv: {places[0]}{others}{', …' * (count > 8)}.")
    # A report gets passed around, and where its author keeps their files is not its readers' business.
    for path in motion.source.files:
        lines = [line.replace(path, exports.file_name(path)) for line in lines]
    return lines


def conclude(session: Session[HamiltonianSettings], result: Result, baseline: Fit | None) -> Outcome:
    motion, fit, found = result.motion, result.fit, Findings()
    course = plan_course(motion, result.length)
    starts = starting_states(fit.model, motion, course)
    models = {LEARNED: fit.model} | ({MLP: baseline.model} if baseline else {})
    forecasts = {name: forecast(model, motion, course, starts) for name, model in models.items()}
    learned, naive = forecasts[LEARNED], naive_forecast(motion, course, starts)
    count, steps = len(learned.truth), learned.truth.shape[1] - 1
    missed, holds_for = _misses(motion, learned, naive)
    scores = _scores(motion, learned) | {"baseline_position_rmse": _scores(motion, naive)["position_rmse"]}

    physics_figures, conserved = _physics(session, result, found)
    doubt = _doubt(result, conserved[0] if conserved else None)
    if doubt:
        found, physics_figures = Findings(), []
        (session.run.path / "potential.csv").unlink(missing_ok=True)
    if result.search:
        add_search(found, result.search)
    exports.write_states(session, result)
    exports.write_outliers(session, motion)

    misfit = result.misfit if result.shot else 0.0
    rough = misfit > ROUGH and not doubt
    share = "the held-out motion" if missed == count else f"{missed} of the {count} held-out trajectories"
    span = f"{steps:,} steps, or {learned.elapsed.max():.4g} units of time"
    verdict = f"This fit does not forecast {share}" + f" beyond about {holds_for:.2g} units of time" * bool(
        holds_for and not doubt
    )
    summary = [
        f"The data is not Hamiltonian, as far as forge can find: {doubt}. " * bool(doubt)
        + f"{verdict}. " * bool(missed)
        + f"The law is only a rough one: beyond the noise, it misses the data by {misfit:.0%} within a cycle. " * rough
        + f"Rolled out over {f'{count} held-out trajectories of up to' if count > 1 else 'the held-out'} {span}: "
        + f"{_describe(scores, count > 1)}.",
        f"A naive forecast, of no motion, has a position RMSE of {scores['baseline_position_rmse']:.2g}, "
        f"against this model's {scores['position_rmse']:.2g}.",
    ]
    if doubt:
        summary.append(
            "A thermostat, a drive, a magnetic force, rows too far apart or a missing coordinate can cause that."
        )
    metrics = {"head": session.settings.head, "forecast_steps": steps, "missed_trajectories": missed} | scores
    metrics |= {"hamiltonian": not doubt, "misfit": misfit} if result.shot else {}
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
