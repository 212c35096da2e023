import json
from pathlib import Path

import numpy as np
import pytest

from forge.groups.table import UNKNOWN
from forge.large_tables import write_square
from forge_apps.group.reader import read_cayley_table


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
        ("[ [ 1, 2, 3 ], [ 2, 3, fail ],\n  [ 3, 1,\n      2 ] ]\n", "123"),
        ("gap> MultiplicationTable(G);\n[ [ 1, 2, 3 ], [ 2, 3, ? ], [ 3, 1, 2 ] ]\ngap> ", "123"),
        ("table = [[0, 1, 2], [1, 2, None], [2, 0, 1]]", "012"),
        ("[[ 0.  1.  2.]\n [ 1.  2. nan]\n [ 2.  0.  1.]]", "012"),
        ("sage: G.cayley_table()\n*  a b c\n +------\na| a b c\nb| b c ?\nc| c a b\n", "abc"),
        (
            "     *       () (1, 2) [0,1]\n      +--------------\n    ()|     () (1, 2) [0,1]\n"
            "(1, 2)| (1, 2) [0,1] .\n [0,1]|  [0,1] () (1, 2)\n",
            ["()", "(1, 2)", "[0,1]"],
        ),
        ("| * | a | b | c |\n|---|---|---|---|\n| a | a | b | c |\n| b | b | c |   |\n| c | c | a | b |\n", "abc"),
        ("```\n0,1,2\n1,2,#N/A\n2,0,1\n```\n", "012"),
        (
            "*;[[1]];[[2]];[[4]]\n[[1]];[[1]];[[2]];[[4]]\n[[2]];[[2]];[[4]];\n[[4]];[[4]];[[1]];[[2]]\n",
            ["[[1]]", "[[2]]", "[[4]]"],
        ),
        ("0.0,1.0,2.0\n1.0,2.0,\n2.0,0.0,1.0\n", "012"),
        (",0,1,2\n0,0,1,2.0\n1,1,2,\n2,2,0,1.0\n", "012"),
        ("0.000e+00 1.000e+00 2.000e+00\n1.000e+00 2.000e+00 nan\n2.000e+00 0.000e+00 1.000e+00\n", "012"),
        ("*,1,1.0,nan\n1,1,1.0,nan\n1.0,1.0,nan,\nnan,nan,1,1.0\n", ["1", "1.0", "nan"]),
        ('*,e,"(1,2,3)",-i\ne,e,"(1,2,3)",-i\n"(1,2,3)","(1,2,3)",-i,\n-i,-i,e,"(1,2,3)"\n', ["e", "(1,2,3)", "-i"]),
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
        ("[ [ 1, 2 ],\n [ 2, 1, 1 ] ]", "line 2: there are 3 cells for 2 elements"),
        ("0,l,2\n1,2,0\n2,0,1\n", "line 1: 'l' is none of the table's elements"),
        ("nan,nan\nnan,nan\n", "no known cell"),
        ("1,?,2\n?,?,?\n2,?,1\n", "from 0 or from 1"),
        ("*,a,b\na,,\nb,,\n", "none to train on"),
    ],
)
def test_a_bad_table(refused, text, message):
    Path("table.csv").write_text(text)
    assert message in refused("group", "--table", "table.csv")


@pytest.mark.parametrize("form", [json.dumps, lambda rows: "\n".join(str(row)[1:-1] for row in rows) + "\n,," * 7000])
def test_one_long_line_and_many_empty_rows(form):
    cells = (np.add.outer(range(200), range(200)) % 200).tolist()
    Path("table.txt").write_text(form(cells))
    assert read_cayley_table(Path("table.txt")).cells.tolist() == cells


def test_a_bare_table_may_start_with_an_unknown_cell():
    Path("table.csv").write_text(",1,2\n1,2,0\n  \n2,0,1\n")
    assert read_cayley_table(Path("table.csv")).cells.tolist() == [[UNKNOWN, 1, 2], [1, 2, 0], [2, 0, 1]]


def test_a_written_table_reads_back_and_holds_no_formula():
    labels, cells = ["=1+1", 'a,"b"', "-i", "'q"], np.add.outer(range(4), range(4)) % 4
    write_square(Path("out.csv"), labels, labels, cells)
    table = read_cayley_table(Path("out.csv"))
    assert (table.labels, table.cells.tolist()) == (labels, cells.tolist())
    assert ",=" not in Path("out.csv").read_text()
