"""Models of Z/13 whose structure is known, for the measures of a population."""

import numpy as np

from forge.analysis.arrays import TableArrays
from forge.groups.families import cyclic

ORDER = 13
TABLE = cyclic(ORDER)
TRAIN = np.random.default_rng(0).random((ORDER, ORDER)) < 0.4


def clock_weights(amplitudes, order=None):
    """Logits Σ amplitudes[k − 1] · cos 2πk(a + b − c)/13, from four products for each frequency k."""
    angles = 2 * np.pi * np.outer(np.arange(1, 7), np.arange(ORDER)) / ORDER
    cos, sin = np.cos(angles), np.sin(angles)
    left, right = np.vstack([cos, sin, cos, sin]), np.vstack([cos, sin, sin, cos])
    readout = np.vstack([cos, -cos, sin, sin]).T * np.tile(amplitudes, 4)
    order = np.arange(24) if order is None else order
    weights = {"left_weight": left[order], "right_weight": right[order], "readout": readout[:, order]}
    return {name: weight.astype(np.float32) for name, weight in weights.items()}


def clock(amplitudes, order=None, **fields):
    fields = {"name": "clock", "table": TABLE.cells, "train": TRAIN} | fields
    return TableArrays(labels=TABLE.labels, activation="product", **clock_weights(amplitudes, order), **fields)


def clocks(seeds=4, each=8):
    """Frequencies 2 and 5 dominate and 6 is weakest. Each seed orders its units in its own way."""
    generator, typical = np.random.default_rng(0), np.array([1.0, 4.0, 1.0, 1.0, 3.0, 0.3])
    return [
        clock(
            typical * generator.uniform(0.8, 1.2, 6),
            np.random.default_rng(seed).permutation(24),
            name=f"clock-{seed}-{number}",
            seed=seed,
            settings={"weight_decay": number},
        )
        for seed in range(seeds)
        for number in range(each)
    ]
