"""Errors that a user can act on. `octa` prints them as one line."""

from collections.abc import Iterable
from difflib import get_close_matches


class OctaError(ValueError):
    """The message names the cause, the value, and what to do about it."""


def did_you_mean(given: str, known: Iterable[str]) -> str:
    """A hint to append to a message, or nothing where no known word is close."""
    close = get_close_matches(given, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def check_choice(name: str, given: str, known: Iterable[str]) -> None:
    """Refuse a setting that is not one of the known words."""
    known = list(known)
    if given not in known:
        raise OctaError(
            f"{name} is {given!r}, but must be one of {', '.join(known)}{did_you_mean(given, known)}"
        )
