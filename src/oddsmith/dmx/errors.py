"""The errors of DB-API 2.0, and how they point into a statement."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from oddsmith import errors
from oddsmith.notes import names, quoted
from oddsmith.tables.table import loose

_SECRETS = re.compile("openrowset|password", re.IGNORECASE)
#: A `Path` keeps one of a URL's two slashes. One letter before the colon is a drive.
_ADDRESS = re.compile(
    r"^[a-z][\w+]+:/|(^|;)\s*(provider|data ?source|server|dsn|password|pwd)\s*=", re.IGNORECASE
)
_CONTEXT = 60  # characters on either side


class Error(errors.OddsmithError):
    """`line` and `column` count from 1, and are None where no place is at fault."""

    line: int | None = None
    column: int | None = None

    def __init__(self, message: str, at: int | None = None) -> None:
        super().__init__(message)
        #: As an offset into the text that was run.
        self.at = at

    def locate(self, text: str, otherwise: int) -> None:
        """Put the place into the message."""
        at = otherwise if self.at is None else self.at
        *above, before = re.split(r"\r\n?|\n", text[:at])
        self.line, self.column = len(above) + 1, len(before) + 1
        message = f"Line {self.line}, column {self.column}: {self}"
        if not may_hold_secrets(text):
            before = before[-_CONTEXT:]
            line = before + re.split(r"[\r\n]", text[at : at + _CONTEXT])[0]
            shown = "".join(own if own.isprintable() else " " for own in line)
            message += f"\n  {shown.rstrip()}\n  {' ' * len(before)}^"
        self.args = (message,)


class InterfaceError(Error):
    """A connection or a cursor is closed, or has no rows to give."""


class DatabaseError(Error):
    pass


class DataError(DatabaseError, errors.DataError):
    """The rows or the values cannot be used."""


class OperationalError(DatabaseError):
    """The catalog or a data source cannot be read or written."""


class ProgrammingError(DatabaseError):
    """The statement is wrong, or does not suit the catalog as it is."""


class ParseError(ProgrammingError):
    """The text is not DMX. `expected` lists what could have come at that place."""

    expected: tuple[str, ...] = ()


class NotSupportedError(DatabaseError):
    """Analysis Services has this, and Oddsmith does not."""


class IntegrityError(DatabaseError):
    """DB-API 2.0 requires this name. Nothing raises it."""


class InternalError(DatabaseError):
    """DB-API 2.0 requires this name. Nothing raises it."""


def may_hold_secrets(text: str) -> bool:
    """Such text is never quoted, since one lost quote would turn a secret into plain words."""
    return _SECRETS.search(text) is not None


def is_address(path: object) -> bool:
    """Whether a URL or a connection string was given for a path. It must not be quoted."""
    return _ADDRESS.search(str(path)) is not None


def unknown(
    what: str, name: str, known: Iterable[str], at: int | None, if_none: str = ""
) -> ProgrammingError:
    """`if_none` is the advice where nothing is known."""
    spellings = {loose(own): own for own in known}
    if nearest := get_close_matches(loose(name), spellings, 1):
        hint = f"Did you mean {quoted(spellings[nearest[0]])}?"
    else:
        hint = f"Choose among {names(spellings.values(), 25)}." if spellings else if_none
    return ProgrammingError(f"There is no {what} {quoted(name)}. {hint}".strip(), at)
