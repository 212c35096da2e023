"""Writing an analysis: its numbers as JSON, and one HTML page that needs no other file."""

import base64
import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import jinja2

from forge.analysis.section import Analysis, Section
from forge.files import write_file
from forge.runs.report import _render, _show
from forge.runs.session import json_ready

FORMAT_VERSION = 1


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
    images = {figure.name: _render(figure) for section in sections for figure in section.figures}
    for outdated in analysis.figures.glob("*.png"):
        outdated.unlink()
    for name, image in images.items():
        write_file(analysis.figures / f"{name}.png", image)
    environment = jinja2.Environment(loader=jinja2.PackageLoader("forge", ""), autoescape=True)
    environment.filters["show"] = lambda value: _show(json_ready(value))
    embedded = {name: base64.b64encode(image).decode() for name, image in images.items()}
    page = environment.get_template("analysis/page.html")
    write_file(analysis.report, page.render(results=analysis.results, sections=sections, images=embedded))
    write_file(analysis.results_file, json.dumps(analysis.results, indent=1, ensure_ascii=False) + "\n")
    return analysis
