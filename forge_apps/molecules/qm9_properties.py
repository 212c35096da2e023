"""The twelve usual properties of QM9. Nothing here needs torch."""

from typing import Literal, NamedTuple

EV_PER_HARTREE = 27.211386245988
PropertyName = Literal["mu", "alpha", "homo", "lumo", "gap", "r2", "zpve", "u0", "u298", "h298", "g298", "cv"]


class Property(NamedTuple):
    """
    column: where `qm9pack` has it. Those in eV are in Hartree there.
    extensive: whether it grows with the size of the molecule.
    free_atoms: what to take off for each atom of H, C, N, O and F, in the column's units.
    """

    meaning: str
    unit: str
    column: str
    extensive: bool
    free_atoms: tuple[float, ...] = (0.0,) * 5


PROPERTIES: dict[str, Property] = {
    "mu": Property("dipole moment", "D", "Dipole_debye", False),
    "alpha": Property("isotropic polarisability", "bohr³", "Polarizability_bohr3", True),
    "homo": Property("energy of the HOMO", "eV", "HOMO_au", False),
    "lumo": Property("energy of the LUMO", "eV", "LUMO_au", False),
    "gap": Property("HOMO-LUMO gap", "eV", "HOMO_LUMO_gap_au", False),
    "r2": Property("electronic spatial extent", "bohr²", "R2_bohr2", True),
    "zpve": Property("zero-point vibrational energy", "eV", "ZPVE_au", True),
    "u0": Property(
        "atomisation energy at 0 K",
        "eV",
        "InternalEnergy_0K_au",
        True,
        (-0.500273, -37.846772, -54.583861, -75.064579, -99.718730),
    ),
    "u298": Property(
        "atomisation energy at 298 K",
        "eV",
        "InternalEnergy_298K_au",
        True,
        (-0.498857, -37.845355, -54.582445, -75.063163, -99.717314),
    ),
    "h298": Property(
        "atomisation enthalpy at 298 K",
        "eV",
        "Enthalphy_298K_au",  # The source's spelling.
        True,
        (-0.497912, -37.844411, -54.581501, -75.062219, -99.716370),
    ),
    "g298": Property(
        "atomisation free energy at 298 K",
        "eV",
        "GibbsFreeEnergy_298K_au",
        True,
        (-0.510927, -37.861317, -54.598897, -75.079532, -99.733544),
    ),
    "cv": Property("heat capacity at 298 K", "cal/(mol K)", "Heatcapacity_Cv_cal_mol_K", True),
}
