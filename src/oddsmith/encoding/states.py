"""From a tally of values to the states of a discrete input."""

import math
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from oddsmith.encoding.buckets import labels_of
from oddsmith.encoding.inputs import EXISTING, Input, State, StateInput, StateKind
from oddsmith.encoding.specs import PLAIN_STATES, Discrete, Spec
from oddsmith.encoding.spellings import Matcher, fold, grouped, kind_of, truth
from oddsmith.errors import DataError
from oddsmith.notes import Note, counted, listing, names, quoted

RARE_REFERENCE = 0.01


def as_states(spec: Spec | None) -> Discrete:
    """How to read the states of a column that has been cut into buckets, or flagged, already."""
    if isinstance(spec, Discrete):
        return spec
    if spec is None:
        return PLAIN_STATES
    return Discrete(existence_only=spec.existence_only, exact=not spec.existence_only)


def learn_states(
    name: str, weights: Mapping[Any, float], spec: Discrete, notes: list[Note]
) -> StateInput:
    grouping = grouped(weights, spec.exact)
    totals = grouping.weights
    if spec.existence_only:
        filled = sum(weight for state, weight in totals.items() if state is not None)
        both = {EXISTING: filled, None: totals.get(None, 0.0)}
        return _input(name, "existence", {state: w for state, w in both.items() if w}, False)
    if infinite := [s for s in totals if isinstance(s, float) and math.isinf(s)]:
        raise DataError(
            f"Column {quoted(name)} has {infinite[0]}. Replace it with a value or a null."
        )
    if grouping.merged:
        examples = listing((" = ".join(map(quoted, many[:4])) for many in grouping.merged), 3)
        message = f"In {quoted(name)}, spellings that differ by case or spaces are one: {examples}."
        notes.append(Note("spellings", (name,), message))
    if grouping.apart:
        examples = listing((" / ".join(map(quoted, many)) for many in grouping.apart), 3)
        message = (
            f"In {quoted(name)}, short codes that differ by case stay apart: {examples}. If they "
            "mean the same, put the column in one case before fitting."
        )
        notes.append(Note("spellings", (name,), message))

    kind: StateKind = next((kind_of(value) for value in weights if value is not None), "text")
    column = _input(name, kind, totals, spec.exact)
    if spec.states is None:
        return column
    present = [state for state in column.states if state is not None]
    if isinstance(spec.states, int):
        kept = set(sorted(present, key=lambda state: -totals[state])[: spec.states])
    else:
        codes = set(map(Matcher(column).code, spec.states))
        kept = {state for code, state in enumerate(present) if code in codes}
    if surplus := [state for state in present if state not in kept]:
        totals[None] = totals.get(None, 0.0) + sum(map(totals.pop, surplus))
        message = f"In {quoted(name)}, {counted(len(surplus), 'value')} joined the Missing state."
        notes.append(Note("pooled", (name,), message))
    column = _input(name, kind, totals, spec.exact)
    matcher = Matcher(column)
    lookalikes = tuple(state for state in surplus if matcher.code(state) != column.fallback)
    return replace(column, pooled=bool(surplus), lookalikes=lookalikes)


def with_details[AnyInput: Input](column: AnyInput, details: Mapping[str, Any]) -> AnyInput:
    """Record how the column was read. States that are buckets take the buckets' order."""
    if isinstance(column, StateInput) and "buckets" in details:
        shares = dict(zip(column.states, column.shares, strict=True))
        states = tuple(s for s in [*labels_of(details["buckets"]), None] if s in shares)
        details = {**details, "states": states, "shares": tuple(map(shares.get, states))}
    return replace(column, **details)


def _input(
    name: str,
    kind: StateKind,
    totals: Mapping[State | None, float],
    exact: bool,
) -> StateInput:
    present: list[Any] = [state for state in totals if state is not None]
    # "Yes" must come after "no", whichever spelling of each is the commonest.
    by_fold = kind == "text" and all(truth(state) is not None for state in present)
    present.sort(key=(lambda state: (fold(state), state)) if by_fold else None)
    states = (*present, *([None] if None in totals else []))
    whole = math.fsum(totals.values())
    return StateInput(name, kind, states, tuple([totals[s] / whole for s in states]), 0, exact)


def with_default_reference(column: StateInput, notes: list[Note]) -> StateInput:
    """Every other state is measured from the reference, so a rare one blurs them all."""
    if column.shares[0] >= RARE_REFERENCE:
        return column
    present = range(column.n_present)
    commonest = max(present, key=lambda code: round(column.shares[code], 12))
    if commonest:
        message = (
            f"The reference state of {quoted(column.name)} is {quoted(column.states[commonest])}, "
            f"its commonest, because {quoted(column.states[0])} has under 1% of the rows."
        )
        notes.append(Note("reference", (column.name,), message))
    return replace(column, reference=commonest)


def with_reference(column: StateInput, state: object) -> StateInput:
    code = Matcher(replace(column, pooled=False)).code(state)
    if code == column.fallback:
        raise DataError(
            f"{quoted(state)} cannot be the reference of {quoted(column.name)}, since no row that "
            f"is used has it. Choose among {names(column.states)}."
        )
    return replace(column, reference=code)
