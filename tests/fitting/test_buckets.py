"""Discretized columns."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from support import PlainFit, assert_same_fit, customers, one_hot

import oddsmith
from oddsmith import DataError, Discretized

FRAME = customers(1000, nulls=True)


def buckets(values, spec, **options):
    frame = pl.DataFrame({"x": values}).with_columns(y=pl.int_range(pl.len()) % 2)
    model = oddsmith.fit(frame, "y", columns={"x": spec}, penalty=oddsmith.Penalty(1), **options)
    return list(model.encoding.by_name["x"].states)


def test_equal_areas_against_the_plain_solver():
    model = oddsmith.fit(
        FRAME, "y", inputs=["income"], columns={"income": Discretized("equal_areas", 4)}
    )
    ordered = FRAME["income"].drop_nulls().sort()
    a, b, c = (ordered[j * len(ordered) // 4] for j in (1, 2, 3))
    assert model.terms[1:] == (
        f"income={a} - {b}",
        f"income={b} - {c}",
        f"income=>= {c}",
        "income=(missing)",
    )
    codes = np.searchsorted([a, b, c, np.inf], FRAME["income"].to_numpy(), "right")
    expected = PlainFit(
        np.column_stack([np.ones(1000), one_hot(codes)[:, 1:]]), one_hot(FRAME["y"])
    )
    assert_same_fit(model, expected)
    np.testing.assert_allclose(model.predict_proba(FRAME), expected.probabilities)
    edges = model.predict_proba({"income": [-1e9, a - 1e-6, a, b - 1e-6, c, 1e99]})[:, 1]
    assert (np.diff(edges) == 0).tolist() == [True, False, True, False, True]


@pytest.mark.parametrize(
    ("values", "spec", "expected"),
    [
        (range(10), Discretized("EQUAL_AREAS"), ["< 2", "2 - 4", "4 - 6", "6 - 8", ">= 8"]),
        (range(10), Discretized("equal_areas", 0), ["< 2", "2 - 4", "4 - 6", "6 - 8", ">= 8"]),
        ([1, 2, 2, 2, 2, 2, 2, 3], Discretized("equal_areas", 4), ["< 2", ">= 2"]),
        ([0] * 18 + [5, 9], Discretized("equal_areas"), ["< 5", ">= 5"]),
        ([-9, -7, 3, 30], Discretized(cuts=[10, -8]), ["< -8", "-8 - 10", ">= 10"]),
        (
            np.float32([0.06, 0.07, 0.08]),
            Discretized(cuts=[0.07, 0.08]),
            ["< 0.07", "0.07 - 0.08", ">= 0.08"],
        ),
        (list("dDcb aef"), Discretized(buckets=2), ["< D", ">= D", None]),
        (
            [dt.date(2024, 1, d) for d in (1, 2, 8, 9)],
            Discretized("equal_areas", 2),
            ["< 2024-01-08", ">= 2024-01-08"],
        ),
        ([1.0, 1.0, 2.5, 2.5, 70.0], "discretized", ["< 2", "2 - 40", ">= 40"]),
    ],
    ids=str,
)
def test_cuts(values, spec, expected):
    assert buckets(values, spec) == expected


def test_clusters_follow_the_gaps_whatever_the_order_of_the_rows():
    random = np.random.default_rng(0)
    groups = [random.normal(mean, 1, size) for mean, size in ((0, 4000), (12, 300), (30, 700))]
    values = np.concatenate(groups)
    low, _, high = found = buckets(values, Discretized("clusters", 3))
    assert groups[0].max() < float(low[2:]) < groups[1].min()
    assert groups[1].max() < float(high[3:]) < groups[2].min()
    assert found == buckets(random.permutation(values), Discretized(buckets=3))


@pytest.mark.parametrize("method", ["equal_areas", "clusters"])
def test_weights_count_as_repeated_rows(method):
    values, weights = FRAME["age"].to_numpy(), np.arange(1000) % 4
    spec = Discretized(method)
    assert buckets(values, spec, weights=weights) == buckets(values.repeat(weights), spec)


def test_a_bucket_that_training_left_empty_gives_way_to_the_nearest():
    columns = {"age": Discretized(cuts=[-50, 40, 500]), "income": "ignore"}
    model = oddsmith.fit(FRAME, "y", inputs=["age"], columns=columns)
    lowest, low, high, highest = model.predict_proba({"age": [-60, 0, 41, 600]})[:, 1]
    assert lowest == low != high == highest
    predicted = oddsmith.mine(FRAME, "age", columns=columns).histogram(FRAME[0], "age")["value"]
    ends = FRAME["age"].min(), FRAME["age"].max()
    assert sorted(predicted.drop_nulls()) == pytest.approx([(end + 40) / 2 for end in ends])


def test_a_file_and_a_discretized_target(tmp_path):
    FRAME.write_csv(path := tmp_path / "cases.csv", separator=";", decimal_comma=True)
    options = {
        "columns": {"age": Discretized(cuts=[9.5, 40, 50]), "income": "discretized"},
        "interactions": [("income", "plan")],
    }
    model, expected = oddsmith.fit(path, "age", **options), oddsmith.fit(FRAME, "age", **options)
    assert model.classes[-3:] == ("9.5 - 40", "40 - 50", ">= 50")
    assert_same_fit(model, expected)
    assert model.prediction_error(path) == pytest.approx(expected.prediction_error(FRAME))


@pytest.mark.parametrize(
    ("values", "spec", "message"),
    [
        ([1, 2], lambda: Discretized("quantiles"), "`method`"),
        ([1, 2], lambda: Discretized(buckets=1), "`buckets`"),
        ([1, 2], lambda: Discretized(buckets=256), "`buckets`"),
        ([1, 2], lambda: Discretized(cuts=[]), "`cuts`"),
        ([1, 2], lambda: Discretized(cuts=["a"]), "must be number values"),
        (["a", "b"], lambda: Discretized("clusters"), "only 'equal_areas'"),
        ([True, False], Discretized, "Only numbers, dates and text"),
        ([1, np.inf, 2.0], Discretized, "'x' has inf in row 2"),
    ],
)
def test_refusals(values, spec, message):
    with pytest.raises(DataError, match=message):
        buckets(np.array(values), spec())


def test_not_null_holds_for_the_target_too():
    with pytest.raises(DataError, match="'region' is declared not_null"):
        oddsmith.fit(FRAME, "region", columns={"region": "not_null"})
    weights = FRAME["region"].is_not_null().to_numpy() * 1.0
    model = oddsmith.fit(FRAME, "region", columns={"region": "not_null"}, weights=weights)
    assert model.n_rows == weights.sum()


def test_a_cut_that_is_no_date_is_not_blamed_on_a_row():
    rows = {"day": np.arange(40).astype("datetime64[D]"), "y": np.arange(40) % 2}
    with pytest.raises(oddsmith.DataError, match="cuts of 'day' must be date values"):
        oddsmith.fit(rows, "y", columns={"day": oddsmith.Discretized(cuts=["1970-13-01"])})
