"""Wald and likelihood-ratio tests of whole columns."""

import math
from typing import Any

import numpy as np
import polars as pl

from oddsmith import progress
from oddsmith.errors import warn
from oddsmith.inference.constrained import Peak
from oddsmith.inference.reading import Given
from oddsmith.inference.terms import Source, by_source, chi_squared_p, numbers
from oddsmith.inference.training import training_rows
from oddsmith.inference.validity import (
    check_model,
    is_robust,
    refuse,
    why_no_errors,
    why_no_likelihood,
)
from oddsmith.model.model import Model
from oddsmith.native import Indices
from oddsmith.notes import names, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.solver.algebra import Cholesky, in_each_class, square

_PURPOSE = "A test of a column"


def column_tests(
    model: Model, data: Any = None, *, target: Any = None, weights: Any = None, offset: Any = None
) -> pl.DataFrame:
    """For each input and each interaction, tests that all of its coefficients are zero, in every
    class. An input's test takes in its interactions, so no choice of reference changes it.

    Parameters
    ----------
    data
        The rows that the model was fitted to, for likelihood-ratio tests. A Firth model's are
        penalised. Without rows there are only Wald tests.
    target, weights, offset
        Names or arrays. By default, the columns that training had.
    """
    check_model(model)
    refuse(_PURPOSE, why_no_errors(model))
    tested = _tested(model)
    with single_threaded_blas:
        wald = [_wald(model, positions) for positions in tested.values()]
    if singular := [name for name, own in zip(tested, wald, strict=True) if math.isnan(own)]:
        warn(
            f"The Wald test of {names(singular)} is withheld: the robust covariance of those terms "
            "is singular. It takes more clusters than terms, and several clusters in each state."
        )
    ratios = [math.nan] * len(tested)
    if data is not None and (reason := why_no_likelihood(model)):
        warn(f"Likelihood-ratio tests are withheld: {reason}")
    elif data is not None:
        given = Given(target, weights, offset)
        with progress.shown("Reading"), training_rows(model, data, given, _PURPOSE) as training:
            peak = Peak(training)
            for row, (name, positions) in enumerate(tested.items()):
                progress.stage(f"Fitting without {quoted(name)}")
                ratios[row] = peak.without(positions, quoted(name))
    df = [len(positions) * (model.n_classes - 1) for positions in tested.values()]
    return pl.DataFrame(
        {
            "column": pl.Series(list(tested), dtype=pl.String),
            "df": pl.Series(df, dtype=pl.Int64),
            "wald": numbers(wald),
            "wald_p": chi_squared_p(wald, df),
            "likelihood_ratio": numbers(ratios),
            "likelihood_ratio_p": chi_squared_p(ratios, df),
        }
    )


def _tested(model: Model) -> dict[str, Indices]:
    """Where the slots of each hypothesis stand among the active ones."""
    encoding = model.encoding
    own = by_source(encoding, model.estimate.active)
    found: dict[Source, list[int]] = {(c,): list(own.get((c,), ())) for c in encoding.by_name}
    for source, positions in own.items():
        if len(source) == 2:
            found[source] = positions
            for name in source:
                found[name,] += positions
    return {":".join(source): np.array(own) for source, own in found.items() if own}


def _wald(model: Model, positions: Indices) -> float:
    weights = model.estimate.weights
    chosen = in_each_class(positions, *weights.shape)
    covariance, values = square(model.whole(_PURPOSE).covariance, chosen), weights.take(chosen)
    if not is_robust(model):
        return float(values @ Cholesky(covariance).solve(values))
    if not (covariance.diagonal() > 0).all():
        return math.nan
    scales = np.sqrt(covariance.diagonal())
    variances, axes = np.linalg.eigh(covariance / scales / scales[:, None])
    return (
        float((values / scales @ axes) ** 2 @ (1 / variances)) if variances[0] > 1e-11 else math.nan
    )
