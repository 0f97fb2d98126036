"""The result of cross-validation."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from oddsmith.evaluation import summaries
from oddsmith.evaluation.pipeline import Evaluation, evaluation_of
from oddsmith.evaluation.predictions import ClassPredictions, Predictions, pooled
from oddsmith.evaluation.result import Result
from oddsmith.forks import require_polars
from oddsmith.model.summary import Summary
from oddsmith.native import Indices
from oddsmith.notes import Note, counted
from oddsmith.tables.values import series_of


class CrossValidation(Result):
    """It has the measures, tables and charts of `pooled`, such as `auc` and `chart("roc")`."""

    #: The evaluation of each fold's held-out rows.
    folds: tuple[Evaluation, ...]
    #: How the rows were dealt, as a phrase.
    dealing: str
    _rows: Sequence[Indices]
    _notes: tuple[Note, ...]
    _view: tuple[Any, ...]

    def __init__(
        self,
        held_out: Sequence[tuple[Predictions, Indices]],
        view: tuple[Any, ...],
        dealing: str,
        notes: Sequence[Note],
    ) -> None:
        """Each fold has its predictions and their rows. `view` is for `evaluation_of`."""
        folds = tuple(evaluation_of(predictions, *view) for predictions, _ in held_out)
        vars(self).update(folds=folds, dealing=dealing, _view=view, _notes=tuple(notes))
        vars(self).update(_rows=[rows for _, rows in held_out])

    @cached_property
    def pooled(self) -> Evaluation:
        """The evaluation of all the held-out predictions together."""
        parts: Any = [fold.predictions for fold in self.folds]
        return evaluation_of(pooled(parts), *self._view)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("pooled", "folds"):
            raise AttributeError(name)
        return getattr(self.pooled, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self.folds[0])})

    @property
    def notes(self) -> tuple[Note, ...]:
        notes = [*self._notes, *self.pooled.notes]
        totals = [getattr(fold, "class_totals", {}).values() for fold in self.folds]
        if lacking := sum(0 in own for own in totals):
            message = (
                f"The held-out rows lack a class in {counted(lacking, 'fold')}. A measure that is "
                "undefined there is left out of the folds' mean; the pooled one has every row."
            )
            notes.append(Note("undefined", (self.pooled.target,), message))
        return tuple(notes)

    def for_class(self, positive: Any) -> CrossValidation:
        """The same folds, with this class set against the rest."""
        return self._viewed(positive, None)

    def at(self, threshold: float | None) -> CrossValidation:
        """The same folds, predicted as positive where that probability exceeds the threshold."""
        return self._viewed(self._view[0], threshold)

    def _viewed(self, positive: Any, threshold: float | None) -> CrossValidation:
        held_out = list(zip((fold.predictions for fold in self.folds), self._rows, strict=True))
        return CrossValidation(
            held_out, (positive, threshold, self._view[2]), self.dealing, self._notes
        )

    def table(self) -> pl.DataFrame:
        """A row for each fold, with every measure. An undefined one is null."""
        require_polars()
        rows = [
            {"fold": number, "cases": fold.n_cases, **fold.measures()}
            for number, fold in enumerate(self.folds, 1)
        ]
        return pl.DataFrame(rows).fill_nan(None)

    def spread(self) -> pl.DataFrame:
        """A row for each measure: pooled, and its mean and standard deviation over the folds."""
        table, measures = self.table(), self.measures()
        return pl.DataFrame(
            {
                "measure": list(measures),
                "pooled": list(measures.values()),
                "mean": pl.Series(table.select(list(measures)).mean().row(0), dtype=pl.Float64),
                "standard_deviation": pl.Series(
                    table.select(list(measures)).std().row(0), dtype=pl.Float64
                ),
            }
        ).fill_nan(None)

    def held_out(self) -> pl.DataFrame:
        """In the order of the rows: each one's place from 0, its fold, what happened, and what a
        model that never saw it predicted. A row of counts comes once for each class and fold."""
        require_polars()
        own, sizes = self.pooled.predictions, list(map(len, self._rows))
        columns: dict[str, Any] = {
            "row": np.concatenate(self._rows),
            "fold": np.arange(1, len(sizes) + 1).repeat(sizes),
        }
        if own.weights is not None:
            columns["cases"] = own.weights
        if isinstance(own, ClassPredictions):
            columns["actual"] = series_of(list(own.classes)).gather(own.codes)
            pairs = zip(own.classes, np.exp(own.log_probabilities), strict=True)
            columns |= {f"p_{label}": probabilities for label, probabilities in pairs}
        else:
            columns |= {"actual": own.actual, "predicted": own.predicted}
        return pl.DataFrame(columns).sort("row", maintain_order=True)

    def summary(self) -> Summary:
        return summaries.of_folds(self)

    def _details(self) -> dict[str, Any]:
        return {**self.pooled._details(), "folds": self.table(), "spread": self.spread()}
