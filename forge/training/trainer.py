"""The one training loop."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from time import perf_counter

import torch

from forge.progress import progress_bar
from forge.training.cohort import Cohort
from forge.training.devices import keep_freed_memory, pick_device, repeatable, seed_torch
from forge.training.extras import Extras
from forge.training.fit import Fit
from forge.training.interrupts import deferred_interrupts
from forge.training.population import group_members
from forge.training.settings import TrainSettings
from forge.training.task import Metrics, Task

log = logging.getLogger("forge")
BUILD_STEP = -1


class Recorder:
    """Where a population's progress is kept. This one keeps nothing."""

    def restore(self, fits: Sequence[Fit]) -> None:
        """Bring new members to where they had come before."""

    def checkpoint_due(self) -> bool:
        return False

    def checkpoint(self, fits: Sequence[Fit]) -> None:
        """Save all members."""

    def snapshot_due(self, fit: Fit) -> bool:
        return False

    def snapshot(self, fit: Fit) -> None:
        """Keep a member as it is now."""

    def logged(self, fit: Fit) -> None:
        """A row was added to the member's history."""


def new_fit(task: Task, settings: TrainSettings) -> Fit:
    """An untrained member. It is built on the CPU, so that a seed gives the same weights on any device."""
    cpu = torch.device("cpu")
    with repeatable(cpu):
        seed_torch(settings.seed, BUILD_STEP, cpu)
        model = task.build_model()
    if settings.precision == "float64":
        model.double()
    else:
        # Buffers keep their precision: units and reference energies need float64 beside float32 weights.
        for parameter in model.parameters():
            parameter.data = parameter.data.float()
    return Fit(settings, model.to(pick_device(settings.device)))


class Trainer:
    def __init__(self, task: Task, extras: Extras | None = None, recorder: Recorder | None = None) -> None:
        self.task, self.extras, self.recorder = task, extras or Extras(), recorder or Recorder()

    def train(self, members: Sequence[TrainSettings], title: str = "training") -> list[Fit]:
        """Train one model for each entry of `members`, batching those that can be."""
        fits = [new_fit(self.task, settings) for settings in members]
        self.recorder.restore(fits)
        if any(fit.status == "running" for fit in fits):
            self._train_all(fits, title)
        for fit in fits:
            fit.model.eval()
        return fits

    def _train_all(self, fits: Sequence[Fit], title: str) -> None:
        total = sum(fit.settings.budget for fit in fits)
        keep_freed_memory()
        with deferred_interrupts() as interrupt, progress_bar(title, total) as self._show:
            self._fits, self._interrupt = fits, interrupt
            for group in group_members(self.task, fits, self.extras):
                with repeatable(pick_device(group[0].settings.device)):
                    # When some members end, the rest go on as a smaller cohort.
                    while running := [fit for fit in group if fit.status == "running"]:
                        self._advance(Cohort(self.task, running, self.extras))
            self.recorder.checkpoint(fits)

    def _advance(self, cohort: Cohort) -> None:
        """Step until a member ends. Weights are logged or kept only once their loss has proved finite."""
        lead, recorder = cohort.lead, self.recorder
        done = sum(fit.steps if fit.status == "running" else fit.settings.budget for fit in self._fits)
        for taken in count():
            if self._interrupt.is_set() or recorder.checkpoint_due():
                cohort.sync()
                recorder.checkpoint(self._fits)
                if self._interrupt.is_set():
                    raise KeyboardInterrupt
            self._clock = perf_counter()
            finite = cohort.differentiate()
            if not all(finite):
                for member in (member for member, good in enumerate(finite) if not good):
                    self._abandon(cohort, member)
                break
            if lead.step % lead.settings.eval_every == 0 or lead.step in (lead.first_step, lead.horizon):
                with self._off_the_clock():
                    all_readings = cohort.readings()
                for fit, readings in zip(cohort.fits, all_readings, strict=True):
                    self._evaluate(cohort, fit, readings)
            self._charge(cohort)
            if recorder.snapshot_due(lead):
                cohort.sync()
                for fit in cohort.fits:
                    recorder.snapshot(fit)
            if any(fit.status != "running" for fit in cohort.fits):
                break
            self._clock = perf_counter()
            cohort.update()
            self._charge(cohort)
            self._show(done + (taken + 1) * len(cohort.fits), f"loss {lead.metrics['loss']:.3g}")
        cohort.disband()

    def _charge(self, cohort: Cohort) -> None:
        """Share the time on the clock among the members, so that their times add up to the wall's."""
        now = perf_counter()
        for fit in cohort.fits:
            fit.seconds += (now - self._clock) / len(cohort.fits)
        self._clock = now

    @contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        """What only measures and logs is not training time."""
        started = perf_counter()
        yield
        self._clock += perf_counter() - started

    def _abandon(self, cohort: Cohort, member: int) -> None:
        fit = cohort.fits[member]
        cohort.roll_back(member)
        fit.status = "diverged"
        self._evaluate(cohort, fit, {})
        log.warning(fit.message)

    @torch.no_grad()
    def _evaluate(self, cohort: Cohort, fit: Fit, readings: Metrics) -> None:
        if fit.history and fit.metrics["step"] == fit.step:
            return
        fit.model.eval()
        fit.evaluations.append(_numbers(self.task.evaluate(fit.model)))
        if fit.status == "running":
            if fit.settings.steps is None and fit.steps and self.task.should_stop(fit.evaluations):
                fit.status = "stopped"
            elif fit.step >= fit.horizon:
                fit.status = "finished"
        row = {"step": fit.step, "seconds": fit.seconds + (perf_counter() - self._clock) / len(cohort.fits)}
        with self._off_the_clock():
            measured = self.task.measure(fit.model) | {name: f(fit.model) for name, f in self.extras.metrics.items()}
            fit.history.append(row | readings | fit.evaluations[-1] | _numbers(measured))
            fit.model.train()
            self.recorder.logged(fit)


def _numbers(metrics: Metrics) -> Metrics:
    return {name: float(value) for name, value in metrics.items()}


def steps_within(task: Task, settings: TrainSettings, extras: Extras, seconds: float) -> int:
    """How many steps, with their evaluations, fit in `seconds`, judged from a short trial that is thrown away."""
    everyone = [new_fit(task, replace(member, max_steps=10**9)) for member in task.members(settings)]
    fits = group_members(task, everyone, extras)[0]
    with repeatable(pick_device(settings.device)):
        cohort = Cohort(task, fits, extras)
        times: list[float] = []
        while len(times) < 3 or sum(times[1:]) < min(2.0, seconds / 20):
            started = perf_counter()
            diverged = [member for member, finite in enumerate(cohort.differentiate()) if not finite]
            for member in diverged:
                cohort.roll_back(member)
            if not diverged:
                cohort.update()
            times.append(perf_counter() - started)
        started = perf_counter()
        with torch.no_grad():
            task.evaluate(fits[0].model.eval())
            task.measure(fits[0].model)
        evaluation = perf_counter() - started
    # The first step pays for imports and caches, so it is left out.
    per_step = sum(times[1:]) / len(times[1:]) / len(fits) + evaluation / settings.eval_every
    return max(1, math.floor(seconds / (per_step * len(everyone))))
