"""Residuals and influence, with a row of results for each row of the data."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from scipy.special import xlogy

from oddsmith import progress
from oddsmith.encoding.maps import each_class
from oddsmith.errors import LimitError
from oddsmith.inference.reading import Given, observed_rows
from oddsmith.inference.rows import Rows, Run, Share, Sums, added
from oddsmith.inference.terms import modelled_classes, numbers
from oddsmith.inference.training import Training, training_rows
from oddsmith.inference.validity import check_model, refuse, why_no_errors
from oddsmith.model.model import Model
from oddsmith.native import Floats, Indices
from oddsmith.solver.gram import QuadraticForms, class_pairs
from oddsmith.solver.likelihood import pair_covariances

MOST_DFBETAS = 500_000_000
#: A row whose leverage is closer to 1 than this decides a coefficient alone.
_ALONE = 1e-9


def residuals(
    model: Model, data: Any, *, target: Any = None, weights: Any = None, offset: Any = None
) -> pl.DataFrame:
    """`pearson` and `deviance` residuals, for any rows and any model.

    With over two classes they have no sign, and `pearson_<class>` gives each class's part. A row
    with a weight gets the values of one of its repeats, and one that a fit leaves out gets nulls.
    """
    check_model(model)
    own, names = model.scorer.weights, _residual_names(model)
    given, order = Given(target, weights, offset), np.argsort(model.response.solver_order)

    def measure(run: Run) -> tuple[list[Floats], Sums]:
        return _residuals(run.observed(len(order)), run.log_probabilities(own), order), []

    with progress.shown("Reading"), observed_rows(model, data, given) as (rows, _):
        return _by_row(rows, names, measure)[0]


def influence(
    model: Model,
    data: Any,
    *,
    dfbetas: bool = False,
    target: Any = None,
    weights: Any = None,
    offset: Any = None,
) -> pl.DataFrame:
    """The columns of `residuals`, then `standardized_pearson`, `leverage` and `cooks_distance`.

    Parameters
    ----------
    data
        The rows that the model was fitted to, in any order.
    dfbetas
        Adds a column for each coefficient: how far the row raises it, in standard errors.
    target, weights, offset
        Names or arrays. By default, the columns that training had.
    """
    check_model(model)
    if reason := why_no_errors(model):
        refuse("Influence", f"{reason} `residuals` holds for any model.")
    names = [*_residual_names(model), "standardized_pearson", "leverage", "cooks_distance"]
    if dfbetas:
        if model.n_rows * model.coefficients.size > MOST_DFBETAS:
            raise LimitError(
                f"DFBETAs for {model.n_rows:,} rows and {model.coefficients.size:,} coefficients "
                f"are past the limit of {MOST_DFBETAS:,} cells. Use Cook's distance."
            )
        classes = [f"{c}_" for c in modelled_classes(model)] if model.n_classes > 2 else [""]
        names += [f"dfbetas_{label}{term}" for label in classes for term in model.terms]
    given = Given(target, weights, offset)
    with progress.shown("Reading"), training_rows(model, data, given, "Influence") as training:
        frame, sums = _by_row(training.rows, names, _Deletion(training, dfbetas))
        training.check(*sums)
        return frame


def _residual_names(model: Model) -> list[str]:
    by_class = [f"pearson_{label}" for label in model.classes] if model.n_classes > 2 else []
    return ["pearson", "deviance", *by_class]


def _by_row(
    rows: Rows, names: list[str], measure: Callable[[Run], tuple[list[Floats], Sums]]
) -> tuple[pl.DataFrame, Sums]:
    def measured(share: Share) -> tuple[Indices, Floats, Sums]:
        places = [(batch.table.first_row or 0) + batch.positions() for batch in share.batches]
        values, sums = zip(*map(measure, share.runs()), strict=True)
        totals = [sum(own) for own in zip(*sums, strict=True)]
        return np.concatenate(places), np.concatenate(values, axis=1), totals

    out, total = np.full((len(names), rows.data.n_rows), np.nan), None
    for places, values, sums in rows.results(measured):
        is_run = places[-1] - places[0] == len(places) - 1
        out[:, slice(places[0], places[-1] + 1) if is_run else places] = values
        total = added(total, sums)
    return pl.DataFrame(dict(zip(names, map(numbers, out), strict=True))), total or []


def misfits(observed: Floats, logs: Floats) -> tuple[Floats, Floats]:
    """For (classes, groups) of counts and log probabilities: each cell's Pearson residual, and
    each group's deviance."""
    trials = observed.sum(axis=0)
    roots = np.sqrt(trials) * np.exp(logs / 2)
    cells = np.divide(observed, roots, out=np.zeros_like(roots), where=observed > 0) - roots
    deviances = 2 * (xlogy(observed, observed / trials) - observed * logs).sum(axis=0)
    return cells, np.maximum(deviances, 0)


def _residuals(observed: Floats, logs: Floats, order: Indices) -> list[Floats]:
    cells, deviances = misfits(observed, logs)
    sizes = [np.sqrt((cells**2).sum(axis=0)), np.sqrt(deviances)]
    if len(cells) > 2:
        return [*sizes, *cells[order]]
    return [np.copysign(size, cells[1] - cells[0]) for size in sizes]


class _Deletion:
    """One Newton step from the estimate, without a row (Pregibon, 1981).

    With r the row's residuals, W their covariance and S that of its logits, the weights move
    by V (u ⊗ x), where (I - WS) u = r.
    """

    def __init__(self, training: Training, with_dfbetas: bool) -> None:
        model, self.weights = training.model, training.weights
        self.order, self.size = np.argsort(model.response.solver_order), len(training.free)
        covariance = np.zeros((self.weights.size, self.weights.size))
        covariance[np.ix_(training.free, training.free)] = training.covariance
        pairs = pair_covariances(covariance, model.n_classes)
        self.forms, self.changes = QuadraticForms(model.encoding.layout, pairs), []
        if with_dfbetas:
            errors = np.sqrt(each_class(training.to_terms, training.covariance).diagonal())
            by_class = np.split(covariance[training.free], len(self.weights))
            changes = np.concatenate([training.to_terms @ own for own in by_class])
            by_class = np.split(changes / errors[:, None], len(self.weights), axis=1)
            self.changes = list(map(np.ascontiguousarray, by_class))

    def __call__(self, run: Run) -> tuple[list[Floats], Sums]:
        classes, block = len(self.order), run.block
        observed, logs = run.observed(classes), run.log_probabilities(self.weights)
        trials, chances = observed.sum(axis=0), np.exp(logs)
        first, second = class_pairs(classes).T
        gaps = self.forms.of(block, slice(0, len(first)))
        leverage = trials * (chances[first] * chances[second] * gaps).sum(axis=0)
        columns = _residuals(observed, logs, self.order)
        if classes == 2:
            rest = np.where(leverage < 1 - _ALONE, 1 - leverage, np.nan)
            moves = ((observed[1] * chances[0] - observed[0] * chances[1]) / rest)[None]
            standardized, distances = columns[0] / np.sqrt(rest), moves[0] ** 2 * gaps[0]
        else:
            moves, standardized, distances = _among_classes(observed, chances, gaps)
        columns += [standardized, leverage, distances / self.size]
        if self.changes:
            pairs = zip(moves, self.changes, strict=True)
            columns.extend(np.sum([move * block.products(own) for move, own in pairs], axis=0))
        return columns, list(run.scored(self.weights)[:2])


def _among_classes(
    observed: Floats, chances: Floats, gaps: Floats
) -> tuple[Floats, Floats, Floats]:
    """u, the standardised residual and u'Su, from the variance of each pair's log odds."""
    classes, n_rows = chances.shape
    first, second = class_pairs(classes).T
    variances = np.zeros((n_rows, classes, classes))
    variances[:, first, second] = variances[:, second, first] = gaps.T
    spread = (variances[:, 1:, :1] + variances[:, :1, 1:] - variances[:, 1:, 1:]) / 2
    expected = (observed.sum(axis=0) * chances).T
    centred = spread - chances[1:].T[:, None, :] @ spread
    system = np.eye(classes - 1) - expected[:, 1:, None] * centred
    is_alone = ~(np.linalg.det(system) > _ALONE)
    system[is_alone] = np.eye(classes - 1)
    moves = np.linalg.solve(system, (observed.T - expected)[:, 1:, None])[:, :, 0]
    moves[is_alone] = np.nan
    ratios = np.divide(observed.T, expected, out=np.zeros_like(expected), where=observed.T > 0)
    squares = (moves * (ratios[:, 1:] - ratios[:, :1])).sum(axis=1)
    return moves.T, np.sqrt(np.maximum(squares, 0)), np.einsum("ik,ikm,im->i", moves, spread, moves)
