"""New rows for a model: read with its types, surveyed, and encoded.

Nothing else in this package touches a table.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding import text_types
from oddsmith.encoding.buckets import value_of
from oddsmith.encoding.designs import design_of
from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import (
    Input,
    NestedInput,
    NumberInput,
    Scalar,
    StateInput,
)
from oddsmith.encoding.known import as_in_training, known_outcomes
from oddsmith.encoding.learn import Request, learn_inputs
from oddsmith.encoding.nested_scoring import items_for, require_nested
from oddsmith.encoding.response import (
    Outcomes,
    check_alignment,
    column_names,
    is_counts,
)
from oddsmith.encoding.specs import Continuous, Discrete, Discretized, Nested, Spec
from oddsmith.encoding.spellings import Matcher
from oddsmith.encoding.statistics import Scan
from oddsmith.encoding.usable import Weighting
from oddsmith.merging.shards import Shard
from oddsmith.model.model import Model
from oddsmith.model.reading import Reader
from oddsmith.native import Floats
from oddsmith.notes import Note
from oddsmith.partitions import Partitions
from oddsmith.solver.design import Design, class_counts, sparse_counts
from oddsmith.tables.columns import Column
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.matrices import MatrixColumns, SparseColumn
from oddsmith.tables.needs import Needs
from oddsmith.tables.nesting import NestedColumn, as_nested
from oddsmith.tables.numerals import NULL_WORDS
from oddsmith.tables.table import Batch, Table


class _NewRowsReader(Reader):
    def needs(self, keep: Sequence[str] = (), amounts: Sequence[Any] = ()) -> Needs:
        """A column that was constant in training is used too, if it is there."""
        needs = super().needs(keep, amounts)
        constants = self.encoding.description.constants
        return replace(
            needs, only=[*(needs.only or ()), *constants], verbatim=[*needs.verbatim, *constants]
        )


@contextmanager
def new_rows(
    model: Model, data: Any, target: Any, weights: Any, offset: Any, notes: list[Note]
) -> Iterator[NewRows]:
    """`target`, `weights` and `offset` are names or arrays. Only the target cannot be None."""
    check_alignment(data, {"target": target, "weights": weights, "offset": offset})
    reader = _NewRowsReader(model.encoding, list(model.encoding.by_name))
    amounts = column_names(weights, offset, target if is_counts(target) else None)
    with reader.opened(data, column_names(target), amounts) as dataset:
        rows = Weighting(dataset, weights, offset, or_one=True)
        yield NewRows(model, known_outcomes(dataset, rows, model.response, target, notes))


class NewRows:
    def __init__(self, model: Model, outcomes: Outcomes) -> None:
        encoding, self._outcomes, self.n_rows = model.encoding, outcomes, outcomes.n_rows
        self.are_counts = model.response.type != "labels"
        self._data, specs = _as_trained(outcomes.data, encoding)

        own_notes = [note for note in model.notes if note.kind == "interaction"]
        named = frozenset(name for name, spec in specs.items() if spec is not None)
        request = Request(specs, named | set(encoding.by_name), False, frozenset())
        self._learned = learned = learn_inputs(self._data, request, own_notes)
        known = encoding.description.constant_types | encoding.by_name
        found = {own.name: _as_in(known.get(own.name), own) for own in learned.inputs}
        types: Any = {n: _as_in(known.get(n), own) for n, own in learned.constant_types.items()}
        constants = dict(learned.constants)
        for name, value in learned.constants.items():
            if isinstance(value, float):  # As an input, it is checked against the model's type.
                found[name] = types.pop(name)
                del constants[name]
        inputs = [found[name] for name in specs if name in found]
        cases = float(outcomes.class_totals.sum())
        self.shard = Shard(
            "the new rows",
            replace(
                encoding.description,
                inputs=tuple(inputs),
                constants=constants,
                constant_types=types,
            ),
            cases,
            {name: max(1 - own.weight / cases, 0.0) for name, own in learned.coverage.items()},
            tuple(own_notes),
        )

    def design(self, encoding: Encoding) -> Design:
        """In an encoding that covers these rows."""
        width = len(encoding.by_name) - len(encoding.sparse_numbers)

        def batches(table: Table) -> Partitions[Batch]:
            items = {c.name: items_for(table.columns[c.name], c, []) for c in encoding.nested}
            return table.replacing(items).batches(width)

        scans = self._data.tables.spread(batches).map(Scan)
        return design_of(encoding, scans, self._outcomes, self._learned.data.is_costly)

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


def _as_trained(data: Dataset, encoding: Encoding) -> tuple[Dataset, dict[str, Spec | None]]:
    """The model's inputs and constants under its names and in its types, and how to survey them."""
    table = data.head
    require_nested(table, (column.name for column in encoding.nested))
    found = table.require(encoding.by_name, ", which the model needs,")
    inputs = list(zip(found, encoding.by_name.values(), strict=True))
    # A column that was constant is read as it was then. One that had no type is given one now.
    untyped: dict[str, tuple[str, text_types.Conversion]] = {}
    for name, value in encoding.description.constants.items():
        spelt, known = table.find(name), encoding.description.constant_types.get(name)
        if spelt is None or spelt in found:
            continue
        if known is None or (isinstance(value, str) and value.lower() in NULL_WORDS):
            untyped[name] = spelt, text_types.conversion_for(data, spelt, None, [])
        else:
            inputs.append((spelt, known))

    def typed(rows: Table) -> Table:
        columns = {name: how(rows.columns[own], rows.keep) for name, (own, how) in untyped.items()}
        for own, trained in inputs:
            if isinstance(trained, NestedInput):
                columns[trained.name] = as_nested(trained.name, rows.columns[own])
            else:
                columns[trained.name] = as_in_training(rows, own, trained)
        if isinstance(rows.columns, MatrixColumns):
            return rows.replacing(
                {
                    n: c
                    for n, c in columns.items()
                    if not (isinstance(c, SparseColumn) and n in rows.columns)
                }
            )
        return replace(rows, columns=columns, untyped=False)

    data = replace(data, glance=None).map(typed)
    specs = {own.name: _spec_for(data.head.columns[own.name], own) for _, own in inputs}
    return data, specs | dict.fromkeys(untyped)


def _spec_for(column: Column, trained: Input) -> Spec | None:
    if isinstance(trained, NestedInput):
        is_blank = not isinstance(column, NestedColumn) and not column.series().count()
        return None if is_blank else _nested_spec(column, trained)
    # A column that was zero throughout has neither centre nor scale.
    is_sparse = isinstance(trained, NumberInput) and (
        trained.is_sparse or trained.centre == trained.scale == 0
    )
    return None if is_sparse and isinstance(column, SparseColumn) else _spec(trained)


def _spec(trained: Scalar) -> Spec:
    if isinstance(trained, NumberInput):
        return Continuous()
    return Discrete(exact=trained.exact, existence_only=trained.kind == "existence")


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
