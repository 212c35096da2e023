"""The errors that a user can cause, and mend."""

from collections.abc import Iterable
from difflib import get_close_matches

from forge.words import first_few


class InputError(ValueError):
    """Bad input. The message names the place, the cause and the remedy; the command exits with 2."""


class DamagedFileError(InputError):
    """A stored file that is truncated or fails its checksum."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "no such name": the nearest match, or else the choices."""
    by_folded = {choice.casefold(): choice for choice in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from: {first_few((choice[:40] for choice in by_folded.values()), 30)}."
