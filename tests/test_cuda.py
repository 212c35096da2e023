import pytest
import torch
from toys import Regression, assert_same_weights

import forge

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("optimizer", ["adamw", "muon", "levenberg-marquardt"])
def test_cuda_agrees_with_the_cpu(optimizer):
    common = {"members": [{}, {"seed": 1}], "steps": 5, "precision": "float64", "optimizer": optimizer}
    cpu, cuda = (forge.fit(Regression(), device=device, **common)[1] for device in ("cpu", "cuda"))
    assert_same_weights(cpu.model, cuda.model.cpu(), 1e-6)


def test_a_run_trains_on_the_gpu_and_loads_and_branches_on_the_cpu():
    run = forge.train("group", group="Z97")
    assert (run.results["device"], run.metrics["is_group"]) == ("cuda", True)
    assert (forge.load(run).table() == forge.load(run, device="cuda").table()).all()
    assert forge.train("group", from_=run, steps=2, device="cpu").metrics["held_out_accuracy"] > 0.99


def test_kepler_on_the_gpu():
    assert forge.train("hamiltonian", system="kepler").metrics["state_error"] < 1e-4
