"""Opening a table as `Rows`, with its outcomes or with only its inputs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding.known import known_outcomes, weighting_columns
from oddsmith.encoding.response import Outcomes, check_alignment, column_names, is_counts
from oddsmith.encoding.usable import Weighting
from oddsmith.errors import DataError
from oddsmith.inference.rows import Rows
from oddsmith.model.model import Model
from oddsmith.model.observed import explaining_weights, with_outcomes
from oddsmith.model.reading import Reader
from oddsmith.partitions import single_threaded_blas
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.needs import Needs
from oddsmith.tables.table import Table


class Given(NamedTuple):
    """Names or arrays, or None for what training had."""

    target: Any
    weights: Any
    offset: Any


@contextmanager
def observed_rows(
    model: Model, data: Any, given: Given, keep: Sequence[str] = ()
) -> Iterator[tuple[Rows, Outcomes]]:
    with with_outcomes(model.scorer, data, *given, keep) as (outcomes, weighting, _):

        def with_repeats(table: Table) -> Table:
            repeats = weighting.with_weights(replace(table, weights=None)).weights
            repeats = np.ones(table.n_rows) if repeats is None else repeats
            return replace(table, attached={**table.attached, "repeats": repeats})

        dataset = outcomes.data
        if model.response_type != "labels":
            dataset = dataset.choosing(dataset.tables.map(with_repeats), False)
        yield Rows(model.scorer, dataset, model.n_classes), outcomes


class _TermReader(Reader):
    """Reads the columns of every term, and the target's if they are there."""

    is_strict = True

    def __init__(self, model: Model, optional: list[str]) -> None:
        slots, self.optional = [*model.estimate.active, *model.estimate.terms], optional
        super().__init__(model.encoding, model.encoding.columns_of(slots))

    def needs(self, keep: Sequence[str] = (), amounts: Sequence[Any] = ()) -> Needs:
        needs = super().needs(keep, amounts)
        return replace(needs, required=[n for n in needs.required if n not in self.optional])


@contextmanager
def input_rows(model: Model, data: Any, given: Given, with_offset: bool = True) -> Iterator[Rows]:
    """The amounts are cases. No target is needed, but one that is there has its say, as in
    training: a row without it is left out, and a row of counts stands for its trials."""
    response = model.response
    plain = response if with_offset else replace(response, offset=None, has_offset=False)
    weights, offset = weighting_columns(plain, given.weights, given.offset)
    target = response.as_target() if given.target is None else given.target
    check_alignment(data, {"target": target, "weights": weights, "offset": offset})
    named = column_names(target)
    reader = _TermReader(model, named if given.target is None else [])
    amounts = column_names(weights, offset, target if is_counts(target) else None)
    explained = explaining_weights(response.weights if given.weights is None else None)
    with single_threaded_blas, explained, reader.opened(data, named, amounts) as dataset:
        weighting = Weighting(dataset, weights, offset, or_one=True)
        if given.target is not None or _has_values(dataset, named):
            dataset = known_outcomes(dataset, weighting, response, target, []).data
        else:
            dataset = _weighted(dataset, weighting, _trials_in(dataset, model))
        yield Rows(reader, dataset, model.n_classes)


def _has_values(data: Dataset, names: list[str]) -> bool:
    found = [data.head.find(name) for name in names]
    if not found or None in found:
        return False
    return data.reduce(lambda table: table.columns[str(found[0])].has_values(), or_)


def _trials_in(data: Dataset, model: Model) -> Weighting:
    names = model.response.columns[1:] if model.response_type == "trials" else ()
    return Weighting(data, names[0] if _has_values(data, list(names)) else None, None)


def _weighted(data: Dataset, weighting: Weighting, trials: Weighting) -> Dataset:
    def chosen(table: Table) -> Table:
        each = trials.usable(trials.with_weights(table), None)[0].weights
        table = weighting.usable(weighting.with_weights(table), None, each)[0]
        if each is None:
            return table
        return replace(table, weights=each if table.weights is None else each * table.weights)

    data = data.choosing(data.tables.map(chosen), True)
    if not data.reduce(lambda table: table.n_used):
        raise DataError(
            f"There is no row to use in {data.head.source}. Pass at least one row whose weight is "
            "above zero."
        )
    return data
