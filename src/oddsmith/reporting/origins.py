"""Whether the rows that were measured are those of training, or new."""

import math
from collections.abc import Iterable
from typing import Literal

from oddsmith.errors import DataError
from oddsmith.evaluation.classes import ClassEvaluation
from oddsmith.evaluation.pipeline import Evaluation
from oddsmith.evaluation.subjects import MinedTarget
from oddsmith.reporting.targets import Target

type Stated = Literal["training", "new"]
type Origin = Literal["recognised", "training", "new", "unknown", "none"]

_FLATTERS = "A model does better on rows that it has seen, so expect less of it on new ones."
#: A heading, and what it means for the measures.
WORDING: dict[Origin, tuple[str, str]] = {
    "recognised": ("Measured on the training rows", _FLATTERS),
    "training": ("Measured on training rows, as the author states", _FLATTERS),
    "new": (
        "Measured on new rows, as the author states",
        "The model had not seen them, so the measures are a fair guide to rows like these.",
    ),
    "unknown": (
        "Not known to be new rows",
        "These rows were not recognised as the training table, but a model keeps no rows, so it "
        "cannot tell whether it saw some of them. If it did, the measures flatter it.",
    ),
    "none": (
        "Not measured",
        "This report was made without rows, so it tells what the model has learned, and not how "
        "well it predicts.",
    ),
}


def check_stated(rows: object, has_data: bool) -> None:
    if rows not in (None, "training", "new"):
        raise DataError(f"`rows` is 'training' or 'new', not {rows!r}.")
    if rows is not None and not has_data:
        raise DataError("`rows` describes the data, and none was given. Pass `data` too.")


def origin_of(measured: Iterable[tuple[Target, Evaluation]], stated: Stated | None) -> Origin:
    if not any(_are_training_rows(*own) for own in measured):
        return stated or "unknown"
    if stated == "new":
        raise DataError(
            "The rows are stated to be new, but they give the very loss that training recorded, "
            "so they are the training table. Pass other rows, or leave `rows` out."
        )
    return "recognised"


def _are_training_rows(target: Target, result: Evaluation) -> bool:
    if not isinstance(target.subject, MinedTarget):
        return isinstance(result, ClassEvaluation) and result.predictions.are_fitted
    # A mining model records the loss of the fitted and the held-out cases, but not of the unused.
    mined, fit = target.subject.network.mined, target.subject.fit
    held = fit.holdout_losses[0] * mined.n_held_out if fit.holdout_losses else 0.0
    recorded = (fit.losses[0] * mined.n_fitted + held) / mined.n_cases
    loss = result.log_loss if isinstance(result, ClassEvaluation) else result.rmse**2
    return result.n_rows == mined.n_cases and math.isclose(loss, recorded, rel_tol=1e-8)
