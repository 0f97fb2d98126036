"""What is worked out for each block of cases: a target's outputs, or a nested table's best keys."""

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
from oddsmith.native import Floats, Indices
from oddsmith.notes import quoted
from oddsmith.solver.blocks import Block
from oddsmith.tables.columns import MICROSECONDS_PER_DAY, series_of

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
        self.floats = target.name in network.mined.float_labels
        self.values = np.empty((self.width, n_rows))

    def __call__(self, block: Block, rows: slice) -> None:
        weights = self.weights
        self.values[:, rows] = (
            block.times(weights[0]) if self.is_number else block.probabilities(weights)
        )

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
        states = values_of(self.column, self.floats).drop_nulls()
        chances = self.values[: len(states)]
        best, top = np.zeros(chances.shape[1], np.uint16), chances[0].copy()
        for code, own in enumerate(chances[1:], 1):
            np.putmask(best, own > top, code)
            np.maximum(top, own, out=top)
        return states.gather(best), top


def values_of(column: StateInput, floats: bool = False) -> pl.Series:
    """The states as they are predicted: a bucket as its midpoint."""
    if column.buckets is not None:
        middles = midpoints_of(column.buckets)
        return series_of([middles.get(str(state)) for state in column.states])
    values = series_of(list(column.states))
    return values.cast(pl.Float64) if floats and column.kind == "number" else values


class Ranking:
    """The likeliest keys of a nested table for each case. Where there are too few, the rest of a
    case's keys are -1."""

    def __init__(
        self, scoring: Scoring, column: NestedInput, top: int | None, exclusive: bool
    ) -> None:
        network, typed = scoring.network, scoring.typed
        self.column, self.items = column, scoring.held(column) if exclusive else None
        self.top = top = min(len(column.items), top or len(column.items))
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
        most = top + int(np.diff(self.items.starts).max(initial=0) if self.items is not None else 0)
        others = others[np.argsort(-shares[others], kind="stable")[:most]]
        self.candidates = np.concatenate([np.array(list(trained), np.intp), others])
        self.constants = logit(shares[others])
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
        if (items := self.items) is not None and self.places is not None:
            starts, held, _ = pick(items.starts, items.codes, self.places, cases + rows.start)
            logits[cases.repeat(np.diff(starts)), held] = -np.inf
        best, scores = _highest(logits, self.top)
        self.keys[rows] = np.where(scores > -np.inf, self.candidates[best], -1)
        self.probabilities[rows] = expit(scores)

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
