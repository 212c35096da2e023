"""Tables, certificates, deduction and evidence, against SymPy, GAP's tables and brute force."""

import gzip
import itertools
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sympy.combinatorics import Permutation, PermutationGroup, named_groups
from sympy.combinatorics.group_constructs import DirectProduct

from forge import InputError
from forge.groups import deduction
from forge.groups.certificate import certify
from forge.groups.deduction import deduce
from forge.groups.evidence import Evidence
from forge.groups.families import named_group
from forge.groups.operations import named_operation
from forge.groups.table import UNKNOWN, CayleyTable, Join, listed

LOOP = np.array([[0, 1, 2, 3, 4], [1, 0, 3, 4, 2], [2, 4, 0, 1, 3], [3, 2, 4, 0, 1], [4, 3, 1, 2, 0]], dtype=np.int16)


def numbered(cells):
    return CayleyTable(list(map(str, range(len(cells)))), np.array(cells, dtype=np.int16))


def thinned(cells, share, seed=0):
    return np.where(np.random.default_rng(seed).random(cells.shape) < share, cells, UNKNOWN).astype(np.int16)


def spoilt(cells, share):
    generator = np.random.default_rng(1)
    wrong = (generator.random(cells.shape) < share) & (cells != UNKNOWN)
    return np.where(wrong, (cells + generator.integers(1, len(cells), cells.shape)) % len(cells), cells).astype("i2")


def element_orders(cells):
    def order(a):
        power, count = a, 1
        while cells[power, a] != a:
            power, count = cells[power, a], count + 1
        return count

    return Counter(map(order, range(len(cells))))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Z/12", named_groups.CyclicGroup(12)),
        ("d6", named_groups.DihedralGroup(6)),
        ("S4", named_groups.SymmetricGroup(4)),
        ("A5", named_groups.AlternatingGroup(5)),
        ("U(15)", named_groups.AbelianGroup(2, 4)),
        ("Z2^2 × S3", DirectProduct(named_groups.AbelianGroup(2, 2), named_groups.SymmetricGroup(3))),
        ("Group([ (1,2,3,4), (1 3) ])", named_groups.DihedralGroup(4)),
        ("(1,2,3,4)(5,6,7,8), (1,5,3,7)(2,8,4,6)", None),
        ("Q8", None),
    ],
)
def test_families_match_sympy(name, expected):
    table = named_group(name)
    assert certify(table.cells, table.labels).is_group
    assert len(set(table.labels)) == len(table.labels)
    orders = Counter(element.order() for element in expected.elements) if expected else {1: 1, 2: 1, 4: 6}
    assert element_orders(table.cells) == orders


@given(st.lists(st.permutations(range(5)), min_size=1, max_size=3).filter(lambda one: one[0] != [0, 1, 2, 3, 4]))
def test_generators_give_sympys_group_and_products(images):
    def written(permutation):
        return "".join(f"({','.join(str(p + 1) for p in cycle)})" for cycle in permutation.cyclic_form) or "()"

    generators = list(map(Permutation, images))
    table = named_group(", ".join(map(written, generators)))
    element_of = {written(element): element for element in PermutationGroup(generators).elements}
    assert sorted(table.labels) == sorted(element_of)
    a = len(table.labels) // 2
    for label, product in zip(table.labels, table.cells[a], strict=True):
        # SymPy applies its left factor first.
        assert table.labels[product] == written(element_of[label] * element_of[table.labels[a]])


@pytest.mark.parametrize(
    ("text", "formula"),
    [
        ("x - y mod 11", lambda x, y: x - y),
        ("x/y (mod 11)", lambda x, y: x * pow(y, -1, 11)),
        ("x/y if y is odd else x-y mod 11", lambda x, y: x * pow(y, -1, 11) if y % 2 else x - y),
        ("x²+xy+y²+x mod 11", lambda x, y: x * x + x * y + y * y + x),
        ("-3*x**3 + x*y^2 + y - 4 mod 11", lambda x, y: -3 * x**3 + x * y * y + y - 4),
    ],
)
def test_operations_mod_p(text, formula):
    table = named_operation(text)
    values = np.array(list(map(int, table.labels)))
    assert values[table.cells].tolist() == [[formula(x, y) % 11 for y in values.tolist()] for x in values.tolist()]


def test_conjugation():
    cells, conjugates = named_group("S4").cells, named_operation("x·y·x⁻¹ in S4").cells
    assert (cells[conjugates, np.arange(24)[:, None]] == cells).all()


@pytest.mark.parametrize(
    ("make", "text", "message"),
    [
        (named_group, "S8", "between 2 and 6,000"),
        (named_group, "Z100xZ100", "between 2 and 6,000"),
        (named_group, "U999999999", "between 2 and 6,000"),
        (named_group, f"({','.join(map(str, range(1, 31)))}), (1,2)", "between 2 and 6,000"),
        (named_group, "(1,2)(2,3)", "names a point twice"),
        (named_group, "(1,2", "no permutation"),
        (named_group, "Z/2^3", "one cyclic group or a product"),
        (named_group, "Z_{2^3}", "names no group"),
        (named_group, "Z2x", "names no group"),
        (named_operation, "x+y mod 100000", "between 2 and 6,000"),
        (named_operation, "x+z mod 7", "names no operation"),
        (named_operation, "x+ mod 7", "names no operation"),
        (named_operation, "x+y", "names no operation"),
        (named_operation, "x/y if y is odd else x-y mod 9", "Choose a prime"),
    ],
)
def test_a_bad_name(make, text, message):
    with pytest.raises(InputError, match=message):
        make(text)


@pytest.fixture(scope="module")
def small_groups(shared):
    with gzip.open(shared("groups/small_groups.jsonl.gz")) as file:
        return [numbered(json.loads(line)["table"]) for line in file]


def test_gaps_small_groups_are_certified_and_one_wrong_cell_is_caught(small_groups):
    assert len(small_groups) == 143
    generator = np.random.default_rng(0)
    for table in small_groups:
        cells = table.cells.copy()
        assert certify(cells, table.labels).is_group
        a, b = generator.integers(len(cells), size=2)
        cells[a, b] = (cells[a, b] + 1) % len(cells)
        assert certify(cells, table.labels).witness


@given(
    st.integers(2, 3).flatmap(lambda n: st.lists(st.integers(0, n - 1), min_size=n * n, max_size=n * n)), st.booleans()
)
def test_the_certificate_agrees_with_brute_force(values, with_identity):
    n = round(len(values) ** 0.5)
    cells, elements = np.array(values).reshape(n, n), range(n)
    if with_identity:
        cells[0], cells[:, 0] = elements, elements
    triples = itertools.product(elements, repeat=3)
    identities = [e for e in elements if all(cells[e, a] == cells[a, e] == a for a in elements)]
    inverses = all(any(cells[a, b] == cells[b, a] in identities for b in elements) for a in elements)
    assert {axiom: finding.holds for axiom, finding in certify(cells, "abc").findings.items()} == {
        "closure": True,
        "identity": bool(identities),
        "inverses": inverses if identities else None,
        "associativity": all(cells[cells[a, b], c] == cells[a, cells[b, c]] for a, b, c in triples),
    }


def test_witnesses_are_true():
    a, b, c, *_ = map(int, filter(str.isdigit, certify(LOOP, "01234").witness))
    assert LOOP[LOOP[a, b], c] != LOOP[a, LOOP[b, c]]
    assert certify(named_operation("xy mod 7").cells, "0123456").witness == "0 has no inverse"
    assert certify(np.array([[0, 1], [1, UNKNOWN]]), "ab").witness == "b · b is no element"


@given(st.lists(st.integers(0, 3), max_size=8), st.lists(st.integers(0, 3), max_size=8))
def test_a_join_has_just_the_matching_pairs(first, second):
    join, generator = Join(np.array(first, int), np.array(second, int), 4), np.random.default_rng(0)
    expected = [(i, j) for i, a in enumerate(first) for j, b in enumerate(second) if a == b]
    assert sorted(zip(*join.pairs(64, generator), strict=True)) == expected
    assert set(zip(*join.sample(2000, generator), strict=True)) == set(expected)


ORDER_FOUR = np.unique(
    [
        np.array(names)[named_group(name).cells][np.ix_(*[np.argsort(names)] * 2)]
        for name in ("Z4", "Z2xZ2")
        for names in itertools.permutations(range(4))
    ],
    axis=0,
)


@given(st.integers(0, len(ORDER_FOUR) - 1), st.floats(0.1, 0.8), st.integers(0, 999), st.sampled_from([0, 0.3]))
def test_deduction_claims_nothing_that_a_list_of_all_groups_denies(which, share, seed, noise):
    cells = spoilt(thinned(ORDER_FOUR[which], share, seed), noise)
    fitting = [group for group in ORDER_FOUR if (group == cells)[cells != UNKNOWN].all()]
    found = deduce(numbered(cells))
    assert all((group == found.cells)[found.cells != UNKNOWN].all() for group in fitting)
    assert len(fitting) == {"complete": 1, "contradiction": 0}.get(found.status, len(fitting))


def test_deduction_completes_gaps_groups_from_half(small_groups):
    tables = [table for table in small_groups if len(table.labels) >= 8]
    assert all((deduce(numbered(thinned(table.cells, 0.5))).cells == table.cells).all() for table in tables)


@pytest.mark.parametrize("max_pairs", [2**20, 2**9])
def test_deduction_on_sparse_and_wrong_tables(max_pairs, monkeypatch):
    monkeypatch.setattr(deduction, "MAX_PAIRS", max_pairs)
    cells = named_group("S5").cells
    assert (deduce(numbered(thinned(cells, 0.06))).cells == cells).all()
    assert deduce(numbered(thinned(cells, 0.01))).status == "stalled"
    assert deduce(numbered(spoilt(thinned(cells, 0.3), 0.002))).status == "contradiction"
    assert deduce(numbered(LOOP)).status == "contradiction"


@pytest.mark.parametrize(
    ("operation", "noise", "kind", "commutes"),
    [
        ("x+y mod 61", 0, "group", True),
        ("xy in A5", 0, "group", False),
        ("xy in A5", 0.2, "flawed", False),
        ("xy mod 61", 0, "semigroup", True),
        ("x-y mod 61", 0, "other", False),
        ("x^2+y^2 mod 61", 0, "other", True),
    ],
)
def test_the_known_cells_show_the_kind_of_table(operation, noise, kind, commutes):
    evidence = Evidence.of(spoilt(thinned(named_operation(operation).cells, 0.3), noise))
    assert (evidence.kind, evidence.commutes) == (kind, commutes)


def test_slips_are_excused_but_a_wrong_group_is_not():
    truth = named_group("Z2^5").cells
    swap = np.array([0, 2, 1, *range(3, 32)])
    for noise, rivals in ((0.2, [swap[truth][np.ix_(swap, swap)]]), (0.005, [named_group("Z2^3xZ4").cells])):
        cells = spoilt(thinned(truth, 0.5), noise)
        verdicts = [Evidence.of(cells).excuses(listed(cells), group[cells != UNKNOWN]) for group in (truth, *rivals)]
        assert verdicts == [True, False]
    assert not Evidence.of(LOOP).excuses(listed(LOOP), named_group("Z5").cells.ravel())


@pytest.mark.parametrize(("pasted", "plain"), [("ℤ₂² × S₃", "Z2^2xS3"), ("Z_{97}", "Z97"), ("⟨(1,2), (1,2)⟩", "(1,2)")])
def test_names_as_papers_print_them(pasted, plain):
    assert named_group(pasted).labels == named_group(plain).labels
