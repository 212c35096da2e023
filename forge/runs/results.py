"""A run's results.json, and the JSON of anything else. Nothing here needs torch."""

import json
import math
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from forge.files import write_file
from forge.registry import APPS, provider
from forge.runs.folder import FORMAT_VERSION, Run


def json_ready(value: Any) -> Any:
    """NumPy's values as Python's, and null for what JSON has no number for."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """`content` must be `json_ready`."""
    write_file(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def run_results(run: Run, packages: Sequence[str], **fields: Any) -> dict[str, Any]:
    """The content of results.json. `fields` add to, or replace, those of a run that trained nothing."""
    versions = {name: found.version for name in ("forge-dad", *packages) for found in [*distributions(name=name)][:1]}
    untrained = {
        "format_version": FORMAT_VERSION,
        "app": run.app,
        "provider": next(provider(entry) for entry in APPS.entries() if entry.name == run.app),
        "steps": 0,
        "train_seconds": 0.0,
        "device": "cpu",
        "versions": {"python": platform.python_version()} | versions,
        "fits": [],
    }
    return json_ready(untrained | fields)
