"""Scoring a dataset a chunk at a time, with the warnings of the whole."""

from collections.abc import Callable, Iterator
from typing import Any

from oddsmith.errors import holding_warnings, warn
from oddsmith.model.unseen import UnseenValues
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.table import Table


def piecewise[Result](data: Dataset, function: Callable[[Table], Result]) -> Iterator[Result]:
    """In the order of the rows. There is at least one result."""
    if data.chunks is None:
        yield function(data.head)
        return

    def quietly(table: Table) -> tuple[Result, list[Any]]:
        with holding_warnings() as held:
            return function(table), held

    warnings: dict[object, Any] = {}
    for result, held in data.chunks.results(quietly):
        for own in held:
            if isinstance(own, UnseenValues) and UnseenValues in warnings:
                warnings[UnseenValues] += own
            else:
                warnings[UnseenValues if isinstance(own, UnseenValues) else own] = own
        yield result
    for own in warnings.values():
        warn(own)
