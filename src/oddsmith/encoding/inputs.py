"""What training learned about each input column."""

import math
from typing import Literal

from msgspec import Struct

State = str | bool | int | float
type StateKind = Literal["text", "number", "boolean", "date", "existence"]
type Role = Literal["value", "missing", "state", "reference", "fallback", "present"]

MISSING, EXISTING = "(missing)", "existing"


class Atom(Struct, frozen=True):
    """One thing that a column says of a row. A slot is a product of none, one or two of them."""

    column: str
    label: str
    role: Role
    #: In a nested table, the code of the key that this is about.
    key: int = -1


class Spread(Struct, frozen=True, array_like=True):
    """More of a number than scoring needs."""

    null_share: float
    variance: float
    low: float
    high: float


class Buckets(Struct, frozen=True):
    """Numbers, days since 1970, or text, which is compared without regard to case."""

    cuts: tuple[float | str, ...]
    low: float | str
    high: float | str
    is_date: bool = False


class NumberInput(Struct, frozen=True, tag="continuous"):
    name: str
    #: The mean; or the median, where a few wild values drag the mean far from every other row.
    centre: float
    scale: float
    has_missing: bool = False
    #: Dates are read as days since 1970.
    is_date: bool = False
    day_first: bool | None = None
    #: A column of a sparse matrix that is mostly zero. It is not centred, so that it stays so.
    is_sparse: bool = False
    spread: Spread | None = None

    def atoms(self) -> list[Atom]:
        """The indicator comes first, since the value, with its centre filled in, builds on it."""
        value = Atom(self.name, self.name, "value")
        if self.has_missing:
            return [Atom(self.name, f"{self.name}={MISSING}", "missing"), value]
        return [value]


class StateInput(Struct, frozen=True, tag="discrete"):
    name: str
    kind: StateKind
    #: Sorted. None is the Missing state, and comes last.
    states: tuple[State | None, ...]
    shares: tuple[float, ...]
    reference: int
    exact: bool = False
    #: Values that are not listed joined the Missing state in training, and do so in scoring.
    pooled: bool = False
    #: Those of them that would otherwise be taken for a spelling of a listed state.
    lookalikes: tuple[State, ...] = ()
    day_first: bool | None = None
    #: If the states are buckets. They are then in the buckets' order.
    buckets: Buckets | None = None

    @property
    def has_missing(self) -> bool:
        return self.states[-1] is None

    @property
    def n_present(self) -> int:
        """How many states there are besides Missing."""
        return len(self.states) - self.has_missing

    @property
    def fallback(self) -> int:
        """The code for a value that training never saw."""
        return len(self.states)

    def atoms(self) -> list[Atom]:
        atoms = [
            Atom(
                self.name,
                f"{self.name}={label(state)}",
                "reference" if i == self.reference else "state",
            )
            for i, state in enumerate(self.states)
        ]
        return [*atoms, Atom(self.name, "", "fallback")]


Scalar = NumberInput | StateInput


class Item(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """An attribute of a nested table: that a key is there, or one of that key's values."""

    key: int
    #: Of the cases, those that have it.
    share: float
    value: int | None = None
    #: For a discrete value, the codes of the states that this key has, and their shares.
    states: tuple[int, ...] = ()
    shares: tuple[float, ...] = ()
    #: For a continuous one.
    centre: float = 0.0
    spread: Spread | None = None


class NestedInput(Struct, frozen=True, tag="nested"):
    name: str
    #: The key column. Its shares are of the cases, so they do not add up to 1.
    keys: StateInput
    #: How each value column is read. What differs by key is in the items.
    values: tuple[Scalar, ...]
    items: tuple[Item, ...]
    #: The case key and the child's column, if training had a child table.
    on: tuple[str, str] | None = None
    filter: str | None = None
    #: How the filter read the columns that it names.
    filtered: tuple[Scalar, ...] = ()

    def name_of(self, item: Item) -> str:
        name = f"{self.name}({self.keys.states[item.key]})"
        return name if item.value is None else f"{name}.{self.values[item.value].name}"

    def atoms_of(self, item: Item) -> list[Atom]:
        """First that the item is there. The Missing state would make the design dense, so this
        stands in for it: the two differ only by the constant."""
        name, key = self.name_of(item), item.key
        if item.value is None:
            return [Atom(self.name, name, "present", key)]
        column = self.values[item.value]
        if isinstance(column, StateInput):
            labels = (f"{name}={label(column.states[code])}" for code in item.states)
            states = (Atom(self.name, text, "state", key) for text in labels)
            return [Atom(self.name, name, "reference", key), *states]
        present = Atom(self.name, f"{name}={EXISTING}", "present", key)
        return [present, Atom(self.name, name, "value", key)]

    def atoms(self) -> list[Atom]:
        return [atom for item in self.items for atom in self.atoms_of(item)]

    def as_scalar(self, item: Item) -> Scalar:
        """The item as if it were a column of the cases, null where they lack it."""
        name, lacking = self.name_of(item), item.share < 1
        column = None if item.value is None else self.values[item.value]
        if isinstance(column, NumberInput):
            assert item.spread is not None
            scale = math.sqrt(item.spread.variance) or 1.0
            return NumberInput(
                name, item.centre, scale, lacking, column.is_date, spread=item.spread
            )
        states: list[State | None] = [EXISTING]
        shares = [item.share]
        if column is not None:
            states, shares = [column.states[code] for code in item.states], list(item.shares)
        return StateInput(
            name,
            "existence" if column is None else column.kind,
            tuple(states + [None] * lacking),
            tuple(shares + [1 - item.share] * lacking),
            0,
            buckets=None if column is None else column.buckets,
        )


def width_of(item: Item) -> int:
    """How many slots it has."""
    return 1 + len(item.states) + (item.spread is not None)


type Input = Scalar | NestedInput


def label(state: State | None) -> str:
    if state is None:
        return MISSING
    return f'"{state}"' if state == MISSING else str(state)
