import os
import pickle
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import assert_same_model, awkward_parts, customers

import oddsmith
from oddsmith import Counts, DataError, Discretized
from oddsmith.tables import dask_frames


def as_dask(parts):
    frames = [part.to_pandas() for part in parts]
    return dd.from_delayed(list(map(dask.delayed, frames)), meta=frames[-2].iloc[:0])


@pytest.mark.parametrize(
    ("kind", "rows"), [("classes", 3000), ("plain", 60_000), ("firth", 60_000)]
)
def test_awkward_partitions(client, kind, rows):
    parts = awkward_parts(kind, rows)
    assert_same_model(oddsmith.fit(as_dask(parts), "y"), oddsmith.fit(pl.concat(parts), "y"), 1e-3)


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_without_a_cluster(scheduler):
    parts = awkward_parts("firth")
    with dask.config.set(scheduler=scheduler):
        assert_same_model(oddsmith.fit(as_dask(parts), "y"), oddsmith.fit(pl.concat(parts), "y"))


def test_the_rarer_passes_can_be_sent_to_workers(client):
    """Text to parse, buckets, an offset, counts, aliases, near aliases and joint separation."""
    random = np.random.default_rng(0)
    frame = customers(1500, nulls=True).with_columns(
        n=pl.lit(1),
        shift=pl.Series(random.normal(size=1500)),
        day=pl.format("{}/01/2024", 1 + pl.int_range(1500) % 28),
        row_id=pl.int_range(1500),
        months=12 * pl.col("age"),
        start=(start := pl.Series(random.uniform(0, 1e9, 1500))),
        end=start + random.uniform(0, 300, 1500),
    )
    options = {"offset": "shift", "columns": {"income": Discretized(), "n": "ignore"}}
    data, target = as_dask(frame.iter_slices(500)), Counts("y", trials="n")
    assert_same_model(oddsmith.fit(data, target, **options), oddsmith.fit(frame, target, **options))
    frame = frame.select("age", "shift", y=pl.col("age") / 12 + pl.col("shift") > 4)
    model = oddsmith.fit(as_dask(frame.iter_slices(500)), "y")
    assert model.method == "firth"
    assert_same_model(model, oddsmith.fit(frame, "y"), 1e-4)


def test_many_partitions_whose_categories_differ(client):
    frame = customers(2000).sort("plan")
    data = as_dask(frame.iter_slices(100)).astype({"plan": "category"})
    assert_same_model(oddsmith.fit(data, "y"), oddsmith.fit(frame, "y"))


def test_mine(client):
    frame = customers(2000, nulls=True)
    data, options = as_dask(frame.iter_slices(700)), {"predict": ["y", "age"], "filter": "age > 30"}
    assert_frame_equal(
        oddsmith.mine(data, **options).predict(data), oddsmith.mine(frame, **options).predict(frame)
    )


def test_score_is_lazy_and_keeps_the_index(client):
    parts = awkward_parts("plain")
    model, data = oddsmith.fit(pl.concat(parts), "plan"), as_dask(parts)
    scores = oddsmith.score(model, data, keep="region")
    assert isinstance(scores, dd.DataFrame)
    pd.testing.assert_frame_equal(scores.compute(), oddsmith.score(model, data.compute(), "region"))
    assert scores.dtypes.equals(scores.compute().dtypes)
    with pytest.raises(DataError, match="no column 'age'"):
        oddsmith.score(model, data.drop(columns="age"))


def test_errors_come_back_as_they_are(client):
    frame = customers(2000)
    frame[1500, "age"] = np.inf
    data = as_dask(frame.iter_slices(500))
    with pytest.raises(DataError, match="'age' has inf in row 1,501"):
        oddsmith.fit(data, "y")
    with pytest.raises(DataError, match="must be the name of a column"):
        oddsmith.fit(data, frame["y"])
    with pytest.raises(DataError, match="no row to use"):
        oddsmith.fit(data[data.age < -1000], "y")


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_few_bytes_reach_the_driver(client, monkeypatch):
    received, gather = [], client.gather

    def watched(*futures, **options):
        found = gather(*futures, **options)
        received.append(len(pickle.dumps(found)))
        return found

    monkeypatch.setattr(client, "gather", watched)
    monkeypatch.delattr(dask_frames._Futures, "results")  # the only other way to the driver
    frame = customers(600_000)
    oddsmith.fit(as_dask(frame.iter_slices(150_000)), "y")
    assert 0 < sum(received) < frame.estimated_size() / 20


def test_killing_a_worker_in_mid_fit_changes_nothing(client, monkeypatch):
    data = as_dask(awkward_parts("plain", 60_000))
    expected, reduce, passes = oddsmith.fit(data, "y"), dask_frames._Futures.reduce, []

    def interrupted(store, *arguments):
        passes.append(None)
        if len(passes) == 6:
            (holder, *_) = client.who_has(store.partitions)[store.partitions[3].key]
            os.kill(client.run(os.getpid, workers=[holder])[holder], signal.SIGKILL)
        return reduce(store, *arguments)

    monkeypatch.setattr(dask_frames._Futures, "reduce", interrupted)
    model = oddsmith.fit(data, "y")
    assert len(passes) > 6
    np.testing.assert_array_equal(model.coefficients, expected.coefficients)
    np.testing.assert_array_equal(model.covariance, expected.covariance)


def test_update(client):
    model, parts = oddsmith.fit(customers(), "y"), awkward_parts("firth")
    assert_same_model(
        oddsmith.update(model, as_dask(parts)), oddsmith.update(model, pl.concat(parts))
    )


def test_columns_whose_names_are_booleans():
    frame = customers(300).select("age", "y", x=pl.col("age") % 7).to_pandas()
    frame.columns = [True, "y", False]
    model = oddsmith.fit(dd.from_pandas(frame, npartitions=2), "y", inputs=["True"])
    assert_same_model(model, oddsmith.fit(frame, "y", inputs=["True"]))
    scores = oddsmith.score(model, dd.from_pandas(frame, npartitions=2))
    assert len(scores.compute(scheduler="sync")) == 300
