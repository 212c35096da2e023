"""What an entry of `forge.apps` provides. Importing this needs no torch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from forge.analysis.section import Section
from forge.analysis.sources import AnalyzeSettings, Source
from forge.errors import InputError
from forge.runs.figures import Figure, ReportTable, loss_figure
from forge.runs.settings import PredictSettings, RunSettings
from forge.settings import Settings

if TYPE_CHECKING:
    from forge.runs.saved import SavedModel
    from forge.runs.session import Session
    from forge.training.extras import Extras
    from forge.training.fit import Fit
    from forge.training.task import Task

AppSettings = TypeVar("AppSettings", bound=RunSettings)


class Command(ABC):
    """An entry that trains nothing. The first line of its module's docstring is its help."""

    settings_class: type[Settings] = Settings

    @abstractmethod
    def execute(self, settings: Any) -> Sequence[str]:
        """Do the work, and return the lines to print."""


@dataclass(frozen=True)
class Outcome:
    """How a run ended: the fit whose model it keeps, and what to tell the user."""

    fit: Fit
    metrics: Mapping[str, Any]
    summary: Sequence[str]
    figures: Sequence[Figure] = ()
    tables: Sequence[ReportTable] = ()


class App(ABC, Generic[AppSettings]):
    """An entry that trains. The first line of its module's docstring is its help."""

    settings_class: type[AppSettings] = RunSettings  # type: ignore[assignment]
    predict_settings_class: type[PredictSettings] = PredictSettings
    analyze_settings_class: type[AnalyzeSettings] = AnalyzeSettings
    recipes: Mapping[str, Mapping[str, Any]] = {"default": {}}
    packages: Sequence[str] = ()
    """Distributions whose versions a run records, beside forge, torch and NumPy."""

    def recipe_for(self, head: str | None) -> str:
        """The recipe to use when none is named."""
        return "default"

    def recipe(self, name: str, asked: Mapping[str, Any]) -> Mapping[str, Any]:
        """The values of one of `recipes`. They may follow what the user `asked` for, such as the head or the data."""
        return self.recipes[name]

    @abstractmethod
    def task(self, settings: AppSettings, extras: Extras) -> Task:
        """Read and check the data. Raise `InputError` for anything that the user must mend."""

    def train(self, session: Session[AppSettings], task: Any) -> Outcome:
        """Ask the session for each fit, and score the result. By default there is one fit."""
        fit = session.fit("main", task)
        metrics = {name: value for name, value in fit.metrics.items() if name not in ("step", "seconds")}
        summary = [f"{name}: {value:.4g}" for name, value in metrics.items() if not name.endswith("_norm")]
        return Outcome(fit, metrics, summary, [loss_figure(session.history())])

    @abstractmethod
    def load(self, settings: AppSettings, saved: SavedModel) -> Any:
        """Rebuild the model without its training data. `forge.load` returns this."""

    def predict(self, model: Any, settings: Any) -> Sequence[str]:
        """Write `settings.output` from `settings.input`, and return the lines to print."""
        raise InputError("This app has no `predict`. Use its model from Python, through forge.load.")

    def analyze(self, sources: Sequence[Source], settings: Any) -> Sequence[Section]:
        """The sections of the page about these runs or NPZ files. By default, the runs stand side by side."""
        from forge.analysis.overview import overview

        return overview(sources)

    def only_adds_data(self, parent: AppSettings, branch: AppSettings) -> bool:
        """Whether a branch with other data still holds out nothing that its parent trained on."""
        return False
