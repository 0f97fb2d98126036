"""`fit`: from a raw table to a model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding.classes import learn_response
from oddsmith.encoding.designs import design_of
from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.learn import learn_inputs, refuse_no_inputs
from oddsmith.encoding.response import check_alignment
from oddsmith.encoding.specs import ColumnSpec, refuse_nulls
from oddsmith.encoding.text_types import count_nulls
from oddsmith.encoding.usable import Weighting
from oddsmith.errors import DataError
from oddsmith.fitting import arguments
from oddsmith.fitting.declarations import declared
from oddsmith.fitting.estimation import estimate
from oddsmith.fitting.start import prepare
from oddsmith.model.estimate import Penalty, check_penalty
from oddsmith.model.model import Model
from oddsmith.partitions import single_threaded_blas
from oddsmith.tables.sources import opened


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
        A Polars, pandas or Arrow table, a NumPy array or a SciPy sparse matrix. Or, of any size:
        the path, glob or list of paths of CSV, TSV, Parquet or Excel files, a LazyFrame, a
        `Query`, or a Dask or Spark DataFrame.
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
    check_penalty(penalty)
    if penalty is not None and method != "auto":
        raise DataError(f"A penalty cannot be combined with method={method!r}. Pass one of them.")
    check_alignment(data, {"target": target, "weights": weights, "offset": offset})
    intercept = bool(intercept)
    if not (inputs is None or isinstance(inputs, str)):
        inputs = list(inputs)

    needs = arguments.needs_of([target, weights, offset], inputs, columns)
    with progress.shown("Reading"), single_threaded_blas, opened(data, needs) as dataset:
        table = dataset.head
        # Skipped empty rows shift a file's scores, but make no difference to a fit.
        notes = [note for note in table.notes if note.kind != "empty rows"]
        dataset, specs, _, not_null = declared(dataset, columns)
        table = dataset.head
        pairs = arguments.pairs_of(table, interactions)
        references = arguments.by_column(table, reference, "reference")

        progress.stage("Looking at the columns")
        target_spec = specs.get(table.find(target) or "") if isinstance(target, str) else None
        response, outcomes = learn_response(
            dataset, target, target_spec, reference_class, weights, offset, notes
        )
        for name in not_null.intersection(response.columns):
            rows_with_weight = Weighting(dataset, weights, None).weighted(dataset)
            refuse_nulls(name, count_nulls(rows_with_weight, name))
        request = arguments.request_for(
            table, response, target, inputs, specs, not_null, pairs, intercept, notes
        )
        learned = learn_inputs(outcomes.data, request, notes)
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
                constant_types=learned.constant_types,
                column_order=tuple(request.specs) if learned.constants else (),
            )
        )

        design = design_of(encoding, learned.scans, outcomes, learned.data.is_costly)
        groundwork = prepare(design, encoding, learned, outcomes)
        result, matrices = estimate(groundwork, response, method, penalty, notes)
        return Model(encoding, response, result, matrices, tuple(notes))
