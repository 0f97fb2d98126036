"""The SQLite file that holds a catalog or a backup. Names are data in it, never paths or SQL."""

import sqlite3
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oddsmith.dmx.errors import OperationalError

VERSION = 1
#: SQLite's application_id for each kind of file: "OdsC" and "OdsB".
KINDS = {"catalog": 0x4F647343, "backup": 0x4F647342}
LONGEST_WAIT = 3600.0  # seconds
_PIECE = 1 << 26  # bytes; SQLite holds at most 1e9 in a cell
_TABLES = (
    "CREATE TABLE structures (name TEXT PRIMARY KEY, record BLOB NOT NULL)",
    "CREATE TABLE parts (name TEXT, piece INTEGER, content BLOB, PRIMARY KEY (name, piece))",
)


class Store:
    """With no path it is in memory. Only a catalog's file is made, or written to."""

    def __init__(self, path: Path | None, kind: str) -> None:
        self.path, self.kind, self._seen = path, kind, None
        can_write = path is None or kind == "catalog"
        address = "file::memory:" if path is None else path.resolve().as_uri()
        with self._naming():
            self._file = sqlite3.connect(
                address + "?mode=ro" * (not can_write),
                timeout=0.2,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
        weakref.finalize(self, self._file.close)  # Nothing is lost if a user never closes it.
        try:
            self._prepare(can_write)
        except BaseException:
            self.close()
            raise

    def _prepare(self, can_write: bool) -> None:
        self._run("PRAGMA trusted_schema = OFF")
        self._run("PRAGMA secure_delete = ON")  # So that deleted cases are gone.
        if can_write and self._is_empty():
            self._run("PRAGMA auto_vacuum = FULL")
            with self.transaction(writes=True):
                if self._is_empty():  # Another process may have been quicker.
                    marks = f"PRAGMA application_id = {KINDS[self.kind]}"
                    for statement in (*_TABLES, marks, f"PRAGMA user_version = {VERSION}"):
                        self._run(statement)
        if self._run("PRAGMA application_id") != [(KINDS[self.kind],)]:
            raise OperationalError(f"{self.path} is not an Oddsmith {self.kind}. Check the path.")
        if (version := self._run("PRAGMA user_version")[0][0]) > VERSION:
            raise OperationalError(
                f"{self.path} has format version {version}, and this release reads up to version "
                f"{VERSION}. Upgrade Oddsmith to open it."
            )

    def _is_empty(self) -> bool:
        return not self._run("SELECT 1 FROM sqlite_master LIMIT 1")

    @contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise OperationalError(f"Cannot use the {self.kind} {self.path}: {error}.") from error

    def _run(self, sql: str, *values: Any) -> list[Any]:
        """It waits in short spells for another process, so that Ctrl-C is noticed."""
        deadline = time.monotonic() + LONGEST_WAIT
        with self._naming():
            while True:
                try:
                    return self._file.execute(sql, values).fetchall()
                except sqlite3.OperationalError as error:
                    is_busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                    if not is_busy or time.monotonic() > deadline:
                        raise

    @contextmanager
    def transaction(self, writes: bool) -> Iterator[None]:
        """Writers take turns from the start, so each sees all that the others did."""
        self._run("BEGIN IMMEDIATE" if writes else "BEGIN")
        try:
            yield
            self._run("COMMIT")
        finally:
            if self._file.in_transaction:
                self._file.rollback()

    def has_changed(self) -> bool:
        """Whether another connection has written since the last call."""
        before, self._seen = self._seen, self._run("PRAGMA data_version")  # type: ignore[assignment]
        return before != self._seen

    def forget(self) -> None:
        self._seen = None

    def records(self) -> list[bytes]:
        return [own for (own,) in self._run("SELECT record FROM structures ORDER BY rowid")]

    def put_record(self, name: str, record: bytes | None) -> None:
        if record is None:
            self._run("DELETE FROM structures WHERE name = ?", name)
        else:
            self._run(
                "INSERT INTO structures VALUES (?, ?) "
                "ON CONFLICT (name) DO UPDATE SET record = excluded.record",
                name,
                record,
            )

    def part(self, name: str) -> bytes:
        pieces = self._run("SELECT content FROM parts WHERE name = ? ORDER BY piece", name)
        return b"".join(piece for (piece,) in pieces)

    def put_part(self, name: str, content: bytes) -> None:
        for start in range(0, len(content), _PIECE):
            piece = memoryview(content)[start : start + _PIECE]
            self._run("INSERT INTO parts VALUES (?, ?, ?)", name, start // _PIECE, piece)

    def remove_parts(self, names: Iterable[str]) -> None:
        for name in names:
            self._run("DELETE FROM parts WHERE name = ?", name)

    def as_bytes(self) -> bytes:
        with self._naming():
            return self._file.serialize()

    def close(self) -> None:
        self._file.close()
