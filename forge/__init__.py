"""forge learns the structure behind data, and then obeys it.

Importing it is quick: torch is loaded by the first call that needs it.
"""

from forge.analysis.section import Analysis
from forge.api import analyze, fit, load, predict, prepare, resume, train
from forge.errors import InputError
from forge.runs.folder import Run
from forge.sweeps.driver import sweep
from forge.sweeps.folder import Sweep

__all__ = [
    "Analysis",
    "InputError",
    "Run",
    "Sweep",
    "analyze",
    "fit",
    "load",
    "predict",
    "prepare",
    "resume",
    "sweep",
    "train",
]
