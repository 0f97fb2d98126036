"""Names for a format's results and its own fields."""

from oddsmith.encoding.inputs import MISSING
from oddsmith.export.refusals import ExportError
from oddsmith.notes import quoted
from oddsmith.steps.description import Classes, Steps


def probability_names(target: Classes) -> list[str]:
    if target.labels.count(MISSING) > 1:
        raise ExportError(
            f"{quoted(target.name)} has both nulls and the text {quoted(MISSING)}, so two "
            "probabilities would have one name. Train with that text as null, or as another word."
        )
    return [f"p_{label}" for label in target.labels]


def unused_prefix(steps: Steps) -> str:
    """For fields that share one space with the user's columns."""
    taken = [steps.target.name, steps.offset or "", *(reading.name for reading in steps.inputs)]
    prefix = "step_"
    while any(name.startswith(prefix) for name in taken):
        prefix += "_"
    return prefix
