"""What a user can say about columns and targets."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal

from oddsmith.errors import DataError
from oddsmith.notes import counted, quoted
from oddsmith.tables.table import loose

BUCKETS, MOST_BUCKETS = 5, 255


@dataclass(frozen=True, kw_only=True)
class _Flags:
    #: Refuse a null in this column when fitting.
    not_null: bool = False
    #: Use only whether the cell is filled.
    existence_only: bool = False


@dataclass(frozen=True)
class Continuous(_Flags):
    """Read the column as numbers or dates."""


@dataclass(frozen=True)
class Discrete(_Flags):
    """Read the column as unordered states.

    `states` is how many of the commonest to keep, or a list of those to keep; other values join
    the Missing state. `exact` keeps apart spellings that differ in case or outer spaces.
    """

    states: int | Sequence[Any] | None = None
    exact: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        states = self.states
        is_count = isinstance(states, int) and states >= 1
        is_list = isinstance(states, list | tuple | range) and len(states) >= 1
        if not (states is None or is_count or is_list):
            raise DataError(f"`states` is a positive count or a list of states, not {states!r}.")


@dataclass(frozen=True)
class Discretized(_Flags):
    """Cut the column into buckets, which are closed on the left, and read those as states.

    "equal_areas" gives them equal counts, and "clusters" follows the gaps in the values.
    "automatic" is the latter, except for text. `cuts` gives the borders outright.
    """

    method: Literal["automatic", "equal_areas", "clusters"] = "automatic"
    buckets: int = BUCKETS
    cuts: Sequence[Any] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        method = str(self.method).lower()
        if method not in ("automatic", "equal_areas", "clusters"):
            raise DataError(
                f"`method` is 'automatic', 'equal_areas' or 'clusters', not {self.method!r}."
            )
        count = self.buckets
        if not isinstance(count, Integral) or not (count == 0 or 2 <= count <= MOST_BUCKETS):
            raise DataError(
                f"`buckets` is a count from 2 to {MOST_BUCKETS}, or 0 for the default, "
                f"not {count!r}."
            )
        if self.cuts is not None:
            cuts = tuple(self.cuts) if isinstance(self.cuts, Collection) else ()
            if isinstance(self.cuts, str) or not 1 <= len(cuts) < MOST_BUCKETS:
                raise DataError(f"`cuts` is a list of 1 to {MOST_BUCKETS - 1} values.")
            object.__setattr__(self, "cuts", cuts)
        object.__setattr__(self, "method", method)
        object.__setattr__(self, "buckets", int(count) or BUCKETS)


@dataclass(frozen=True, eq=False)
class Nested(_Flags):
    """Several rows for each case. Every value of their `key` column becomes an input.

    `table` is the child table; without one, the column holds lists. `on` names the child's
    column that refers to the case key, or is a pair (case key, child's column). `values` lists
    further columns to use, or maps them to their specs. `filter` chooses among the nested rows,
    and `keys` keeps only that many of the commonest keys.

    `not_null` refuses a null key or value, and `existence_only` leaves the values out.
    """

    table: Any = field(default=None, repr=False)
    key: str | None = None
    on: str | tuple[str, str] | None = None
    values: str | Sequence[str] | Mapping[str, ColumnSpec] = ()
    filter: str | None = field(default=None, kw_only=True)
    keys: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not (self.filter is None or isinstance(self.filter, str)):
            raise DataError("A nested filter is text, as in 'Quantity > 1': the model stores it.")
        if not (self.keys is None or (isinstance(self.keys, int) and self.keys >= 1)):
            raise DataError(f"`keys` is a positive count, not {self.keys!r}.")
        is_pair = isinstance(self.on, tuple | list) and len(self.on) == 2
        if not (self.on is None or isinstance(self.on, str) or is_pair):
            raise DataError(f"`on` is a column's name or a pair of them, not {self.on!r}.")

    def forbids_nulls_in(self, value: str) -> bool:
        given = self.values if isinstance(self.values, Mapping) else {}
        return self.not_null or any(
            forbids_nulls(own) for name, own in given.items() if loose(name) == loose(value)
        )

    def value_specs(self) -> dict[str, Spec | None]:
        """None stands for a value column that is read by its type."""
        values = self.values or ()
        if self.existence_only:
            return {}
        if not isinstance(values, Mapping):
            return dict.fromkeys([values] if isinstance(values, str) else values)
        specs = specs_of({name: given for name, given in values.items() if given is not None})
        if any(isinstance(spec, Nested) for spec in specs.values()):
            raise DataError("A nested table cannot hold another one.")
        return {name: specs.get(name) for name in values if specs.get(name, True) is not None}


@dataclass(frozen=True, init=False)
class Counts:
    """A target of counts: a column for each class, or one of successes with `trials`."""

    columns: tuple[str, ...]
    trials: str | None

    def __init__(self, *columns: str, trials: str | None = None) -> None:
        if len(columns) != 1 if trials is not None else len(columns) < 2:
            raise DataError(
                'Counts takes a column for each class, as in Counts("fish", "bird"), or one column '
                'with its trials, as in Counts("deaths", trials="exposed").'
            )
        object.__setattr__(self, "columns", columns)
        object.__setattr__(self, "trials", trials)
        if not all(isinstance(name, str) for name in self.names):
            raise DataError(
                "Counts takes the names of columns. Add the numbers to the table first."
            )
        if len(set(self.names)) < len(self.names):
            raise DataError(f"Counts needs different columns, not {self.names!r}.")

    @property
    def names(self) -> tuple[str, ...]:
        return self.columns if self.trials is None else (*self.columns, self.trials)


PLAIN_STATES = Discrete()

Spec = Continuous | Discrete | Discretized | Nested
type ColumnSpec = (
    Spec
    | Literal[
        "discrete", "continuous", "discretized", "key", "ignore", "not_null", "existence_only"
    ]
)

_WORDS: Mapping[str, Spec | None] = {
    "discrete": PLAIN_STATES,
    "continuous": Continuous(),
    "discretized": Discretized(),
    "existence_only": Discrete(existence_only=True),
    "key": None,
    "ignore": None,
}


def forbids_nulls(given: object) -> bool:
    """The word "not_null" sets the flag, and leaves the column's type to be found."""
    return given.not_null if isinstance(given, Spec) else is_word(given, "not_null")


def refuse_nulls(name: str, nulls: float) -> None:
    if nulls:
        raise DataError(
            f"Column {quoted(name)} is declared not_null (NOT NULL), but is null in "
            f"{counted(nulls, 'row')}. Fill those cells, or drop the flag."
        )


def is_key(given: object) -> bool:
    return is_word(given, "key")


def is_word(given: object, word: str) -> bool:
    return isinstance(given, str) and given.lower() == word


def specs_of(given: Mapping[str, object]) -> dict[str, Spec | None]:
    """Of the columns whose type is declared."""
    return {name: spec_of(name, own) for name, own in given.items() if not is_word(own, "not_null")}


def spec_of(name: str, given: object) -> Spec | None:
    """None for a column that is not to be analysed."""
    if isinstance(given, Spec):
        return given
    if isinstance(given, str) and given.lower() in _WORDS:
        return _WORDS[given.lower()]
    raise DataError(
        f"Column {quoted(name)} cannot be set to {given!r}. Use 'discrete', 'continuous', "
        "'discretized', 'key', 'ignore', 'not_null', 'existence_only', Discrete(...), "
        "Continuous(...), Discretized(...) or Nested(...)."
    )
