"""The statistics of a nested table's value columns, key by key."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oddsmith.encoding.inputs import (
    Item,
    NumberInput,
    Scalar,
    Spread,
)
from oddsmith.encoding.items import Integers, Items, pick
from oddsmith.native import Floats, Indices


def value_items(
    items: Items,
    keys: Indices,
    cases: Indices,
    amounts: Floats,
    sources: Sequence[Scalar],
    limits: Sequence[int | None],
) -> list[Item]:
    """Of some keys, key by key. `limits` is how many states each value column keeps for a key."""
    only = np.where(np.isin(items.lookup, keys), items.lookup, np.int32(-1))
    starts, own, entries = pick(items.starts, items.codes, only, cases)
    whole, amounts, found = float(amounts.sum()), amounts.repeat(np.diff(starts)), []
    for value, (source, cells, most) in enumerate(zip(sources, items.values, limits, strict=True)):
        if isinstance(source, NumberInput):
            found += _number_items(value, own, cells[entries], amounts, whole)
        else:
            found += _state_items(value, own, cells[entries], amounts, whole, most)
    return sorted(found, key=lambda item: item.key)


def shares_of(totals: Floats, whole: float) -> Floats:
    """Exactly 1 for what every case has, however the weights were rounded."""
    return np.where(totals > whole * (1 - 1e-13), 1.0, totals / whole)


def _number_items(
    value: int, keys: Integers, cells: Floats, amounts: Floats, whole: float
) -> list[Item]:
    filled = ~np.isnan(cells)
    keys, cells, amounts = keys[filled], cells[filled], amounts[filled]
    totals: Any = np.bincount(keys, amounts)
    low, high = np.full(len(totals), np.inf), np.full(len(totals), -np.inf)
    np.minimum.at(low, keys, cells)
    np.maximum.at(high, keys, cells)
    # Measured from the least value, one that never changes has exactly no variance.
    gaps, divisors = cells - low[keys], np.where(totals > 0, totals, 1.0)
    shifts = np.bincount(keys, amounts * gaps) / divisors
    variances = np.bincount(keys, amounts * (gaps - shifts[keys]) ** 2) / divisors
    columns = np.array([shares_of(totals, whole), low + shifts, variances, low, high])
    return [
        Item(key, share, value, centre=centre, spread=Spread(1 - share, *spread))
        for key, (share, centre, *spread) in enumerate(columns.T.tolist())
        if share
    ]


def _state_items(
    value: int, keys: Integers, cells: Integers, amounts: Floats, whole: float, most: int | None
) -> list[Item]:
    filled, width = cells >= 0, np.intp(cells.max(initial=0) + 1)
    pairs, places = np.unique(keys[filled] * width + cells[filled], return_inverse=True)
    totals = np.bincount(places, amounts[filled]).tolist()
    by_key: dict[int, dict[int, float]] = {}
    for pair, total in zip(pairs.tolist(), totals, strict=True):
        by_key.setdefault(pair // int(width), {})[pair % int(width)] = total
    return [_state_item(value, key, own, whole, most) for key, own in by_key.items()]


def _state_item(
    value: int, key: int, totals: Mapping[int, float], whole: float, most: int | None
) -> Item:
    states = sorted(sorted(totals, key=lambda state: -totals[state])[:most])
    share = float(shares_of(np.array(sum(totals[state] for state in states)), whole))
    return Item(key, share, value, tuple(states), tuple(totals[s] / whole for s in states))
