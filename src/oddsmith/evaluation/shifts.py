"""The population stability index, from two tables' counts in the same bins."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.errors import DataError
from oddsmith.evaluation import summaries
from oddsmith.evaluation.result import Result
from oddsmith.forks import require_polars
from oddsmith.model.summary import Summary
from oddsmith.native import Floats
from oddsmith.notes import Note, names, quoted
from oddsmith.tables.table import spelling_in

if TYPE_CHECKING:
    from oddsmith.evaluation.charts import Chart

#: The share that stands in for an empty bin's, whose log would be infinite.
EMPTY_SHARE = 1e-4
MODERATE, LARGE = 0.1, 0.25


class Binned(NamedTuple):
    name: str
    bins: list[str]
    expected: Floats
    actual: Floats

    @property
    def terms(self) -> Floats:
        expected, actual = (
            np.where(own > 0, own / own.sum(), EMPTY_SHARE) for own in (self.expected, self.actual)
        )
        return (actual - expected) * np.log(actual / expected)

    @property
    def psi(self) -> float:
        return float(self.terms.sum())


class Stability(Result):
    """What `stability` returns. It is immutable."""

    MEASURES = ("psi",)

    target: str
    #: The cases of either table.
    n_expected: float
    n_actual: float
    _scores: tuple[Binned, ...]
    _inputs: tuple[Binned, ...]
    _notes: tuple[Note, ...]

    def __init__(
        self,
        target: str,
        scores: Sequence[Binned],
        inputs: Sequence[Binned],
        totals: Sequence[float],
        notes: Sequence[Note],
    ) -> None:
        vars(self).update(target=target, n_expected=totals[0], n_actual=totals[1])
        by_shift = sorted(inputs, key=lambda own: -round(own.psi, 12))
        vars(self).update(_scores=tuple(scores), _inputs=tuple(by_shift), _notes=tuple(notes))

    @property
    def psi(self) -> float:
        """Of the score. If each class has one, the largest."""
        return max(own.psi for own in self._scores)

    @property
    def notes(self) -> tuple[Note, ...]:
        every = (*self._scores, *self._inputs)
        lopsided = tuple(it.name for it in every if ((it.expected > 0) != (it.actual > 0)).any())
        message = (
            f"In {names(lopsided)}, a bin has cases in only one table. Its share of the other is "
            f"taken as {EMPTY_SHARE:g}."
        )
        return (*self._notes, Note("bins", lopsided, message)) if lopsided else self._notes

    def summary(self) -> Summary:
        return summaries.of_stability(self)

    def table(self) -> pl.DataFrame:
        """The scores, then the inputs from the one that moved most."""
        every = (*self._scores, *self._inputs)
        indices = [own.psi for own in every]
        return pl.DataFrame(
            {
                "name": [own.name for own in every],
                "role": ["score"] * len(self._scores) + ["input"] * len(self._inputs),
                "psi": indices,
                "shift": [
                    "small" if psi < MODERATE else "moderate" if psi < LARGE else "large"
                    for psi in indices
                ],
            }
        )

    def bins(self, name: str | None = None) -> pl.DataFrame:
        """Either table's share in each bin of an input or a score, and the bin's part of the
        index. By default, of the score that moved most."""
        require_polars()
        return _frame(self._find(name))

    def chart(self, name: str | None = None) -> Chart:
        """Those shares, side by side."""
        from oddsmith.evaluation.number_charts import shares_chart

        binned = self._find(name)
        return shares_chart(binned.name, binned.psi, _frame(binned))

    def _find(self, name: str | None) -> Binned:
        if name is None:
            return max(self._scores, key=lambda own: own.psi)
        known = {own.name: own for own in (*self._scores, *self._inputs)}
        if (found := spelling_in(known, str(name))) is None:
            raise DataError(f"{quoted(name)} is no score or input. Choose among {names(known)}.")
        return known[found]

    def _details(self) -> dict[str, Any]:
        rows = zip(self.table().to_dicts(), (*self._scores, *self._inputs), strict=True)
        return {
            "target": self.target,
            "n_expected": self.n_expected,
            "n_actual": self.n_actual,
            "table": [{**row, "bins": _frame(binned)} for row, binned in rows],
        }


def _frame(binned: Binned) -> pl.DataFrame:
    _, bins, expected, actual = binned
    shares = {"expected": expected / expected.sum(), "actual": actual / actual.sum()}
    frame = pl.DataFrame({"bin": bins, **shares, "psi": binned.terms})
    return frame.filter(pl.Series(expected + actual > 0))
