"""Muon (Jordan et al., 2024): orthogonalised Nesterov momentum for matrices, and AdamW for the rest."""

from itertools import groupby

import torch
from torch import Tensor

from forge.training.objective import Objective
from forge.training.optimizers.adamw import AdamW

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5
# About the root mean square of an AdamW update, so that one rate serves both kinds of parameter.
UPDATE_RMS = 0.2


def orthogonalize(matrices: Tensor) -> Tensor:
    """Bring the singular values of [count, rows, columns] near 1, keeping the singular vectors."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    # The iteration converges only from singular values of at most 1.
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp_min(1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = torch.bmm(x, x.mT)
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(AdamW):
    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        weights = self.weights
        self.blocks: list[tuple[torch.Size, slice]] = []
        for shape, group in groupby(weights.matrices, key=weights.shapes.__getitem__):
            spans = [weights.spans[name] for name in group]
            self.blocks.append((shape, slice(spans[0].start, spans[-1].stop)))
        self.matrix_size = self.blocks[-1][1].stop if self.blocks else 0
        self.dtype = torch.bfloat16 if self.members[0].precision == "mixed" else weights.flat.dtype

    def step(self, loss: Tensor, gradient: Tensor, rate_factor: float) -> None:
        of_matrices, of_rest = gradient[:, : self.matrix_size], gradient[:, self.matrix_size :]
        if "velocity" not in self.state:
            self.state["velocity"] = torch.zeros_like(of_matrices)
        velocity = self.state["velocity"].lerp_(of_matrices, 1 - self.beta1)
        ahead = of_matrices.lerp(velocity, self.beta1).to(self.dtype)
        parts = [
            orthogonalize(ahead[:, span].reshape(-1, *shape)) * (UPDATE_RMS * max(shape) ** 0.5)
            for shape, span in self.blocks
        ]
        rows = [part.reshape(len(gradient), -1).to(gradient.dtype) for part in parts]
        self.descend(torch.cat([*rows, self.adam_direction(of_rest)], dim=1), rate_factor)
