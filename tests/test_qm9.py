import json
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch
from rdkit import Chem
from torch_geometric.datasets.qm9 import atomrefs

import forge
from forge.heads.message.bilinear import BilinearMessage, PaperMessage
from forge.tables import read_table
from forge_apps.molecules.features import GraphBuilder
from forge_apps.molecules.qm9_data import load_qm9
from forge_apps.molecules.qm9_properties import EV_PER_HARTREE, PROPERTIES, PropertyName
from forge_apps.molecules.recipes import LONG_ON_GPU, QM9_RECIPES

TINY = {"train_size": 2000, "dim": 16, "layers": 2, "device": "cpu"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return forge.train("qm9", steps=200, warmup=10, lr=0.02, compare=True, out=tmp_path_factory.mktemp("qm9"), **TINY)


@pytest.mark.parametrize("kind", [BilinearMessage, PaperMessage])
def test_a_message_is_the_bilinear_product_of_its_two_atoms(kind):
    torch.manual_seed(0)
    head, atoms, edges, bonds = kind(4, 2, 3), torch.randn(5, 4), torch.randint(5, (2, 9)), torch.randn(9, 3)
    messages = head.product(atoms[edges[0]], atoms[edges[1]], head.gate(bonds) if kind is BilinearMessage else None)
    torch.testing.assert_close(head(atoms, edges, bonds), torch.zeros(5, 4).index_add(0, edges[1], messages))


def test_the_data_and_its_split():
    data = load_qm9("u0", 80_000)
    assert len(data.graphs) == 130_831
    assert (data.smiles[0], data.values[0, 0]) == (b"C", pytest.approx(-17.172, abs=1e-3))
    order = np.random.default_rng(0).permutation(130_831)
    assert np.array_equal(np.concatenate([data.splits[0].test, data.splits[0].validation]), order[:20_000])
    assert 79_900 < len(data.splits[0].train) < 80_000
    assert not set(data.smiles[data.splits[0].train]) & set(data.smiles[order[:20_000]])
    batch = data.graphs.batch(data.splits[0].test[:200])
    for counts, smiles in zip(batch.composition, data.smiles[data.splits[0].test], strict=False):
        elements = [atom.GetAtomicNum() for atom in Chem.AddHs(Chem.MolFromSmiles(smiles.decode())).GetAtoms()]
        assert counts.tolist() == np.bincount(elements, minlength=len(counts)).tolist()
    assert torch.equal(*batch.owner[batch.edges])


def test_the_twelve_targets_have_their_units():
    assert set(PROPERTIES) == set(get_args(PropertyName))
    values = {name: load_qm9(name, 100).values[:, 0] for name in PROPERTIES}
    methane = {"mu": 0, "alpha": 13.21, "homo": -10.550, "lumo": 3.186, "gap": 13.736, "r2": 35.364, "zpve": 1.2177}
    methane |= {"u0": -17.172, "u298": -17.287, "h298": -17.390, "g298": -16.152, "cv": 6.469}
    assert {name: column[0] for name, column in values.items()} == pytest.approx(methane, abs=1e-3)
    assert np.abs(values["lumo"] - values["homo"] - values["gap"]).max() < 0.003
    for index, name in enumerate(["u0", "u298", "h298", "g298"], 7):
        assert np.array(PROPERTIES[name].free_atoms) * EV_PER_HARTREE == pytest.approx(atomrefs[index], abs=1e-4)


def test_a_property_that_does_not_grow_with_size_is_averaged(cli):
    options = ["--train-size", 2000, "--dim", 16, "--layers", 2, "--steps", 100, "--warmup", 10, "--lr", 0.02]
    result = cli("qm9", "--target", "gap", *options, "--out", "gap")
    assert "HOMO-LUMO gap" in result.out
    assert "element fractions" in result.out
    metrics = forge.Run(Path("gap")).metrics
    assert metrics["test_mae"] < 0.6 * metrics["baseline_mae"]
    Path("in.smi").write_text("CC=O\nCC=O.CC=O\n")
    forge.predict("gap", "in.smi", "out.csv")
    one, two = read_table("out.csv").numbers(["gap_predicted"])[:, 0]
    assert one == pytest.approx(two, abs=1e-5)


def test_an_energy_adds_up_over_fragments(run):
    one, two = forge.load(run).predict(["CC=O", "CC=O.CC=O"])["u0_predicted"]
    assert 2 * one == pytest.approx(two, abs=1e-4)


def test_a_dipole_moment_is_never_negative():
    task, _ = forge.prepare("qm9", target="mu", **TINY)
    network = task.build_model()
    torch.nn.init.constant_(network.output.bias, -100)
    assert not network.predict(task.dataset.graphs, np.arange(10)).any()


def test_a_branch_with_more_molecules_trains_on_the_error_of_what_it_predicts(run, refused):
    branch = forge.train("qm9", from_=run, train_size=2500, batch_size=2500, steps=0, out="branch")
    data, network = load_qm9("u0", 2500), forge.load(branch).ensemble.networks[0]
    error = np.abs(network.predict(data.graphs, data.splits[0].train) - data.values[data.splits[0].train]).mean()
    loss = json.loads(branch.history_file.read_text().splitlines()[0])["loss"]
    assert loss * float(network.scale) == pytest.approx(error, rel=1e-4)
    for change in (["--target", "gap"], ["--pooling", "mean"]):
        assert "differs from that run's" in refused("qm9", "--from", run.path, *change)


def test_the_order_of_atoms_does_not_change_their_features():
    data, written = load_qm9("u0", 100), GraphBuilder()
    rows = data.splits[0].validation[:1000]
    for smiles in data.smiles[rows]:
        [shuffled] = Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(smiles.decode()), 1, randomSeed=1)
        written.add(Chem.MolFromSmiles(shuffled))

    def described_edges(batch):
        source, target = batch.edges
        return np.unique(np.c_[batch.owner[source], batch.atoms[source], batch.atoms[target], batch.bonds], axis=0)

    ours, theirs = data.graphs.batch(rows), written.graphs().batch(np.arange(len(rows)))
    assert np.array_equal(described_edges(ours), described_edges(theirs))


def test_the_long_recipe_trains_on_110000_molecules():
    task, settings = forge.prepare("qm9", recipe="long")
    assert 109_900 < len(task.split.train) < 110_000
    assert QM9_RECIPES["default"]["dim"] < settings.dim < LONG_ON_GPU["dim"]


def test_an_ensemble_gives_intervals_that_cover():
    run = forge.train("qm9", ensemble=2, steps=40, warmup=5, lr=0.02, **TINY)
    assert run.metrics["coverage"] == pytest.approx(0.9, abs=0.015)
    said = forge.load(run).predict(["CCO"])
    assert said["u0_lower"] < said["u0_predicted"] < said["u0_upper"]


def test_a_short_run_beats_element_counts_and_its_predictions_can_be_repeated(run):
    metrics = run.metrics
    assert max(metrics["test_mae"], metrics["mlp_mae"]) < 0.4 * metrics["baseline_mae"]
    kept = read_table(run.path / "test_predictions.csv")
    truth, predicted = kept.numbers(["u0", "u0_predicted"]).T
    assert np.abs(truth - predicted).mean() == pytest.approx(metrics["test_mae"])
    assert forge.load(run).predict(kept.text("smiles")[:500])["u0_predicted"] == pytest.approx(
        predicted[:500], abs=1e-4
    )


def test_the_way_a_molecule_is_written_does_not_matter(run):
    model = forge.load(run)
    for forms in (
        ["c1ccccc1", "C1=CC=CC=C1", "[H]c1ccccc1"],
        ["OCC", "CCO", " C(O)C "],
        ["CC(N)C=CC", "C[C@H](N)/C=C/C"],
        ["C12C3C4C1C5C2C3C45", "C1(C2C3C14)C5C2C3C45"],
    ):
        assert np.ptp(model.predict(forms)["u0_predicted"]) < 1e-5
    together = model.predict(["C", "CCO", "O"])["u0_predicted"]
    assert together == pytest.approx([model.predict([one])["u0_predicted"][0] for one in ("C", "CCO", "O")], abs=1e-5)


def test_predict_keeps_every_row_and_flags_the_doubtful(run, cli):
    expected = {
        "CC#N": "",
        "C1CC": "RDKit cannot read",
        "CC O": "has a space",
        "": "is empty",
        "CCS": "element that was not in training",
        "CC(=O)[O-].[Na+]": "several fragments",
        "C" * 20: "larger than any",
        "C[NH3+]": "an ion",
        "[CH3]": "a radical",
    }
    Path("in.csv").write_text("id;SMILES\n" + "".join(f"0{n};{smiles}\n" for n, smiles in enumerate(expected)))
    result = cli("predict", run.path, "--input", "in.csv", "--output", "out.csv")
    assert "No prediction for 3 rows that could not be read: line 3, 4, 5" in result.out
    table = read_table("out.csv")
    assert table.names == ["id", "SMILES", "u0_predicted", "flag"]
    assert (table.text("id")[1], table.text("smiles"), table.text("flag")[0]) == ("01", list(expected), "")
    assert all(part in flag for part, flag in zip(expected.values(), table.text("flag"), strict=True))
    assert [bool(value) for value in table.text("u0_predicted")] == [True, False, False, False] + [True] * 5


@pytest.mark.parametrize("text", ["CCO\nC\n", "smiles\nCCO\nC\n", "Molecule\nCCO\nC\n"])
def test_predict_on_a_single_column(run, text):
    Path("in.smi").write_text(text)
    forge.predict(run, "in.smi", "out.csv")
    assert read_table("out.csv").text("1") == ["CCO", "C"]


def test_a_single_column_keeps_its_rows_in_place(run):
    Path("in.smi").write_text("C1CC\n\nCCO\n")
    forge.predict(run, "in.smi", "out.csv")
    assert [bool(value) for value in read_table("out.csv").text("u0_predicted")] == [False, False, True]


def test_the_papers_recipe_trains_with_axiom_losses():
    [fit] = forge.fit(*forge.prepare("qm9", recipe="paper", steps=3, rank=1, **TINY))
    assert fit.metrics["associativity_loss"] > 0
    assert fit.metrics["commutativity_loss"] > 0


def test_cached_features_train_to_the_same_bits_without_rdkit(run):
    script = "import sys, forge; sys.modules['rdkit'] = None\n"
    script += f"forge.train('qm9', config={str(run.config_file)!r}, compare=False, out='again')"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("again/model.safetensors").read_bytes() == run.model_file.read_bytes()
