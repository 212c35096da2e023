"""Writing an analysis: its numbers as JSON, and one HTML page that needs no other file."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from forge.analysis.section import Analysis, Section
from forge.runs.folder import FORMAT_VERSION
from forge.runs.report import render_page
from forge.runs.results import json_ready, write_json


def write_analysis(folder: Path, app: str, names: Sequence[str], sections: Sequence[Section]) -> Analysis:
    results = {
        "format_version": FORMAT_VERSION,
        "app": app,
        "forge": version("forge-dad"),
        "sources": names,
        "summary": [section.finding for section in sections if section.headline],
        "findings": {section.title: section.finding for section in sections},
    }
    for section in sections:
        if clash := results.keys() & section.results.keys():
            raise ValueError(f"Two sections of one analysis both have the result {min(clash)!r}.")
        results.update(section.results)
    analysis = Analysis(folder, json_ready(results))
    for outdated in analysis.figures.glob("*.png"):
        outdated.unlink()
    figures = [figure for section in sections for figure in section.figures]
    content = {"results": analysis.results, "sections": sections}
    render_page("analysis/page.html", analysis.report, analysis.figures, figures, content)
    write_json(analysis.results_file, analysis.results)
    return analysis
