"""Balancing one equation, in exact arithmetic."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from itertools import product
from time import monotonic
from typing import NamedTuple

from forge.errors import InputError, suggest
from forge_apps.stoichiometry.equations import ENERGY, THIRD_BODY, Equation, Term, split_equation
from forge_apps.stoichiometry.exact import (
    OutOfTime,
    Span,
    Vector,
    cancel,
    check_time,
    negated,
    nonnegative_rays,
    null_space,
    primitive,
    size,
    to_integers,
)
from forge_apps.stoichiometry.formulas import CHARGE, PLAIN, Amount, FormulaError, Reading, is_metal_ion, readings
from forge_apps.stoichiometry.settings import TIME_LIMIT

MAX_SPECIES = 200
MAX_AMBIGUOUS = 10
MAX_DIGITS = 100
# A dot that is not just that of a hydrate, as in the oxide formulas of cements and minerals.
_JOINED_COMPOUNDS = re.compile(r"(?:·(?=[ 0-9./½]*[(\[]?[A-Z])|\.(?=[A-Z]))(?![ 0-9./½]*\(?[HD]2O)")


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
        sides: dict[bool, list[str]] = {False: [], True: []}
        for name, side, coefficient in zip(self.species, self.sides, coefficients, strict=True):
            if coefficient:
                sides[side * coefficient > 0].append(name if abs(coefficient) == 1 else f"{abs(coefficient)} {name}")
        return f"{' + '.join(sides[False])} {self.arrow} {' + '.join(sides[True])}"


class _Attempt(NamedTuple):
    """What one reading of every species allows. `twins` pairs the places of a species that is on both sides."""

    readings: Sequence[Reading]
    constraints: list[Vector]
    basis: dict[int, Vector]
    twins: list[tuple[int, int]]
    reactions: list[Vector]
    idle: list[int]
    """The places of species that no balanced reaction uses, although they are written once."""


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
    options = [_options(parsed, place) for place in range(len(terms))]
    _check_elements(terms, [one[0] for one in options])
    try:
        attempt = _choose(parsed, options, deadline)
    except OutOfTime:
        raise InputError(f"The search ran out of time after {time_limit:g} s. Raise --time-limit.") from None
    species = _spelled(terms, options, attempt.readings)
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
        which = "This is the smallest" if proved else "This one could not be proved the smallest in the time allowed"
        notes.append(f"The answer is not unique: {len(independent)} independent reactions mix in any ratio. {which}.")
    coefficients: list[Amount] = [*_dense(solution, len(terms))]
    if per is not None:
        unit = _coefficient_of(per, terms, species, coefficients)
        coefficients = [Fraction(one, unit) if one % unit else one // unit for one in coefficients]
    return Balanced(species, sides, coefficients, independent, notes, arrow)


def _dense(vector: Vector, width: int) -> list[int]:
    return [vector.get(index, 0) for index in range(width)]


def _options(equation: Equation, place: int) -> Sequence[Reading]:
    term = equation.terms[place]
    if term.name == THIRD_BODY:
        return [Reading(THIRD_BODY, {THIRD_BODY: 1})]
    if term.name in ENERGY:
        raise InputError(f"Position {term.position + 1}: {term.name} has no atoms to balance. Leave it out.")
    try:
        options = readings(term.name)
    except FormulaError as error:
        raise InputError(f"Position {term.position + error.position + 1}, in {term.name[:40]!r}: {error}.") from None
    if term.joined and _JOINED_COMPOUNDS.search(term.name.translate(PLAIN)):
        raise InputError(
            f"Position {term.position}: the number before {term.name[:40]} may be a coefficient or part of the "
            "formula. Put a space after a coefficient, and write 3CaO*Al2O3 as (CaO)3*Al2O3."
        )
    if equation.arrow.startswith("--") and term.position + len(term.name) == equation.arrow_position:
        with suppress(FormulaError):  # In Cl-->Cl2, the first dash may be a charge.
            options += tuple(one for one in readings(term.name + "-") if one.composition != options[0].composition)
    return options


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


def _combinations(options: Sequence[Sequence[Reading]]) -> Iterator[list[Reading]]:
    """Each way to read all the species. A spelling is read alike wherever it stands, and so are all metal ions."""
    switches = ["metals" if all(map(is_metal_ion, one)) and len(one) == 2 else one[0].text for one in options]
    counts = {switch: len(one) for switch, one in zip(switches, options, strict=True) if len(one) > 1}
    if len(counts) > MAX_AMBIGUOUS:
        raise InputError("Too many charges can be read in two ways. Put ^ before each charge, as in SO4^2-.")
    for picks in product(*map(range, counts.values())):
        pick = dict(zip(counts, picks, strict=True))
        yield [one[pick.get(switch, 0) % len(one)] for switch, one in zip(switches, options, strict=True)]


def _choose(equation: Equation, options: Sequence[Sequence[Reading]], deadline: float) -> _Attempt:
    """The reading that balances. Where none does, the likeliest."""
    terms, by_oddity = equation.terms, defaultdict(list)
    for chosen in _combinations(options):
        by_oddity[sum(reading.unusual for reading in chosen)].append(chosen)
    tried: list[_Attempt] = []
    for oddity in sorted(by_oddity):
        tried += [_attempt(terms, chosen, deadline) for chosen in by_oddity[oddity]]
        if fitting := [attempt for attempt in tried if attempt.reactions and not attempt.idle]:
            break
    else:
        usual = tried[: len(by_oddity[min(by_oddity)])]
        fitting = [attempt for attempt in usual if attempt.reactions and not any(map(_has_charge, _idle(attempt)))]
    if len(fitting) < 2:
        return (fitting or tried)[0]
    typed = [term.coefficient or 1 for term in terms]
    as_typed = [attempt for attempt in fitting if all(_imbalance(one, typed) == 0 for one in attempt.constraints)]
    differing = [one for place, one in enumerate(options) if len({fit.readings[place].text for fit in fitting}) > 1]
    # An equation that was balanced already shows what its author meant.
    if len(as_typed) == 1 and (
        any(term.coefficient for term in terms)
        or (as_typed[0] is fitting[0] and all(is_metal_ion(one[0]) for one in differing))
    ):
        return as_typed[0]
    ways = "; ".join(dict.fromkeys(" or ".join(reading.text for reading in one) for one in differing))
    likeliest = Balanced(_spelled(terms, options, fitting[0].readings), [term.side for term in terms], [], [], [])
    raise InputError(
        f"It balances under more than one reading ({ways}). Put ^ before the charge, "
        f'as in "{likeliest.written([1] * len(terms))}".'
    )


def _idle(attempt: _Attempt) -> list[Reading]:
    return [attempt.readings[place] for place in attempt.idle]


def _has_charge(reading: Reading) -> bool:
    return CHARGE in reading.composition


def _imbalance(constraint: Vector, coefficients: Sequence[Amount]) -> Amount:
    return sum(value * coefficients[place] for place, value in constraint.items())


def _attempt(terms: Sequence[Term], chosen: Sequence[Reading], deadline: float) -> _Attempt:
    check_time(deadline)
    counts: dict[str, dict[int, Amount]] = defaultdict(dict)
    first: dict[tuple[str, int], int] = {}
    repeated = []
    for place, (term, reading) in enumerate(zip(terms, chosen, strict=True)):
        if first.setdefault((reading.text.translate(PLAIN), term.side), place) != place:
            repeated.append({place: 1})
        for element, count in reading.composition.items():
            counts[element][place] = term.side * count
    twins = [(place, first[name, 1]) for (name, side), place in first.items() if side < 0 and (name, 1) in first]
    constraints = [*map(to_integers, counts.values()), *repeated]
    basis = null_space(constraints, len(terms), deadline)
    reactions = list(nonnegative_rays(basis, [dict.fromkeys(pair, 1) for pair in twins], deadline))
    idle = set(first.values()).difference(*reactions, *twins)
    return _Attempt(chosen, constraints, basis, twins, reactions, sorted(idle))


def _spelled(terms: Sequence[Term], options: Sequence[Sequence[Reading]], chosen: Sequence[Reading]) -> list[str]:
    """Each name as it was typed, unless that left a doubt about its charge or about a point."""
    return [
        reading.text
        if reading != one[0]
        or any(not other.unusual for other in one[1:])
        or (len(one) > 1 and reading.composition.get(CHARGE, 0) not in (-1, 0, 1))
        or reading.text.count(".") != term.name.count(".")
        or term.name == "e"
        else term.name
        for term, one, reading in zip(terms, options, chosen, strict=True)
    ]


def _notes(equation: Equation, species: Sequence[str], attempt: _Attempt) -> Iterator[str]:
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


def _why_not(attempt: _Attempt, blank: Balanced) -> str:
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
    if any(map(_has_charge, attempt.readings)) and _attempt(terms, neutral, float("inf")).reactions:
        return (
            f"The atoms of {blank.written([1] * len(terms))} can be balanced, but not its charge. "
            "Check the charges, or add e- or the missing ions."
        )
    return (
        "It cannot be balanced: no coefficients conserve every element. Check the formulas, or add a missing species."
    )


def _smallest(attempt: _Attempt, width: int, seconds: float) -> tuple[Vector, bool]:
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
