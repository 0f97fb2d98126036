"""The structures that a connection sees, and their large parts: cases, weights and states."""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import msgspec
import polars as pl

from oddsmith.dmx.definitions import Model, Structure
from oddsmith.dmx.errors import OperationalError, ProgrammingError, unknown
from oddsmith.dmx.rowsets import as_frame, hidden, of_frame, rowset, value_of
from oddsmith.dmx.store import Store
from oddsmith.dmx.syntax import Name
from oddsmith.dmx.trained import Trained
from oddsmith.encoding.inputs import Input
from oddsmith.errors import ModelFileError
from oddsmith.notes import quoted
from oddsmith.tables.table import Table, loose

IS_TEST = hidden(hidden("is test"))


def _cases_as_bytes(cases: Table) -> bytes:
    """The mark of a test case is named by a space, as no column can be."""
    stream, frame = io.BytesIO(), as_frame(cases)
    frame.with_columns(cases.columns[IS_TEST].series().alias(" ")).write_parquet(stream)
    return stream.getvalue()


def _cases_of(content: bytes) -> Table:
    table = of_frame(pl.read_parquet(content))
    values = ((IS_TEST if name == " " else name, value_of(table, name)) for name in table.columns)
    return rowset(values, table.n_rows)


#: How each kind of part is written and read.
_CODECS: dict[str, tuple[Callable[[Any], bytes], Callable[[bytes], Any]]] = {
    "cases": (_cases_as_bytes, _cases_of),
    "trained": (Trained.as_bytes, Trained.of_bytes),
    "states": (msgspec.json.encode, msgspec.json.Decoder(dict[str, Input]).decode),
}


def _sealed(content: bytes) -> bytes:
    """SQLite does not notice damage within a cell."""
    return hashlib.sha256(content).digest() + content


class Catalog:
    """Its records are immutable, so undoing a statement is going back to the old ones."""

    def __init__(self, store: Store | None) -> None:
        self.store = store
        self.name = store.path.stem if store and store.path else "Oddsmith"
        #: By name without case. Those of the session hide those that are stored.
        self._stored: dict[str, Structure] = {}
        self._session: dict[str, Structure] = {}
        self._parts: dict[str, Any] = {}

    @contextmanager
    def transaction(self, writes: bool) -> Iterator[None]:
        store, before = self.store, (self._stored, self._session)
        try:
            with store.transaction(writes) if store else nullcontext():
                if store and store.has_changed():
                    found = [self._read(own, _decode_structure) for own in store.records()]
                    self._stored = {loose(own.name): own for own in found}
                stored = self._stored
                yield
                if store and self._stored is not stored:
                    self._write(store, stored)
        except BaseException:
            self._stored, self._session = before
            if store:
                store.forget()
            raise
        finally:
            if writes or self._stored is not before[0]:
                used = _parts_of([*self._stored.values(), *self._session.values()])
                self._parts = {name: own for name, own in self._parts.items() if name in used}

    def _write(self, store: Store, before: dict[str, Structure]) -> None:
        old, new = _parts_of(before.values()), _parts_of(self._stored.values())
        store.remove_parts(old - new)
        for name in sorted(new - old):
            store.put_part(name, _sealed(_CODECS[name.partition(":")[0]][0](self._parts[name])))
        for name in before | self._stored:
            if (own := self._stored.get(name)) is not before.get(name):
                store.put_record(name, _sealed(msgspec.json.encode(own)) if own else None)

    def _read(self, sealed: bytes, decode: Callable[[bytes], Any]) -> Any:
        assert self.store is not None
        try:
            if _sealed(content := sealed[32:]) != sealed:
                raise ValueError("a checksum is wrong")
            return decode(content)
        except (ValueError, TypeError, ModelFileError, pl.exceptions.PolarsError) as error:
            raise OperationalError(
                f"The {self.store.kind} {self.store.path} is damaged: {error}. Restore it."
            ) from error

    def part(self, name: str) -> Any:
        if name not in self._parts:
            assert self.store is not None
            decode = _CODECS[name.partition(":")[0]][1]
            self._parts[name] = self._read(self.store.part(name), decode)
        return self._parts[name]

    def keep(self, kind: str, part: Any) -> str:
        """Returns the name by which a record refers to it."""
        name = f"{kind}:{os.urandom(16).hex()}"
        self._parts[name] = part
        return name

    @property
    def structures(self) -> list[Structure]:
        return list((self._stored | self._session).values())

    @property
    def models(self) -> list[tuple[Structure, Model]]:
        return [(own, model) for own in self.structures for model in own.models]

    def put(self, structure: Structure) -> None:
        if structure.is_session:
            self._session = self._session | {loose(structure.name): structure}
        else:
            self._stored = self._stored | {loose(structure.name): structure}

    def remove(self, structure: Structure) -> None:
        self._session, self._stored = (
            {name: own for name, own in group.items() if own is not structure}
            for group in (self._session, self._stored)
        )

    def add(self, structure: Structure, at: int | None) -> None:
        """It replaces only what is left of a dropped model that made its own structure. If that is
        stored, one of the session only hides it."""
        for model in structure.models:
            self.refuse_taken("MODEL", model.name, at)
        left = self._named("STRUCTURE", structure.name)
        if not (left and structure.is_implicit and left[0].is_implicit and not left[0].models):
            self.refuse_taken("STRUCTURE", structure.name, at)
        elif left[0].is_session or not structure.is_session:
            self.remove(left[0])
            self.add(structure, at)  # It may have hidden a stored one.
            return
        self.put(structure)

    def refuse_taken(self, kind: str, name: str, at: int | None) -> None:
        if self._named(kind, name):
            raise ProgrammingError(
                f"There is already a mining {kind.lower()} {quoted(name)}. Choose another name, or "
                f"DROP MINING {kind} first.",
                at,
            )

    def _named(self, kind: str, name: str) -> tuple[Structure, Model | None] | None:
        wanted = loose(name)
        if kind == "STRUCTURE":
            structure = self._session.get(wanted) or self._stored.get(wanted)
            return (structure, None) if structure else None
        found = [pair for pair in self.models if loose(pair[1].name) == wanted]
        return max(found, key=lambda pair: pair[0].is_session, default=None)

    def find(self, kind: str | None, name: Name) -> tuple[Structure, Model | None]:
        """A model with its structure, or a structure with None."""
        kinds = [kind] if kind else ["MODEL", "STRUCTURE"]
        found = [own for each in kinds if (own := self._named(each, str(name)))]
        if found[1:]:
            raise ProgrammingError(
                f"{quoted(name)} names a model and a structure. Put MINING MODEL or MINING "
                "STRUCTURE before it.",
                name.at,
            )
        if not found:
            known = [model.name for _, model in self.models if "MODEL" in kinds]
            known += [own.name for own in self.structures if "STRUCTURE" in kinds]
            what = f"mining {' or '.join(kinds).lower()}"
            advice = "Create it first, or open the catalog that has it."
            raise unknown(what, str(name), known, name.at, advice)
        return found[0]

    def structure(self, name: Name) -> Structure:
        return self.find("STRUCTURE", name)[0]

    def model(self, name: Name) -> tuple[Structure, Model]:
        structure, model = self.find("MODEL", name)
        assert model is not None
        return structure, model

    def trained(self, model: Model, at: int | None = None) -> Trained:
        if model.trained is None:
            raise ProgrammingError(
                f"The model {quoted(model.name)} is not trained. Run INSERT INTO first.", at
            )
        return self.part(model.trained)

    def states(self, model: Model) -> dict[str, Input]:
        """Of its columns: those that were given or kept, and those of its training."""
        kept = self.part(model.states) if model.states else {}
        columns = self.trained(model).network.mined.columns if model.trained else ()
        return kept | {own.name: own for own in columns}

    def cases(self, structure: Structure, at: int | None = None) -> Table:
        if structure.cases is None:
            raise ProgrammingError(
                f"The structure {quoted(structure.name)} has no cached cases: it is not trained, "
                "they were deleted, or its model came from Python.",
                at,
            )
        return self.part(structure.cases)

    def copy_from(self, other: Catalog, structure: Structure) -> None:
        """The parts that one of its structures needs."""
        self._parts |= {name: other.part(name) for name in structure.parts()}


_decode_structure = msgspec.json.Decoder(Structure).decode


def _parts_of(structures: Iterable[Structure]) -> set[str]:
    return {name for own in structures for name in own.parts()}
