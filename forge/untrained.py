"""Runs whose result is computed, not trained. They have the same folder as any other, and never load torch."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

from forge.apps import App
from forge.errors import DamagedFileError
from forge.files import write_file
from forge.runs.figures import Figure, ReportTable
from forge.runs.folder import Run
from forge.runs.results import run_results, write_json

_KEY = "forge-untrained"


@dataclass(frozen=True)
class Solution:
    """`description` is all that `load_solved` needs. It and `metrics` hold only what JSON can."""

    description: Mapping[str, Any]
    data_hash: str
    metrics: Mapping[str, Any]
    summary: Sequence[str]
    figures: Sequence[Figure] = ()
    tables: Sequence[ReportTable] = ()


class SolvingApp(App[Any], ABC):
    """An app that, under some settings, has nothing to train."""

    @abstractmethod
    def needs_training(self, settings: Any) -> bool:
        """If false, `solve` and `load_solved` take the place of `task`, `train` and `load`."""

    @abstractmethod
    def solve(self, settings: Any, run: Run) -> Solution:
        """Read the data, and write the app's own files into the run."""

    @abstractmethod
    def load_solved(self, description: Mapping[str, Any]) -> Any:
        """What `forge.load` returns for such a run."""


def is_untrained(app: App, settings: Any) -> TypeGuard[SolvingApp]:
    return isinstance(app, SolvingApp) and not app.needs_training(settings)


def solve(run: Run, app: SolvingApp, settings: Any) -> None:
    """Write the run's files. The caller holds the lock."""
    solution = app.solve(settings, run)
    from safetensors.numpy import save

    from forge.runs.report import write_report

    text = json.dumps(solution.description)
    write_file(run.model_file, save({}, {_KEY: f"{_checksum(text)} {text}"}))
    write_file(run.history_file, "")
    results = run_results(
        run, app.packages, data_hash=solution.data_hash, metrics=solution.metrics, summary=solution.summary
    )
    write_report(run, results, solution.figures, solution.tables)
    write_json(run.results_file, results)


def read_description(run: Run, step: int | None = None) -> dict[str, Any]:
    from safetensors import SafetensorError, safe_open

    path = run.weights_file(step)
    try:
        with safe_open(path, "np") as file:
            checksum, _, text = (file.metadata() or {}).get(_KEY, "").partition(" ")
    except SafetensorError as error:
        raise DamagedFileError(f"{path} is damaged: {error}.") from None
    if checksum != _checksum(text):
        raise DamagedFileError(f"{path} is damaged: its checksum does not match its contents.")
    return json.loads(text)


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
