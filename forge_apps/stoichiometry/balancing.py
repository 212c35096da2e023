"""Balancing one equation, in exact arithmetic."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from time import monotonic

from forge.errors import InputError, suggest
from forge_apps.stoichiometry.equations import Equation, Term, split_equation, written_equation
from forge_apps.stoichiometry.exact import (
    OutOfTime,
    Span,
    Vector,
    cancel,
    negated,
    primitive,
    size,
)
from forge_apps.stoichiometry.formulas import CHARGE, PLAIN, Amount, Reading
from forge_apps.stoichiometry.interpretation import (
    Attempt,
    choose_reading,
    has_charge,
    spelled,
    try_reading,
    ways_to_read,
)
from forge_apps.stoichiometry.settings import TIME_LIMIT

MAX_SPECIES = 200
MAX_DIGITS = 100


@dataclass(frozen=True)
class Balanced:
    """
    species: as written, or with ^ where a charge could be read in two ways. `sides` has -1 for a reactant.
    coefficients: the smallest whole numbers, with 0 for a species that cancels; fractions after `per`.
    independent: where the answer is not unique, the coefficients of reactions that it is a mixture of.
    """

    species: list[str]
    sides: list[int]
    coefficients: list[Amount]
    independent: list[list[int]]
    notes: list[str]
    arrow: str = "->"

    @property
    def unique(self) -> bool:
        return not self.independent

    def __str__(self) -> str:
        return self.written(self.coefficients)

    def written(self, coefficients: Sequence[Amount]) -> str:
        """The equation with these coefficients. A negative one moves its species across."""
        return written_equation(self.species, self.sides, coefficients, self.arrow)


def balance(equation: str, per: str | None = None, time_limit: float = TIME_LIMIT) -> Balanced:
    """Balance an equation for atoms and charge. Coefficients that it already has are replaced.

    `per` names a species whose coefficient becomes 1. `InputError` says why an equation cannot be balanced.
    """
    parsed, deadline = split_equation(equation), monotonic() + time_limit
    terms, sides = parsed.terms, [term.side for term in parsed.terms]
    if len(set(sides)) < 2:
        raise InputError("A side of the equation is empty. Write reactants before the arrow, and products after it.")
    if len(terms) > MAX_SPECIES:
        raise InputError(f"An equation may have up to {MAX_SPECIES} species, and this has {len(terms):,}.")
    options = [ways_to_read(parsed, place) for place in range(len(terms))]
    _check_elements(terms, [one[0] for one in options])
    try:
        attempt = choose_reading(parsed, options, deadline)
    except OutOfTime:
        raise InputError(f"The search ran out of time after {time_limit:g} s. Raise --time-limit.") from None
    species = spelled(terms, options, attempt.readings)
    arrow = "->" if parsed.arrow.startswith("--") else parsed.arrow
    if not attempt.reactions:
        raise InputError(_why_not(attempt, Balanced(species, sides, [], [], [], arrow)))
    if max(map(size, attempt.reactions)) >= 10**MAX_DIGITS:
        raise InputError(f"The coefficients would have more than {MAX_DIGITS} digits. Round the subscripts.")

    notes = list(_notes(parsed, species, attempt))
    solution, independent = attempt.reactions[0], []
    if len(attempt.reactions) > 1:
        solution, proved = _smallest(attempt, len(terms), max(deadline - monotonic(), time_limit / 10))
        independent = [_dense(reaction, len(terms)) for reaction in sorted(attempt.reactions, key=size)]
        which = "This is the smallest" if proved else "This one could not be proved the smallest"
        notes.append(f"The answer is not unique: {len(independent)} independent reactions mix in any ratio. {which}.")
    coefficients: list[Amount] = [*_dense(solution, len(terms))]
    if per is not None:
        unit = _coefficient_of(per, terms, species, coefficients)
        coefficients = [Fraction(one, unit) if one % unit else one // unit for one in coefficients]
    return Balanced(species, sides, coefficients, independent, notes, arrow)


def _dense(vector: Vector, width: int) -> list[int]:
    return [vector.get(index, 0) for index in range(width)]


def _check_elements(terms: Sequence[Term], chosen: Sequence[Reading]) -> None:
    on = {
        side: {key for term, one in zip(terms, chosen, strict=True) if term.side == side for key in one.composition}
        for side in (-1, 1)
    }
    lone = [
        f"{', '.join(elements)} {'is' if len(elements) == 1 else 'are'} only {where} the arrow"
        for side, where in ((-1, "before"), (1, "after"))
        if (elements := sorted(on[side] - on[-side] - {CHARGE}))
    ]
    if lone:
        raise InputError(f"It cannot be balanced: {', and '.join(lone)}. Add the missing species, or mend a formula.")


def _notes(equation: Equation, species: Sequence[str], attempt: Attempt) -> Iterator[str]:
    terms = equation.terms
    if read := {f"{term.name} as {name}": 0 for term, name in zip(terms, species, strict=True) if name != term.name}:
        yield f"Read {', '.join(read)}."
    for left, _ in attempt.twins:
        yield f"{species[left]} is on both sides, so only its net change is counted."
    for constraint in attempt.constraints:
        if len(constraint) == 1 and (place := min(constraint)) not in attempt.idle:
            yield f"{species[place]} is written twice on one side, and is counted once."
    if attempt.idle:
        yield f"It balances only without {', '.join(species[place] for place in attempt.idle)}."
    if equation.colliders:
        yield f"Left out (+{equation.colliders[0]}), which takes no part in the balance."


def _why_not(attempt: Attempt, blank: Balanced) -> str:
    span = Span(attempt.basis, (dict.fromkeys(pair, 1) for pair in attempt.twins))
    if vector := next((vector for vector in attempt.basis.values() if span.add(vector)), None):
        vector = min(vector, negated(vector), key=lambda one: sum(value < 0 for value in one.values()))
        moved = ", ".join(blank.species[place] for place, value in sorted(vector.items()) if value < 0)
        example = blank.written(_dense(vector, len(blank.species)))
        return f"It cannot be balanced as written. It can with {moved} on the other side: {example}"
    if 2 * len(attempt.twins) == len(blank.species):
        return "Both sides have the same species, and no reaction among them balances."
    terms = [Term(name, None, side, 0) for name, side in zip(blank.species, blank.sides, strict=True)]
    neutral = [
        Reading(one.text, {key: count for key, count in one.composition.items() if key != CHARGE})
        for one in attempt.readings
    ]
    if any(map(has_charge, attempt.readings)) and try_reading(terms, neutral, float("inf")).reactions:
        return (
            f"The atoms of {blank.written([1] * len(terms))} can be balanced, but not its charge. "
            "Check the charges, or add e- or the missing ions."
        )
    return (
        "It cannot be balanced: no coefficients conserve every element. Check the formulas, or add a missing species."
    )


def _smallest(attempt: Attempt, width: int, seconds: float) -> tuple[Vector, bool]:
    """The least sum of coefficients that uses every species that can be used, and whether that is proved."""
    from forge_apps.stoichiometry.projection import project

    required = set().union(*attempt.reactions).difference(*attempt.twins)
    with suppress(InputError, OverflowError):  # Subscripts of very many digits are beyond the search.
        laws = [_dense(constraint, width) for constraint in attempt.constraints]
        lower = [int(place in required) for place in range(width)]
        found = project([0] * width, laws, lower=lower, time_limit=seconds)
        if found.values.any():
            return {place: value for place, value in enumerate(found.values[0].tolist()) if value}, not found.flags
    total = reduce(lambda total, reaction: cancel(total, -1, reaction, 1), attempt.reactions)
    for pair in attempt.twins:
        common = min(total.get(place, 0) for place in pair)
        total |= {place: total.get(place, 0) - common for place in pair}
    return primitive(total), False


def _coefficient_of(per: str, terms: Sequence[Term], species: Sequence[str], coefficients: Sequence[Amount]) -> Amount:
    wanted = per.strip().translate(PLAIN)
    for phase_matters in (True, False):
        places = [
            place
            for place, spellings in enumerate(zip((term.name for term in terms), species, strict=True))
            if any(wanted == (one if phase_matters else one.rpartition("(")[0]).translate(PLAIN) for one in spellings)
        ]
        if len({species[place] for place in places}) == 1:
            if unit := max(coefficients[place] for place in places):
                return unit
            raise InputError(f"--per {per}: its coefficient is 0, so nothing can be counted per unit of it.")
    raise InputError(f"--per {per}: that names no one species of the equation. {suggest(per, species)}")
