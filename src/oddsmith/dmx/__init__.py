"""DMX, the language of Analysis Services' mining models, as a DB-API 2.0 module."""

import datetime as dt
from decimal import Decimal

from oddsmith.dmx.connection import Connection, Cursor, connect
from oddsmith.dmx.errors import (
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ParseError,
    ProgrammingError,
)
from oddsmith.dmx.parsing import parse
from oddsmith.errors import OddsmithWarning as Warning

__all__ = [
    "Connection",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "ParseError",
    "ProgrammingError",
    "Warning",
    "connect",
    "parse",
]

apilevel, threadsafety, paramstyle = "2.0", 2, "named"

Date, Time, Timestamp, Binary = dt.date, dt.time, dt.datetime, bytes
DateFromTicks, TimestampFromTicks = dt.date.fromtimestamp, dt.datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> dt.time:  # noqa: N802
    return TimestampFromTicks(ticks).time()


class _Types(frozenset[type]):
    """Equal to each of the types that a cursor's description can give for it."""

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, type) and other in self)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = frozenset.__hash__


STRING, BINARY, ROWID = _Types([str]), _Types([bytes]), _Types()
NUMBER, DATETIME = _Types([int, float, bool, Decimal]), _Types([Date, Time, Timestamp])
