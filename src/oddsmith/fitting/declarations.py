"""Reading `columns`: what is said of each column, the case key, and the child tables."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from oddsmith.encoding.specs import Nested, Spec, forbids_nulls, is_key, specs_of
from oddsmith.errors import DataError
from oddsmith.fitting.arguments import by_column
from oddsmith.notes import names, quoted
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.nesting import NestedColumn, joined
from oddsmith.tables.sources import read
from oddsmith.tables.table import Table


class Declared(NamedTuple):
    #: With a column for each child table.
    data: Dataset
    #: None for a column that is not to be analysed.
    specs: dict[str, Spec | None]
    keys: list[str]
    not_null: frozenset[str]


def declared(data: Dataset, columns: Any) -> Declared:
    table, children = data.head, {}
    if isinstance(columns, Mapping):
        children = {
            str(name): spec
            for name, spec in columns.items()
            if isinstance(spec, Nested) and spec.table is not None
        }
        columns = {name: spec for name, spec in columns.items() if str(name) not in children}
    given = by_column(table, columns, "columns")
    specs, keys = specs_of(given), [name for name, own in given.items() if is_key(own)]
    for name, spec in children.items():
        column = _joined(table, name, spec, keys)
        assert column.on is not None
        table, specs[name] = table.replacing({name: column}), spec
        specs.setdefault(column.on[0], None)
        keys = keys or [column.on[0]]
    not_null = frozenset(name for name, own in given.items() if forbids_nulls(own))
    return Declared(Dataset.of(table) if children else data, specs, keys, not_null)


def _joined(table: Table, name: str, spec: Nested, keys: list[str]) -> NestedColumn:
    if table.find(name) is not None:
        raise DataError(
            f"The nested table {quoted(name)} has the name of a column of {table.source}. "
            "Give it another."
        )
    if isinstance(spec.on, tuple | list):
        own, theirs = spec.on
    elif spec.on is not None and (table.find(spec.on) or not keys):
        own = theirs = spec.on
    elif len(keys) == 1:
        own, theirs = keys[0], spec.on or keys[0]
    else:
        raise DataError(
            f"The nested table {quoted(name)} needs one case key to be joined on, and there "
            f"{'are ' + names(keys) if keys else 'is none'}. Name it with `on`, or "
            "as the key (--key)."
        )
    child = read(spec.table, [theirs, *filter(None, [spec.key])])
    return joined(name, table, child, (own, theirs))
