"""The model's table, summary and file."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from support import assert_same_fit, customers, plain_fit_of

import oddsmith
from oddsmith import ModelFileError

FRAME = customers()
MODEL = oddsmith.fit(FRAME, "y")
STORED = Path(__file__).parent / "stored"


def test_table_and_measures_agree_with_statsmodels():
    peer = smf.logit("y ~ plan + region + age + income", FRAME.to_pandas()).fit(disp=False)
    model = oddsmith.fit(FRAME, "y", inputs=["plan", "region", "age", "income"])
    table = model.table(0.9)
    limits = peer.conf_int(0.1)
    expected = [
        peer.params,
        peer.bse,
        peer.tvalues,
        peer.pvalues,
        limits,
        np.exp(peer.params),
        np.exp(limits),
    ]
    np.testing.assert_allclose(table.drop("class", "term"), np.column_stack(expected), rtol=1e-6)
    np.testing.assert_allclose(
        [model.aic, model.bic, *model.likelihood_ratio],
        [peer.aic, peer.bic, peer.llr, peer.df_model, peer.llr_pvalue],
        rtol=1e-6,
    )


def test_a_model_is_immutable():
    with pytest.raises(AttributeError):
        MODEL.notes = ()
    for array in (
        MODEL.coefficients,
        MODEL.standard_errors,
        MODEL.hessian,
        MODEL.covariance,
        MODEL.estimate.weights,
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[0, 0] = 1


def test_the_summary_says_what_was_modelled():
    frame = FRAME.with_columns(pl.col("y").replace_strict({0: "no", 1: "yes"}), version=1)
    text = str(oddsmith.fit(frame, "y"))
    odds_ratio = np.exp(MODEL.coefficients[0, MODEL.terms.index("plan=pro")])
    for part in (
        "'yes' against 'no'",
        "Rows used  600",
        "maximum likelihood",
        "plan=basic",
        "'version'",
    ):
        assert part in text
    assert any(
        line.startswith("plan=pro") and f"{odds_ratio:.3f}" in line for line in text.splitlines()
    )


def test_a_users_text_stays_text_in_html_and_in_a_terminal():
    frame = FRAME.with_columns(pl.col("plan").replace({"pro": "z<script>\x1b[2J"})).rename(
        {"y": "<b>"}
    )
    model = oddsmith.fit(frame, "<b>")
    assert "\x1b" not in str(model)
    assert "&lt;script&gt;" in model._repr_html_()
    assert "<script>" not in model._repr_html_()
    assert "<b>" not in model._repr_html_()


@pytest.fixture
def saved(tmp_path):
    MODEL.save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_the_file_has_readable_coefficients_and_does_not_grow_with_the_rows(saved, tmp_path):
    terms = json.loads(saved.read_text())["coefficients"]
    assert [term["term"] for term in terms] == list(MODEL.terms)
    assert [term["estimate"][0] for term in terms] == MODEL.coefficients[0].tolist()
    oddsmith.fit(customers(50_000), "y").save(tmp_path / "large.json")
    assert (tmp_path / "large.json").stat().st_size < 1.05 * saved.stat().st_size


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "[1, 2]", "not an Oddsmith model"),
        (lambda text: text.replace('"version": 2', '"version": 4'), "version 4.*Upgrade"),
        (lambda text: text.replace('"pro"', '"gold"'), "edited or damaged"),
    ],
)
def test_a_damaged_file_is_refused(saved, damage, message):
    saved.write_text(damage(saved.read_text()))
    with pytest.raises(ModelFileError, match=message):
        oddsmith.load(saved)


def test_a_file_survives_reformatting(saved):
    saved.write_text(
        json.dumps(json.loads(saved.read_text()), sort_keys=True), encoding="utf-8-sig"
    )
    assert str(oddsmith.load(saved)) == str(MODEL)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(saved, monkeypatch, failure):
    def fail(_):
        raise failure

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((oddsmith.OddsmithError, KeyboardInterrupt)):
        oddsmith.fit(FRAME.head(100), "y").save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


@pytest.mark.parametrize("weights", [None, np.full(600, 50)])
def test_saving_names_the_states_whose_rows_the_matrices_reveal(tmp_path, weights):
    frame = FRAME.clone()
    frame[0, "plan"], frame[1, "age"] = "royal", None
    model = oddsmith.fit(frame, "y", weights=weights)
    with pytest.warns(oddsmith.OddsmithWarning, match=r"'age=\(missing\)' and 'plan=royal'"):
        model.save(tmp_path / "whole.json")

    model.save(tmp_path / "light.json", scoring_only=True)
    assert json.loads((tmp_path / "light.json").read_text())["matrices"] is None
    light = oddsmith.load(tmp_path / "light.json")
    np.testing.assert_array_equal(light.predict_proba(frame), model.predict_proba(frame))
    assert str(light) == str(model)
    with pytest.raises(ModelFileError, match="saved for scoring only"):
        light.predict_interval(frame)


@pytest.mark.parametrize(
    "forge",
    [
        lambda fields: fields["encoding"]["inputs"].append(fields["encoding"]["inputs"][0]),
        lambda fields: fields["encoding"]["interactions"].append(["age", "height"]),
        lambda fields: fields["active_slots"].append(99),
        lambda fields: fields["weights"].update(shape=[3, 3]),
        lambda fields: fields.pop("response"),
    ],
)
def test_a_file_with_a_right_digest_and_wrong_parts_is_refused(saved, forge):
    fields = json.loads(saved.read_text())
    del fields["sha256"]
    forge(fields)
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
    saved.write_text(json.dumps(fields | {"sha256": digest}))
    with pytest.raises(ModelFileError, match="not a valid model"):
        oddsmith.load(saved)


def test_a_stored_file_of_version_1_opens_whole():
    """It was fitted to `customers(300, 0, 3, nulls=True)`, which the plain solver refits."""
    frame, model = customers(300, 0, 3, nulls=True), oddsmith.load(STORED / "version-1.json")
    expected = plain_fit_of(model, frame)
    assert model.terms[-1] == "age:plan=pro"
    assert_same_fit(model, expected)
    np.testing.assert_allclose(model.predict_proba(frame), expected.probabilities, atol=1e-9)
    np.testing.assert_allclose(model.hessian, expected.hessian, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(model.covariance, expected.covariance, rtol=1e-5, atol=1e-12)


def test_a_stored_file_of_version_3_opens_whole():
    """It was merged from the two halves of this frame, in which one state has one class."""
    trial = pl.when(pl.col("y") == 0, pl.col("age") > 60).then(pl.lit("trial")).otherwise("plan")
    frame = customers(1200).with_columns(plan=trial)
    model = oddsmith.load(STORED / "version-3.json")
    expected = plain_fit_of(model, frame, firth=True)
    assert (model.method, model.n_rows) == ("merged", 1200)
    assert (
        np.abs((model.coefficients - expected.coefficients) / expected.standard_errors).max() < 0.1
    )
    np.testing.assert_allclose(model.predict_proba(frame), expected.probabilities, atol=0.02)
    assert model.matrices.anchor.information.shape == model.matrices.information.shape
    assert oddsmith.update(model, frame[:10]).n_rows == 1210


@pytest.mark.parametrize("name", ["a.csv", "a.TSV.gz", "a.parquet", "a.xlsx", "a.db", "a.txt"])
def test_a_model_is_not_saved_over_a_table(tmp_path, name):
    (path := tmp_path / name).write_text("x,y")
    with pytest.raises(oddsmith.ModelFileError, match=r"End the name in \.json"):
        MODEL.save(path)
    assert path.read_text() == "x,y"


def test_the_summary_tells_a_small_effect_from_none_and_explains_missing_numbers():
    model = oddsmith.fit(customers(nulls=True).with_columns(pl.col("age") * 1e5), "y")
    cells = next(own for own in str(model).splitlines() if own.startswith("age ")).split()
    expected = model.coefficients[0, model.terms.index("age")]
    assert np.log(float(cells[5])) == pytest.approx(expected, rel=0.05)
    assert "compares with a value of 0" in " ".join(str(model).split())
    assert "a value of 0" not in " ".join(str(MODEL).split())
