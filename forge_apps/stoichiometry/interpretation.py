"""Which reading of an equation's species is meant: the one under which it balances."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from forge.errors import InputError
from forge_apps.stoichiometry.equations import ENERGY, THIRD_BODY, Equation, Term, written_equation
from forge_apps.stoichiometry.exact import (
    Vector,
    check_time,
    nonnegative_rays,
    null_space,
    to_integers,
)
from forge_apps.stoichiometry.formulas import CHARGE, PLAIN, Amount, FormulaError, Reading, is_metal_ion, readings

MAX_AMBIGUOUS = 10
# A dot that is not just that of a hydrate, as in the oxide formulas of cements and minerals.
_JOINED_COMPOUNDS = re.compile(r"(?:·(?=[ 0-9./½]*[(\[]?[A-Z])|\.(?=[A-Z]))(?![ 0-9./½]*\(?[HD]2O)")


class Attempt(NamedTuple):
    """What one reading of every species allows. `twins` pairs the places of a species that is on both sides."""

    readings: Sequence[Reading]
    constraints: list[Vector]
    basis: dict[int, Vector]
    twins: list[tuple[int, int]]
    reactions: list[Vector]
    idle: list[int]
    """The places of species that no balanced reaction uses, although they are written once."""


def ways_to_read(equation: Equation, place: int) -> Sequence[Reading]:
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


def _combinations(options: Sequence[Sequence[Reading]]) -> Iterator[list[Reading]]:
    """Each way to read all the species. A spelling is read alike wherever it stands, and so are all metal ions."""
    switches = ["metals" if all(map(is_metal_ion, one)) and len(one) == 2 else one[0].text for one in options]
    counts = {switch: len(one) for switch, one in zip(switches, options, strict=True) if len(one) > 1}
    if len(counts) > MAX_AMBIGUOUS:
        raise InputError("Too many charges can be read in two ways. Put ^ before each charge, as in SO4^2-.")
    for picks in product(*map(range, counts.values())):
        pick = dict(zip(counts, picks, strict=True))
        yield [one[pick.get(switch, 0) % len(one)] for switch, one in zip(switches, options, strict=True)]


def choose_reading(equation: Equation, options: Sequence[Sequence[Reading]], deadline: float) -> Attempt:
    """The reading that balances. Where none does, the likeliest."""
    terms, by_oddity = equation.terms, defaultdict(list)
    for chosen in _combinations(options):
        by_oddity[sum(reading.unusual for reading in chosen)].append(chosen)
    tried: list[Attempt] = []
    for oddity in sorted(by_oddity):
        tried += [try_reading(terms, chosen, deadline) for chosen in by_oddity[oddity]]
        if fitting := [attempt for attempt in tried if attempt.reactions and not attempt.idle]:
            break
    else:
        usual = tried[: len(by_oddity[min(by_oddity)])]
        fitting = [attempt for attempt in usual if attempt.reactions and not any(map(has_charge, _idle(attempt)))]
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
    likeliest = written_equation(
        spelled(terms, options, fitting[0].readings), [term.side for term in terms], [1] * len(terms)
    )
    raise InputError(f'It balances under more than one reading ({ways}). Put ^ before the charge, as in "{likeliest}".')


def _idle(attempt: Attempt) -> list[Reading]:
    return [attempt.readings[place] for place in attempt.idle]


def has_charge(reading: Reading) -> bool:
    return CHARGE in reading.composition


def _imbalance(constraint: Vector, coefficients: Sequence[Amount]) -> Amount:
    return sum(value * coefficients[place] for place, value in constraint.items())


def try_reading(terms: Sequence[Term], chosen: Sequence[Reading], deadline: float) -> Attempt:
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
    return Attempt(chosen, constraints, basis, twins, reactions, sorted(idle))


def spelled(terms: Sequence[Term], options: Sequence[Sequence[Reading]], chosen: Sequence[Reading]) -> list[str]:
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
