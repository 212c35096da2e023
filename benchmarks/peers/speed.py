"""The fastest outside tool for each job of speed.py, run by that tool's own Python: speed.py JOB FILE"""

import csv
import sys


def rows(path: str) -> list[list[str]]:
    with open(path, newline="") as file:  # noqa: PTH123
        return list(csv.reader(file))[1:]


def chempy(path: str) -> None:
    from chempy import balance_stoichiometry

    for (equation,) in rows(path):
        balance_stoichiometry(*(side.split(" + ") for side in equation.split(" -> ")))


def scipy(path: str) -> None:
    """A floating-point null space, which is not exact and has no meaning in chemistry."""
    import numpy as np
    from scipy.linalg import null_space

    reactions = [equation.replace("->", "+").split(" + ") for (equation,) in rows(path)]
    species = {name: place for place, name in enumerate({name for names in reactions for name in names})}
    matrix = np.zeros((len(reactions), len(species)))
    for row, names in zip(matrix, reactions, strict=True):
        np.add.at(row, [species[name] for name in names], [-1, -1, 1])
    null_space(matrix.T @ matrix)


def pysindy(path: str) -> None:
    """One fit with the right library given: no search, no check and no report."""
    import numpy as np
    import pysindy as ps

    data = np.loadtxt(path, delimiter=",", skiprows=1)
    ps.SINDy(ps.STLSQ(0.05), ps.PolynomialLibrary(3), ps.SmoothedFiniteDifference()).fit(data[:, 1:], data[:, 0])


if __name__ == "__main__":
    {"chempy": chempy, "scipy": scipy, "pysindy": pysindy}[sys.argv[1]](sys.argv[2])
