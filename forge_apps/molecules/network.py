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
from forge_apps.molecules.graphs import ATOM_COLUMNS, ATOMS_AT_ONCE, BOND_COLUMNS, ELEMENTS, GraphBatch, Graphs
from forge_apps.molecules.settings import NetworkSettings


def linear_part(composition: Tensor, references: Tensor, offset: Tensor, summed: Tensor) -> Tensor:
    """[molecules, outputs]. The references multiply each element's count in a sum, and its fraction in a mean."""
    counts = composition.double()
    return offset + counts @ references / atoms_averaged(counts, summed)


def atoms_averaged(counts: Tensor, summed: Tensor) -> Tensor:
    return torch.where(summed, 1, counts.sum(1, keepdim=True))


class OneHot(nn.Module):
    """Categories [rows, columns] → [rows, width], with a 1 for each column whose category is `used`."""

    offsets: Tensor
    used: Tensor

    def __init__(self, columns: Mapping[str, int]) -> None:
        super().__init__()
        self.columns = columns
        *starts, self.width = accumulate(columns.values(), initial=0)
        self.register_buffer("offsets", torch.tensor(starts), persistent=False)
        self.register_buffer("used", torch.ones(self.width, dtype=torch.bool))

    def keep(self, seen: np.ndarray) -> None:
        """Use only the categories [columns, values] of the training set, as the others' weights stay random.

        Having no stereo label is no category, so a label that was never seen changes nothing.
        """
        for (name, size), start, row in zip(self.columns.items(), self.offsets.tolist(), seen, strict=True):
            self.used[start : start + size] = torch.from_numpy(row[:size])
            self.used[start] &= name != "stereo"

    def forward(self, categories: Tensor, like: Tensor) -> Tensor:
        places = categories + self.offsets
        return like.new_zeros(len(categories), self.width).scatter_(1, places, self.used[places].to(like.dtype))


class Features(nn.Module):
    """A molecule's real-valued features [molecules, count] → an addition to its atoms' first states, and one to
    its properties, which need not grow with its size."""

    mean: Tensor
    spread: Tensor

    def __init__(self, count: int, dim: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(count, dtype=torch.float64))
        self.register_buffer("spread", torch.ones(count, dtype=torch.float64))
        self.to_atoms, self.hidden, self.output = (
            nn.Linear(count, dim),
            nn.Linear(count, dim),
            _zero_linear(dim, outputs),
        )

    def standardise(self, features: Tensor) -> None:
        self.mean.copy_(features.mean(0))
        # A feature that never varied has taught nothing.
        self.spread.copy_(features.std(0).where(features.amax(0) > features.amin(0), inf))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        # Linear over a few deviations, and then too slow for one extreme value to swamp the rest.
        standard = (3 * torch.asinh((features - self.mean) / self.spread / 3)).to(self.output.weight.dtype)
        return self.to_atoms(standard), self.output(silu(self.hidden(standard)))


def _zero_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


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
    """Each property is a float64 reference for each atom's element plus a learned share for each heavy atom,
    both `summed` or both averaged over the molecule, plus `offset`. No prediction is below `floor`.
    """

    references: Tensor
    offset: Tensor
    scale: Tensor
    floor: Tensor
    summed: Tensor

    def __init__(
        self, head: Callable[[int, int, int], MessageHead], settings: NetworkSettings, features: int, outputs: int
    ) -> None:
        super().__init__()
        dim = settings.dim
        self.atom_codes, self.bond_codes = OneHot(ATOM_COLUMNS), OneHot(BOND_COLUMNS)
        self.fibers = nn.Embedding(self.atom_codes.width, dim)
        nn.init.normal_(self.fibers.weight, std=len(ATOM_COLUMNS) ** -0.5)
        self.features = Features(features, dim, outputs) if features else None
        heads = (head(dim, settings.rank, self.bond_codes.width) for _ in range(settings.layers))
        self.blocks = nn.ModuleList(Block(dim, one) for one in heads)
        self.readout = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, dim), nn.SiLU())
        self.output = _zero_linear(dim, outputs)
        self.register_buffer("references", torch.zeros(ELEMENTS, outputs, dtype=torch.float64))
        for name, value in {"offset": 0.0, "scale": 1.0, "floor": -inf}.items():
            self.register_buffer(name, torch.full((outputs,), value, dtype=torch.float64))
        self.register_buffer("summed", torch.ones(outputs, dtype=torch.bool))

    def forward(self, batch: GraphBatch, axioms: Collection[str] = ()) -> tuple[Tensor, dict[str, Tensor]]:
        """The learned part [molecules, outputs], in units of `scale`, and the layers' mean axiom losses."""
        fibers, count = self.fibers.weight, len(batch.composition)
        states = (self.atom_codes(batch.atoms, fibers) @ fibers).to(fibers.dtype)
        direct: Tensor | float = 0.0
        if self.features:
            to_atoms, direct = self.features(batch.features)
            states = states + to_atoms.index_select(0, batch.owner)
        bonds = self.bond_codes(batch.bonds, fibers)
        terms: dict[str, Tensor] = {}
        for block in self.blocks:
            states, found = block(states, batch.edges, bonds, axioms)
            terms = {name: terms.get(name, 0) + term / len(self.blocks) for name, term in found.items()}
        features = self.readout(states).to(fibers.dtype)
        # bfloat16 has too few digits for the final sum.
        with torch.autocast(fibers.device.type, enabled=False):
            shares = self.output(features)
        sizes = scatter(torch.ones_like(shares[:, :1]), batch.owner, dim_size=count)
        # Shares of order 1 from about nine atoms would overshoot a target of order 1.
        return scatter(shares, batch.owner, dim_size=count) / torch.where(self.summed, 3, sizes) + direct, terms

    def _linear(self, batch: GraphBatch) -> Tensor:
        return linear_part(batch.composition, self.references, self.offset, self.summed)

    @torch.no_grad()
    def _over(self, graphs: Graphs, rows: np.ndarray, function: Callable[[GraphBatch], Tensor]) -> np.ndarray:
        pieces = graphs.pieces(rows, ATOMS_AT_ONCE[self.offset.device.type])
        return torch.cat([function(to_model(self, graphs.batch(piece))) for piece in pieces]).cpu().numpy()

    def linear_part(self, graphs: Graphs, rows: np.ndarray) -> np.ndarray:
        """[rows, outputs]: what the elements alone give."""
        return self._over(graphs, rows, self._linear)

    def predict(self, graphs: Graphs, rows: np.ndarray) -> np.ndarray:
        """[rows, outputs]: the properties of the chosen molecules."""
        return self._over(
            graphs,
            rows,
            lambda batch: (self._linear(batch) + self(batch)[0].double() * self.scale).clamp(min=self.floor),
        )
