"""How large a fit may be: with a Hessian, and without one."""

import math
from typing import NamedTuple

from oddsmith.encoding.encoding import Description
from oddsmith.encoding.inputs import Input, NestedInput, NumberInput, StateInput, width_of
from oddsmith.encoding.learn import MOST_COEFFICIENTS, NARROWING
from oddsmith.errors import LimitError
from oddsmith.notes import listing, quoted

MOST_PENALISED = 10_000_000
_MOST_SUMS = 2 * MOST_COEFFICIENTS
_MOST_STATES = 2**16 - 1  # They are numbered in 16 bits.


class Excess(NamedTuple):
    """A model that is too wide for a Hessian."""

    description: Description
    n_classes: int
    #: The terms of each input, then of each interaction.
    widths: list[int]
    cause: str


def _n_terms(column: Input) -> int:
    if isinstance(column, NumberInput):
        return 1 + column.has_missing
    if isinstance(column, NestedInput):
        return sum(len(item.states) or width_of(item) for item in column.items)
    return len(column.states) - 1


def _pairs(description: Description) -> list[list[Input]]:
    names = {name for pair in description.interactions for name in pair}
    found = {c.name: c for c in description.inputs if c.name in names} if names else {}
    return [[found[name] for name in pair] for pair in description.interactions]


def _n_slots(column: Input) -> int:
    """The sums also cover each reference and fall-back state."""
    return _n_terms(column) + 2 * isinstance(column, StateInput)


def _coefficients(widths: list[int], description: Description, n_classes: int, limit: int) -> str:
    n_terms = sum(widths) + description.intercept
    if (count := n_terms * (n_classes - 1)) <= limit:
        return ""
    sizes = f"{n_terms:,} terms, {n_classes:,} classes"
    return f"{count:,} coefficients ({sizes}), and the limit is {limit:,}"


def excess_of(description: Description, n_classes: int) -> Excess | None:
    inputs, pairs = description.inputs, _pairs(description)
    widths = [*map(_n_terms, inputs), *(math.prod(map(_n_terms, pair)) for pair in pairs)]
    cause = _coefficients(widths, description, n_classes, MOST_COEFFICIENTS)
    if not cause:
        slots = 1 + sum(map(_n_slots, inputs)) + sum(math.prod(map(_n_slots, p)) for p in pairs)
        if (size := slots * (n_classes - 1)) <= _MOST_SUMS:
            return None
        cause = (
            f"a Hessian of {size:,} rows, with reference states counted, and the limit is "
            f"{_MOST_SUMS:,}. Pass two-valued columns as numbers"
        )
    return Excess(description, n_classes, widths, cause)


def refuse_excess(excess: Excess, is_penalised: bool | None) -> None:
    """Unless a penalty lets the fit go without a Hessian. With None, no penalty could."""
    description, n_classes, widths, cause = excess
    coded: list[list[Input]] = [
        [column] for column in description.inputs if type(column) is StateInput
    ]
    coded += [p for p in _pairs(description) if all(isinstance(c, StateInput) for c in p)]
    states = sum(math.prod(map(_n_slots, columns)) for columns in coded)
    even_so = _coefficients(widths, description, n_classes, MOST_PENALISED)
    if states > _MOST_STATES:
        even_so = f"{states:,} states, and the limit is {_MOST_STATES:,}"
    if is_penalised and not even_so:
        return
    cause = even_so if is_penalised else cause
    other_way = (
        ""
        if even_so or is_penalised is None
        else " With a penalty, as in Penalty('auto'), it can be fitted."
    )
    widest = sorted(range(len(widths)), key=widths.__getitem__, reverse=True)[:3]
    if widths[widest[0]] == 1:
        raise LimitError(
            f"This fit needs {cause}. Use fewer columns, or let `mine` select.{other_way}"
        )
    advice, inputs = NARROWING, description.inputs
    if widest[0] < len(inputs) and isinstance(inputs[widest[0]], NestedInput):
        advice = "Keep the commonest keys with Nested(..., keys=1000), or let `mine` select."
    names = [*(column.name for column in inputs), *map(":".join, description.interactions)]
    columns = listing(f"{quoted(names[at])} ({widths[at]:,})" for at in widest)
    raise LimitError(
        f"This fit needs {cause}. The widest columns are {columns}. {advice}{other_way}"
    )
