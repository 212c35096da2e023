"""What a run keeps: a network's laws and, if one was trained, its head."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from forge.errors import InputError
from forge_apps.stoichiometry.laws import Laws
from forge_apps.stoichiometry.projection import MAX_SUM, Projection, project


@dataclass(frozen=True)
class NetworkModel:
    """Arrays are [rows, species], with the species in the order of `laws.species`."""

    laws: Laws
    head: Any = None

    def matrix(self) -> np.ndarray:
        """The laws, as [laws, species]."""
        matrix = np.zeros((len(self.laws), len(self.laws.species)))
        for name, row, vector in zip(self.laws.names, matrix, self.laws.vectors, strict=True):
            if max(map(abs, vector.values())) >= MAX_SUM:
                raise InputError(
                    f"The coefficients of {name} are too large to project onto. "
                    "Leave out the reactions with long decimals, such as biomass, with --exclude."
                )
            row[list(vector)] = list(vector.values())
        return matrix

    def project(self, changes: ArrayLike, **options: Any) -> Projection:
        """The nearest whole changes that obey every law. The options are those of `project`."""
        return project(changes, self.matrix(), **options)

    def raw_products(self, reactants: ArrayLike) -> np.ndarray:
        """The head's own real-valued prediction."""
        if self.head is None:
            raise InputError(
                "This run has laws but no head. Add --project to snap rows to the laws, or train one with --learn."
            )
        import torch

        from forge.training.batches import to_model

        with torch.no_grad():
            parts = torch.from_numpy(np.atleast_2d(np.array(reactants, float))).split(4096)
            return torch.cat([self.head(to_model(self.head, part)) for part in parts]).double().cpu().numpy()

    def products(self, reactants: ArrayLike, **options: Any) -> Projection:
        """The head's prediction, snapped to whole amounts that are not negative and that conserve the reactants."""
        return self.snap(reactants, self.raw_products(reactants), **options)

    def snap(self, reactants: ArrayLike, products: ArrayLike, **options: Any) -> Projection:
        """The same snapping, of products from anywhere."""
        matrix = self.matrix()
        return project(products, matrix, np.atleast_2d(reactants) @ matrix.T, lower=0, **options)
