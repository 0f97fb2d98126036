"""New rows: unseen values, other spellings, limits and errors."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import expit, logit
from scipy.stats import norm
from support import customers, dense_design, one_hot

import oddsmith
from oddsmith import Counts, DataError, OddsmithWarning

FRAME = customers().with_columns(member=pl.int_range(pl.len()) % 3 == 0)
MODEL = oddsmith.fit(FRAME, "y", interactions=[("plan", "age"), ("plan", "region")])
ROW = FRAME.row(0, named=True)


def log_odds(model=MODEL, **changes):
    return logit(model.predict_proba(ROW | changes)[0, 1])


@pytest.mark.parametrize("value", ["family", None])
def test_an_unseen_state_is_the_mean_of_the_states_interactions_included(value):
    shares = FRAME["plan"].value_counts(normalize=True).rows()
    expected = sum(share * log_odds(plan=plan) for plan, share in shares)
    with pytest.warns(OddsmithWarning, match="'plan' in 1 row"):
        assert log_odds(plan=value) == pytest.approx(expected)


@pytest.mark.parametrize("intercept", [True, False])
def test_an_unseen_null_is_the_mean_of_the_numbers(intercept):
    model = oddsmith.fit(FRAME, "y", intercept=intercept)
    with pytest.warns(OddsmithWarning, match=r"'age' in 1 row \(null\)"):
        assert log_odds(model, age=None) == pytest.approx(log_odds(model, age=FRAME["age"].mean()))


def test_one_warning_counts_everything_and_points_at_the_caller():
    new = customers(140_000).with_columns(
        pl.col("plan").replace({"pro": "gold"}), member=True, income=None
    )
    with pytest.warns(OddsmithWarning) as caught:
        MODEL.predict_proba(new)
    (warning,) = caught
    assert f"'plan' in {(new['plan'] == 'gold').sum():,} rows ('gold')" in str(warning.message)
    assert "'income' in 140,000 rows" in str(warning.message)
    assert warning.filename == __file__


@pytest.mark.parametrize("spelling", [1, 1.0, "1", "TRUE", " true ", "Yes", np.True_])
def test_spellings_of_a_boolean(spelling):
    assert log_odds(member=spelling) == log_odds(member=True) != log_odds(member=False)


def test_spellings_of_states_and_numbers():
    assert log_odds(plan=" PRO ", age="41") == log_odds(plan="pro", age=41.0)


@pytest.mark.parametrize("trained", [{True: "Yes", False: "No"}, {True: 1, False: 0}])
def test_booleans_meet_a_column_trained_in_other_words(trained):
    model = oddsmith.fit(FRAME.with_columns(pl.col("member").replace_strict(trained)), "y")
    for value in (True, "true", 1):
        assert log_odds(model, member=value) == log_odds(model, member=trained[True])


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (FRAME.drop("age"), "no column 'age', which the model needs"),
        (FRAME.with_columns(age=pl.lit(np.inf)), "'age' has inf in row 1"),
        (FRAME.with_columns(age=pl.lit("old")), "'age' has 'old' in row 1"),
        (FRAME.with_columns(age=pl.date(2020, 1, 1)), "'age' held number values.*Date"),
        (42, "Cannot read a table from this int"),
    ],
)
def test_refusals(new, message):
    with pytest.raises(DataError, match=message):
        MODEL.predict_proba(new)


def test_no_rows_give_no_scores():
    assert MODEL.predict_proba(FRAME.clear()).shape == (0, 2)


def test_extreme_scores_stay_probabilities():
    probabilities = MODEL.predict_proba([ROW | {"age": age} for age in (-1e30, 1e30)])
    assert sorted(probabilities.tolist()) == [[0, 1], [1, 0]]


@pytest.mark.parametrize("classes", [2, 4])
def test_limits_are_the_delta_method_on_each_class_against_the_rest(classes):
    frame = customers(500, 1, classes, nulls=True)
    model = oddsmith.fit(frame, "y", interactions=[("plan", "age")])
    design, p = dense_design(frame, model.terms), model.predict_proba(frame)
    lower, upper = model.predict_interval(frame, 0.9)
    for k in range(classes):
        slopes = (np.eye(classes)[k] - p)[:, 1:] / (1 - p[:, [k]])
        gradient = (slopes[:, :, None] * design[:, None, :]).reshape(len(p), -1)
        width = norm.ppf(0.95) * np.sqrt(((gradient @ model.covariance) * gradient).sum(axis=1))
        np.testing.assert_allclose(lower[:, k], expit(logit(p[:, k]) - width), rtol=1e-7)
        np.testing.assert_allclose(upper[:, k], expit(logit(p[:, k]) + width), rtol=1e-7)
    with pytest.raises(DataError, match="between 0 and 1"):
        model.predict_interval(frame, 95)


def test_prediction_error_of_rows_that_lack_the_weights_of_training():
    model = oddsmith.fit(FRAME.with_columns(w=2), "y", weights="w")
    squares = (model.predict_proba(FRAME) - one_hot(FRAME["y"])) ** 2
    assert model.prediction_error(FRAME) == pytest.approx(squares.mean())


def test_prediction_error_of_labels_and_of_counts():
    squares = ((MODEL.predict_proba(FRAME) - one_hot(FRAME["y"])) ** 2).mean(axis=1)
    assert MODEL.prediction_error(FRAME) == pytest.approx(squares.mean())
    weighted = MODEL.prediction_error(FRAME.drop("y"), target=FRAME["y"], weights="income")
    assert weighted == pytest.approx(np.average(squares, weights=FRAME["income"]))

    doses = pl.DataFrame({"dose": [1, 2, 3], "dead": [1, 6, 7], "n": [10, 12, 9]})
    model = oddsmith.fit(doses, Counts("dead", trials="n"))
    expected = model.predict_counts(doses)
    assert expected[:, 1].sum() == pytest.approx(14)
    assert model.prediction_error(doses) == pytest.approx(
        ((expected[:, 1] - [1, 6, 7]) ** 2).mean()
    )
    with pytest.raises(DataError, match="-2 in row 1"):
        model.predict_counts(doses, -2)


def test_a_column_with_no_name_keeps_it_and_keep_may_be_none():
    frame = FRAME.select("y", "plan", "age").rename({"age": ""})
    model = oddsmith.fit(frame, "y")
    assert "" in oddsmith.explain(model, frame, keep=None).columns
    assert oddsmith.score(model, frame, keep=["", ""]).columns == ["", "prediction", "p_0", "p_1"]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("classes", [2, 3])
def test_nulls_and_extremes_deep_in_a_large_matrix(order, classes):
    frame = customers(80_000, classes=classes)
    rows = np.array(frame.select("age", "income", r=pl.col("age") % 1).to_numpy(), order=order)
    model = oddsmith.fit(rows, frame["y"])
    filled, rows[70_001, 1] = rows.copy(), np.nan
    filled[70_001, 1] = frame["income"].mean()
    logits = np.c_[np.ones(80_000), filled] @ model.coefficients.T
    with pytest.warns(OddsmithWarning, match="'x1' in 1 row"):
        found = model.predict_proba(rows)
    np.testing.assert_allclose(np.log(found[:, 1:] / found[:, :1]), logits, atol=1e-11)
    for extreme in (np.inf, -1e71):
        rows[70_001, 1] = extreme
        with pytest.raises(DataError, match=r"'x1' has .* in row 70,002"):
            model.predict_proba(rows)


def test_an_arrow_table_in_chunks_is_not_copied_whole():
    frame = customers(80_000).drop("plan", "region")
    model = oddsmith.fit(frame, "y")
    chunked = pa.Table.from_batches(frame.to_arrow().to_batches(30_000))
    assert model.scorer.encoder.in_place(model.scorer.read(chunked)) is None
    np.testing.assert_allclose(model.predict_proba(chunked), model.predict_proba(frame), rtol=1e-12)
