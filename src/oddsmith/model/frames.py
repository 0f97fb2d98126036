"""`score`: predictions beside the columns that identify the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from oddsmith.encoding.inputs import MISSING
from oddsmith.errors import DataError
from oddsmith.model.model import Model
from oddsmith.notes import names
from oddsmith.tables.frames import is_instance

PREDICTION = "prediction"


def score(model: Model, data: Any, keep: Sequence[str] = (), *, offset: Any = None) -> Any:
    """The `keep` columns, `prediction`, and `p_<class>` for each class.

    A pandas, Arrow or lazy Polars table gives one of its own kind. All else gives a Polars frame.
    """
    if not isinstance(model, Model):
        raise DataError(
            "`score` takes a Model first. Open a saved one with oddsmith.load(path). For a mining "
            "model, use its `predict`, or score one target with mining[column]."
        )
    keep = [keep] if isinstance(keep, str) else list(keep)
    if isinstance(data, pl.LazyFrame):
        if not (offset is None or isinstance(offset, str)):
            raise DataError("With a LazyFrame, `offset` must be the name of a column.")
        schema = score(model, data.clear().collect(), keep, offset=offset).schema
        return data.map_batches(
            lambda frame: score(model, frame, keep, offset=offset), schema=schema
        )

    table = model.scorer.read(data)
    kept = table.require(keep, ", named in `keep`,")
    probabilities = model.predict_proba(table, offset=offset)
    scores = {PREDICTION: pl.Series(model.classes).gather(probabilities.argmax(axis=1))}
    scores |= {
        f"p_{MISSING if c is None else c}": pl.Series(p)
        for c, p in zip(model.classes, probabilities.T, strict=True)
    }
    if clashes := [name for name in kept if name in scores]:
        raise DataError(f"The kept column {names(clashes)} has the name of a result. Rename it.")

    if is_instance(data, "pandas", "DataFrame"):
        positions = [list(table.columns).index(name) for name in kept]
        return data.iloc[:, positions].assign(**{n: np.asarray(v) for n, v in scores.items()})
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        added = pl.DataFrame(scores).to_arrow()
        columns = {name: data[name] for name in kept}
        return type(data).from_pydict(columns | {n: added[n].combine_chunks() for n in scores})
    return pl.DataFrame({name: table.columns[name].series() for name in kept} | scores)
