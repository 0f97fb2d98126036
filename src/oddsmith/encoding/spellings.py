"""Which values are the same state: in training, and when new values meet the trained states."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct

from oddsmith.encoding.inputs import EXISTING, State, StateInput, StateKind
from oddsmith.tables.interpret import FALSE_WORDS, TRUE_WORDS
from oddsmith.tables.numerals import NULL_WORDS

SHORT_CODE = 3
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}
_TRUTH = dict.fromkeys(TRUE_WORDS, True) | dict.fromkeys(FALSE_WORDS, False)


def plain(value: Any, exact: bool = False) -> State | None:
    """A cell as it is stored: trimmed, whole numbers as integers, dates as ISO text."""
    if isinstance(value, str):
        return str(value) if exact else value.strip() or None
    if hasattr(value, "item"):
        return plain(value.item(), exact)
    if isinstance(value, float):
        return (
            None
            if value != value
            else int(value)
            if value.is_integer() and abs(value) < 2**53
            else value
        )
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, dt.datetime):
        moment = value if value.tzinfo is None else value.astimezone(dt.UTC).replace(tzinfo=None)
        return moment.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def kind_of(value: Any) -> StateKind:
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "number"
    return "date" if isinstance(value, dt.date) else "text"


def fold(text: str) -> str:
    return text.lower() if text.isascii() else text.translate(_ASCII_LOWER)


class Grouping(Struct, frozen=True):
    weights: dict[State | None, float]
    #: The spellings of each state that has several.
    merged: list[list[str]]
    #: Short codes that differ only by case, and stay apart.
    apart: list[list[str]]


def grouped(weights: Mapping[Any, float], exact: bool) -> Grouping:
    """Add up the spellings of each state, under the commonest of them."""
    totals: dict[State | None, float] = defaultdict(float)
    spellings: dict[State | None, list[str]] = defaultdict(list)
    for value, weight in weights.items():
        totals[state := plain(value, exact)] += weight
        spellings[state].append(value)
    by_fold = defaultdict(list)
    for state in totals:
        if isinstance(state, str) and not exact:
            by_fold[fold(state)].append(state)
    apart = []
    for folded, cases in by_fold.items():
        if len(cases) > 1 and len(folded) <= SHORT_CODE and folded not in _TRUTH:
            apart.append(sorted(cases))
        elif len(cases) > 1:
            commonest, *others = sorted(cases, key=lambda case: (-totals[case], case))
            for other in others:
                totals[commonest] += totals.pop(other)
                spellings[commonest] += spellings.pop(other)
    merged = [
        sorted(map(str, many)) for state, many in spellings.items() if state and len(many) > 1
    ]
    return Grouping(dict(totals), sorted(merged), sorted(apart))


def truth(state: State) -> bool | None:
    return _TRUTH.get(str(state).lower())


def _number(state: State) -> State | None:
    try:
        return plain(float(state))
    except ValueError:
        return None


class Matcher:
    """Finds the trained state that a value means, trying the strictest likeness first."""

    def __init__(self, column: StateInput) -> None:
        self.column = column
        self._codes = {state: code for code, state in enumerate(column.states)}
        self._null = self._codes.get(None, column.fallback)
        self._known: dict[str, int] = {}

    def codes(self, values: list[Any]) -> list[int]:
        known = zip(map(self._known.get, values), values, strict=True)
        return [self.code(value) if code is None else code for code, value in known]

    def code(self, value: Any) -> int:
        if not isinstance(value, str):
            return self._search(value)
        if (code := self._known.get(value)) is None:
            code = self._search(value)
            if code not in (self._null, self.column.fallback):  # Unseen values never run out.
                self._known[value] = code
        return code

    def _search(self, value: Any) -> int:
        column = self.column
        state = plain(value, column.exact)
        if state is None:
            return self._null
        if column.kind == "existence":
            return self._codes[EXISTING]
        if state in self._codes:
            return self._codes[state]
        if state in column.lookalikes or (
            column.kind != "text" and str(state).lower() in NULL_WORDS
        ):
            return self._null
        unseen = self._null if column.pooled else column.fallback
        if column.exact and column.kind == "text":
            return self._codes.get(str(state), unseen)
        # As text, "7" is not the code "007"; but a number may have lost its zeros on the way.
        numeric = column.kind != "text" or not isinstance(state, str)
        text = re.sub(r"^(-?\d+)\.0+$", r"\1", fold(str(state)))
        candidates = (
            self._by_fold.get(text),
            self._by_number.get(_number(state)) if numeric else None,
            self._by_truth.get(truth(state)),
        )
        return next((code for code in candidates if code is not None), unseen)

    def _index(self, key: Callable[[State], Any]) -> dict[Any, int]:
        """States by some likeness, leaving out those that it cannot tell apart."""
        groups = defaultdict(list)
        for state, code in self._codes.items():
            if state is not None:
                groups[key(state)].append(code)
        return {
            key: codes[0] for key, codes in groups.items() if key is not None and len(codes) == 1
        }

    @cached_property
    def _by_fold(self) -> dict[Any, int]:
        return self._index(lambda state: fold(str(state)))

    @cached_property
    def _by_number(self) -> dict[Any, int]:
        return self._index(_number)

    @cached_property
    def _by_truth(self) -> dict[Any, int]:
        index = self._index(truth)
        is_count = self.column.kind == "number" and len(index) < len(self._codes) - (
            None in self._codes
        )
        return {} if is_count else index
