"""A column's states: as SELECT DISTINCT lists them, and which of them a value means."""

from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from oddsmith import errors
from oddsmith.dmx.conversions import DTYPES, as_date, as_number, as_text, as_type, kind_of
from oddsmith.dmx.definitions import Column
from oddsmith.dmx.operators import folded, is_null
from oddsmith.dmx.rowsets import hidden, rowset
from oddsmith.encoding import text_types
from oddsmith.encoding.buckets import ends_of, value_of
from oddsmith.encoding.inputs import Input, NestedInput, NumberInput, Scalar, Spread, StateInput
from oddsmith.encoding.learn import Request, learn_inputs
from oddsmith.encoding.specs import PLAIN_STATES
from oddsmith.encoding.spellings import Matcher
from oddsmith.mining.predictions import values_of
from oddsmith.native import Indices
from oddsmith.tables.columns import PolarsColumn
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.nesting import NestedColumn
from oddsmith.tables.table import Table
from oddsmith.tables.values import series_of

RANGES = "RangeMin", "RangeMid", "RangeMax"


def path_of(*names: str) -> str:
    """How states are filed. Those of a nested column are under its table's name and its own."""
    return hidden("").join(names)


def learned_states(columns: tuple[Column, ...], rows: Table, *above: str) -> dict[str, Input]:
    """Of those columns whose source is among the rows. The case key has none."""
    found: dict[str, Input] = {}
    for column in columns:
        own, name = rows.columns.get(column.source), column.name
        if isinstance(own, NestedColumn):
            found |= learned_states(column.columns, own.child, name)
        elif own is not None and rows.n_rows and (above or not column.is_key):
            specs = {name: column.spec() or PLAIN_STATES}
            request = Request(specs, frozenset(specs), False, frozenset(), 0, describes=True)
            learned = learn_inputs(Dataset.of(Table({name: own}, rows.n_rows)), request, [])
            for states in (*learned.inputs, *learned.constant_types.values()):
                if isinstance(states, NumberInput) and states.spread is None:
                    states = replace(states, spread=Spread(0, 0, states.centre, states.centre))
                found[path_of(*above, name)] = states
    return found


def states_in(known: dict[str, Input], *names: str) -> Scalar | None:
    found = known.get(path_of(*names))
    if found is None and isinstance(table := known.get(names[0]), NestedInput):
        found = next((own for own in (table.keys, *table.values) if own.name == names[-1]), None)
        if isinstance(found, NumberInput):  # Its range is kept key by key.
            place = table.values.index(found)
            spreads = [own.spread for own in table.items if own.value == place and own.spread]
            ends = [end for own in spreads for end in (own.low, own.high)]
            found = replace(found, spread=Spread(0, 0, min(ends), max(ends)) if ends else None)
    return None if isinstance(found, NestedInput) else found


def typed_states(column: Column, states: StateInput) -> pl.Series:
    """As they are predicted, with Missing last. A bucket is its midpoint."""
    values = values_of(states).drop_nulls()
    if states.kind == "existence":
        values = as_text(values).str.to_titlecase()
    elif states.buckets is None:
        values = as_type(values, column.type)
    return values.extend_constant(None, 1)


def ranges_of(column: Column, states: StateInput) -> list[pl.Series]:
    """Each bucket's low end, midpoint and high end, with Missing last."""
    buckets: Any = states.buckets
    ends = ends_of(buckets)
    own = [ends[str(label)] for label in states.states if label is not None]
    low, high = (
        series_of([*(value_of(end, buckets.is_date) for end in side), None])
        for side in zip(*own, strict=True)
    )
    return [low, typed_states(column, states), high]


def codes_of(column: Scalar, n_states: int, states: pl.Series) -> Indices:
    """Missing comes after the others, and an unknown state is -1."""
    nulls = is_null(states).to_numpy()
    if not isinstance(column, StateInput):
        return nulls.astype(np.intp)
    if column.kind == "existence":
        is_missing = folded(as_text(states)).is_in(["missing", "false", "0"]).fill_null(True)
        return is_missing.to_numpy() * n_states
    if len(states) == 1 and not nulls[0]:
        value = states[0]  # Text may be a bucket's label.
        if value in column.states and (column.buckets is None or isinstance(value, str)):
            return np.array([column.states.index(value)])
    return np.where(nulls, n_states, _matched(column, n_states, states))


def _matched(column: StateInput, n_states: int, states: pl.Series) -> Indices:
    wanted, given = text_types.kind_of(column), kind_of(states)
    if wanted == "text":
        states = as_text(states) if given == "date" else states
    elif given == "text" and (wanted == "date" or column.buckets is not None):
        states = (as_date if wanted == "date" else as_number)(states, False)
    table = Table({"state": PolarsColumn(states)}, len(states))
    try:
        distinct = text_types.for_scoring(table, "state", column).distinct()
    except errors.DataError:  # They are of another type.
        return np.full(len(states), -1)
    matcher = Matcher(replace(column, pooled=False))
    codes = np.array(list(map(matcher.code, distinct.values)), np.intp)
    return np.where(codes < n_states, codes, -1).take(distinct.codes)


def distinct(column: Column, states: Scalar | None) -> Table:
    """Missing first. The ranges are hidden beside the values."""
    ranges: list[pl.Series] = []
    values = pl.Series([None], dtype=DTYPES[column.type])
    if isinstance(states, NumberInput) and states.spread is not None:
        low, high = states.spread.low, states.spread.high
        ranges = [
            series_of([value_of(own, states.is_date), None])
            for own in (low, (low + high) / 2, high)
        ]
        if column.type == "LONG":
            ranges = [own.round(mode="half_away_from_zero").cast(pl.Int64) for own in ranges]
    elif isinstance(states, StateInput) and states.buckets is not None:
        ranges = ranges_of(column, states)
    elif isinstance(states, StateInput):
        values = typed_states(column, states)
    named = [
        (column.name, ranges[1] if ranges else values),
        *zip(map(hidden, RANGES), ranges, strict=False),
    ]
    return rowset(((name, own.shift(1)) for name, own in named), len(named[0][1]))
