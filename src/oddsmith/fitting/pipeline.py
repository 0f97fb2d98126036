"""`fit`: from a raw table to a model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from oddsmith.encoding.specs import ColumnSpec
from oddsmith.errors import DataError
from oddsmith.fitting.estimation import estimate
from oddsmith.fitting.shrinkage import Shrinkage
from oddsmith.fitting.start import prepare
from oddsmith.fitting.task import Task, task_for
from oddsmith.fitting.tuning import tuned
from oddsmith.forks import plain_work
from oddsmith.model.estimate import Penalty, check_penalty
from oddsmith.model.model import Model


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
        Ridge, the lasso or the elastic net, on the standardised terms.
    method
        "auto" is maximum likelihood, unless no maximum exists: then it is Firth's estimate or
        a weak prior. "ml" raises `SeparationError` in that case. "firth" is always Firth's.
    """
    check_estimate(method, penalty)
    with (
        plain_work(),
        task_for(
            data,
            target,
            inputs=inputs,
            columns=columns,
            interactions=interactions,
            reference=reference,
            reference_class=reference_class,
            weights=weights,
            offset=offset,
            intercept=intercept,
        ) as task,
    ):
        return fitted(task, method, penalty)


def check_estimate(method: object, penalty: object) -> None:
    if method not in ("auto", "ml", "firth"):
        raise DataError(f"`method` is 'auto', 'ml' or 'firth', not {method!r}.")
    check_penalty(penalty)
    if penalty is not None and method != "auto":
        raise DataError(f"A penalty cannot be combined with method={method!r}. Pass one of them.")


def fitted(task: Task, method: Literal["auto", "ml", "firth"], penalty: Penalty | None) -> Model:
    penalty = None if penalty is None or penalty.strength == 0 else penalty
    rows = task.encoded(penalty is not None)
    if penalty is not None:
        if penalty.strength == "auto":
            penalty = Penalty(tuned(Shrinkage(rows, penalty.l1_ratio)), penalty.l1_ratio)
        if penalty.l1_ratio or rows.is_wide:
            return Shrinkage(rows, penalty.l1_ratio).fitted([float(penalty.strength)])[0]
    result, matrices = estimate(prepare(rows), rows.response, method, penalty, rows.notes)
    return Model(rows.encoding, rows.response, result, matrices, rows.notes)
