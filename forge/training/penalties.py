"""Extra loss terms that suit any model. A registered loss takes the model and the batch."""

from typing import Any

import torch
from torch import Tensor, nn


def l1(model: nn.Module, batch: Any) -> Tensor:
    """The sum of the weights' magnitudes."""
    return torch.stack([weight.abs().sum() for weight in model.parameters()]).sum()


def l2(model: nn.Module, batch: Any) -> Tensor:
    """The sum of the weights' squares."""
    return torch.stack([weight.square().sum() for weight in model.parameters()]).sum()
