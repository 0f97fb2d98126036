"""What cards and reasons call a discrete input's states."""

from itertools import pairwise

import polars as pl
from msgspec.structs import replace

from oddsmith.encoding.buckets import bucketed, labels_of
from oddsmith.encoding.inputs import EXISTING, StateInput, label
from oddsmith.tables.columns import PolarsColumn

UNLISTED = "(unlisted)"


def state_labels(column: StateInput) -> list[str]:
    """A bucket that training left empty is scored as the nearest other, whose label covers it."""
    labels = list(map(label, column.states))
    if (buckets := column.buckets) is None:
        return labels
    held = bucketed(PolarsColumn(pl.Series([buckets.low])), buckets, column.states).categories
    cuts = tuple(cut for cut, (a, b) in zip(buckets.cuts, pairwise(held), strict=True) if a != b)
    ranges = labels_of(replace(buckets, cuts=cuts)) if cuts else [EXISTING]
    widened = dict(zip(dict.fromkeys(held), ranges, strict=True))
    return [widened.get(own, own) for own in labels]
