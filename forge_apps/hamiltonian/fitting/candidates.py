"""The structures that the search may try, each with the next larger ones."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice, product

import numpy as np

from forge.heads.hamiltonian.structured.design import Structure
from forge.heads.hamiltonian.structured.friction import SPEED_POWERS
from forge.heads.hamiltonian.structured.head import StructuredHead
from forge.heads.hamiltonian.structured.radial import links_of
from forge.heads.hamiltonian.structured.series import terms_up_to
from forge_apps.hamiltonian.preparing.motion import Motion

MOST_TERMS = 300
DEGREES, HARMONICS = (1, 2, 3, 4, 6), (1, 2, 3, 4, 6, 8, 12, 16)
SMOOTH_DEGREES = {1: (10, 15, 22, 32, 46), 2: (9, 13, 18, 24, 31), 3: (8, 10, 13), 4: (8,)}
CURVES, COUPLINGS = (3, 5, 8, 12, 17, 24, 34), (2, 3, 4, 6, 8)
MOST_MATRIX_COORDINATES, MOST_DISTINCT_BODIES = 4, 8
Bodies = tuple[tuple[int, ...], ...]


def _terms(degree: int, dim: int, periodic: tuple[int, ...]) -> int:
    """Counted only as far as the limit."""
    return sum(1 for _ in islice(terms_up_to(degree, dim, periodic), MOST_TERMS + 1))


def size_of(motion: Motion, structure: Structure) -> int:
    return StructuredHead(motion.dim, structure, motion.layout.frame).size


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
    # Known masses settle all but the matrix of several joined arms.
    if motion.masses_known and len(motion.periodic) < 2:
        return []
    found, groups = [], len({*structure.species}) or motion.dim
    if structure.inertia == "fixed" and groups > 1 and not motion.masses_known:
        found.append(replace(structure, inertia="diagonal"))
    if not structure.bodies:
        cells = motion.dim * (motion.dim + 1) // 2
        # Where angles are measured from the arm before, first harmonics are all that M has.
        varying = [1] * (len(structure.periodic) > 1) + [2, 4]
        degrees = [0] * (motion.dim > 1) + varying * (motion.dim <= MOST_MATRIX_COORDINATES)
        if structure.inertia == "matrix":
            degrees = [one for one in degrees if one > structure.inertia_degree - structure.linked]
        degrees = [one for one in degrees if cells * _terms(one, motion.dim, structure.periodic) <= MOST_TERMS]
        if 1 < len(structure.periodic) <= MOST_DISTINCT_BODIES and not structure.inertia_degree:
            found.append(replace(structure, inertia="matrix", inertia_degree=2, linked=True))
        found += [replace(structure, inertia="matrix", inertia_degree=one, linked=False) for one in degrees]
    return found


def larger(motion: Motion, structure: Structure) -> list[Structure]:
    """The same kind of potential with more terms, the smallest first."""
    dim = motion.dim
    if structure.coupling:
        return _more_coupled(structure)
    if structure.radial:
        kinds = len({*links_of(structure).values()})
        # Beside a field, the shortest curve would pass its own error on to that field and to the centre.
        curves = CURVES[1:] if structure.degree else CURVES
        return [replace(structure, curve=size) for size in curves if structure.curve < size <= MOST_TERMS / kinds]
    degrees: tuple[int, ...] = () if structure.smooth else HARMONICS if structure.periodic else DEGREES
    # Enough harmonics fit anything on part of a turn, so there only a short series is evidence of an angle.
    guessed = [index for index in structure.periodic if index not in motion.periodic]
    spans = np.ptp(motion.parts[0].values[:, guessed], axis=0) * np.array(motion.layout.frame.unit)[guessed]
    if in_doubt := (spans < 2 * np.pi).any():
        degrees = degrees[:2]
    sizes = {degree: _terms(degree, dim, structure.periodic) for degree in degrees}
    # A cubic is worth its own try only where a quartic has too many terms.
    kept = [degree for degree, size in sizes.items() if degree > structure.degree and size <= MOST_TERMS]
    found = [replace(structure, degree=degree) for degree in kept if structure.periodic or degree != 3 or 4 not in kept]
    if in_doubt and not motion.periodic and structure.degree > 1 and structure.inertia != "matrix":
        return _smoother(motion, replace(structure, periodic=(), dropped=()))
    return found + ([] if structure.periodic else _smoother(motion, structure))


def _smoother(motion: Motion, structure: Structure) -> list[Structure]:
    degrees = [degree for degree in SMOOTH_DEGREES.get(motion.dim, ()) if degree > structure.smooth]
    affordable = [one for one in degrees if math.comb(one + motion.dim, one) <= len(motion.parts[0]) * motion.dim / 4]
    return [replace(structure, degree=0, smooth=degree) for degree in affordable]


def frictions(structure: Structure, allowed: Collection[str]) -> list[Structure]:
    """With each further kind of friction, and then with all of them, as kinds can make up for each other."""
    kinds = [kind for kind in SPEED_POWERS if kind in allowed]
    mixes = [tuple(one for one in kinds if one in (*structure.friction, kind)) for kind in kinds]
    mixes += [tuple(kinds)] * bool(structure.friction)
    return [replace(structure, friction=mix, dropped=()) for mix in dict.fromkeys(mixes) if mix != structure.friction]


def _more_coupled(structure: Structure) -> list[Structure]:
    links = len(links_of(structure))
    degrees = [one for one in COUPLINGS if one > structure.coupling and math.comb(links + one, one) <= MOST_TERMS]
    return [replace(structure, curve=0, soft=False, coupling=degree) for degree in degrees if links > 1]


def perturbed(motion: Motion, structure: Structure) -> list[Structure]:
    """A radial potential with more of a field beside it: uniform, quadratic, or of no special form."""
    if not structure.radial or motion.source.symbols:
        return []
    degrees = [degree for degree in (1, 2) if degree > structure.degree and not structure.smooth]
    found = [replace(structure, degree=one) for one in degrees if _terms(one, motion.dim, ()) <= MOST_TERMS]
    return found + _smoother(motion, structure)[: len(structure.bodies) == 1]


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
        generic = [Structure(periodic=periodic, degree=1) for periodic in _angle_sets(motion)]
    yield from generic + radial
    yield from (replace(base, curve=CURVES[0], soft=True) for base in radial)
    # The bonds and angles of a molecule are no sum over pairs.
    named = [base for base in radial if motion.source.bodies and base.radial == "pairwise"]
    yield from (
        one
        for base in named
        if base.species == named[0].species or not motion.source.symbols
        for one in _more_coupled(base)[:1]
    )
    # A uniform field, such as gravity on a spring, hides a radial potential unless both are fitted at once.
    yield from (replace(base, degree=1) for base in radial if not motion.source.symbols)
    # A uniform field alone says nothing of the masses.
    generic = [base if base.periodic else next(iter(larger(motion, base)), base) for base in generic]
    freer = [other for base in generic for other in inertias(motion, base) if other.inertia_degree <= 2]
    yield from sorted(freer, key=lambda other: (other.inertia, other.inertia_degree))


def describe(structure: Structure, names: list[str]) -> str:
    parts = []
    if structure.radial:
        shape = f"curve of {structure.curve} terms" + " with a soft core" * structure.soft
        many, unlike = len(structure.bodies) > 1, len({*structure.species}) > 1
        among = f" for {len(structure.bodies)} {'unlike' if unlike else 'like'} bodies" * many
        words = f"{structure.radial} {shape if structure.curve else 'power law'}"
        parts.append(
            (f"series of degree {structure.coupling} in all distances" if structure.coupling else words) + among
        )
    if structure.degree:
        angles = ", ".join(names[index] for index in structure.periodic)
        series = f"series of degree {structure.degree}, periodic in {angles}" if angles else None
        parts.append(
            series or ("uniform field" if structure.degree == 1 else f"polynomial of degree {structure.degree}")
        )
    if structure.smooth:
        parts.append(f"generic potential of degree {structure.smooth}")
    parts = parts or ["no potential"]
    if structure.inertia != "fixed":
        matrix = f"mass matrix M(q) of degree {structure.inertia_degree}" if structure.inertia_degree else "mass matrix"
        matrix = "mass matrix M(q) of linked arms" if structure.linked and structure.inertia_degree else matrix
        parts.append("fitted masses" if structure.inertia == "diagonal" else matrix)
    if structure.friction:
        kinds = " and ".join(structure.friction).replace(" and", ",", len(structure.friction) - 2)
        parts.append(f"{kinds} friction")
    return "; ".join(parts)
