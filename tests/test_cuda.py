import numpy as np
import pytest
import torch
from motions import learn, noise, save, simulate, swing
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
    assert forge.train("hamiltonian", system="kepler", device="cuda").metrics["state_error"] < 1e-4


@pytest.mark.parametrize("head", ["paper", "dixon"])
def test_a_replayed_population_agrees_with_the_cpu(head):
    task, settings = forge.prepare("group", group="S4", head=head, recipe="paper", batch_size=64, precision="float64")
    common = {"members": [{}, {"seed": 1, "lr": 0.003}], "steps": 60, "eval_every": 20}
    cpu, cuda = (forge.fit(task, settings, device=device, **common)[1] for device in ("cpu", "cuda"))
    assert_same_weights(cpu.model, cuda.model.cpu(), 1e-6)
    assert cuda.metrics["loss"] == pytest.approx(cpu.metrics["loss"])


@pytest.mark.parametrize("options", [{}, {"head": "paper", "steps": 40}])
def test_a_noisy_pendulum_with_friction_on_the_gpu(options):
    t = np.arange(400) * 0.05
    save("t,x", t, simulate(lambda q, v: swing(q, v) - 0.1 * v, [1.5, 0], t)[:, 0] + noise(400, 0.003))
    run = learn("x", device="cuda", **options)
    on_cpu, on_gpu = (forge.load(run, device=device).rollout([1, 0], 0.05, 5) for device in ("cpu", "cuda"))
    assert on_gpu == pytest.approx(on_cpu, abs=1e-4)
    assert options or run.metrics["viscous_friction"] == pytest.approx(0.1, rel=0.02)


def test_the_toy_network_on_the_gpu():
    run = forge.train("stoichiometry", seed=1)
    assert (run.results["device"], run.metrics["conservation"]) == ("cuda", 1)
    assert run.metrics["exact_match"] > 0.9
