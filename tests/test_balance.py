import csv
import json
import subprocess
import sys
from fractions import Fraction
from itertools import product
from pathlib import Path

import openpyxl
import pytest
from conftest import command
from hypothesis import given, settings
from hypothesis import strategies as st

from forge import InputError
from forge_apps.stoichiometry import balance, network_from_equations
from forge_apps.stoichiometry.formulas import readings


def is_balanced(answer):
    totals = {}
    for name, side, coefficient in zip(answer.species, answer.sides, answer.coefficients, strict=True):
        for element, count in readings(name)[0].composition.items():
            totals[element] = totals.get(element, 0) + side * coefficient * count
    return any(answer.coefficients) and not any(totals.values())


def rows_of(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("formula", "composition"),
    [
        ("K4[Fe(CN)6]·3H2O", {"K": 4, "Fe": 1, "C": 6, "N": 6, "H": 6, "O": 3}),
        ("{[Co(NH3)6]2}3", {"Co": 6, "N": 36, "H": 108}),
        ("CaSO4.0.5H2O(s)", {"Ca": 1, "S": 1, "O": Fraction(9, 2), "H": 1}),
        ("{CO}0.25H2O", {"C": Fraction(1, 4), "O": Fraction(5, 4), "H": 2}),
        ("WO2.9·2H2O", {"W": 1, "O": Fraction(49, 10), "H": 4}),
        ("Ba0,6Sr0,4TiO3", {"Ba": Fraction(3, 5), "Sr": Fraction(2, 5), "Ti": 1, "O": 3}),
        ("LiNi1/3Co2/3O2", {"Li": 1, "Ni": Fraction(1, 3), "Co": Fraction(2, 3), "O": 2}),
        ("SO₄²⁻", {"S": 1, "O": 4, "charge": -2}),
        ("SO42-", {"S": 1, "O": 4, "charge": -2}),
        ("NH4+(aq)", {"N": 1, "H": 4, "charge": 1}),
        ("C6H13+", {"C": 6, "H": 13, "charge": 1}),
        ("[Fe(CN)6]4-", {"Fe": 1, "C": 6, "N": 6, "charge": -4}),
        ("CH2(S)", {"C": 1, "H": 2}),
        ("O2•-", {"O": 2, "charge": -1}),
        ("•OH", {"O": 1, "H": 1}),
        ("O(1D)", {"O": 1}),
        ("CaSO4.1/2H2O", {"Ca": 1, "S": 1, "O": Fraction(9, 2), "H": 1}),
        ("CH3-CH=CH2", {"C": 3, "H": 6}),
    ],
)
def test_formulas(formula, composition):
    assert readings(formula)[0].composition == composition


@pytest.mark.parametrize("ion", ["Fe+3", "Fe^3+", "Fe³⁺", "Fe^{3+}", "Fe+++", "Fe(3+)", "Fe+3(aq)"])
@pytest.mark.parametrize("rest", [" + e- -> Fe", "+e-=Fe", " + e⁻ → Fe(s)", " + e == Fe", " +e- <=> Fe", "+e-->Fe"])
def test_ions_and_arrows_as_people_write_them(ion, rest):
    assert balance(ion + rest).coefficients == [1, 3, 1]


@pytest.mark.parametrize(
    ("equation", "coefficients", "note"),
    [
        ("H₂ + O₂ = H₂O", [2, 1, 2], ""),
        ("Na++Cl-=NaCl", [1, 1, 1], ""),
        ("H2O(l) -> H2O(g)", [1, 1], ""),
        ("CH4 + O2 -> CO + CO2 + H2O", [3, 5, 2, 1, 6], "not unique"),
        ("H2O2 + H2O -> H2O + O2", [2, 0, 2, 1], "H2O is on both sides"),
        ("Fe3+ + OH- -> Fe(OH)3", [1, 3, 1], "Fe3+ as Fe^3+"),
        ("Fe3+ + 3e- -> Fe", [1, 3, 1], "Fe3+ as Fe^3+"),
        ("Ba2+ + SO42- -> BaSO4", [1, 1, 1], "SO42- as SO4^2-"),
        ("O2+ + PtF6- -> O2PtF6", [1, 1, 1], "O2+ as O2^+"),
        ("Mg+2 + O2- -> MgO", [1, 1, 1], "O2- as O^2-"),
        ("MnO4- + Fe2+ + H+ -> Mn2+ + Fe3+ + H2O", [1, 5, 8, 1, 5, 4], "Mn2+ as Mn^2+"),
        ("O2^+ + O2^- -> O2", [1, 1, 2], ""),
        ("MgSO4·7H2O -> MgSO4 + H2O", [1, 1, 7], ""),
        ("MgSO4*7H2O -> MgSO4 + H2O", [1, 1, 7], ""),
        ("MgSO4.7H2O -> MgSO4 + H2O", [1, 1, 7], "as MgSO4·7H2O"),
        ("TiO2 + SrCO3 + BaCO3 -> Ba0.6Sr0.4TiO3 + CO2", [5, 2, 3, 5, 5], ""),
        ("0.5Gd2O3 + 7 Fe2O3 -> 1/2 GdFeO3", [1, 1, 2], ""),
        ("H + O2 + M <=> HO2 + M", [1, 1, 0, 1, 0], "M is on both sides"),
        ("2 OH (+M) <=> H2O2 (+M)", [2, 1], "(+M)"),
        ("CH2(S) + NO <=> H + HNCO", [1, 1, 1, 1], ""),
        ("NaCl + H2O -> NaOH + HCl + O2", [1, 1, 1, 1, 0], "only without O2"),
        ("H2 + H2 + O2 -> H2O", [2, 0, 1, 2], "written twice"),
    ],
)
def test_answers_and_their_notes(equation, coefficients, note):
    answer = balance(equation)
    assert answer.coefficients == coefficients
    assert note in " ".join(answer.notes) if note else not answer.notes
    assert answer.unique == (note != "not unique")


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("C2h5OH + O2 -> CO2 + H2O", "Position 3"),
        ("H2 + O2 -> H2Xy", "Position 14, in 'H2Xy': 'Xy' is not an element"),
        ("H2 -> O2", "H is only before the arrow, and O is only after"),
        ("Fe3+ + e- -> Fe", 'Put ^ before the charge, as in "Fe^3+ + e- -> Fe"'),
        ("O2+ + e- -> O2", "O2^+ or O^2+"),
        ("Fe -> Fe+2", "but not its charge"),
        ("H2O + O2 -> H2", "O is only before"),
        ("CO2 + O2 -> CO", "with O2 on the other side: 2 CO2 -> O2 + 2 CO"),
        ("H2O -> H2O2", "no coefficients conserve every element"),
        ("Al2O3.2SiO2 -> Al2O3 + SiO2", "decimal point or join"),
        ("3CaO·Al2O3 -> CaO + Al2O3", "coefficient or part of the formula"),
        ("C02 -> C + O2", "Oxygen is the letter O"),
        ("Fe(II) + I2 -> FeI3", "read as iodine"),
        ("SO₄0- -> SO4", "a charge is from 1 to 99"),
        ("O2 + hv -> O", "hv has no atoms"),
        ("Ca(OH2 -> CaO", "never closed"),
        ("H2 + O2", "no arrow"),
        ("C -> CO -> CO2", "second arrow"),
        ("H2 + O2 ->", "empty"),
        ("H2 + -> H", "species is missing"),
        ("(" * 999 + "H -> H2", "never closed"),
        ("(" * 9 + "H" + ")999" * 9 + " -> H2", "up to 24 digits"),
        ("H + " * 300 + "H -> H2", "up to 200 species"),
    ],
)
def test_what_cannot_be_balanced_says_why(refused, equation, message):
    assert message in refused("balance", equation)


def test_many_answers_come_with_their_independent_reactions(cli):
    lines = cli("balance", "CH4 + O2 -> CO + CO2 + H2O").out.splitlines()
    assert lines[0] == "3 CH4 + 5 O2 -> 2 CO + CO2 + 6 H2O"
    assert lines[2:] == ["  CH4 + 2 O2 -> CO2 + 2 H2O", "  2 CH4 + 3 O2 -> 2 CO + 4 H2O"]


@pytest.mark.parametrize(
    "equation", ["H2 + O2 -> H2O + H2O2 + O3", "C + O2 -> CO + CO2 + C3O2", "NO2 -> N2O + NO + O2"]
)
def test_the_smallest_answer_is_that_of_brute_force(equation):
    answer = balance(equation)
    trials = product(range(1, 8), repeat=len(answer.species))
    smallest = next(
        one for one in sorted(trials, key=sum) if is_balanced(type(answer)(answer.species, answer.sides, one, [], []))
    )
    assert is_balanced(answer)
    assert sum(answer.coefficients) == sum(smallest)


def test_subscripts_beyond_the_search_still_balance_exactly():
    answer = balance("Fe + O2 -> Fe0.12345678901234567O + Fe2O3.00000000000000001")
    assert is_balanced(answer)
    assert min(answer.coefficients) > 0
    assert "could not be proved" in answer.notes[0]


def test_json_and_per(cli, refused):
    assert json.loads(cli("balance", "CH4 + O2 -> CO2 + H2O", "--json").out) == {
        "coefficients": [1, 2, 1, 2],
        "unique": True,
    }
    assert cli("balance", "C2H6(g) + O2 -> CO2 + H2O", "--per", "C2H6").out == "C2H6(g) + 7/2 O2 -> 2 CO2 + 3 H2O\n"
    assert "names no one species" in refused("balance", "H2 + O2 -> H2O", "--per", "N2")
    assert "Give an equation" in refused("balance", "--input", "a.csv")


@pytest.mark.parametrize("equation", ["CH4 + O2 -> CO2 + H2O", "CH4 + O2 -> CO + CO2 + H2O"])
def test_the_command_imports_nothing_heavy(equation):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command("balance", equation)[1:]], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "forge.cli" in imported) == (0, True)
    assert not imported & {"torch", "scipy", "sympy", "pulp"}


EQUATIONS = ["C2h5OH + O2", "H2 + O2 -> H2O", "H2 -> O2", "Fe+3 + e- -> Fe"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("lines.txt", "# mine\n\n" + "\n".join(EQUATIONS)),
        ("numbered.txt", "\r\n".join(f"{number}. {one}  # why" for number, one in enumerate(EQUATIONS, 1))),
        ("column.csv", "\ufeffEquation\n" + "\n".join(f'"{one}"' for one in EQUATIONS)),
        ("table.csv", "My sheet\nid;reaction;\n" + "\n".join(f"7;{one};" for one in EQUATIONS)),
        ("sheet.xlsx", None),
    ],
)
def test_in_a_file_a_bad_line_gets_its_reason_and_the_rest_go_on(cli, name, text):
    if text is None:
        book = openpyxl.Workbook()
        for row in [["Name", "Equation"], *(["x", one] for one in EQUATIONS)]:
            book.active.append(row)
        book.save(name)
    else:
        Path(name).write_bytes(text.encode())
    assert "Balanced 2 of 4" in cli("balance", "--input", name, "--output", "out.csv").out
    rows = rows_of("out.csv")
    assert [row["coefficients"] for row in rows] == ["", "[2, 1, 2]", "", "[1, 3, 1]"]
    assert [row["error"][:17] for row in rows] == ["There is no arrow", "", "It cannot be bala", ""]


def test_published_equations(cli, shared):
    cli("balance", "--input", shared("reactions/equations.csv"), "--output", "out.csv")
    rows = rows_of("out.csv")
    assert [number for number, row in enumerate(rows, 1) if row["unique"] != "true"] == [
        *range(101, 108),
        111,
        112,
        113,
    ]
    for row in rows:
        ours, theirs = json.loads(row["coefficients"]), json.loads(row["Coefficients list"])
        assert is_balanced(balance(row["Reaction"]))
        if row["unique"] == "true":
            assert [one / ours[0] for one in ours] == pytest.approx([one / theirs[0] for one in theirs], rel=1e-7)
        else:
            assert len(ours) <= sum(ours) <= sum(theirs)


PIECES = [*"HOC()[]{}+-^.,*/·=>₂³⁺½e0123 ", "Fe", "H2O", " + ", " -> ", "(aq)", "(+M)", "M", "e-", "O2"]


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(PIECES), max_size=8).map("".join),
    st.lists(st.sampled_from(PIECES), max_size=8).map("".join),
)
def test_any_text_is_answered_or_refused(left, right):
    for read in (balance, lambda text: network_from_equations([text])):
        try:
            read(f"{left} -> {right}")
        except InputError as error:
            assert str(error)


SPECIES = ["H2", "O2", "H2O", "H2O2", "CO", "CO2", "CH4", "C", "OH-", "H+", "e-", "HCO3-"]


@given(*[st.lists(st.sampled_from(SPECIES), min_size=2, max_size=5, unique=True)] * 2)
def test_every_answer_conserves_atoms_and_charge(left, right):
    try:
        answer = balance(f"{' + '.join(left)} -> {' + '.join(right)}")
    except InputError:
        return
    assert is_balanced(answer)
    assert min(answer.coefficients) >= 0
    assert all(is_balanced(type(answer)(answer.species, answer.sides, one, [], [])) for one in answer.independent)


def test_a_huge_subscript_is_balanced_without_the_solver():
    found = balance("CH40 + O2 -> CO + CO2 + H1720O86 + H4301O20000000000268")
    methane, oxygen, monoxide, dioxide, small, huge = found.coefficients
    assert min(found.coefficients) > 0
    assert (methane, 40 * methane) == (monoxide + dioxide, 1720 * small + 4301 * huge)
    assert 2 * oxygen == monoxide + 2 * dioxide + 86 * small + 20000000000268 * huge
