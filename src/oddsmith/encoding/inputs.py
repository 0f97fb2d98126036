"""What training learned about each input column."""

from typing import Literal, TypeAlias

from msgspec import Struct

State: TypeAlias = str | bool | int | float
StateKind: TypeAlias = Literal["text", "number", "boolean", "date", "existence"]
Role: TypeAlias = Literal["value", "missing", "state", "reference", "fallback"]

MISSING = "(missing)"


class Atom(Struct, frozen=True):
    """One thing that a column says of a row. A slot is a product of none, one or two of them."""

    column: str
    label: str
    role: Role


class NumberInput(Struct, frozen=True, tag="continuous"):
    name: str
    #: The mean; or the median, where a few wild values drag the mean far from every other row.
    centre: float
    scale: float
    has_missing: bool = False
    #: Dates are read as days since 1970.
    is_date: bool = False
    day_first: bool | None = None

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


Input: TypeAlias = NumberInput | StateInput


def label(state: State | None) -> str:
    if state is None:
        return MISSING
    return f'"{state}"' if state == MISSING else str(state)
