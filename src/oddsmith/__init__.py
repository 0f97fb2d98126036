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
from oddsmith.version import __version__ as __version__

if TYPE_CHECKING:
    from oddsmith.encoding.specs import Continuous, Counts, Discrete, Discretized, Nested
    from oddsmith.evaluation.drift import stability
    from oddsmith.evaluation.pipeline import evaluate
    from oddsmith.evaluation.validation import cross_validate
    from oddsmith.explanation.contributions import explain
    from oddsmith.explanation.points import prediction_calculator, scorecard
    from oddsmith.fitting.paths import PenaltyPath, penalty_path
    from oddsmith.fitting.pipeline import fit
    from oddsmith.loading import load
    from oddsmith.merging.combination import merge
    from oddsmith.merging.updating import update
    from oddsmith.mining.model import MiningModel
    from oddsmith.mining.parameters import Parameters
    from oddsmith.mining.pipeline import mine
    from oddsmith.model.estimate import Penalty
    from oddsmith.model.frames import score
    from oddsmith.model.model import Model
    from oddsmith.model.reading import Cases
    from oddsmith.notes import Note
    from oddsmith.reporting.pipeline import report
    from oddsmith.tables.queries import Query


__all__ = [
    "Cases",
    "Continuous",
    "ConvergenceError",
    "Counts",
    "DataError",
    "Discrete",
    "Discretized",
    "LimitError",
    "MiningModel",
    "Model",
    "ModelFileError",
    "Nested",
    "Note",
    "OddsmithError",
    "OddsmithWarning",
    "Parameters",
    "Penalty",
    "PenaltyPath",
    "Query",
    "SeparationError",
    "SingularMatrixError",
    "cross_validate",
    "evaluate",
    "explain",
    "fit",
    "load",
    "merge",
    "mine",
    "penalty_path",
    "prediction_calculator",
    "report",
    "score",
    "scorecard",
    "stability",
    "update",
]

# Imported on first use, so that the command's help does not wait for Polars and numba.
_HOMES = {
    "Cases": "model.reading",
    "Continuous": "encoding.specs",
    "Counts": "encoding.specs",
    "Discrete": "encoding.specs",
    "Discretized": "encoding.specs",
    "MiningModel": "mining.model",
    "Model": "model.model",
    "Nested": "encoding.specs",
    "Note": "notes",
    "Parameters": "mining.parameters",
    "Penalty": "model.estimate",
    "PenaltyPath": "fitting.paths",
    "Query": "tables.queries",
    "cross_validate": "evaluation.validation",
    "evaluate": "evaluation.pipeline",
    "explain": "explanation.contributions",
    "fit": "fitting.pipeline",
    "load": "loading",
    "merge": "merging.combination",
    "mine": "mining.pipeline",
    "penalty_path": "fitting.paths",
    "prediction_calculator": "explanation.points",
    "report": "reporting.pipeline",
    "score": "model.frames",
    "scorecard": "explanation.points",
    "stability": "evaluation.drift",
    "update": "merging.updating",
}


def __getattr__(name: str) -> Any:
    if name in ("dmx", "export", "inference", "sklearn"):
        return import_module(f"oddsmith.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"oddsmith.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
