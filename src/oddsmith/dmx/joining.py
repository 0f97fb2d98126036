"""Pairing a model's columns with a source's, for a prediction join."""

import re
from difflib import SequenceMatcher
from typing import Any

import polars as pl
from msgspec.structs import replace

from oddsmith.dmx.conversions import WRITTEN, as_truth, declared
from oddsmith.dmx.definitions import Column, Model, key_of, named, required
from oddsmith.dmx.errors import ProgrammingError, unknown
from oddsmith.dmx.rowsets import visible
from oddsmith.dmx.syntax import Join, Name
from oddsmith.errors import warn
from oddsmith.notes import names, quoted
from oddsmith.tables.columns import PolarsColumn
from oddsmith.tables.nesting import NestedColumn
from oddsmith.tables.table import Table, loose

#: For each paired column of the model, the source's; and those of its nested table.
_Pairs = dict[str, tuple[str, dict[str, str]]]


def inputs_of(model: Model, alias: str | None, source: Table, join: Join) -> Table:
    """The source's columns under the model's names."""
    pairs = _natural(model, source) if join.is_natural or not join.pairs else {}
    for left, right in join.pairs:
        labels = model.name, alias
        is_swapped = not _is_qualified(left, *labels) and (
            _is_qualified(right, *labels) or _is_qualified(left, join.alias)
        )
        own, theirs = (right, left) if is_swapped else (left, right)
        own, theirs = _bare(own, *labels), _bare(theirs, join.alias)
        if join.alias and theirs.parts[1:] and source.find(theirs.parts[0]) is None:
            known = [join.alias, *visible(source)]
            raise unknown("alias or nested table", theirs.parts[0], known, theirs.at)
        _pair(pairs, model, source, own, theirs)
    columns = {
        column.name: _input(column, source, *pairs[column.name], join.at)
        for column in model.columns
        if column.name in pairs
    }
    return replace(source, columns=columns, positional=False, notes=())


def _is_qualified(name: Name, *labels: str | None) -> bool:
    return len(name.parts) > 1 and loose(name.parts[0]) in map(loose, filter(None, labels))


def _bare(name: Name, *labels: str | None) -> Name:
    return Name(name.parts[1:], at=name.at) if _is_qualified(name, *labels) else name


def _alike(columns: tuple[Column, ...], table: Table) -> dict[str, str]:
    """An input may be absent on purpose, but hardly when a spare column has nearly its name."""
    found = {own.name: name for own in columns if (name := table.find(own.name)) is not None}
    spare = [name for name in visible(table) if name not in found.values()]
    for own in columns:
        if own.name in found or own.is_key or own.usage == "predict_only":
            continue
        if near := [name for name in spare if _is_near(name, own.name)]:
            warn(
                f"The source has no column named {quoted(own.name)}, so that input is absent. Did "
                f"you mean {quoted(own.name)} for {names(near)}? Rename it, or pair them with ON."
            )
    return found


def _natural(model: Model, source: Table) -> _Pairs:
    found = _alike(model.columns, source)
    if not found and (absent := [own.name for own in model.columns if not own.is_key]):
        warn(
            f"The source has no column named {names(absent)}, so those inputs are absent. Its "
            f"columns are {names(visible(source))}. Pair them with ON."
        )
    return {own: (name, {}) for own, name in found.items()}


def _is_near(first: str, second: str) -> bool:
    a, b = _squeezed(first), _squeezed(second)
    return sorted(a) == sorted(b) or SequenceMatcher(None, a, b).ratio() >= 0.75


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_]", "", name.casefold())


def _pair(pairs: _Pairs, model: Model, source: Table, own: Name, theirs: Name) -> None:
    first = Name(own.parts[:1], at=own.at)
    if own.parts[1:] and named(model.columns, first.last) is None:
        known = [model.name, *(column.name for column in model.columns if column.columns)]
        raise unknown("model or nested table", first.last, known, own.at)
    column = required(model.columns, first, f"column of {quoted(model.name)} named")
    name = _in_source(source, theirs.parts[0], theirs)
    nested, depth = source.columns[name], len(own.parts)
    if depth != len(theirs.parts) or depth > 1 + (
        bool(column.columns) and isinstance(nested, NestedColumn)
    ):
        raise ProgrammingError(
            "ON pairs model.column with source.column, or model.table.column with "
            "source.table.column.",
            own.at,
        )
    earlier, inner = pairs.setdefault(column.name, (name, {}))
    is_second = earlier != name
    if isinstance(nested, NestedColumn) and depth == 2:
        field = _in_source(nested.child, theirs.last, theirs)
        is_second |= inner.setdefault(required(column.columns, own).name, field) != field
    if is_second:
        raise ProgrammingError(f"{quoted(own)} is paired twice.", own.at)


def _in_source(table: Table, wanted: str, name: Name) -> str:
    if (found := table.find(wanted)) is None:
        raise unknown("column of the source named", wanted, visible(table), name.at)
    return found


def _input(column: Column, source: Table, name: str, inner: dict[str, str], at: int) -> Any:
    own = source.columns[name]
    if not isinstance(own, NestedColumn) or not column.columns:
        if isinstance(own, NestedColumn) or (column.columns and own.has_values()):
            raise ProgrammingError(
                f"Of {quoted(column.name)} and its pair, only one is a table.", at
            )
        if column.type == "BOOLEAN":
            return _truths(own)
        is_written_date = column.type == "DATE" and source.source == WRITTEN
        return PolarsColumn(declared(source, name, "DATE")) if is_written_date else own
    child, key = own.child, key_of(column.columns).name
    if not inner:
        inner = {key: name} if list(child.columns) == [name] else _alike(column.columns, child)
    if key not in inner:
        raise ProgrammingError(
            f"The key {quoted(key)} of {quoted(column.name)} is not paired. The source's nested "
            f"table has {names(visible(child))}.",
            at,
        )
    nulls = PolarsColumn(pl.repeat(None, child.n_rows, dtype=pl.Float64, eager=True))
    columns = {
        it.name: _input(it, child, inner[it.name], {}, at) if it.name in inner else nulls
        for it in column.columns
    }
    # A nested filter knows the columns by the structure's names, and may need some others.
    renamed = {it.source: columns[it.name] for it in column.columns if it.name in inner}
    every = {
        loose(n): (n, it) for group in (child.columns, renamed, columns) for n, it in group.items()
    }
    return replace(own, name=column.name, child=replace(child, columns=dict(every.values())))


def _truths(own: Any) -> Any:
    """Scoring knows 0, 1 and the words. INSERT also takes any other number, and '-1', as true."""
    if own.kind == "number":
        return PolarsColumn(as_truth(own.series()))
    if own.kind == "text" and ((text := own.series().cast(pl.String)) == "-1").any():
        return PolarsColumn(text.replace("-1", "1"))
    return own
