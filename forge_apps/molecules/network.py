"""The message-passing network around a registered message head."""

from collections.abc import Callable, Collection, Mapping
from itertools import accumulate
from math import ceil, inf

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu
from torch_geometric.utils import scatter

from forge.heads.message import MessageHead
from forge.training.batches import to_model
from forge_apps.molecules.graphs import ATOM_COLUMNS, BOND_COLUMNS, ELEMENTS, GraphBatch, Graphs
from forge_apps.molecules.settings import Pooling


def element_amounts(composition: Tensor, pooling: Pooling) -> Tensor:
    """What the references multiply: each element's count in a sum, and its fraction in a mean."""
    counts = composition.double()
    return counts if pooling == "sum" else counts / counts.sum(1, keepdim=True)


class OneHot(nn.Module):
    """Categories [rows, columns] → [rows, width], with a 1 for each column."""

    offsets: Tensor

    def __init__(self, columns: Mapping[str, int]) -> None:
        super().__init__()
        *starts, self.width = accumulate(columns.values(), initial=0)
        self.register_buffer("offsets", torch.tensor(starts), persistent=False)

    def forward(self, categories: Tensor, like: Tensor) -> Tensor:
        return like.new_zeros(len(categories), self.width).scatter_(1, categories + self.offsets, 1.0)


class GatedMLP(nn.Module):
    """SwiGLU (Shazeer, 2020), with about the weights of a plain MLP of 2·dim hidden units."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        # Matrix products are fastest on multiples of 8.
        hidden = 8 * ceil(dim / 6)
        self.gate, self.value, self.output = nn.Linear(dim, hidden), nn.Linear(dim, hidden), nn.Linear(hidden, dim)

    def forward(self, states: Tensor) -> Tensor:
        return self.output(silu(self.gate(states)) * self.value(states))


class Block(nn.Module):
    """A pre-norm residual layer: messages from the neighbours, then a gated MLP on each atom."""

    def __init__(self, dim: int, head: MessageHead) -> None:
        super().__init__()
        self.message_norm, self.head = nn.LayerNorm(dim), head
        self.update = nn.Sequential(nn.LayerNorm(dim), GatedMLP(dim))

    def forward(
        self, states: Tensor, edges: Tensor, bonds: Tensor, axioms: Collection[str]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        normal = self.message_norm(states)
        states = states + self.head(normal, edges, bonds)
        return states + self.update(states), self.head.axiom_losses(normal, edges, axioms) if axioms else {}


class MoleculeNetwork(nn.Module):
    """The property is a float64 reference for each atom's element plus a learned share for each heavy atom,
    both summed or both averaged over the molecule.

    `seen` marks the categories of atom in the training set, and `largest` is its most heavy atoms.
    No prediction is below `floor`.
    """

    references: Tensor
    scale: Tensor
    floor: Tensor
    seen: Tensor
    largest: Tensor

    def __init__(
        self, head: Callable[[int, int, int], MessageHead], dim: int, rank: int, layers: int, pooling: Pooling
    ) -> None:
        super().__init__()
        self.pooling = pooling
        self.atom_codes, self.bond_codes = OneHot(ATOM_COLUMNS), OneHot(BOND_COLUMNS)
        self.fibers = nn.Embedding(self.atom_codes.width, dim)
        nn.init.normal_(self.fibers.weight, std=len(ATOM_COLUMNS) ** -0.5)
        self.blocks = nn.ModuleList(Block(dim, head(dim, rank, self.bond_codes.width)) for _ in range(layers))
        self.readout = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, dim), nn.SiLU())
        self.output = nn.Linear(dim, 1)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)
        self.register_buffer("references", torch.zeros(ELEMENTS, dtype=torch.float64))
        self.register_buffer("scale", torch.ones((), dtype=torch.float64))
        self.register_buffer("floor", torch.tensor(-inf, dtype=torch.float64))
        self.register_buffer("seen", torch.zeros(self.atom_codes.width, dtype=torch.bool))
        self.register_buffer("largest", torch.tensor(0))

    def forward(self, batch: GraphBatch, axioms: Collection[str] = ()) -> tuple[Tensor, dict[str, Tensor]]:
        """The learned part [molecules], in units of `scale`, and the axiom losses, averaged over the layers."""
        fibers = self.fibers.weight
        states = (self.atom_codes(batch.atoms, fibers) @ fibers).to(fibers.dtype)
        bonds = self.bond_codes(batch.bonds, fibers)
        terms: dict[str, Tensor] = {}
        for block in self.blocks:
            states, found = block(states, batch.edges, bonds, axioms)
            terms = {name: terms.get(name, 0) + term / len(self.blocks) for name, term in found.items()}
        features = self.readout(states).to(fibers.dtype)
        # bfloat16 has too few digits for the final sum.
        with torch.autocast(fibers.device.type, enabled=False):
            shares = self.output(features).squeeze(1)
        pooled = scatter(shares, batch.owner, dim_size=len(batch.composition), reduce=self.pooling)
        # Shares of order 1 from about nine atoms would overshoot a target of order 1.
        return pooled / 3 if self.pooling == "sum" else pooled, terms

    @torch.no_grad()
    def predict(self, graphs: Graphs, rows: np.ndarray) -> np.ndarray:
        """The property of the chosen molecules, in its own units."""
        batches = (to_model(self, graphs.batch(piece)) for piece in graphs.pieces(rows))
        parts = [
            element_amounts(batch.composition, self.pooling) @ self.references + self(batch)[0].double() * self.scale
            for batch in batches
        ]
        return torch.cat(parts).clamp(min=self.floor).cpu().numpy()
