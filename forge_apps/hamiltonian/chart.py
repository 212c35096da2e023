"""The map between a file's columns and the coordinates that are free to move."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Arm:
    """Two columns that stay `length` from a pivot. The pivot rides on the `parent` columns, if there are any.

    Its coordinate is the angle from the direction `rest`, positive from the first column's axis to the second's.
    """

    columns: tuple[int, int]
    parent: tuple[int, ...]
    pivot: tuple[float, float]
    length: float
    rest: float

    def plane(self, values: np.ndarray) -> np.ndarray:
        """The two columns as complex numbers, less the parent's."""
        return _complex(values, self.columns) - _complex(values, self.parent)


def _complex(values: np.ndarray, pair: tuple[int, ...]) -> np.ndarray:
    return values[..., pair[0]] + 1j * values[..., pair[1]] if pair else np.zeros(values.shape[:-1], dtype=complex)


@dataclass(frozen=True)
class Chart:
    """The coordinates are the `free` columns times their `factors`, which turn degrees to radians, then the arms.

    columns: the names of the positions, and then of their velocities or momenta.
    resting: the value of each position column that is constant.
    rails: a column, another that it follows along a straight line, and the slope. `resting` is the intercept.
    slack: how far from the constraints each column may be, in a state that obeys them.
    """

    columns: tuple[str, ...]
    free: tuple[int, ...]
    factors: tuple[float, ...]
    resting: tuple[float, ...]
    slack: tuple[float, ...]
    arms: tuple[Arm, ...]
    rails: tuple[tuple[int, int, float], ...]

    @property
    def dim(self) -> int:
        return len(self.free) + len(self.arms)

    @property
    def names(self) -> list[str]:
        names = [self.columns[index] for index in self.free]
        for first, second in ([self.columns[index] for index in arm.columns] for arm in self.arms):
            body = first.rpartition("_")[0]
            names.append(f"{body}_angle" if body and second.startswith(body) else f"angle({first}, {second})")
        return names

    @property
    def shown(self) -> np.ndarray:
        """What turns each coordinate back into its column's unit."""
        return 1 / np.array([*self.factors, *(1.0 for _ in self.arms)])

    def inward(self, values: np.ndarray) -> np.ndarray:
        """Positions, with or without their rates, in the file's columns → the same in the coordinates."""
        positions, *rates = np.split(values, values.shape[-1] // len(self.resting), axis=-1)
        offsets = [arm.plane(positions) - complex(*arm.pivot) for arm in self.arms]
        parts = [positions[..., list(self.free)] * self.factors]
        parts += [np.angle(at * np.exp(-1j * arm.rest))[..., None] for arm, at in zip(self.arms, offsets, strict=True)]
        for rate in rates:
            parts.append(rate[..., list(self.free)] * self.factors)
            for arm, at in zip(self.arms, offsets, strict=True):
                parts.append((arm.plane(rate) * np.exp(-1j * np.angle(at))).imag[..., None] / arm.length)
        return np.concatenate(parts, axis=-1)

    def outward(self, states: np.ndarray) -> np.ndarray:
        both = np.stack(np.split(states, 2, axis=-1))
        values = np.zeros((*both.shape[:-1], len(self.resting)))
        values[0] = self.resting
        values[..., list(self.free)] = both[..., : len(self.free)] / self.factors
        for column, leader, slope in self.rails:
            values[..., column] += slope * values[..., leader]
        for index, arm in enumerate(self.arms, len(self.free)):
            offset = arm.length * np.exp(1j * (both[0, ..., index] + arm.rest))
            point = np.stack([offset + complex(*arm.pivot), 1j * offset * both[1, ..., index]])
            point += _complex(values, arm.parent)
            values[..., arm.columns[0]], values[..., arm.columns[1]] = point.real, point.imag
        return np.concatenate(values, axis=-1)

    def violated(self, states: np.ndarray) -> np.ndarray:
        return (np.abs(self.outward(self.inward(states)) - states) > self.slack).any(-1)
