"""A network's conservation laws: a basis of its exact null space, chosen so that a chemist can read it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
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
    size,
    to_integers,
)
from forge_apps.stoichiometry.formulas import CHARGE, Amount
from forge_apps.stoichiometry.network import Network, written_sum
from forge_apps.stoichiometry.settings import LAWS_TIME_LIMIT

SMALL = 3
"""A law with no larger coefficient is left as it is."""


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
    try:
        basis = null_space(changes, len(network.species), deadline)
    except OutOfTime:
        raise InputError(f"Finding the laws ran out of time after {time_limit:g} s. Raise --time-limit.") from None
    span, laws, also = Span(basis), {}, []
    for name, vector in _counts(network):
        if not any(dot(change, vector) for change in changes):
            if span.add(vector):
                laws[name] = vector
            else:
                also.append(name)
    candidates, tidy = list(basis.values()), True
    if span.forms:
        try:
            # The exact answer is in hand, so its looks get only a part of the time.
            deadline = min(deadline, monotonic() + time_limit / 10)
            known = [vector for vector in laws.values() if min(vector.values()) > 0]
            candidates += nonnegative_rays(basis, known, deadline)
            candidates += _shrunk([*laws.values(), *_best(candidates, basis, [*laws.values()])], deadline)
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
    span = Span(basis)
    for vector in named:
        span.add(vector)
    upright = [vector if sum(vector.values()) >= 0 else negated(vector) for vector in candidates]
    upright.sort(key=lambda vector: (min(vector.values()) < 0, size(vector), min(vector)))
    return [vector for vector in upright if span.forms and span.add(vector)]


def _shrunk(laws: list[Vector], deadline: float) -> list[Vector]:
    """Smaller laws, met while cancelling each large one against the others for as long as that helps."""
    laws, met = list(laws), []
    improved = True
    while improved:
        improved = False
        for at, law in enumerate(laws):
            if max(map(abs, law.values())) <= SMALL:
                continue
            for other in (*laws[:at], *laws[at + 1 :]):
                check_time(deadline)
                pairs = Counter((law[index], other[index]) for index in law.keys() & other.keys())
                ratios: Counter[Fraction] = Counter()
                for (own, others), count in pairs.most_common(30):
                    ratios[Fraction(own, others)] += count
                trials = [cancel(law, ratio.numerator, other, ratio.denominator) for ratio, _ in ratios.most_common(3)]
                if multiple := round(Fraction(dot(other, law), dot(other, other))):
                    trials.append(cancel(law, multiple, other, 1))
                if size(smallest := min(trials, key=size, default=law)) < size(law):
                    law = laws[at] = smallest
                    met.append(law)
                    improved = True
    return met
