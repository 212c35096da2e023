"""A property to learn, and how its values map to what the models see. Nothing here needs torch."""

from typing import NamedTuple

import numpy as np


class Target(NamedTuple):
    """
    log: the models see log₁₀ of the value.
    classes: the labels of 0 and 1, if it has two classes. The models then give the log-odds of the second.
    magnitude: it cannot be negative.
    """

    name: str
    unit: str = ""
    meaning: str = ""
    log: bool = False
    classes: tuple[str, ...] = ()
    magnitude: bool = False

    @property
    def error_unit(self) -> str:
        return "log₁₀ units" if self.log else self.unit

    def restore(self, values: np.ndarray) -> np.ndarray:
        """From the models' scale to the user's: the original units, or the second class's probability."""
        if self.classes:
            return (1 + np.tanh(values / 2)) / 2
        return 10 ** values.clip(-300, 300) if self.log else values

    def columns(self, values: np.ndarray, half_widths: np.ndarray | None) -> dict[str, np.ndarray]:
        """What `predict` adds to a table for this target. A row with no value is blank throughout."""
        columns = {f"{self.name}_predicted": self.restore(values)}
        if self.classes:
            labels = np.where(values > 0, self.classes[1], self.classes[0])
            columns[f"{self.name}_class"] = np.where(np.isnan(values), "", labels)
        elif half_widths is not None:
            lower = values - half_widths
            columns[f"{self.name}_lower"] = self.restore(lower.clip(min=0) if self.magnitude else lower)
            columns[f"{self.name}_upper"] = self.restore(values + half_widths)
        return columns
