"""Refusing a model that is too large, before anything large is allocated."""

from collections.abc import Mapping

from oddsmith.encoding.classes import MOST_CLASSES
from oddsmith.encoding.inputs import Input, StateInput
from oddsmith.errors import LimitError
from oddsmith.mining.attributes import Attribute, count_of
from oddsmith.mining.fits import Usage, n_outputs
from oddsmith.notes import names, quoted

MOST_STATES, MOST_WEIGHTS = 65_535, 50_000_000


def check_states(columns: list[Input], usages: Mapping[str, Usage]) -> None:
    """Of each column by itself, which feature selection cannot mend."""
    for column in columns:
        limit = MOST_STATES - 1 if usages[column.name] == "input" else MOST_CLASSES
        if isinstance(column, StateInput) and len(column.states) > limit:
            raise LimitError(
                f"Column {quoted(column.name)} has {len(column.states):,} states, and the limit "
                f"is {limit:,}. Lower MAXIMUM_STATES."
            )


def check_size(inputs: list[Input], targets: list[Attribute]) -> None:
    states = {c.name: c.fallback + 1 for c in inputs if isinstance(c, StateInput)}
    if (count := sum(states.values())) > MOST_STATES:
        widest = sorted(states, key=states.__getitem__, reverse=True)[:3]
        raise LimitError(
            f"The discrete inputs have {count:,} states in all, and the limit is {MOST_STATES:,}. "
            f"The widest are {names(widest)}. Lower MAXIMUM_STATES or MAXIMUM_INPUT_ATTRIBUTES."
        )
    outputs = sum(1 if target.item else n_outputs(target.scalar) for target in targets)
    if (weights := outputs * (count + count_of(inputs))) > MOST_WEIGHTS:
        raise LimitError(
            f"This model needs about {weights:,} weights, and the limit is {MOST_WEIGHTS:,}. "
            "Lower MAXIMUM_INPUT_ATTRIBUTES or MAXIMUM_OUTPUT_ATTRIBUTES."
        )
