"""A user's labels stay text in every page, figure and spreadsheet."""

import csv
import html
from pathlib import Path

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cbook import is_math_text
from matplotlib.text import Text
from motions import gravity, learn, noise, simulate

import forge
from forge.tables import read_table, write_table
from forge_apps.group.reader import read_cayley_table

# As mathematics, the third would stop matplotlib.
LABELS = ["=SUM(A1)", "<script>alert(1)</script>", r"$\frac$", "@{{7*7}}"]


@pytest.fixture
def drawn(monkeypatch):
    """Every text in the figures, which are built and not painted."""
    texts = []

    def note(canvas, *_, **__):
        texts.extend(map(Text.get_text, canvas.figure.findobj(Text)))

    monkeypatch.setattr(FigureCanvasAgg, "print_png", note)
    return texts


def check_files(run, shown):
    page = run.report.read_text(encoding="utf-8")
    assert "<script>alert" not in page
    assert all(label in html.unescape(page) for label in shown)
    check_spreadsheets()


def check_spreadsheets():
    for path in [*Path("runs").rglob("*.csv"), Path("out.csv")]:
        with path.open(encoding="utf-8", newline="") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.lstrip().startswith(("=", "@"))], path


def test_group(drawn):
    write_table(
        Path("t.csv"), ["*", *LABELS], ([LABELS[a], *(LABELS[(a - b) % 4] for b in range(4))] for a in range(4))
    )
    run = forge.train("group", table="t.csv", steps=40)
    write_table(Path("in.csv"), ["left", "right"], [LABELS[:2]])
    forge.predict(run, "in.csv", "out.csv")
    check_files(run, [])
    assert any(label in html.unescape(run.report.read_text(encoding="utf-8")) for label in LABELS)
    assert read_cayley_table(run.path / "completed.csv").labels == LABELS
    assert not any(is_math_text(text) and "frac" in text for text in drawn)


def test_hamiltonian(drawn):
    t = np.arange(300) * 0.1
    states = simulate(gravity, [1, 0, 0, 1.1], t) + noise((300, 4), 1e-3)
    states[100, 0] += 1
    names = [LABELS[2], LABELS[1], LABELS[0], LABELS[3]]
    write_table(Path("=a.csv"), ["run", "t", *names], (["=1+1", *row] for row in np.column_stack([t, states]).tolist()))
    run = learn(names[:2], "=a.csv", velocities=names[2:], trajectory="run", friction="none")
    forge.predict(run, run.path / "states.csv", "out.csv", steps=0)
    check_files(run, LABELS)
    assert read_table("out.csv").names[2:] == names
    assert read_table(run.path / "outliers.csv").rows[0][:3] == ("=a.csv", "102", "=1+1")
    mentions = [text for text in drawn if "frac" in text]
    assert mentions and not any(map(is_math_text, mentions))


def test_stoichiometry():
    rows = zip(LABELS, ["H2", "H", "H", "O"], [-1, 1, 1, 0], [0, -1, 0, 1], strict=True)
    write_table(Path("n.csv"), ["species", "formula", "<i>R1</i>", "@R2"], rows)
    run = forge.train("stoichiometry", data="n.csv")
    write_table(Path("in.csv"), [*LABELS, "note"], [[-1, 1, 1, 0, "=1+1"]])
    forge.predict(run, "in.csv", "out.csv", project=True)
    check_files(run, LABELS)
    assert read_table(run.path / "laws.csv").names[1:] == LABELS
    assert read_table(run.path / "unbalanced.csv").text("reaction") == ["@R2"]


def test_balance(cli):
    Path("in.csv").write_text('"=name",equation\n=1+1,H2 + O2 -> H2O\n@a,=cmd|x\n')
    assert cli("balance", "--input", "in.csv", "--output", "out.csv").code == 0
    check_spreadsheets()
    assert read_table("out.csv").text("=name") == ["=1+1", "@a"]
