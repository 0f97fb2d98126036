"""The frames that scoring returns."""

from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from oddsmith.encoding.inputs import NestedInput, NumberInput
from oddsmith.errors import DataError
from oddsmith.mining.attributes import Attribute
from oddsmith.mining.network import Network
from oddsmith.mining.predictions import Outputs, Ranking, values_of
from oddsmith.mining.scoring import Scoring
from oddsmith.model.piecewise import piecewise
from oddsmith.notes import names, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.tables.table import Table

#: It reproduces every adjusted probability that Microsoft published.
ADJUSTMENT = 17 / 3


def smoothed(chance: pl.Expr, n_fitted: int, n_states: int) -> pl.Expr:
    """One more case for each state, and one for Missing."""
    return (n_fitted * chance + 1) / (n_fitted + n_states + 1)


def adjusted(chance: pl.Expr, share: pl.Expr) -> pl.Expr:
    return chance * (1 - share) ** ADJUSTMENT


def in_frames(
    network: Network, data: Any, keep: str | Iterable[str], result: Callable[..., pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """One of the results below, for a run of the rows at a time."""
    kept = [keep] if isinstance(keep, str) else list(keep)
    with single_threaded_blas, network.reader.opened(data, kept) as dataset:
        yield from piecewise(dataset, lambda table: result(network, table, kept))


def predictions(network: Network, data: Table, keep: list[str]) -> pl.DataFrame:
    columns = network.predictable
    if clashes := [name for name in columns if f"{name}_probability" in columns]:
        raise DataError(f"{names(clashes)} and another target would give results of one name.")
    targets = [network.find(name) for name in columns]
    scoring = Scoring(network, data, targets)
    consumers = [
        Ranking(scoring, target, 1, exclusive=True)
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
    ranking = Ranking(scoring, column, _checked(top), exclusive)
    scoring.run([ranking])
    return scoring.with_kept(ranking.frame().drop("key").drop_nulls(), keep, by_row=True)


def histogram(
    network: Network, data: Table, keep: list[str], name: str, top: int | None
) -> pl.DataFrame:
    target, top = network.find(name), _checked(top)
    scoring = Scoring(network, data, [target])
    if isinstance(target, NestedInput):
        ranking = Ranking(scoring, target, top, exclusive=False)
        scoring.run([ranking])
        shares = pl.Series(target.keys.shares)
        frame, n_states = ranking.frame(), 1
        frame = frame.with_columns(share=shares.gather(frame["key"]), variance=0.0)
    else:
        outputs = Outputs(network, target, scoring.table.n_rows)
        scoring.run([outputs])
        frame, n_states = _by_state(outputs, top)

    mined, chance = network.mined, pl.col("probability")
    column = target.column if isinstance(target, Attribute) else target
    if column.name not in mined.not_null or isinstance(column, NestedInput):
        chance = smoothed(chance, mined.n_fitted, n_states)
    frame = frame.select(
        "row",
        "value",
        *["bucket"] * ("bucket" in frame.columns),
        support=mined.n_fitted * chance,
        probability=chance,
        adjusted_probability=adjusted(chance, pl.col("share")),
        variance="variance",
        stdev=pl.col("variance").sqrt(),
    )
    return scoring.with_kept(frame, keep, by_row=True)


def _by_state(outputs: Outputs, top: int | None) -> tuple[pl.DataFrame, int]:
    """For each case, the states from the likeliest down and then Missing; and how many states
    there are besides that."""
    column, n_rows = outputs.column, outputs.values.shape[1]
    if isinstance(column, NumberInput):
        assert column.spread is not None
        filled, nulls = outputs.filled_share(), column.spread.null_share
        rows, is_value = np.arange(n_rows).repeat(2), np.tile([True, False], n_rows)
        numbers = {
            "row": rows,
            "value": outputs.estimates().gather(rows).set(pl.Series(~is_value), None),
            "probability": np.where(is_value, filled, 1 - filled),
            "share": np.where(is_value, 1 - nulls, nulls),
            "variance": is_value * outputs.fit.losses[0],
        }
        return pl.DataFrame(numbers), 1

    values = values_of(column, outputs.floats).drop_nulls()
    n_states = len(values)
    chances = np.zeros((n_rows, n_states + 1))
    chances[:, : outputs.width] = outputs.values.T
    order = np.argsort(-chances[:, :n_states], axis=1, kind="stable")[:, :top]
    order = np.column_stack([order, np.full(n_rows, n_states)])
    codes = order.ravel()
    states: dict[str, Any] = {
        "row": np.arange(n_rows).repeat(order.shape[1]),
        "value": values.extend_constant(None, 1).gather(codes),
        "probability": np.take_along_axis(chances, order, axis=1).ravel(),
        "share": np.append(column.shares, 0.0)[codes],
        "variance": np.zeros(len(codes)),
    }
    if column.buckets is not None:
        states["bucket"] = pl.Series([*column.states[:n_states], None]).gather(codes)
    return pl.DataFrame(states), n_states


def _checked(top: Any) -> int | None:
    if not (top is None or (isinstance(top, Integral) and int(top) >= 1)):
        raise DataError(f"`top` is a positive count, not {top!r}.")
    return None if top is None else int(top)
