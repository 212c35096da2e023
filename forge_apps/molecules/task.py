"""Learning properties of molecules, on one split."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from forge.training.batches import batch_rows
from forge.training.settings import TrainSettings
from forge.training.task import Metrics, Task
from forge_apps.molecules.dataset import Dataset, Split
from forge_apps.molecules.domain import Domain
from forge_apps.molecules.graphs import ELEMENTS, GraphBatch
from forge_apps.molecules.network import MoleculeNetwork, atoms_averaged, linear_part
from forge_apps.molecules.ridge import ridge
from forge_apps.molecules.settings import NetworkSettings
from forge_apps.molecules.storage import describe

DECAY_FACTORS = (1.0, 4.0, 0.25)
ROWS_TO_WATCH = 2000


def ensemble_members(settings: TrainSettings, size: int) -> list[TrainSettings]:
    """They differ in their seeds, and in weight decay, so that validation can choose how much to regularise."""
    return [
        replace(
            settings,
            seed=settings.further_seed(member),
            weight_decay=settings.weight_decay * DECAY_FACTORS[member % len(DECAY_FACTORS)],
        )
        for member in range(size)
    ]


class PropertyTask(Task[MoleculeNetwork]):
    """The network learns what a linear fit to the amounts of each element leaves over.

    `summed` says for each target whether it is a sum over atoms, or else a mean.
    """

    def __init__(
        self, dataset: Dataset, split: Split, summed: np.ndarray, head: Callable[..., Any], settings: NetworkSettings
    ) -> None:
        self.dataset, self.split, self.summed, self.head, self.settings = dataset, split, summed, head, settings
        self.domain = Domain.of(dataset.graphs, split.train)
        self.is_class = torch.from_numpy(dataset.is_class)
        self.linear_fit = self._fit_elements()

    def _fit_elements(self) -> dict[str, Tensor]:
        """The network's `references`, `offset` and `scale`."""
        data, rows = self.dataset, self.split.train
        counts, summed = data.graphs.batch(rows).composition.double(), torch.from_numpy(self.summed)
        references = np.zeros((ELEMENTS, len(data.targets)))
        offset, scale = np.zeros(len(data.targets)), np.ones(len(data.targets))
        for index, (target, values) in enumerate(zip(data.targets, data.values[rows].T, strict=True)):
            if target.classes:
                offset[index] = np.log(((values == 1).sum() + 0.5) / ((values == 0).sum() + 0.5))
                continue
            amounts = (counts / atoms_averaged(counts, summed[index])).numpy()
            references[:, index], offset[index] = ridge(amounts, values, intercept=self.settings.descriptors)
            scale[index] = np.nanstd(values - np.einsum("ij,j->i", amounts, references[:, index])) or 1.0
        arrays = {"references": references, "offset": offset, "scale": scale}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def build_model(self) -> MoleculeNetwork:
        data = self.dataset
        model = MoleculeNetwork(self.head, self.settings, data.graphs.features.shape[1], len(data.targets))
        for name, tensor in self.linear_fit.items():
            model.get_buffer(name).copy_(tensor)
        model.summed.copy_(torch.from_numpy(self.summed))
        model.floor.masked_fill_(torch.tensor([target.magnitude for target in data.targets]), 0.0)
        model.atom_codes.keep(self.domain.atoms)
        model.bond_codes.keep(self.domain.bonds)
        if model.features:
            model.features.standardise(torch.from_numpy(data.graphs.features[self.split.train]))
        return model

    @cached_property
    def residuals(self) -> np.ndarray:
        """What the linear fit leaves of the training rows' values. Classes stay as 0 and 1."""
        data, rows = self.dataset, self.split.train
        fitted = self.linear_fit["references"], self.linear_fit["offset"], torch.from_numpy(self.summed)
        linear = [linear_part(data.graphs.batch(piece).composition, *fitted) for piece in data.graphs.pieces(rows)]
        return data.values[rows] - np.where(data.is_class, 0, torch.cat(linear))

    def batch(self, step: int, size: int, seed: int) -> tuple[GraphBatch, Tensor]:
        rows = batch_rows(len(self.split.train), step, size, seed)
        wanted = torch.from_numpy(self.residuals[rows]) / self.linear_fit["scale"]
        return self.dataset.graphs.batch(self.split.train[rows]), wanted

    def losses(
        self, model: MoleculeNetwork, batch: tuple[GraphBatch, Tensor], axioms: Collection[str]
    ) -> dict[str, Tensor]:
        predicted, terms = model(batch[0], axioms)
        known, wanted = ~batch[1].isnan(), batch[1].nan_to_num()
        errors = smooth_l1_loss(predicted, wanted, reduction="none", beta=self.settings.huber)
        if self.is_class.any():
            surprise = binary_cross_entropy_with_logits(predicted + model.offset.to(wanted), wanted, reduction="none")
            errors = torch.where(self.is_class.to(wanted.device), surprise, errors)
        return {"task": (errors * known).sum() / known.sum().clamp(min=1)} | terms

    def evaluate(self, model: MoleculeNetwork) -> Metrics:
        """The mean absolute error of a lone numeric target, in its units, and otherwise the loss."""
        data, metrics = self.dataset, {}
        for part, rows in {"train": self.split.train[:ROWS_TO_WATCH], "validation": self.split.validation}.items():
            if not len(rows):
                continue
            predicted, truth = model.predict(data.graphs, rows), data.values[rows]
            errors = np.abs(predicted - truth)
            if self.watched == "error":
                surprise = np.logaddexp(0, (1 - 2 * np.nan_to_num(truth)) * predicted)
                errors = np.where(data.is_class, surprise, errors / self.linear_fit["scale"].numpy())
            metrics[f"{part}_{self.watched}"] = errors[~np.isnan(truth)].mean()
        return metrics

    @property
    def watched(self) -> str:
        return "mae" if self.dataset.is_class.tolist() == [False] else "error"

    def members(self, settings: TrainSettings) -> Sequence[TrainSettings]:
        fits = len(self.dataset.splits) + self.dataset.cross_validated
        return ensemble_members(settings, self.settings.ensemble) * fits

    def describe(self) -> dict[str, Any]:
        return describe(self.dataset, self.domain)

    def data(self) -> Mapping[str, Any]:
        data = self.dataset
        splits = {
            f"{part}-{fold}": rows for fold, one in enumerate(data.splits) for part, rows in one._asdict().items()
        }
        return vars(data.graphs) | splits | {"values": data.values, "summed": self.summed}
