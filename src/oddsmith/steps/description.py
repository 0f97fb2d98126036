"""The scoring steps of one target. `msgspec.json.encode` writes them, with each tag as "step".

A row is scored in three steps:

1. Each of `inputs` reads its cell, and gives a *code*, from 0. A `Number` also gives a *value*.
   A cell is null if it is absent or NaN. A date is its days since 1970, in UTC, with a fraction.
2. The *scores* are `intercept`, plus each of `terms`, plus what each of `nested` adds, plus the
   offset. Every `Weights` has a number for each score.
3. `target` turns the scores into probabilities or an estimate.

They hold no matrices and no rows, but they do name every state.
"""

from typing import Literal

from msgspec import Struct

from oddsmith.encoding.inputs import State

type Weights = tuple[float, ...]

#: What trimming removes from both ends: the characters that `str.strip` does.
BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001))))


class _Step(Struct, frozen=True, tag_field="step"):
    pass


class Number(_Step, frozen=True, tag="number"):
    """The value is (the cell, or `fill` if it is null) - `origin`. The code is 1 for a null, and
    otherwise 0. A cell past 1e70 in size has no score."""

    name: str
    type: Literal["number", "date"]
    #: Multiplying it out would cancel digits, as with timestamps.
    origin: float
    fill: float


class _Coded(_Step, frozen=True):
    name: str
    #: For people, by code. The last code is never a trained state: it has the column's fall-back.
    labels: tuple[str, ...]
    #: The code of a null.
    null: int


class Words(_Coded, frozen=True, tag="words"):
    """States that are matched as text. A boolean is the text "true" or "false". The first of
    these rules that applies gives the code:

    1. If `trim`, remove the outer `BLANKS`. If nothing is then left, the cell is null.
    2. Look the text up in `exact`.
    3. Turn A-Z, and no other letters, into a-z, and look that up in `folded`.
    4. If it ends in a point and one or more zeros, look up what comes before them in `whole`.
    5. It is `unseen`.

    The tables are pairs of text and code, since not every text is a safe key in JavaScript.
    """

    type: Literal["text", "boolean"]
    trim: bool
    exact: tuple[tuple[str, int], ...]
    folded: tuple[tuple[str, int], ...]
    whole: tuple[tuple[str, int], ...]
    unseen: int


class Values(_Coded, frozen=True, tag="values"):
    """States that are numbers or dates. The code is the cell's place in `values`, or `unseen`."""

    type: Literal["number", "date"]
    values: tuple[int | float, ...]
    unseen: int


class Ranges(_Coded, frozen=True, tag="ranges"):
    """Buckets. The code is codes[how many of `cuts` are at or below the cell]. Text is trimmed
    and folded as in `Words`, and compared by code point."""

    type: Literal["number", "date", "text"]
    cuts: tuple[float | str, ...]
    codes: tuple[int, ...]


class Presence(_Coded, frozen=True, tag="presence"):
    """A cell of any type has the code `filled`, unless it is null or text of only `BLANKS`."""

    filled: int


type Coded = Words | Values | Ranges | Presence
type Reading = Number | Coded


def n_codes(reading: Reading) -> int:
    return 2 if isinstance(reading, Number) else len(reading.labels)


class Term(Struct, frozen=True):
    """It adds weights[cell] times the values of the inputs in `times`.

    Both `by` and `times` are places in `Steps.inputs`, and there are one or two between them.
    The cell is 0 if `by` is empty, the code of its one input, or for two inputs
    first code * n_codes(second) + second code.
    """

    by: tuple[int, ...]
    times: tuple[int, ...]
    weights: tuple[Weights, ...]


class Entry(Struct, frozen=True):
    """What a nested row adds if its key has the code `key`.

    With no `value`, it adds `weights`. Otherwise `value` is a place in `Nested.values`, and a null
    there adds nothing. A number adds `weights` + `slope` * (cell - `origin`). A state adds its
    weights in `states`, by code, if it is there.
    """

    key: int
    weights: Weights
    value: int | None = None
    slope: Weights = ()
    origin: float = 0.0
    states: tuple[tuple[int, Weights], ...] = ()


class Nested(Struct, frozen=True):
    """A nested table. A case with no rows adds nothing, and of rows that repeat a key only the
    first counts."""

    name: str
    keys: Coded
    values: tuple[Reading, ...]
    entries: tuple[Entry, ...]
    #: The case key and the child's column, if training had a child table.
    on: tuple[str, str] | None
    #: A condition that its rows must meet, as the user wrote it.
    filter: str | None


class Classes(_Step, frozen=True, tag="classes"):
    """The scores are the log odds of each class but `reference`, in order, against that one."""

    name: str
    #: As text. The column of a probability is named "p_" and its label.
    labels: tuple[str, ...]
    reference: int
    #: What is predicted when each class is the likeliest; the first wins a tie. A mining model
    #: gives a bucket's midpoint, and never predicts Missing, so its list can be one short.
    predictions: tuple[State | None, ...]


class Quantity(_Step, frozen=True, tag="quantity"):
    """A continuous target. The one score is its estimate, in its own units."""

    name: str
    type: Literal["number", "date"]


class Steps(Struct, frozen=True):
    target: Classes | Quantity
    #: Only the columns that have an effect.
    inputs: tuple[Reading, ...]
    intercept: Weights
    terms: tuple[Term, ...]
    nested: tuple[Nested, ...]
    #: The column that is added to every score, and may not be null. If training was given an
    #: array, it is called "offset".
    offset: str | None
