"""How far each term, or each column, repeats the others."""

from typing import Any, Literal

import numpy as np
import polars as pl

from oddsmith import progress
from oddsmith.encoding.maps import each_class, to_scoring_slots, to_terms
from oddsmith.errors import LimitError
from oddsmith.inference.reading import Given, input_rows
from oddsmith.inference.rows import Share, Sums
from oddsmith.inference.terms import by_source
from oddsmith.inference.validity import check_choice, check_model
from oddsmith.model.model import Model
from oddsmith.native import Floats, Indices
from oddsmith.solver.algebra import Cholesky, dependence, square
from oddsmith.solver.gram import Gram

MOST_TERMS = 10_000


def variance_inflation(
    model: Model,
    data: Any,
    by: Literal["term", "column"] = "term",
    *,
    target: Any = None,
    weights: Any = None,
) -> pl.DataFrame:
    """Variance inflation factors of the design: 1 / (1 - R²) of each term on all the others.

    With `by="column"`, Fox and Monette's generalised factor for each input and interaction, which
    no choice of reference changes. Without an intercept, R² is about zero instead of the mean.

    Parameters
    ----------
    data
        Any rows. They need no target.
    target, weights
        Names or arrays. By default, the columns that training had.
    """
    check_model(model)
    check_choice("by", by, "term", "column")
    encoding, terms = model.encoding, model.estimate.terms
    if len(terms) > MOST_TERMS:
        raise LimitError(
            f"Variance inflation takes a matrix over the terms, and {len(terms):,} are more than "
            f"the limit of {MOST_TERMS:,}. Fit the inputs in question on their own."
        )
    first, layout = int(encoding.intercept), encoding.layout

    def total(share: Share) -> Sums:
        gram = Gram(layout, 2)
        for run in share.runs():
            gram.add(run.block, np.ones((2, len(run.block))), run.block.amounts)
        return [gram]

    given = Given(target, weights, None)
    with progress.shown("Reading"), input_rows(model, data, given, with_offset=False) as rows:
        (gram,) = rows.sum_shares(total)
        squares = each_class(to_scoring_slots(encoding, terms).T, gram.matrices()[0])
        aliases = np.zeros((0, 0)) if model.matrices is None else model.matrices.aliases
        to_raw = to_terms(encoding, terms, terms, aliases) @ np.eye(len(terms))
        factors = _Factors(squares, to_raw, first)
        sources = by_source(encoding, terms[first:])
        if by == "term":
            columns = {at: ":".join(source) for source, own in sources.items() for at in own}
            return pl.DataFrame(
                {
                    "column": [columns[at] for at in range(len(columns))],
                    "term": list(model.terms[first:]),
                    "vif": [factors.of(np.array([at])) for at in range(len(columns))],
                },
                {"column": pl.String, "term": pl.String, "vif": pl.Float64},
            )
        return pl.DataFrame(
            {
                "column": [":".join(source) for source in sources],
                "df": [len(own) for own in sources.values()],
                "gvif": [factors.of(np.array(own)) for own in sources.values()],
            },
            {"column": pl.String, "df": pl.Int64, "gvif": pl.Float64},
        ).with_columns(adjusted=pl.col("gvif") ** (0.5 / pl.col("df")))


class _Factors:
    """The sums are centred and inverted over the slots, which keep their digits."""

    def __init__(self, squares: Floats, to_raw: Floats, first: int) -> None:
        found = dependence(squares)
        kept = np.setdiff1d(np.arange(len(squares)), found.dependent)
        inverse = np.zeros_like(squares)
        if len(kept):
            inverse[np.ix_(kept, kept)] = Cholesky(square(squares, kept)).inverse()
        moved = to_raw @ found.null_vectors
        sizes = np.abs(to_raw) @ np.abs(found.null_vectors)
        self._is_aliased = (np.abs(moved) > 1e-6 * sizes).any(axis=1)[first:]
        self._variances = (to_raw @ inverse @ to_raw.T)[first:, first:]
        if first:
            squares = squares - np.outer(squares[0], squares[0] / squares[0, 0])
        to_slots = np.linalg.inv(to_raw)[first:, first:]
        self._squares = to_slots.T @ squares[first:, first:] @ to_slots

    def of(self, terms: Indices) -> float:
        """The squared volume of their confidence region, over what it would be on their own."""
        if self._is_aliased[terms].any():
            return np.inf
        logs = [
            np.linalg.slogdet(square(own, terms))[1] for own in (self._variances, self._squares)
        ]
        with np.errstate(over="ignore"):
            return float(np.exp(sum(logs)))
