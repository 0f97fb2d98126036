"""How each input moves a model's outputs away from those of the average case.

Outputs are each class's log odds against the first, or a continuous target's z-score. The inputs
are taken as independent, since a model does not record how they vary together.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import Atom, NestedInput, NumberInput, Scalar, Spread, StateInput
from oddsmith.explanation.averages import item_means, means_of
from oddsmith.mining.attributes import attributes_of
from oddsmith.mining.neurons import with_first_class
from oddsmith.native import Floats
from oddsmith.reporting.spans import spread_of

_MOST_SPARSE = 500


class StateEffect(NamedTuple):
    column: StateInput
    #: (outputs, states)
    shifts: Floats

    def deviations(self) -> Floats:
        """(outputs, parts), whose squares add up to each output's variance over the cases."""
        return self.shifts * np.sqrt(self.column.shares)


class NumberEffect(NamedTuple):
    column: NumberInput
    spread: Spread
    slope: Floats
    #: Of a null, against the column's centre.
    null: Floats

    def at(self, values: Floats) -> Floats:
        return np.outer(self.slope, values - self.column.centre) - self._mean[:, None]

    def at_null(self) -> Floats:
        return (self.null - self._mean)[:, None]

    def deviations(self) -> Floats:
        return np.column_stack([self.null, self.slope]) * _deviations_of(self.spread)

    @property
    def _mean(self) -> Floats:
        return self.null * self.spread.null_share


type Effect = StateEffect | NumberEffect


class Effects:
    """`weights` is (outputs, slots). `measured` is what rows showed of the numbers."""

    def __init__(self, encoding: Encoding, weights: Floats, measured: Mapping[str, Spread]) -> None:
        self._encoding, self._weights, self._measured = encoding, weights, measured
        means = dict(self._means())
        self._averaged, slot_means = weights.copy(), np.zeros(weights.shape[1])
        for slot, position in encoding.positions.items():
            slot_means[position] = math.prod(means.get(atom, 0.0) for atom in slot)
            for own, other in (slot, slot[::-1]) if len(slot) == 2 else ():
                averaged = weights[:, position] * means.get(other, 0.0)
                self._averaged[:, encoding.positions[own,]] += averaged
        slot_means[encoding.sparse_slots] = [own.centre for own in encoding.sparse_numbers]
        #: The outputs of the average case.
        self.base: Floats = weights @ slot_means
        found = (own for own in self._each() if np.any(own.deviations()) or _has_null_effect(own))
        #: Of the inputs and nested items that have any effect.
        self.by_name = {own.column.name: own for own in found}

    def interactions(self) -> Iterator[tuple[str, Floats]]:
        """The deviations that each pair has beyond those of its two columns."""
        encoding = self._encoding
        for first, second in encoding.pairs:
            slots = [
                [encoding.position_of((a, b)) for b in encoding.atoms[second.name]]
                for a in encoding.atoms[first.name]
            ]
            own = self._weights[:, slots]
            for column in (second, first):
                assert not isinstance(column, NestedInput)
                own = self._standardised(column, own).swapaxes(1, 2)
            yield f"{first.name} with {second.name}", own.reshape(len(own), -1)

    def _standardised(self, column: Scalar, weights: Floats) -> Floats:
        """Along the last axis, which runs over the column's atoms."""
        if isinstance(column, NumberInput):
            return weights * _deviations_of(self._spread(column))[-weights.shape[-1] :]
        return _centred(column, weights[..., :-1]) * np.sqrt(column.shares)

    def _spread(self, column: NumberInput) -> Spread:
        return self._measured.get(column.name) or spread_of(column)

    def _means(self) -> Iterator[tuple[Atom, float]]:
        encoding = self._encoding
        for states in encoding.discrete:
            yield from zip(encoding.atoms[states.name], means_of(encoding, states), strict=True)
        for number in encoding.numbers:
            means = means_of(encoding, number, self._spread(number).null_share)
            yield from zip(encoding.atoms[number.name], means, strict=True)
        for item, atoms in encoding.items():
            yield from zip(atoms, item_means(item), strict=True)

    def _each(self) -> Iterator[Effect]:
        encoding = self._encoding
        for attribute in attributes_of(encoding.others.values()):
            source, column = attribute.column, attribute.scalar
            if isinstance(source, NestedInput) and attribute.item is not None:
                own = self._of(source.atoms_of(attribute.item))
                yield self._of_item(column, own[:, :1], own[:, 1:])
            elif isinstance(column, StateInput):
                own = self._of(encoding.atoms[column.name][:-1])
                yield StateEffect(column, _centred(column, own))
            else:
                own = self._of(encoding.atoms[column.name])
                yield self._of_number(column, own[:, -1], own[:, 0] * column.has_missing)
        slopes = self._weights[:, encoding.sparse_slots]
        sizes = np.abs(slopes).max(axis=0) * [own.scale for own in encoding.sparse_numbers]
        for at in np.argsort(-sizes)[:_MOST_SPARSE].tolist():
            yield self._of_number(encoding.sparse_numbers[at], slopes[:, at], 0 * slopes[:, at])

    def _of(self, atoms: list[Atom]) -> Floats:
        return self._averaged[:, [self._encoding.positions[atom,] for atom in atoms]]

    def _of_item(self, column: Scalar, present: Floats, values: Floats) -> Effect:
        if isinstance(column, NumberInput):
            return self._of_number(column, values[:, 0], -present[:, 0] * column.has_missing)
        held = present + values if values.size else present
        weights = np.hstack([held, 0 * present])[:, : len(column.states)]
        return StateEffect(column, _centred(column, weights))

    def _of_number(self, column: NumberInput, slope: Floats, null: Floats) -> NumberEffect:
        spread = self._spread(column)
        return NumberEffect(replace(column, spread=column.spread or spread), spread, slope, null)


def size_of(deviations: Floats, class_shares: Floats | None) -> float:
    """The standard deviation over the cases of the log odds between two classes, taken over all
    pairs by their shares; or that of a continuous target's z-score."""
    if class_shares is None:
        return float(np.linalg.norm(deviations))
    logits = with_first_class(deviations)
    variance = class_shares @ np.square(logits - class_shares @ logits).sum(axis=1)
    return math.sqrt(2 * variance / (1 - class_shares @ class_shares))


def _centred(column: StateInput, weights: Floats) -> Floats:
    return weights - (weights @ column.shares)[..., None]


def _deviations_of(spread: Spread) -> Floats:
    """Of the missing indicator, and of the value with its nulls filled in."""
    nulls = spread.null_share
    return np.sqrt([nulls * (1 - nulls), spread.variance * (1 - nulls)])


def _has_null_effect(effect: Effect) -> bool:
    return isinstance(effect, NumberEffect) and bool(effect.null.any())
