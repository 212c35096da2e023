import re
import runpy

from conftest import ROOT


def test_the_hamiltonian_example(capsys, no_report):
    run = runpy.run_path(str(ROOT / "examples" / "hamiltonian.py"))["run"]
    assert run.metrics["structure"] == "series of degree 1, periodic in theta; viscous friction"
    assert float(re.search(r"at most (\S+) rad", capsys.readouterr().out)[1]) < 0.01


def test_the_stoichiometry_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "stoichiometry.py"))
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "3 Cu + 8 HNO3 -> 3 Cu(NO3)2 + 2 NO + 4 H2O"
    assert lines[-1].endswith("{'CH4': -2, 'H2O': -3, 'CO': 1, 'H2': 7, 'CO2': 1}")
