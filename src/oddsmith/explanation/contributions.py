"""`explain`: what each input adds to each row's logit, or the top reasons."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any
from weakref import WeakKeyDictionary

import polars as pl

from oddsmith import progress
from oddsmith.errors import DataError, LimitError
from oddsmith.evaluation.subjects import subject_of
from oddsmith.explanation.explainers import Contributions, Explainer, Reasons
from oddsmith.explanation.subjects import Aim, Subject
from oddsmith.mining.model import MiningModel
from oddsmith.model.frames import beside, kept_columns
from oddsmith.model.model import Model
from oddsmith.model.piecewise import piecewise
from oddsmith.tables.table import Table, names_in

MOST_CELLS, MOST_REASONS = 500_000_000, 100

#: Preparing an explainer takes longer than explaining a small table, so a model keeps its last.
_last: WeakKeyDictionary[Model | MiningModel, tuple[str, Explainer]] = WeakKeyDictionary()


def explain(
    model: Model | MiningModel,
    data: Any,
    keep: str | Iterable[str] = (),
    *,
    reasons: int | None = None,
    toward: Any = None,
    against: Any = None,
    column: str | None = None,
    offset: Any = None,
) -> pl.DataFrame:
    """For each row, how far each input moves the logit from that of the average training case.

    The frame has the `keep` columns and a column for each input. These, `(baseline)` and any
    `(offset)` add up to `(logit)`, the log odds of `(class)`; or for a continuous target, to
    `(estimate)`.

    Parameters
    ----------
    keep
        Columns to copy into the result. One that has a contribution is named `<column>_value`.
    reasons
        Give only so many of the inputs that most raise the logit, as `reason_1`, `contribution_1`
        and so on.
    toward
        The class whose odds are explained. By default each row's predicted class; but with two
        classes and no `reasons`, the one whose odds are modelled.
    against
        The class on the other side of the odds. By default, the geometric mean of the others.
    column
        Which target of a mining model, if it has several; or a key, as in 'Products(Helmet)'.
    offset
        As in scoring.
    """
    explainer = _explainer(model, reasons, toward, against, column, offset)
    kept = names_in(keep)
    inputs = explainer.attribution.names if reasons is None else []

    def frame(table: Table) -> pl.DataFrame:
        own = (c.alias(c.name + "_value" * (c.name in inputs)) for c in kept_columns(table, kept))
        return beside(own, explainer.columns(table, offset_of(table)))

    with progress.shown("Explaining"), explainer.subject.opened(data, kept, offset) as opened:
        dataset, offset_of = opened
        if dataset.n_rows * len(inputs) > MOST_CELLS:
            raise LimitError(
                f"{len(inputs):,} contributions for each of {dataset.n_rows:,} rows are over "
                f"{MOST_CELLS:,} numbers. Ask for the largest with `reasons=`, or pass fewer rows."
            )
        frames = list(piecewise(dataset, frame))
    return frames[0] if len(frames) == 1 else pl.concat(frames)


def _explainer(
    model: Model | MiningModel,
    reasons: int | None,
    toward: Any,
    against: Any,
    column: str | None,
    offset: Any,
) -> Explainer:
    asked = repr((reasons, toward, against, column, offset is None))
    if isinstance(model, Model | MiningModel) and (last := _last.get(model)) and last[0] == asked:
        return last[1]
    explainer: Explainer
    if reasons is None:
        subject = Subject(subject_of(model, column, offset))
        explainer = Contributions(subject, Aim(subject, toward, against, to_reasons=False))
    else:
        explainer = reasons_of(model, reasons, toward, against, column, offset)
    _last[model] = asked, explainer
    return explainer


def reasons_of(
    model: Model | MiningModel,
    count: Any,
    toward: Any = None,
    against: Any = None,
    column: str | None = None,
    offset: Any = None,
) -> Reasons:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1:
        raise DataError(f"`reasons` is how many to give for each row, such as 3; got {count!r}.")
    if int(count) > MOST_REASONS:
        raise LimitError(
            f"The limit is {MOST_REASONS} reasons for each row. For every input's contribution, "
            "call `explain` without `reasons`."
        )
    subject = Subject(subject_of(model, column, offset))
    return Reasons(subject, Aim(subject, toward, against, to_reasons=True), int(count))
