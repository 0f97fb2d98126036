"""The rows of a query from DuckDB, or through a connection that the user opened."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import polars as pl

from oddsmith.dmx.errors import OperationalError, ProgrammingError
from oddsmith.dmx.rowsets import of_frame, rowset, with_nested
from oddsmith.tables.frames import is_instance
from oddsmith.tables.queries import NO_ROWS, awaited, bare, columns_of, is_writing
from oddsmith.tables.table import Table

#: DuckDB then opens no other file, loads no code and sees no Python variable.
SEALED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_access": False,
    "lock_configuration": True,
}
#: With more threads, the order of rows and the last bits of sums vary, and so would training.
REPEATABLE = {"threads": 1}


def fetched(database: Any, sql: str) -> Table:
    """From a DuckDB connection."""

    def table() -> Table:
        if (rows := database.sql(sql)) is None:
            raise ProgrammingError(NO_ROWS)
        has_intervals = any("INTERVAL" in str(own) for own in rows.types)  # Polars lacks them.
        return _of_arrow(rows.to_arrow_table()) if has_intervals else of_frame(rows.pl())

    return awaited(table, database.interrupt)


def through(connection: Any, sql: str) -> Table:
    if is_writing(sql):
        raise ProgrammingError(
            "The query would change the database, so it was not run. Pass one SELECT statement."
        )
    if is_instance(connection, "duckdb", "DuckDBPyConnection"):
        return fetched(connection, sql)  # Its cursor is another session, with no temporary tables.
    status = None
    if hasattr(connection, "adbc_connection"):
        with suppress(connection.Error):  # Only PostgreSQL's driver has this option.
            status = connection.adbc_connection.get_option("adbc.postgresql.transaction_status")
    if status:
        with _tidied(connection, status == "idle"), connection.cursor() as cursor:
            awaited(lambda: cursor.execute(bare(sql)), cursor.adbc_cancel)
            return _of_arrow(awaited(cursor.fetch_arrow_table, cursor.adbc_cancel))
    if type(connection).__module__.startswith("psycopg"):
        with _tidied(connection, connection.info.transaction_status == 0):
            return _read(connection, sql)
    return _read(connection, sql)


def _read(connection: Any, sql: str) -> Table:
    try:
        return of_frame(pl.read_database(sql, connection, infer_schema_length=None))
    except TypeError as error:
        if "'NoneType' object is not iterable" in str(error):  # It is the cursor's description.
            raise ProgrammingError(NO_ROWS) from None
        raise


@contextmanager
def _tidied(connection: Any, is_idle: bool) -> Iterator[None]:
    """PostgreSQL refuses all that follows a failure in a transaction. One that the query starts
    is ended. One that was open may hold the user's work, and ADBC cannot go back to a savepoint."""
    try:
        yield
    except Exception as error:
        if is_idle or isinstance(error, ProgrammingError):
            raise
        raise OperationalError(
            f"The query fails: {str(error).strip()}\nThe connection was in a transaction, which "
            "PostgreSQL aborts at an error. Call its rollback() before using it again."
        ) from None
    finally:
        if is_idle:
            with suppress(connection.Error):  # In autocommit mode there is none to end.
                connection.rollback()


def _of_arrow(rows: Any) -> Table:
    if not rows.num_columns:
        raise ProgrammingError(NO_ROWS)
    return with_nested(rowset(columns_of(rows), rows.num_rows))
