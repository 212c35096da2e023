"""An exact test of whether a table is a group."""

from collections.abc import Sequence

import numpy as np


def group_violation(cells: np.ndarray, labels: Sequence[str]) -> str | None:
    """A witness that a complete table is no group, or None if it is one."""
    elements = np.arange(len(cells))
    identities = np.flatnonzero((cells == elements).all(1) & (elements == cells.T).all(1))
    if not len(identities):
        return "no element is an identity"
    is_identity = cells == identities[0]
    if len(lacking := np.flatnonzero(~(is_identity & is_identity.T).any(1))):
        return f"{labels[lacking[0]]} has no inverse"

    # Light's test: the elements b with (ab)c = a(bc) for all a and c are closed under the product, so
    # it is enough to check generators, of which a group needs at most log₂ of its order.
    reached = elements == identities[0]
    generators: list[int] = []
    while not reached.all():
        b = int(reached.argmin())
        if (wrong := cells[cells[:, b]] != cells[:, cells[b]]).any():
            a, c = divmod(int(wrong.argmax()), len(cells))
            x, y, z = labels[a], labels[b], labels[c]
            return f"({x} · {y}) · {z} differs from {x} · ({y} · {z})"
        generators.append(b)
        frontier = np.flatnonzero(reached)
        while len(frontier):
            products = np.unique(cells[frontier[:, None], generators])
            frontier = products[~reached[products]]
            reached[frontier] = True
    return None
