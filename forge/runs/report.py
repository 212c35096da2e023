"""The report: one HTML page that needs no other file."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from forge.files import write_file
from forge.runs.figures import Figure, ReportTable
from forge.runs.folder import Run


def _show(value: Any) -> str:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list):
        return ", ".join(map(_show, value)) or "none"
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_show(item)}" for key, item in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "–" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def write_report(
    run: Run, results: Mapping[str, Any], figures: Sequence[Figure], tables: Sequence[ReportTable]
) -> None:
    write_page(run.path, results, figures, tables, run.config)


def write_page(
    folder: Path,
    results: Mapping[str, Any],
    figures: Sequence[Figure],
    tables: Sequence[ReportTable],
    settings: Mapping[str, Any],
) -> None:
    """Write report.html and figures/. Of `results`, a page that is no run's needs only `app` and `summary`."""
    # A page gets passed around, and where its author keeps their files is not its readers' business.
    settings = {key: without_folders(value) for key, value in settings.items()}
    content = {"results": results, "tables": tables, "settings": settings}
    render_page("runs/report.html", folder / "report.html", folder / "figures", figures, content)


def render_page(
    template: str, path: Path, figure_folder: Path, figures: Sequence[Figure], content: Mapping[str, Any]
) -> None:
    """Write a page from one of forge's templates, and its figures as files too."""
    images = {}
    for figure in figures:
        from forge.runs.drawing import as_png

        write_file(figure_folder / f"{figure.name}.png", image := as_png(figure))
        images[figure.name] = base64.b64encode(image).decode()
    environment = jinja2.Environment(loader=jinja2.PackageLoader("forge", ""), autoescape=True)
    environment.filters["show"] = _show
    write_file(path, environment.get_template(template).render(figures=figures, images=images, **content))


def without_folders(value: Any) -> Any:
    if isinstance(value, list):
        return [without_folders(item) for item in value]
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
