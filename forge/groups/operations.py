"""The binary operations of Power et al. (2022), most of which are no groups. Nothing is passed to `eval`."""

import re

import numpy as np

from forge.errors import InputError
from forge.groups.families import named_group
from forge.groups.table import CayleyTable, check_order

MAX_LENGTH = 200
_PLAIN = str.maketrans({"²": "^2", "³": "^3", "⁻": "^-", "¹": "1", "−": "-", "·": "*", "{": "", "}": ""})
_POWER = re.compile(r"\*?([xy])(?:\^(-?[0-9]{1,6}))?")
_TERM = re.compile(r"([-+])([0-9]{0,9})((?:\*?[xy](?:\^[0-9]{1,6})?)*)")
_MIXED = "x/yifyisoddelsex-y"


def _unreadable(text: str) -> InputError:
    return InputError(
        f"{text[:60]!r} names no operation. Write one like 'x-y mod 97', 'x/y mod 97', 'x^2+xy+y^2 mod 97', "
        "'x/y if y is odd else x-y mod 97' or 'xyx^-1 in S5'."
    )


def _word(formula: str, group: CayleyTable) -> CayleyTable:
    """Every named group has its identity first, and every element's order divides the group's."""
    cells, elements = group.cells, np.arange(len(group.labels))
    result = np.zeros_like(cells)
    for letter, exponent in _POWER.findall(formula):
        power = np.zeros_like(elements)
        for _ in range(int(exponent or 1) % len(elements)):
            power = cells[power, elements]
        result = cells[result, power[:, None] if letter == "x" else power]
    return CayleyTable(group.labels, result)


def _polynomial(terms: list[tuple[str, str, str]], n: int) -> np.ndarray:
    total = np.zeros((n, n), dtype=np.int32)
    for sign, coefficient, powers in terms:
        exponents = _POWER.findall(powers)
        degrees = (sum(int(power or 1) for letter, power in exponents if letter == one) for one in "xy")
        x, y = (np.array([pow(value, degree, n) for value in range(n)], dtype=np.int32) for degree in degrees)
        total += (int(sign + (coefficient or "1")) % n * x % n)[:, None] * y
        total %= n
    return total


def _division_or_difference(n: int) -> np.ndarray:
    if any(n % y == 0 for y in range(2, n)):
        raise InputError(f"Not every odd y can be divided by mod {n}. Choose a prime.")
    x = np.arange(n, dtype=np.int32)[:, None]
    return np.hstack([x * pow(y, -1, n) if y % 2 else x - y for y in range(n)]) % n


def named_operation(text: str) -> CayleyTable:
    """A polynomial or a division "mod N", or a word in x and y "in GROUP"."""
    if not (match := re.fullmatch(r"(.+?)\(?(?:mod([0-9]{1,9})\)?|in(.+))", "".join(text.split()))):
        raise _unreadable(text)
    formula = match[1].lower().translate(_PLAIN).replace("**", "^")
    if len(formula) > MAX_LENGTH:
        raise InputError(f"An operation's formula may have up to {MAX_LENGTH} characters. Give it fewer terms.")
    if match[3]:
        if not formula or _POWER.sub("", formula):
            raise _unreadable(text)
        return _word(formula, named_group(text.partition("in")[2]))
    n = int(match[2])
    if formula == "x/y":
        return _word("xy^-1", named_group(f"U{n}"))
    check_order(n, text)
    if formula == _MIXED:
        cells = _division_or_difference(n)
    else:
        signed = formula if formula.startswith(("+", "-")) else f"+{formula}"
        terms = _TERM.findall(signed)
        if _TERM.sub("", signed) or not all(number or powers for _, number, powers in terms):
            raise _unreadable(text)
        cells = _polynomial(terms, n)
    return CayleyTable(list(map(str, range(n))), cells.astype(np.int16))
