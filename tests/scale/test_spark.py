import datetime as dt
import decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import assert_same_model, awkward_parts, customers

import oddsmith
from oddsmith import DataError
from oddsmith.tables import spark_frames

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")


@pytest.fixture
def as_spark(spark, tmp_path):
    """With one partition for each part."""

    def read(parts):
        for index, part in enumerate(parts):
            part.write_parquet(path := tmp_path / f"{index}.parquet")
            own = spark.read.parquet(str(path)).coalesce(1)
            frame = frame.union(own) if index else own  # noqa: F821
        return frame

    return read


@pytest.mark.parametrize(("kind", "rows"), [("classes", 3000), ("firth", 45_000)])
def test_awkward_partitions(as_spark, kind, rows):
    parts = awkward_parts(kind, rows)
    assert_same_model(oddsmith.fit(as_spark(parts), "y"), oddsmith.fit(pl.concat(parts), "y"), 1e-3)


def test_few_passes_and_nothing_left_in_the_cache(spark, as_spark):
    frame, context = customers(200_000), spark.sparkContext
    data = as_spark(frame.iter_slices(100_000))
    context.setJobGroup("counted", "")
    model = oddsmith.fit(data, "y")
    assert 5 < len(context.statusTracker().getJobIdsForGroup("counted")) <= 15
    assert context._jsc.getPersistentRDDs().isEmpty()
    assert_same_model(model, oddsmith.fit(frame, "y"), 1e-3)


def typed(rows=1500):
    row = pl.int_range(rows)
    return customers(rows, nulls=True).select(
        pl.col("plan").alias("the.`plan`"),
        "y",
        price=pl.col("age").round(2).cast(pl.Decimal(10, 2)),
        day=dt.date(2020, 1, 1) + pl.duration(days=row % 97),
        seen=dt.datetime(2020, 1, 1, tzinfo=dt.UTC) + pl.duration(hours=row % 13),
        member=pl.when(row % 11 > 0).then(row % 3 == 0),
        spelt=pl.format("{}/01/2024", 1 + row % 28),
        unused=pl.concat_list(row),
    )


def test_types_odd_names_and_a_tree_of_sums(as_spark, monkeypatch):
    monkeypatch.setattr(spark_frames, "_FEW_PARTITIONS", 1)
    frame, options = typed(), {"columns": {"unused": "ignore"}}
    data = as_spark(frame.iter_slices(500))
    assert_same_model(oddsmith.fit(data, "y", **options), oddsmith.fit(frame, "y", **options))
    with pytest.raises(DataError, match="'unused' holds lists"):
        oddsmith.fit(data, "y")


def test_score(as_spark):
    frame = typed()
    model = oddsmith.fit(frame.drop("unused"), "the.`plan`")
    data, keep = as_spark([frame[:700], frame[:0], frame[700:]]), ["price", "seen", "unused"]
    scores = oddsmith.score(model, data, keep)
    assert isinstance(scores, type(data))
    assert isinstance(scores.first()["price"], decimal.Decimal)
    assert_frame_equal(pl.DataFrame(scores.toArrow()), oddsmith.score(model, frame, keep))
    np.testing.assert_allclose(model.predict_proba(data), model.predict_proba(frame))


def test_errors_come_back_as_they_are(as_spark):
    frame = customers(2000)
    frame[1500, "age"] = np.inf
    data = as_spark(frame.iter_slices(1000))
    with pytest.raises(DataError, match="'age' has inf in row 1,501"):
        oddsmith.fit(data, "y")
    with pytest.raises(DataError, match="Did you mean 'age'"):
        oddsmith.fit(data, "agee")
    with pytest.raises(DataError, match="'span' has the type interval"):
        oddsmith.fit(data.selectExpr("*", "make_ym_interval(0, 1) AS span"), "y")
    with pytest.raises(DataError, match="no row to use"):
        oddsmith.fit(data.limit(0), "y")
