"""Run a grid of settings for any app, on this machine or on a Dask cluster."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from forge.apps import Command
from forge.settings import setting
from forge.sweeps.driver import SweepOptions, sweep
from forge.sweeps.folder import summarize


@dataclass(frozen=True, kw_only=True)
class SweepSettings(SweepOptions):
    file: Path = setting(help="A TOML file with app, [settings] and [grid].", positional=True)


class SweepCommand(Command):
    settings_class = SweepSettings

    def execute(self, settings: SweepSettings) -> Sequence[str]:
        options = asdict(settings)
        result = sweep(options.pop("file"), **options)
        rows = result.rows
        if all(row["status"] == "failed" for row in rows):
            raise OSError(None, f"Every run failed. The first: {rows[0]['reason'].removesuffix('.')}", result.table)
        return [*summarize(rows), f"Table: {result.table}", f"Report: {result.report}"]
