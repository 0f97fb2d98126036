"""Rows with their outcomes, in a model's own encoding: what judging a model starts from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Struct

from oddsmith.encoding.designs import design_of
from oddsmith.encoding.known import known_outcomes, outcome_columns
from oddsmith.encoding.response import Outcomes, check_alignment, column_names, is_counts
from oddsmith.encoding.statistics import Scan
from oddsmith.encoding.usable import Weighting
from oddsmith.errors import AbsentColumnError, DataError
from oddsmith.model.reading import Reader
from oddsmith.model.scoring import Scorer
from oddsmith.notes import Note
from oddsmith.partitions import Partitioned, single_threaded_blas
from oddsmith.solver.design import Design
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.table import Batch


class Observed(Struct, frozen=True):
    #: Its parts are `EncodedBatch`es. With counts, a row comes once for each class that it has.
    design: Design
    #: Its tables have the columns as they were read.
    outcomes: Outcomes
    #: On the rows that were left out.
    notes: list[Note]


@contextmanager
def observed(
    scorer: Scorer, data: Any, target: Any, weights: Any, offset: Any
) -> Iterator[Observed]:
    """`target`, `weights` and `offset` are names or arrays, or None for what training had."""
    with with_outcomes(scorer, data, target, weights, offset) as (outcomes, _, notes):
        yield Observed(design_for(scorer, outcomes), outcomes, notes)


@contextmanager
def with_outcomes(
    scorer: Scorer, data: Any, target: Any, weights: Any, offset: Any, keep: Sequence[str] = ()
) -> Iterator[tuple[Outcomes, Weighting, list[Note]]]:
    """Like `observed`, before any input is read. `keep` names further columns to read."""
    trained = scorer.response.weights if weights is None else None
    target, weights, offset = outcome_columns(scorer.response, target, weights, offset)
    check_alignment(data, {"target": target, "weights": weights, "offset": offset})
    amounts = column_names(weights, offset, target if is_counts(target) else None)
    with (
        single_threaded_blas,
        explaining_weights(trained),
        scorer.opened(data, [*column_names(target), *keep], amounts) as dataset,
    ):
        notes: list[Note] = []
        rows = Weighting(dataset, weights, offset, or_one=True)
        yield known_outcomes(dataset, rows, scorer.response, target, notes), rows, notes


@contextmanager
def explaining_weights(name: str | None) -> Iterator[None]:
    """Say why a column is wanted that the caller never named."""
    try:
        yield
    except AbsentColumnError as error:
        if name not in error.columns:
            raise
        raise DataError(
            f"{error} The model was fitted with those weights. Name others with `weights=`, or "
            "pass `weights=1` (--unweighted) if each row counts once."
        ) from None


def typed_batches(reader: Reader, data: Dataset) -> Partitioned[Batch]:
    """The rows that are used, with the inputs in their training types."""
    return data.tables.spread(lambda table: reader.batches(reader.as_trained(table, reader.needed)))


def design_for(scorer: Scorer, outcomes: Outcomes) -> Design:
    scans = typed_batches(scorer, outcomes.data).map(Scan)
    design = design_of(scorer.encoding, scans, outcomes, outcomes.data.is_costly, are_new=True)
    scorer.warn_of(design.parts.reduce(lambda part: part.unseen), scorer.needed)
    return design
