"""The verdict, scores and figures of a Hamiltonian run."""

from typing import Any

import numpy as np

from forge.apps import Outcome
from forge.runs.figures import Figure, loss_figure
from forge.runs.session import Session
from forge.training.fit import Fit
from forge_apps.hamiltonian.figures import curve_figure, orbit_figure
from forge_apps.hamiltonian.forecast import Forecast, drift, forecast, mean_forecast
from forge_apps.hamiltonian.settings import HamiltonianSettings
from forge_apps.hamiltonian.task import MotionTask

# A forecast counts as good when its error is below this share of the naive forecast's.
GOOD_FORECAST = 0.1
LEARNED, MLP = "learned", "unconstrained MLP"


def _scores(task: MotionTask, result: Forecast) -> dict[str, Any]:
    final, rmse = result.error()[:, -1], result.position_rmse()
    scores = {
        "state_error": np.median(final),
        "worst_state_error": final.max(),
        "position_rmse": np.median(rmse),
        "worst_position_rmse": rmse.max(),
    }
    if task.motion.true_energy:
        largest = _true_drift(task, result).max(1)
        scores |= {"energy_drift": largest.mean(), "worst_energy_drift": largest.max()}
    return scores


def _true_drift(task: MotionTask, result: Forecast) -> np.ndarray:
    assert task.motion.true_energy
    with np.errstate(all="ignore"):
        return drift(task.motion.true_energy(result.states))


def _describe(scores: dict[str, Any], several: bool) -> str:
    def spread(name: str) -> str:
        return f"{scores[name]:.2g}" + (f" (worst {scores[f'worst_{name}']:.2g})" if several else "")

    if "energy_drift" in scores:
        return f"median final state error {spread('state_error')}, true-energy drift {spread('energy_drift')}"
    return f"{'median ' * several}position RMSE {spread('position_rmse')} in the data's units"


def conclude(
    session: Session[HamiltonianSettings], task: MotionTask, fit: Fit, head: str, baseline: Fit | None
) -> Outcome:
    motion = task.motion
    forecasts = {LEARNED: forecast(fit.model, motion)} | ({MLP: forecast(baseline.model, motion)} if baseline else {})
    learned, naive = forecasts[LEARNED], mean_forecast(motion)
    count, steps = len(learned.truth), learned.truth.shape[1] - 1
    metrics = {"head": head, "forecast_steps": steps} | _scores(task, learned)
    metrics["baseline_position_rmse"] = np.median(naive.position_rmse())
    missed = int((learned.position_rmse() > GOOD_FORECAST * metrics["baseline_position_rmse"]).sum())
    metrics["missed_trajectories"] = missed
    share = "the held-out motion" if missed == count else f"{missed} of the {count} held-out trajectories"

    span = f"{steps:,} steps, or {learned.elapsed.max():.4g} units of time"
    summary = [
        (f"This fit does not forecast {share}. " if missed else "")
        + f"Rolled out over {f'{count} held-out trajectories of up to' if count > 1 else 'the held-out'} {span}: "
        + f"{_describe(metrics, count > 1)}.",
        f"Always guessing the mean gives a position RMSE of {metrics['baseline_position_rmse']:.2g}, "
        f"against this model's {metrics['position_rmse']:.2g}.",
    ]
    if baseline:
        scores = _scores(task, forecasts[MLP])
        metrics |= {f"mlp_{name}": value for name, value in scores.items()}
        summary.append(f"The paper's unconstrained MLP: {_describe(scores, count > 1)}.")

    errors = {
        name: one.error(positions_only=not motion.true_energy)
        for name, one in (forecasts | {"the mean": naive}).items()
    }
    quantity = "state error" if motion.true_energy else "position error"
    caption = "The forecast's distance from the held-out data, beside that of always guessing the mean."
    figures = [orbit_figure(forecasts, motion.columns), curve_figure("error", caption, learned, errors, quantity)]
    if motion.true_energy:
        caption = "Drift of the system's true energy along each forecast. The learner was never told this energy."
        drifts = {name: _true_drift(task, one) for name, one in forecasts.items()}
        figures.append(curve_figure("energy", caption, learned, drifts, "true-energy drift"))
    elif (energy := fit.model.energy(learned.truth)) is not None:
        metrics["learned_energy_drift"] = drift(energy).max(1).mean()
        summary.append(f"Along the held-out measurements, the learned H drifts by at most {drift(energy).max():.2g}.")
        figures.append(_measured_energy_figure(fit, energy, forecasts))

    tried = [stage for stage in session.stages if stage.name.startswith("try-")]
    choice = ", ".join(f"{stage.name[4:]} {stage.fits[0].metrics['rollout_error']:.2g}" for stage in tried)
    summary.append(
        f"Trained the {head} head for {session.steps:,} steps in {session.seconds:.3g} s."
        + (f" It was chosen by rollout error on training data set aside: {choice}." if choice else "")
    )
    summary += [*motion.notes, *([f"Nothing was fitted across {task.gaps:,} gaps in time."] if task.gaps else [])]
    return Outcome(
        fit, metrics, summary, [*figures, loss_figure([row for row in session.history() if row["fit"] == "main"])]
    )


def _measured_energy_figure(fit: Fit, energy: np.ndarray, forecasts: dict[str, Forecast]) -> Figure:
    drifts = {"held-out data": drift(energy)}
    if MLP in forecasts:
        drifts[f"{MLP}'s forecast"] = drift(fit.model.energy(forecasts[MLP].states))
    caption = (
        "Drift of the learned H along the held-out measurements. The true energy of measured motion is unknown, "
        "and a symplectic forecast conserves its own H whether or not it is right, so the data is the test."
    )
    return curve_figure("energy", caption, forecasts[LEARNED], drifts, "drift of the learned H")
