"""Pearson's statistic and the deviance, against the model that fits every group exactly."""

import math
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith import progress
from oddsmith.inference.diagnostics import misfits
from oddsmith.inference.reading import Given, observed_rows
from oddsmith.inference.rows import Rows, Run, Share, Sums
from oddsmith.inference.terms import chi_squared_p, numbers
from oddsmith.inference.training import has_same_loss, how_counts_differ
from oddsmith.inference.validity import check_choice, check_model, why_no_likelihood
from oddsmith.model.model import Model
from oddsmith.native import Floats
from oddsmith.solver.blocks import Block

Keys = NDArray[np.uint64]

_ENOUGH_PER_CELL = 5


def goodness_of_fit(
    model: Model,
    data: Any,
    by: Literal["row", "pattern"] = "row",
    *,
    target: Any = None,
    weights: Any = None,
    offset: Any = None,
) -> pl.DataFrame:
    """Pearson's statistic and the deviance, with `groups`, `df`, `p`, and a `note` on that p.

    Parameters
    ----------
    data
        Any rows. The model's coefficients cost degrees of freedom only on its own.
    by
        "row" is as in R, SAS and statsmodels. "pattern" first pools the rows that agree in every
        input and the offset, as Stata's `estat gof` does.
    target, weights, offset
        Names or arrays. By default, the columns that training had.
    """
    check_model(model)
    check_choice("by", by, "row", "pattern")
    given, remarks = Given(target, weights, offset), []
    with progress.shown("Reading"), observed_rows(model, data, given) as (rows, outcomes):
        total = _by_row if by == "row" else _by_pattern
        *statistics, groups, loss = total(rows, model.scorer.weights)
    cases = float(outcomes.class_totals.sum())
    df = groups * (model.n_classes - 1)
    if reason := why_no_likelihood(model):
        df, remarks = math.nan, [f"The test is withheld: {reason}"]
    elif how_counts_differ(model, outcomes) is None and has_same_loss(model, loss):
        df -= model.coefficients.size
    else:
        remarks.append("These are not the training rows, so no coefficient is taken off df.")
    is_tested = df > 0 and cases > groups * (1 + 1e-9)
    if df <= 0:
        remarks.append("The model has a term for every group, so there is nothing to test.")
    elif df > 0 and not is_tested:
        remarks.append("With one case in each group, neither statistic is chi-squared.")
    elif is_tested and cases < _ENOUGH_PER_CELL * groups * model.n_classes:
        remarks.append(f"The p-values are rough, with {cases / groups:.3g} cases to a group.")
    return pl.DataFrame(
        {
            "test": ["pearson", "deviance"],
            "statistic": numbers(statistics),
            "groups": numbers([groups] * 2),
            "df": numbers([df] * 2),
            "p": chi_squared_p(statistics, [df if is_tested else math.nan] * 2),
            "note": pl.Series([" ".join(remarks) or None] * 2, dtype=pl.String),
        }
    )


def _totals(observed: Floats, logs: Floats, repeats: Floats) -> Sums:
    """Pearson's statistic, the deviance, the number of groups and the loss."""
    cells, deviances = misfits(observed, logs)
    losses = -(observed * logs).sum(axis=0)
    return [repeats @ (cells**2).sum(axis=0), repeats @ deviances, repeats.sum(), repeats @ losses]


def _by_row(rows: Rows, weights: Floats) -> Sums:
    def total(run: Run) -> Sums:
        observed = run.observed(len(weights) + 1)
        return _totals(observed, run.log_probabilities(weights), run.block.amounts)

    return rows.sum(total)


def _by_pattern(rows: Rows, weights: Floats) -> Sums:
    def patterns(share: Share) -> tuple[Keys, Floats, Floats]:
        return _pooled(
            [
                (
                    _keys(run.block),
                    run.observed(len(weights) + 1) * run.block.amounts,
                    run.log_probabilities(weights),
                )
                for run in share.runs()
            ]
        )

    keys, observed, logs = _pooled(list(rows.results(patterns)))
    with np.errstate(all="ignore"):
        return _totals(observed, logs, np.ones(len(keys)))


def _pooled(parts: list[tuple[Keys, Floats, Floats]]) -> tuple[Keys, Floats, Floats]:
    keys, observed, logs = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
    distinct, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return distinct, np.array([np.bincount(groups, own) for own in observed]), logs[:, firsts]


def _keys(block: Block) -> Keys:
    """A 64-bit hash of each row of the design, with its offset."""
    keys = np.zeros(len(block), np.uint64)
    offset = [] if block.offset is None else [block.offset]
    for values in (*block.numbers()[1:], *block.codes.T, *offset):
        keys = _stirred(keys ^ _bits(values))
    if block.sparse is not None:
        holders, slots, values, top = block.sparse.by_entry
        entries = _stirred(_stirred(_bits(slots + 1)) ^ _bits(values))
        np.add.at(keys, holders - top, entries * (values != 0))  # They come in any order.
    return keys


def _bits(values: Any) -> Keys:
    return (values + 0.0).view(np.uint64)  # Adding zero turns -0.0 into 0.0.


def _stirred(keys: Any) -> Keys:
    """SplitMix64's output function."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> 31)
