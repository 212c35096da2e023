"""What heads of every kind share."""

from itertools import pairwise

from torch import nn


class Head(nn.Module):
    batchable = False
    """True lets a population of these train as one model. The head must then work under
    `torch.func.vmap`: no branching on values, no random draws, and no changes to its buffers."""


def mlp(*widths: int, activation: type[nn.Module] = nn.SiLU) -> nn.Sequential:
    """Linear layers of these widths, with `activation` between them."""
    layers = [layer for sizes in pairwise(widths) for layer in (nn.Linear(*sizes), activation())]
    return nn.Sequential(*layers[:-1])
