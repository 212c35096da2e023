"""These need no RDKit and no QM9, which a GPU's host may lack."""

import numpy as np
import pytest
import torch

import forge
from forge.registry import MESSAGE_HEADS
from forge_apps.molecules.dataset import Dataset, Split
from forge_apps.molecules.graphs import ATOM_COLUMNS, BOND_COLUMNS, Graphs
from forge_apps.molecules.settings import NetworkSettings
from forge_apps.molecules.targets import Target
from forge_apps.molecules.task import PropertyTask

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def on_cpu():
    """Stands in for the fixture that hides the GPU."""


def chains(head, pooling):
    """Chains of one to six random atoms, whose property is their number of aromatic ones."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 7, 300)
    atoms = rng.integers(2, size=(sizes.sum(), len(ATOM_COLUMNS)), dtype=np.uint8)
    atoms[:, 0] += 6
    ends = np.array([(atom, atom + 1) for size in sizes for atom in range(size - 1)], np.int16)
    bonds = rng.integers(2, size=(len(ends), len(BOND_COLUMNS)), dtype=np.uint8)
    graphs = Graphs(atoms, bonds, ends, np.r_[0, sizes.cumsum()], np.r_[0, (sizes - 1).cumsum()], rng.random((300, 2)))
    aromatic = np.add.reduceat(atoms[:, list(ATOM_COLUMNS).index("aromatic")], graphs.atom_starts[:-1], dtype=float)
    split = Split(*np.split(np.arange(300), [200, 250]))
    data = Dataset(np.zeros(300, "S1"), graphs, aromatic[:, None], [Target("aromatic atoms")], [split])
    settings = NetworkSettings(dim=16, rank=2, layers=2)
    return PropertyTask(data, split, np.array([pooling == "sum"]), MESSAGE_HEADS.load(head), settings)


@pytest.mark.parametrize(("head", "pooling"), [("bilinear", "sum"), ("paper", "mean"), ("mlp", "sum")])
def test_the_gpu_trains_the_same_model_as_the_cpu(head, pooling):
    task = chains(head, pooling)
    options = {"steps": 8, "batch_size": 64, "lr": 0.01, "optimizer": "muon", "precision": "float64"}
    options |= {"associativity_weight": 1.0, "commutativity_weight": 1.0}
    cpu, cuda = (forge.fit(task, device=device, **options)[0].model for device in ("cpu", "cuda"))
    assert cuda.scale.is_cuda
    rows = task.dataset.graphs, task.split.test
    assert cuda.predict(*rows) == pytest.approx(cpu.predict(*rows), abs=1e-6)


def test_the_gpu_learns_in_mixed_precision():
    options = {"steps": 60, "lr": 0.02, "schedule": "linear", "precision": "mixed", "device": "cuda"}
    [fit] = forge.fit(chains("bilinear", "sum"), **options)
    assert fit.metrics["validation_mae"] < 0.3 * fit.history[0]["validation_mae"]
