"""A T-SQL query on files or frames. Oddsmith reads the tables and hands them to DuckDB, which can
open nothing itself."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import polars as pl
import sqlglot
from msgspec.structs import replace
from sqlglot import exp

from oddsmith.dmx.conversions import kind_of
from oddsmith.dmx.errors import OperationalError, ProgrammingError, unknown
from oddsmith.dmx.layers import Layer
from oddsmith.dmx.rowsets import as_frame, of_frame, rowset, with_nested
from oddsmith.notes import names, quoted
from oddsmith.tables.needs import Needs
from oddsmith.tables.sources import opened
from oddsmith.tables.table import Table, loose

#: In this order: no rows are spilled to a folder, and then no file can be opened at all.
_SEALED = (
    "temp_directory = ''",
    "autoinstall_known_extensions = false",
    "autoload_known_extensions = false",
    "python_enable_replacements = false",
    "enable_external_access = false",
)
#: As on a default SQL Server.
_SETTINGS = "default_collation = 'nocase'", "integer_division = true", "lock_configuration = true"


def queried(sql: str, tables: Mapping[str, list[Any]], label: str) -> Table:
    """`tables` has the files or frames that each name can mean."""
    tree = _parsed(sql)
    if (plain := _plain_columns(tree)) is None:
        return _in_duckdb(tree.copy(), tables, label)
    wanted = [item.unalias().name for item in plain if not item.is_star]
    source = tree.args["from_"].this
    table = _read(source, tables, label, wanted, only=len(wanted) == len(plain))
    columns: list[tuple[str, Any]] = []
    for item in plain:
        if item.is_star:
            columns += table.columns.items()
        elif (name := table.find(item.unalias().name)) is None:
            raise unknown(
                f"column of {quoted(source.name)} named", item.unalias().name, table.columns, None
            )
        else:
            columns.append((item.alias_or_name, table.columns[name]))
    return with_nested(replace(table, columns=rowset(columns, table.n_rows).columns))


@lru_cache(64)
def _parsed(sql: str) -> Any:
    try:
        trees = [
            own for own in sqlglot.parse(sql, "tsql") if own and not isinstance(own, exp.Semicolon)
        ]
    except sqlglot.ParseError as error:
        first = error.errors[0] if error.errors else {}
        raise ProgrammingError(
            f"The query's SQL cannot be read, at {quoted(first.get('highlight'))} in its line "
            f"{first.get('line')}: {str(first.get('description')).partition(' but got')[0]}."
        ) from None
    except sqlglot.TokenError:
        raise ProgrammingError(
            "The query's SQL has a quote or a bracket that is not closed."
        ) from None
    if len(trees) != 1 or not isinstance(trees[0], exp.Query) or trees[0].find(exp.Into):
        raise ProgrammingError("On files and frames, the query must be one SELECT.")
    return trees[0]


def _plain_columns(tree: Any) -> list[Any] | None:
    """Of a query that only names columns of one table. It needs no database, and no copy."""
    clauses = {name for name, own in tree.args.items() if own}
    if not isinstance(tree, exp.Select) or clauses != {"expressions", "from_"}:
        return None
    source = tree.args["from_"].this
    parts = {name for name, own in source.args.items() if own}
    if not isinstance(source, exp.Table) or parts - {"this", "db", "catalog", "alias", "hints"}:
        return None
    labels = "", loose(source.alias_or_name)
    for item in map(exp.Expression.unalias, tree.expressions):
        if not (
            isinstance(item, exp.Star)
            or (isinstance(item, exp.Column) and loose(item.table) in labels)
        ):
            return None
    return None if source.alias_column_names else tree.expressions


def _read(
    node: exp.Table, tables: Mapping[str, list[Any]], label: str, wanted: list[str], only: bool
) -> Table:
    if not isinstance(node.this, exp.Identifier):
        raise ProgrammingError(f"A query on {label} can read only its tables, and no function.")
    found: list[Any] = []
    for name in (f"{node.db}.{node.name}", node.name):
        alike = (
            own for known, rows in tables.items() if loose(known) == loose(name) for own in rows
        )
        found = found or list({id(own): own for own in alike}.values())
    if not found:
        raise unknown(f"table in {label} named", node.name, tables, None)
    if found[1:]:
        files = names(getattr(own, "name", node.name) for own in found)
        raise ProgrammingError(
            f"In {label}, {quoted(node.name)} could be {files}. Name one in [...]."
        )
    needs = Needs(wanted, only=wanted if only else None, whole=True)
    with opened(found[0], needs) as dataset:
        return dataset.head


def _in_duckdb(tree: Any, tables: Mapping[str, list[Any]], label: str) -> Table:
    import duckdb

    wanted = {loose(own.name): own.name for own in tree.find_all(exp.Identifier)}
    has_star = any(not isinstance(own.parent, exp.Count) for own in tree.find_all(exp.Star))
    defined = {loose(own.alias) for own in tree.find_all(exp.CTE)}
    frames: dict[str, pl.DataFrame] = {}
    for node in list(tree.find_all(exp.Table)):
        if node.db or loose(node.name) not in defined:
            name = loose(f"{node.db}.{node.name}")
            if name not in frames:
                table = _read(node, tables, label, list(wanted.values()), not has_star)
                frames[name] = _typed(with_nested(table), set(wanted), has_star)
            own = exp.table_(name, quoted=True)
            own.set("alias", node.args.get("alias") or exp.TableAlias(this=node.this))
            for part in ("joins", "laterals", "pivots", "sample"):
                own.set(part, node.args.get(part))
            node.replace(own)
    for column in tree.find_all(exp.Column):
        column.set("db", None)
        column.set("catalog", None)
    texts = {
        loose(own.name) for frame in frames.values() for own in frame if kind_of(own) == "text"
    }
    try:
        sql = _joining_text(tree, texts).sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE)
        with duckdb.connect() as database:
            for name, frame in frames.items():
                database.register(name, frame.to_arrow())
            for setting in (*_SEALED, *_SETTINGS):
                database.execute(f"SET {setting}")
            return fetched(database, sql)
    except (duckdb.Error, sqlglot.errors.SqlglotError) as error:
        reason = " ".join(str(error).partition("\n\nLINE")[0].split())
        raise OperationalError(f"The query fails on {label}: {reason}") from None


def fetched(database: Any, sql: str) -> Table:
    if (rows := database.sql(sql)) is None:
        raise ProgrammingError("The query returns no table. Pass one SELECT statement.")
    return of_frame(rows.pl())


def _typed(table: Table, wanted: set[str], has_star: bool) -> pl.DataFrame:
    layer = Layer(table)
    named = [name for name in table.columns if loose(name) in wanted]
    values = {name: layer.value(name) for name in named}
    if has_star:
        values = dict(layer.values())
    return as_frame(rowset((values or {" ": pl.Series([None])}).items(), table.n_rows))


def _joining_text(tree: Any, texts: set[str]) -> Any:
    """In T-SQL, + joins text."""

    def is_text(node: Any) -> bool:
        node = node.unnest()
        if isinstance(node, exp.Cast):
            return node.to.is_type(*exp.DataType.TEXT_TYPES)
        if isinstance(node, exp.Coalesce):
            return any(map(is_text, [node.this, *node.expressions]))
        is_column = isinstance(node, exp.Column) and loose(node.name) in texts
        return is_column or node.is_string or isinstance(node, _GIVING_TEXT)

    for node in reversed(list(tree.find_all(exp.Add))):
        if is_text(node.left) or is_text(node.right):
            node.replace(exp.DPipe(this=node.left, expression=node.right))
    return tree


_GIVING_TEXT = (
    exp.DPipe, exp.National, exp.Concat, exp.Left, exp.Right, exp.Substring, exp.Trim, exp.Upper,
    exp.Lower,
)  # fmt: skip
