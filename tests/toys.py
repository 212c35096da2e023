"""Small tasks for the trainer's tests."""

import torch
from torch import nn

from forge.heads.base import mlp
from forge.training.batches import batch_rows, to_model
from forge.training.task import LeastSquaresTask


def batchable_mlp():
    model = mlp(3, 8, 8, 8, 2, activation=nn.Tanh)
    model.batchable = True
    return model


class Regression(LeastSquaresTask):
    def __init__(self, build=batchable_mlp, stop_below=0.0):
        self.build, self.stop_below = build, stop_below
        self.x = torch.randn(64, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
        self.y = torch.stack([self.x[:, 0].sin(), self.x[:, 1] * self.x[:, 2]], dim=1)

    def build_model(self):
        return self.build()

    def batch(self, step, size, seed):
        rows = batch_rows(len(self.x), step, size, seed)
        return self.x[rows], self.y[rows]

    def residuals(self, model, batch):
        return model(batch[0]) - batch[1]

    def evaluate(self, model):
        return {"error": self.residuals(model, to_model(model, (self.x, self.y))).square().mean()}

    def should_stop(self, evaluations):
        return evaluations[-1]["error"] < self.stop_below


def assert_same_weights(first, second, tolerance=0.0):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=tolerance, atol=tolerance)
