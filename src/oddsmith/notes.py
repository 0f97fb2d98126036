"""Decisions made for the user, and the wording that notes and errors share."""

from collections.abc import Iterable

from msgspec import Struct


class Note(Struct, frozen=True):
    """One decision: `kind` and `columns` are for programs, and `str(note)` for people."""

    kind: str
    columns: tuple[str, ...]
    message: str

    def __str__(self) -> str:
        return self.message


def quoted(value: object) -> str:
    """A name or a cell, short enough for a sentence and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 80 else text[:77] + "...")


def listing(items: Iterable[str], most: int = 10, last: str = "and") -> str:
    """'a', 'a and b', 'a, b and c', or 'a, b and 7 more'."""
    words = list(items)
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def names(values: Iterable[object], most: int = 10) -> str:
    return listing(map(quoted, values), most)


def counted(count: float, noun: str, plural: str = "") -> str:
    number = f"{count:,.0f}" if count == round(count) else f"{count:,.6g}"
    return f"{number} {noun if count == 1 else plural or noun + 's'}"
