"""Residuals, influence, goodness of fit and variance inflation."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.special import xlogy
from scipy.stats import chi2
from statsmodels.stats.outliers_influence import variance_inflation_factor
from support import customers, dense_design, draw_labels

import oddsmith
from oddsmith import Counts, Penalty, inference


def test_every_kind_of_model_gives_the_dense_one_step_deletion(case):
    model = case.model
    found = inference.influence(model, case.frame, dfbetas=True)
    assert found["pearson"].is_not_null().equals(case.frame["kept"])
    found = found.filter(case.frame["kept"])
    assert found["leverage"].to_numpy() @ case.repeats == pytest.approx(model.coefficients.size)

    expected = case.trials[:, None] * case.chances
    signs = np.sign(case.residuals[:, 1]) if model.n_classes == 2 else 1
    pearson = np.sqrt((case.residuals**2 / expected).sum(axis=1))
    deviance = np.sqrt(2 * xlogy(case.counts, case.counts / expected).sum(axis=1))
    np.testing.assert_allclose(found["pearson"], signs * pearson, atol=1e-9)
    np.testing.assert_allclose(found["deviance"], signs * deviance, atol=1e-9)
    if model.n_classes > 2:
        by_class = found.select(f"pearson_{label}" for label in case.classes)
        np.testing.assert_allclose(by_class, case.residuals / np.sqrt(expected), atol=1e-9)

    information, errors = -model.hessian, model.standard_errors.ravel()
    for i in range(0, len(found), 25):
        p, x, row = case.chances[i, 1:], case.design[i], found[i]
        spread, rows = case.trials[i] * (np.diag(p) - np.outer(p, p)), np.kron(np.eye(len(p)), x)
        change = np.linalg.solve(information - rows.T @ spread @ rows, case.scores[i])
        np.testing.assert_allclose(row.select("^dfbetas_.*$").row(0), change / errors, atol=1e-7)
        assert row["cooks_distance"][0] == pytest.approx(
            change @ information @ change / len(change)
        )
        left = spread - spread @ rows @ model.covariance @ rows.T @ spread
        squared = case.residuals[i, 1:] @ np.linalg.solve(left, case.residuals[i, 1:])
        assert row["standardized_pearson"][0] ** 2 == pytest.approx(squared)


@pytest.mark.parametrize("kind", ["plain", "trials"])
def test_two_classes_agree_with_statsmodels(named, kind):
    case = named(kind)
    peer = sm.GLM(case.counts[:, ::-1], case.design, sm.families.Binomial(), offset=case.offset)
    result = peer.fit(tol=1e-13)
    expected, found = result.get_influence(), inference.influence(case.model, case.used)
    np.testing.assert_allclose(found["pearson"], result.resid_pearson, atol=1e-7)
    np.testing.assert_allclose(found["deviance"], result.resid_deviance, atol=1e-7)
    np.testing.assert_allclose(found["leverage"], expected.hat_matrix_diag, rtol=1e-6)
    np.testing.assert_allclose(found["cooks_distance"], expected.cooks_distance[0], rtol=1e-5)
    totals = inference.goodness_of_fit(case.model, case.frame)
    np.testing.assert_allclose(totals["statistic"], [result.pearson_chi2, result.deviance])
    assert totals["df"].to_list() == [result.df_resid] * 2
    if kind == "plain":
        assert totals["p"].is_null().all()
        assert "one case in each group" in totals["note"][0]
    else:
        np.testing.assert_allclose(totals["p"], chi2.sf(totals["statistic"], result.df_resid))


@pytest.mark.parametrize("classes", [2, 3])
def test_rows_that_decide_a_coefficient_alone_have_no_distance(classes):
    rows = {"g": list("aabbc"), "p": [3, 5, 2, 4, 6], "q": [4, 2, 5, 5, 1], "r": [2, 2, 1, 4, 3]}
    model = oddsmith.fit(rows, Counts(*"pqr"[:classes]), inputs=["g"])
    found = inference.influence(model, rows)
    assert found["cooks_distance"].is_null().to_list() == [False] * 4 + [True]
    assert found["leverage"][-1] == pytest.approx(classes - 1)


def test_residuals_hold_for_new_rows_and_penalised_models():
    model, new = oddsmith.fit(customers(), "y", penalty=Penalty(0.1)), customers(40, 1)
    p, y = model.predict_proba(new)[:, 1], new["y"].to_numpy()
    expected = (y - p) / np.sqrt(p * (1 - p))
    np.testing.assert_allclose(inference.residuals(model, new)["pearson"], expected)
    totals = inference.goodness_of_fit(model, new)
    assert totals["statistic"][0] == pytest.approx(expected @ expected)
    assert totals["df"].is_null().all()
    assert "a penalty shrinks" in totals["note"][0]
    plain = inference.goodness_of_fit(oddsmith.fit(customers(), "y"), new)
    assert plain["df"][0] == 40
    assert "not the training rows" in plain["note"][0]


@pytest.mark.parametrize("form", ["frame", "sparse"])
def test_patterns_are_the_rows_of_the_table_of_counts(form):
    random = np.random.default_rng(0)
    inputs = random.integers(1, 3, (20_000, 3)) * (random.random((20_000, 3)) < 0.2)
    y, w = draw_labels(random, inputs[:, :2] / 2), random.integers(1, 3, 20_000)
    frame = pl.DataFrame(inputs, ["x0", "x1", "x2"]).with_columns(y=y, w=w)
    table = frame.pivot("y", index=["x0", "x1", "x2"], values="w", aggregate_function="sum")
    table, options = table.fill_null(0), {"columns": {"x2": "discrete"}} if form == "frame" else {}
    expected = inference.goodness_of_fit(oddsmith.fit(table, Counts(*"012"), **options), table)
    data = frame.drop("y", "w") if form == "frame" else sparse.csr_array(1.0 * inputs)
    model = oddsmith.fit(data, y, weights=w, **options)
    found = inference.goodness_of_fit(model, data, "pattern", target=y, weights=w)
    assert found["groups"][0] == table.height
    np.testing.assert_allclose(
        *(own.select("statistic", "df", "p") for own in (found, expected)), 1e-6
    )


def test_inflation_of_every_kind_of_model(case):
    model, amounts = case.model, case.repeats * case.trials
    first = int(model.encoding.intercept)
    design = case.design[:, first:] - first * np.average(case.design[:, first:], 0, amounts)
    squares = design.T * amounts @ design
    correlations = squares / np.sqrt(np.outer(squares.diagonal(), squares.diagonal()))
    found = inference.variance_inflation(model, case.frame.drop("o"))
    assert tuple(found["term"]) == model.terms[first:]
    np.testing.assert_allclose(found["vif"], np.linalg.inv(correlations).diagonal(), rtol=1e-8)
    for name, df, gvif, adjusted in inference.variance_inflation(
        model, case.frame, "column"
    ).rows():
        own = (found["column"] == name).to_numpy()
        volumes = [np.linalg.det(correlations[np.ix_(part, part)]) for part in (own, ~own)]
        assert gvif == pytest.approx(np.prod(volumes) / np.linalg.det(correlations))
        assert (df, adjusted) == (own.sum(), pytest.approx(gvif ** (0.5 / df)))


def test_inflation_agrees_with_statsmodels_and_needs_no_target():
    frame = customers().with_columns(spend=pl.col("income") / 900 + pl.col("age").abs().sqrt())
    model = oddsmith.fit(frame, "y")
    design = dense_design(frame, model.terms)
    expected = [variance_inflation_factor(design, j) for j in range(1, design.shape[1])]
    np.testing.assert_allclose(
        inference.variance_inflation(model, frame.drop("y"))["vif"], expected
    )


def test_terms_that_only_a_penalty_separates_are_infinitely_inflated():
    frame = customers().with_columns(months=12 * pl.col("age"))
    found = inference.variance_inflation(oddsmith.fit(frame, "y", penalty=Penalty(0.1)), frame)
    assert found.filter(pl.col("vif").is_infinite())["term"].to_list() == ["age", "months"]
    without = inference.variance_inflation(oddsmith.fit(frame, "y"), frame)
    np.testing.assert_allclose(found["vif"][1:-1], without["vif"][1:])
