"""Checking that a key names each case once, however many there are."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith.tables.dataset import Dataset
from oddsmith.tables.nesting import case_keys, refuse_duplicate
from oddsmith.tables.table import Table

_HASHES_AT_ONCE = 16_000_000
_MOST_SUSPECTS = 100


def check_key(data: Dataset, name: str) -> None:
    if data.chunks is None:
        case_keys(data.head, name)
        return

    def ends(table: Table) -> list[tuple[Any, Any]]:
        keys = case_keys(table, name)
        return [(keys.min(), keys.max())]

    runs = data.reduce(ends)
    if len({type(low) for low, _ in runs}) == 1 and all(
        high < low for (_, high), (low, _) in pairwise(sorted(runs))
    ):
        return
    rounds = -(-data.n_rows // _HASHES_AT_ONCE)
    for share in range(rounds):
        hashes = np.concatenate(list(data.chunks.results(partial(_share, name, share, rounds))))
        hashes.sort()
        suspects = np.unique(hashes[1:][hashes[1:] == hashes[:-1]])[:_MOST_SUSPECTS]
        seen: dict[Any, str] = {}
        for found in (
            data.chunks.results(partial(_holders, name, suspects)) if len(suspects) else ()
        ):
            for key, place in found:
                if key in seen:
                    refuse_duplicate(name, key, seen[key], place)
                seen[key] = place


def _keys(name: str, table: Table) -> pl.Series:
    """In a text file, one chunk's keys may be read as numbers and another's not."""
    keys = case_keys(table, name)
    return keys.cast(pl.String) if table.untyped else keys


def _share(name: str, share: int, rounds: int, table: Table) -> NDArray[np.uint64]:
    hashes = _keys(name, table).hash().to_numpy()
    return hashes[(hashes >> np.uint64(20)) % np.uint64(rounds) == share]


def _holders(name: str, hashes: NDArray[np.uint64], table: Table) -> list[tuple[Any, str]]:
    keys = _keys(name, table)
    rows = np.flatnonzero(np.isin(keys.hash().to_numpy(), hashes)).tolist()
    return [(keys[row], table.place(row)) for row in rows]
