"""Likelihood-ratio tests between nested models."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from oddsmith.encoding.inputs import Input, NestedInput, NumberInput, StateInput
from oddsmith.errors import DataError, warn
from oddsmith.inference.constrained import Peak
from oddsmith.inference.reading import Given
from oddsmith.inference.terms import by_source, chi_squared_p, numbers
from oddsmith.inference.training import training_rows
from oddsmith.inference.validity import check_model, refuse, why_no_likelihood
from oddsmith.model.model import Model
from oddsmith.notes import quoted

_PURPOSE = "A comparison of likelihoods"


def compare(
    *models: Model, data: Any = None, target: Any = None, weights: Any = None, offset: Any = None
) -> pl.DataFrame:
    """Models of the same rows, from the smallest up, each tested against the one before it.

    `model` in the result is a model's place among the arguments, from 0.

    Parameters
    ----------
    data
        The rows that the models were fitted to. Only Firth models need them, because their test
        is a new fit under the larger model's penalty.
    target, weights, offset
        Names or arrays. By default, the columns that training had.
    """
    if len(models) == 1 and isinstance(models[0], list | tuple):
        models = tuple(models[0])
    if not all(isinstance(model, Model) for model in models[1:]) or len(models) < 2:
        raise DataError(
            "`compare` takes two or more models, and any rows by name, as in "
            "compare(smaller, larger, data=table)."
        )
    for model in models:
        check_model(model)
        refuse(_PURPOSE, why_no_likelihood(model))
    order = sorted(range(len(models)), key=lambda place: models[place].n_coefficients)
    ranked, given = [models[place] for place in order], Given(target, weights, offset)
    statistics, df = [math.nan], [math.nan]
    for first, second in pairwise(order):
        smaller, larger, pair = models[first], models[second], f"odels {first} and {second}"
        if difference := _how_rows_differ(smaller, larger):
            raise DataError(
                f"M{pair} were not fitted to the same rows: they differ in {difference}. Fit both "
                "to one table, with the same target, weights and offset."
            )
        if reason := _why_not_nested(smaller, larger):
            warn(f"The test between m{pair} is withheld: {reason} Compare their AIC or BIC.")
        statistics.append(math.nan if reason else _statistic(smaller, larger, data, given))
        df.append(math.nan if reason else larger.coefficients.size - smaller.coefficients.size)
    return pl.DataFrame(
        {
            "model": order,
            "n_parameters": [model.coefficients.size for model in ranked],
            "log_likelihood": [model.log_likelihood for model in ranked],
            "aic": [model.aic for model in ranked],
            "bic": [model.bic for model in ranked],
            "df": numbers(df).cast(pl.Int64),
            "likelihood_ratio": numbers(statistics),
            "p": chi_squared_p(statistics, df),
        }
    )


def _totals(model: Model) -> Any:
    return model.estimate.class_totals[np.argsort(model.response.solver_order)]


def _how_rows_differ(a: Model, b: Model) -> str | None:
    if a.classes != b.classes:
        return "their classes"
    if a.n_rows != b.n_rows:
        return f"the number of rows, {a.n_rows:,} and {b.n_rows:,}"
    if not np.allclose(_totals(a), _totals(b), rtol=1e-9, atol=0):
        return "the totals of their classes"
    same_null = math.isclose(a.null_log_likelihood, b.null_log_likelihood, rel_tol=1e-7)
    if a.response.has_offset != b.response.has_offset or (
        a.encoding.intercept == b.encoding.intercept and not same_null
    ):
        return "their offsets"
    for name, own in a.encoding.by_name.items():
        if not _has_same_values(own, b.encoding.by_name.get(name)):
            return f"the values of {quoted(name)}"
    return None


def _has_same_values(a: Input, b: Input | None) -> bool:
    if isinstance(a, NumberInput) and isinstance(b, NumberInput):
        return math.isclose(a.scale, b.scale, rel_tol=1e-6)
    if isinstance(a, StateInput) and isinstance(b, StateInput) and a.states == b.states:
        return np.allclose(a.shares, b.shares, rtol=1e-9, atol=0)
    return True


def _sources(model: Model) -> set[frozenset[str]]:
    """Of the terms. The states of a full factor add up to the constant."""
    found = set(map(frozenset, by_source(model.encoding, model.estimate.active)))
    return found if model.encoding.full_factor is None else found | {frozenset()}


def _why_not_nested(smaller: Model, larger: Model) -> str | None:
    encoding = larger.encoding
    declared = {frozenset([name]) for name in encoding.by_name} | _sources(larger)
    declared |= set(map(frozenset, encoding.description.interactions))
    for source in sorted(_sources(smaller) - declared, key=sorted):
        lacking = quoted(":".join(sorted(source))) if source else "intercept"
        return f"they are not nested, since the larger has no {lacking}."
    for name in smaller.encoding.columns_of(smaller.estimate.active):
        if not _is_within(smaller.encoding.by_name[name], encoding.by_name[name]):
            return f"they are not nested, since they read {quoted(name)} in different ways."
    if smaller.n_coefficients == larger.n_coefficients:
        return "they have the same number of terms."
    return None


def _is_within(coarse: Input, fine: Input) -> bool:
    """Whether the second reading of a column can express all that the first does."""
    if isinstance(coarse, NestedInput) or isinstance(fine, NestedInput):
        is_same_filter = getattr(coarse, "filter", 0) == getattr(fine, "filter", 0)
        return is_same_filter and {a.label for a in coarse.atoms()} <= {
            a.label for a in fine.atoms()
        }
    if isinstance(coarse, StateInput) and coarse.kind == "existence":
        return not (isinstance(fine, StateInput) and fine.pooled)
    if isinstance(fine, NumberInput):
        return isinstance(coarse, NumberInput)
    if fine.buckets is None and not fine.pooled and fine.kind != "existence":
        return not isinstance(coarse, StateInput) or fine.exact or not coarse.exact
    if isinstance(coarse, NumberInput):
        return False
    if coarse.buckets is not None and fine.buckets is not None:
        return set(coarse.buckets.cuts) <= set(fine.buckets.cuts)
    return coarse.buckets is fine.buckets and set(coarse.states) <= set(fine.states)


def _statistic(smaller: Model, larger: Model, data: Any, given: Given) -> float:
    if smaller.method == larger.method == "ml":
        statistic = 2 * (larger.log_likelihood - smaller.log_likelihood)
        if statistic < 1e-7 * smaller.log_likelihood:
            raise DataError(
                "The larger model fits worse than the smaller, which nested models of the same "
                "rows cannot. Fit both to one table."
            )
        return max(statistic, 0.0)
    if data is None:
        raise DataError(
            "Each Firth model has a penalty of its own, so their likelihoods cannot be subtracted. "
            "Pass the training rows as `data=`, for the penalised likelihood-ratio test."
        )
    kept = _sources(smaller)
    sources = by_source(larger.encoding, larger.estimate.active).items()
    extra = [at for source, own in sources if frozenset(source) not in kept for at in own]
    if len(extra) != larger.n_coefficients - smaller.n_coefficients:
        raise DataError(
            "A Firth model can be tested only against one that leaves out whole inputs or "
            "interactions, and reads the rest in the same way. Declare the columns alike in both."
        )
    with training_rows(larger, data, given, _PURPOSE) as training:
        return Peak(training).without(np.array(extra), "the larger model's extra terms")
