"""Learning the products of combined reactions from their reactants. The head never sees a formula or a law."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from forge.errors import InputError
from forge.training.batches import batch_rows, to_model
from forge.training.task import Metrics, Task
from forge_apps.stoichiometry.exact import to_integers
from forge_apps.stoichiometry.laws import Laws
from forge_apps.stoichiometry.network import Network
from forge_apps.stoichiometry.settings import StoichiometrySettings

MAX_SPECIES = 500
MAX_COEFFICIENT = 100
MAX_NUMBERS = 50_000_000
MOST_AT_ONCE = 3
SAMPLE_ROWS = 1000


def reaction_sides(network: Network) -> np.ndarray:
    """Each distinct reaction in its smallest whole numbers, as [reactions, reactants and products, species]."""
    species = len(network.species)
    if species > MAX_SPECIES:
        raise InputError(f"--learn takes up to {MAX_SPECIES} species, and this network has {species:,}. Leave it out.")
    sides = np.zeros((len(network.reactions), 2 * species), np.int16)
    for row, reaction in zip(sides, network.reactions, strict=True):
        whole = to_integers({**reaction.reactants, **{species + at: one for at, one in reaction.products.items()}})
        if max(map(abs, whole.values()), default=0) > MAX_COEFFICIENT:
            raise InputError(
                f"--learn needs whole coefficients up to {MAX_COEFFICIENT}, and the reaction {reaction.name!r} has "
                "none. Leave it out with --exclude."
            )
        row[list(whole)] = list(whole.values())
    return np.unique(sides, axis=0).reshape(-1, 2, species)


def combine(sides: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """The reactions, and distinct sums of two or three of them up to `count` in all, in random order."""
    found = {reaction.tobytes(): reaction for reaction in sides}
    # A small network has fewer sums than were asked for.
    for _ in range(20 * count):
        if len(found) >= count:
            break
        total = sides[generator.integers(len(sides), size=generator.integers(2, MOST_AT_ONCE + 1))].sum(0, np.int16)
        found[total.tobytes()] = total
    return generator.permutation(np.stack(list(found.values())))


class ReactionTask(Task[nn.Module]):
    """`train` and `held_out` are [combinations, reactants and products, species]. `laws` only describe the run.

    Combinations with the same reactants are on one side. At most one of them can be predicted, which gives the
    `ceiling` on exact match.
    """

    def __init__(
        self, network: Network, laws: Laws, settings: StoichiometrySettings, build: Callable[[], nn.Module]
    ) -> None:
        self.network, self.laws, self.blend, self.build = network, laws, settings.blend, build
        sides, generator = reaction_sides(network), np.random.default_rng(settings.split_seed)
        if settings.combinations * sides.size > MAX_NUMBERS:
            raise InputError(f"The combinations would hold more than {MAX_NUMBERS:,} numbers. Lower --combinations.")
        combinations = torch.from_numpy(combine(sides, settings.combinations * len(sides), generator))
        # Equal reactants have equal keys, and the key of a sum is the sum of the keys.
        keys = combinations[:, 0].long() @ torch.from_numpy(generator.integers(2**40, size=len(network.species)))
        distinct = generator.permutation(keys.unique().numpy())
        if len(distinct) < 2:
            raise InputError("The network has no reactants to learn from. Leave out --learn.")
        count = min(max(round(settings.train_fraction * len(distinct)), 1), len(distinct) - 1)
        self._held_out_keys = torch.from_numpy(np.sort(distinct[count:]))
        held_out = torch.isin(keys, self._held_out_keys)
        self.train, self.held_out, self._train_keys = combinations[~held_out], combinations[held_out], keys[~held_out]
        scored = keys[held_out][:SAMPLE_ROWS]
        self.ceiling = len(scored.unique()) / len(scored)

    def build_model(self) -> nn.Module:
        return self.build()

    def batch(self, step: int, size: int, seed: int) -> Tensor:
        """Reactions add, so a row plus some of another is a reaction too. A held-out sum is never blended."""
        rows = torch.from_numpy(batch_rows(len(self.train), step, size, seed))
        others = torch.randint(len(self.train), rows.shape)
        sums, barred = self._train_keys[rows] + self._train_keys[others], self._held_out_keys
        is_barred = barred[torch.searchsorted(barred, sums).clamp(max=len(barred) - 1)] == sums
        share = 1.5 * torch.rand(len(rows)) * ((torch.rand(len(rows)) < self.blend) & ~is_barred)
        return self.train[rows] + share[:, None, None] * self.train[others]

    def losses(self, model: nn.Module, batch: Tensor, axioms: Collection[str]) -> dict[str, Tensor]:
        # Nearly the absolute error: a few rows that are hard to tell apart must not blur all the others.
        return {"task": ((model(batch[:, 0]) - batch[:, 1]).square() + 0.01).sqrt().mean() - 0.1}

    def _exact_match(self, model: nn.Module, combinations: Tensor) -> float:
        sample = to_model(model, combinations[:SAMPLE_ROWS].float())
        return float((model(sample[:, 0]).round() == sample[:, 1]).all(1).double().mean())

    def evaluate(self, model: nn.Module) -> Metrics:
        return {"train_exact_match": self._exact_match(model, self.train)}

    def measure(self, model: nn.Module) -> Metrics:
        return {"held_out_exact_match": self._exact_match(model, self.held_out)}

    def describe(self) -> dict[str, Any]:
        return self.laws.describe()

    def data(self) -> Mapping[str, Any]:
        return {"train": self.train, "held_out": self.held_out, "species": np.array(self.network.species)}
