"""Attributes: the columns of the cases, and the items of their nested tables."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from oddsmith.encoding.inputs import Input, Item, NestedInput, NumberInput, Scalar, StateInput
from oddsmith.encoding.items import ItemCoder
from oddsmith.encoding.spellings import Matcher
from oddsmith.encoding.statistics import Scan
from oddsmith.native import Codes
from oddsmith.partitions import Partitioned, Partitions
from oddsmith.solver.sparse import stacked


class Attribute(Struct, frozen=True, gc=False):
    column: Input
    item: Item | None = None

    @property
    def name(self) -> str:
        column, item = self.column, self.item
        return column.name_of(item) if isinstance(column, NestedInput) and item else column.name

    @property
    def scalar(self) -> Scalar:
        if not isinstance(self.column, NestedInput):
            return self.column
        assert self.item is not None
        return self.column.as_scalar(self.item)

    @property
    def subject(self) -> tuple[str, int]:
        """What it tells of. No attribute is an input to a target with the same subject."""
        return self.column.name, -1 if self.item is None else self.item.key


def attributes_of(columns: Iterable[Input]) -> Iterator[Attribute]:
    for column in columns:
        if isinstance(column, NestedInput):
            yield from (Attribute(column, item) for item in column.items)
        else:
            yield Attribute(column)


def count_of(columns: Iterable[Input]) -> int:
    return sum(len(column.items) if isinstance(column, NestedInput) else 1 for column in columns)


def left_out(offered: Iterable[Input], kept: Iterable[Input]) -> Iterator[Attribute]:
    known = {(own.column.name, own.item) for own in attributes_of(kept)}
    return (own for own in attributes_of(offered) if (own.column.name, own.item) not in known)


def as_target(column: Input) -> Input:
    """Of a nested table, only whether each key is there is predicted."""
    if not isinstance(column, NestedInput) or not column.values:
        return column
    items = (Item(key, share) for key, share in enumerate(column.keys.shares) if share)
    return replace(column, values=(), items=tuple(items))


def predicts_null(target: StateInput) -> bool:
    """Whether its last class stands for an unknown value. Where the target is only whether
    something is there, Missing is an answer like any other."""
    return target.has_missing and target.kind != "existence"


def states_in(scan: Scan, matcher: Matcher) -> Codes:
    name = matcher.column.name
    local, values = scan.codes.get(name) or scan.take_codes(name)
    return np.array([matcher.code(value) for value in values], np.uint16).take(local)


def count_in(scans: Partitioned[Scan]) -> int:
    if isinstance(scans, Partitions):
        return sum(len(scan.batch) for scan in scans.parts)
    return sum(scans.results(lambda scan: len(scan.batch)))


class Observed:
    """The values that some targets have in some cases: numbers, or the codes of their states."""

    def __init__(self, targets: list[Attribute], scans: Partitioned[Scan]) -> None:
        self.n_cases = count_in(scans)
        self._columns: dict[str, NDArray[Any]] = {}
        self._holders: dict[tuple[str, int], NDArray[np.int32]] = {}
        columns = {target.column.name: target.column for target in targets}
        for name, column in columns.items() if self.n_cases else ():
            if isinstance(column, NestedInput):
                own = [target.item for target in targets if target.column is column and target.item]
                self._find_holders(replace(column, items=tuple(own)), scans)
            else:
                self._columns[name] = np.concatenate(list(_values(column, scans)))

    def _find_holders(self, column: NestedInput, scans: Partitioned[Scan]) -> None:
        coder = ItemCoder(column, 0)
        rows = stacked(list(scans.results(lambda scan: coder(scan.batch))))
        order = rows.slots.argsort(kind="stable")
        cases = rows.by_entry[0][order]
        ends = np.bincount(rows.slots, minlength=len(column.items)).cumsum()
        for item, own in zip(column.items, np.split(cases, ends[:-1]), strict=True):
            self._holders[column.name, item.key] = own

    def __getitem__(self, target: Attribute) -> NDArray[Any]:
        if not self.n_cases:
            return np.zeros(0, np.uint16)
        if target.item is None:
            return self._columns[target.column.name]
        codes = np.ones(self.n_cases, np.uint16)  # Missing comes after Existing.
        codes[self._holders[target.subject]] = 0
        return codes


def _values(column: Scalar, scans: Partitioned[Scan]) -> Iterator[Any]:
    if isinstance(column, NumberInput):
        return scans.results(lambda scan: scan.batch[column.name].numbers().astype(np.float64))
    assert isinstance(column, StateInput)
    matcher = Matcher(column)
    return scans.results(lambda scan: states_in(scan, matcher))
