"""The rows of an SQL query, from SQLite or PostgreSQL. Neither connection can write."""

import datetime as dt
import re
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from oddsmith.errors import DataError, OddsmithError
from oddsmith.files import expanded
from oddsmith.notes import quoted
from oddsmith.tables.columns import Column, PolarsColumn
from oddsmith.tables.frames import table_of
from oddsmith.tables.numerals import plain_numbers
from oddsmith.tables.pieces import Piece, at_hand
from oddsmith.tables.sizes import chunk_rows
from oddsmith.tables.table import Table
from oddsmith.tables.values import series_of

_URL = re.compile(r"(sqlite|postgres)(?:ql|3)?(?:\+\w+)?://(.*)", re.DOTALL | re.IGNORECASE)
_PASSWORD = re.compile(r"://[^:]*:(.*)@|password=([^&\s]*)", re.DOTALL)
_TOKEN = re.compile(
    r"""--[^\n\r]* | /\*.*?\*/ | \s+ | (?P<end>;) | (?P<code>
        [eE]'(?:\\.|''|[^'\\])*' | '[^']*' | "[^"]*" | (?P<tag>\$\w*\$).*?(?P=tag) | \w[\w$]* | .
    )""",
    re.DOTALL | re.VERBOSE,
)
_WRITING = re.compile(
    r"""(?!(set|declare)\b) (.*;\ )? (
        (insert|update|delete|merge|replace|truncate|create|alter|drop|grant|revoke|copy|attach
        |detach|vacuum|begin|commit|rollback)\b
        | with\b.*[()]\ (delete\ from|(insert|replace|merge)\ (into|or)|update\ [^;]*\ set)\b
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_SOURCE = "the result of the query"
_FETCHED_ROWS, _FETCHED_CELLS = 256, 1_000_000  # Each cell is a Python object.
_BEFORE_ALL_DATES = -10_000_000  # days
NO_ROWS = "The query returns no table. Pass one SELECT statement."


@dataclass(frozen=True, repr=False)
class Query:
    """The rows that `sql` selects. It is run once, as it is written.

    `url` is `sqlite:///relative.db`, `sqlite:////absolute.db`, or
    `postgresql://user:password@host:port/database`.
    """

    url: str
    sql: str

    def __post_init__(self) -> None:
        if not (isinstance(self.url, str) and _URL.fullmatch(self.url)):
            raise DataError(
                "A Query takes a URL first, as in 'sqlite:///file.db' or "
                "'postgresql://user@host/database'. For another database, read the rows with "
                "Polars, or save them as Parquet."
            )
        if not (isinstance(self.sql, str) and self.sql.strip()):
            raise DataError("A Query takes the text of a SELECT statement after its URL.")

    def __repr__(self) -> str:
        return f"Query({self.discreet(self.url)!r}, {self.sql!r})"

    def discreet(self, text: object) -> str:
        """Without the password, or any part of one that a driver mistook for something else."""
        secrets = [own for found in _PASSWORD.findall(self.url) for own in found if own]
        parts = [part for own in secrets for part in re.split(r"[@/:?]", own) if len(part) > 2]
        shown = str(text)
        for secret in [*secrets, *map(unquote, secrets), *parts]:
            shown = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", shown)
        return shown

    @property
    def _parts(self) -> tuple[str, str]:
        found: Any = _URL.fullmatch(self.url)
        return found[1].lower(), found[2]

    @property
    def file(self) -> Path | None:
        """That of an SQLite database."""
        system, rest = self._parts
        if system != "sqlite":
            return None
        return expanded(rest.removeprefix("/"))


def query_pieces(query: Query) -> Iterator[Piece]:
    file = query.file
    return _from_postgresql(query) if file is None else _from_sqlite(file, query)


def awaited[Result](call: Callable[[], Result], cancel: Callable[[], None]) -> Result:
    """A driver that waits for its database does not notice Ctrl-C, so another thread calls it."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(call)
        try:
            while not wait([future], timeout=0.1).done:  # Polars lets no signal end a plain wait.
                pass
            return future.result()
        except KeyboardInterrupt:
            while not future.done():  # One that comes before the query has started is lost.
                cancel()
                wait([future], timeout=0.1)
            raise


def _from_sqlite(path: Path, query: Query) -> Iterator[Piece]:
    if not path.is_file():
        raise DataError(
            f"There is no database {query.discreet(path)!r}. Write sqlite:///relative.db with "
            "three slashes, and sqlite:////absolute.db with four."
        )

    try:
        uri = f"{path.resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as connection:
            # Read-only covers this file alone: ATTACH and VACUUM INTO would still make others.
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            cursor = awaited(partial(connection.execute, query.sql), connection.interrupt)
            if cursor.description is None:
                raise DataError(NO_ROWS)
            while (
                table := awaited(partial(_fetched, cursor), connection.interrupt)
            ).n_rows >= _FETCHED_ROWS:
                yield at_hand(table)
            yield at_hand(table)
    except sqlite3.Error as error:
        raise DataError(f"The query fails on {path}: {str(error).rstrip('.')}.") from error


def _fetched(cursor: sqlite3.Cursor) -> Table:
    """A few rows at a time, so that the garbage collector never has many to look through."""
    columns: list[list[Any]] = [[] for _ in cursor.description]
    size = min(chunk_rows(len(columns)), 1 + _FETCHED_CELLS // len(columns))
    while len(columns[0]) < size and (rows := cursor.fetchmany(_FETCHED_ROWS)):
        for column, cells in zip(columns, zip(*rows, strict=True), strict=True):
            column += cells
    names = (column[0] for column in cursor.description)
    return table_of(zip(names, map(_of_cells, columns), strict=True), _SOURCE)


def _of_cells(cells: list[Any]) -> Column:
    try:
        return PolarsColumn(pl.Series(cells))
    except TypeError, OverflowError:  # SQLite lets a column mix types.
        return PolarsColumn(series_of(cells))


def _from_postgresql(query: Query) -> Iterator[Piece]:
    import pyarrow as pa

    try:
        from adbc_driver_postgresql import dbapi
    except ImportError as error:
        raise OddsmithError(
            "PostgreSQL needs its driver. Install Oddsmith with the extra `postgresql`."
        ) from error

    def table(batch: Any) -> Table:
        return table_of(columns_of(batch), _SOURCE)

    try:
        url = f"postgresql://{query._parts[1]}"
        with dbapi.connect(url) as connection, connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION READ ONLY")
            awaited(partial(cursor.execute, bare(query.sql)), cursor.adbc_cancel)
            reader = cursor.fetch_record_batch()
            if not reader.schema.names:
                raise DataError(NO_ROWS)
            blank = [pa.nulls(0, field.type) for field in reader.schema]
            yield partial(table, pa.RecordBatch.from_arrays(blank, schema=reader.schema))
            while (batch := awaited(partial(next, reader, None), cursor.adbc_cancel)) is not None:
                yield partial(table, batch)
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        reason = query.discreet(re.sub(r"^\w+: (\[libpq\] )?", "", str(error)).strip())
        # The driver's own error may quote the password, so it is not chained.
        raise DataError(f"The query fails on {query.discreet(query.url)}: {reason}") from None


def bare(sql: str) -> str:
    """The driver wraps the text in brackets, so it cannot end in a semicolon or a comment."""
    end = None
    for token in _TOKEN.finditer(sql):
        if token["code"]:
            end = None
        elif token["end"] and end is None:
            end = token.start()
    return sql[:end] + "\n"


def is_writing(sql: str) -> bool:
    """Whether it plainly changes the database. A T-SQL batch that starts with SET or DECLARE may
    fill tables of its own."""
    code = filter(None, (own["code"] or own["end"] for own in _TOKEN.finditer(sql)))
    words = ("_" if own[-1] in "'\"$" else own for own in code)
    return _WRITING.match(" ".join(words)) is not None


def columns_of(rows: Any) -> list[tuple[str, Column]]:
    """Those of an Arrow table or batch from a database's driver."""
    pairs = zip(rows.schema, rows.columns, strict=True)
    return [(own.name, PolarsColumn(_series(own.name, own, cells))) for own, cells in pairs]


def _series(name: str, field: Any, cells: Any) -> pl.Series:
    """The driver passes on, as they came, the types that Arrow has no match for."""
    import pyarrow as pa

    is_plain = not (pa.types.is_nested(cells.type) or hasattr(cells.type, "storage_type"))
    if isinstance(cells, pa.ChunkedArray) and not is_plain:
        cells = cells.combine_chunks() if cells.num_chunks else pa.nulls(0, cells.type)
    if pa.types.is_struct(cells.type):
        parts = [_series(name, own, cells.field(own.name)).to_arrow() for own in cells.type]
        return pl.Series(pa.StructArray.from_arrays(parts, cells.type.names, mask=cells.is_null()))
    if pa.types.is_list(cells.type):
        items = _series(name, cells.type.value_field, cells.values).to_arrow()
        return pl.Series(pa.ListArray.from_arrays(cells.offsets, items, mask=cells.is_null()))
    kind = (field.metadata or {}).get(b"POSTGRESQL:type")
    if str(cells.type) == "month_day_nano_interval":
        series = pl.Series(map(_duration, cells.to_pylist()), dtype=pl.Duration)
    else:
        series = pl.Series(getattr(cells, "storage", cells))
    if kind == b"numeric" and (numbers := plain_numbers(series, ".")) is not None:
        series = _exact(series, numbers)
    elif kind == b"money":  # It comes in hundredths.
        series /= 100
    elif kind == b"uuid":
        series = series.bin.encode("hex").str.replace(r"(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    column = PolarsColumn(series)
    # An infinite date overflows into one that is long before any that PostgreSQL can hold.
    if column.kind == "date" and (column.numbers() < _BEFORE_ALL_DATES).any():
        raise DataError(
            f"Column {quoted(name)} has an infinite date. Replace it in the query, as with "
            "NULLIF(..., 'infinity')."
        )
    return series


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As a float, a long whole number would lose the digits that tell one key from the next."""
    is_long = numbers.dtype.is_float() and (numbers.abs() >= 2**53).any()
    if is_long and text.str.contains(r"^-?\d{1,38}$").all():
        return text.cast(pl.Decimal(38, 0))
    return numbers


def _duration(interval: Any) -> dt.timedelta | None:
    """As in PostgreSQL's own EXTRACT(EPOCH), a year has 365.25 days and a month 30."""
    if interval is None:
        return None
    years = int(interval.months / 12)
    days = 365.25 * years + 30 * (interval.months - 12 * years) + interval.days
    return dt.timedelta(days, microseconds=interval.nanoseconds // 1000)
