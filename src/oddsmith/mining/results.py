"""The frames that scoring returns."""

from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.encoding.inputs import NestedInput, NumberInput
from oddsmith.errors import DataError
from oddsmith.mining.network import Network
from oddsmith.mining.predictions import Outputs, Ranking, values_of
from oddsmith.mining.scoring import Scoring
from oddsmith.model.piecewise import piecewise
from oddsmith.notes import names, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.tables.table import Table, names_in

#: It reproduces every adjusted probability that Microsoft published.
ADJUSTMENT = 17 / 3


class Smoothing(NamedTuple):
    """From a model's own probabilities to Microsoft's. They are arrays or Polars expressions."""

    n_fitted: int
    #: Besides Missing. With None there is no smoothing.
    n_states: int | None

    @classmethod
    def of(cls, network: Network, target: Outputs | NestedInput) -> Smoothing:
        mined = network.mined
        if isinstance(target, NestedInput):
            return cls(mined.n_fitted, 1)
        is_exact = target.column.name in mined.not_null
        return cls(mined.n_fitted, None if is_exact else target.n_states)

    def probability(self, chance: Any) -> Any:
        """One more case for each state, and one for Missing."""
        if self.n_states is None:
            return chance
        return (self.n_fitted * chance + 1) / (self.n_fitted + self.n_states + 1)

    def support(self, chance: Any) -> Any:
        return self.n_fitted * self.probability(chance)

    def adjusted(self, chance: Any, share: Any) -> Any:
        return self.probability(chance) * (1 - share) ** ADJUSTMENT


def in_frames(
    network: Network, data: Any, keep: str | Iterable[str], result: Callable[..., pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """One of the results below, for a run of the rows at a time."""
    kept = names_in(keep)
    with single_threaded_blas, network.reader.opened(data, kept) as dataset:
        yield from piecewise(dataset, lambda table: result(network, table, kept))


def predictions(network: Network, data: Table, keep: list[str]) -> pl.DataFrame:
    columns = network.predictable
    if clashes := [name for name in columns if f"{name}_probability" in columns]:
        raise DataError(f"{names(clashes)} and another target would give results of one name.")
    targets = [network.find(name) for name in columns]
    scoring = Scoring(network, data, targets)
    consumers = [
        Ranking(scoring, target, 1, "lacking")
        if isinstance(target, NestedInput)
        else Outputs(network, target, scoring.table.n_rows)
        for target in targets
    ]
    scoring.run(consumers)
    results: dict[str, Any] = {}
    for name, consumer in zip(columns, consumers, strict=True):
        found = consumer.likeliest() if isinstance(consumer, Outputs) else consumer.frame()[:, 2:]
        results[name], results[f"{name}_probability"] = found
    return scoring.with_kept(pl.DataFrame(results), keep)


def recommendations(
    network: Network, data: Table, keep: list[str], name: str, top: int, exclusive: bool
) -> pl.DataFrame:
    column = network.find(name)
    if not isinstance(column, NestedInput):
        raise DataError(f"{quoted(name)} is not a nested table. For its states, use `histogram`.")
    scoring = Scoring(network, data, [column])
    ranking = Ranking(scoring, column, _checked(top), "lacking" if exclusive else "all")
    scoring.run([ranking])
    return scoring.with_kept(ranking.frame().drop("key").drop_nulls(), keep, by_row=True)


def histogram(
    network: Network, data: Table, keep: list[str], name: str, top: int | None
) -> pl.DataFrame:
    target, top = network.find(name), _checked(top)
    scoring = Scoring(network, data, [target])
    consumer: Ranking | Outputs
    if isinstance(target, NestedInput):
        consumer = Ranking(scoring, target, top, "all")
    else:
        consumer = Outputs(network, target, scoring.table.n_rows)
    scoring.run([consumer])
    frame = with_statistics(network, consumer, top).drop("key")
    return scoring.with_kept(frame, keep, by_row=True)


def with_statistics(
    network: Network, consumer: Ranking | Outputs, top: int | None = None
) -> pl.DataFrame:
    """A row for each case and value. `key` is the value's code."""
    if isinstance(consumer, Ranking):
        frame, smoothing = consumer.frame(), Smoothing.of(network, consumer.column)
        shares = pl.Series(consumer.column.keys.shares)
        frame = frame.with_columns(share=shares.gather(frame["key"]), variance=0.0)
    else:
        frame, smoothing = _by_state(consumer, top), Smoothing.of(network, consumer)
    chance = pl.col("probability")
    return frame.select(
        pl.exclude("probability", "share", "variance"),
        support=smoothing.support(chance),
        probability=smoothing.probability(chance),
        adjusted_probability=smoothing.adjusted(chance, pl.col("share")),
        variance="variance",
        stdev=pl.col("variance").sqrt(),
    )


def _by_state(outputs: Outputs, top: int | None) -> pl.DataFrame:
    """For each case, the states from the likeliest down and then Missing."""
    column, n_rows, n_states = outputs.column, outputs.values.shape[1], outputs.n_states
    chances, known = np.zeros((n_rows, n_states + 1)), outputs.chances()
    chances[:, : len(known)] = known.T
    order = np.argsort(-chances[:, :n_states], axis=1, kind="stable")[:, :top]
    order = np.column_stack([order, np.full(n_rows, n_states)])
    rows, codes = np.arange(n_rows).repeat(order.shape[1]), order.ravel()
    states: dict[str, Any] = {"row": rows, "key": codes}
    if isinstance(column, NumberInput):
        states["value"] = outputs.estimates().gather(rows).set(pl.Series(codes > 0), None)
    else:
        values = values_of(column, outputs.floats).drop_nulls()
        states["value"] = values.extend_constant(None, 1).gather(codes)
        if column.buckets is not None:
            states["bucket"] = pl.Series([*column.states[:n_states], None]).gather(codes)
    states["probability"] = np.take_along_axis(chances, order, axis=1).ravel()
    states["share"] = outputs.shares()[codes]
    states["variance"] = outputs.variances(codes)
    return pl.DataFrame(states)


def _checked(top: Any) -> int | None:
    if not (top is None or (isinstance(top, Integral) and int(top) >= 1)):
        raise DataError(f"`top` is a positive count, not {top!r}.")
    return None if top is None else int(top)
