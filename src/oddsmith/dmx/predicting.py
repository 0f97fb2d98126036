"""The model's side of a prediction join: its columns as a layer, scored when they are needed."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from oddsmith import errors
from oddsmith.dmx.cases import empty
from oddsmith.dmx.conversions import as_type, declared
from oddsmith.dmx.definitions import Column, Model, key_of, named
from oddsmith.dmx.errors import ProgrammingError
from oddsmith.dmx.layers import Layer
from oddsmith.dmx.rowsets import Value, gathered, hidden, in_order, nest, rowset, taken, value_of
from oddsmith.dmx.states import RANGES, ranges_of, typed_states
from oddsmith.dmx.syntax import Name
from oddsmith.dmx.trained import Trained
from oddsmith.encoding.inputs import NestedInput, StateInput
from oddsmith.mining.content import OUTPUT
from oddsmith.mining.predictions import Among, Outputs, Ranking
from oddsmith.mining.results import Smoothing, with_statistics
from oddsmith.mining.scoring import Scoring
from oddsmith.native import Codes, Floats
from oddsmith.notes import quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.tables.nesting import NestedColumn
from oddsmith.tables.table import Table, loose

#: The columns of a histogram, by the names that `mine` gives them.
STATISTICS = {
    "$SUPPORT": "support",
    "$PROBABILITY": "probability",
    "$ADJUSTEDPROBABILITY": "adjusted_probability",
    "$VARIANCE": "variance",
    "$STDEV": "stdev",
}
RANKS = tuple(STATISTICS)[:3]


class Predictor:
    """`wanted` gives the names in the statement, so that one pass can serve all its targets."""

    def __init__(
        self, model: Model, trained: Trained, inputs: Table, wanted: Callable[[], set[str]]
    ) -> None:
        self.model, self.trained, self.network = model, trained, trained.network
        self.inputs, self._wanted = inputs, wanted
        self._outputs: dict[str, Outputs] = {}
        self._best: dict[tuple[str, bool], tuple[Codes, Floats]] = {}

    @cached_property
    def scoring(self) -> Scoring:
        return self.scoring_of(self.inputs)

    def scoring_of(self, inputs: Table) -> Scoring:
        targets = [self.network.find(name) for name in self.network.predictable]
        return Scoring(self.network, inputs, targets, quiet=True)

    def outputs(self, column: Column) -> Outputs:
        if column.name not in self._outputs:
            scalars = [c.name for c in self.model.columns if c.is_predictable and not c.columns]
            wanted = self._wanted() if scalars[1:] else set()
            fresh = {
                name: Outputs(self.network, self.network.target(name), self.inputs.n_rows)
                for name in scalars
                if name not in self._outputs and (name == column.name or loose(name) in wanted)
            }
            with single_threaded_blas:
                self.scoring.run(list(fresh.values()))
            self._outputs |= fresh
        return self._outputs[column.name]

    def best(self, column: Column, with_missing: bool = False) -> tuple[Codes, Floats]:
        if (key := (column.name, with_missing)) not in self._best:
            self._best[key] = self.outputs(column).best(with_missing)
        return self._best[key]


class KeyOptions(Struct, frozen=True):
    """Of Predict on a nested table."""

    among: Among = "lacking"
    top: int | None = None
    rank: str = "$PROBABILITY"
    has_statistics: bool = False
    has_node: bool = False


def _echo(inputs: Table, column: Column) -> Value:
    """An input as the model has it."""
    given = inputs.columns.get(column.name)
    if isinstance(given, NestedColumn):
        nested = ((own.name, _echo(given.child, own)) for own in column.columns)
        return in_order(replace(given, child=rowset(nested, given.child.n_rows)))
    if given is None or column.columns:
        return value_of(empty((column,), inputs.n_rows), column.name)
    try:
        return declared(inputs, column.name, column.type)
    except errors.DataError:  # Scoring takes more than the type holds, such as a new state.
        return value_of(inputs, column.name)


class ModelLayer(Layer, frozen=True, kw_only=True):
    """A predictable column is its prediction. Any other is its input, from `table`."""

    predictor: Predictor
    #: The names of the source's columns, if there is one.
    others: frozenset[str] | None

    def column(self, name: str) -> Column:
        found = named(self.predictor.model.columns, name)
        assert found is not None
        return found

    def spelling(self, name: Name) -> str | None:
        column = named(self.predictor.model.columns, name.last)
        if (
            column is None
            or name.parts[2:]
            or (name.parts[1:] and not self.is_called(name.parts[0]))
        ):
            return None
        if not (column.is_predictable or self.others is not None):
            raise ProgrammingError(
                f"{quoted(name)} is not predictable, and without a PREDICTION JOIN it has no value."
            )
        is_paired = column.is_predictable or column.name in self.table.columns
        # The source may have a column of this name that ON does not pair.
        is_theirs = not is_paired and not name.parts[1:] and loose(name.last) in (self.others or ())
        return None if is_theirs else column.name

    def is_nested(self, name: str) -> bool:
        return bool(self.column(name).columns)

    def names(self) -> list[str]:
        return [column.name for column in self.predictor.model.columns if column.is_predictable]

    def known(self) -> list[str]:
        return [column.name for column in self.predictor.model.columns]

    def value(self, name: str) -> Value:
        column = self.column(name)
        if column.is_predictable:
            return self.keys(column, KeyOptions()) if column.columns else self.predicted(column)
        if name not in self.read:
            self.read[name] = _echo(self.table, column)
        return gathered(self.read[name], self.rows)

    def values(self) -> Iterator[tuple[str, Value]]:
        return ((name, self.value(name)) for name in self.names())

    def own(self, values: Any) -> Any:
        """The scope's rows of an array that has one for each case."""
        return values if self.rows is None else values[self.rows]

    def predicted(self, column: Column, with_missing: bool = False) -> pl.Series:
        outputs = self.predictor.outputs(column)
        if not isinstance(outputs.column, StateInput):
            is_missing = with_missing and outputs.filled_share() < 0.5
            estimates = gathered(outputs.estimates(), self.rows)
            return estimates.clear(len(estimates)) if is_missing else estimates
        codes = self.own(self.predictor.best(column, with_missing)[0])
        return typed_states(column, outputs.column).gather(codes)

    def histogram(self, column: Column) -> NestedColumn:
        outputs = self.predictor.outputs(column).of_cases(self.rows)
        frame = with_statistics(self.predictor.network, outputs)
        states, values, ranges = outputs.column, frame["value"], list[pl.Series]()
        if isinstance(states, StateInput):
            values = typed_states(column, states).gather(frame["key"])
            ranges = ranges_of(column, states) if states.buckets is not None else []
        named = [(column.name, values), *((own, frame[it]) for own, it in STATISTICS.items())]
        named += [
            (hidden(n), own.gather(frame["key"])) for n, own in zip(RANGES, ranges, strict=False)
        ]
        return nest(column.name, rowset(named, frame.height), frame["row"], outputs.values.shape[1])

    def keys(self, column: Column, options: KeyOptions) -> NestedColumn:
        predictor, network = self.predictor, self.predictor.network
        target = network.find(column.name)
        assert isinstance(target, NestedInput)
        scoring = predictor.scoring
        if self.rows is not None:
            scoring = predictor.scoring_of(taken(predictor.inputs, self.rows))
        is_adjusted = options.rank == "$ADJUSTEDPROBABILITY"
        merit = Smoothing.of(network, target).adjusted if is_adjusted else None
        ranking = Ranking(scoring, target, options.top, options.among, merit)
        with single_threaded_blas:
            scoring.run([ranking])
        frame = with_statistics(network, ranking).drop_nulls("key")
        frame = frame.clear() if options.top == 0 else frame
        key = key_of(column.columns)
        named = [(key.name, as_type(frame["value"], key.type))]
        for own, name in STATISTICS.items():
            is_shown = own in RANKS and options.has_statistics
            named.append((own if is_shown else hidden(own), frame[name]))
        if options.has_node:
            named.append(("$NODEID", self._nodes(target).gather(frame["key"])))
        return nest(column.name, rowset(named, frame.height), frame["row"], scoring.table.n_rows)

    def _nodes(self, target: NestedInput) -> pl.Series:
        """The output node of each key's being there. Feature selection leaves some without."""
        nodes = self.predictor.trained.content.filter(NODE_TYPE=OUTPUT).reverse()
        firsts = dict(nodes.select("ATTRIBUTE_NAME", "NODE_UNIQUE_NAME").iter_rows())
        by_key = {item.key: firsts.get(target.name_of(item)) for item in target.items}
        return pl.Series(list(map(by_key.get, range(len(target.keys.states)))), dtype=pl.String)
