"""The named data sources of OPENQUERY. What they are bound to is never stored or shown."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oddsmith.dmx.databases import REPEATABLE, SEALED, fetched, through
from oddsmith.dmx.errors import Error, OperationalError, ProgrammingError, unknown
from oddsmith.dmx.rowsets import with_nested
from oddsmith.dmx.syntax import Name
from oddsmith.errors import OddsmithError
from oddsmith.files import expanded
from oddsmith.notes import quoted
from oddsmith.tables.queries import Query
from oddsmith.tables.sources import read
from oddsmith.tables.table import Table, loose

_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xls", ".csv.gz", ".tsv.gz")


class Sources:
    def __init__(self, given: Mapping[str, Any] | None, allows_openrowset: bool) -> None:
        if not isinstance(given, Mapping | None):
            raise ProgrammingError("`sources` maps names to folders, databases or frames.")
        self._given = {loose(str(name)): (str(name), own) for name, own in (given or {}).items()}
        self.allows_openrowset = allows_openrowset
        self.files_read: set[Path] = set()

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._given.values()]

    def openquery(self, name: Name, sql: str) -> Table:
        if loose(name.last) not in self._given:
            error = unknown("data source", name.last, self.names, name.at)
            error.args = (f"{error} Name it in connect(sources=...), or with --source.",)
            raise error
        own, source = self._given[loose(name.last)]
        return _rows(f"the data source {quoted(own)}", own, source, sql, self.files_read)

    def openrowset(self, connection: str, sql: str) -> Table:
        if not self.allows_openrowset:
            raise ProgrammingError(
                "OPENROWSET is disabled, since it lets a script open any file or server. Use "
                "OPENQUERY, or allow it with connect(allow_openrowset=True) or --allow-openrowset."
            )
        return _rows("the source of OPENROWSET", "", connection, sql, self.files_read)


def _rows(label: str, name: str, source: Any, sql: str, used: set[Path]) -> Table:
    def among(known: Mapping[str, list[Any]]) -> Table:
        from oddsmith.dmx.transact_sql import Tables, queried

        return queried(sql, Tables(known, label, used))

    if isinstance(source, Mapping):
        return among({str(own): [rows] for own, rows in source.items()})
    if hasattr(source, "cursor") or hasattr(source, "dialect"):  # DB-API, or SQLAlchemy.
        with _failing(label, Exception):
            return through(source, sql)
    if not isinstance(source, str | os.PathLike):
        return among({name: [source]})
    if "://" in str(source):
        return _from_database(label, str(source), sql)
    path = expanded(source)
    if not os.path.exists(path):  # noqa: PTH110
        raise OperationalError(f"There is no folder or file where {label} points, nor is it a URL.")
    with _failing(label, OSError):
        if path.is_dir():
            return among(_tables_in(path))
        with path.open("rb") as stream:
            start = stream.read(16)
    if start == b"SQLite format 3\0":
        return _from_database(label, f"sqlite:///{path}", sql)
    if start[8:12] == b"DUCK":
        return _from_duckdb(label, path, sql)
    return among({own: [path] for own in (name, _stem(path) or path.stem)})


@contextmanager
def _failing(label: str, *kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except kinds as error:
        raise OperationalError(f"The query fails on {label}: {error}") from None


def _stem(path: Path) -> str | None:
    own = path.name
    return next((own[: -len(end)] for end in _SUFFIXES if own.lower().endswith(end)), None)


def _tables_in(folder: Path) -> dict[str, list[Any]]:
    """The files that each name can mean. A link that leads out of the folder is not one."""
    tables: dict[str, list[Any]] = {}
    for path in sorted(folder.iterdir()):
        stem = _stem(path)
        if stem and path.is_file() and path.resolve().is_relative_to(folder.resolve()):
            for name in (stem, path.name):
                tables.setdefault(name, []).append(path)
    return tables


def _from_database(label: str, url: str, sql: str) -> Table:
    query = None
    try:
        return with_nested(read(query := Query(url, sql)))
    except OddsmithError as error:
        message = str(error).replace(query.discreet(url), label) if query else str(error)
    raise OperationalError(message)


def _from_duckdb(label: str, path: Path, sql: str) -> Table:
    import duckdb

    with _failing(label, duckdb.Error):
        try:
            database = duckdb.connect(path, True, REPEATABLE | SEALED)
        except duckdb.ConnectionException:
            raise OperationalError(
                f"This process already has the DuckDB file of {label} open. Close that "
                "connection, or pass it as the source in place of the path."
            ) from None
        with database:
            return fetched(database, sql)
