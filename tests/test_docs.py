"""The manual's commands, scripts and links."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from chemicals import SMILES, solubility, write
from conftest import ROOT

from forge.flags import parse_flags
from forge.registry import APPS

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SHORTENED = {"molecules": ["--max-steps", "3", "--ensemble", "1"]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(block):
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines() if line.startswith("forge-app ")]


@pytest.fixture
def own_files():
    Path("mine.csv").write_text("*,e,a,b,c\ne,e,a,b,c\na,a,e,?,b\nb,b,c,e,a\nc,c,,a,e\n")
    t = np.arange(300) / 30
    write("ball.csv", t=t, x=0.5 * np.cos(3 * t), y=-1 - 0.4 * np.cos(5 * t))
    write("starts.csv", x=[0.3], y=[-1.2], x_dot=[0], y_dot=[0])
    write("assay.csv", smiles=SMILES[:60], logS=solubility(SMILES[:60]))
    write("molecules.csv", smiles=["CCO"])
    Path("reforming.txt").write_text("CH4 + H2O -> CO + 3 H2\nCO + H2O -> CO2 + H2\n")
    write("noisy.csv", CH4=[-1.1], H2O=[-0.9], CO=[1.2], H2=[2.7], CO2=[0.1])


@pytest.mark.parametrize("name", ["analysis", "hamiltonian", "molecules", "stoichiometry"])
def test_a_page_starts_with_two_commands_that_work_on_a_users_file(cli, own_files, no_report, name):
    first, second, *_ = commands(blocks(ROOT / f"docs/{name}.md", "sh")[0])
    for words in (first, second):
        result = cli(*words, *SHORTENED.get(words[0], []))
        assert result.code == 0, result
    assert Path(second[second.index("--output") + 1] if "--output" in second else "mine/analysis.html").stat().st_size


def test_every_command_of_an_app_has_flags_that_exist():
    found = [words for page in PAGES for block in blocks(page, "sh") for words in commands(block)]
    found += [shlex.split(one) for page in PAGES for one in re.findall(r"`forge-app (\w+ --[^`]+)`", page.read_text())]
    found = [words for words in found if words[0] in APPS.names()]
    assert len(found) > 30
    for name, *flags in found:
        given = parse_flags(name, "", APPS.load(name).settings_class, flags, {})
        assert bool(given) == bool(flags)


@pytest.mark.parametrize(("name", "index"), [("python", 0), ("python", 1), ("python", 2), ("analysis", 1)])
def test_a_pages_python_runs(no_report, capsys, name, index):
    Path("page.py").write_text("import forge\n" + blocks(ROOT / f"docs/{name}.md", "python")[index], encoding="utf-8")
    names = runpy.run_path("page.py")
    assert capsys.readouterr().out or names["run"].results["steps"] == 50


def test_the_molecules_example(no_report, capsys):
    run = runpy.run_path(str(ROOT / "examples/molecules.py"))["run"]
    assert run.metrics["test_r2"] > 0.95
    assert "an element that was not in training" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", one.lower().replace(" ", "-")) for one in headings], (path, anchor)
