import math

import pytest
import torch
from torch.func import vmap

from forge.heads.group_table import Cells, TableHead
from forge.heads.group_table.dixon import DixonHead
from forge.jacobians import Applied

ORDER = 7


def drawn(*shape):
    # The last element is in no cell, so its gradient is a sum of nothing.
    return tuple(torch.randint(ORDER - 1, (4, *shape)))


def both_ways(weights, cells, run):
    """The loss and its gradient, by the head's own derivation and by autograd."""
    results = []
    for losses in (DixonHead.losses, TableHead.losses):
        applied = Applied(
            DixonHead(ORDER, 4, 3), lambda head, batch, losses=losses: losses(head, Cells(*batch), ())["task"]
        )
        loss = run(applied.with_weights)(weights, cells)
        mix = torch.arange(1, loss.numel() + 1).view_as(loss)
        results.append((loss, *torch.autograd.grad((mix * loss).sum(), list(weights.values()))))
    return results


def random_weights(*leading, scale=1.0, dtype=torch.float64):
    torch.manual_seed(0)
    shapes = {name: weight.shape for name, weight in DixonHead(ORDER, 4, 3).named_parameters()}
    return {
        name: (scale * torch.randn(*leading, *shape, dtype=dtype)).requires_grad_() for name, shape in shapes.items()
    }


@pytest.mark.parametrize(
    ("models", "cells", "run"),
    [
        ((), (), lambda f: f),
        ((3,), (), lambda f: vmap(f, (0, None))),
        ((3,), (3,), vmap),
        ((), (3,), lambda f: vmap(f, (None, 0))),
        ((2, 3), (2,), lambda f: vmap(vmap(f, (0, None)))),
        ((2, 3), (3,), lambda f: vmap(vmap(f), (0, None))),
    ],
)
def test_the_fused_gradient_is_autograds(models, cells, run):
    ours, expected = both_ways(random_weights(*models), drawn(*cells, 30), run)
    torch.testing.assert_close(ours, expected, rtol=1e-10, atol=1e-12)


def test_a_confidently_wrong_model_has_a_finite_loss():
    ours, expected = both_ways(random_weights(scale=30, dtype=torch.float32), drawn(30), lambda f: f)
    assert expected[0] > 1000
    torch.testing.assert_close(ours[0], expected[0])


def test_bfloat16_products_keep_the_gradients_direction():
    weights, cells = random_weights(3, scale=0.5, dtype=torch.float32), drawn(200)
    exact, _ = both_ways(weights, cells, lambda f: vmap(f, (0, None)))
    rounded, _ = both_ways(weights, cells, lambda f: torch.autocast("cpu", torch.bfloat16)(vmap(f, (0, None))))
    for ours, expected in zip(rounded, exact, strict=True):
        assert 0 < (ours - expected).norm() < 0.05 * expected.norm()


def test_a_subclass_is_trained_on_its_own_forward():
    class Silent(DixonHead):
        def forward(self, left, right):
            return 0 * super().forward(left, right)

    assert Silent(ORDER, 4, 3).losses(Cells(*drawn(30)), ())["task"].item() == pytest.approx(math.log(ORDER))
