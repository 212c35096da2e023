import gzip
import json

import numpy as np
import pytest

from forge import InputError
from forge.groups.characters import Characters
from forge.groups.families import named_group
from forge.groups.isotypic import Blocks
from forge.groups.operations import named_operation


def relabelled(cells, seed):
    old = np.random.default_rng(seed).permutation(len(cells))
    return np.argsort(old)[cells[old][:, old]]


def test_every_small_group_has_the_characters_that_gap_gives(shared):
    with gzip.open(shared("groups/small_groups.jsonl.gz"), "rt") as file:
        groups = [json.loads(line) for line in file]
    assert len(groups) == 143
    for seed, group in enumerate(groups):
        found = Characters.of(relabelled(np.array(group["table"]), seed))
        theirs = sorted(zip(group["degrees"], group["indicators"], strict=True))
        assert sorted(zip(found.dimensions, found.indicators, strict=True)) == theirs, group["name"]
        assert sorted(found.class_sizes) == sorted(group["class_sizes"])
        gram = (found.values * found.class_sizes) @ found.values.conj().T
        assert np.allclose(gram, found.order * np.eye(len(gram)))
        assert np.allclose(found.values[0], 1)
        assert np.allclose(found.values[found.conjugates], found.values.conj())


@pytest.mark.parametrize(
    ("name", "dimensions"),
    [("A5", [1, 3, 3, 4, 5]), ("A6", [1, 5, 5, 8, 8, 9, 10]), ("D256", [1] * 4 + [2] * 127), ("Z2xZ4xZ6", [1] * 48)],
)
def test_larger_groups_have_their_textbook_dimensions(name, dimensions):
    assert Characters.of(named_group(name).cells).dimensions.tolist() == dimensions


@pytest.mark.parametrize("name", ["Z12", "Z2xZ4xZ6", "U35", "Q8xZ3", "S4"])
def test_blocks_are_orthonormal_invariant_and_agree_with_the_projectors(name):
    cells = relabelled(named_group(name).cells, 1)
    blocks, functions = Blocks.of(cells), np.random.default_rng(0).normal(size=(len(cells), 3))
    assert np.allclose(blocks.basis @ blocks.basis.T, np.eye(len(cells)))
    for moved in (functions[cells[5]], functions[cells[:, 3]]):
        assert np.allclose(blocks.energy(moved), blocks.energy(functions))
    projectors = [blocks.characters.projector(irrep) for irrep in range(len(blocks.characters.values))]
    assert np.allclose(blocks.irrep_energy(functions), [(abs(one @ functions) ** 2).sum(0) for one in projectors])
    assert np.allclose(blocks.energy(blocks.project(functions, [2]))[2], blocks.energy(functions)[2])


@pytest.mark.parametrize("order", [2, 12, 47])
def test_a_cyclic_groups_irreps_are_the_frequencies_of_the_fft(order):
    blocks, functions = Blocks.of(named_group(f"Z{order}").cells), np.random.default_rng(0).normal(size=(order, 4))
    assert blocks.characters.generator == 1
    assert np.allclose(blocks.irrep_energy(functions), abs(np.fft.fft(functions, axis=0, norm="ortho")) ** 2)
    assert blocks.names == [str(k) for k in range(order // 2 + 1)]


def test_a_table_that_is_no_group_has_no_characters():
    with pytest.raises(InputError, match="Only a group"):
        Characters.of(named_operation("x-y mod 7").cells)
