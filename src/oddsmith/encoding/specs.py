"""What a user can say about columns and targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from oddsmith.errors import DataError
from oddsmith.notes import quoted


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

Spec: TypeAlias = Continuous | Discrete
ColumnSpec: TypeAlias = Spec | Literal["discrete", "continuous", "key", "ignore"]

_WORDS: Mapping[str, Spec | None] = {
    "discrete": PLAIN_STATES,
    "continuous": Continuous(),
    "key": None,
    "ignore": None,
}


def spec_of(name: str, given: object) -> Spec | None:
    """None for a column that is not to be analysed."""
    if isinstance(given, Continuous | Discrete):
        return given
    if isinstance(given, str) and given.lower() in _WORDS:
        return _WORDS[given.lower()]
    raise DataError(
        f"Column {quoted(name)} cannot be set to {given!r}. Use 'discrete', 'continuous', 'key', "
        "'ignore', Discrete(...) or Continuous(...)."
    )
