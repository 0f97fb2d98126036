"""How much each input moves the probabilities."""

from typing import Any, Literal

import numpy as np
import polars as pl
from msgspec.structs import replace
from scipy.special import ndtr

from oddsmith import progress
from oddsmith.errors import warn
from oddsmith.inference.averages import AnySubject, Averager, Effects, OneRow, PlainNumbers, View
from oddsmith.inference.reading import Given, input_rows
from oddsmith.inference.rows import Rows, Run, Sums
from oddsmith.inference.subjects import Products, Subject, subjects_of
from oddsmith.inference.swaps import LARGEST_EFFECT, PlainStates
from oddsmith.inference.terms import numbers
from oddsmith.inference.validity import check_choice, check_model, why_no_errors
from oddsmith.model.model import Model, normal_quantile
from oddsmith.native import Floats
from oddsmith.solver.gram import class_pairs


def marginal_effects(
    model: Model,
    data: Any,
    *,
    at: Literal["rows", "means"] = "rows",
    level: float = 0.95,
    target: Any = None,
    weights: Any = None,
    offset: Any = None,
) -> pl.DataFrame:
    """Each input's effect on the probability, through its interactions, with delta-method errors.

    A number's effect is a derivative, and a state's is the change from the reference state. With
    over two classes every class has its rows; with two, only the one that is modelled.

    Parameters
    ----------
    data
        The rows to average over. They can be any, and need no target.
    at
        "rows" averages the effect over the rows. "means" takes it at the mean of every input.
    target, weights, offset
        Names or arrays. By default, the columns that training had.
    """
    check_model(model)
    check_choice("at", at, "rows", "means")
    z, reason = normal_quantile(level), why_no_errors(model)
    if reason is None and model.matrices is None:
        reason = "this model was saved for scoring only. Use a file that was saved whole."
    subjects, products = subjects_of(model), Products(model.encoding)
    given, with_slopes = Given(target, weights, offset), reason is None
    with progress.shown("Averaging"), input_rows(model, data, given) as rows:
        if at == "rows":
            averagers = _averagers(model, subjects, products, with_slopes, in_blocks=True)
            sums = _summed(rows, model.scorer.weights, averagers)
            found = [own.effects(total) for own, total in zip(averagers, sums, strict=True)]
        else:
            view = _mean_row(rows, model.scorer.weights, products)
            subjects = [_at_own_mean(subject, view.row) for subject in subjects]
            averagers = _averagers(model, subjects, products, with_slopes, in_blocks=False)
            found = [own.effects(own.sums(view)) for own in averagers]
        classes = np.argsort(model.response.solver_order).tolist() if model.n_classes > 2 else [1]
        none = [np.zeros((0, len(classes)))]
        estimates = np.concatenate(none + [own.estimates[:, classes] for own in found])
        errors = np.concatenate(none + [_errors(model, own, classes) for own in found])
    if reason is not None:
        warn(f"The standard errors of the marginal effects are withheld: {reason}")
    ranks = {subject.own[0]: rank for rank, subject in enumerate(subjects)}
    places = [ranks[s.own[0]] for own in averagers for s in own.subjects for _ in s.labels()]
    order = np.argsort(places, kind="stable")
    return _frame(model, subjects, classes, estimates[order].T.ravel(), errors[order].T.ravel(), z)


def _averagers(
    model: Model, subjects: list[Subject], products: Products, with_slopes: bool, in_blocks: bool
) -> list[Averager]:
    weights, layout = model.scorer.weights, model.encoding.layout
    plain_numbers, plain_states = [], []
    averagers: list[Averager] = []
    for subject in subjects:
        is_plain = subject.flag is None and not products.interacts(subject)
        is_coded = in_blocks and layout.states.start <= subject.own[0] < layout.states.stop
        if is_plain and subject.number is not None:
            plain_numbers.append(subject)
        elif is_plain and is_coded and np.abs(weights[:, subject.own]).max() < LARGEST_EFFECT:
            plain_states.append(subject)
        else:
            averagers.append(AnySubject(subject, products, with_slopes))
    if plain_numbers:
        averagers.append(PlainNumbers(plain_numbers, weights, with_slopes))
    if plain_states:
        averagers.append(PlainStates(plain_states, layout, weights, with_slopes))
    return averagers


def _summed(rows: Rows, weights: Floats, averagers: list[Averager]) -> list[Sums]:
    def total(run: Run) -> Sums:
        view = View(run.block, weights)
        return [averager.sums(view) for averager in averagers]

    return rows.sum(total)


def _mean_row(rows: Rows, weights: Floats, products: Products) -> OneRow:
    def total(run: Run) -> Sums:
        block = run.block
        offset = 0.0 if block.offset is None else block.amounts @ block.offset
        return [View(block, weights).summed(block.amounts[None])[0], offset]

    sums, offset = rows.sum(total)
    return OneRow(products.completed(sums / sums[0]), offset / sums[0], weights)


def _at_own_mean(subject: Subject, means: Floats) -> Subject:
    """Where a number can be lacking, the mean row's own value is the mean of those that it has."""
    if subject.flag is None or not (share := float(subject.presence(means[subject.flag]))) > 0:
        return subject
    lacking = subject.lacking
    own = {s: (means[s] - (1 - share) * lacking.get(s, 0.0)) / share for s in subject.own}
    changes = [
        replace(change, to=own) if change.to is None else replace(change, start=own)
        for change in subject.changes
    ]
    return replace(subject, changes=changes)


def _errors(model: Model, effects: Effects, classes: list[int]) -> Floats:
    """(effects, classes)"""
    count = len(effects.estimates)
    if effects.slopes is None or model.matrices is None:
        return np.full((count, len(classes)), np.nan)
    slopes = effects.slopes.reshape(-1, effects.slopes.shape[2]) @ model.scorer.to_slots
    slopes = slopes.reshape(count, -1, slopes.shape[1])
    first, second = class_pairs(model.n_classes).T
    identity, variances = np.eye(model.n_classes), []
    for k in classes:
        pairs = np.flatnonzero((first == k) | (second == k))
        signs = identity[:, first[pairs]] - identity[:, second[pairs]]
        gradients = ((signs[1:] * signs[k]) @ slopes[:, pairs]).reshape(count, -1)
        variances.append((gradients @ model.matrices.covariance * gradients).sum(axis=1))
    return np.sqrt(np.maximum(variances, 0)).T


def _frame(
    model: Model,
    subjects: list[Subject],
    classes: list[int],
    estimates: Floats,
    errors: Floats,
    z: float,
) -> pl.DataFrame:
    labels = [own for subject in subjects for own in subject.labels()]
    names = [model.classes[model.response.solver_order[k]] for k in classes]
    texts = {
        name: pl.Series([own[at] for own in labels] * len(classes), dtype=pl.String)
        for at, name in enumerate(("column", "term", "kind", "reference"))
    }
    with np.errstate(all="ignore"):
        ratios = estimates / errors
    return pl.DataFrame(
        {
            "class": [name for name in names for _ in labels],
            **texts,
            "estimate": numbers(estimates),
            "standard_error": numbers(errors),
            "z": numbers(ratios),
            "p": numbers(2 * ndtr(-np.abs(ratios))),
            "lower": numbers(estimates - z * errors),
            "upper": numbers(estimates + z * errors),
        }
    )
