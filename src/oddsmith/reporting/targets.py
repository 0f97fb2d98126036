"""One target of either kind of model, and the tables that describe it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.special import softmax

from oddsmith.encoding.inputs import MISSING, NumberInput, Scalar, Spread, StateInput, label
from oddsmith.errors import DataError
from oddsmith.evaluation.predictions import position_of
from oddsmith.evaluation.subjects import Classes, MinedTarget
from oddsmith.mining.discrimination import Moves, discrimination, favours, labels_of, ranges_of
from oddsmith.mining.neurons import with_first_class
from oddsmith.mining.single import model_of
from oddsmith.model.model import Model
from oddsmith.native import Floats
from oddsmith.notes import names, quoted
from oddsmith.reporting import ratios
from oddsmith.reporting.effects import Effect, Effects, StateEffect, size_of

CURVE_POINTS = 41


class Target:
    #: The column that it is, or the nested table that it is a key of.
    source: str
    #: None for a continuous target, as are the shares.
    model: Model | None = None
    shares: Floats | None = None
    #: The position of the class that the report is about, if it is about one.
    positive: int | None = None

    def __init__(
        self,
        subject: Model | MinedTarget,
        positive: Any,
        level: float,
        measured: Mapping[str, Spread],
    ) -> None:
        self.subject, self.level = subject, level
        self.column: Scalar
        if isinstance(subject, Model):
            self.column, self.model = subject.response.target, subject
            self.encoding, self.source = subject.encoding, self.column.name
            logits = with_first_class(subject.scorer.weights)
            logits = logits[np.argsort(subject.response.solver_order)]
            self.effects = Effects(self.encoding, logits[1:] - logits[0], measured)
        else:
            self.column, self.encoding = subject.column, subject.network.encoding
            self.source = subject.target.column.name
            self.effects = Effects(self.encoding, subject.weights, {})
            if subject.classes is not None:
                self.model = model_of(subject.network, subject.target)
        self.name = self.column.name
        self.classes: tuple[Any, ...] = ()
        if self.model is not None:
            response, totals = self.model.response, self.model.estimate.class_totals
            self.classes = tuple(MISSING if own is None else own for own in response.classes)
            self.shares = totals[np.argsort(response.solver_order)] / totals.sum()
            self.positive = Classes(response).positive
        if positive is not None:
            self.positive = self.position(positive)

    def position(self, value: Any) -> int:
        if self.model is None:
            raise DataError(
                f"{quoted(self.name)} is continuous, so it has no `positive` class. Leave it out."
            )
        return position_of(value, self.classes, self.name)

    def commonest(self) -> list[int]:
        """The positions of the classes, from the commonest down."""
        assert self.shares is not None
        return np.argsort(-self.shares, kind="stable").tolist()

    def shown(self, most: int) -> list[int]:
        """The positive class, or else the commonest."""
        return self.commonest()[:most] if self.positive is None else [self.positive]

    def predicted(self, shifts: Floats) -> Floats:
        """Where the average case is moved by these: (classes, cases) of probabilities, or
        (1, cases) of estimates."""
        outputs = self.effects.base[:, None] + shifts
        if isinstance(self.column, NumberInput):
            return self.column.centre + self.column.scale * outputs
        return softmax(with_first_class(outputs), axis=0)

    @cached_property
    def importance(self) -> pl.DataFrame:
        parts = [(name, own.deviations()) for name, own in self.effects.by_name.items()]
        parts += self.effects.interactions()
        unit = self.column.scale if isinstance(self.column, NumberInput) else 1.0
        sizes = np.array([unit * size_of(own, self.shares) for _, own in parts])
        frame = pl.DataFrame(
            {
                "input": pl.Series([name for name, _ in parts], dtype=pl.String),
                "deviation": sizes,
                "importance": 100 * (sizes / (sizes.max(initial=0) or 1.0)),
            }
        )
        return frame.sort("deviation", descending=True, maintain_order=True)

    @cached_property
    def ranked(self) -> list[Effect]:
        """The inputs, from the most important down."""
        known = self.effects.by_name
        return [known[name] for name in self.importance["input"] if name in known]

    def effect_of(self, name: Any) -> Effect:
        if not isinstance(name, str) or name not in self.effects.by_name:
            options = names(own.column.name for own in self.ranked)
            raise DataError(f"An effect is of one input that has weights. Choose among {options}.")
        return self.effects.by_name[name]

    def curve(self, effect: Effect) -> tuple[pl.Series, Floats]:
        """Some values of an input, and what is predicted at each. A number's null comes last."""
        if isinstance(effect, StateEffect):
            return pl.Series("value", labels_of(effect.column)), self.predicted(effect.shifts)
        values = np.linspace(effect.spread.low, effect.spread.high, CURVE_POINTS)
        nulls = [effect.at_null()] * effect.column.has_missing
        points = pl.Series("value", [*values.tolist(), *[None] * len(nulls)])
        return points, self.predicted(np.hstack([effect.at(values), *nulls]))

    def effect_table(self, effect: Effect) -> pl.DataFrame:
        values, predicted = self.curve(effect)
        headings = [f"p_{own}" for own in self.classes] or ["estimate"]
        return pl.DataFrame([values, *map(pl.Series, headings, predicted, strict=True)])

    def compared(self, position: int) -> int:
        """The class that another's odds are against."""
        assert self.model is not None
        reference = self.model.response.target.reference
        if position != reference:
            return reference
        if len(self.classes) > 2:
            raise DataError(
                f"{quoted(self.classes[reference])} is the reference class, which the odds of the "
                "others are against. Name another class."
            )
        return 1 - reference

    def odds_ratios(self, position: int) -> pl.DataFrame:
        assert self.model is not None
        self.compared(position)
        return ratios.odds_ratios(self.model, position, self.level)

    @property
    def has_sides(self) -> bool:
        return len(labels_of(self.column)) > 1

    def sides(self, first: int | None, second: int | None = None) -> tuple[str, Any]:
        """The two values to tell apart. An ellipsis is all the others."""
        values = labels_of(self.column)
        if first is None:
            return values[-1], values[0]
        if second is None and len(values) == 2:
            second = 1 - first
        return values[first], ... if second is None else values[second]

    def favours(self, first: str, second: Any) -> pl.DataFrame:
        if isinstance(self.subject, MinedTarget):
            return discrimination(self.subject.network, self.name, first, second, None)
        return favours(self.column, self.effects.base, self._moves, first, second)

    @cached_property
    def _moves(self) -> list[Moves]:
        return [_moves_of(own) for own in self.effects.by_name.values()]


def _moves_of(effect: Effect) -> Moves:
    name, values = effect.column.name, labels_of(effect.column)
    if isinstance(effect.column, StateInput):
        assert isinstance(effect, StateEffect)
        return Moves(name, values, effect.shifts)
    assert not isinstance(effect, StateEffect)
    shifts = effect.at(np.array([(own.low + own.high) / 2 for own in ranges_of(effect.column)]))
    if not effect.column.has_missing:
        return Moves(name, values, shifts)
    return Moves(name, [*values, label(None)], np.hstack([shifts, effect.at_null()]))
