"""The structures that the search may try, each with the next larger ones."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

import numpy as np

from forge.heads.hamiltonian.structured.design import Structure
from forge.heads.hamiltonian.structured.radial import links_of
from forge.heads.hamiltonian.structured.series import terms_up_to
from forge_apps.hamiltonian.motion import Motion

MOST_TERMS = 300
DEGREES, HARMONICS = (2, 3, 4, 6), (1, 2, 3, 4, 6, 8, 12, 16)
BUMPS_ON_A_LINE, BUMPS = (12, 18, 27, 40, 60, 90), (40, 80, 160, 300, 540)
CURVES = (3, 5, 8, 12, 17, 24, 34)
MOST_MATRIX_COORDINATES, MOST_DISTINCT_BODIES = 4, 8
Bodies = tuple[tuple[int, ...], ...]


def _terms(degree: int, dim: int, periodic: tuple[int, ...]) -> int:
    """Counted only as far as the limit."""
    return sum(1 for _ in islice(terms_up_to(degree, dim, periodic), MOST_TERMS + 1))


def _groupings(motion: Motion) -> list[tuple[Bodies, tuple[int, ...]]]:
    """Ways to read the coordinates as those of bodies, with their species."""
    dim, source, free = motion.dim, motion.source, np.array(motion.layout.chart.free)
    if motion.periodic:
        return []
    if source.bodies:
        owners = free // (source.dim // len(source.bodies))
        layouts = [tuple(tuple(np.flatnonzero(owners == body).tolist()) for body in np.unique(owners))]
        layouts = [bodies for bodies in layouts if len({*map(len, bodies)}) == 1]
    else:
        grids = [
            np.arange(dim).reshape(shape)
            for space in (3, 2, 1)
            if dim % space == 0
            for shape in ((-1, space), (space, -1))
        ]
        layouts = [
            tuple(map(tuple, grid.tolist()))
            for pair in zip(grids[::2], grids[1::2], strict=True)
            for grid in (pair[0], pair[1].T)
        ]
    found = []
    for bodies in dict.fromkeys(layouts):
        found.append((bodies, tuple(map(source.symbols.index, source.symbols)) or (0,) * len(bodies)))
        if len(bodies) <= MOST_DISTINCT_BODIES:
            found.append((bodies, tuple(range(len(bodies)))))
    return list(dict.fromkeys(found))


def _angle_sets(motion: Motion) -> list[tuple[int, ...]]:
    """The known angles, and with them any other coordinates whose values could be radians."""
    if motion.source.bodies and not motion.periodic:
        return [()]
    unit, rows = np.array(motion.layout.frame.unit), motion.parts[0]
    plausible = (unit * rows.interval < 1) & (rows.values[:, : motion.dim].std(0) * unit > 0.02)
    others = [index for index in range(motion.dim) if plausible[index] and index not in motion.periodic]
    additions = [[], others, *([index] for index in others if motion.dim <= MOST_MATRIX_COORDINATES)]
    return list(dict.fromkeys(tuple(sorted([*motion.periodic, *more])) for more in additions))


def inertias(motion: Motion, structure: Structure) -> list[Structure]:
    """The same potential with freer masses, the simplest first."""
    if motion.masses_known:
        return []
    found, groups = [], len({*structure.species}) or motion.dim
    if structure.inertia == "fixed" and groups > 1:
        found.append(replace(structure, inertia="diagonal"))
    if not structure.bodies:
        cells = motion.dim * (motion.dim + 1) // 2
        degrees = [0] * (motion.dim > 1) + [2, 4] * (motion.dim <= MOST_MATRIX_COORDINATES)
        degrees = [one for one in degrees if structure.inertia != "matrix" or one > structure.inertia_degree]
        degrees = [one for one in degrees if cells * _terms(one, motion.dim, structure.periodic) <= MOST_TERMS]
        found += [replace(structure, inertia="matrix", inertia_degree=one) for one in degrees]
    return found


def larger(motion: Motion, structure: Structure) -> list[Structure]:
    """The same kind of potential with more terms, the smallest first."""
    dim = motion.dim
    if structure.radial:
        kinds = len({*links_of(structure).values()})
        return [replace(structure, curve=size) for size in CURVES if structure.curve < size <= MOST_TERMS / kinds]
    degrees = [] if structure.bumps else HARMONICS if structure.periodic else DEGREES
    sizes = {degree: _terms(degree, dim, structure.periodic) for degree in degrees}
    # A cubic is worth its own try only where a quartic has too many terms.
    kept = [degree for degree, size in sizes.items() if degree > structure.degree and size <= MOST_TERMS]
    found = [replace(structure, degree=degree) for degree in kept if structure.periodic or degree != 3 or 4 not in kept]
    if not structure.periodic:
        least = max([structure.bumps, *(size for size in sizes.values() if size <= MOST_TERMS)])
        most = len(motion.parts[0]) * dim / 4
        counts = [count for count in (BUMPS if dim > 1 else BUMPS_ON_A_LINE) if least < count <= most]
        found += [replace(structure, degree=0, bumps=count) for count in counts]
    return found


def perturbed(motion: Motion, structure: Structure) -> list[Structure]:
    """A radial potential with more of a field beside it: uniform, quadratic, or of no special form."""
    if not structure.radial or motion.source.symbols:
        return []
    found = [replace(structure, degree=degree) for degree in (1, 2) if degree > structure.degree and not structure.bumps]
    found = [one for one in found if _terms(one.degree, motion.dim, ()) <= MOST_TERMS]
    counts = [count for count in BUMPS if structure.bumps < count <= len(motion.parts[0]) and len(structure.bodies) == 1]
    return found + [replace(structure, degree=0, bumps=count) for count in counts[:1]]


def families(motion: Motion, potential: str) -> Iterator[Structure]:
    """The smallest structure of each kind, roughly the simplest first. `potential` may name one kind."""
    radial = []
    for (bodies, species), kind in product(_groupings(motion), ("central", "pairwise")):
        if potential in ("auto", kind) and len(bodies if kind == "pairwise" else bodies[0]) > 1:
            base = Structure(radial=kind, bodies=bodies, species=species)  # type: ignore[arg-type]
            radial += [base, *inertias(motion, base)[: kind == "pairwise"]]
            # Two bodies have one link, so only their masses can differ.
            if kind == "pairwise" and species == (0, 1) and replace(base, species=(0, 0)) in radial:
                radial.remove(base)
    generic = []
    if potential == "generic" or (potential == "auto" and not (motion.source.symbols and radial)):
        for periodic in _angle_sets(motion):
            smallest = 1 if periodic or _terms(2, motion.dim, ()) > MOST_TERMS else 2
            generic.append(Structure(periodic=periodic, degree=smallest))
    yield from generic + radial
    yield from (replace(base, curve=CURVES[0], soft=True) for base in radial)
    # A uniform field, such as gravity on a spring, hides a radial potential unless both are fitted at once.
    yield from (replace(base, degree=1) for base in radial if not motion.source.symbols)
    freer = [other for base in generic for other in inertias(motion, base) if other.inertia_degree <= 2]
    yield from sorted(freer, key=lambda other: (other.inertia, other.inertia_degree))


def describe(structure: Structure, names: list[str]) -> str:
    parts = []
    if structure.radial:
        shape = f"curve of {structure.curve} terms" + " with a soft core" * structure.soft
        many, unlike = len(structure.bodies) > 1, len({*structure.species}) > 1
        among = f" for {len(structure.bodies)} {'unlike' if unlike else 'like'} bodies" * many
        parts.append(f"{structure.radial} {shape if structure.curve else 'power law'}{among}")
    if structure.degree:
        angles = ", ".join(names[index] for index in structure.periodic)
        series = f"series of degree {structure.degree}, periodic in {angles}" if angles else None
        parts.append(
            series or ("uniform field" if structure.degree == 1 else f"polynomial of degree {structure.degree}")
        )
    if structure.bumps:
        parts.append(f"generic potential of {structure.bumps} Gaussians")
    parts = parts or ["no potential"]
    if structure.inertia != "fixed":
        matrix = f"mass matrix M(q) of degree {structure.inertia_degree}" if structure.inertia_degree else "mass matrix"
        parts.append("fitted masses" if structure.inertia == "diagonal" else matrix)
    if structure.friction:
        parts.append(f"{' and '.join(structure.friction)} friction")
    return "; ".join(parts)
