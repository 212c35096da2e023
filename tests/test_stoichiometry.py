import csv
import gzip
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import scipy.linalg
import scipy.optimize
import sympy
import torch
from conftest import command

import forge
from forge_apps.stoichiometry import conservation_laws, exact, network_from_equations, read_network
from forge_apps.stoichiometry.network import Network, Reaction
from forge_apps.stoichiometry.scores import principal_cosines

BURNING = "2 H2 + O2 -> 2 H2O\n2 CO + O2 -> 2 CO2\n"
LAWS = {"C": {"CO": 1, "CO2": 1}, "H": {"H2": 2, "H2O": 2}, "O": {"O2": 2, "H2O": 1, "CO": 1, "CO2": 2}}


def rows_of(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def laws_of(run):
    rows = rows_of(Path(run) / "laws.csv")
    return {row["law"]: {key: int(cell) for key, cell in row.items() if key != "law" and cell != "0"} for row in rows}


def written(name, text):
    Path(name).write_bytes(text.encode())
    return name


def solved(name, text, **options):
    return forge.train("stoichiometry", data=written(name, text), **options)


def network_of(matrix):
    sides = [[{at: int(one) for at, one in enumerate(sign * row) if one > 0} for sign in (-1, 1)] for row in matrix]
    return Network([f"s{at}" for at in range(matrix.shape[1])], [Reaction("r", *one) for one in sides])


@pytest.mark.parametrize("modular", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_laws_span_the_null_space_and_are_non_negative_where_possible(monkeypatch, seed, modular):
    if modular:
        monkeypatch.setattr(exact, "MAX_WORK", -1)
    generator = np.random.default_rng(seed)
    matrix = (
        generator.integers(-3, 4, (6, 10))
        * (generator.random((6, 10)) < 0.35)
        * generator.choice([1, 1, 1009], (6, 10))
    )
    laws = sympy.Matrix(conservation_laws(network_of(matrix)).rows())
    assert (sympy.Matrix(matrix) * laws.T).is_zero_matrix
    assert laws.rows == laws.rank() == len(sympy.Matrix(matrix).nullspace())
    # The non-negative vectors span those that are zero outside the species that one of them can hold.
    ends = [scipy.optimize.linprog(-unit, A_eq=matrix, b_eq=[0] * 6).status for unit in np.eye(10)]
    held = [at for at, status in enumerate(ends) if status != 0]
    assert sum(bool(min(law) >= 0) for law in laws.tolist()) == len(held) - sympy.Matrix(matrix[:, held]).rank()


@pytest.mark.parametrize(("name", "count"), [("h2o2.yaml", 4), ("gri30.yaml", 5), ("gri30_ion.yaml", 6)])
def test_cantera_mechanisms_and_their_equations_as_text(name, count):
    gas = pytest.importorskip("cantera").Solution(name, transport_model=None)
    expected = {
        {"E": "charge"}.get(element, element): {
            species: atoms * (-1 if element == "E" else 1)
            for species in gas.species_names
            if (atoms := gas.n_atoms(species, element))
        }
        for element in gas.element_names
    }
    run = forge.train("stoichiometry", data=name)
    assert (run.metrics["conservation_laws"], run.metrics["reactions"]) == (count, gas.n_reactions)
    assert laws_of(run) == expected
    assert laws_of(solved("equations.txt", "\n".join(gas.reaction_equations()))) == expected


def test_without_formulas_the_elements_are_still_found():
    pytest.importorskip("cantera")
    network = read_network("gri30.yaml")
    assert sorted(conservation_laws(replace(network, compositions={})).rows()) == sorted(
        conservation_laws(network).rows()
    )


def test_a_surface_mechanism_and_one_phase_of_it():
    pytest.importorskip("cantera")
    assert "Pt" in conservation_laws(read_network("ptcombust.yaml")).names
    assert "Pt" not in conservation_laws(read_network("ptcombust.yaml", phase="gas")).names


TABLE = [["species", "R1", "R2"], ["H2", -2, 0], ["O2", -1, -1], ["H2O", 2, 0], ["CO", 0, -2], ["CO2", 0, 2]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("typed.txt", "\ufeff# fuels\r\nR1: 2H₂+O₂→2H₂O  # fast\r\n\r\nR2: CO + 0,5 O2 = CO2; k2\r\n"),
        ("cells.tsv", "2 H2\t+\tO2\t→\t2 H2O\n2 CO\t+\tO2\t→\t2 CO2\n"),
        ("rates.csv", "2 H2O -> 2 H2 + O2,3\n2 CO + O2 -> 2 CO2,4\n"),
        ("commas.csv", "H2 + 0,5 O2 -> H2O\nCO + 0,5 O2 -> CO2\n"),
        ("bodies.txt", "2 H2 + O2 + M <=> 2 H2O + M\n2 CO2 (+M) <- 2 CO + O2 (+M)\n2 CO + O2 => 2 CO2"),
        ("listed.csv", "id,equation,k\n1,2 H2 + O2 --> 2 H2O,0.1\n2,2 CO + O2 --> 2 CO2,3\n"),
        ("sides.tsv", "Reactants\tProducts\n2 H2 + O2\t2 H2O\n2 CO + O2\t2 CO2\n"),
        ("rows.csv", "\n".join(",".join(map(str, row)) for row in TABLE)),
        ("columns.csv", ";H2;O2;H2O;CO;CO2\nfirst;-1;-0,5;1;;\nsecond;;-0,3333333333;;-0,6666666667;0,6666666667"),
        ("bare.csv", "H2,O2,H2O,CO,CO2\n-2,-1,2,0,0\n0,-1,0,-2,2\n"),
        ("remarks.csv", "a,b,remark,Species\n-2,,x,H2\n-1,-1,,O2\n2,,,H2O\n,-2,y,CO\n,2,,CO2\n"),
        ("sheet.xlsx", None),
    ],
)
def test_a_network_as_people_write_it(name, text):
    if text is None:
        book = openpyxl.Workbook()
        for row in TABLE:
            book.active.append(row)
        book.save(name)
    assert laws_of(forge.train("stoichiometry", data=name) if text is None else solved(name, text)) == LAWS


def test_names_that_are_no_formulas():
    network = network_from_equations(["E + S <=> ES", "ES -> E + P", "S + I -> 2 I"])
    assert not network.compositions
    laws = conservation_laws(network)
    assert {laws.written(at) for at in range(len(laws))} == {"E + ES", "S + ES + P + I"}
    cobra = network_from_equations(["2pg_c <=> 3pg_c", "2 3pg_c + h_c --> 13dpg_c", "glc_e -->"])
    assert cobra.species == ["2pg_c", "3pg_c", "h_c", "13dpg_c", "glc_e"]
    assert "2ADP as 2 of ADP" in network_from_equations(["2ADP -> ATP + AMP"]).notes[0]
    assert "3PG as one name" in network_from_equations(["2 ADP -> ATP + AMP", "3PG -> 2PG"]).notes[0]
    assert read_network(written("sites.txt", "* -> A*\n2 * + O2 -> 2 O*")).species == ["*", "A*", "O2", "O*"]


@pytest.mark.parametrize(
    ("name", "text", "species"),
    [
        ("n.txt", "O2 + 2 * -> 2 *O\nO -> *O\nH2O2 -> 2•OH", ["O2", "*", "*O", "O", "H2O2", "•OH"]),
        ("n.txt", "O3 + hv -> O2 + O(1D)", ["O3", "O2", "O(1D)"]),
        (
            "n.txt",
            "fructose 1,6-bisphosphate -> 2 GAP\nGAP -> 1,3-BPG",
            ["fructose 1,6-bisphosphate", "GAP", "1,3-BPG"],
        ),
        ("n.csv", "species,R1\nethane,-1\nhydrogen,1\nCH2=CH2,1\n", ["ethane", "hydrogen", "CH2=CH2"]),
        ("n.csv", "equation,heat\nH2+Cl2=2HCl,-185\n", ["H2", "Cl2", "HCl"]),
    ],
)
def test_names_keep_their_marks(name, text, species):
    assert read_network(written(name, text)).species == species


def test_bare_capitals_are_no_evidence_of_formulas():
    assert not network_from_equations(["F + P <-> FP", "FP -> F + S"]).compositions


def test_an_error_in_a_spreadsheet_is_not_read_as_zero(refused):
    book = openpyxl.Workbook()
    for row in [*TABLE, ["C", "#DIV/0!", 0]]:
        book.active.append(row)
    book.save("n.xlsx")
    assert "'#DIV/0!' is not a number" in refused("stoichiometry", "--data", "n.xlsx")


def test_a_table_with_formulas_beside_its_names():
    run = solved("n.csv", "name,formula,charge,a\nwater,H2O,0,-1\nproton,H,1,1\nhydroxide,HO,-1,1\n")
    assert laws_of(run) == {"H": {"water": 2, "proton": 1, "hydroxide": 1}, "O": {"water": 1, "hydroxide": 1}}
    assert "Also conserved, as these laws imply: charge." in run.summary


def test_reactions_that_do_not_balance_are_listed():
    run = solved("n.txt", BURNING + "oops: H2 + O2 -> H2O\n")
    assert rows_of(run.path / "unbalanced.csv") == [
        {"reaction": "oops", "equation": "H2 + O2 -> H2O", "imbalance": "O -1"}
    ]
    assert "O" not in laws_of(run)
    assert laws_of(forge.train("stoichiometry", data="n.txt", exclude="oops")) == LAWS


def sbml(species):
    def reaction(name, left, right):
        sides = [
            "".join(f'<speciesReference species="{one}" {size}/>' for one, size in side.items())
            for side in (left, right)
        ]
        return (
            f'<reaction id="{name}"><listOfReactants>{sides[0]}</listOfReactants>'
            f"<listOfProducts>{sides[1]}</listOfProducts></reaction>"
        )

    listed = [("M_h2o_c", "H2O", 0), ("M_h_c", "H", 1), ("M_oh_c", "HO", -1), ("M_h2o_e", "H2O", 0)]
    reactions = [
        reaction(
            "R_WATER", {"M_h2o_c": 'stoichiometry="2"'}, dict.fromkeys(["M_h_c", "M_oh_c"], 'stoichiometry="2.0"')
        ),
        reaction("R_H2Otex_copy", {"M_h2o_e": ""}, {"M_h2o_c": ""}),
        reaction("R_EX_h2o_e", {"M_h2o_e": ""}, {"M_h2o_b": ""}),
        reaction("R_Ec_Biomass", {"M_h_c": 'stoichiometry="2.5e-05"'}, {}),
    ]
    return (
        '<sbml xmlns="http://www.sbml.org/sbml/level3/version1/core" xmlns:fbc="http://www.sbml.org/fbc"><model>'
        f"<listOfSpecies>{''.join(species.format(*one) for one in listed)}"
        '<species id="M_h2o_b" boundaryCondition="true"/>'
        f"</listOfSpecies><listOfReactions>{''.join(reactions)}</listOfReactions></model></sbml>"
    )


FBC = '<species id="{}" fbc:chemicalFormula="{}" fbc:charge="{}"/>'
NOTES = '<species id="{}"><notes><body><p>FORMULA: {}</p><p>CHARGE: {}</p></body></notes></species>'


@pytest.mark.parametrize("species", [FBC, NOTES])
@pytest.mark.parametrize("patterns", [["EX_", "biomass"], ["R_EX_*", "*mass*"], ["^R_EX_|BIOMASS"]])
def test_sbml_as_cobra_writes_it(cli, species, patterns):
    Path("model.xml.gz").write_bytes(gzip.compress(sbml(species).encode()))
    whole = forge.train("stoichiometry", data="model.xml.gz")
    assert [row["imbalance"] for row in rows_of(whole.path / "unbalanced.csv")] == [
        "H -2, O -1",
        "H -2.5e-05, charge -2.5e-05",
    ]
    assert cli("stoichiometry", "--data", "model.xml.gz", "--exclude", *patterns, "--out", "run").code == 0
    assert [row["reaction"] for row in rows_of("run/excluded.csv")] == ["R_EX_h2o_e", "R_Ec_Biomass"]
    assert laws_of("run")["H"] == {"M_h2o_c": 2, "M_h_c": 1, "M_oh_c": 1, "M_h2o_e": 2}


@pytest.mark.parametrize(
    ("name", "text", "more", "message"),
    [
        ("n.txt", BURNING + "A + B\n", "", "n.txt, line 3: There is no arrow"),
        ("n.txt", "A + B <=> C 1.2e13 0.0 500\n", "", "is not one species"),
        ("n.txt", "A + B -> C   k1\n", "", "is not one species"),
        ("n.txt", "A + B -> C 0.5\n", "", "is not one species"),
        ("n.txt", "A + B -> C 5\nC -> A\n", "", "is not one species"),
        ("n.txt", "A -> B; k1*A\nk1 = 3\n", "", "line 2: this sets a value"),
        ("n.txt", "HCO3- = H+ + CO32-\nCa2+ + CO3^2- = CaCO3\n", "", "one ion, spelled in two ways"),
        ("n.txt", BURNING, "--exclude EX_", "matches no reaction"),
        ("n.txt", BURNING, "--exclude O2", "matches every reaction"),
        ("n.txt", BURNING, "--exclude (", "no regular expression"),
        ("n.txt", BURNING, "--time-limit 1e-9", "ran out of time"),
        ("n.txt", "A -> 0.0001 B", "--learn", "--exclude"),
        ("n.csv", ",x,y\na,1,-1\nb,-1,2\n", "", "--species-in"),
        ("n.csv", "species,R1\nA,1\nA,-1\n", "", "'A' is there twice"),
        ("n.csv", "species,R1\nA,1\nB,-1\nC,one\n", "", "line 4"),
        ("n.csv", "species,R1\nA,1\nB,-1\nC,NA\n", "", "line 4"),
        ("n.csv", "species,R1\nA,2\nB,-1\nTotal,1\n", "", "neither a species nor"),
        ("n.txt", "CH4 + 2 O2 -> CO2 H2O\n", "", "is not one species"),
        ("n.csv", "just,words\nand,more\n", "", "neither equations nor"),
        ("n.xml", sbml(FBC)[:-9], "", "not XML"),
        ("n.xml", sbml(FBC).replace('"2.0"', '"NaN"'), "", "R_WATER"),
        ("n.yaml", "extensions:\n- {type: python, name: this}\n", "", "Python code"),
        ("n.yaml", "phases:\n- {name: gas, thermo: nothing}\n", "", "Cantera cannot read the phase 'gas'"),
    ],
)
def test_a_bad_network_is_refused(refused, name, text, more, message):
    if name.endswith(".yaml"):
        pytest.importorskip("cantera")
    Path(name).write_text(text)
    assert message in refused("stoichiometry", "--data", name, *more.split())


def test_exact_laws_are_found_and_used_without_torch():
    Path("n.txt").write_text(BURNING)
    Path("in.csv").write_text("H2,O2,H2O,CO,CO2\n-1.9,-1.4,2.2,0.1,0\n")
    for words in ("stoichiometry --data n.txt --out run", "predict run --project --input in.csv --output out.csv"):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *command(*words.split())[1:]], capture_output=True, text=True
        )
        assert done.returncode == 0
        assert "torch" not in {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert Path("out.csv").read_text().splitlines()[1] == "-2,-1,2,0,0"


def test_an_untrained_run_moves_is_mended_and_cannot_be_branched(refused):
    run = solved("n.txt", BURNING)
    Path("moved").mkdir()
    for file in (run.config_file, run.model_file):
        shutil.copy(file, "moved")
    assert forge.load("moved").laws.names == list(LAWS)
    run.model_file.write_bytes(run.model_file.read_bytes().replace(b"H2O", b"H3O"))
    with pytest.raises(forge.InputError, match="damaged"):
        forge.load(run)
    assert forge.load(forge.resume(run)).laws.species[2] == "H2O"
    assert "trained nothing" in refused("stoichiometry", "--from", run.path)


def test_projecting_a_file_keeps_its_columns_and_rows(cli, refused):
    run = solved("n.txt", BURNING)
    Path("in.csv").write_text("co2;note;H2;O2;H2O;CO\n1,6;=a;0,1;-1,2;0;-2,6\n0;b;n.d.;0;0;0\n0;c;-1,7;-0,4;1,4;0\n")
    words = ["predict", run.path, "--input", "in.csv", "--output", "out.csv"]
    assert cli(*words, "--project").code == 0
    assert Path("out.csv").read_text().splitlines() == [
        "co2,note,H2,O2,H2O,CO,flag",
        "2,'=a,0,-1,0,-2,",
        ",b,,,,,\"H2 is 'n.d.', not a number\"",
        "0,c,-2,-1,2,0,",
    ]
    Path("limits.csv").write_text("species,upper,weight\nCO2,1,\nO2,,20\n")
    cli(*words, "--project", "--limits", "limits.csv")
    assert [(row["co2"], row["O2"]) for row in rows_of("out.csv")] == [("1", "-1"), ("", ""), ("0", "0")]
    assert "Add --project" in refused(*words)
    Path("in.csv").write_text("H2,O2,H2O,CO\n0,0,0,0\n")
    assert "no column for CO2" in refused(*words, "--project")


def test_species_that_differ_only_in_case_or_sign(cli, refused):
    run = solved("n.txt", "Co + CO -> CoCO\nO2+ + O2- -> 2 O2\n")
    assert laws_of(run)["charge"] == {"O2+": 1, "O2-": -1}
    words = ["predict", run.path, "--project", "--input", "in.csv", "--output", "out.csv"]
    Path("in.csv").write_text("CO,Co,CoCO,O2-,O2+,O2\n-1,-0.4,1,-0.9,-0.4,2\n")
    cli(*words)
    assert Path("out.csv").read_text().splitlines()[1] == "-1,-1,1,-1,-1,2"
    Path("in.csv").write_text("CO,CoCO,O2-,O2+,O2\n0,0,0,0,0\n")
    assert "no column for Co." in refused(*words)


def test_principal_angles_are_those_of_scipy():
    first, second = np.random.default_rng(0).normal(size=(2, 4, 12))
    assert principal_cosines(first, second) == pytest.approx(
        np.cos(scipy.linalg.subspace_angles(first.T, second.T))[::-1]
    )


def test_no_held_out_combination_reaches_a_batch(monkeypatch):
    task, _ = forge.prepare("stoichiometry")
    assert (len(task.train) + len(task.held_out), task.train.shape[2], len(task.laws)) == (304, 12, 4)
    # Every row then gets exactly one of another added, which is as near as a blend can come to a combination.
    task.blend = 1
    monkeypatch.setattr(torch, "rand", lambda count: torch.full((count,), 2 / 3))
    seen = {tuple(row) for step in range(100) for row in task.batch(step, 256, 0).round().long().flatten(1).tolist()}
    assert len(seen) > 5000
    assert not seen & {tuple(row) for row in task.held_out.flatten(1).tolist()}


def test_the_toy_experiment_learns_the_laws_and_its_control_does_not(cli):
    run = forge.train("stoichiometry", steps=1000, seed=100)
    metrics = run.metrics
    assert metrics["conservation"] == metrics["mlp_conservation"] == metrics["linear_conservation"] == 1
    assert metrics["exact_match"] > 0.9 > metrics["linear_exact_match_unprojected"]
    assert metrics["alignment"] > 0.98 > 0.9 > metrics["random_fiber_alignment"]
    Path("in.csv").write_text("CH4,O2\n1,2\n0.5,1\n")
    assert cli("predict", run.path, "--input", "in.csv", "--output", "out.csv").code == 0
    first, second = rows_of("out.csv")
    assert {key: cell for key, cell in first.items() if cell not in ("0", "")} == {
        "CH4": "1",
        "O2": "2",
        "CO2_predicted": "1",
        "H2O_predicted": "2",
    }
    assert "whole numbers" in second["flag"]


def test_an_untrained_head_has_no_alignment():
    assert forge.train("stoichiometry", steps=0, compare=False).metrics["alignment"] < 0.7


def test_learning_a_network_of_ones_own():
    run = solved("n.txt", "E + S -> ES\nES -> E + S\nES -> E + P\n", learn=True, steps=100, compare=False)
    assert run.metrics["conservation"] == 1
    assert run.metrics["exact_match_ceiling"] < 1
    assert forge.load(run).project([[-0.9, -0.4, 1.2, 0]]).values.tolist() == [[-1, -1, 1, 0]]
