"""A reaction network, and what its species are made of."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from forge.errors import InputError, suggest
from forge_apps.stoichiometry.formulas import CHARGE, Amount, Composition, FormulaError, Reading, readings

MAX_SPECIES, MAX_REACTIONS = 20_000, 200_000
COMPARTMENT = re.compile(r"M_.*|.+(?:_[a-z]|\[[a-z]\])")
"""The name of a metabolite, as COBRA writes it."""
_IN_CAPITALS = {"E": "e-", "AR": "Ar", "HE": "He", "NE": "Ne", "KR": "Kr", "XE": "Xe"}


@dataclass(frozen=True)
class Reaction:
    """Amounts by species' number. `title` is a longer name, which `--exclude` also looks at."""

    name: str
    reactants: Mapping[int, Amount]
    products: Mapping[int, Amount]
    title: str = ""

    def change(self) -> dict[int, Amount]:
        net = {index: self.products.get(index, 0) - self.reactants.get(index, 0) for index in self.species()}
        return {index: amount for index, amount in net.items() if amount}

    def species(self) -> list[int]:
        return list({**self.reactants, **self.products})


@dataclass(frozen=True)
class Network:
    """`compositions` holds the species whose formulas are known, by number. `notes` are for the user."""

    species: list[str]
    reactions: list[Reaction]
    compositions: Mapping[int, Composition] = field(default_factory=dict)
    excluded: Sequence[Reaction] = ()
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not self.reactions or not self.species:
            raise InputError("There are no reactions to find the laws of.")
        check_count(len(self.species), MAX_SPECIES, "species")
        check_count(len(self.reactions), MAX_REACTIONS, "reactions")

    def written(self, reaction: Reaction) -> str:
        sides = (reaction.reactants, reaction.products)
        return " -> ".join(written_sum(side, self.species) for side in sides).strip()

    def imbalance(self, reaction: Reaction) -> Composition | None:
        """What the products have more of than the reactants. None if a formula that matters is unknown."""
        return _imbalance(reaction.change(), self.compositions)

    def without(self, patterns: Iterable[str]) -> Self:
        """Leave out the reaction that has a pattern as its name, or else all whose names have a word that fits it."""
        left_out: set[int] = set()
        for pattern in patterns:
            found = {
                at
                for at, reaction in enumerate(self.reactions)
                if pattern in (reaction.name, reaction.name.removeprefix("R_"))
            }
            if not found and pattern:
                fits = _compiled(pattern).search
                found = {
                    at for at, reaction in enumerate(self.reactions) if fits(reaction.name) or fits(reaction.title)
                }
            if not found:
                names = [reaction.name for reaction in self.reactions]
                raise InputError(f"--exclude {pattern!r} matches no reaction. {suggest(pattern, names)}")
            left_out |= found
        if len(left_out) == len(self.reactions):
            raise InputError("--exclude matches every reaction. Give a narrower pattern.")
        kept = [reaction for at, reaction in enumerate(self.reactions) if at not in left_out]
        return replace(
            self, reactions=kept, excluded=[*self.excluded, *(self.reactions[at] for at in sorted(left_out))]
        )

    def digest(self) -> str:
        content = [self.species, self.compositions, [(one.reactants, one.products) for one in self.reactions]]
        return hashlib.sha256(repr(content).encode()).hexdigest()


def check_count(count: int, most: int, things: str) -> None:
    if count > most:
        raise InputError(f"The network has more than {most:,} {things}, which is the limit. Give a part of it.")


def written_sum(amounts: Mapping[int, Amount], names: Sequence[str]) -> str:
    """Such as `2 H2 + O2 - e`."""
    terms = [
        f"{'-' if amount < 0 else '+'} {'' if amount in (1, -1) else shown(amount).lstrip('-') + ' '}{names[index]}"
        for index, amount in amounts.items()
    ]
    return " ".join(terms).removeprefix("+ ")


def shown(amount: Amount) -> str:
    if amount.denominator == 1 or not -1e300 < amount < 1e300:
        return str(round(amount))
    return f"{float(amount):.8g}"


def _compiled(pattern: str) -> re.Pattern[str]:
    """A regular expression in which a bare * is any text. It must not start inside a word: EX_ is not in GLCtex_1."""
    expression = re.sub(r"(?<![.\\)\]])\*", ".*", pattern.replace(".*", "*").strip("*") or ".")
    start = "" if pattern.startswith(("*", ".*")) else "(?!(?<=[a-z])[a-z])"
    try:
        return re.compile(f"{start}(?:{expression})", re.IGNORECASE)
    except re.error as error:
        raise InputError(f"--exclude {pattern!r} is no regular expression: {error.msg}. Write it like EX_.") from None


def _imbalance(change: Mapping[int, Amount], compositions: Mapping[int, Composition]) -> Composition | None:
    if not change.keys() <= compositions.keys():
        return None
    total: Composition = defaultdict(int)
    for index, amount in change.items():
        for element, count in compositions[index].items():
            total[element] += amount * count
    return {element: count for element, count in total.items() if count}


def _readings_of_name(name: str, has_ions: bool) -> Sequence[Reading]:
    """Mechanisms write argon as AR, the electron as E and an isomer as C4H8-1. No formula is S1, which is a label."""
    if re.fullmatch(r"[A-Z][a-z]?1" if has_ions else r"[A-Z][a-z]?1|[Ee]|.*-[0-9]+", name):
        return ()
    with suppress(FormulaError):
        return readings(_IN_CAPITALS.get(name, name))
    return ()


def with_formulas_from_names(network: Network) -> Network:
    """Read the species' names as formulas, if the reactions bear that out.

    In `E + S -> P`, S is not sulfur, and in a mechanism with NC3H7 and IC3H7, N and I are not elements. A wrong
    coefficient leaves both sides with the same elements, which such names seldom do.
    """
    has_ions = any("+" in name or name.endswith("-") for name in network.species)
    options = {
        index: found for index, name in enumerate(network.species) if (found := _readings_of_name(name, has_ions))
    }
    compositions = {index: found[0].composition for index, found in options.items()}
    changes = [change for reaction in network.reactions if (change := reaction.change())]
    doubtful: dict[int, list[dict[int, Amount]]] = {index: [] for index, found in options.items() if len(found) > 1}
    for change in changes:
        for index in change.keys() & doubtful.keys():
            doubtful[index].append(change)
    for index, own in doubtful.items():
        scores = []
        for reading in options[index]:
            compositions[index] = reading.composition
            scores.append(sum(_imbalance(change, compositions) == {} for change in own))
        compositions[index] = options[index][scores.index(max(scores))].composition

    def elements(change: Mapping[int, Amount], sign: int) -> set[str]:
        return {key for index, amount in change.items() if sign * amount > 0 for key in compositions[index]} - {CHARGE}

    def is_chemical(change: Mapping[int, Amount]) -> bool:
        imbalance = _imbalance(change, compositions)
        if not imbalance:
            return imbalance is not None
        return elements(change, 1) == elements(change, -1) and len(elements(change, 1)) > 1

    two_sided = [change for change in changes if min(change.values()) < 0 < max(change.values())]
    checkable = [change for change in two_sided if change.keys() <= compositions.keys()]
    chemical = list(filter(is_chemical, checkable))
    # F + P -> FP balances whatever F and P stand for. A subscript, a charge or a small letter shows a formula.
    telling = any(not re.fullmatch("[A-Z]+", network.species[index]) for change in chemical for index in change)
    credible = len(chemical)
    if not telling or len(checkable) - credible > max(min(credible, 3), len(checkable) / 20):
        return network
    return replace(network, compositions=compositions, notes=[*network.notes, "Formulas are read from the names."])
