"""Models that cannot be combined, and arguments that are not models."""

import copy

import numpy as np
import polars as pl
import pytest
from support import customers, orders

import oddsmith
from oddsmith import Counts, DataError, Discrete, Discretized, Nested

FRAME = customers(900, 0, 3)
A, B = FRAME[:500], FRAME[500:]
MODEL = oddsmith.fit(A, "y")


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (B.rename({"y": "z"}), {"target": "z"}, "target is 'y' in model 1, and 'z' in model 2"),
        (
            B.with_columns(n=2),
            {"target": Counts("y", trials="n")},
            "successes in trials in model 2",
        ),
        (B.filter(pl.col("y") < 2), {}, "model 2 lacks the class '2' of 'y'"),
        (B.drop("age"), {}, "'age': it is an input of model 1, and not of model 2"),
        (B.with_columns(x=pl.col("age") % 1), {}, "'x': it is an input of model 2"),
        (B.with_columns(plan=pl.format("p{}", "age")), {}, "'plan'.* as an identifier"),
        (B, {"columns": {"age": "discretized"}}, "continuous in model 1, and cut into buckets"),
        (B.with_columns(age=pl.lit("old")), {}, "'age'.* in model 2 it is always 'old'"),
        (B, {"interactions": [("age", "plan")]}, "'age:plan': this interaction is in model 2"),
        (B, {"intercept": False}, "intercept is there in model 1, and absent in model 2"),
        (B.with_columns(o=0.1), {"offset": "o"}, "offset is absent in model 1, and 'o' in model 2"),
        (B, {"columns": {"plan": Discrete(["pro"])}}, "model 2 pooled .* 'basic' and 'plus'"),
    ],
)
def test_a_difference_is_named(frame, options, message):
    with pytest.raises(DataError, match=message):
        oddsmith.merge([MODEL, oddsmith.fit(frame, **{"target": "y"} | options)])


def test_other_bucket_edges_are_named():
    models = [
        oddsmith.fit(frame, "y", columns={"age": Discretized(cuts=cuts)})
        for frame, cuts in ((A, [40, 50]), (B, [45]))
    ]
    with pytest.raises(DataError, match="edges are 40 and 50 in model 1, and 45 in model 2"):
        oddsmith.merge(models)


@pytest.mark.parametrize(
    ("spec", "message"), [({"keys": 2}, "left out the keys"), ({"filter": "qty > 1"}, "filter")]
)
def test_nested_tables_that_were_read_otherwise(spec, message):
    cases, lines = orders()
    models = [
        oddsmith.fit(cases[i::2], "y", columns={"items": Nested(lines, "item", "order", **own)})
        for i, own in enumerate(({}, spec))
    ]
    with pytest.raises(DataError, match=f"'items'.*{message}"):
        oddsmith.merge(models)


@pytest.mark.parametrize("method", ["corrected", "hessian"])
def test_a_sum_too_near_singular_is_refused(method):
    random = np.random.default_rng(0)
    start = 1.7e9 + random.integers(3e7, size=900)
    frame = FRAME.with_columns(start=start, end=start + random.integers(9, size=900))
    models = [oddsmith.fit(frame[i::2], "y") for i in range(2)]
    assert "end" in models[0].terms
    with pytest.raises(oddsmith.SingularMatrixError, match="'start' and 'end' nearly repeat"):
        oddsmith.merge(models, method)


def test_too_many_states_between_them(monkeypatch):
    models = [
        oddsmith.fit(frame.with_columns(pl.col("plan") + mark), "y")
        for frame, mark in ((A, "-a"), (B, "-b"))
    ]
    monkeypatch.setattr("oddsmith.fitting.limits.MOST_COEFFICIENTS", 20)
    with pytest.raises(oddsmith.LimitError, match=r"22 coefficients.*'plan' \(5\)"):
        oddsmith.merge(models)


def test_models_without_matrices(tmp_path):
    MODEL.save(tmp_path / "light.json", scoring_only=True)
    mined = oddsmith.mine(A, "y")
    for given, message in (
        (tmp_path / "light.json", r"light\.json.*saved for scoring only"),
        (mined, "a mining model"),
        (mined["y"], "kept by `mine`"),
        (A, "it is a DataFrame"),
    ):
        with pytest.raises(oddsmith.OddsmithError, match=message):
            oddsmith.merge([MODEL, given])
        with pytest.raises(oddsmith.OddsmithError, match=message):
            oddsmith.update(given, B)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([],), {}, "no model to merge"),
        ((MODEL,), {}, "a list of models"),
        ((MODEL, MODEL), {}, "in one list"),
        (([MODEL], "mean"), {}, "'corrected' or 'hessian', not 'mean'"),
        (([MODEL],), {"penalty": 0.1}, "takes a Penalty"),
        (([MODEL], "hessian"), {"penalty": oddsmith.Penalty(0.1)}, "Pass one of them"),
    ],
)
def test_wrong_arguments(arguments, options, message):
    with pytest.raises(DataError, match=message):
        oddsmith.merge(*arguments, **options)


def test_one_model_is_itself_and_a_copy_beside_it_is_refused():
    assert oddsmith.merge([MODEL]) is MODEL
    with pytest.raises(DataError, match=r"model 1 and model 2: they are the same.*weight of 2"):
        oddsmith.merge([MODEL, copy.deepcopy(MODEL)])


def test_one_object_named_twice_counts_twice():
    with pytest.warns(oddsmith.OddsmithWarning, match="its rows count twice"):
        twice = oddsmith.merge([MODEL, MODEL])
    np.testing.assert_allclose(twice.covariance, MODEL.covariance / 2, rtol=1e-5, atol=1e-14)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (B.with_columns(y=7), {}, "the class '7' of 'y', and the model knows only"),
        (B.drop("age"), {}, "no column 'age'"),
        (B.drop("y"), {}, "no column 'y' for the target"),
        (B.clear(), {}, "no row to use"),
        (B.with_columns(age=np.inf), {}, "'age' has inf in row 1"),
        (B, {"offset": "age"}, "without an offset"),
        (B, {"weights": -1}, "not negative"),
        (B, {"target": np.ones((400, 3))}, "fitted to labels"),
    ],
)
def test_rows_that_cannot_be_added(rows, options, message):
    with pytest.raises(DataError, match=message):
        oddsmith.update(MODEL, rows, **options)
