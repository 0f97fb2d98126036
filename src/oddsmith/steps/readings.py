"""How each input reads its cell. `Matcher` is asked for every code, so its rules are kept once."""

import datetime as dt
import re
from collections import Counter

import polars as pl
from msgspec.structs import replace

from oddsmith.encoding.buckets import bucketed
from oddsmith.encoding.inputs import EXISTING, Buckets, NumberInput, State, StateInput, label
from oddsmith.encoding.spellings import Matcher, fold
from oddsmith.steps.description import Coded, Number, Presence, Ranges, Values, Words
from oddsmith.tables.columns import PolarsColumn
from oddsmith.tables.interpret import FALSE_WORDS, TRUE_WORDS
from oddsmith.tables.numerals import NULL_WORDS

UNSEEN = "(unseen)"
#: More than a state is ever spelt with, so that only the rule for whole numbers can match.
_ZEROS = "." + "0" * 400


def number_of(column: NumberInput, origin: float) -> Number:
    numbers = float(origin), float(column.centre)
    return Number(column.name, "date" if column.is_date else "number", *numbers)


def coded_of(column: StateInput) -> Coded:
    matcher = Matcher(column)
    common = column.name, (*map(label, column.states), UNSEEN), matcher.code(None)
    unseen = matcher.code(None) if column.pooled else column.fallback
    states = [state for state in column.states if state is not None]
    if column.kind == "existence":
        return Presence(*common, matcher.code(EXISTING))
    if column.buckets is not None:
        return _ranges(common, column.buckets, matcher)
    if column.kind == "number":
        return Values(*common, "number", tuple(states), unseen)  # type: ignore[arg-type]
    if column.kind == "date":
        return Values(*common, "date", _days(states), unseen)

    folded, whole = ({}, {}) if column.exact and column.kind == "text" else _loose(column, unseen)
    spelt = [*map(str, states), *map(str, column.lookalikes)] if column.kind == "text" else []
    exact = {text: code for text in spelt if (code := matcher.code(text)) != folded.get(fold(text))}
    tables = tuple(exact.items()), tuple(folded.items()), tuple(whole.items())
    return Words(*common, column.kind, not column.exact, *tables, unseen)


def _loose(column: StateInput, unseen: int) -> tuple[dict[str, int], dict[str, int]]:
    """The codes of folded text, and of whole numbers that have gained a point and zeros."""
    matcher = Matcher(replace(column, lookalikes=()))
    spellings = Counter(fold(str(state)) for state in column.states if state is not None)
    words = [*spellings, *TRUE_WORDS, *FALSE_WORDS, *NULL_WORDS]
    folded = {word: matcher.code(word) for word in words if word and spellings[word] <= 1}
    whole = {word: matcher.code(word + _ZEROS) for word in words if re.fullmatch(r"-?\d+", word)}
    return (
        {word: code for word, code in folded.items() if code != unseen},
        {word: code for word, code in whole.items() if code != unseen},
    )


def _ranges(common: tuple[str, tuple[str, ...], int], buckets: Buckets, matcher: Matcher) -> Ranges:
    held = bucketed(PolarsColumn(pl.Series([buckets.low])), buckets, matcher.column.states)
    codes = tuple(map(matcher.code, held.categories))
    if isinstance(buckets.low, str):
        return Ranges(*common, "text", tuple(fold(str(cut)) for cut in buckets.cuts), codes)
    cuts = tuple(map(float, buckets.cuts))
    return Ranges(*common, "date" if buckets.is_date else "number", cuts, codes)


def _days(states: list[State]) -> tuple[float, ...]:
    moments = pl.Series([dt.datetime.fromisoformat(str(state)) for state in states])
    return tuple(PolarsColumn(moments).numbers().tolist())
