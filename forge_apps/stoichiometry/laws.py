"""A network's conservation laws: a basis of its exact null space, chosen so that a chemist can read it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from math import lcm
from time import monotonic
from typing import Any, Self

from forge.errors import InputError
from forge_apps.stoichiometry.exact import (
    OutOfTime,
    Span,
    Vector,
    cancel,
    check_time,
    dot,
    negated,
    nonnegative_rays,
    null_space,
    ray_along,
    size,
    to_integers,
)
from forge_apps.stoichiometry.formulas import CHARGE, Amount
from forge_apps.stoichiometry.network import Network, check_count, written_sum
from forge_apps.stoichiometry.settings import LAWS_TIME_LIMIT

SMALL = 3
"""A law with no larger coefficient is left as it is."""
PASSES = 8
MAX_LAWS, MAX_DIGITS = 3000, 1000


@dataclass(frozen=True)
class Laws:
    """Each law is a sum of the species' amounts that no reaction changes. `vectors` has its whole coefficients.

    `also` names the elements, or charge, that are conserved but follow from the laws before them.
    """

    species: list[str]
    names: list[str]
    vectors: list[Vector]
    also: Sequence[str] = ()
    tidy: bool = True
    """False if time ran out while the laws were being made non-negative and small. They are still all there."""

    def __len__(self) -> int:
        return len(self.names)

    def rows(self) -> list[list[int]]:
        """[laws][species]."""
        return [[vector.get(index, 0) for index in range(len(self.species))] for vector in self.vectors]

    def written(self, law: int, terms: int | None = None) -> str:
        """Such as `2 H2 + H + OH`, cut short after so many `terms`."""
        entries = sorted(self.vectors[law].items())
        rest = f" + … ({len(entries):,} species)" if terms and entries[terms:] else ""
        return written_sum(dict(entries[:terms]), self.species) + rest

    def describe(self) -> dict[str, Any]:
        return {
            "species": self.species,
            "names": self.names,
            "vectors": [[*map(list, one.items())] for one in self.vectors],
        }

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        return cls(description["species"], description["names"], [*map(dict, description["vectors"])])


def conservation_laws(network: Network, time_limit: float = LAWS_TIME_LIMIT) -> Laws:
    """Every independent law. Elements and charge come first, then non-negative laws, and the smallest of each."""
    deadline = monotonic() + time_limit
    changes = [to_integers(reaction.change()) for reaction in network.reactions]
    check_count(len(network.species) - len(changes), MAX_LAWS, "conservation laws")
    try:
        basis = null_space(changes, len(network.species), deadline)
    except OutOfTime:
        raise InputError(f"Finding the laws ran out of time after {time_limit:g} s. Raise --time-limit.") from None
    check_count(len(basis), MAX_LAWS, "conservation laws")
    if max(map(size, basis.values()), default=0) >= 10**MAX_DIGITS:
        raise InputError(f"A law would have coefficients of more than {MAX_DIGITS:,} digits. Round the network's own.")
    span, laws, also = Span(basis), {}, []
    for name, vector in _counts(network):
        if not any(dot(change, vector) for change in changes):
            if span.add(vector):
                laws[name] = vector
            else:
                also.append(name)
    candidates, tidy = list(basis.values()), True
    if not any(sum(change.values()) for change in changes):
        candidates.append(dict.fromkeys(range(len(network.species)), 1))  # The number of molecules.
    if span.forms:
        try:
            # The exact answer is in hand, so its looks get only a part of the time.
            deadline = min(deadline, monotonic() + time_limit / 10)
            known = [vector for vector in laws.values() if min(vector.values()) > 0]
            # What was found before the time ran out stays in the list.
            candidates.extend(nonnegative_rays(basis, known, deadline))
            for improve in (_shrunk, partial(_other_rays, basis)):
                chosen = [*laws.values(), *_best(candidates, basis, [*laws.values()])]
                large = [at for at in range(len(laws), len(chosen)) if max(map(abs, chosen[at].values())) > SMALL]
                candidates.extend(improve(chosen, large, deadline))
        except OutOfTime:
            tidy = False
    for number, vector in enumerate(_best(candidates, basis, [*laws.values()]), len(laws) + 1):
        laws[f"law {number}"] = vector
    return Laws(network.species, list(laws), list(laws.values()), also, tidy)


def _counts(network: Network) -> Iterator[tuple[str, Vector]]:
    """The count of each element, and the charge, in every species. Decimal subscripts are scaled to whole numbers."""
    counts: dict[str, dict[int, Amount]] = defaultdict(dict)
    for index, composition in network.compositions.items():
        for element, count in composition.items():
            counts[element][index] = count
    for element in sorted(counts, key=lambda element: (element == CHARGE, element not in ("C", "H"), element)):
        scale = lcm(*(count.denominator for count in counts[element].values()))
        name = element if scale == 1 else f"{element} (×{scale})"
        yield name, {index: int(count * scale) for index, count in counts[element].items()}


def _best(candidates: Sequence[Vector], basis: Mapping[int, Vector], named: Sequence[Vector]) -> list[Vector]:
    """The non-negative and then the smallest candidates that complete the named laws to a basis."""
    span = Span(basis, named)
    upright = [vector if sum(vector.values()) >= 0 else negated(vector) for vector in candidates]
    upright.sort(key=lambda vector: (min(vector.values()) < 0, size(vector), min(vector)))
    return [vector for vector in upright if span.forms and span.add(vector)]


def _other_rays(basis: Mapping[int, Vector], laws: list[Vector], large: list[int], deadline: float) -> Iterator[Vector]:
    """Non-negative laws that could take the place of a large one: one on each side of the span of the rest."""
    tableau = dict(basis)
    for at in large:
        [form] = Span(basis, [*laws[:at], *laws[at + 1 :]]).forms
        check_time(deadline)
        yield from filter(None, (ray_along(side, tableau, deadline) for side in (form, negated(form))))


def _shrunk(laws: list[Vector], large: list[int], deadline: float) -> Iterator[Vector]:
    """Other laws, met while cancelling each large one against the rest for as long as that makes it smaller."""
    # Huge coefficients could shrink a little in each of very many passes.
    for _ in range(PASSES):
        improved = False
        for at, other in ((at, other) for at in large for other in range(len(laws)) if other != at):
            check_time(deadline)
            trials = list(_cancelled(laws[at], laws[other]))
            yield from (trial for trial in trials if min(trial.values()) > 0 or max(trial.values()) < 0)
            if size(smallest := min(trials, key=size, default=laws[at])) < size(laws[at]):
                laws[at], improved = smallest, True
                yield smallest
        if not improved:
            break


def _cancelled(law: Vector, other: Vector) -> Iterator[Vector]:
    """`law` less the multiples of `other` that remove the most entries, that leave the least, and that are ±1."""
    pairs = Counter((law[index], other[index]) for index in law.keys() & other.keys())
    ratios: Counter[Fraction] = Counter()
    for (own, others), count in pairs.most_common(30):
        ratios[Fraction(own, others)] += count
    if ratios:
        nearest = round(Fraction(dot(other, law), dot(other, other)))
        multiples = {ratio for ratio, _ in ratios.most_common(3)} | set(map(Fraction, (nearest or 1, 1, -1)))
        for multiple in sorted(multiples):
            yield cancel(law, multiple.numerator, other, multiple.denominator)
