"""The connection and the cursor of DB-API 2.0."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Self

import polars as pl
from msgspec.structs import replace

from oddsmith.dmx.building import LONGEST_NAME
from oddsmith.dmx.catalog import Catalog
from oddsmith.dmx.errors import Error, InterfaceError, ProgrammingError, is_address
from oddsmith.dmx.execution import executed
from oddsmith.dmx.parsing import parse
from oddsmith.dmx.sources import Sources
from oddsmith.dmx.store import Store
from oddsmith.dmx.syntax import Name
from oddsmith.dmx.trained import Trained, structure_for
from oddsmith.files import expanded
from oddsmith.forks import require_polars
from oddsmith.mining.model import MiningModel
from oddsmith.model.model import Model
from oddsmith.tables.table import loose

_FILE_IN_A_FOLDER = "catalog.db"


def connect(
    catalog: str | os.PathLike[str] | None = None,
    sources: Mapping[str, Any] | None = None,
    *,
    allow_openrowset: bool = False,
) -> Connection:
    """Open a catalog of mining structures and models.

    Parameters
    ----------
    catalog
        A file, which is made if need be; or a folder, for the catalog.db in it. By default the
        catalog is in memory, and ends with the connection.
    sources
        What each name in OPENQUERY stands for: a folder of CSV or Parquet files, a dict of frames,
        an SQLite or DuckDB file, a database URL, or an open connection. None of it is stored.
    allow_openrowset
        Whether a statement may name a file or a server of its own choosing.
    """
    named = Sources(sources, allow_openrowset)
    if catalog is None or catalog == ":memory:":
        return Connection(Catalog(None), named)
    if not isinstance(catalog, str | os.PathLike) or is_address(catalog):
        raise ProgrammingError(
            "The catalog is a path on this computer: there is no server to connect to. Name the "
            "data in connect(sources=...), or with --source."
        )
    path = expanded(catalog)
    is_folder = path.is_dir() or os.fspath(catalog).endswith(("/", os.sep))
    store = Store(path / _FILE_IN_A_FOLDER if is_folder else path, "catalog")
    return Connection(Catalog(store), named)


class Connection:
    """Each statement is committed as it ends. Threads may share a connection, and take turns."""

    def __init__(self, catalog: Catalog, sources: Sources) -> None:
        self._catalog: Catalog | None = catalog
        self._sources, self._turn = sources, threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _open(self) -> Iterator[Catalog]:
        with self._turn:
            if self._catalog is None:
                raise InterfaceError("The connection is closed.")
            yield self._catalog

    @property
    def files_read(self) -> list[Path]:
        """Those of its sources' folders that statements have read."""
        return sorted(self._sources.files_read)

    def query(self, text: str, /, **parameters: Any) -> pl.DataFrame:
        """Run a statement or a script, and return its last rowset, or an empty frame. Each keyword
        is the value of an @parameter."""
        last = pl.DataFrame()
        for last in self.results(text, parameters):  # noqa: B007
            pass
        return last

    def results(
        self, text: str, parameters: Mapping[str, Any] | None = None
    ) -> Iterator[pl.DataFrame]:
        """Each rowset of a script, as its statement is reached. A syntax error anywhere stops it
        before it starts."""
        require_polars()
        is_empty = isinstance(parameters, tuple | list) and not parameters
        if not (is_empty or isinstance(parameters, Mapping | None)):
            raise ProgrammingError("Parameters have names: pass a dict, and write @name.")
        given = {loose(str(name).lstrip("@")): own for name, own in dict(parameters or {}).items()}
        for statement in parse(text):
            try:
                with self._open() as catalog:
                    frame = executed(statement, catalog, self._sources, given)
            except Error as error:
                error.locate(text, statement.at)
                raise
            if frame is not None:
                yield frame

    def add_model(self, name: str, model: Model | MiningModel, *, session: bool = False) -> None:
        """Put a model from `mine` or `fit` into the catalog; with `session`, only until the
        connection ends."""
        if not isinstance(model, Model | MiningModel):
            raise ProgrammingError(
                "add_model takes a name, and a model from `mine`, `fit` or `load`."
            )
        if not (
            isinstance(name, str) and 0 < len(name.strip()) <= LONGEST_NAME and name.isprintable()
        ):
            raise ProgrammingError(f"A name has from 1 to {LONGEST_NAME} printable characters.")
        trained = Trained(model)
        with self._open() as catalog, catalog.transaction(writes=not session):
            structure = structure_for(name.strip(), trained, catalog.keep("trained", trained))
            catalog.add(replace(structure, is_session=session), None)

    def get_model(self, name: str) -> Model | MiningModel:
        """A trained model, as `mine` would return it; or as it was added."""
        with self._open() as catalog, catalog.transaction(writes=False):
            model = catalog.model(Name((str(name),)))[1]
            return catalog.trained(model).called(model.name)

    def cursor(self) -> Cursor:
        with self._open():
            return Cursor(self)

    def commit(self) -> None:
        """There is nothing left to commit."""
        self.cursor()

    def rollback(self) -> None:
        """There is nothing to undo: a statement that failed has undone itself."""
        self.cursor()

    def close(self) -> None:
        with self._turn:
            if self._catalog is not None and self._catalog.store is not None:
                self._catalog.store.close()
            self._catalog = None


class Cursor:
    """A nested table comes as a list of dicts."""

    arraysize = 1

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._rowsets: list[pl.DataFrame] = []
        self._rows: Iterator[tuple[Any, ...]] = iter(())
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        self._refuse_closed()
        if not self._rowsets:
            raise InterfaceError("There are no rows to fetch: no statement has returned a rowset.")
        return self._rows

    def _refuse_closed(self) -> None:
        if self._is_closed:
            raise InterfaceError("The cursor is closed.")

    @property
    def description(self) -> list[tuple[Any, ...]] | None:
        """Each column's name and Python type."""
        if not self._rowsets:
            return None
        schema = self._rowsets[0].schema.to_python()
        return [(name, own, None, None, None, None, True) for name, own in schema.items()]

    @property
    def rowcount(self) -> int:
        return self._rowsets[0].height if self._rowsets else -1

    def execute(self, operation: str, parameters: Mapping[str, Any] | None = None) -> Self:
        """Of a script's rowsets, the first is current, and `nextset` moves on."""
        return self.executemany(operation, [parameters])

    def executemany(self, operation: str, seq_of_parameters: Iterable[Any]) -> Self:
        self._refuse_closed()
        self._start([])
        results = (self.connection.results(operation, own) for own in seq_of_parameters)
        self._start([frame for own in results for frame in own])
        return self

    def _start(self, rowsets: list[pl.DataFrame]) -> None:
        self._rowsets, self._rows = rowsets, rowsets[0].iter_rows() if rowsets else iter(())

    def nextset(self) -> bool | None:
        self._start(self._rowsets[1:])
        return True if self._rowsets else None

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(iter(self), None)

    def fetchmany(self, size: int | None = None) -> list[tuple[Any, ...]]:
        return list(islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(self)

    def setinputsizes(self, sizes: Any) -> None:
        """DB-API 2.0 lets this do nothing."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """DB-API 2.0 lets this do nothing."""

    def close(self) -> None:
        self._start([])
        self._is_closed = True
