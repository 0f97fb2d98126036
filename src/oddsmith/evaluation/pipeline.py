"""`evaluate`: rows to predictions, and predictions to a result."""

from typing import Any

from oddsmith.errors import DataError
from oddsmith.evaluation.classes import ClassEvaluation
from oddsmith.evaluation.numbers import NumberEvaluation
from oddsmith.evaluation.predictions import ClassPredictions, Predictions
from oddsmith.evaluation.reading import predictions_of
from oddsmith.mining.model import MiningModel
from oddsmith.model.model import Model
from oddsmith.notes import quoted

type Evaluation = ClassEvaluation | NumberEvaluation


def evaluate(
    model: Model | MiningModel,
    data: Any,
    *,
    target: Any = None,
    weights: Any = None,
    offset: Any = None,
    column: str | None = None,
    positive: Any = None,
    threshold: float | None = None,
    level: float = 0.95,
) -> Evaluation:
    """Measure a model's predictions against what happened in some rows.

    Parameters
    ----------
    target, weights, offset
        Names of columns, or arrays. By default, the columns that training had. Weights are
        frequencies, and with `weights=1` each row counts once.
    column
        Which target of a mining model, if it has several; or a key, as in 'Products(Helmet)'.
    positive
        The class to set against the rest. Of two, by default the one whose odds are modelled.
    threshold
        The probability above which that class is predicted. By default, the likeliest class is.
    level
        Of the confidence limits.
    """
    found = predictions_of(
        model, data, column=column, target=target, weights=weights, offset=offset
    )
    return evaluation_of(found, positive, threshold, level)


def evaluation_of(
    predictions: Predictions,
    positive: Any = None,
    threshold: float | None = None,
    level: float = 0.95,
) -> Evaluation:
    if isinstance(predictions, ClassPredictions):
        return ClassEvaluation(predictions, positive, threshold, level)
    if positive is not None or threshold is not None:
        raise DataError(
            f"{quoted(predictions.target)} is continuous, so it has no `positive` class or "
            "`threshold`. Leave them out."
        )
    return NumberEvaluation(predictions)
