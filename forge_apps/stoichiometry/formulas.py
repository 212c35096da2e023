"""Chemical formulas, read exactly. `Fe3+` can be read in two ways, so a formula has a list of readings."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, NoReturn

from forge.errors import InputError

Amount = int | Fraction
Composition = dict[str, Amount]
CHARGE = "charge"
MAX_LENGTH = 1000
MAX_DIGITS = 24

_SYMBOLS = """
H D T He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se Br Kr Rb Sr Y Zr Nb Mo
Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb
Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf Es Fm Md No Lr Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og
"""
_NONMETAL_SYMBOLS = "H D T He B C N O F Ne Si P S Cl Ar Se Br Kr Te I Xe At Rn"
ELEMENTS, _NONMETALS = frozenset(_SYMBOLS.split()), frozenset(_NONMETAL_SYMBOLS.split())

# Each character becomes one character, so that positions in messages are those of the text as typed.
PLAIN = str.maketrans("₀₁₂₃₄₅₆₇₈₉−–—‐‑＋＝（）•∙⋅・*×\u00a0\u2009\u202f\u200b\t↑↓", "0123456789-----+=()······       ")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-")
_VULGAR = {"½": Fraction(1, 2), "⅓": Fraction(1, 3), "⅔": Fraction(2, 3), "¼": Fraction(1, 4), "¾": Fraction(3, 4)}
NUMBER = r"(?:[0-9]{1,15}/[1-9][0-9]{0,14}|[0-9]{0,15}[.,][0-9]{1,20}|[0-9]{1,15}|[½⅓⅔¼¾])"
# A phase, a compartment or a term symbol, as in O(1D). No group of atoms starts in lower case or with a digit, and
# (S) is a solid or a singlet, not sulfur.
STATE = r"[(\[](?:[a-zα-ω][\w, ]{0,20}|[SLG]|AQ|Aq|[1-4][SPD])[)\]]"

_STATE_AT_END = re.compile(rf" ?{STATE}\Z")
_SIGNED = r"(?:[1-9][0-9]?[-+]|[-+][1-9][0-9]?|\+{1,8}|-{1,8})"
_MARKED_CHARGE = re.compile(rf"(?:\^?[({{\[]{_SIGNED}[)}}\]]|[\^ ]{_SIGNED}|[-+][1-9][0-9]?|\+{{2,8}}|-{{2,8}})\Z")
_SUPERSCRIPT_CHARGE = re.compile(r"(?:[⁰¹²³⁴-⁹]{0,2}[⁺⁻]|[⁺⁻][⁰¹²³⁴-⁹]{1,2})\Z")
_BARE_CHARGE = re.compile(r"(?<![0-9])([0-9]*)([-+])\Z")
_TOKEN = re.compile(
    rf"(?:(?P<element>[A-Z][a-z]?)|(?P<close>[)\]}}]))(?P<count>{NUMBER})?"
    rf"|(?P<open>[(\[{{])| *(?P<dot>[·.]) *(?P<times>{NUMBER})? *|(?<=[\w)\]])[-=≡](?=[A-Z(\[])"
)
_WATER_AFTER_POINT = re.compile(r"(?<![A-Za-z)\]}]0)\.(?=(?:[0-9]+(?:[./][0-9]+)?|[½⅓⅔¼¾])? ?\(?[HD]2O\)?\Z)")
_POINT_BEFORE_COMPOUND = re.compile(r"(?:O[0-9]+\.[0-9]+[A-Z][a-z]?[0-9]*O[0-9]*(?:·|\Z)|[1-9]\.[0-9]+(?:NH3|HCl)\Z)")
_OXIDATION_STATE = re.compile(r"(?<=[A-Za-z])\((?:I{1,3}|IV|VI{0,3})\)(?![0-9])")
_CLOSING = {"(": ")", "[": "]", "{": "}"}


class Reading(NamedTuple):
    """
    text: a spelling that can be read in this way only.
    composition: atoms by element, and `CHARGE`, with no zeros.
    unusual: true for a reading that a chemist would hardly mean, such as NH^4+ for NH4+.
    """

    text: str
    composition: Composition
    unusual: bool = False


class FormulaError(InputError):
    """`position` counts from 0 in the formula."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


def amount(text: str) -> Amount:
    """The exact value of something that matches `NUMBER`."""
    if text.isdigit():
        return int(text)
    return _VULGAR.get(text) or Fraction(text.replace(",", "."))


def is_formula(text: str) -> bool:
    try:
        return bool(readings(text))
    except FormulaError:
        return False


def is_metal_ion(reading: Reading) -> bool:
    """Whether this is a cation of one metal alone."""
    atoms = reading.composition.keys() - {CHARGE}
    return len(atoms) == 1 and not atoms & _NONMETALS and reading.composition.get(CHARGE, 0) > 0


@lru_cache(maxsize=4096)
def readings(formula: str) -> tuple[Reading, ...]:
    """Each way to read a formula, the likeliest first. Callers must not change the compositions."""
    if len(formula) > MAX_LENGTH:
        raise FormulaError(f"a formula may have up to {MAX_LENGTH:,} characters")
    text, state = formula.translate(PLAIN).rstrip(), ""
    if (found := _STATE_AT_END.search(text)) and found.start():
        text, state = text[: found.start()], found[0]
    if text in ("e", "e-", "e^-", "e⁻", "e^{-}", "e{-}", "e(-)", "e-1"):
        return (Reading(f"e-{state}", {CHARGE: -1}),)
    if found := _SUPERSCRIPT_CHARGE.search(text) or _MARKED_CHARGE.search(text):
        mark = found[0].translate(_SUPERSCRIPTS)
        size = int(re.sub("[^0-9]", "", mark) or mark.count("+") + mark.count("-"))
        return (_ion(text[: found.start()], size, "+" if "+" in mark else "-", state, formula),)
    if not (found := _BARE_CHARGE.search(text)):
        return (_ion(text, 0, "+", state, formula),)
    stem, digits, sign = text[: found.start()], found[1], found[2]
    # Digits that were typed as subscripts, or that follow a decimal point, are no charge.
    if not digits or not formula[found.end(1) - 1].isascii() or stem[-1:] in ".,/":
        return (_ion(stem + digits, 1, sign, state, formula),)
    if not formula[found.start()].isascii():
        cut = next(index for index in range(found.start(), found.end(1)) if formula[index].isascii())
        if not re.fullmatch("[1-9][0-9]?", text[cut:-1]):
            raise FormulaError("a charge is from 1 to 99. Write it like SO4^2-", cut)
        return (_ion(text[:cut], int(text[cut:-1]), sign, state, formula),)
    return _with_digits_before_sign(stem, digits, sign, state)


def _with_digits_before_sign(stem: str, digits: str, sign: str, state: str) -> tuple[Reading, ...]:
    """The digits are a subscript, or they end in the size of the charge."""
    subscript = _ion(stem + digits, 1, sign, state)
    # A complex in square brackets may have a charge of two digits, and seldom has a subscript.
    kept, size = ("", digits) if stem[-1] == "]" and len(digits) == 2 else (digits[:-1], digits[-1])
    if digits == "1":
        return (_ion(stem, 1, sign, state),)
    if int(size) < 2 or kept == "1":
        return (subscript,)
    charged = _ion(stem + kept, int(size), sign, state)
    atoms = charged.composition.keys() - {CHARGE}
    is_metal_cation = sign == "+" and bool(atoms - _NONMETALS)
    if stem[-1] == "]":
        return charged, subscript._replace(unusual=True)
    if kept:
        is_long_organic = "C" in atoms and stem[-1] in "HC"
        return (subscript, charged) if is_long_organic else (charged, subscript._replace(unusual=True))
    if is_metal_cation:
        return charged, subscript
    return subscript, charged._replace(unusual=len(atoms) > 1)


def _ion(body: str, size: int, sign: str, state: str, spelling: str = "") -> Reading:
    if "·" not in body and (point := _WATER_AFTER_POINT.search(body)):
        body, spelling = f"{body[: point.start()]}·{body[point.end() :]}", ""
    if doubtful := _POINT_BEFORE_COMPOUND.search(body):
        raise FormulaError(
            "the point may be a decimal point or join two compounds. Write * or · to join them, "
            "or put brackets around what follows a decimal subscript",
            body.index(".", doubtful.start()),
        )
    if numeral := _OXIDATION_STATE.search(body):
        raise FormulaError(
            f"{numeral[0]} would be read as iodine or vanadium. Write a charge like Fe^2+, and a liquid as (l)",
            numeral.start(),
        )
    composition = _atoms(body)
    if size:
        composition[CHARGE] = size if sign == "+" else -size
    charge = f"^{size if size > 1 else ''}{sign}" if size else ""
    return Reading(spelling or f"{body}{charge}{state}", composition)


def _atoms(body: str) -> Composition:
    """Open brackets wait on a stack, each with the multiple of the part after its last dot."""
    groups: list[tuple[int, Composition]] = [(-1, {})]
    multiples: list[Amount] = [1]
    # A dot at either end is a radical's.
    body, position, expects_atoms = body.removesuffix("·"), int(body.startswith("·")), True
    while position < len(body):
        token = _TOKEN.match(body, position)
        if not token or (expects_atoms and not (token["element"] or token["open"])):
            _unexpected(body, position)
        expects_atoms = not (token["element"] or token["close"])
        if token["open"]:
            groups.append((position, {}))
            multiples.append(1)
        elif token["dot"]:
            multiples[-1] = _count(token, "times")
        elif not expects_atoms:
            if symbol := token["element"]:
                if symbol not in ELEMENTS:
                    raise FormulaError(f"{symbol!r} is not an element. Check its letter case", position)
                inner: Composition = {symbol: 1}
            else:
                if len(groups) == 1 or _CLOSING[body[groups[-1][0]]] != token["close"]:
                    raise FormulaError(f"{token['close']!r} closes no bracket of its kind", position)
                inner = groups.pop()[1]
                multiples.pop()
            count, outer = _count(token, "count") * multiples[-1], groups[-1][1]
            for element, number in inner.items():
                outer[element] = outer.get(element, 0) + number * count
        position = token.end()
    if len(groups) > 1:
        raise FormulaError(f"{body[groups[-1][0]]!r} is never closed", groups[-1][0])
    if expects_atoms:
        raise FormulaError("an element is missing", position)
    if any(max(count.numerator, count.denominator) >= 10**MAX_DIGITS for count in groups[0][1].values()):
        raise FormulaError(f"the count of an element may have up to {MAX_DIGITS} digits")
    return groups[0][1]


def _count(token: re.Match[str], group: str) -> Amount:
    if not (text := token[group]):
        return 1
    if re.match(r"0(?![.,][0-9]*[1-9])", text) or not amount(text):
        raise FormulaError("a count cannot start with 0. Oxygen is the letter O", token.start(group))
    return amount(text)


def _unexpected(body: str, position: int) -> NoReturn:
    character = body[position]
    if character == " ":
        remedy = "Put + between two species"
    elif not character.isascii() and character.isalpha():
        remedy = "Symbols of elements are in the Latin alphabet"
    elif character == "0":
        remedy = "Oxygen is the letter O"
    elif character.islower():
        remedy = "The symbol of an element starts with a capital letter, and a subscript is a number"
    else:
        remedy = "Write formulas like Ca(OH)2, SO4^2- or CuSO4*5H2O"
    raise FormulaError(f"{character!r} cannot stand there. {remedy}", position)
