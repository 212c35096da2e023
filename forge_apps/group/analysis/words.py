"""Numbers and lists, as the pages' sentences give them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from forge.analysis.section import Section
from forge.bins import binned

Numbers = Mapping[str, Any]
"""The results of one measure."""

MOST_SAID = 3
"""Comparisons that a finding spells out. More are counted, and left to the table."""

MOST_ROWS = 20
PAPER = "Propositions are from “Differentiable Algebra Discovery Accelerates Grokking via a Non-Fourier Mechanism”."


def listing(words: Sequence[str], most: int = 8) -> str:
    shown = [*words[: most - 1], f"{len(words) - most + 1:,} more"] if len(words) > most else list(words)
    return " and ".join([", ".join(shown[:-1]), shown[-1]]) if len(shown) > 1 else "".join(shown) or "none"


def dimensions(sizes: np.ndarray) -> str:
    """1, 1, 2, or for many irreps 1 (×4), 2 (×127)."""
    if len(sizes) <= 16 and max(Counter(sizes).values()) <= 4:
        return ", ".join(map(str, sizes))
    return ", ".join(f"{size} (×{count:,})" if count > 1 else str(size) for size, count in Counter(sizes).items())


def step(value: float) -> str:
    return "never" if np.isinf(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def span(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def not_measured(reasons: Mapping[str, str]) -> list[Section]:
    """The section that says why each of these measures is missing, if any is."""
    by_reason = binned(reasons.__getitem__, reasons)
    parts = [f"{', '.join(names)} ({reason})" for reason, names in by_reason.items()]
    return [Section("Not measured", f"Not measured: {'; '.join(parts)}.")] if parts else []


def mean_and_error(values: np.ndarray) -> str:
    """The mean, with its standard error if there are several values."""
    mean = f"{values.mean():,.0f}" if abs(values.mean()) >= 100 else f"{values.mean():.3g}"
    if len(values) < 2 or not (error := round(values.std(ddof=1) / len(values) ** 0.5, 6)):
        return mean
    return "\N{NO-BREAK SPACE}".join([mean, "±", f"{error:,.0f}" if error >= 10 else f"{error:.2g}"])
