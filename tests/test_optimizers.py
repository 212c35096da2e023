import numpy as np
import pytest
import torch
from scipy.optimize import least_squares
from torch import nn
from toys import Regression, assert_same_weights

import forge
from forge.heads.base import mlp
from forge.training.optimizers.muon import orthogonalize
from forge.training.settings import TrainSettings

COMMON = {"precision": "float64", "batch_size": 16, "lr": 0.01, "weight_decay": 0.1}


def by_hand(task, optimizer, steps, transform=None):
    model = forge.fit(task, steps=0, **COMMON)[0].model
    optimizer = optimizer(model.parameters())
    for step in range(steps):
        optimizer.zero_grad()
        task.residuals(model, task.batch(step, 16, 0)).square().mean().backward()
        if transform:
            transform(model)
        optimizer.step()
    return model


def torch_adamw(parameters):
    return torch.optim.AdamW(parameters, 0.01, (0.9, 0.98), weight_decay=0.1)


def test_adamw_is_torchs():
    [fit] = forge.fit(Regression(), steps=30, **COMMON)
    assert_same_weights(fit.model, by_hand(Regression(), torch_adamw, 30), 1e-12)


@pytest.mark.parametrize("optimizer", ["adamw", torch.optim.AdamW])
def test_a_swinging_decay_is_torchs_adamw_with_its_decay_set_each_step(optimizer):
    made, decays = [], (0.5 - 0.4 * np.cos(2 * np.pi * step / 8) for step in range(30))

    def remembered(parameters):
        made.append(torch.optim.AdamW(parameters, 0.01, (0.9, 0.999)))
        return made[0]

    expected = by_hand(
        Regression(), remembered, 30, lambda _: made[0].param_groups[0].update(weight_decay=next(decays))
    )
    members = [{"weight_decay_peak": 0.9, "weight_decay_period": 8}, {}]
    swinging, constant = forge.fit(Regression(), members=members, steps=30, beta2=0.999, optimizer=optimizer, **COMMON)
    assert_same_weights(swinging.model, expected, 1e-12)
    assert_same_weights(constant.model, forge.fit(Regression(), steps=30, beta2=0.999, **COMMON)[0].model, 1e-12)


def test_a_role_with_its_own_decay_does_not_swing():
    settings = TrainSettings(weight_decay=1, weight_decay_peak=3, fiber_weight_decay=0.5)
    assert [settings.decay_for(role, 0.5) for role in ("fiber", "product")] == [0.5, 2]
    with pytest.raises(forge.InputError, match="Swap them"):
        TrainSettings(weight_decay=2, weight_decay_peak=1)


def test_muon_is_torchs_to_within_its_bfloat16():
    task = Regression(lambda: nn.Sequential(nn.Linear(3, 8, bias=False), nn.Tanh(), nn.Linear(8, 2, bias=False)))
    [start], [fit] = (forge.fit(task, steps=steps, optimizer="muon", **COMMON) for steps in (0, 10))
    theirs = by_hand(task, lambda p: torch.optim.Muon(p, 0.01, 0.1, 0.9, adjust_lr_fn="match_rms_adamw"), 10)
    for ours, expected, first in zip(
        fit.model.parameters(), theirs.parameters(), start.model.parameters(), strict=True
    ):
        assert (ours - expected).norm() < 0.03 * (expected - first).norm()


@pytest.mark.parametrize("shape", [(4, 9), (9, 4)])
def test_orthogonalizing_keeps_the_singular_vectors(shape):
    matrix = torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    core = u.T @ orthogonalize(matrix[None])[0] @ vh.T
    torch.testing.assert_close(core, core.diagonal().diag())
    assert ((core.diagonal() - 1).abs() < 0.35).all()


def test_grokfast_is_its_formula():
    slow = {}

    def grokfast(model):
        for name, p in model.named_parameters():
            slow[name] = 0.9 * slow.get(name, p.grad) + 0.1 * p.grad
            p.grad += 3 * slow[name]

    [fit] = forge.fit(Regression(), steps=20, grokfast=3, grokfast_alpha=0.9, **COMMON)
    assert_same_weights(fit.model, by_hand(Regression(), torch_adamw, 20, grokfast), 1e-12)


def test_levenberg_marquardt_finds_scipys_minimum():
    class Decay(nn.Module):
        def __init__(self):
            super().__init__()
            self.p = nn.Parameter(torch.tensor([1.0, 0.1, 0.0]))

        def forward(self, x):
            return self.p[0] * torch.exp(self.p[1] * x[:, :2]) + self.p[2]

    task = Regression(Decay)
    task.y = 2.5 * torch.exp(-0.7 * task.x[:, :2]) + 0.3 + 0.05 * task.x[:, 1:]
    x, y = task.x[:, :2].numpy(), task.y.numpy()
    expected = least_squares(
        lambda p: (p[0] * np.exp(p[1] * x) + p[2] - y).ravel(), [1, 0.1, 0], xtol=1e-14, ftol=1e-14
    ).x
    [fit] = forge.fit(task, steps=25, eval_every=1, precision="float64", optimizer="levenberg-marquardt")
    assert fit.model.p.tolist() == pytest.approx(expected, rel=1e-6)
    assert (np.diff([row["loss"] for row in fit.history]) <= 0).all()


def test_levenberg_marquardt_solves_a_ridge_problem_in_one_step():
    task = Regression(lambda: nn.Linear(3, 2, bias=False))
    [fit] = forge.fit(task, steps=1, precision="float64", optimizer="levenberg-marquardt", weight_decay=0.2)
    expected = torch.linalg.solve(task.x.T @ task.x / 64 + 0.2 * torch.eye(3), task.x.T @ task.y / 64)
    torch.testing.assert_close(fit.model.weight, expected.T, rtol=0, atol=1e-5)


def test_levenberg_marquardt_refuses_a_large_model():
    with pytest.raises(forge.InputError, match="up to 4,000 parameters"):
        forge.fit(Regression(lambda: mlp(3, 100, 100, 2)), optimizer="levenberg-marquardt")


@pytest.mark.parametrize("optimizer", ["adamw", "muon", torch.optim.SGD])
def test_fibers_and_product_decay_separately(optimizer):
    task, settings = forge.prepare("group", group="Z5", precision="float64", fiber_lr=0.2, lr=0.1)
    [start] = forge.fit(task, settings, steps=0)
    plain, decayed = (
        forge.fit(task, settings, steps=1, optimizer=optimizer, fiber_weight_decay=fiber, product_weight_decay=product)[
            0
        ]
        for fiber, product in ((0, 0), (0.5, 2))
    )
    for name, shrink in (("fibers.weight", 0.2 * 0.5), ("product.u", 0.1 * 2), ("identity.weight", 0.1 * 2)):
        first, without, with_decay = (fit.model.get_parameter(name) for fit in (start, plain, decayed))
        torch.testing.assert_close(without - with_decay, shrink * first)
