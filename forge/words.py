"""Counts and lists, as messages and reports give them."""

from collections.abc import Iterable
from itertools import islice


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_few(items: Iterable[object], most: int) -> str:
    """Up to `most` of the items, and an ellipsis if there are more."""
    shown = list(map(str, islice(items, most + 1)))
    return ", ".join(shown[:most] + ["…"] * (len(shown) > most))
