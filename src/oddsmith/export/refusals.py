"""What more than one format cannot express."""

from oddsmith.errors import DataError
from oddsmith.notes import quoted
from oddsmith.steps.description import Steps, Values

_EXACT_INTEGERS = 2**53


class ExportError(DataError):
    """A format cannot express some part of the model."""


def refuse_nested(steps: Steps, form: str) -> None:
    if steps.nested:
        raise ExportError(
            f"{form} takes one flat row, so it cannot express the nested table "
            f"{quoted(steps.nested[0].name)}. Export SQL, or fit with a column for each key."
        )


def text_buckets(name: str, form: str) -> ExportError:
    return ExportError(
        f"{form} cannot put text in order, so it cannot express the buckets of {quoted(name)}. "
        "Export SQL, or fit with that column as discrete."
    )


def as_floats(reading: Values) -> list[float]:
    for value in reading.values:
        if isinstance(value, int) and abs(value) >= _EXACT_INTEGERS:
            raise ExportError(
                f"The state {value} of {quoted(reading.name)} has more digits than a float holds, "
                "so an export would confuse it with others. Fit with that column as text."
            )
    return list(map(float, reading.values))
