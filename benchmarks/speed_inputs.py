"""Inputs for speed.py, at any size. No setting was tuned on any of them."""

import random
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

from forge.tables import write_table

# Once an input has guided a change, it needs another seed, and the motion another law.
SEED = 1
LINKS = ["C", "CC", "C(C)", "C(=O)N", "O", "N(C)", "c1ccc(cc1)", "C1CCN(CC1)", "c1ccc(nc1)", "C(F)(F)", "S(=O)(=O)"]
ENDS = ["C", "O", "N", "Cl", "C#N", "C(=O)O", "c1ccccc1", "c1ccco1"]


def written(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> Path:
    write_table(path, header, rows)
    return path


def table(folder: Path, order: int) -> Path:
    """The group Z/m ⋊ Z/2 of a polygon with m = order / 2 corners, with 60% of its cells blank."""
    turns, flips = np.divmod(np.arange(order), 2)
    cells = (turns[:, None] + (1 - 2 * flips[:, None]) * turns) % (order // 2) * 2 + (flips[:, None] ^ flips)
    hidden = np.random.default_rng(SEED + order).random(cells.shape) < 0.6
    labels = np.char.add("g", np.arange(order).astype(str))
    rows = np.column_stack([labels, np.where(hidden, "", labels[cells])]).tolist()
    return written(folder / f"table-{order}.csv", ["*", *labels], rows)


def pairs(folder: Path, rows: int) -> Path:
    operands = np.char.add("g", np.random.default_rng(SEED).integers(22, size=(rows, 2)).astype(str))
    return written(folder / "pairs.csv", ["a", "b"], operands.tolist())


@cache
def _wobble() -> np.ndarray:
    """A mass on two stiffening springs, coupled."""

    def rates(_: float, state: np.ndarray) -> list[float]:
        x, y, vx, vy = state
        return [vx, vy, -1.3 * x - 0.3 * x * y**2, -0.8 * y - 0.3 * x**2 * y - 0.35 * y**3]

    times = np.arange(100_000) * 0.02
    states = solve_ivp(rates, (0, times[-1]), [0.9, -0.3, 0.2, 0.9], "DOP853", times, rtol=1e-9, atol=1e-9).y
    return np.column_stack([times, states.T + 1e-3 * np.random.default_rng(SEED).standard_normal(states.T.shape)])


def motion(folder: Path, rows: int) -> Path:
    return written(folder / f"motion-{rows}.csv", ["t", "x", "y", "vx", "vy"], _wobble()[:rows].tolist())


def starts(folder: Path, rows: int) -> Path:
    return written(folder / "starts.csv", ["x", "y", "vx", "vy"], (0.8 * _wobble()[:rows, 1:]).tolist())


def molecules(folder: Path, rows: int) -> Path:
    """Chains of about twenty heavy atoms, with a property that depends on what is in them."""
    rng, found = random.Random(SEED + rows), []
    for _ in range(rows):
        smiles = "".join(["C", *rng.choices(LINKS, k=rng.randint(2, 7)), rng.choice(ENDS)])
        found.append([smiles, smiles.count("O") ** 0.5 - 0.1 * smiles.count("c") + rng.gauss(0, 0.1)])
    return written(folder / f"molecules-{rows}.csv", ["smiles", "y"], found)


def equations(folder: Path, rows: int) -> Path:
    """Fuels that burn, with no coefficients."""
    rng = random.Random(SEED + rows)
    fuels = (f"C{rng.randint(2, 30)}H{rng.randint(6, 40)}O{rng.randint(2, 4)}N{rng.randint(2, 5)}" for _ in range(rows))
    return written(folder / f"equations-{rows}.csv", ["equation"], ([f"{one} + O2 -> CO2 + H2O + N2"] for one in fuels))


def _chains(count: int) -> list[tuple[int, int, int]]:
    """Numbers of A, B and C in each species. Any but the first three is an earlier one with one more."""
    sizes = sorted(((a, b, c) for a in range(20) for b in range(20) for c in range(20)), key=sum)
    return sizes[1 : count + 1]


def _name(parts: tuple[int, ...]) -> str:
    return "s_" + "_".join(map(str, parts))


def network(folder: Path, species: int) -> Path:
    """Clusters that grow by one unit at a time. There are three laws."""
    chains, rows = _chains(species), []
    for chain in chains[3:]:
        for unit in chains[:3]:
            if min(smaller := tuple(have - one for have, one in zip(chain, unit, strict=True))) >= 0:
                rows.append([f"{_name(smaller)} + {_name(unit)} -> {_name(chain)}"])
    return written(folder / f"network-{species}.csv", ["equation"], rows)


def changes(folder: Path, rows: int) -> Path:
    noise = np.random.default_rng(SEED + rows).normal(0, 0.3, (rows, 30)).round(3)
    return written(folder / "changes.csv", [*map(_name, _chains(30))], noise.tolist())
