"""The algorithm's six parameters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real

from oddsmith.errors import DataError
from oddsmith.notes import names

_MOST = 65_535
_UP_TO_MOST = 0, _MOST, f"a whole number up to {_MOST:,}, or 0 for no feature selection"
_RANGES = {
    "holdout_seed": (-(2**63), 2**63 - 1, "a whole number of at most 64 bits"),
    "maximum_input_attributes": _UP_TO_MOST,
    "maximum_output_attributes": _UP_TO_MOST,
    "maximum_states": (2, _MOST, f"a whole number from 2 to {_MOST:,}, or 0 for no limit"),
    "sample_size": (0, 2**63 - 1, "a positive whole number, or 0 for no limit"),
}


@dataclass(frozen=True)
class Parameters:
    """With Microsoft's defaults. For a maximum or the sample size, 0 means no limit."""

    #: The share of the cases that decides when training stops.
    holdout_percentage: float = 30
    #: With 0, it comes from the model's name.
    holdout_seed: int = 0
    #: With more attributes than these, feature selection keeps the best.
    maximum_input_attributes: int = 255
    maximum_output_attributes: int = 255
    #: An attribute keeps this many of its commonest states, and the rest become Missing.
    maximum_states: int = 100
    #: The most cases to fit.
    sample_size: int = 10_000

    def __post_init__(self) -> None:
        for field in fields(self):
            given = getattr(self, field.name)
            is_number = isinstance(given, Real) and not isinstance(given, bool)
            value = given if is_number else math.nan
            if field.name in _RANGES:
                low, high, rule = _RANGES[field.name]
                is_valid = value == 0 or (low <= value <= high and value % 1 == 0)
            else:
                is_valid, rule = 0 <= value < 100, "a number from 0 to under 100"
            if not is_valid:
                raise DataError(
                    f"The parameter {field.name} ({field.name.upper()}) is {rule}, not {given!r}."
                )
            object.__setattr__(self, field.name, float(value) if value % 1 else int(value))

    def __str__(self) -> str:
        return ", ".join(f"{f.name.upper()}={getattr(self, f.name)}" for f in fields(self))


def parameters_of(given: object) -> Parameters:
    """Also from a mapping, with the names in either case."""
    if given is None or isinstance(given, Parameters):
        return given or Parameters()
    if not isinstance(given, Mapping):
        raise DataError(f"`parameters` takes Parameters(sample_size=...), not {given!r}.")
    known = [field.name for field in fields(Parameters)]
    if unknown := [name for name in given if str(name).lower() not in known]:
        raise DataError(f"There is no parameter {names(unknown)}. The six are {names(known)}.")
    return Parameters(**{str(name).lower(): value for name, value in given.items()})
