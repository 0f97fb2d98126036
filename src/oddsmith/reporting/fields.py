"""The calculator's form: a list or a box for each input, and what it starts at."""

from dataclasses import dataclass

import numpy as np

from oddsmith.encoding.buckets import value_of
from oddsmith.encoding.inputs import MISSING, NumberInput, Spread, StateInput
from oddsmith.reporting.spans import digits_for, is_flag
from oddsmith.reporting.wording import shortened
from oddsmith.steps.description import Coded

_LONGEST_LABEL = 60


@dataclass(frozen=True)
class Choice:
    name: str
    #: The code of each option in the scoring steps, and its words.
    codes: list[int]
    labels: list[str]
    #: The place of the option that it starts at.
    start: int
    hint: str = ""


@dataclass(frozen=True)
class Box:
    """A null is an empty box. `type` is that of the HTML input."""

    name: str
    type: str
    start: str
    origin: float = 0.0
    fill: float = 0.0
    #: The least value, the greatest and the step.
    slider: tuple[float, float, float] | None = None
    hint: str = ""
    is_required: bool = False


def choice_of(reading: Coded, column: StateInput, most: int) -> Choice:
    """The commonest states, and then a null and an unseen value."""
    shares, hint = np.array(column.shares), ""
    commonest = np.argsort(-shares, kind="stable")[:most].tolist()
    codes = sorted(commonest)
    labels = [shortened(reading.labels[code], _LONGEST_LABEL) for code in codes]
    if reading.null not in codes:
        codes, labels = [*codes, reading.null], [*labels, MISSING]
    unseen = getattr(reading, "unseen", None)
    if unseen is not None and column.kind != "boolean":
        codes, labels = [*codes, unseen], [*labels, "(a new value)"]
    if len(commonest) < len(shares):
        hint = f"Lists the {len(commonest):,} commonest of {len(shares):,} values."
    return Choice(reading.name, codes, labels, codes.index(commonest[0]), hint)


def box_of(
    column: NumberInput, spread: Spread, origin: float, fill: float, is_empty: bool = False
) -> Box:
    if column.is_date:
        is_fine = column.scale < 3
        start = value_of(column.centre, True).isoformat()[: 16 if is_fine else 10]
        kind, hint = ("datetime-local", "In UTC.") if is_fine else ("date", "")
        return Box(column.name, kind, "" if is_empty else start, origin, fill, None, hint)
    digits = 0 if is_flag(column) else digits_for(spread.high - spread.low)
    start = "" if is_empty else f"{round(column.centre, digits) + 0.0:.15g}"
    slider = (spread.low, spread.high, 10.0**-digits) if spread.low < spread.high else None
    return Box(column.name, "number", start, origin, fill, slider)
