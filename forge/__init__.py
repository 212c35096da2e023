"""forge learns the structure behind data, and then obeys it.

Importing it is quick: torch is loaded by the first call that needs it.
"""

from forge.analysis.section import Analysis
from forge.api import analyze, fit, load, predict, prepare, resume, train
from forge.errors import InputError
from forge.runs.folder import Run

__all__ = ["Analysis", "InputError", "Run", "analyze", "fit", "load", "predict", "prepare", "resume", "train"]
