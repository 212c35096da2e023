import gzip
import itertools
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sympy.combinatorics import named_groups

import forge
from forge.groups.certificate import group_violation
from forge.groups.families import UNKNOWN, CayleyTable, named_group
from forge.tables import read_table
from forge_apps.group.reader import read_cayley_table
from forge_apps.group.task import TableTask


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
    ],
)
def test_families_match_sympy(name, expected):
    table = named_group(name)
    assert group_violation(table.cells, table.labels) is None
    assert element_orders(table.cells) == Counter(element.order() for element in expected.elements)


def test_the_quaternions_have_one_involution():
    table = named_group("Q8")
    assert group_violation(table.cells, table.labels) is None
    assert element_orders(table.cells) == {1: 1, 2: 1, 4: 6}


def test_gaps_small_groups_are_certified_and_one_wrong_cell_is_caught(shared):
    generator = np.random.default_rng(0)
    with gzip.open(shared("groups/small_groups.jsonl.gz")) as file:
        tables = [np.array(json.loads(line)["table"]) for line in file]
    assert len(tables) == 143
    for cells in tables:
        labels = list(map(str, range(len(cells))))
        assert group_violation(cells, labels) is None
        a, b = generator.integers(len(cells), size=2)
        cells[a, b] = (cells[a, b] + 1) % len(cells)
        assert group_violation(cells, labels)


@given(st.integers(2, 4).flatmap(lambda n: st.lists(st.integers(0, n - 1), min_size=n * n, max_size=n * n)))
def test_the_certificate_agrees_with_brute_force(values):
    n = round(len(values) ** 0.5)
    cells = np.array(values).reshape(n, n)
    cells[0], cells[:, 0] = range(n), range(n)
    associative = all(
        cells[cells[a, b], c] == cells[a, cells[b, c]] for a, b, c in itertools.product(range(n), repeat=3)
    )
    assert (group_violation(cells, "abcd") is None) == (associative and bool((cells == 0).any(1).all()))


def test_a_loop_is_not_a_group():
    loop = np.array([[0, 1, 2, 3, 4], [1, 0, 3, 4, 2], [2, 4, 0, 1, 3], [3, 2, 4, 0, 1], [4, 3, 1, 2, 0]])
    assert "differs from" in group_violation(loop, "eabcd")


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("0,1,2\n1,2,\n2,0,1\n", "012"),
        ("1 2 3\n2 3 ?\n3 1 2\n", "123"),
        (",0,1,2\n0,0,1,2\n1,1,2,.\n2,2,0,1\n", "012"),
        ("Z mod 3\n\n*;e;E;-1;\r\ne;e;E;-1;\r\nE;E;-1;;\r\n-1;-1;e;E;\r\n", ["e", "E", "-1"]),
        (
            "*,NA,01,1\n1,NA,01,1\n01,?,NA,01\nNA,01,1,NA\n",
            ["1", "01", "NA"],
        ),
        ("  a b c\na a b c\nb b c ?\nc c a b\n", "abc"),
        ("  0 1 2\n0 0 1 2\n1 1 2 ?\n2 2 0 1\n", "012"),
    ],
)
def test_forms_of_one_table(text, labels):
    Path("table.csv").write_bytes(text.encode())
    table = read_cayley_table(Path("table.csv"))
    assert table.labels == list(labels)
    assert table.cells.tolist() == [[0, 1, 2], [1, 2, UNKNOWN], [2, 0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("*,a,b\na,a,b\nb,b,c\n", "line 3: 'c' is none of the table's elements"),
        ("*,a,b\na,a,b\na,b,a\n", "2 rows are labelled 'a'"),
        ("*,a,c\na,a,b\nb,b,a\n", "labels a row or a column, but not both"),
        ("0,1,2\n1,2,0\n", "must be square"),
        ("1,?,2\n?,?,?\n2,?,1\n", "from 0 or from 1"),
        ("*,a,b\na,,\nb,,\n", "none to train on"),
    ],
)
def test_a_bad_table(refused, text, message):
    Path("table.csv").write_text(text)
    assert message in refused("group", "--table", "table.csv")


def test_a_bare_table_may_start_with_an_unknown_cell():
    Path("table.csv").write_text(",1,2\n1,2,0\n  \n2,0,1\n")
    assert read_cayley_table(Path("table.csv")).cells.tolist() == [[UNKNOWN, 1, 2], [1, 2, 0], [2, 0, 1]]


def test_z97_is_learned_from_30_percent_within_40_steps(cli):
    result = cli("group", "--group", "Z97", "--train-fraction", 0.3, "--seed", 7, "--out", "run")
    assert result.code == 0
    assert result.out.endswith("Report: run/report.html\n")
    metrics = forge.Run("run").metrics
    assert metrics["is_group"]
    assert metrics["steps_to_99"] <= 40
    assert (read_cayley_table(Path("run/completed.csv")).cells == np.add.outer(range(97), range(97)) % 97).all()
    assert forge.load("run").known.sum() == round(0.3 * 97**2)


def test_a_users_table_is_completed_and_predicts(cli, refused):
    truth = named_group("S4")
    blank = np.random.default_rng(0).random(truth.cells.shape) < 0.4
    names = np.where(blank, "", np.array(truth.labels)[truth.cells])
    Path("s4.csv").write_text(
        "\n".join(
            map(",".join, [["*", *truth.labels], *([a, *row] for a, row in zip(truth.labels, names, strict=True))])
        )
    )
    run = forge.train("group", table="s4.csv")
    assert (read_cayley_table(run.path / "completed.csv").cells == truth.cells).all()
    assert run.metrics["steps_to_99"] is None
    for header in ("a,b\n", ""):
        Path("pairs.csv").write_text(header + "p2134,p1324\np1324,p2134\n")
        assert cli("predict", run.path, "--input", "pairs.csv", "--output", "out.csv").code == 0
        assert read_table("out.csv").text("product") == ["p2314", "p3124"]
    Path("pairs.csv").write_text("a,b\np2134,p9\n")
    assert "line 2, column 'b'" in refused("predict", run.path, "--input", "pairs.csv", "--output", "new.csv")
    assert "is the input" in refused("predict", run.path, "--input", "pairs.csv", "--output", "pairs.csv")


def test_an_unsolved_table_says_so_and_lists_changed_cells():
    run = forge.train("group", group="Z11", steps=1)
    assert run.summary[0].startswith("Not solved")
    assert not run.metrics["is_group"]
    model = forge.load(run)
    wrong = model.known & (model.table() != named_group("Z11").cells)
    assert len(read_table(run.path / "changed.csv").rows) == wrong.sum() > 0


def test_held_out_answers_do_not_affect_training():
    task, settings = forge.prepare("group", group="Z13", train_fraction=0.5, max_steps=60, device="cpu")
    scrambled = CayleyTable(task.truth.labels, np.where(task.known, task.truth.cells, 0))
    [honest], [other] = (forge.fit(task, settings), forge.fit(TableTask(scrambled, 0.5, 0, task.build), settings))
    assert honest.evaluations == other.evaluations
    assert honest.metrics["held_out_accuracy"] != other.metrics["held_out_accuracy"]


def test_compare_trains_the_mlp_apart_from_the_runs_steps(monkeypatch):
    from forge_apps.group.settings import MLP_BASELINE

    monkeypatch.setitem(MLP_BASELINE, "max_steps", 7)
    run = forge.train("group", group="Z7", steps=3, compare=True)
    assert run.results["steps"] == 3
    assert [(fit["name"], fit["steps"]) for fit in run.results["fits"]] == [("main", 3), ("mlp", 7)]
