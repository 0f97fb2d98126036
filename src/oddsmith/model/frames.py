"""`score`: predictions beside the columns that identify the rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from oddsmith.encoding.inputs import MISSING, State
from oddsmith.encoding.response import by_chunk
from oddsmith.errors import DataError, holding_warnings
from oddsmith.forks import require_polars
from oddsmith.model.model import Model
from oddsmith.model.piecewise import piecewise
from oddsmith.model.scoring import Scorer
from oddsmith.notes import names
from oddsmith.partitions import as_a_task
from oddsmith.tables.clusters import cluster_of
from oddsmith.tables.frames import from_memory, is_instance
from oddsmith.tables.table import Table, names_in

#: Further columns for a table that has been scored, given its `offset` argument.
type Extra = Callable[[Table, Any], list[pl.Series]]

PREDICTION = "prediction"
_IN_KEEP = ", named in `keep`,"


def score(model: Model, data: Any, keep: Sequence[str] = (), *, offset: Any = None) -> Any:
    """The `keep` columns, `prediction`, and `p_<class>` for each class.

    A pandas, Arrow, lazy Polars, Dask or Spark table gives one of its own kind, and the last three
    stay lazy. All else gives a Polars frame.
    """
    if not isinstance(model, Model):
        raise DataError(
            "`score` takes a Model first. Open a saved one with oddsmith.load(path). For a mining "
            "model, use its `predict`, or score one target with mining[column]."
        )
    require_polars()
    keep = names_in(keep)
    scorer, cluster = model.scorer, cluster_of(data)
    if cluster is None and not isinstance(data, pl.LazyFrame):
        frames = list(scored_frames(scorer, data, keep, offset))
        return frames[0] if len(frames) == 1 else pl.concat(frames)
    if not (offset is None or isinstance(offset, str | int | float)):
        raise DataError("With a lazy table, `offset` must be the name of a column.")

    def scored(rows: Any) -> Any:
        return _scored(scorer, rows, scorer.read(rows), keep, offset)

    def on_a_worker(rows: Any) -> Any:
        with as_a_task():
            return scored(rows)

    if cluster is not None:
        return cluster.mapped(data, on_a_worker, scorer.needs(keep, [scorer.offset_for(offset)]))
    empty = data.clear().collect()
    # How text is read as numbers or dates may rest on any of its rows.
    by_batch = not scorer.text_to_read(from_memory(empty))
    return data.map_batches(scored, schema=scored(empty).schema, streamable=by_batch)


def scored_frames(
    scorer: Scorer, data: Any, keep: list[str], offset: Any, extras: Sequence[Extra] = ()
) -> Iterator[Any]:
    """The result of `score`, a run of rows at a time. Only a Polars frame can take `extras`."""

    def scored(table: Table) -> Any:
        own = offset_of(table)
        return with_extras(_scored(scorer, given, table, keep, own), extras, table, own)

    with scorer.opened(data, keep, [scorer.offset_for(offset)]) as dataset:
        offset_of, given = (
            by_chunk(dataset, offset, "offset", or_one=True),
            data if dataset.chunks is None else None,
        )
        yield from piecewise(dataset, scored)


def limit_columns(model: Model, level: float, table: Table, offset: Any) -> list[pl.Series]:
    """`p_<class>_lower` and `p_<class>_upper` for each class."""
    limits = model.predict_interval(table, level, offset=offset)
    return [
        pl.Series(f"{_heading(label)}_{side}", own[:, position])
        for position, label in enumerate(model.classes)
        for side, own in zip(("lower", "upper"), limits, strict=True)
    ]


def with_extras(scores: Any, extras: Sequence[Extra], table: Table, offset: Any) -> Any:
    if not extras:
        return scores
    with holding_warnings():  # Scoring the table has given them already.
        return beside(scores, (column for extra in extras for column in extra(table, offset)))


def kept_columns(table: Table, keep: list[str]) -> list[pl.Series]:
    return [table.columns[name].series().alias(name) for name in table.require(keep, _IN_KEEP)]


def beside(first: Iterable[pl.Series], results: Iterable[pl.Series]) -> pl.DataFrame:
    """A frame of some columns, which may be the user's, and then some results."""
    columns = [*first, *results]
    by_name = {series.name: series for series in columns}
    if len(by_name) < len(columns):
        counts = Counter(series.name for series in columns)
        raise _clash([name for name, count in counts.items() if count > 1])
    return pl.DataFrame(by_name if "" in by_name else columns)  # A list is quicker, but renames "".


def _heading(label: State | None) -> str:
    return f"p_{MISSING if label is None else label}"


def _clash(columns: list[str]) -> DataError:
    return DataError(f"The column {names(columns)} has the name of a result. Rename it.")


def _scored(scorer: Scorer, data: Any, table: Table, keep: list[str], offset: Any) -> Any:
    """`table` was read from `data`."""
    kept, classes = table.require(keep, _IN_KEEP), scorer.response.classes
    probabilities = scorer.probabilities(table, offset)
    scores = {PREDICTION: pl.Series(classes).gather(probabilities.argmax(axis=1))}
    scores |= zip(map(_heading, classes), map(pl.Series, probabilities.T), strict=True)
    if clashes := [name for name in kept if name in scores]:
        raise _clash(clashes)

    if is_instance(data, "pandas", "DataFrame"):
        positions = [list(table.columns).index(name) for name in kept]
        return data.iloc[:, positions].assign(**{n: np.asarray(v) for n, v in scores.items()})
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        added = pl.DataFrame(scores).to_arrow()
        columns = {name: data[name] for name in kept}
        return type(data).from_pydict(columns | {n: added[n].combine_chunks() for n in scores})
    return pl.DataFrame({name: table.columns[name].series() for name in kept} | scores)
