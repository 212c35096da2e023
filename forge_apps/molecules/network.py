"""The message-passing network around a registered message head."""

from collections.abc import Callable, Collection, Mapping
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from forge.heads.base import mlp
from forge.heads.message import MessageHead
from forge.training.batches import to_model
from forge_apps.molecules.graphs import ATOM_COLUMNS, BOND_COLUMNS, ELEMENTS, GraphBatch, Graphs


class OneHot(nn.Module):
    """Categories [rows, columns] → [rows, width], with a 1 for each column."""

    offsets: Tensor

    def __init__(self, columns: Mapping[str, int]) -> None:
        super().__init__()
        *starts, self.width = accumulate(columns.values(), initial=0)
        self.register_buffer("offsets", torch.tensor(starts), persistent=False)

    def forward(self, categories: Tensor, like: Tensor) -> Tensor:
        return like.new_zeros(len(categories), self.width).scatter_(1, categories + self.offsets, 1.0)


class Block(nn.Module):
    """A pre-norm residual layer: messages from the neighbours, then an MLP on each atom."""

    def __init__(self, dim: int, head: MessageHead) -> None:
        super().__init__()
        self.message_norm, self.head = nn.LayerNorm(dim), head
        self.update = nn.Sequential(nn.LayerNorm(dim), mlp(dim, 2 * dim, dim))

    def forward(
        self, states: Tensor, edges: Tensor, bonds: Tensor, axioms: Collection[str]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        normal = self.message_norm(states)
        states = states + self.head(normal, edges, bonds)
        return states + self.update(states), self.head.axiom_losses(normal, edges, axioms) if axioms else {}


class MoleculeNetwork(nn.Module):
    """The property is a float64 sum of a reference for each atom's element, plus a learned sum over atoms.

    `seen` marks the categories of atom in the training set, and `largest` is its most heavy atoms.
    """

    references: Tensor
    scale: Tensor
    seen: Tensor
    largest: Tensor

    def __init__(self, head: Callable[[int, int, int], MessageHead], dim: int, rank: int, layers: int) -> None:
        super().__init__()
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
        # Shares of order 1 from about nine atoms would overshoot a target of order 1.
        return shares.new_zeros(len(batch.composition)).index_add(0, batch.owner, shares) / 3, terms

    @torch.no_grad()
    def predict(self, graphs: Graphs, rows: np.ndarray) -> np.ndarray:
        """The property of the chosen molecules, in its own units."""
        batches = (to_model(self, graphs.batch(piece)) for piece in graphs.pieces(rows))
        parts = [
            batch.composition.double() @ self.references + self(batch)[0].double() * self.scale for batch in batches
        ]
        return torch.cat(parts).cpu().numpy()
