"""From `mine`'s arguments to the cases and columns that are to be learned."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.encoding import text_types
from oddsmith.encoding.classes import holds_floats, is_measurement
from oddsmith.encoding.filters import Filter
from oddsmith.encoding.learn import Request
from oddsmith.encoding.specs import PLAIN_STATES, Continuous, Spec, refuse_nulls
from oddsmith.encoding.spellings import plain
from oddsmith.errors import DataError
from oddsmith.fitting.declarations import Declared
from oddsmith.mining.fits import Usage
from oddsmith.notes import Note, counted, names, quoted
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.keys import check_key
from oddsmith.tables.nesting import NestedColumn
from oddsmith.tables.table import Table
from oddsmith.tables.text import FEW_VALUES

_GLANCE = 2000


class Structure(NamedTuple):
    #: Keeping the cases that pass the filter.
    data: Dataset
    request: Request
    usages: dict[str, Usage]
    key: str | None
    filter: str | None
    float_labels: tuple[str, ...]


def listed(given: Any, argument: str) -> list[str]:
    items = [] if given is None else [given] if isinstance(given, str) else given
    items = list(items) if isinstance(items, Iterable) else [items]
    if not all(isinstance(name, str) for name in items):
        raise DataError(f"`{argument}` takes a column's name, or a list of names.")
    return items


def structure_of(
    declared: Declared,
    roles: dict[str, list[str]],
    inputs: list[str] | None,
    condition: Any,
    notes: list[Note],
) -> Structure:
    """`roles` maps "predict" and "predict_only" to their columns."""
    data, specs, keys, not_null = declared
    table = data.head
    _check_key(data, keys)
    usages, named = _usages(table, specs, roles, inputs)
    if not data.n_rows:
        raise DataError(f"There is no case to train on in {table.source}.")

    if condition is not None:
        # The buckets belong to the structure, so a filter neither moves them nor comes first.
        specs = text_types.with_cuts(data, specs)
        data = Filter.applied(data, specs, condition)
        if not (count := data.reduce(lambda own: own.n_used)):
            raise DataError(f"None of the {counted(data.n_rows, 'case')} passes the filter.")
        notes.append(
            Note("filter", (), f"The filter keeps {count:,} of {counted(data.n_rows, 'case')}.")
        )

    for name in sorted(not_null - usages.keys()):
        if table.columns[name].kind != "nested":
            refuse_nulls(name, text_types.count_nulls(data, name))
    wanted, floats = {name: specs.get(name) for name in usages}, []
    for name in (name for name, usage in usages.items() if usage != "input"):
        column = table.columns[name]
        if not table.untyped and column.kind == "number" and holds_floats(column):
            floats.append(name)
        if wanted[name] is None:
            typing = text_types.conversion_for(data, name, None, [])
            wanted[name] = _content_type(text_types.converted(data, {name: typing}), name, notes)
    request = Request(wanted, frozenset(named), False, not_null, describes=True)
    return Structure(
        data,
        request,
        usages,
        keys[0] if keys else None,
        None if condition is None else str(condition),
        tuple(floats),
    )


def _check_key(data: Dataset, keys: list[str]) -> None:
    if len(keys) > 1:
        raise DataError(
            f"A model has one case key, not {names(keys)}. Set the others to 'ignore', or "
            "combine them in one column."
        )
    joined = {c.on[0] for c in data.head.columns.values() if isinstance(c, NestedColumn) and c.on}
    if keys and keys[0] not in joined:  # A join has checked its own.
        check_key(data, keys[0])


def _usages(
    table: Table,
    specs: dict[str, Spec | None],
    roles: dict[str, list[str]],
    inputs: list[str] | None,
) -> tuple[dict[str, Usage], list[str]]:
    """Of every column that is analysed, in order; and those that the user asked for by name."""
    targets: list[tuple[str, Any]] = [
        (table.require([name], f", named in `{usage}`,")[0], usage)
        for usage, own in roles.items()
        for name in own
    ]
    if not targets:
        raise DataError(
            "There is no predictable column. Name one in `predict` or `predict_only`. The columns "
            f"are {names(table.columns, 25)}."
        )
    if repeated := [
        name for name, count in Counter(name for name, _ in targets).items() if count > 1
    ]:
        raise DataError(f"{names(repeated)} is named as predictable twice. Name it once.")
    if barred := [name for name, _ in targets if specs.get(name, True) is None]:
        raise DataError(f"{names(barred)} is the key or is ignored, so it cannot be predictable.")
    chosen = list(table.columns)
    if inputs is not None:
        chosen = [table.require([name], ", named in `inputs`,")[0] for name in inputs]
    usages: dict[str, Usage] = {
        name: "input" for name in chosen if specs.get(name, True) is not None
    }
    return usages | dict(targets), [*specs, *dict(targets), *(chosen if inputs else ())]


def _content_type(data: Dataset, name: str, notes: list[Note]) -> Spec | None:
    """Of a target that has none declared."""
    if data.head.columns[name].kind != "number":
        return None
    count = _classes_in(data, name)
    if count is None:
        message = (
            f"{quoted(name)} looks like a measurement, and is predicted as a continuous value. "
            "Set it to discrete or discretized for classes."
        )
        notes.append(Note("target", (name,), message))
        return Continuous()
    if count > 2:
        message = (
            f"The {count} values of {quoted(name)} are predicted as unordered classes. If it is "
            "a measurement, set it to continuous."
        )
        notes.append(Note("classes", (name,), message))
    return PLAIN_STATES


def _classes_in(data: Dataset, name: str) -> int | None:
    """None for a measurement."""

    def look(table: Table) -> tuple[set[Any], int]:
        numbers = table.columns[name].numbers()
        numbers = numbers if table.keep is None else numbers[table.keep]
        if numbers.dtype.kind == "i" and len(numbers):
            low, high = int(numbers.min()), int(numbers.max())
            if high - low < 2:
                return {low, high}, len(numbers)
        some = np.unique(numbers[:: 1 + len(numbers) // _GLANCE])
        cells = pl.Series(some if len(some) > FEW_VALUES + 1 else numbers, nan_to_null=True)
        return set(map(plain, cells.drop_nulls().unique().head(FEW_VALUES + 1))), len(numbers)

    def combine(a: tuple[set[Any], int], b: tuple[set[Any], int]) -> tuple[set[Any], int]:
        return a if len(a[0]) > FEW_VALUES else (a[0] | b[0], a[1] + b[1])

    values, count = data.reduce(look, combine)
    if len(values) > FEW_VALUES or (len(values) > 2 and is_measurement(sorted(values), count)):
        return None
    return len(values)
