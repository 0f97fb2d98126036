"""Penalties, evaluation and cross-validation of rows that are not in memory."""

import numpy as np
import polars as pl
import pytest
from support import customers

import oddsmith
from oddsmith import Penalty

ROWS = customers(3000, nulls=True).with_columns(ward=pl.int_range(3000) % 30)


@pytest.fixture(params=["file", "dask", "spark"])
def source(request, tmp_path):
    if request.param == "file":
        request.getfixturevalue("small_chunks")
        ROWS.write_csv(tmp_path / "rows.csv")
        return tmp_path / "rows.csv"
    if request.param == "spark":
        return request.getfixturevalue("spark").createDataFrame(ROWS.to_arrow())
    import dask.dataframe as dd

    request.getfixturevalue("client")
    return dd.from_pandas(ROWS.to_pandas(), npartitions=3)


def test_the_lasso_and_its_evaluation(source):
    penalty = Penalty(0.02, 1)
    model, expected = (oddsmith.fit(rows, "y", penalty=penalty) for rows in (source, ROWS))
    np.testing.assert_allclose(model.predict_proba(ROWS), expected.predict_proba(ROWS), atol=1e-6)
    measures = oddsmith.evaluate(model, ROWS).measures()
    assert oddsmith.evaluate(model, source).measures() == pytest.approx(measures)


def test_cross_validation_by_groups(source):
    found, expected = (
        oddsmith.cross_validate(rows, "y", 2, groups="ward").held_out() for rows in (source, ROWS)
    )
    assert found.drop("^p_.*$").equals(expected.drop("^p_.*$"))
    np.testing.assert_allclose(found["p_1"], expected["p_1"], atol=1e-6)


@pytest.mark.parametrize("source", ["file", "dask"], indirect=True)
def test_folds_that_are_dealt_chunk_by_chunk(source):
    held = oddsmith.cross_validate(source, "y", 3).held_out()
    assert held["row"].to_list() == list(range(3000))
    model = oddsmith.fit(ROWS.filter(held["fold"] != 2), "y")
    expected = model.predict_proba(ROWS.filter(held["fold"] == 2))[:, 1]
    np.testing.assert_allclose(held.filter(fold=2)["p_1"], expected, atol=1e-6)


@pytest.mark.parametrize("source", ["file", "dask"], indirect=True)
def test_a_path_with_held_out_losses(source):
    found, expected = (
        oddsmith.penalty_path(rows, "y", strengths=[0.03], cross_validate=True).table()
        for rows in (source, ROWS)
    )
    assert found["log_loss"][0] == pytest.approx(expected["log_loss"][0])
    assert found["held_out_log_loss"][0] == pytest.approx(
        expected["held_out_log_loss"][0], abs=2e-3
    )
