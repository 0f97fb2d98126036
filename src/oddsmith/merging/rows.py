"""New rows for a model: read with its types, surveyed, and encoded.

Nothing else in this package touches a table.
"""

from typing import Any

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding import text_types
from oddsmith.encoding.buckets import bucketed, value_of
from oddsmith.encoding.classes import _Rows
from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import (
    EXISTING,
    Input,
    NestedInput,
    NumberInput,
    Scalar,
    State,
    StateInput,
)
from oddsmith.encoding.learn import Request, learn_inputs
from oddsmith.encoding.nested_scoring import how_to_pass, items_for
from oddsmith.encoding.response import (
    Outcomes,
    Response,
    check_numbers,
    fetch,
    is_counts,
    read_counts,
    read_numbers,
)
from oddsmith.encoding.specs import Continuous, Discrete, Discretized, Nested, Spec
from oddsmith.encoding.spellings import Matcher, plain
from oddsmith.encoding.statistics import Scan
from oddsmith.errors import DataError
from oddsmith.fitting.arguments import check_alignment, column_names
from oddsmith.fitting.pipeline import _design
from oddsmith.merging.shards import Shard
from oddsmith.merging.union import hides_its_type
from oddsmith.model.model import Model
from oddsmith.model.reading import Reader
from oddsmith.native import Floats
from oddsmith.notes import Note, names, quoted
from oddsmith.solver.design import Design, class_counts, sparse_counts
from oddsmith.tables.columns import CodedColumn, Column
from oddsmith.tables.matrices import SparseColumn
from oddsmith.tables.nesting import NestedColumn, as_nested
from oddsmith.tables.table import Table, spelling_in


class NewRows:
    """`target`, `weights` and `offset` are names or arrays. Only the target cannot be None."""

    def __init__(
        self, model: Model, data: Any, target: Any, weights: Any, offset: Any, notes: list[Note]
    ) -> None:
        check_alignment(data, {"target": target, "weights": weights, "offset": offset})
        encoding = model.encoding
        wanted = [*encoding.by_name, *column_names(target, weights, offset)]
        table = Reader(encoding, wanted).read(data)
        self._outcomes = outcomes = _outcomes(table, model.response, target, weights, offset, notes)
        self._table, specs = _as_trained(table, encoding, outcomes, notes)
        self.n_rows = outcomes.n_rows

        own_notes = [note for note in model.notes if note.kind == "interaction"]
        named = frozenset(name for name, spec in specs.items() if spec is not None)
        request = Request(specs, named | set(encoding.by_name), False, frozenset())
        self._learned = learned = learn_inputs(
            self._table, request, outcomes.keep, outcomes.cases, own_notes
        )
        found = {own.name: _as_in(encoding.by_name.get(own.name), own) for own in learned.inputs}
        constants = dict(learned.constants)
        for name, value in learned.constants.items():
            if isinstance(value, float):  # As an input it keeps its type, which a constant loses.
                is_date = self._table.columns[name].kind == "date"
                found[name] = NumberInput(name, value, 0.0, is_date=is_date)
                del constants[name]
        inputs = [found[name] for name in specs if name in found]
        cases = float(outcomes.class_totals.sum())
        self.shard = Shard(
            "the new rows",
            replace(encoding.description, inputs=tuple(inputs), constants=constants),
            cases,
            {name: max(1 - own.weight / cases, 0.0) for name, own in learned.coverage.items()},
            tuple(own_notes),
        )

    def design(self, encoding: Encoding) -> Design:
        """In an encoding that covers these rows."""
        table = self._table
        items = {c.name: items_for(table.columns[c.name], c, []) for c in encoding.nested}
        width = len(encoding.by_name) - len(encoding.sparse_numbers)
        scans = table.replacing(items).batches(width, self._outcomes.keep).map(Scan)
        return _design(encoding, replace(self._learned, scans=scans), self._outcomes)

    def rows_by_slot(self, encoding: Encoding, design: Design) -> Floats:
        """How many rows each state, sparse slot and missing indicator has. Others have many."""
        layout, coverage = encoding.layout, self._learned.coverage
        rows = np.full(layout.n_slots, float(self.n_rows))
        rows[layout.states] = class_counts(design, weighted=False).sum(axis=0)
        rows[layout.sparse] = sparse_counts(design).sum(axis=(0, 1))
        for column in encoding.numbers:
            if column.has_missing and self._learned.constants.get(column.name, 0) is not None:
                own = coverage.get(column.name)
                rows[encoding.first_slot(column)] = 0 if own is None else own.null_rows
        return rows


def _outcomes(
    table: Table, response: Response, target: Any, weights: Any, offset: Any, notes: list[Note]
) -> Outcomes:
    def numbers(given: Any, role: str) -> tuple[str | None, Floats | None]:
        if isinstance(given, int | float | np.number):
            given = np.full(table.n_rows, given)
        return (None, None) if given is None else read_numbers(table, given, role)

    weights_name, cases = numbers(weights, "weights")
    rows, name = _Rows(table, weights_name, cases, None, notes), response.target.name
    labels = counts = None
    if is_counts(target) != (response.type != "labels"):
        held = "labels" if response.type == "labels" else "counts"
        raise DataError(f"The model was fitted to {held}. Give `target` in the same form.")
    if is_counts(target):
        counts = _counts(table, response, target)
        trials = counts.sum(axis=1)
        keep = rows.usable(name, ~np.isnan(trials), trials)
        counts = counts if cases is None else counts * cases[:, None]
        cases, totals = counts.sum(axis=1), (counts if keep is None else counts[keep]).sum(axis=0)
    else:
        labels, keep = _labels(rows, response, target)
        used = slice(None) if keep is None else keep
        amounts = None if cases is None else cases[used]
        totals = 1.0 * np.bincount(labels[used], amounts, len(response.classes))
    offset_name, offsets = numbers(offset, "offset")
    if offsets is not None:
        check_numbers(offsets, offset_name, "offset", among=keep, signed=True)
    n_rows = table.n_rows if keep is None else int(keep.sum())
    return Outcomes(keep, labels, counts, cases, offsets, totals, n_rows)


def _counts(table: Table, response: Response, target: Any) -> Floats:
    columns, counts = read_counts(table, target)
    if counts.shape[1] != len(response.classes):
        raise DataError(
            f"The target needs a count for each of the classes {names(response.classes)}."
        )
    if response.type == "counts":  # Columns come sorted, and another letter case sorts elsewhere.
        spelt = [spelling_in(columns, name) for name in response.columns]
        if columns and spelt and None in spelt:
            raise DataError(
                f"The model's classes are {names(response.classes)}, not {names(columns)}. "
                "Give the columns of counts those names."
            )
        if columns and spelt:
            counts = counts[:, [columns.index(name) for name in spelt]]
    return counts[:, response.solver_order]


def _labels(rows: _Rows, response: Response, target: Any) -> tuple[Any, Any]:
    """Each row's class in the solver's order, and which rows are used."""
    classes = response.target
    column = fetch(rows.table, target, "target")[1]
    table = rows.table.replacing({classes.name: column})
    distinct = _typed(table, classes.name, classes).distinct()
    filled = [plain(value, classes.exact) is not None for value in distinct.values]
    keep = rows.usable(classes.name, np.take(filled, distinct.codes))
    codes = np.array(list(map(Matcher(classes).code, distinct.values)), np.intp)
    met = np.unique(distinct.codes if keep is None else distinct.codes[keep]).tolist()
    if unknown := [distinct.values[i] for i in met if codes[i] == classes.fallback]:
        raise DataError(
            f"The new rows have the class {names(unknown)} of {quoted(classes.name)}, and the "
            f"model knows only {names(response.classes)}. Leave those rows out; or fit a model to "
            "rows that have every class, and update it with the others."
        )
    ranks = np.append(np.argsort(response.solver_order), 0).astype(np.uint16)
    return ranks[codes].take(distinct.codes), keep


def _as_trained(
    table: Table, encoding: Encoding, outcomes: Outcomes, notes: list[Note]
) -> tuple[Table, dict[str, Spec | None]]:
    """The model's inputs and constants under its names and in its types, and how to survey them."""
    for nested in encoding.nested:
        if table.find(nested.name) is None:
            raise DataError(
                f"The model needs the nested table {quoted(nested.name)}. Add it as a column of "
                f"lists. {how_to_pass(nested.name)}"
            )
    found = table.require(encoding.by_name, ", which the model needs,")
    columns: dict[str, Column] = {}
    specs: dict[str, Spec | None] = {}
    for own, (name, trained) in zip(found, encoding.by_name.items(), strict=True):
        if isinstance(trained, NestedInput):
            columns[name] = column = as_nested(name, table.columns[own])
            is_blank = not isinstance(column, NestedColumn) and not column.series().count()
            specs[name] = None if is_blank else _nested_spec(column, trained)
        else:
            columns[name] = _typed(table, own, trained)
            is_sparse = isinstance(trained, NumberInput) and trained.is_sparse
            in_matrix = is_sparse and isinstance(columns[name], SparseColumn)
            specs[name] = None if in_matrix else _spec(trained)
    for name, value in encoding.description.constants.items():
        spelt = table.find(name)
        if spelt is None or spelt in found:
            continue
        if isinstance(value, str) and hides_its_type(value):
            message = f"Left out, since the model has only one bucket of it: {quoted(name)}."
            notes.append(Note("shard", (name,), message))
            continue
        columns[name], specs[name] = table.columns[spelt], _constant_spec(value)
        if not isinstance(value, str) or value == EXISTING:
            columns[name] = text_types.prepared(table, spelt, specs[name], outcomes.keep, None, [])[
                0
            ]
    # The table's order tells where a column that was constant belongs among the terms.
    places = {name: place for place, name in enumerate(table.columns)}
    order = sorted(specs, key=lambda name: places[table.find(name) or name])
    return Table(columns, table.n_rows, table.source), {name: specs[name] for name in order}


def _typed(table: Table, name: str, trained: Scalar) -> Column:
    """As for scoring, except that a bucket which training lacked stays itself."""
    column = text_types.uncut_for_scoring(table, name, trained)
    if isinstance(trained, StateInput) and trained.buckets is not None:
        return bucketed(column, trained.buckets)
    if isinstance(trained, StateInput) and trained.pooled:
        distinct, matcher = column.distinct(), Matcher(trained)
        states = [trained.states[matcher.code(value)] for value in distinct.values]
        return CodedColumn(distinct.codes.astype(np.int32), states)
    return column


def _spec(trained: Scalar) -> Spec:
    if isinstance(trained, NumberInput):
        return Continuous()
    return Discrete(exact=trained.exact, existence_only=trained.kind == "existence")


def _constant_spec(value: State | None) -> Spec | None:
    if value is None or isinstance(value, float):
        return None
    return Discrete(existence_only=value == EXISTING)


def _nested_spec(column: Column, trained: NestedInput) -> Nested:
    def spec(value: Scalar) -> Spec:
        if isinstance(value, StateInput) and (buckets := value.buckets) and buckets.cuts:
            return Discretized(cuts=[value_of(cut, buckets.is_date) for cut in buckets.cuts])
        if isinstance(value, StateInput) and value.pooled:
            return Discrete(value.states, exact=value.exact)
        return _spec(value)

    is_list = isinstance(column, NestedColumn) and list(column.child.columns) == [trained.name]
    return Nested(
        key=None if is_list else trained.keys.name,
        values={value.name: spec(value) for value in trained.values},
        filter=trained.filter,
    )


def _as_in(trained: Input | None, own: Input) -> Input:
    """What the survey found, with the model's choices: its buckets, and the keys that it kept."""
    if isinstance(trained, StateInput) and isinstance(own, StateInput):
        return replace(
            own, buckets=trained.buckets, kind=trained.kind if trained.pooled else own.kind
        )
    if not (isinstance(trained, NestedInput) and isinstance(own, NestedInput)):
        return own
    values = tuple(replace(v, pooled=False) if isinstance(v, StateInput) else v for v in own.values)
    if all(trained.keys.shares):
        return replace(own, values=values)
    used, matcher = {item.key for item in trained.items}, Matcher(trained.keys)
    kept = [matcher.code(key) in used for key in own.keys.states]
    shares = tuple(share * is_kept for share, is_kept in zip(own.keys.shares, kept, strict=True))
    items = tuple(item for item in own.items if kept[item.key])
    return replace(own, keys=replace(own.keys, shares=shares), values=values, items=items)
