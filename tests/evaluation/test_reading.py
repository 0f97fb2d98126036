"""The rows that each kind of model is judged on."""

import math
import pickle

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics
from support import customers, notes_of, orders, with_lists

import oddsmith
from oddsmith import Cases, Counts, DataError, Discrete, Discretized, Nested, OddsmithWarning
from oddsmith.evaluation.pipeline import evaluation_of
from oddsmith.evaluation.predictions import NumberPredictions, pooled
from oddsmith.tables import sizes

FRAME = customers(900, nulls=True).with_columns(w=pl.int_range(pl.len()) % 3 + 1)
MODEL = oddsmith.fit(FRAME, "y", weights="w")
MINED = oddsmith.mine(FRAME.drop("w"), ["y", "income", "region"])


def assert_same(result, expected):
    assert result.measures() == pytest.approx(expected.measures(), nan_ok=True)
    assert result.n_cases == pytest.approx(expected.n_cases)


def test_the_weights_and_offset_of_training_are_read():
    model = oddsmith.fit(FRAME.with_columns(o=pl.col("w") / 4), "y", weights="w", offset="o")
    result = oddsmith.evaluate(model, FRAME, offset=FRAME["w"] / 4)
    p = model.predict_proba(FRAME, offset=FRAME["w"] / 4)
    assert result.log_loss == pytest.approx(
        metrics.log_loss(FRAME["y"], p, sample_weight=FRAME["w"])
    )
    assert (result.n_rows, result.n_cases, result.hosmer_lemeshow().df) == (900, 1800, 8)
    assert_same(pickle.loads(pickle.dumps(result)), result)


def test_another_reference_makes_the_other_class_positive():
    first, second = MODEL.classes
    model = oddsmith.fit(FRAME, "y", weights="w", reference_class=second)
    result = oddsmith.evaluate(model, FRAME)
    assert result.positive == first
    assert_same(result, oddsmith.evaluate(MODEL, FRAME, positive=first))


def test_a_table_without_the_weights():
    with pytest.raises(DataError, match=r"no column 'w'.*weights=1"):
        oddsmith.evaluate(MODEL, FRAME.drop("w"))
    assert oddsmith.evaluate(MODEL, FRAME.drop("w"), weights=1).n_cases == 900


@pytest.mark.parametrize("model", [MODEL, MINED], ids=["fit", "mine"])
def test_unseen_states_classes_and_null_targets(model):
    frame = FRAME.with_columns(plan=pl.col("plan").replace("pro", "gold"))
    frame = frame.with_columns(frame["y"].scatter([0, 1], None))
    with pytest.warns(OddsmithWarning, match="gold"):
        result = oddsmith.evaluate(model, frame, column="y", weights=1)
    with pytest.warns(OddsmithWarning, match="gold"):
        p = (model if model is MODEL else model["y"]).predict_proba(frame[2:])
    assert result.log_loss == pytest.approx(metrics.log_loss(frame["y"][2:], p))
    assert "Left out 2 rows" in str(result.notes[0])
    with pytest.raises(DataError, match=r"class '7'.*Leave those rows out"):
        oddsmith.evaluate(model, FRAME.with_columns(y=7), column="y")
    with pytest.raises(DataError, match="no row"):
        oddsmith.evaluate(model, FRAME[:0], column="y")


def test_counts_are_their_cases():
    doses = pl.DataFrame({"dose": [1.0, 2, 3, 4], "dead": [0, 6, 7, 9], "n": [10, 12, 9, 9]})
    model = oddsmith.fit(doses, Counts("dead", trials="n"))
    cases = doses[np.arange(4).repeat(doses["n"])]
    y = np.concatenate([np.arange(n) < dead for _, dead, n in doses.iter_rows()])
    result, p = oddsmith.evaluate(model, doses), model.predict_proba(cases)[:, 1].round(12)
    assert result.auc == pytest.approx(metrics.roc_auc_score(y, p))
    assert result.log_loss == pytest.approx(metrics.log_loss(y, p))
    assert (result.n_rows, result.n_cases, result.hosmer_lemeshow().df) == (4, 40, 2)
    expected = doses.with_columns(w=pl.Series([1, 0, 2, 5]))
    errors = (model.predict_counts(doses)[:, 1] - doses["dead"].to_numpy()) ** 2
    assert model.prediction_error(expected, weights="w") == pytest.approx(
        np.average(errors, weights=expected["w"])
    )


def test_a_mined_target_with_a_missing_state_is_judged_given_a_value():
    result, known = oddsmith.evaluate(MINED, FRAME, target="region"), FRAME.drop_nulls("region")
    p = MINED["region"].predict_proba(known)[:, :-1]
    assert result.classes == ("east", "north", "south", "west")
    assert result.log_loss == pytest.approx(
        metrics.log_loss(known["region"], p / p.sum(axis=1, keepdims=True))
    )
    assert_same(oddsmith.evaluate(MINED["region"], FRAME), result)


def test_absent_inputs_of_a_mining_model_are_null():
    with pytest.warns(OddsmithWarning, match="absent.*'age'"):
        result = oddsmith.evaluate(MINED, FRAME.drop("age"), column="y")
    with pytest.warns(OddsmithWarning, match="absent"):
        predicted = MINED.predict(FRAME.drop("age"))
    assert result.accuracy == pytest.approx((predicted["y"] == FRAME["y"]).mean())
    assert result.rmse == pytest.approx(math.sqrt(((1 - predicted["y_probability"]) ** 2).mean()))


def test_a_discretized_target():
    mined = oddsmith.mine(FRAME, "age", columns={"age": Discretized(cuts=[40, 50])})
    buckets, p = np.digitize(FRAME["age"], [40, 50]), mined["age"].predict_proba(FRAME)
    assert oddsmith.evaluate(mined, FRAME).log_loss == pytest.approx(metrics.log_loss(buckets, p))


def test_a_continuous_target():
    result = oddsmith.evaluate(MINED, FRAME, column="income", weights="w")
    known = FRAME.drop_nulls("income")
    said = MINED.histogram(known, "income").drop_nulls("value")
    y, p, w = known["income"].to_numpy(), said["value"].to_numpy(), known["w"].to_numpy()
    assert result.measures() == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(y, p, sample_weight=w),
            "mae": metrics.mean_absolute_error(y, p, sample_weight=w),
            "mean_error": np.average(p - y, weights=w),
            "max_error": metrics.max_error(y, p),
            "mape": metrics.mean_absolute_percentage_error(y, p, sample_weight=w),
            "r2": metrics.r2_score(y, p, sample_weight=w),
            "log_score": np.average(stats.norm.logpdf(y, p, said["stdev"]), weights=w),
        }
    )
    repeated = oddsmith.evaluate(MINED, known[np.arange(len(w)).repeat(w)[::-1]], column="income")
    np.testing.assert_allclose(result.calibration(), repeated.calibration())
    parts = [
        NumberPredictions.of(y[own], p[own], said["variance"][0], weights=w[own])
        for own in (slice(50), slice(50, None))
    ]
    assert_same(evaluation_of(pooled(parts)), result)


def test_undefined_measures_of_numbers():
    result = evaluation_of(NumberPredictions.of([0, 0, 0], [1, 2, 2], 0))
    assert result.rmse == pytest.approx(math.sqrt(3))
    assert [result.to_dict()[name] for name in ("mape", "r2", "log_score")] == [None] * 3
    assert len(result.notes) == 3


@pytest.mark.parametrize("usage", ["predict", "predict_only"])
def test_a_key_of_a_nested_table(usage):
    cases, lines = orders()
    columns = {"order": "key", "items": Nested(lines, key="item")}
    mined = oddsmith.mine(cases, columns=columns, **{usage: "items"})
    data = Cases(cases, {"items": lines})
    result = oddsmith.evaluate(mined, data, column="items(p1)")
    has = cases["order"].is_in(lines.filter(item="p1")["order"].implode()).to_numpy()
    p = mined["items(p1)"].predict_proba(data if usage == "predict" else cases)[:, 0]
    assert result.positive == "existing"
    assert result.auc == pytest.approx(metrics.roc_auc_score(has, p.round(12)))
    assert result.log_loss == pytest.approx(metrics.log_loss(has, p))
    assert_same(oddsmith.evaluate(mined, with_lists(cases, lines), column="items(p1)"), result)
    with pytest.raises(DataError, match="Name one"):
        oddsmith.evaluate(mined, data)
    with pytest.raises(DataError, match="--nested"):
        oddsmith.evaluate(mined, cases, column="items(p1)")
    with pytest.raises(DataError, match="column='items"):
        oddsmith.evaluate(mined["items(p1)"], data)


def test_a_target_that_is_only_there_or_not():
    mined = oddsmith.mine(FRAME, "income", columns={"income": Discrete(existence_only=True)})
    p = mined["income"].predict_proba(FRAME)[:, 0]
    assert oddsmith.evaluate(mined, FRAME).log_loss == pytest.approx(
        metrics.log_loss(FRAME["income"].is_not_null(), p)
    )


JOBS = [(MODEL, None), (MINED, "region"), (MINED, "income")]


@pytest.mark.parametrize(("model", "column"), JOBS, ids=["fit", "states", "numbers"])
def test_a_file_in_chunks(model, column, tmp_path, monkeypatch):
    frame = FRAME.sort("region", "income", nulls_last=True)
    frame.write_csv(path := tmp_path / "rows.csv")
    frame[:300].drop("w").write_csv(other := tmp_path / "other.csv")
    expected = oddsmith.evaluate(model, frame, column=column)
    shifts = oddsmith.stability(model, frame, frame[:300].drop("w"), column=column).table()
    for name, size in {"HELD_CELLS": 200, "BLOCK_BYTES": 4000, "CHUNK_ROWS": 100}.items():
        monkeypatch.setattr(sizes, name, size)
    assert_same(oddsmith.evaluate(model, path, column=column), expected)
    found = oddsmith.stability(model, path, other, column=column).table()
    np.testing.assert_allclose(found["psi"], shifts["psi"])


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (MINED, {}, "Name one with `column=`"),
        (MINED, {"column": "age"}, "not predictable"),
        (MINED, {"column": "y", "offset": "w"}, "no offset"),
        (MINED, {"column": "income", "threshold": 0.5}, "continuous"),
        (MINED, {"column": "income", "target": np.full(900, np.inf)}, "inf in row 1"),
        (MODEL, {"column": "age"}, "predicts only"),
        (MODEL, {"level": 95}, "between 0 and 1"),
        (FRAME, {}, "not a DataFrame"),
    ],
)
def test_wrong_arguments(model, options, message):
    with pytest.raises(DataError, match=message):
        oddsmith.evaluate(model, FRAME, **options)


def test_unseen_states_and_a_filter_are_noted():
    with pytest.warns(OddsmithWarning):
        result = oddsmith.evaluate(MODEL, FRAME.with_columns(plan=pl.lit("new")))
    assert "'plan'" in notes_of(result, "reading")
    filtered = oddsmith.mine(FRAME, "y", filter="age > 30")
    assert "age > 30" in notes_of(oddsmith.evaluate(filtered, FRAME), "filter")


def test_the_prediction_error_of_a_mined_target_counts_its_missing_class():
    model = MINED["region"]
    actual = FRAME["region"].to_numpy()[:, None] == np.array(model.classes, object)
    assert actual.sum(axis=1).all()
    expected = ((model.predict_proba(FRAME) - actual) ** 2).mean()
    assert model.prediction_error(FRAME) == pytest.approx(expected)
