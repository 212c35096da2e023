"""The restricted and excluded losses of Nanda et al. (2023), on any group.

They keep, or remove, the part of the logits that is a function of the product ab and lies in the key blocks.
On a cyclic group that part is the terms in cos w(a + b) and sin w(a + b), for each key frequency w.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from forge.analysis.arrays import PairFunction, cross_entropy
from forge.groups.isotypic import Blocks

# Every row of the table is used up to order 512, and a random sample of rows beyond it.
MAX_LOGITS = 2**27
LOGITS_AT_ONCE = 2**21
SCORED_CELLS = 2000


@dataclass(frozen=True)
class AblatedLosses:
    """Cross-entropies. The restricted one is on the same cells as `held_out`, the excluded one as `train`."""

    train: float
    held_out: float
    restricted: float
    excluded: float


def _rows(logits: PairFunction, rows: np.ndarray, order: int) -> Iterator[tuple[int, np.ndarray]]:
    size = max(1, LOGITS_AT_ONCE // (order * max(order, 512)))
    for part in np.split(rows, range(size, len(rows), size)):
        found = logits(np.repeat(part, order), np.tile(np.arange(order), len(part)))
        yield from zip(part, found.reshape(len(part), order, order), strict=True)


def logits_by_product(logits: PairFunction, cells: np.ndarray) -> np.ndarray:
    """[n, n]: for each element g, the mean of the logits over the pairs whose product is g."""
    order = len(cells)
    rows = np.random.default_rng(0).permutation(order)[: max(8, MAX_LOGITS // order**2)]
    total = np.zeros((order, order))
    for left, row in _rows(logits, rows, order):
        total[cells[left]] += row
    return total / len(rows)


def control_blocks(key: Sequence[int] | np.ndarray, blocks: Blocks) -> np.ndarray:
    """As many other blocks as there are key ones, drawn at random, or all the others if they are fewer."""
    others = np.setdiff1d(np.arange(1, len(blocks)), key)
    return np.sort(np.random.default_rng(0).permutation(others)[: len(key)])


def _sample(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some of the marked cells, or of all cells if none is marked."""
    places = np.flatnonzero(mask) if mask.any() else np.arange(mask.size)
    return np.divmod(np.random.default_rng(0).choice(places, min(len(places), SCORED_CELLS), replace=False), len(mask))


def ablated_losses(
    logits: PairFunction, blocks: Blocks, train: np.ndarray | None, choices: Sequence[np.ndarray]
) -> list[AblatedLosses]:
    """The losses for each choice of blocks. `train` marks the training cells [n, n]; without it, all cells serve."""
    cells = blocks.characters.cells
    train = np.zeros(cells.shape, bool) if train is None else train
    seen, unseen = _sample(train), _sample(~train)
    by_product, on_seen = logits_by_product(logits, cells), logits(*seen)
    whole = cross_entropy(on_seen, cells[seen]), cross_entropy(logits(*unseen), cells[unseen])
    found = []
    for chosen in choices:
        part = blocks.project(by_product, chosen)
        restricted = cross_entropy(part[cells[unseen]] + by_product.mean(0), cells[unseen])
        found.append(AblatedLosses(*whole, restricted, cross_entropy(on_seen - part[cells[seen]], cells[seen])))
    return found
