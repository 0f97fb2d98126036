"""Covariances that do not rely on the model being right, or on the rows being independent."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding.maps import each_class
from oddsmith.encoding.response import check_alignment, column_names
from oddsmith.errors import DataError, warn
from oddsmith.inference.clusters import cluster_sums, numbered
from oddsmith.inference.reading import Given
from oddsmith.inference.rows import Share, Sums
from oddsmith.inference.training import Training, training_rows
from oddsmith.inference.validity import ROBUST, check_model
from oddsmith.model.model import Model
from oddsmith.native import Floats
from oddsmith.notes import Note, counted, names, quoted
from oddsmith.solver.algebra import square
from oddsmith.solver.gram import Gram
from oddsmith.solver.likelihood import from_pairs

_PURPOSE = "A robust covariance"
CELLS_WORTH_COMPILING, _MANY_NUMBERS = 4_000_000, 16


def robust_covariance(
    model: Model,
    data: Any,
    cluster: Any = None,
    *,
    target: Any = None,
    weights: Any = None,
    offset: Any = None,
) -> Floats:
    """The sandwich estimate of `model.covariance`, with Stata's factor of n/(n - 1) or G/(G - 1).

    Parameters
    ----------
    data
        The rows that the model was fitted to, in any order.
    cluster
        A column's name or an array: labels for the groups within which rows may be correlated.
    target, weights, offset
        Names or arrays. By default, the columns that training had.
    """
    return _sandwich(model, data, cluster, Given(target, weights, offset))[0]


def with_robust_errors(
    model: Model,
    data: Any,
    cluster: Any = None,
    *,
    target: Any = None,
    weights: Any = None,
    offset: Any = None,
) -> Model:
    """The same model with `robust_covariance` as its covariance, which its summary, `table`,
    `predict_interval`, `marginal_effects` and the Wald tests of `column_tests` then use."""
    given = Given(target, weights, offset)
    of_terms, of_weights, n_clusters = _sandwich(model, data, cluster, given)
    errors = np.sqrt(np.maximum(of_terms.diagonal(), 0)).reshape(model.coefficients.shape)
    message = "Standard errors are robust"
    if n_clusters is not None:
        message += f", and allow for {counted(n_clusters, 'cluster')}"
        message += f" in {quoted(cluster)}" if isinstance(cluster, str) else ""
    message += ". The likelihood ratio, AIC and BIC still take the rows as independent."
    note = Note(ROBUST, tuple(column_names(cluster)), message)
    return Model(
        model.encoding,
        model.response,
        replace(model.estimate, standard_errors=errors),
        replace(model.whole(_PURPOSE), covariance=np.ascontiguousarray(of_weights)),
        [*(own for own in model.notes if own.kind != ROBUST), note],
    )


def _sandwich(
    model: Model, data: Any, cluster: Any, given: Given
) -> tuple[Floats, Floats, int | None]:
    """The covariance of the coefficients, that of the weights, and the number of clusters."""
    check_model(model)
    check_alignment(data, {"cluster": cluster})
    with (
        progress.shown("Summing the scores"),
        training_rows(model, data, given, _PURPOSE, column_names(cluster)) as training,
    ):
        if model.response_type != "labels" and model.n_rows <= model.n_coefficients:
            raise DataError(
                f"{_PURPOSE} comes from how rows of counts miss their expected values, and with a "
                "term for every row none does. Use the model's own errors, or a row for each case."
            )
        if cluster is None:
            n_clusters, (loss, gradient, squares, units) = None, _row_sums(training)
        else:
            rows, units = numbered(training.rows, cluster)
            loss, gradient, squares = cluster_sums(rows, units, training.weights, training.free)
            n_clusters = units
        training.check(loss, gradient)
        if units <= 1 + 1e-9:
            raise DataError(
                f"The weights add up to {units:g}, but they are frequencies, and a robust "
                "covariance needs several cases. For sampling weights, pass a row number as "
                "`cluster`."
            )
        _warn_of_separation(model)
        bread = training.covariance
        covariance = bread @ squares @ bread
        covariance = (covariance + covariance.T) * (units / (units - 1) / 2)
        return each_class(training.to_terms, covariance), training.for_model(covariance), n_clusters


def _row_sums(training: Training) -> Sums:
    """The loss, its gradient, the sum of squares of the rows' gradients, and how many rows."""
    weights, layout = training.weights, training.model.encoding.layout
    classes = len(weights) + 1
    is_large = training.model.n_rows * layout.n_dense > CELLS_WORTH_COMPILING
    in_place = is_large and classes == 2 and layout.n_slots == layout.n_dense > _MANY_NUMBERS

    def total(share: Share) -> Sums:
        loss, gradient, gram, count = 0.0, np.zeros(weights.shape), Gram(layout, classes), 0.0
        for run in share.runs(in_place):
            more, slope, residuals = run.scored(weights)
            repeats = run.block.amounts
            loss, gradient, count = loss + more, gradient + slope, count + repeats.sum()
            # Residuals add up to zero over the classes, so rr' is a sum over pairs of classes
            # with the weights -r_k * r_m. Two classes have the one weight r * r.
            if in_place:
                from oddsmith.solver.squares import squares

                gram.dense[0] += squares(run.block, residuals[0] / np.sqrt(repeats))
            elif classes == 2:
                gram.add(run.block, np.concatenate([residuals, residuals]), 1 / repeats)
            else:
                factors = np.vstack([-residuals.sum(axis=0), residuals])
                gram.add(run.block, factors, -1 / repeats, signed=True)
        return [loss, gradient, gram, count]

    loss, gradient, gram, count = training.rows.sum_shares(total)
    return [loss, gradient, square(from_pairs(gram.matrices(), classes), training.free), count]


def _warn_of_separation(model: Model) -> None:
    if found := [note for note in model.notes if note.kind == "separation"]:
        warn(
            f"The rows that {names(found[0].columns) or 'the inputs'} separate have almost no "
            "residual, so robust errors of those terms are too small. Use `profile_intervals` for "
            "them."
        )
