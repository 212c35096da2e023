"""Sorting items into bins."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key")


def binned(key: Callable[[Item], Key], items: Iterable[Item]) -> dict[Key, list[Item]]:
    """The items under their keys, both in the order in which they first come."""
    bins: dict[Key, list[Item]] = {}
    for item in items:
        bins.setdefault(key(item), []).append(item)
    return bins
