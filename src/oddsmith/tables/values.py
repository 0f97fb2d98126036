"""Python values as a Polars series."""

from typing import Any

import numpy as np
import polars as pl

LISTS = list, tuple, set, frozenset, np.ndarray


def series_of(values: list[Any]) -> pl.Series:
    """Python values as one type: their own if they share it, otherwise text."""
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    plain = [None if isinstance(value, float) and value != value else value for value in plain]
    types = {type(value) for value in plain} - {type(None)}
    if types and all(issubclass(own, LISTS) for own in types):
        return _lists(plain)
    if types == {dict}:
        fields = dict.fromkeys(name for record in plain for name in record or ())
        columns = {str(n): series_of([it and it.get(n) for it in plain]) for n in fields}
        return pl.DataFrame(columns).to_struct()
    if types == {int, float}:
        return pl.Series(plain, dtype=pl.Float64)
    if len(types) <= 1 and (series := pl.Series(plain, strict=False)).dtype != pl.Object:
        return series
    return pl.Series([None if value is None else str(value) for value in plain], dtype=pl.String)


def without_nan(series: pl.Series) -> pl.Series:
    return series.fill_nan(None) if series.dtype.is_float() else series


def _lists(cells: list[Any]) -> pl.Series:
    """The items of all the lists are given one type."""
    items = series_of([item for cell in cells if cell is not None for item in cell])
    lengths = pl.Series([None if cell is None else len(cell) for cell in cells], dtype=pl.Int64)
    owners = np.arange(len(cells)).repeat(lengths.fill_null(0).to_numpy())
    found = pl.DataFrame({"row": owners, "items": items}).group_by("row").agg("items")
    rows = pl.DataFrame({"row": np.arange(len(cells))})
    lists = rows.join(found, on="row", how="left", maintain_order="left")["items"]
    return lists.zip_with(lengths.ne_missing(0), pl.Series([[]], dtype=lists.dtype)).alias("")
