"""From a model's encoding and weights to its steps."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import MISSING, Atom, NestedInput, NumberInput, Scalar, State
from oddsmith.encoding.spellings import plain
from oddsmith.errors import DataError
from oddsmith.mining.attributes import Attribute
from oddsmith.mining.model import MiningModel
from oddsmith.mining.network import Network
from oddsmith.mining.predictions import values_of
from oddsmith.mining.single import response_of
from oddsmith.model.model import Model
from oddsmith.native import Floats
from oddsmith.notes import names, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.steps.description import (
    Classes,
    Entry,
    Nested,
    Quantity,
    Reading,
    Steps,
    Term,
    Weights,
)
from oddsmith.steps.readings import coded_of, number_of
from oddsmith.tables.table import loose


def steps_of(model: Model | MiningModel, column: str | None = None) -> Steps:
    """`column` is the target of a mining model, which may be left out if it has only one."""
    if isinstance(model, MiningModel):
        with single_threaded_blas:
            return _of_target(model.network, chosen_target(model.network, column))
    if not isinstance(model, Model):
        raise DataError(
            f"Expected a Model or a MiningModel, not {type(model).__name__}. Open a saved one "
            "with oddsmith.load(path)."
        )
    response = model.response
    name = response.target.name
    if column is not None and loose(column) != loose(name):
        raise DataError(f"The model predicts {quoted(name)}, not {quoted(column)}. Name no column.")
    offset = response.offset
    if offset is None and response.has_offset:
        offset, taken = "offset", set(map(loose, model.encoding.by_name))
        while offset in taken:
            offset += "_"
    target = Classes(name, _labels(model.classes), response.target.reference, model.classes)
    return _steps(target, model.encoding, model.scorer.weights, offset)


def chosen_target(network: Network, column: str | None) -> Attribute:
    if column is None and len(network.predictable) > 1:
        raise DataError(
            f"The model predicts {names(network.predictable)}. Name one with `column=`, or "
            "--column."
        )
    return network.target(next(iter(network.predictable)) if column is None else column)


def _of_target(network: Network, target: Attribute) -> Steps:
    column, weights = target.scalar, network.for_scoring(network.fit_of(target)[1])
    if isinstance(column, NumberInput):
        weights = weights * column.scale
        weights[0, 0] += column.centre
        quantity = Quantity(column.name, "date" if column.is_date else "number")
        return _steps(quantity, network.encoding, weights)
    if len(column.states) < 2:
        raise DataError(f"Every case has the same {quoted(column.name)}, so it has no model.")
    response = response_of(network, target)
    values = values_of(column, response.float_labels).drop_nulls().to_list()
    predictions = tuple(own if isinstance(own, State) else plain(own) for own in values)
    classes = Classes(column.name, _labels(response.classes), 0, predictions)
    return _steps(classes, network.encoding, weights)


def _labels(classes: tuple[State | None, ...]) -> tuple[str, ...]:
    return tuple(MISSING if own is None else str(own) for own in classes)


class _Factor(NamedTuple):
    """An input's value, or its code. There is an atom for each code that can have weights."""

    name: str
    is_value: bool
    atoms: list[Atom | None]


def _steps(
    target: Classes | Quantity, encoding: Encoding, weights: Floats, offset: str | None = None
) -> Steps:
    by_slot = weights.T + 0.0
    tables = [
        (factors, table)
        for factors in _products(encoding, by_slot)
        if (table := _table(encoding, by_slot, factors)).any()
    ]
    used = {factor.name for factors, _ in tables for factor in factors}
    columns: list[Any] = [own for own in encoding.description.inputs if own.name in used]
    places = {column.name: place for place, column in enumerate(columns)}
    terms = (
        Term(
            tuple(places[factor.name] for factor in factors if not factor.is_value),
            tuple(places[factor.name] for factor in factors if factor.is_value),
            tuple(map(_weights, table)),
        )
        for factors, table in tables
    )
    inputs = tuple(_reading(column, encoding) for column in columns)
    nested = (_nested(column, encoding, by_slot) for column in encoding.nested)
    with_effect = tuple(table for table in nested if table.entries)
    return Steps(target, inputs, _weights(by_slot[0]), tuple(terms), with_effect, offset)


def _products(encoding: Encoding, by_slot: Floats) -> Iterator[tuple[_Factor, ...]]:
    for column in encoding.others.values():
        if not isinstance(column, NestedInput):
            yield from product(_factors(column))
    # Of a million sparse numbers, the lasso may have left only a few.
    for place in np.flatnonzero(by_slot[encoding.sparse_slots].any(axis=1)):
        yield from product(_factors(encoding.sparse_numbers[place]))
    pairs: list[Any] = encoding.pairs
    for first, second in pairs:
        yield from product(_factors(first), _factors(second))


def _factors(column: Scalar) -> list[_Factor]:
    atoms = column.atoms()
    if not isinstance(column, NumberInput):
        return [_Factor(column.name, False, [*atoms])]
    value = _Factor(column.name, True, [atoms[-1]])
    return [value, _Factor(column.name, False, [None, atoms[0]])] if column.has_missing else [value]


def _table(encoding: Encoding, by_slot: Floats, factors: tuple[_Factor, ...]) -> Floats:
    cells: list[Any] = list(product(*(factor.atoms for factor in factors)))
    zeros = np.zeros(by_slot.shape[1])
    return np.array([by_slot[encoding.position_of(cell)] if all(cell) else zeros for cell in cells])


def _reading(column: Scalar, encoding: Encoding) -> Reading:
    if isinstance(column, NumberInput):
        return number_of(column, encoding.origin(column))
    return coded_of(column)


def _nested(column: NestedInput, encoding: Encoding, by_slot: Floats) -> Nested:
    entries = []
    for item in column.items:
        own = by_slot[[encoding.positions[atom,] for atom in column.atoms_of(item)]]
        if not own.any():
            continue
        present, others = _weights(own[0]), own[1:]
        if item.states:
            states = tuple(zip(item.states, map(_weights, others + own[0]), strict=True))
            entries.append(Entry(item.key, (), item.value, states=states))
        else:
            slope = _weights(others.ravel())
            entries.append(Entry(item.key, present, item.value, slope, float(item.centre)))
    values = tuple(
        number_of(own, 0.0) if isinstance(own, NumberInput) else coded_of(own)
        for own in column.values
    )
    keys = coded_of(column.keys)
    return Nested(column.name, keys, values, tuple(entries), column.on, column.filter)


def _weights(row: Floats) -> Weights:
    return tuple(row.tolist())
