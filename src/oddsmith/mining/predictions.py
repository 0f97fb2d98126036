"""What is worked out for each block of cases: a target's outputs, or a nested table's best keys."""

import copy
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import polars as pl
from scipy.special import expit, logit

from oddsmith.encoding.buckets import midpoints_of
from oddsmith.encoding.inputs import NestedInput, NumberInput, StateInput
from oddsmith.encoding.items import pick
from oddsmith.errors import LimitError
from oddsmith.mining.attributes import Attribute
from oddsmith.mining.network import Network
from oddsmith.mining.scoring import Scoring
from oddsmith.native import Codes, Floats, Indices
from oddsmith.notes import quoted
from oddsmith.solver.blocks import Block
from oddsmith.tables.columns import MICROSECONDS_PER_DAY
from oddsmith.tables.values import series_of

#: Which of a nested table's keys a case can be given: any, those that it lacks, or those it has.
type Among = Literal["all", "lacking", "held"]

MOST_RESULT_ROWS = 200_000_000
_FEW_KEYS = 16


class Outputs:
    """For a discrete target its states' probabilities, and for a continuous one its z-score."""

    def __init__(self, network: Network, target: Attribute, n_rows: int) -> None:
        self.column = target.scalar
        self.fit, weights = network.fit_of(target)
        self.weights = network.for_scoring(weights)
        self.is_number = isinstance(self.column, NumberInput)
        self.width = 1 if self.is_number else len(weights) + 1
        states = self.column.states if isinstance(self.column, StateInput) else (True,)
        #: Not counting Missing.
        self.n_states = len(states) - (states[-1] is None)
        self.floats = target.name in network.mined.float_labels
        self.values = np.empty((self.width, n_rows))

    def __call__(self, block: Block, rows: slice) -> None:
        weights = self.weights
        self.values[:, rows] = (
            block.times(weights[0]) if self.is_number else block.probabilities(weights)
        )

    def of_cases(self, rows: Indices | None) -> Outputs:
        some = copy.copy(self)
        some.values = self.values if rows is None else self.values[:, rows]
        return some

    def estimates(self) -> pl.Series:
        """Of a continuous target, in its own units."""
        column = self.column
        assert isinstance(column, NumberInput)
        values = pl.Series(column.centre + column.scale * self.values[0])
        if not column.is_date:
            return values
        return (
            (values * MICROSECONDS_PER_DAY)
            .round()
            .cast(pl.Int64, strict=False)
            .cast(pl.Datetime("us"))
        )

    def filled_share(self) -> float:
        """Of a continuous target: the chance that it has a value at all."""
        return self.fit.class_totals[0] / sum(self.fit.class_totals)

    def likeliest(self) -> tuple[pl.Series, Floats]:
        if not isinstance(self.column, StateInput):
            return self.estimates(), np.full(self.values.shape[1], self.filled_share())
        best, top = self.best()
        return values_of(self.column, self.floats).gather(best), top

    def best(self, with_missing: bool = False) -> tuple[Codes, Floats]:
        """Each case's likeliest state, and its chance."""
        chances = self.chances()[: self.n_states + with_missing]
        best, top = np.zeros(chances.shape[1], np.uint16), chances[0].copy()
        for code, own in enumerate(chances[1:], 1):
            np.putmask(best, own > top, code)
            np.maximum(top, own, out=top)
        return best, top

    def chances(self) -> Floats:
        """(states, cases), with Missing last if training had it. A continuous target has one
        state, which is having a value."""
        if not self.is_number:
            return self.values
        filled = self.filled_share()
        return np.broadcast_to([[filled], [1 - filled]], (2, self.values.shape[1]))

    def variances(self, codes: Any) -> Floats:
        """Of the states with these codes. Only the value of a continuous target has one."""
        return (codes == 0) * (self.fit.losses[0] if self.is_number else 0.0)

    def shares(self) -> Floats:
        """Of the training cases: each state's, and then that of Missing."""
        if isinstance(self.column, StateInput):
            return np.append(self.column.shares, 0.0)[: self.n_states + 1]
        assert self.column.spread is not None
        return np.array([1 - self.column.spread.null_share, self.column.spread.null_share])


def values_of(column: StateInput, floats: bool = False) -> pl.Series:
    """The states as they are predicted: a bucket as its midpoint."""
    if column.buckets is not None:
        middles = midpoints_of(column.buckets)
        return series_of([middles.get(str(state)) for state in column.states])
    values = series_of(list(column.states))
    return values.cast(pl.Float64) if floats and column.kind == "number" else values


class Ranking:
    """The likeliest keys of a nested table for each case. Where there are too few, the rest of a
    case's keys are -1. A `merit` of their chances and their shares can rank them instead."""

    def __init__(
        self,
        scoring: Scoring,
        column: NestedInput,
        top: int | None,
        among: Among,
        merit: Callable[[Floats, Floats], Floats] | None = None,
    ) -> None:
        network, typed = scoring.network, scoring.typed
        self.column, self.among, self.merit = column, among, merit
        self.items = None if among == "all" else scoring.held(column)
        most_held = 0 if self.items is None else int(np.diff(self.items.starts).max(initial=1))
        most = most_held if among == "held" else len(column.items)
        self.top = top = min(len(column.items), most, top or most)
        if top * typed.n_rows > MOST_RESULT_ROWS:
            raise LimitError(
                f"Ranking {top:,} keys of {quoted(column.name)} for {typed.n_rows:,} cases gives "
                f"over {MOST_RESULT_ROWS:,} rows. Ask for fewer with `top`."
            )
        trained = {
            key: weights
            for (name, key), (_, weights) in network.trained.items()
            if name == column.name and len(weights)
        }
        # The others have one probability for all cases, so only the first few can make the list.
        shares = np.array(column.keys.shares)
        others = np.array([item.key for item in column.items if item.key not in trained], np.intp)
        worth = shares[others] if merit is None else merit(shares[others], shares[others])
        others = others[np.argsort(-worth, kind="stable")]
        others = others if among == "held" else others[: top + most_held]
        self.candidates = np.concatenate([np.array(list(trained), np.intp), others])
        self.constants, self.shares = logit(shares[others]), shares[self.candidates]
        self.weights = network.for_scoring(-np.vstack(list(trained.values()))) if trained else None
        self.width = len(self.candidates) + 1
        places = np.full(len(shares) + 1, -1, np.int32)
        places[self.candidates] = np.arange(len(self.candidates))
        self.places = None if self.items is None else places[self.items.lookup]
        self.keys = np.empty((typed.n_rows, top), np.intp)
        self.probabilities = np.empty((typed.n_rows, top))

    def __call__(self, block: Block, rows: slice) -> None:
        logits, n_trained = np.empty((len(block), len(self.candidates))), 0
        if self.weights is not None:
            shifted, n_trained = block.logits(self.weights), len(self.weights)
            np.subtract(shifted[1:].T, shifted[:1].T, out=logits[:, :n_trained])
        logits[:, n_trained:] = self.constants
        cases = np.arange(len(block))
        merits = logits if self.merit is None else self.merit(expit(logits), self.shares)
        if (items := self.items) is not None and self.places is not None:
            starts, held, _ = pick(items.starts, items.codes, self.places, cases + rows.start)
            cells = cases.repeat(np.diff(starts)), held
            own, merits[cells] = merits[cells], -np.inf
            if self.among == "held":
                merits.fill(-np.inf)
                merits[cells] = own
        best, scores = _highest(merits, self.top)
        self.keys[rows] = np.where(scores > -np.inf, self.candidates[best], -1)
        chosen = scores if self.merit is None else np.take_along_axis(logits, best, axis=1)
        self.probabilities[rows] = expit(chosen)

    def frame(self) -> pl.DataFrame:
        """`top` rows for each case. The key's code is `key`."""
        keys = pl.Series(self.keys.ravel()).replace(-1, None)
        return pl.DataFrame(
            {
                "row": np.arange(len(self.keys)).repeat(self.top),
                "key": keys,
                "value": values_of(self.column.keys).gather(keys),
                "probability": pl.Series(self.probabilities.ravel()).set(keys.is_null(), None),
            }
        )


def _highest(scores: Floats, top: int) -> tuple[Indices, Floats]:
    """The first of equal scores wins. `scores` is used up."""
    if top > _FEW_KEYS:
        best = np.argsort(-scores, axis=1, kind="stable")[:, :top]
        return best, np.take_along_axis(scores, best, axis=1)
    best, found = np.empty((len(scores), top), np.intp), np.empty((len(scores), top))
    rows = np.arange(len(scores))
    for rank in range(top):
        best[:, rank] = own = scores.argmax(axis=1)
        found[:, rank], scores[rows, own] = scores[rows, own], -np.inf
    return best, found
