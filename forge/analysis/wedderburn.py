"""Wedderburn recovery: the group in a predicted table, and what its class sums reveal."""

import numpy as np

from forge.groups.certificate import certify
from forge.groups.characters import Characters

MOST_MENDED = 0.01
_VOTERS = 15


def nearest_group(predicted: np.ndarray) -> np.ndarray | None:
    """The group that differs from a table [n, n] in at most 1% of its cells, if one is found. It needs no truth.

    In a group ab = (ar)(r⁻¹b) for every r, so each cell is put to a vote of other cells.
    """
    order, names = len(predicted), [""] * len(predicted)
    if certify(predicted, names).is_group:
        return predicted
    elements = np.arange(order)
    is_identity = predicted == ((predicted == elements).sum(1) + (elements == predicted.T).sum(1)).argmax()
    paired = is_identity & is_identity.T
    voters = np.random.default_rng(0).permutation(np.flatnonzero(paired.any(1)))[:_VOTERS]
    table = predicted
    # A wrong cell in a voter's own row or column spoils a whole line of its votes, which a second round mends.
    for _ in range(2):
        # Boyer and Moore's running majority, which holds one table where a count would hold one for each voter.
        leader, lead = table.copy(), np.ones(table.shape, np.int8)
        for voter in voters:
            vote = table[table[:, voter]][:, table[paired[voter].argmax()]]
            np.copyto(leader, vote, where=lead == 0)
            lead += np.where(leader == vote, np.int8(1), np.int8(-1))
        table = leader
    return table if (table != predicted).mean() <= MOST_MENDED and certify(table, names).is_group else None


def separating_classes(characters: Characters) -> int:
    """How many classes have a class sum whose eigenvalues, χ(C)/dim ρ, differ between all irreps.

    Only for those do the eigenvalues' multiplicities give the irreps' dimensions. Proposition 3 claims it of
    every class but the identity's.
    """
    eigenvalues = (column / characters.dimensions for column in characters.values.T[1:])
    return sum(len(np.unique(one.round(7))) == len(one) for one in eigenvalues)
