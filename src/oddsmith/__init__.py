"""Logistic regression from a raw table: right by default, and fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oddsmith.errors import (
    ConvergenceError,
    DataError,
    LimitError,
    ModelFileError,
    OddsmithError,
    OddsmithWarning,
    SeparationError,
    SingularMatrixError,
)

if TYPE_CHECKING:
    from oddsmith.encoding.specs import Continuous, Counts, Discrete
    from oddsmith.fitting.pipeline import fit
    from oddsmith.model.estimate import Penalty
    from oddsmith.model.frames import score
    from oddsmith.model.model import Model, load
    from oddsmith.notes import Note

__version__ = "0.1.0"

__all__ = [
    "Continuous",
    "ConvergenceError",
    "Counts",
    "DataError",
    "Discrete",
    "LimitError",
    "Model",
    "ModelFileError",
    "Note",
    "OddsmithError",
    "OddsmithWarning",
    "Penalty",
    "SeparationError",
    "SingularMatrixError",
    "fit",
    "load",
    "score",
]

# Imported on first use, so that the command's help does not wait for Polars and numba.
_HOMES = {
    "Continuous": "encoding.specs",
    "Counts": "encoding.specs",
    "Discrete": "encoding.specs",
    "Model": "model.model",
    "Note": "notes",
    "Penalty": "model.estimate",
    "fit": "fitting.pipeline",
    "load": "model.model",
    "score": "model.frames",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"oddsmith.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
