"""Learning one property of molecules."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from forge.training.batches import batch_rows
from forge.training.task import Metrics, Task
from forge_apps.molecules.graphs import ELEMENTS, GraphBatch, Graphs
from forge_apps.molecules.network import MoleculeNetwork


@dataclass(frozen=True)
class Dataset:
    """`train`, `validation` and `test` are row numbers."""

    smiles: np.ndarray
    graphs: Graphs
    targets: np.ndarray
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class PropertyTask(Task[MoleculeNetwork]):
    """The network learns what a linear fit to the counts of each element leaves over."""

    def __init__(self, dataset: Dataset, build: Callable[[], MoleculeNetwork]) -> None:
        self.dataset, self.build = dataset, build
        training = dataset.graphs.batch(dataset.train)
        self.kinds = [column.unique() for column in training.atoms.T]
        self.largest = training.owner.bincount().max()
        present = training.composition.any(0).numpy()
        counts, targets = training.composition.numpy()[:, present], dataset.targets[dataset.train]
        self.references = np.zeros(ELEMENTS)
        # Sums of whole numbers are exact and einsum uses one thread, so a resumed run gets the same bits.
        moments = np.einsum("ij,i->j", counts, targets)
        self.references[present] = np.linalg.lstsq(counts.T @ counts, moments)[0]
        residuals = targets - np.einsum("ij,j->i", counts, self.references[present])
        self.scale = float(residuals.std()) or 1.0
        self.residuals = torch.from_numpy(residuals / self.scale)

    def build_model(self) -> MoleculeNetwork:
        model = self.build()
        model.references.copy_(torch.from_numpy(self.references))
        model.scale.fill_(self.scale)
        model.largest.fill_(self.largest)
        for offset, kinds in zip(model.atom_codes.offsets, self.kinds, strict=True):
            model.seen[offset + kinds] = True
        return model

    def batch(self, step: int, size: int, seed: int) -> tuple[GraphBatch, Tensor]:
        rows = batch_rows(len(self.dataset.train), step, size, seed)
        return self.dataset.graphs.batch(self.dataset.train[rows]), self.residuals[rows]

    def losses(
        self, model: MoleculeNetwork, batch: tuple[GraphBatch, Tensor], axioms: Collection[str]
    ) -> dict[str, Tensor]:
        predicted, terms = model(batch[0], axioms)
        return {"task": (predicted - batch[1]).abs().mean()} | terms

    def mean_error(self, predicted: np.ndarray, rows: np.ndarray) -> float:
        return float(np.abs(predicted - self.dataset.targets[rows]).mean())

    def linear_prediction(self, rows: np.ndarray) -> np.ndarray:
        return self.dataset.graphs.batch(rows).composition.numpy() @ self.references

    def evaluate(self, model: MoleculeNetwork) -> Metrics:
        parts = {"train_mae": self.dataset.train[:2000], "validation_mae": self.dataset.validation}
        return {name: self.mean_error(model.predict(self.dataset.graphs, rows), rows) for name, rows in parts.items()}

    def data(self) -> Mapping[str, Any]:
        arrays = vars(self.dataset) | vars(self.dataset.graphs)
        return {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
