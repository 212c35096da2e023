"""A fit to atoms as an ASE calculator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator, all_changes

from forge.errors import InputError
from forge_apps.hamiltonian.model import Dynamics
from forge_apps.hamiltonian.reading.atoms import ELECTRONVOLTS


class ForgeCalculator(Calculator):
    """Energy in eV, up to a constant, and forces in eV/Å. Friction is left out."""

    implemented_properties = ["energy", "free_energy", "forces"]

    def __init__(self, model: Dynamics) -> None:
        super().__init__()
        self.model = model

    def calculate(
        self, atoms: Atoms | None = None, properties: Any = None, changes: Sequence[str] = all_changes
    ) -> None:
        super().calculate(atoms, properties, changes)
        symbols = self.model.layout.symbols
        if tuple(self.atoms.get_chemical_symbols()) != symbols:
            raise InputError(f"This model was fitted to the atoms {', '.join(symbols)}. Give those, in that order.")
        q = self.atoms.positions.ravel()
        energy = float(self.model.hamiltonian(q, np.zeros_like(q))) * ELECTRONVOLTS
        forces = -self.model.gradients(q, np.zeros_like(q))[0].reshape(-1, 3) * ELECTRONVOLTS
        self.results = {"energy": energy, "free_energy": energy, "forces": forces}
