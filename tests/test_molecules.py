import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from chemicals import QUICK, SMILES, count, solubility, write
from rdkit import Chem
from rdkit.Chem import Descriptors
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

import forge
from forge.errors import InputError
from forge.tables import read_table

pytestmark = pytest.mark.usefixtures("no_report")
PARTS = np.random.default_rng(1).choice(["train", "Valid", "test"], len(SMILES), p=[0.6, 0.2, 0.2])


def train(columns, target="y", **options):
    columns = {"smiles": SMILES} | columns
    return forge.train("molecules", data=write("data.csv", **columns), target=target, **QUICK | {"folds": 1} | options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("molecules")
    data = write(folder / "data.csv", SMILES=SMILES, **{"log S, <b>$x_$": solubility()})
    return forge.train("molecules", data=data, target="log S, <b>$x_$", out=folder / "run", **QUICK)


def test_a_small_file_is_cross_validated_and_then_refitted_on_all_rows(run):
    name, metrics = "log S, <b>$x_$", run.metrics
    assert [fit["name"] for fit in run.results["fits"]][::2] == [*(f"fold-{fold}" for fold in range(1, 6)), "main"]
    assert metrics["train_molecules"] == len(SMILES)
    assert 0.09 < metrics["test_rmse"] < 0.2
    assert metrics["test_rmse"] < metrics["baseline_rmse"]
    kept = read_table(run.path / "test_predictions.csv")
    truth, predicted, lower, upper = kept.numbers([name + end for end in ("", "_predicted", "_lower", "_upper")]).T
    assert truth == pytest.approx(solubility())
    assert np.sqrt(np.mean((truth - predicted) ** 2)) == pytest.approx(metrics["test_rmse"])
    assert np.mean((lower <= truth) & (truth <= upper)) == pytest.approx(metrics["coverage"])
    page = run.report.read_text()
    assert "log S, &lt;b&gt;" in page
    assert "<b>" not in page
    assert {path.stem for path in (run.path / "figures").iterdir()} == {"parity", "worst", "learning"}


def test_intervals_cover_fresh_measurements(run):
    said = forge.load(run).predict(SMILES * 5)
    _, lower, upper, _ = said.values()
    fresh = solubility(SMILES * 5, seed=7)
    assert 0.85 < np.mean((lower <= fresh) & (fresh <= upper)) < 0.98


def test_how_a_molecule_is_written_or_batched_does_not_matter(run):
    model = forge.load(run)

    def values(smiles):
        return next(iter(model.predict(smiles).values()))

    assert np.ptp(values(["Oc1ccccc1", "C1=CC=CC=C1O", "[H]Oc1ccccc1", "[OH:3]c1ccccc1"])) < 1e-5
    lone = ["C", "O", "[Na+]", "CCO", "[H][H]"]
    assert values(lone) == pytest.approx([values([one])[0] for one in lone], abs=1e-5)
    assert np.isfinite(values(lone)).all()
    # No stereoisomer was in training, so a label must not move the prediction at random.
    assert np.ptp(values(["CC(N)CO", "C[C@H](N)CO", "C[C@@H](N)CO"])) < 1e-5


def test_molecules_unlike_the_training_set_are_flagged(run):
    expected = {
        SMILES[3]: "",
        "CCBr": "element",
        "CC(=O)[O-].[Na+]": "several fragments",
        "C[C@H](N)CO": "stereochemistry",
        "C" * 30: "larger",
        "ClN(N)ON=O": "unlike the training set",
        None: "empty",
    }
    flags = forge.load(run).predict(list(expected))["flag"]
    assert all(part in flag for part, flag in zip(expected.values(), flags, strict=True)), flags
    assert flags[0] == ""


def test_workers_keep_a_long_file_in_order_even_from_an_unguarded_script(run):
    smiles = [*SMILES, "C1CC"] * 3
    write("in.csv", id=range(len(smiles)), smiles=smiles)
    script = "import torch, forge, forge_apps.molecules.predict as p\np.ROWS_AT_ONCE = 50\ntorch.set_num_threads(2)\n"
    Path("script.py").write_text(script + f"forge.predict({str(run.path)!r}, 'in.csv', 'many.csv')\n")
    subprocess.run([sys.executable, "script.py"], check=True, timeout=120)
    forge.predict(run, "in.csv", "one.csv")
    many, one = read_table("many.csv"), read_table("one.csv")
    assert (many.text("id"), many.text("flag")) == (one.text("id"), one.text("flag"))
    np.testing.assert_allclose(many.numbers(["3", "4"], True), one.numbers(["3", "4"], True), atol=1e-5)


def test_an_interrupted_run_resumes_to_the_same_model(run):
    copy = forge.Run(Path(shutil.copytree(run.path, "copy")))
    for path in (copy.results_file, copy.model_file):
        path.unlink()
    for name in ("fold-5", "main"):
        shutil.rmtree(copy.checkpoints / name)
    assert forge.resume(copy).model_file.read_bytes() == run.model_file.read_bytes()


def test_test_answers_reach_nothing_but_the_score():
    honest = train({"y": solubility(), "part": PARTS}, split="part")
    spoilt = train({"y": np.where(PARTS == "test", -solubility() * 9, solubility()), "part": PARTS}, split="part")
    first, second = (forge.load(one).predict(SMILES) for one in (honest, spoilt))
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert spoilt.metrics["test_rmse"] > 10 * honest.metrics["test_rmse"]


def test_shuffled_answers_are_reported_as_unlearned():
    run = train({"y": np.random.default_rng(0).permutation(solubility())}, folds=3)
    assert run.metrics["test_r2"] < 0.1
    assert any("do not rely" in line for line in run.summary)


def test_every_bad_row_is_named_and_ends_nothing():
    bad = {"C1CC": 1, "CC O": 1, "": 1, "CCCCCCCO": ">10000", "CCCCCCCCO": "n.d.", "CCCCCCCCCO": "", "CS": "1e999"}
    smiles, values = [*SMILES, *bad, "OCC"], [*solubility(), *bad.values(), 77]
    run = train({"smiles": smiles, "y": values})
    problems, first = read_table(run.path / "problems.csv"), len(SMILES) + 2
    by_line = {int(line): rest for line, _, *rest in problems.rows}
    causes = ["cannot read", "space", "empty", "'>10000'", "'n.d.'", "no value", "'1e999'", "different values"]
    assert all(cause in by_line[first + index][0] for index, cause in enumerate(causes)), by_line
    assert by_line[SMILES.index("CCO") + 2][1] == by_line[first + 7][1] == "used"
    assert run.metrics["rows_left_out"] == 7
    assert f"Rows left out: 7 (line {first}, " in " ".join(run.summary)


@pytest.mark.parametrize("split", ["random", "scaffold", "part"])
def test_no_molecule_is_on_both_sides(split):
    isomers = [f"C[C{mark}H](O)C{'C' * length}" for length in range(1, 12) for mark in ("@", "@@")]
    rewritten = [Chem.MolToSmiles(Chem.MolFromSmiles(one), kekuleSmiles=True, rootedAtAtom=1) for one in SMILES[::4]]
    smiles = [*SMILES, *isomers, *rewritten]
    parts = np.random.default_rng(0).choice(["train", "val", "test"], len(smiles))
    data = write("data.csv", smiles=smiles, y=solubility(smiles), part=parts)
    dataset = forge.prepare("molecules", data=data, target="y", split=split)[0].dataset
    key = MurckoScaffoldSmiles if split == "scaffold" else lambda one: Chem.CanonSmiles(one, useChiral=False)
    for one in dataset.splits:
        keys = [{key(name) for name in dataset.names(rows)} for rows in one]
        assert all(keys)
        assert sum(map(len, keys)) == len(set.union(*keys))
        assert sum(map(len, one)) + sum(problem.left_out for problem in dataset.problems) == len(smiles)
    if split != "part":
        assert sorted(np.concatenate([one.test for one in dataset.splits])) == list(range(len(smiles)))


def test_stereoisomers_are_told_apart():
    smiles = [f"C[C{mark}H](O)C{tail}" for tail in SMILES[:45] for mark in ("@", "@@")]
    smiles += [f"F/C=C{mark}C{tail}" for tail in SMILES[:25] for mark in "/\\"]
    smiles = [one for one in smiles if Chem.MolFromSmiles(one)]

    def label(text):
        molecule = Chem.MolFromSmiles(text)
        centres = [code for _, code in Chem.FindMolChiralCenters(molecule, useLegacyImplementation=False)]
        return centres.count("R") - centres.count("S") + 2 * ("\\" in text)

    values = [label(one) for one in smiles]
    run = train({"smiles": smiles, "y": values}, dim=16, max_steps=80, lr=0.05, ensemble=1)
    assert run.metrics["test_rmse"] < 0.3 < run.metrics["kernel_rmse"]
    same, mirrored, again = forge.load(run).predict(["C[C@H](O)CC", "C[C@@H](O)CC", "CC[C@@H](O)C"])["y_predicted"]
    assert Chem.CanonSmiles("C[C@H](O)CC") == Chem.CanonSmiles("CC[C@@H](O)C")
    assert same == pytest.approx(again, abs=1e-5)
    assert abs(same - mirrored) > 1


def test_total_energies_are_as_accurate_as_atomisation_energies():
    atoms = {"#6": -1029.86, "#7": -1485.3, "#8": -2042.6, "#16": -10831.3, "#17": -12521.9}
    hydrogens = np.array([sum(a.GetTotalNumHs() for a in Chem.MolFromSmiles(one).GetAtoms()) for one in SMILES])
    free = sum(energy * count(f"[{element}]") for element, energy in atoms.items()) - 13.61 * hydrogens
    small, total = train({"y": solubility()}), train({"y": solubility() + free})
    assert total.metrics["pooling"] == "sum"
    assert total.metrics["test_rmse"] == pytest.approx(small.metrics["test_rmse"], rel=0.15)


def test_several_targets_with_blanks_each_get_their_own_pooling_and_kind():
    rng = np.random.default_rng(0)
    share = count("[OH]") / count("*")
    active = np.where(count("a") > 0, "Active", "inactive").astype(object)
    active[[3, 5]] = "n.d.", ""
    columns = {"y": [value if rng.random() < 0.7 else "" for value in solubility()], "share": share, "hit": active}
    run = train(columns, target=["y", "share", "hit"], folds=2)
    metrics = run.metrics
    assert (metrics["y_pooling"], metrics["share_pooling"]) == ("sum", "mean")
    assert metrics["y_test_r2"] > 0.8 < metrics["share_test_r2"]
    assert metrics["hit_test_auc"] > 0.99
    assert metrics["hit_test_brier"] < 0.03
    said = forge.load(run).predict(["Cc1ccccc1", "CCCCO", "C1CC"])
    assert said["hit_class"].tolist() == ["Active", "inactive", ""]
    assert 0 <= said["hit_predicted"][1] < 0.5 < said["hit_predicted"][0] <= 1
    assert "neither class" in (run.path / "problems.csv").read_text()


def test_a_log_target_is_predicted_in_its_own_units():
    values = 10 ** solubility()
    values[0] = 0
    run = train({"y": values}, log_target=True)
    assert run.metrics["test_rmse"] < 0.25
    assert "no logarithm" in " ".join(run.summary)
    said = forge.load(run).predict(SMILES[1:])
    assert np.abs(np.log10(said["y_predicted"] / values[1:])).mean() < 0.15
    assert said["y_upper"] / said["y_predicted"] == pytest.approx(said["y_predicted"] / said["y_lower"])


def test_conditions_are_learned_needed_and_checked(cli):
    kelvin = np.random.default_rng(0).uniform(270, 350, len(SMILES))
    run = train({"y": solubility() + kelvin / 20, "T": kelvin}, features="T")
    assert run.metrics["test_rmse"] < 0.3 < 0.8 < run.metrics["baseline_rmse"]
    write("in.csv", smiles=["CCO"] * 5, t=[280, 340, 900, "", "hot"])
    assert cli("predict", run.path, "--input", "in.csv", "--output", "out.csv").code == 0
    out = read_table("out.csv")
    cold, warm, _, *unread = out.numbers(["y_predicted"], allow_missing=True)[:, 0]
    assert warm - cold == pytest.approx(3, abs=0.4)
    assert np.isnan(unread).all()
    assert out.text("flag") == [
        "",
        "",
        "T is outside its range in training",
        "t is blank",
        "t is 'hot', which is not a number",
    ]
    with pytest.raises(InputError, match="also needs 'T'"):
        forge.load(run).predict(["CCO"])


def test_predict_finds_the_smiles_under_their_name_in_training():
    data = write("data.csv", y=solubility(), Structure=SMILES)
    run = forge.train("molecules", data=data, smiles="structure", target="y", steps=0, dim=8, ensemble=1)
    forge.predict(run, data, "out.csv")
    assert np.corrcoef(read_table("out.csv").numbers(["y", "y_predicted"]).T)[0, 1] > 0.9


def test_exact_steps_give_one_fit_with_snapshots_and_branches():
    data = write("data.csv", smiles=SMILES, y=solubility())
    run = forge.train("molecules", data=data, target="y", steps=4, snapshot_every=2, dim=8, compare=True)
    assert run.results["steps"] == 4
    assert run.metrics["mlp_rmse"] > 0
    assert list(forge.load(run, step=2).predict(["CCO"])) == ["y_predicted", "flag"]
    assert forge.train("molecules", from_=run, steps=2).history[-1]["step"] == 6


def test_the_descriptors_are_rdkits():
    data = write("data.csv", smiles=SMILES, y=solubility())
    features = forge.prepare("molecules", data=data, target="y")[0].dataset.graphs.features
    theirs = {
        0: "MolLogP",
        2: "TPSA",
        3: "MolWt",
        4: "HeavyAtomCount",
        6: "NOCount",
        8: "RingCount",
        10: "FractionCSP3",
    }
    for column, name in theirs.items():
        assert features[:, column] == pytest.approx([getattr(Descriptors, name)(Chem.MolFromSmiles(s)) for s in SMILES])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--target", "why"], "no column 'why'"),
        (["--target", "y", "--smiles", "colour"], "RDKit cannot read"),
        (["--target", "colour"], "neither numbers nor two classes"),
        (["--target", "same"], "neither numbers nor two classes"),
        (["--target", "y", "--features", "y"], "named twice"),
        (["--target", "y", "--features", "colour"], "not a number"),
        (["--target", "y", "--split", "colour"], "not train, validation or test"),
        (["--target", "y", "--split", "part"], "0 to test on"),
        (["--target", "y", "--split", "scaffold", "--folds", 20], "different scaffolds"),
        (["--target", "y", "rare"], "have a value of 'rare'"),
        ([], "--target is needed"),
    ],
)
def test_a_file_that_cannot_be_learned_is_refused_with_the_cause(refused, arguments, cause):
    size = len(SMILES)
    colours, rare = np.resize(["red", "green", "blue"], size), [1.5, 2.5, 7] + [""] * (size - 3)
    write("data.csv", smiles=SMILES, y=solubility(), colour=colours, same=[4] * size, part=["train"] * size, rare=rare)
    assert cause in refused("molecules", "--data", "data.csv", *arguments)


def test_semicolons_decimal_commas_and_a_title_give_the_same_data():
    clean = write("clean.csv", smiles=SMILES, y=solubility())
    rows = [f"{smiles} ;{str(value).replace('.', ',')};" for smiles, value in zip(SMILES, solubility(), strict=True)]
    Path("saved.csv").write_bytes("\r\n".join(["\ufeffMy assay;;", "SMILES; Y;", *rows]).encode())
    first, second = (forge.prepare("molecules", data=path, target="y")[0].data() for path in (clean, "saved.csv"))
    assert all(np.array_equal(first[name], second[name]) for name in first)
