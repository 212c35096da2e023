"""What an app's `analyze` step returns, and what the caller of `forge.analyze` gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from forge.runs.figures import Figure, ReportTable


@dataclass(frozen=True)
class Section:
    """One question of the page, with its answer.

    finding: the answer with its control, or a plain statement of why there is none.
    notes: paragraphs that follow it.
    results: its entries at the top level of analysis.json. They may hold NumPy's values.
    headline: whether the finding is also printed, and shown at the top of the page.
    """

    title: str
    finding: str
    notes: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    tables: Sequence[ReportTable] = ()
    results: Mapping[str, Any] = field(default_factory=dict)
    headline: bool = True


@dataclass(frozen=True)
class Analysis:
    """An analysis on disk. `results` is the content of analysis.json."""

    path: Path
    results: dict[str, Any] = field(repr=False)

    @property
    def results_file(self) -> Path:
        return self.path / "analysis.json"

    @property
    def report(self) -> Path:
        return self.path / "analysis.html"

    @property
    def figures(self) -> Path:
        return self.path / "analysis-figures"

    @property
    def summary(self) -> list[str]:
        return self.results["summary"]
