"""All that a model needs to know of its data. A run stores it as JSON."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from forge.heads.hamiltonian.structured.design import Frame
from forge_apps.hamiltonian.chart import Arm, Chart


def frozen(value: Any) -> Any:
    """JSON's lists as the tuples that they were."""
    if isinstance(value, dict):
        return {key: frozen(item) for key, item in value.items()}
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Layout:
    """
    rates: what the second half of a state is, and `rate_unit` its unit in the head.
    fits_gain: whether the velocities' factor on the positions' rates is a weight.
    interval: the usual time between the training rows.
    bodies: their names, and `symbols` their elements if they are atoms.
    """

    chart: Chart
    frame: Frame
    rates: Literal["velocities", "momenta"]
    rate_unit: tuple[float, ...]
    fits_gain: bool
    interval: float
    bodies: tuple[str, ...]
    symbols: tuple[str, ...]
    body_column: str | None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        values = frozen(stored)
        chart = Chart(**values["chart"] | {"arms": tuple(Arm(**arm) for arm in values["chart"]["arms"])})
        return cls(**values | {"chart": chart, "frame": Frame(**values["frame"])})

    @property
    def unit(self) -> np.ndarray:
        return np.array(self.frame.unit + self.rate_unit)

    @property
    def origin(self) -> np.ndarray:
        return np.pad(self.frame.origin, (0, self.chart.dim))

    def scaled(self, states: np.ndarray) -> np.ndarray:
        """States in the file's columns → in the coordinates and the head's units."""
        return (self.chart.inward(states) - self.origin) / self.unit

    def unscaled(self, states: np.ndarray) -> np.ndarray:
        return self.chart.outward(states * self.unit + self.origin)
