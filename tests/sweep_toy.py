"""An app for the sweeps' tests: it notes when each run starts and ends, and can be made to wait, fail or crash."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from forge.apps import App, Outcome
from forge.errors import InputError
from forge.runs.settings import RunSettings
from forge.settings import setting


@dataclass(frozen=True, kw_only=True)
class ToySettings(RunSettings):
    data: Path | None = setting(None, "A file whose text becomes a metric.")
    desk: str = setting(".", "The folder of the ledger, and of the files hold-SEED that make a run wait.")
    fault: str = setting("", "raise, refuse or die.")


def install(folder):
    """Make the app a plugin. Returns what must be on the path."""
    info = folder / "site" / "toy-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[forge.apps]\ntoy = sweep_toy:ToyApp\n")
    return [str(info.parent), str(Path(__file__).parent)]


def ledger(desk, event):
    """The seed, process, parent process and data file of each such event so far."""
    lines = (desk / "ledger").read_text().splitlines() if (desk / "ledger").exists() else []
    rows = [line.split("\t") for line in lines]
    return [(int(seed), int(pid), int(parent), data) for kind, seed, pid, parent, data in rows if kind == event]


class ToyApp(App):
    settings_class = ToySettings
    recipes = {"default": {"max_steps": 3, "batch_size": 8}}

    def task(self, settings, extras):
        from toys import Regression

        return Regression()

    def train(self, session, task):
        settings = session.settings

        def note(event):
            with Path(settings.desk, "ledger").open("a") as file:
                file.write(f"{event}\t{settings.seed}\t{os.getpid()}\t{os.getppid()}\t{settings.data}\n")

        note("start")
        while Path(settings.desk, f"hold-{settings.seed}").exists():
            time.sleep(0.02)
        if settings.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if settings.fault == "raise":
            raise ZeroDivisionError("<b>no\nluck</b>")
        if settings.fault == "refuse":
            raise InputError(f"{settings.data} is not right.")
        fit = session.fit("main", task)
        note("end")
        text = settings.data.read_text() if settings.data else None
        return Outcome(fit, {"error": fit.metrics["error"], "text": text, "seed": -1}, ["Done."])

    def load(self, settings, saved):
        return saved.fill(self.task(settings, None).build_model())
