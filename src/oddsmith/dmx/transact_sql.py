"""A T-SQL query on files or frames. Oddsmith reads the tables and hands them to DuckDB, which can
open nothing itself."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sqlglot
from msgspec.structs import replace
from sqlglot import exp

from oddsmith.dmx.conversions import kind_of
from oddsmith.dmx.databases import REPEATABLE, SEALED, fetched
from oddsmith.dmx.errors import OperationalError, ProgrammingError, unknown
from oddsmith.dmx.layers import Layer
from oddsmith.dmx.rowsets import as_frame, rowset, taken, with_nested
from oddsmith.dmx.translating import PRELUDE, translated
from oddsmith.notes import names, quoted
from oddsmith.tables.folders import paths_of
from oddsmith.tables.needs import Needs
from oddsmith.tables.sources import opened
from oddsmith.tables.table import Table, loose

_SETTINGS = {
    "temp_directory": "''",  # No rows are spilled to a folder.
    # As on a default SQL Server.
    "default_collation": "'nocase'",
    "integer_division": True,
}
_CHOOSING = {"where", "order", "limit", "offset"}
_ROW = " row"  # No column's name starts with a space.


class Tables(NamedTuple):
    #: The files or frames that each name can mean.
    known: Mapping[str, list[Any]]
    label: str
    #: It takes the files that are read.
    used: set[Path]

    def read(self, node: exp.Table, wanted: list[str], only: bool) -> Table:
        if not isinstance(node.this, exp.Identifier):
            raise ProgrammingError(
                f"A query on {self.label} can read only its tables, and no function."
            )
        found: list[Any] = []
        for name in (f"{node.db}.{node.name}", node.name):
            alike = (rows for own, rows in self.known.items() if loose(own) == loose(name))
            found = found or list({id(own): own for rows in alike for own in rows}.values())
        if not found:
            raise unknown(f"table in {self.label} named", node.name, self.known, None)
        if found[1:]:
            files = names(getattr(own, "name", node.name) for own in found)
            raise ProgrammingError(f"{quoted(node.name)} could be {files}. Name the file in [...].")
        self.used.update(paths_of(found[0]))
        with opened(found[0], Needs(wanted, only=wanted if only else None, whole=True)) as dataset:
            return with_nested(dataset.head)


def queried(sql: str, tables: Tables) -> Table:
    tree = _parsed(sql)
    if _is_plain(tree):
        return _chosen(tree, tables)
    tree, frames = tree.copy(), dict[str, pl.DataFrame]()
    wanted = [own.name for own in tree.find_all(exp.Identifier)]
    has_star = any(not isinstance(own.parent, exp.Count) for own in tree.find_all(exp.Star))
    defined = {loose(own.alias) for own in tree.find_all(exp.CTE)}
    for node in list(tree.find_all(exp.Table)):
        if node.db or loose(node.name) not in defined:
            if (name := loose(f"{node.db}.{node.name}")) not in frames:
                table = tables.read(node, wanted, only=not has_star)
                frames[name] = _typed(table, wanted, has_star)
            _point(node, name)
    return _in_duckdb(tree, frames, tables.label, REPEATABLE)


@lru_cache(64)
def _parsed(sql: str) -> Any:
    try:
        trees = [
            own for own in sqlglot.parse(sql, "tsql") if not isinstance(own, exp.Semicolon | None)
        ]
    except sqlglot.ParseError as error:
        first = error.errors[0] if error.errors else {}
        raise ProgrammingError(
            f"The query's SQL cannot be read, at {quoted(first.get('highlight'))} in its line "
            f"{first.get('line')}: {str(first.get('description')).partition(' but got')[0]}."
        ) from None
    except sqlglot.TokenError:
        raise ProgrammingError("The query's SQL has a quote or a bracket left open.") from None
    if len(trees) != 1 or not isinstance(trees[0], exp.Query) or trees[0].find(exp.Into):
        raise ProgrammingError("On files and frames, the query must be one SELECT.")
    return trees[0]


def _parts(node: Any) -> set[str]:
    return {name for name, own in node.args.items() if own}


def _is_plain(tree: Any) -> bool:
    """Whether it only chooses columns and rows of one table."""
    if not isinstance(tree, exp.Select) or _parts(tree) - _CHOOSING != {"expressions", "from_"}:
        return False
    source = tree.args["from_"].this
    if not isinstance(source, exp.Table) or len(list(tree.find_all(exp.Select))) > 1:
        return False
    labels, aliases = ("", loose(source.alias_or_name)), {loose(i.alias) for i in tree.expressions}
    keys = [own.this for own in tree.args["order"].expressions] if tree.args.get("order") else []
    return (
        _parts(source) <= {"this", "db", "catalog", "alias", "hints"}
        and not source.alias_column_names
        and all(isinstance(key, exp.Column) and loose(key.name) not in aliases for key in keys)
        and all(
            isinstance(item, exp.Star)
            or (isinstance(item, exp.Column) and loose(item.table) in labels)
            for item in (own.unalias() for own in tree.expressions)
        )
    )


def _chosen(tree: Any, tables: Tables) -> Table:
    """The cells never pass through DuckDB, so they are not copied and a file's text stays as it
    is. DuckDB only says which rows."""
    source, items = tree.args["from_"].this, tree.expressions
    wanted = [own.name for own in tree.find_all(exp.Column) if not own.is_star]
    table = tables.read(source, wanted, only=not any(own.is_star for own in items))
    columns: list[tuple[str, Any]] = []
    for item in items:
        if item.is_star:
            columns += table.columns.items()
        elif (name := table.find(item.unalias().name)) is None:
            what = f"column of {quoted(source.name)} named"
            raise unknown(what, item.unalias().name, table.columns, None)
        else:
            columns.append((item.alias_or_name, table.columns[name]))
    chosen = replace(table, columns=rowset(columns, table.n_rows).columns)
    if not _parts(tree) & _CHOOSING:
        return chosen
    row = exp.column(_ROW, quoted=True)
    # Ties keep the table's order, so that training repeats however many threads there are.
    query = tree.select(row, append=False).order_by(row.copy())
    _point(query.args["from_"].this, "rows")
    frame = _typed(table, [own.name for own in query.find_all(exp.Column)], has_star=False)
    rows = _in_duckdb(query, {"rows": frame.with_row_index(_ROW)}, tables.label, {})
    return taken(chosen, rows.columns[_ROW].series().to_numpy().astype(np.intp))


def _typed(table: Table, wanted: list[str], has_star: bool) -> pl.DataFrame:
    """A column that is named must have a type. One that only `*` brings may stay text."""
    layer, named = Layer(table), set(map(loose, wanted))
    values = {name: layer.value(name) for name in table.columns if loose(name) in named}
    values = dict(layer.values()) if has_star else values
    frame = as_frame(rowset((values or {" ": pl.Series([True])}).items(), table.n_rows))
    return frame.cast({pl.Categorical: pl.String, pl.Enum: pl.String})  # So that case is ignored.


def _point(node: exp.Table, name: str) -> None:
    """At a registered frame, still under its own name."""
    node.set("alias", node.args.get("alias") or exp.TableAlias(this=node.this))
    node.set("this", exp.to_identifier(name, quoted=True))
    for part in ("db", "catalog", "hints"):
        node.set(part, None)


def _in_duckdb(
    tree: Any, frames: dict[str, pl.DataFrame], label: str, settings: dict[str, Any]
) -> Table:
    import duckdb

    columns = [own for frame in frames.values() for own in frame]
    kinds = {
        kind: {loose(own.name) for own in columns if kind_of(own) == kind}
        for kind in ("text", "date")
    }
    try:
        sql = translated(tree, kinds)
        with duckdb.connect() as database:
            for name, frame in frames.items():
                database.register(name, frame.to_arrow())
            for name, value in (_SETTINGS | settings | SEALED).items():  # The lock comes last.
                database.execute(f"SET {name} = {value}")
            for macro in PRELUDE:
                database.execute(macro)
            return fetched(database, sql)
    except (duckdb.Error, sqlglot.errors.SqlglotError) as error:
        reason = " ".join(str(error).partition("\n\nLINE")[0].split())
        raise OperationalError(f"The query fails on {label}: {reason}") from None
