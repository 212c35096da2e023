"""Taking an equation apart into its terms. Names need not be formulas here."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from forge.errors import InputError
from forge_apps.stoichiometry.formulas import NUMBER, PLAIN, STATE, Amount, amount

MAX_LENGTH = 20_000
THIRD_BODY = "M"
ENERGY = ("hv", "hν", "light", "heat", "energy", "Δ")

# A bare = is an arrow only where there is no other, since it also stands for a double bond.
_ARROWS = (
    re.compile(r"<(?:-{1,3}|={1,3})>|-{1,3}>|={1,3}>|<-{1,3}|[→⟶➔➝➞➜⇒⟹⇌⇋⇄⇆↔⟷⇔←⟵]"),
    re.compile(r"(?<= )={1,3}(?= )"),
    re.compile(r"={1,3}"),
)
_BACKWARD = re.compile(r"<-+|[←⟵]")
_COLLIDER = re.compile(r"\( ?\+ ?[A-Za-z][\w]*(?:\(\w+\))? ?\)")
# A plus sign parts two terms if a term follows it. Otherwise it is a charge: Fe+3, Na+(aq), H+ + OH-.
_PLUS = re.compile(rf"(?<!\^)\+(?= *(?:{NUMBER} *(?:· *)?)?(?!{STATE})(?:[^\W\d_²³¹⁰-⁹]|[(\[{{]))")
_BRACKET_OR_PLUS = re.compile(r"[(\[{]|[)\]}]|\+")
# In 2*H2 and 2 * H2 the mark multiplies. In 2 *CO it belongs to the name, of an adsorbed species or a radical.
_COEFFICIENT = re.compile(rf"(?:({NUMBER})([eE][-+]?[0-9]{{1,2}}(?= ))?|\(({NUMBER})\))(?![0-9])(?:· *| +· +| *)(?=\S)")


class Term(NamedTuple):
    """
    side: -1 before the arrow, and 1 after it.
    position: of the name in the equation, from 0.
    joined: whether the coefficient touches the name, so that `3pg` may be a name as a whole.
    """

    name: str
    coefficient: Amount | None
    side: int
    position: int
    joined: bool = False


class Equation(NamedTuple):
    """`colliders` are the names in `(+M)` and the like, which are not among the terms."""

    text: str
    terms: list[Term]
    arrow: str
    arrow_position: int
    colliders: list[str]

    @property
    def is_backward(self) -> bool:
        return _BACKWARD.fullmatch(self.arrow) is not None


def written_equation(
    species: Sequence[str], sides: Sequence[int], coefficients: Sequence[Amount], arrow: str = "->"
) -> str:
    terms: dict[bool, list[str]] = {False: [], True: []}
    for name, side, coefficient in zip(species, sides, coefficients, strict=True):
        if coefficient:
            terms[side * coefficient > 0].append(name if abs(coefficient) == 1 else f"{abs(coefficient)} {name}")
    return f"{' + '.join(terms[False])} {arrow} {' + '.join(terms[True])}"


def has_arrow(text: str) -> bool:
    plain = text.translate(PLAIN)
    return any(arrow.search(plain) for arrow in _ARROWS)


def exact_amount(number: str | float | Fraction) -> Amount:
    """The decimal that a float was written as. By way of a float, 1e999999999 is never worked out."""
    return _without_rounding(Fraction(repr(float(number))))


def _without_rounding(value: Fraction) -> Amount:
    """0.3333333 is how a spreadsheet writes a third, and read as it stands it would break every law."""
    if value.denominator >= 500_000:
        simple = value.limit_denominator(100)
        if simple and abs(simple - value) < Fraction(1, 10**6):
            value = simple
    return int(value) if value.denominator == 1 else value


def split_equation(text: str) -> Equation:
    """The terms of each side. A side may be empty."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"An equation may have up to {MAX_LENGTH:,} characters, and this has {len(text):,}.")
    plain = text.translate(PLAIN)
    arrows = next(filter(None, (list(kind.finditer(plain)) for kind in _ARROWS)), [])
    if not arrows:
        raise InputError("There is no arrow. Put -> or = between the reactants and the products.")
    if len(arrows) > 1:
        raise InputError(f"Position {arrows[1].start() + 1}: there is a second arrow. Give one equation at a time.")
    colliders = [found[0][1:-1].strip("+ ") for found in _COLLIDER.finditer(plain)]
    plain = _COLLIDER.sub(lambda found: " " * len(found[0]), plain)
    (start, end), terms = arrows[0].span(), []
    for side, first, last in ((-1, 0, start), (1, end, len(plain))):
        if plain[first:last].strip():
            terms += [_term(text, plain, side, *span) for span in _spans(plain, first, last)]
    return Equation(text, terms, arrows[0][0], start, list(dict.fromkeys(colliders)))


def _spans(plain: str, first: int, last: int) -> list[tuple[int, int]]:
    spans, depth = [], 0
    for mark in _BRACKET_OR_PLUS.finditer(plain, first, last):
        place = mark.start()
        if mark[0] != "+":
            depth = depth + 1 if mark[0] in "([{" else max(depth - 1, 0)
        elif plain[max(place - 1, 0) : place + 2] == " + " or (not depth and _PLUS.match(plain, place, last)):
            spans.append((first, place))
            first, depth = place + 1, 0
    return [*spans, (first, last)]


def _term(text: str, plain: str, side: int, start: int, end: int) -> Term:
    piece = plain[start:end]
    if not piece.strip():
        raise InputError(f"Position {min(end + 1, len(text))}: a species is missing beside the plus sign.")
    start, end = start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())
    if not (found := _COEFFICIENT.match(plain, start, end)):
        return Term(text[start:end], None, side, start)
    value = amount(found[1] or found[3]) * Fraction(10) ** int((found[2] or "e0")[1:])
    joined = plain[found.end() - 1].isdigit()
    start = found.end() - (text[found.end() - 1] == "•")  # As in 2•OH.
    return Term(text[start:end], _without_rounding(value), side, start, joined)
