"""One column, from what each shard made of it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

from msgspec.structs import replace

from oddsmith.encoding.buckets import labels_of, value_of
from oddsmith.encoding.inputs import (
    EXISTING,
    Buckets,
    Input,
    NestedInput,
    NumberInput,
    Scalar,
    State,
    StateInput,
    StateKind,
)
from oddsmith.encoding.specs import Discrete
from oddsmith.encoding.spellings import Matcher, kind_of, plain, truth
from oddsmith.encoding.states import learn_states, with_details
from oddsmith.errors import DataError
from oddsmith.notes import Note, listing, names, quoted
from oddsmith.tables.numerals import NULL_WORDS

_ROUNDING = 2e-15


class View(NamedTuple):
    """A column in one shard: its input there, or else its one value, which is None if empty."""

    label: str
    cases: float
    column: Input | None
    constant: State | None = None
    null_share: float = 0.0
    #: How that one value was read, if the shard says.
    type: Scalar | None = None

    @property
    def reading(self) -> Input | None:
        return self.column or (None if self.constant is None else self.type)


class States(NamedTuple):
    column: StateInput
    #: For each shard, the code that each of its states has in the column.
    codes: list[list[int]]


def refuse(name: str, difference: str, remedy: str) -> NoReturn:
    raise DataError(f"Cannot combine {quoted(name)}: {difference}. {remedy}")


def agreed[Value](values: Iterable[Value | None]) -> Value | None:
    """The one value that is given, if there is only one."""
    given = set(values) - {None}
    return given.pop() if len(given) == 1 else None


def _nature(column: Input) -> str:
    if isinstance(column, NestedInput):
        return "a nested table"
    if isinstance(column, NumberInput):
        return "a date" if column.is_date else "continuous"
    if column.buckets is not None:
        return "cut into buckets"
    return "only filled or not" if column.kind == "existence" else "discrete"


def check_natures(name: str, views: Sequence[View]) -> None:
    known = [(view.label, _nature(view.column)) for view in views if view.column is not None]
    for label, nature in known:
        if nature != known[0][1]:
            difference = f"it is {known[0][1]} in {known[0][0]}, and {nature} in {label}"
            refuse(name, difference, "Give it one type in `columns`, and fit again.")


def moments(parts: Sequence[tuple[float, float, float]]) -> tuple[float, float]:
    """The mean and variance of groups, each given as its weight, mean and variance."""
    total, pivot = sum(weight for weight, _, _ in parts), parts[0][1]
    mean = pivot + sum(weight * (own - pivot) for weight, own, _ in parts) / total
    return mean, sum(w * (spread + (own - mean) ** 2) for w, own, spread in parts) / total


def united_number(name: str, views: Sequence[View]) -> NumberInput:
    """Its scale is zero if every value is the same."""
    columns = [view.reading for view in views if isinstance(view.reading, NumberInput)]
    parts, has_missing = [], any(column.has_missing for column in columns)
    for label, cases, column, constant, null_share, _ in views:
        if isinstance(column, NumberInput):
            # A column that never varies, but was kept, has its size for a scale.
            is_flat = column.scale == (abs(column.centre) or 1.0) and column.has_missing
            parts.append(
                (cases * (1 - null_share), column.centre, 0 if is_flat else column.scale**2)
            )
        elif isinstance(constant, str):
            difference = f"it is continuous, but in {label} it is always {quoted(constant)}"
            refuse(name, difference, "Give it one type in `columns`, and fit again.")
        elif constant is None:
            has_missing = True
        else:
            parts.append((cases, float(constant), 0.0))
    mean, variance = moments(parts)
    return NumberInput(
        name,
        mean,
        math.sqrt(variance) if math.sqrt(variance) > _ROUNDING * abs(mean) else 0.0,
        has_missing,
        any(column.is_date for column in columns),
        agreed(column.day_first for column in columns),
        is_sparse=not has_missing and any(column.is_sparse for column in columns),
    )


def united_states(name: str, views: Sequence[View], notes: list[Note]) -> States:
    """Spellings are grouped as one fit would group them. The reference is still to be chosen."""
    given = [view.column for view in views if isinstance(view.column, StateInput)]
    given = given or [view.reading for view in views if isinstance(view.reading, StateInput)]
    columns = [_as_states(name, view) for view in views]
    exact = bool(given) and all(column.exact for column in given)
    details: dict[str, Any] = {"day_first": agreed(column.day_first for column in given)}
    spelt: list[list[State | None]]
    if given and given[0].buckets is not None:
        details["buckets"], spelt = _buckets(name, views, columns)
    else:
        spelt = _in_one_kind(columns, (given or columns)[0].kind)
    weights: dict[State | None, float] = defaultdict(float)
    for view, column, states in zip(views, columns, spelt, strict=True):
        for state, share in zip(states, column.shares, strict=True):
            weights[state] += view.cases * share
    united = learn_states(name, weights, Discrete(exact=exact), notes)
    kinds = {column.kind for column in given or columns if column.states != (None,)}
    if kinds == {"date"} or (kinds == {"existence"} and set(weights) <= {EXISTING, None}):
        details["kind"] = kinds.pop()
    elif "existence" in kinds and given:
        refuse(name, "only some models use its values", "Give it one type, and fit again.")
    united = with_details(united, details)
    matcher = Matcher(united)
    codes = [list(map(matcher.code, states)) for states in spelt]
    return States(_with_pooling(united, views, columns, codes), codes)


def _as_states(name: str, view: View) -> StateInput:
    if isinstance(view.column, StateInput):
        return view.column
    if isinstance(view.reading, StateInput):
        return view.reading
    state = plain(view.constant, exact=True)
    return StateInput(
        name, "existence" if state == EXISTING else kind_of(state), (state,), (1.0,), 0
    )


def _in_one_kind(columns: list[StateInput], kind: StateKind) -> list[list[State | None]]:
    """Each column's states as values of one kind, or as text if some cannot be."""
    if kind not in ("number", "boolean"):
        return _as_text(columns)
    spelt = []
    is_binary = all({0, 1, None} >= set(c.states) for c in columns if c.kind == kind)
    for column in columns:
        if column.kind == kind:
            spelt.append(list(column.states))
            continue
        present = [s for s in column.states if s is not None and str(s).lower() not in NULL_WORDS]
        found: dict[State | None, State | None] = {
            s: _converted(s, kind, is_binary) for s in present
        }
        if None in found.values() or not (is_binary or len(set(found.values())) == len(found)):
            return _as_text(columns)
        spelt.append(list(map(found.get, column.states)))
    return spelt


def _converted(state: State, kind: StateKind, is_binary: bool) -> State | None:
    if kind == "boolean":
        return truth(state)
    if is_binary and (meaning := truth(state)) is not None:
        return int(meaning)
    try:
        number = int(state) if str(state).lstrip("-").isdecimal() else float(state)
    except ValueError:
        return None
    return plain(number) if math.isfinite(number) else None


def _as_text(columns: list[StateInput]) -> list[list[State | None]]:
    words = tuple({s: 0 for column in columns for s in column.states if isinstance(s, str)})
    matcher = Matcher(StateInput("", "text", words, (), 0))

    def word(state: State | None) -> State | None:
        if state is None or isinstance(state, str):
            return state
        return words[code] if (code := matcher.code(state)) < len(words) else str(state)

    return [list(map(word, column.states)) for column in columns]


def _buckets(
    name: str, views: Sequence[View], columns: list[StateInput]
) -> tuple[Buckets, list[list[State | None]]]:
    def edges(buckets: Buckets) -> str:
        return listing(str(plain(value_of(cut, buckets.is_date))) for cut in buckets.cuts) or "none"

    cut = [(v.label, c.buckets) for v, c in zip(views, columns, strict=True) if c.buckets]
    first, lead = cut[0]
    remedy = "Give every fit the same Discretized(cuts=[...])."
    for label, own in cut:
        if (own.cuts, own.is_date, type(own.low)) != (lead.cuts, lead.is_date, type(lead.low)):
            difference = (
                f"its bucket edges are {edges(lead)} in {first}, and {edges(own)} in {label}"
            )
            refuse(name, difference, remedy)
    ends: list[Any] = [end for _, own in cut for end in (own.low, own.high)]
    buckets = replace(lead, low=min(ends), high=max(ends))
    spelt: list[list[State | None]] = []
    for view, column in zip(views, columns, strict=True):
        # Without cuts, the one bucket is named after the least value.
        renamed: dict[Any, Any] = dict(
            zip(labels_of(column.buckets or buckets), labels_of(buckets), strict=True)
        )
        if other := [state for state in column.states if state not in {*renamed, None}]:
            difference = (
                f"its bucket edges are {edges(lead)} in {first}, and {view.label} has only "
                f"{quoted(other[0])}"
            )
            refuse(name, difference, remedy)
        spelt.append([renamed.get(state) for state in column.states])
    return buckets, spelt


def _with_pooling(
    united: StateInput, views: Sequence[View], columns: list[StateInput], codes: list[list[int]]
) -> StateInput:
    """A shard that pooled its rarer values may hide in Missing any state that it does not list."""
    lookalikes: list[State] = []
    for view, column, own in zip(views, columns, codes, strict=True):
        if column.pooled:
            if hidden := sorted(set(range(united.fallback)) - set(own)):
                difference = (
                    f"{view.label} pooled its rarer values into the Missing state, and that may "
                    f"hold {names(united.states[code] for code in hidden)}, which others keep"
                )
                refuse(united.name, difference, "Recode the column alike for every fit.")
            lookalikes += column.lookalikes
    pooled = any(column.pooled for column in columns)
    return replace(united, pooled=pooled, lookalikes=tuple(dict.fromkeys(lookalikes)))
