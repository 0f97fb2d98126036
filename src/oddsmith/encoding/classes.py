"""Learning the classes of a target, and which rows can be used."""

from typing import Any

import polars as pl
from msgspec.structs import replace

from oddsmith.encoding import identifiers, text_types
from oddsmith.encoding.inputs import StateInput
from oddsmith.encoding.outcomes import ClassCounts, Labels
from oddsmith.encoding.response import (
    Outcomes,
    Response,
    by_chunk,
    count_columns,
    fetch,
    is_counts,
)
from oddsmith.encoding.specs import PLAIN_STATES, Continuous, Counts, Discretized, Nested, Spec
from oddsmith.encoding.spellings import Matcher
from oddsmith.encoding.states import as_states, learn_states, with_details, with_reference
from oddsmith.encoding.statistics import MOST_TALLIED
from oddsmith.encoding.usable import Weighting
from oddsmith.errors import DataError, LimitError
from oddsmith.notes import Note, names, quoted
from oddsmith.tables.columns import ArrayColumn, Column
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.text import FEW_VALUES

MOST_CLASSES = 1000
TINY_CLASS = 5


def learn_response(
    data: Dataset,
    target: Any,
    spec: Spec | None,
    reference: object,
    weights: Any,
    offset: Any,
    notes: list[Note],
) -> tuple[Response, Outcomes]:
    amounts = weights, offset, *(target.names if isinstance(target, Counts) else ())
    data = text_types.settled(data, text_types.amount_readings(data, amounts))
    rows = Weighting(data, weights, offset)
    if is_counts(target):
        response, outcomes = _counts(data, rows, target, reference, notes)
    else:
        response, outcomes = _labels(data, rows, target, spec, reference, notes)
    name = response.target.name
    totals = outcomes.class_totals.tolist()
    if min(totals) < TINY_CLASS and len(totals) > 2 and weights is None:
        tiny = [
            response.classes[k]
            for k, n in zip(response.solver_order, totals, strict=True)
            if n < TINY_CLASS
        ]
        message = (
            f"In {quoted(name)}, under {TINY_CLASS} cases have the class {names(tiny)}. "
            "Check for a slip, since so few give unreliable estimates."
        )
        notes.append(Note("class", (name,), message))
    if weights is not None:
        message = "Weights are read as frequencies: a row with weight 3 counts as three rows."
        notes.append(Note("weights", (rows.weights_name,) if rows.weights_name else (), message))
        response = replace(response, weights=rows.weights_name, has_weights=True)
    if offset is not None:
        response = replace(response, offset=rows.offset_name, has_offset=True)
    return response, outcomes


def _labels(
    data: Dataset,
    rows: Weighting,
    target: Any,
    spec: Spec | None,
    reference: object,
    notes: list[Note],
) -> tuple[Response, Outcomes]:
    head, target_of = data.head, by_chunk(data, target, "target")
    source, column = fetch(head, target_of(head), "target")
    name = source or str(getattr(target, "name", None) or "y")
    if column.kind in ("other", "nested") or isinstance(spec, Continuous | Nested):
        raise DataError(
            f"The target {quoted(name)} must hold class labels: text, numbers or booleans. For a "
            "continuous target or a nested table, use `mine`."
        )
    conversion, exact = text_types.UNCHANGED, as_states(spec).exact
    if source is not None and (head.untyped or isinstance(spec, Discretized)):
        conversion = text_types.conversion_for(
            rows.weighted(data), source, spec or PLAIN_STATES, []
        )

    labels = Labels(
        data,
        rows,
        column if data.chunks is None else target,
        lambda table, own: conversion(own, table.keep),
        exact,
    )
    census, present = labels.census, labels.weights
    rows.report(census, name, head.source, notes)
    if len(present) > MOST_TALLIED:  # No folding of spellings will save these.
        _check_classes(name, list(present), census.used, spec, data.chunks is not None)
    classes = with_details(learn_states(name, present, as_states(spec), notes), conversion.details)
    _check_classes(name, list(classes.states), max(census.used, sum(present.values())), spec)
    if reference is not None:
        classes = with_reference(classes, reference)

    floats = any(isinstance(c, float) for c in classes.states) or (
        not head.untyped and conversion.buckets is None and holds_floats(column)
    )
    response = Response("labels", classes, (source,) if source else (), float_labels=floats)
    ranks, matcher = {k: rank for rank, k in enumerate(response.solver_order)}, Matcher(classes)
    by_value = {value: ranks[matcher.code(value)] for value in present}
    return response, labels.outcomes(by_value, len(ranks))


def holds_floats(column: Column) -> bool:
    if isinstance(column, ArrayColumn):
        return column.values.dtype.kind == "f"
    return column.kind == "number" and column.dtype() in (
        pl.Float32,
        pl.Float64,
    )


def _check_classes(
    name: str, classes: list[Any], cases: float, spec: Spec | None, are_some: bool = False
) -> None:
    count = len(classes)
    many = f"{count:,}" + " or more" * are_some
    if None in classes:
        raise DataError(
            f"`states` cannot narrow the target {quoted(name)}. Recode its classes first."
        )
    if count == 1:
        raise DataError(
            f"The target {quoted(name)} has only one class, {quoted(classes[0])}, in the rows "
            "that are used. A fit needs rows of at least two classes."
        )
    limit = f" A fit is limited to {MOST_CLASSES:,} classes." if count > MOST_CLASSES else ""
    if spec is None and count > 2 and is_measurement(classes, cases):
        raise (LimitError if limit else DataError)(
            f"The target {quoted(name)} has {many} different values, such as "
            f"{names(classes[:3])}, so it looks like a measurement or an identifier, not "
            f"classes.{limit} Cut it into classes with Discretized(); for proportions use "
            f"Counts(successes, trials=...); or, if these are classes, pass "
            f"columns={{{name!r}: 'discrete'}}."
        )
    if limit:
        raise LimitError(
            f"The target {quoted(name)} has {many} classes.{limit} Group the rare ones."
        )


def is_measurement(classes: list[Any], cases: float) -> bool:
    count = len(classes)
    if any(isinstance(value, float) for value in classes):
        return count > FEW_VALUES / 2 or 2 * count > cases
    if not isinstance(classes[0], int):
        return identifiers.is_text_identifier(count, cases, cases)
    is_numbering = classes[0] in (0, 1) and classes[-1] - classes[0] < 1.1 * count
    if count > FEW_VALUES:
        return not is_numbering or cases < TINY_CLASS * count
    return count > FEW_VALUES / 2 and 2 * count > cases


def _counts(
    data: Dataset, rows: Weighting, target: Any, reference: object, notes: list[Note]
) -> tuple[Response, Outcomes]:
    width = len(target.columns) if isinstance(target, Counts) else target.shape[1]
    if width > MOST_CLASSES:
        raise LimitError(
            f"The target has {width:,} classes, and a fit is limited to {MOST_CLASSES:,}."
        )
    columns = count_columns(data.head, target)
    is_trials = isinstance(target, Counts) and target.trials is not None
    name = columns[0] if is_trials else ", ".join(columns) or "y"

    counts = ClassCounts(data, rows, target)
    totals = counts.totals
    rows.report(counts.census, name, data.head.source, notes)
    if is_trials and counts.may_be_proportions:
        message = (
            f"{quoted(name)} is read as counts, though it looks like proportions. If it is, "
            "multiply it by the trials."
        )
        notes.append(Note("counts", (name,), message))
    states = tuple(range(len(totals))) if is_trials or not columns else columns
    if absent := [state for state, total in zip(states, totals, strict=True) if total == 0]:
        raise DataError(
            f"In the target {quoted(name)}, no case has the class {names(absent)}. A fit needs "
            "cases of every class, and at least two classes."
        )
    kind: Any = "text" if isinstance(states[0], str) else "number"
    classes = StateInput(name, kind, states, tuple((totals / totals.sum()).tolist()), 0)
    if reference is not None:
        classes = with_reference(classes, reference)
    response = Response("trials" if is_trials else "counts", classes, columns)
    return response, counts.outcomes(response.solver_order)
