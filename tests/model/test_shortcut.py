"""One record and small matrices skip the table, and must give what any other rows would."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from support import customers, draw_labels

import oddsmith
from oddsmith import Cases, OddsmithError
from oddsmith.model.scoring import Scorer

FRAME = customers(classes=3, nulls=True).with_columns(
    member=pl.int_range(pl.len()) % 3 == 0, rooms=pl.int_range(pl.len()) % 4
)
MODEL = oddsmith.fit(FRAME, "y", columns={"rooms": "discrete"}, reference_class=1)
ROW = FRAME.drop_nulls().row(0, named=True)
RANDOM = np.random.default_rng(0)
X = np.c_[RANDOM.integers(-9, 9, (300, 2)), np.ones(300), RANDOM.integers(99, size=300)]
Y = draw_labels(RANDOM, X[:, :2] / 9)
ON_ARRAY = oddsmith.fit(X, Y)


def outcome(model, data):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return model.predict_proba(data), [str(own.message) for own in caught]
        except OddsmithError as error:
            return 0, str(error)


def assert_like_the_long_way(model, data):
    (found, said), (expected, to_say) = outcome(model, data), outcome(model, Cases(data))
    assert said == to_say
    assert_allclose(found, expected, rtol=1e-13, strict=True)


@pytest.mark.parametrize("name", ["age", "income", "plan", "region", "member", "rooms"])
@pytest.mark.parametrize(
    "cell",
    [None, np.nan, np.inf, 1e80, 2, 2.0, 7.5, np.float32(1), True, "", " PRO ", "3", "x", [1]],
    ids=repr,
)
def test_any_cell_of_a_record(name, cell):
    assert_like_the_long_way(MODEL, ROW | {name: cell})


def test_a_record_with_other_names():
    assert_like_the_long_way(MODEL, {name.upper(): cell for name, cell in ROW.items()})
    assert_like_the_long_way(MODEL, {name: cell for name, cell in ROW.items() if name != "age"})


def named(matrix):
    return pd.DataFrame(matrix).add_prefix("x")


PLAIN = {
    "rows": X,
    "columns": np.asfortranarray(X),
    "backwards": X[::-3],
    "within a wider one": np.repeat(X, 2, axis=1)[:, ::2],
    "one row repeated": np.broadcast_to(X[0], X.shape),
    **{dtype: X.astype(dtype) for dtype in ("float32", "int32", "int64")},
}


@pytest.mark.parametrize("matrix", PLAIN.values(), ids=PLAIN)
def test_a_small_matrix_needs_no_table(matrix, monkeypatch):
    monkeypatch.delattr(Scorer, "run")
    design = np.c_[np.ones(len(matrix)), matrix[:, [0, 1, 3]]]
    expected = softmax(np.c_[np.zeros(len(matrix)), design @ ON_ARRAY.coefficients.T], axis=1)
    assert_allclose(ON_ARRAY.predict_proba(matrix), expected, rtol=1e-12)
    assert_allclose(ON_ARRAY.predict_proba(named(matrix).drop(columns="x2")), expected, rtol=1e-12)
    assert_allclose(ON_ARRAY.predict_proba(named(matrix).to_dict("records")[0]), expected[:1])


ODD = {
    "nulls": np.where(X == 3, np.nan, X),
    "infinity": np.where(X == 3, np.inf, X),
    "narrow": X[:, :3],
    "flat": X[0],
    "empty": X[:0],
    "bytes swapped": X.astype(">f8"),
    "objects": X.astype(object),
    "masked": np.ma.masked_equal(X, 3),
    "in another order": named(X)[["x3", "x1", "x0"]],
    "text": named(X)[["x0", "x1", "x3"]].astype(str),
    "dates": named(X)[["x0", "x1", "x3"]].astype("int64").astype("M8[s]"),
}


@pytest.mark.parametrize("data", ODD.values(), ids=ODD)
def test_any_other_matrix(data):
    assert_like_the_long_way(ON_ARRAY, data)
