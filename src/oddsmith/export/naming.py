"""Names for a format's own fields, where they share one space with the user's columns."""

from oddsmith.steps.description import Steps


def unused_prefix(steps: Steps) -> str:
    taken = [steps.target.name, steps.offset or "", *(reading.name for reading in steps.inputs)]
    prefix = "step_"
    while any(name.startswith(prefix) for name in taken):
        prefix += "_"
    return prefix
