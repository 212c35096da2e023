"""Narrowing the candidates by closed-form fits, which cost a small share of a fit by rollouts."""

from dataclasses import dataclass, replace
from heapq import heappop, heappush

from forge.heads.hamiltonian.structured.design import Structure
from forge.heads.hamiltonian.structured.head import StructuredHead
from forge.heads.hamiltonian.structured.solve import misfit, solve
from forge_apps.hamiltonian.fitting.candidates import families, larger, size_of
from forge_apps.hamiltonian.preparing.motion import Motion

ROWS = 1536
LARGEST = 170
WORTH = 0.96
"""A larger structure must bring the misfit under this share of a smaller one's."""
RIVAL, BEHIND, FITS = 1.4, 5.0, 0.1
SHORTLIST = 3
# Accelerations from neighbouring rows are seldom better than this, whatever the noise.
RESOLUTION = 1e-3
ROUNDING = 1e-16


@dataclass(frozen=True)
class Screened:
    structure: Structure
    size: int
    misfit: float
    noise: float


def _outclassed(structure: Structure, known: list[Screened]) -> bool:
    """Whether its bodies or angles have done far worse than something else that fits."""

    def reading(one: Structure) -> tuple[object, ...]:
        return one.radial, one.bodies, one.periodic, bool(one.radial and one.degree)

    own = [one.misfit for one in known if reading(one.structure) == reading(structure)]
    best, is_fallback = min((one.misfit for one in known), default=1), not (structure.radial or structure.periodic)
    is_fallback &= structure.inertia == "fixed"
    return bool(own) and best < FITS and min(own) > BEHIND * best and not is_fallback


def screen(motion: Motion, potential: str) -> list[list[Screened]]:
    """Each family, grown while that helps, the smallest structures first.

    The misfit is that of accelerations, on the rows set aside.
    """
    count = min(ROWS, max(256, 6 * ROWS // motion.dim))
    (fitted, _), (aside, noise) = (motion.kinematics(part, count) for part in motion.parts)
    ladders: list[list[Screened]] = []
    waiting: list[tuple[int, int, Structure]] = []

    def add(index: int, structure: Structure) -> None:
        heappush(waiting, (size_of(motion, structure), index, structure))

    for index, base in enumerate(families(motion, potential)):
        ladders.append([])
        add(index, base)
    room = max(fitted.q.numel() / 2, waiting[0][0])
    while waiting and waiting[0][0] <= room:
        size, index, structure = heappop(waiting)
        ladder, known = ladders[index], [one for other in ladders for one in other]
        if (ladder and size > LARGEST) or _outclassed(structure, known):
            continue
        # Friction is fitted too, as it could hide the differences between potentials.
        head = StructuredHead(motion.dim, replace(structure, friction=("viscous", "quadratic")), motion.layout.frame)
        solve(head, fitted)
        ladder.append(Screened(structure, size, misfit(head, aside), noise))
        if ladder[-1].misfit <= 1.15 * noise + RESOLUTION:
            room = min(room, size + 2)  # Nothing much larger can be told from this one here.
        errors = [one.misfit for one in ladder]
        # Where most of the motion is still unexplained, more terms must earn their cost sooner.
        stalled = len(errors) > 2 and min(errors[-2:]) > (0.9 if errors[-1] < 0.5 else 0.6) * min(errors[:-2])
        more = [one for one in larger(motion, structure) if one.periodic == structure.periodic]
        if more and not stalled:
            add(index, more[0])
    return [ladder for ladder in ladders if ladder]


def shortlist(ladders: list[list[Screened]]) -> list[Screened]:
    """Those that no smaller one matches and that come near the best, the smallest first.

    After that one come its peers: others no larger, which the noise in the accelerations may have kept behind.
    """
    known = sorted((one for ladder in ladders for one in ladder), key=lambda one: one.size)
    front: list[Screened] = []
    for one in known:
        if not front or one.misfit < WORTH * front[-1].misfit:
            front.append(one)
    first, *rest = [one for one in front if one.misfit <= RIVAL * front[-1].misfit][-SHORTLIST:]
    near = [
        one for one in known if one.size <= first.size and one.misfit < first.misfit + 4 * one.noise and one != first
    ]
    bests = [
        min(own, key=lambda one: (round(one.misfit / max(one.noise, ROUNDING)), one.size))
        for ladder in ladders
        if (own := [one for one in ladder if one in near])
    ]
    return [first, *sorted(bests, key=lambda one: (one.size, one.misfit))[: SHORTLIST - 1], *rest]


def smaller(ladders: list[list[Screened]], size: int) -> list[Screened]:
    """Those of fewer weights that the noise in the accelerations cannot tell from the best, the smallest first."""
    least = min(one.misfit for ladder in ladders for one in ladder)
    near = (one for ladder in ladders for one in ladder if one.size < size and one.misfit <= least + one.noise)
    return sorted(near, key=lambda one: (one.size, one.misfit))[:SHORTLIST]
