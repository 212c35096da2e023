from itertools import combinations, permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from forge_apps.molecules.cycles import STARTS_AT_ONCE, count_cycles

CUBE = np.array([pair for pair in combinations(range(8), 2) if (pair[0] ^ pair[1]).bit_count() == 1])


@given(st.lists(st.sampled_from(list(combinations(range(6), 2))), unique=True, max_size=12))
def test_cycles_agree_with_trying_every_order_of_atoms(pairs):
    ends = np.array(pairs, int).reshape(-1, 2)
    crowded = set(np.flatnonzero(np.bincount(ends.ravel()) > 4))
    bonds = {frozenset(pair): row for row, pair in enumerate(pairs) if not crowded & set(pair)}
    of_atoms, of_bonds = np.zeros((6, 7)), np.zeros((len(pairs), 7))
    for size in range(3, 7):
        for order in permutations(range(6), size):
            steps = [frozenset((order[at - 1], order[at])) for at in range(size)]
            if all(step in bonds for step in steps):
                of_atoms[list(order), size - 3] += 1 / (2 * size)
                of_bonds[[bonds[step] for step in steps], size - 3] += 1 / (2 * size)
    for found, expected in zip(count_cycles(ends, 6), (of_atoms, of_bonds), strict=True):
        np.testing.assert_allclose(found, expected)


def test_each_of_many_cubes_has_six_squares_sixteen_hexagons_and_six_octagons():
    cubes = STARTS_AT_ONCE // 4
    names = np.random.default_rng(0).permutation(8 * cubes).reshape(cubes, 8)
    of_atoms, of_bonds = count_cycles(names[:, CUBE].reshape(-1, 2), 8 * cubes)
    members = np.array([0, 6 * 4, 0, 16 * 6, 0, 6 * 8, 0])
    assert (of_atoms == members / 8).all()
    assert (of_bonds == members / 12).all()


def test_a_ring_of_nine_counts_and_one_of_ten_does_not():
    for size, expected in ((9, [0] * 6 + [1]), (10, [0] * 7)):
        ends = np.array([(atom, (atom + 1) % size) for atom in range(size)])
        assert count_cycles(ends, size)[0].tolist() == [expected] * size
