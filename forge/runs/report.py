"""The report: one HTML page that needs no other file."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib.rcsetup import cycler

from forge.files import write_file
from forge.runs.figures import Figure, ReportTable
from forge.runs.folder import Run

_STYLE: Any = {
    # Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
    "axes.prop_cycle": cycler(color=["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "legend.frameon": False,
    "legend.fontsize": "small",
    "text.usetex": False,
}


def _render(figure: Figure) -> bytes:
    # A diverged model's figures overflow, and users' labels may need glyphs that the font lacks.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        canvas = matplotlib.figure.Figure((7.0 if figure.panels == 1 else 10.0, 3.8), layout="constrained")
        figure.draw(*canvas.subplots(1, figure.panels, squeeze=False)[0])
        image = io.BytesIO()
        canvas.savefig(image, format="png", dpi=130)
    return image.getvalue()


def _show(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return ", ".join(map(_show, value))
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
        write_file(figure_folder / f"{figure.name}.png", image := _render(figure))
        images[figure.name] = base64.b64encode(image).decode()
    environment = jinja2.Environment(loader=jinja2.PackageLoader("forge", ""), autoescape=True)
    environment.filters["show"] = _show
    write_file(path, environment.get_template(template).render(figures=figures, images=images, **content))


def without_folders(value: Any) -> Any:
    if isinstance(value, list):
        return [without_folders(item) for item in value]
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
