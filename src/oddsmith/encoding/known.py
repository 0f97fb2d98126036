"""Reading a target whose classes are known already."""

from typing import Any

import numpy as np

from oddsmith.encoding import text_types
from oddsmith.encoding.buckets import bucketed
from oddsmith.encoding.inputs import Scalar, StateInput
from oddsmith.encoding.outcomes import ClassCounts, Labels
from oddsmith.encoding.response import Outcomes, Response, count_columns, is_counts
from oddsmith.encoding.spellings import Matcher
from oddsmith.encoding.usable import Weighting
from oddsmith.errors import DataError
from oddsmith.notes import Note, names, quoted
from oddsmith.tables.columns import Column
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.foreign import CodedColumn
from oddsmith.tables.table import Table, spelling_in


def outcome_columns(
    response: Response, target: Any, weights: Any, offset: Any
) -> tuple[Any, Any, Any]:
    """What was given, or else the columns that training had."""
    target = response.as_target() if target is None else target
    if target is None:
        raise DataError("The model was fitted to an array. Pass `target=` for the new rows.")
    return target, *weighting_columns(response, weights, offset)


def weighting_columns(response: Response, weights: Any, offset: Any) -> tuple[Any, Any]:
    weights = response.weights if weights is None else weights
    offset = response.offset if offset is None else offset
    if weights is None and response.has_weights:
        raise DataError(
            "The model was fitted with an array of weights. Pass `weights=` for the new rows, "
            "or `weights=1` if each counts once."
        )
    if offset is None and response.has_offset:
        raise DataError("The model was fitted with an offset. Pass `offset=` for the new rows.")
    if offset is not None and not response.has_offset:
        raise DataError("The model was fitted without an offset, so the new rows cannot have one.")
    return weights, offset


def known_outcomes(
    data: Dataset, rows: Weighting, response: Response, target: Any, notes: list[Note]
) -> Outcomes:
    classes = response.target
    if is_counts(target) != (response.type != "labels"):
        held = "labels" if response.type == "labels" else "counts"
        raise DataError(f"The model was fitted to {held}. Give `target` in the same form.")
    if is_counts(target):
        counts = ClassCounts(data, rows, target)
        order = _in_solver_order(response, count_columns(data.head, target), len(counts.totals))
        rows.report(counts.census, classes.name, data.head.source, notes)
        return counts.outcomes(order)

    def typed(table: Table, column: Column) -> Column:
        return as_in_training(table.replacing({classes.name: column}), classes.name, classes)

    labels, matcher = Labels(data, rows, target, typed, classes.exact), Matcher(classes)
    rows.report(labels.census, classes.name, data.head.source, notes)
    codes = {value: matcher.code(value) for value in labels.weights}
    if unknown := [value for value, code in codes.items() if code == classes.fallback]:
        raise DataError(
            f"The new rows have the class {names(unknown)} of {quoted(classes.name)}, and the "
            f"model knows only {names(response.classes)}. Leave those rows out, or start from a "
            "model of rows that have every class."
        )
    ranks = np.argsort(response.solver_order).tolist()
    return labels.outcomes({value: ranks[code] for value, code in codes.items()}, len(ranks))


def _in_solver_order(response: Response, columns: tuple[str, ...], width: int) -> list[int]:
    """The positions of some columns of counts."""
    if width != len(response.classes):
        raise DataError(
            f"The target needs a count for each of the classes {names(response.classes)}."
        )
    if response.type != "counts" or not (columns and response.columns):
        return response.solver_order
    # Columns come sorted, and another letter case sorts elsewhere.
    spelt = [spelling_in(columns, name) for name in response.columns]
    if None in spelt:
        raise DataError(
            f"The model's classes are {names(response.classes)}, not {names(columns)}. "
            "Give the columns of counts those names."
        )
    return [columns.index(spelt[k]) for k in response.solver_order]


def as_in_training(table: Table, name: str, trained: Scalar) -> Column:
    """As for scoring, except that a bucket which training lacked stays itself."""
    column = text_types.uncut_for_scoring(table, name, trained)
    if isinstance(trained, StateInput) and trained.buckets is not None:
        return bucketed(column, trained.buckets)
    if isinstance(trained, StateInput) and trained.pooled:
        distinct, matcher = column.distinct(), Matcher(trained)
        states = [trained.states[matcher.code(value)] for value in distinct.values]
        return CodedColumn(distinct.codes.astype(np.int32), states)
    return column
