"""The weights of several models of one shape, held in one matrix."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from forge.errors import InputError


def parameter_roles(module: nn.Module, prefix: str = "", inherited: str = "other") -> dict[str, str]:
    """Each parameter's group: the `parameter_role` of the nearest module around it that has one."""
    role = getattr(module, "parameter_role", "fiber" if isinstance(module, nn.Embedding) else inherited)
    roles = {prefix + name: role for name, _ in module.named_parameters(recurse=False)}
    for name, child in module.named_children():
        roles |= parameter_roles(child, f"{prefix}{name}.", role)
    return roles


def _is_matrix(shape: torch.Size) -> bool:
    return len(shape) == 2 and min(shape) > 1


class Weights:
    """`flat` is [members, size]. Each model's parameters become views of its row.

    An optimiser therefore updates every parameter of every member in a few operations, and each
    member's own module is always current. Matrices come first, and those of one shape are adjacent.
    """

    def __init__(self, models: Sequence[nn.Module]) -> None:
        self.models = models
        trained = {name: p for name, p in models[0].named_parameters() if p.requires_grad}
        if len({parameter.dtype for parameter in trained.values()}) != 1:
            raise InputError("A model needs trainable parameters, all of one dtype.")
        order = sorted(trained, key=lambda name: (not _is_matrix(trained[name].shape), trained[name].shape))
        self.shapes = {name: trained[name].shape for name in order}
        self.roles = parameter_roles(models[0])
        ends = accumulate(shape.numel() for shape in self.shapes.values())
        self.spans = {name: slice(end - self.shapes[name].numel(), end) for name, end in zip(order, ends, strict=True)}
        self.matrices = [name for name in order if _is_matrix(self.shapes[name])]

        self.parameters = [[model.get_parameter(name) for name in order] for model in models]
        self.flat = torch.stack([torch.cat([p.detach().flatten() for p in row]) for row in self.parameters])
        for row, parameters in zip(self.flat, self.parameters, strict=True):
            for parameter, span in zip(parameters, self.spans.values(), strict=True):
                parameter.data = row[span].view(parameter.shape)

    def split(self, flat: Tensor) -> dict[str, Tensor]:
        """[rows, size] → views [rows, *shape] by parameter name."""
        return {name: flat[:, span].view(len(flat), *self.shapes[name]) for name, span in self.spans.items()}

    def join(self, parts: Iterable[Tensor]) -> Tensor:
        """Tensors in the order of `shapes` → [members, size]."""
        return torch.cat([part.reshape(len(self.flat), -1) for part in parts], dim=1)

    def column(self, values: Iterable[float]) -> Tensor:
        """One number for each member → [members, 1]."""
        return self.flat.new_tensor(list(values)).unsqueeze(1)

    def by_role(self, values: dict[str, Tensor]) -> Tensor:
        """A column for each role → each weight's value, as [members, size], or [members, 1] if all agree."""
        first = next(iter(values.values()))
        if all(torch.equal(first, column) for column in values.values()):
            return first
        return self.join(values[self.roles[name]].expand(-1, shape.numel()) for name, shape in self.shapes.items())
