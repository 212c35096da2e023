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
from forge_apps.molecules.network import MoleculeNetwork, element_amounts
from forge_apps.molecules.settings import Pooling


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
    """The network learns what a linear fit to the amounts of each element leaves over."""

    def __init__(self, dataset: Dataset, build: Callable[[], MoleculeNetwork], pooling: Pooling) -> None:
        self.dataset, self.build, self.pooling = dataset, build, pooling
        training = dataset.graphs.batch(dataset.train)
        self.kinds = [column.unique().long() for column in training.atoms.T]
        self.largest = training.owner.bincount().max()
        present = training.composition.any(0).numpy()
        amounts = element_amounts(training.composition[:, present], pooling).numpy()
        targets = dataset.targets[dataset.train]
        references = np.zeros(ELEMENTS)
        # einsum uses one thread, so a resumed run gets the same bits.
        gram, moments = np.einsum("ij,ik->jk", amounts, amounts), np.einsum("ij,i->j", amounts, targets)
        references[present] = np.linalg.lstsq(gram, moments)[0]
        self._amounts, self._present = amounts, present
        self.set_references(references)

    def set_references(self, references: np.ndarray, scale: float | None = None) -> None:
        """Learn what `references` leave over, in units of `scale`, which is by default its spread."""
        linear = np.einsum("ij,j->i", self._amounts, references[self._present])
        residuals = self.dataset.targets[self.dataset.train] - linear
        self.references, self.scale = references, scale or float(residuals.std()) or 1.0
        self.residuals = torch.from_numpy(residuals / self.scale)

    def build_model(self) -> MoleculeNetwork:
        model = self.build()
        model.references.copy_(torch.from_numpy(self.references))
        model.scale.fill_(self.scale)
        if self.dataset.targets[self.dataset.train].min() >= 0:
            model.floor.zero_()  # A magnitude, such as a dipole moment.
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
        return element_amounts(self.dataset.graphs.batch(rows).composition, self.pooling).numpy() @ self.references

    def evaluate(self, model: MoleculeNetwork) -> Metrics:
        parts = {"train_mae": self.dataset.train[:2000], "validation_mae": self.dataset.validation}
        return {name: self.mean_error(model.predict(self.dataset.graphs, rows), rows) for name, rows in parts.items()}

    def data(self) -> Mapping[str, Any]:
        arrays = vars(self.dataset) | vars(self.dataset.graphs) | {"pooling": np.array(self.pooling, "S")}
        return {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
