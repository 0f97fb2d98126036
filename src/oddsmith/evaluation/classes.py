"""The result for a model that predicts classes: its measures, with tables and charts."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from oddsmith.evaluation import curves, summaries
from oddsmith.evaluation.arithmetic import checked_count
from oddsmith.evaluation.class_measures import DECILES, ClassMeasures
from oddsmith.evaluation.curves import Columns, frame_of
from oddsmith.evaluation.profits import Profit
from oddsmith.evaluation.ranking import Ranking
from oddsmith.evaluation.undefined import class_notes
from oddsmith.forks import require_polars
from oddsmith.model.summary import Summary
from oddsmith.notes import Note
from oddsmith.tables.values import series_of

if TYPE_CHECKING:
    from oddsmith.evaluation.charts import Chart


class ClassEvaluation(ClassMeasures):
    """What `evaluate` returns for classes. It is immutable.

    A table of one class against the rest is of `positive`, or if there is none, of each class in
    turn. A curve has a row for each distinct score, or at most `points` rows for each class.
    """

    def for_class(self, positive: Any) -> ClassEvaluation:
        """The same rows, with this class set against the rest."""
        return self._view(positive, None)

    def at(self, threshold: float | None) -> ClassEvaluation:
        """The same rows, predicted as positive where that probability exceeds the threshold."""
        return self._view(self.positive, threshold)

    def _view(self, positive: Any, threshold: float | None) -> ClassEvaluation:
        view = ClassEvaluation(self.predictions, positive, threshold, self.level)
        vars(view)["_rankings"] = self._rankings
        return view

    @property
    def notes(self) -> tuple[Note, ...]:
        return (*self.predictions.notes, *class_notes(self, self._matrix.sum(axis=1).tolist()))

    def summary(self) -> Summary:
        return summaries.of_classes(self)

    def classification_matrix(self, threshold: float | None = None) -> pl.DataFrame:
        """A row for each predicted class, and a column for each actual one."""
        by_actual = zip(self.classes, self._matrix_at(threshold).T, strict=True)
        columns = {f"{label} (Actual)": cases for label, cases in by_actual}
        return pl.DataFrame({"Predicted": series_of(list(self.classes)), **columns})

    def by_class(self) -> pl.DataFrame:
        """Each class against the rest."""
        require_polars()
        rows = []
        for position, cases in enumerate(self._totals.tolist()):
            ranking, counts = self._ranking(position), self._confusion(position)
            lower, upper = ranking.auc_limits(self._z)
            test = ranking.hosmer_lemeshow(DECILES, self.predictions.are_fitted)
            rows.append(
                {
                    "cases": cases,
                    "auc": ranking.auc,
                    "auc_lower": lower,
                    "auc_upper": upper,
                    "ks": ranking.ks[0],
                    "average_precision": ranking.average_precision,
                    "precision": counts.precision,
                    "recall": counts.recall,
                    "specificity": counts.specificity,
                    "f1": counts.f1,
                    "hosmer_lemeshow_p": test.p_value,
                }
            )
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        return frame_of({"class": series_of(list(self.classes)), **columns})

    def roc(self, points: int | None = None) -> pl.DataFrame:
        return self._stacked(curves.roc, _checked(points))

    def precision_recall(self, points: int | None = None) -> pl.DataFrame:
        return self._stacked(curves.precision_recall, _checked(points))

    def gains(self, points: int | None = None) -> pl.DataFrame:
        """The share of the positives that is reached, by the share of the cases, best first."""
        return self._stacked(curves.gains, _checked(points))

    def correct(self, points: int | None = None) -> pl.DataFrame:
        """Microsoft's lift chart with no state: right predictions as a share of all the cases,
        from the surest down."""
        require_polars()
        return frame_of(curves.correct(self._correctness, _checked(points)))

    def lift(self, groups: int = DECILES) -> pl.DataFrame:
        """Groups of about equal weight, from the likeliest down."""
        return self._stacked(curves.lift, groups)

    def calibration(self, groups: int = DECILES) -> pl.DataFrame:
        """The same groups from the least likely up, with predicted and observed rates."""
        return self._stacked(curves.calibration, groups, self._z)

    def profit(
        self,
        revenue: float,
        cost: float,
        *,
        fixed_cost: float = 0.0,
        miss_cost: float = 0.0,
        population: float | None = None,
    ) -> Profit:
        """Of acting on the likeliest cases. Each case acted on has a `cost`; each positive among
        them brings `revenue`, and each one passed over has a `miss_cost`. The cases stand for a
        `population`, which by default is themselves."""
        position = self._chosen("Profit")
        ranking, positive = self._ranking(position), self.classes[position]
        return Profit(ranking, positive, revenue, cost, fixed_cost, miss_cost, population)

    def chart(self, kind: str = "roc") -> Chart:
        """One of 'roc', 'precision_recall', 'gains', 'lift', 'ks', 'calibration' and 'correct'."""
        from oddsmith.evaluation.class_charts import class_chart

        return class_chart(self, kind)

    def _stacked(self, table: Callable[..., Columns], *arguments: Any) -> pl.DataFrame:
        require_polars()
        positions = range(len(self.classes)) if self._position is None else [self._position]
        labels = series_of(list(self.classes))

        def frame(position: int, ranking: Ranking) -> pl.DataFrame:
            with np.errstate(invalid="ignore", divide="ignore"):
                own = frame_of(table(ranking, *arguments))
            return own.insert_column(0, labels.new_from_index(position, own.height).alias("class"))

        return pl.concat(frame(position, self._ranking(position)) for position in positions)

    def _details(self) -> dict[str, Any]:
        has_positive = self._position is not None
        return {
            "hosmer_lemeshow_df": self.hosmer_lemeshow().df if has_positive else None,
            "target": self.target,
            "classes": self.classes,
            "positive": self.positive,
            "threshold": self.threshold,
            "level": self.level,
            "n_rows": self.n_rows,
            "n_cases": self.n_cases,
            "classification_matrix": self.classification_matrix(),
            "by_class": self.by_class(),
            "lift": self.lift(),
            "calibration": self.calibration(),
        }


def _checked(points: int | None) -> int | None:
    return None if points is None else checked_count(points, "points")
