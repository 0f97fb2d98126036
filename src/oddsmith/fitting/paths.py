"""`penalty_path`: the fits under a run of penalties, from strong to weak."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, overload

import numpy as np
import polars as pl

from oddsmith.errors import DataError, LimitError
from oddsmith.fitting.shrinkage import Shrinkage
from oddsmith.fitting.task import check_options, task_for
from oddsmith.fitting.tuning import held_out_losses
from oddsmith.model.estimate import Penalty
from oddsmith.model.model import Model
from oddsmith.native import Floats

MOST_STEPS = 1000


class PenaltyPath(Sequence[Model]):
    """A model for each strength, the strongest first."""

    def __init__(self, models: list[Model], held_out: list[float] | None) -> None:
        self._models, self._held_out = models, held_out

    def __len__(self) -> int:
        return len(self._models)

    @overload
    def __getitem__(self, step: int) -> Model: ...
    @overload
    def __getitem__(self, step: slice) -> list[Model]: ...
    def __getitem__(self, step: int | slice) -> Model | list[Model]:
        return self._models[step]

    def __repr__(self) -> str:
        with pl.Config(tbl_rows=-1, tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True):
            return repr(self.table())

    @property
    def strengths(self) -> Floats:
        return np.array([model.penalty.strength for model in self if model.penalty])

    @property
    def terms(self) -> tuple[str, ...]:
        return self[0].terms

    @cached_property
    def coefficients(self) -> Floats:
        """(steps, classes - 1, terms), in raw units."""
        return np.array([model.coefficients for model in self])

    @property
    def best(self) -> Model:
        """The model whose strength had the least held-out log loss."""
        if not self._held_out:
            raise DataError("The best model is known only from a path with `cross_validate=True`.")
        return self[int(np.argmin(self._held_out))]

    def table(self) -> pl.DataFrame:
        """A row for each step, with the terms that are not zero and the mean log loss."""
        first = int(self[0].encoding.intercept)
        columns: dict[str, Any] = {
            "strength": self.strengths,
            "n_terms": [np.count_nonzero(m.coefficients[:, first:].any(axis=0)) for m in self],
            "log_loss": [-model.log_likelihood / model.n_cases for model in self],
        }
        if self._held_out is not None:
            losses = [*self._held_out, *[None] * (len(self) - len(self._held_out))]
            columns["held_out_log_loss"] = pl.Series(losses, dtype=pl.Float64)
        return pl.DataFrame(columns)


def penalty_path(
    data: Any,
    target: Any,
    *,
    l1_ratio: float = 1.0,
    strengths: int | Iterable[float] = 50,
    cross_validate: bool = False,
    **options: Any,
) -> PenaltyPath:
    """Fit under each of a run of penalties. Each fit starts from the one before.

    Parameters
    ----------
    data, target, options
        As in `fit`, without `penalty` and `method`.
    l1_ratio
        1 is the lasso, and 0 is ridge.
    strengths
        The strengths, or how many. They then fall evenly on a log scale, from the one that leaves
        every term at zero to a ten-thousandth of the lasso's such strength; or to a hundredth,
        if there are more terms than rows.
    cross_validate
        Also find each strength's log loss on five held-out folds, and so the `best` model.
    """
    l1_ratio, given = Penalty(0, l1_ratio).l1_ratio, _checked(strengths)
    check_options(options)
    with task_for(data, target, **options) as task:
        shrinkage = Shrinkage(task.encoded(is_penalised=True), l1_ratio)
        if isinstance(given, int):
            design = shrinkage.rows.design
            share = 1e-2 if design.layout.n_slots > max(design.n_rows, design.total) else 1e-4
            given = np.geomspace(shrinkage.strongest, share * shrinkage.steepest, given).tolist()
        held_out = list(held_out_losses(shrinkage, given)) if cross_validate else None
        return PenaltyPath(shrinkage.fitted(given), held_out)


def _checked(strengths: Any) -> int | list[float]:
    is_count = isinstance(strengths, Integral)
    given = [Penalty(own).strength for own in strengths] if np.iterable(strengths) else []
    count = int(strengths) if is_count else len(given)
    if count < 1 or {0, "auto"} & set(given):
        raise DataError(f"`strengths` is a count, or a list of numbers above 0, not {strengths!r}.")
    if count > MOST_STEPS:
        raise LimitError(f"A path has at most {MOST_STEPS:,} steps, not {count:,}.")
    return count if is_count else sorted(map(float, given), reverse=True)
