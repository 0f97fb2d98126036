"""`fit`: from a raw table to a model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding.classes import learn_response
from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.learn import Learned, learn_inputs, refuse_no_inputs
from oddsmith.encoding.replay import EncodedBatch, Encoder
from oddsmith.encoding.response import Outcomes
from oddsmith.encoding.specs import ColumnSpec, refuse_nulls
from oddsmith.encoding.statistics import Scan
from oddsmith.encoding.text_types import count_nulls
from oddsmith.errors import DataError
from oddsmith.fitting import arguments
from oddsmith.fitting.declarations import declared
from oddsmith.fitting.estimation import estimate
from oddsmith.fitting.start import prepare
from oddsmith.model.estimate import Penalty
from oddsmith.model.model import Model
from oddsmith.partitions import MOST_ROWS, single_threaded_blas
from oddsmith.solver.design import Design
from oddsmith.tables.sources import read

_ONES = np.ones(MOST_ROWS)


def fit(
    data: Any,
    target: Any,
    *,
    inputs: Sequence[str] | None = None,
    columns: Mapping[str, ColumnSpec] | None = None,
    interactions: Iterable[tuple[str, str]] = (),
    reference: Mapping[str, Any] | None = None,
    reference_class: Any = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    penalty: Penalty | None = None,
    method: Literal["auto", "ml", "firth"] = "auto",
) -> Model:
    """Fit a logistic regression to all the rows of a table.

    Every decision made on your behalf is recorded in the model's `notes`.

    Parameters
    ----------
    data
        A Polars, pandas or Arrow table, a NumPy array, a SciPy sparse matrix, or the path, glob
        or list of paths of CSV, TSV, Parquet or Excel files.
    target
        A column's name, an array of labels, or `Counts`.
    inputs
        The columns to use, in term order. By default, all the others.
    columns
        Column name to "discrete", "continuous", "discretized", "key" or "ignore", or to a
        `Discrete`, `Continuous`, `Discretized` or `Nested`.
    interactions
        Pairs of input names.
    reference, reference_class
        Input name to its reference state, and the target's reference class.
    weights, offset
        A column's name or an array. Weights are frequencies.
    intercept
        Whether the model has a constant term.
    penalty
        A ridge penalty on the standardised terms.
    method
        "auto" is maximum likelihood, unless no maximum exists: then it is Firth's estimate or
        a weak prior. "ml" raises `SeparationError` in that case. "firth" is always Firth's.
    """
    if method not in ("auto", "ml", "firth"):
        raise DataError(f"`method` is 'auto', 'ml' or 'firth', not {method!r}.")
    if penalty is not None and not isinstance(penalty, Penalty):
        raise DataError(f"`penalty` takes a Penalty, as in Penalty(0.01), not {penalty!r}.")
    if penalty is not None and method != "auto":
        raise DataError(f"A penalty cannot be combined with method={method!r}. Pass one of them.")
    arguments.check_alignment(data, {"target": target, "weights": weights, "offset": offset})
    intercept = bool(intercept)

    with progress.shown("Reading"), single_threaded_blas:
        table = read(data, arguments.column_names(target, weights, offset))
        # Skipped empty rows shift a file's scores, but make no difference to a fit.
        notes = [note for note in table.notes if note.kind != "empty rows"]
        table, specs, _, not_null = declared(table, columns)
        pairs = arguments.pairs_of(table, interactions)
        references = arguments.by_column(table, reference, "reference")

        progress.stage("Looking at the columns")
        target_spec = specs.get(table.find(target) or "") if isinstance(target, str) else None
        response, outcomes = learn_response(
            table, target, target_spec, reference_class, weights, offset, notes
        )
        for name in not_null.intersection(response.columns):
            refuse_nulls(name, count_nulls(table.columns[name], outcomes.cases))
        request = arguments.request_for(
            table, response, target, inputs, specs, not_null, pairs, intercept, notes
        )
        learned = learn_inputs(table, request, outcomes.keep, outcomes.cases, notes)
        if not learned.inputs:
            refuse_no_inputs(notes)
        description = arguments.description_for(
            learned.inputs, references, request, pairs, intercept, len(outcomes.class_totals), notes
        )

        encoding = Encoding(
            replace(
                description,
                array_width=len(table.columns) if table.positional else None,
                decimal_mark=table.decimal_mark if table.untyped else None,
                constants=learned.constants,
            )
        )

        groundwork = prepare(_design(encoding, learned, outcomes), encoding, learned, outcomes)
        result, matrices = estimate(groundwork, response, method, penalty, notes)
        return Model(encoding, response, result, matrices, tuple(notes))


def _design(encoding: Encoding, learned: Learned, outcomes: Outcomes) -> Design:
    encoder, n_classes = Encoder(encoding), len(outcomes.class_totals)

    def encode(scan: Scan) -> EncodedBatch:
        batch = scan.batch
        part = EncodedBatch(encoder, scan, outcomes.offset, n_classes)
        if outcomes.counts is not None:
            counts = batch.select(outcomes.counts)
            rows, labels = np.nonzero(counts)
            part.observe(labels.astype(np.uint16), counts[rows, labels], rows)
        else:
            assert outcomes.labels is not None
            cases = _ONES[: len(batch)] if outcomes.cases is None else batch.select(outcomes.cases)
            part.observe(batch.select(outcomes.labels), cases, None)
        return part

    parts = learned.scans.map(encode)
    n_rows = sum(len(part.codes) for part in parts.parts)
    entries = sum(len(part.sparse.values) for part in parts.parts if part.sparse is not None)
    return Design(encoding.layout, parts, n_rows, outcomes.class_totals, entries / n_rows)
