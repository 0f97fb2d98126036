"""Learning the classes of a target, and which rows can be used."""

from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.encoding import identifiers, text_types
from oddsmith.encoding.inputs import StateInput
from oddsmith.encoding.response import (
    Mask,
    Outcomes,
    Response,
    check_numbers,
    fetch,
    is_counts,
    read_counts,
    read_numbers,
)
from oddsmith.encoding.specs import PLAIN_STATES, Continuous, Counts, Discretized, Nested, Spec
from oddsmith.encoding.spellings import Matcher, plain
from oddsmith.encoding.states import as_states, learn_states, with_details, with_reference
from oddsmith.encoding.statistics import MOST_TALLIED, totals_by_value
from oddsmith.errors import DataError, LimitError
from oddsmith.native import Floats
from oddsmith.notes import Note, counted, names, quoted
from oddsmith.tables.columns import ArrayColumn, Column
from oddsmith.tables.interpret import FEW_VALUES
from oddsmith.tables.table import Table

MOST_CLASSES = 1000
TINY_CLASS = 5


class _Rows(Struct, frozen=True):
    """The weights, and what learning a target needs besides its own values."""

    table: Table
    weights_name: str | None
    weights: Floats | None
    reference: object
    notes: list[Note]

    def usable(
        self, target: str, observed: Mask | None, trials: Floats | None = None
    ) -> Mask | None:
        """Of the rows with a target, those that count for something."""
        keep = observed
        self._note_left_out(observed, None, f"no value for {quoted(target)}", target)
        if self.weights is not None:
            check_numbers(self.weights, self.weights_name, "weights", among=observed)
        for values, reason in ((self.weights, "a weight of zero"), (trials, "no trials")):
            if values is not None:
                before, keep = keep, values > 0 if keep is None else keep & (values > 0)
                self._note_left_out(keep, before, reason, self.weights_name or target)
        if self.table.n_rows == 0 or (keep is not None and not keep.any()):
            raise DataError(
                f"There is no row to fit on in {self.table.source}. A row needs a value for "
                f"{quoted(target)} and, if there are weights, a weight above zero."
            )
        return None if keep is None or keep.all() else keep

    def _note_left_out(
        self, after: Mask | None, before: Mask | None, reason: str, column: str
    ) -> None:
        had = self.table.n_rows if before is None else int(before.sum())
        if after is not None and (lost := had - int(after.sum())):
            self.notes.append(
                Note("rows", (column,), f"Left out {counted(lost, 'row')} with {reason}.")
            )


def learn_response(
    table: Table,
    target: Any,
    spec: Spec | None,
    reference: object,
    weights: Any,
    offset: Any,
    notes: list[Note],
) -> tuple[Response, Outcomes]:
    weights_name, weight_values = (
        (None, None) if weights is None else read_numbers(table, weights, "weights")
    )
    rows = _Rows(table, weights_name, weight_values, reference, notes)
    response, outcomes = _counts(rows, target) if is_counts(target) else _labels(rows, target, spec)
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
        notes.append(Note("weights", (weights_name,) if weights_name else (), message))
        response = replace(response, weights=weights_name, has_weights=True)
    if offset is not None:
        offset_name, values = read_numbers(table, offset, "offset")
        check_numbers(values, offset_name, "offset", among=outcomes.keep, signed=True)
        response = replace(response, offset=offset_name, has_offset=True)
        outcomes = replace(outcomes, offset=values)
    return response, outcomes


def _labels(rows: _Rows, target: Any, spec: Spec | None) -> tuple[Response, Outcomes]:
    table = rows.table
    source, column = fetch(table, target, "target")
    name = source or str(getattr(target, "name", None) or "y")
    if column.kind in ("other", "nested") or isinstance(spec, Continuous | Nested):
        raise DataError(
            f"The target {quoted(name)} must hold class labels: text, numbers or booleans. For a "
            "continuous target or a nested table, use `mine`."
        )
    details: dict[str, Any] = {}
    if source is not None and (table.untyped or isinstance(spec, Discretized)):
        counts = None if rows.weights is None else rows.weights > 0
        column, details = text_types.prepared(
            table, source, spec or PLAIN_STATES, counts, rows.weights, []
        )

    distinct = column.distinct()
    codes, values = distinct.codes, distinct.values
    exact = as_states(spec).exact
    filled = [plain(value, exact) is not None for value in values]
    keep = rows.usable(name, None if all(filled) else np.take(filled, codes))
    used = slice(None) if keep is None else keep
    weights = None if rows.weights is None else rows.weights[used]
    totals = np.bincount(codes[used], weights, len(values)).tolist()
    n_rows = table.n_rows if keep is None else int(keep.sum())
    present = totals_by_value(values, totals)
    if len(present) > MOST_TALLIED:  # No folding of spellings will save these.
        _check_classes(name, list(present), n_rows, spec)
    classes = with_details(learn_states(name, present, as_states(spec), rows.notes), details)
    _check_classes(name, list(classes.states), max(n_rows, sum(totals)), spec)
    if rows.reference is not None:
        classes = with_reference(classes, rows.reference)

    floats = (not table.untyped and holds_floats(column)) or any(
        isinstance(c, float) for c in classes.states
    )
    response = Response("labels", classes, (source,) if source else (), float_labels=floats)
    # A value that is no class occurs only in rows that are left out, so its label is never read.
    ranks, matcher = {k: rank for rank, k in enumerate(response.solver_order)}, Matcher(classes)
    to_label = np.array([ranks.get(matcher.code(value), 0) for value in values], np.uint16)
    class_totals: Any = np.bincount(to_label, totals)
    return response, Outcomes(
        keep, to_label.take(codes), None, rows.weights, None, class_totals, n_rows
    )


def holds_floats(column: Column) -> bool:
    if isinstance(column, ArrayColumn):
        return column.values.dtype.kind == "f"
    return column.kind == "number" and column.dtype() in (
        pl.Float32,
        pl.Float64,
    )


def _check_classes(name: str, classes: list[Any], cases: float, spec: Spec | None) -> None:
    count = len(classes)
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
            f"The target {quoted(name)} has {count:,} different values, such as "
            f"{names(classes[:3])}, so it looks like a measurement or an identifier, not "
            f"classes.{limit} Cut it into classes with Discretized(); for proportions use "
            f"Counts(successes, trials=...); or, if these are classes, pass "
            f"columns={{{name!r}: 'discrete'}}."
        )
    if limit:
        raise LimitError(
            f"The target {quoted(name)} has {count:,} classes.{limit} Group the rare ones."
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


def _counts(rows: _Rows, target: Any) -> tuple[Response, Outcomes]:
    width = len(target.columns) if isinstance(target, Counts) else target.shape[1]
    if width > MOST_CLASSES:
        raise LimitError(
            f"The target has {width:,} classes, and a fit is limited to {MOST_CLASSES:,}."
        )
    columns, counts = read_counts(rows.table, target)
    is_trials = isinstance(target, Counts) and target.trials is not None
    name = columns[0] if is_trials else ", ".join(columns) or "y"
    trials = counts.sum(axis=1)
    keep = rows.usable(name, ~np.isnan(trials), trials)
    if (
        is_trials
        and np.nanmax(counts[:, 1]) <= 1 < np.nanmax(trials)
        and (counts[:, 1] % 1 > 0).any()
    ):
        message = (
            f"{quoted(name)} is read as counts, though it looks like proportions. If it is, "
            "multiply it by the trials."
        )
        rows.notes.append(Note("counts", (name,), message))
    if rows.weights is not None:
        counts *= rows.weights[:, None]
    totals = (counts if keep is None else counts[keep]).sum(axis=0)
    states = tuple(range(len(totals))) if is_trials or not columns else columns
    if absent := [state for state, total in zip(states, totals, strict=True) if total == 0]:
        raise DataError(
            f"In the target {quoted(name)}, no case has the class {names(absent)}. A fit needs "
            "cases of every class, and at least two classes."
        )
    kind: Any = "text" if isinstance(states[0], str) else "number"
    classes = StateInput(name, kind, states, tuple((totals / totals.sum()).tolist()), 0)
    if rows.reference is not None:
        classes = with_reference(classes, rows.reference)
    response = Response("trials" if is_trials else "counts", classes, columns)
    order, n_rows = response.solver_order, len(counts) if keep is None else int(keep.sum())
    return response, Outcomes(
        keep, None, counts[:, order], counts.sum(axis=1), None, totals[order], n_rows
    )
