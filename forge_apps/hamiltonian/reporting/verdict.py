"""Whether a fit can be trusted, which is the first thing that a run says."""

import numpy as np

from forge_apps.hamiltonian.fitting.fits import Result
from forge_apps.hamiltonian.preparing.motion import Motion
from forge_apps.hamiltonian.reporting.conservation import NOISES, Balance
from forge_apps.hamiltonian.reporting.forecast import Forecast

# A forecast counts as good while its error, less the noise, is below this share of the naive forecast's.
GOOD_FORECAST = 0.15
WANDERING_ENERGY, ROUGH = 0.1, 0.02
CAUSES = "A thermostat, a drive, a magnetic force, collisions, sparse rows or a missing coordinate can cause that."


@np.errstate(all="ignore")
def misses(motion: Motion, learned: Forecast, naive: Forecast) -> tuple[int, float]:
    """How many forecasts fail, and the median time for which those hold."""
    noise = np.square(motion.noise[: motion.dim]).sum() * (motion.source.simulated is None)
    baseline = naive.rms(naive.miss)
    limit = GOOD_FORECAST**2 * np.maximum(baseline, np.median(baseline)) ** 2 + 1.5 * noise
    running = np.cumsum(np.where(learned.real, learned.miss**2, 0), axis=1) / learned.real.cumsum(1).clip(min=1)
    # A forecast that is no better than the naive one has failed, however much of that is noise.
    missed = ~((running[:, -1] <= limit) & (running[:, -1] < 0.8 * np.maximum(baseline, np.median(baseline)) ** 2))
    last_good = np.where(running <= limit[:, None], learned.elapsed, 0).max(1)
    return int(missed.sum()), float(np.median(last_good[missed])) if missed.any() else 0.0


def objection(result: Result, energy: Balance | None) -> str:
    """Why the data is not Hamiltonian, if it is not."""
    if result.shot is None:
        return ""
    if not result.follows_data:
        return "no law that was tried follows it for even one cycle"
    if energy and energy.unaccounted > max(WANDERING_ENERGY, NOISES * energy.noise, energy.lost / 2):
        return f"the best law's energy wanders by {energy.unaccounted:.0%} of the kinetic energy"
    return ""


def warnings(result: Result, objected: str, count: int, missed: int, holds_for: float) -> list[str]:
    """Sentences, for `missed` of `count` forecasts."""
    found = [f"The data is not Hamiltonian, as far as forge can find: {objected}."] * bool(objected)
    if missed:
        share = "the held-out motion" if missed == count else f"{missed} of the {count} held-out trajectories"
        horizon = f" beyond about {holds_for:.2g} units of time" if holds_for and not objected else ""
        found.append(f"This fit does not forecast {share}{horizon}.")
    if result.shot and result.misfit > ROUGH and not objected:
        found.append(
            f"The law is only a rough one: beyond the noise, it misses the data by {result.misfit:.0%} in a cycle."
        )
    return found
