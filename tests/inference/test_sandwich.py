"""Robust and clustered covariances."""

import pickle

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import sparse
from statsmodels.stats.sandwich_covariance import cov_white_simple
from support import customers, dense_design, draw_labels

import oddsmith
from oddsmith import DataError, OddsmithWarning, inference
from oddsmith.inference import clusters, sandwich


def assert_same_covariance(actual, expected, tolerance=1e-6):
    scales = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    np.testing.assert_allclose(actual / scales, expected / scales, atol=tolerance, rtol=0)


def test_every_kind_of_model_gives_the_dense_sandwich(case):
    bread, scores, n = case.model.covariance, case.scores, case.repeats.sum()
    expected = bread @ (scores.T * case.repeats) @ scores @ bread * n / (n - 1)
    assert_same_covariance(inference.robust_covariance(case.model, case.frame), expected)

    firms = case.used["firm"].to_numpy()
    sums = (np.unique(firms)[:, None] == firms) * case.repeats @ scores
    expected = bread @ sums.T @ sums @ bread * len(sums) / (len(sums) - 1)
    shuffled = case.frame.sample(fraction=1, shuffle=True, seed=0)
    assert_same_covariance(inference.robust_covariance(case.model, shuffled, "firm"), expected)


@pytest.mark.parametrize(("classes", "width", "order"), [(2, 5, "C"), (2, 50, "F"), (3, 50, "C")])
def test_arrays_agree_with_statsmodels(classes, width, order):
    random = np.random.default_rng(0)
    rows = 20_000 if width == 5 else 3000
    inputs = np.asarray(random.normal(2, 1, (rows, width)), order=order)
    y = draw_labels(random, (inputs - 2) @ random.normal(0, 0.2, (width, classes - 1)))
    groups, model = random.integers(100, 300, rows), oddsmith.fit(inputs, y)
    peer = (sm.Logit if classes == 2 else sm.MNLogit)(y, sm.add_constant(inputs))
    result = peer.fit(disp=False)
    assert_same_covariance(
        inference.robust_covariance(model, inputs, target=y),
        cov_white_simple(result, use_correction=False) * rows / (rows - 1),
    )
    plain = sm.stats.sandwich_covariance.cov_cluster(result, groups, use_correction=False)
    assert_same_covariance(
        inference.robust_covariance(model, inputs, groups, target=y), plain * 200 / 199
    )


@pytest.mark.parametrize(("width", "order", "centre"), [(23, "C", 2), (24, "F", 2), (17, "C", 900)])
def test_the_kernel_for_many_numbers(width, order, centre, monkeypatch):
    random = np.random.default_rng(0)
    inputs = np.asarray(random.normal(centre, 1, (17_001, width)), order=order)
    given = {
        "target": draw_labels(random, inputs[:, 0] - centre),
        "weights": random.integers(1, 4, 17_001),
    }
    model = oddsmith.fit(inputs, **given)
    expected = inference.robust_covariance(model, inputs, **given)
    monkeypatch.setattr(sandwich, "CELLS_WORTH_COMPILING", 0)
    assert_same_covariance(inference.robust_covariance(model, inputs, **given), expected, 1e-11)


def test_successes_of_trials_agree_with_statsmodels(named):
    case = named("trials")
    peer = sm.GLM(case.counts[:, ::-1], case.design, sm.families.Binomial(), offset=case.offset)
    n = len(case.design)
    expected = peer.fit(cov_type="HC0", tol=1e-12).cov_params() * n / (n - 1)
    assert_same_covariance(inference.robust_covariance(case.model, case.frame), expected)


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_weights_are_repeated_rows(named, cluster):
    case = named("weighted")
    repeated = case.frame[np.arange(case.frame.height).repeat(case.frame["w"])]
    model = oddsmith.fit(repeated, **case.call | {"weights": None})
    assert_same_covariance(
        inference.robust_covariance(case.model, case.frame, cluster),
        inference.robust_covariance(model, repeated, cluster),
    )


@pytest.mark.parametrize("cluster", [None, np.arange(900) % 70])
def test_a_sparse_matrix_gives_what_the_dense_one_does(cluster):
    random = np.random.default_rng(2)
    inputs = random.normal(size=(900, 6)) * (random.random((900, 6)) < [1, *[0.1] * 5])
    y, matrix = draw_labels(random, inputs[:, :2]), sparse.csr_array(inputs)
    assert_same_covariance(
        inference.robust_covariance(oddsmith.fit(matrix, y), matrix, cluster, target=y),
        inference.robust_covariance(oddsmith.fit(inputs, y), inputs, cluster, target=y),
    )


def test_labels_of_any_type_and_clusters_in_bands(named, monkeypatch):
    case = named("weighted")
    expected = inference.robust_covariance(case.model, case.frame, "firm")
    numbers = case.frame["firm"].str.slice(1).cast(pl.Int64)
    monkeypatch.setattr(clusters, "HELD_CELLS", 700)
    blank_where_unused = numbers.set(~case.frame["kept"], None)
    for labels in (numbers * 10**12, numbers / 8, numbers.cast(pl.Date), blank_where_unused):
        found = inference.robust_covariance(case.model, case.frame, labels)
        assert_same_covariance(found, expected, 1e-10)


def test_numbers_that_nearly_repeat_keep_their_digits():
    random = np.random.default_rng(4)
    start, length = random.uniform(0, 1e8, 800).round(), random.integers(1, 30, 800)
    y = draw_labels(random, length / 15 - 1)
    close, apart = ({"start": start, "x": x, "y": y} for x in (start + length, length))
    found = [
        (
            inference.with_robust_errors(model, data).standard_errors[0, 2],
            *inference.profile_intervals(model, data, terms="x").select("lower", "upper").row(0),
            *inference.influence(model, data)["cooks_distance"][:5],
        )
        for data in (close, apart)
        for model in [oddsmith.fit(data, "y")]
    ]
    np.testing.assert_allclose(*found, rtol=1e-5)


def test_a_robust_model_reports_with_its_covariance():
    frame = customers().with_columns(firm=pl.int_range(pl.len()) % 40)
    model = oddsmith.fit(frame, "y", columns={"firm": "ignore"})
    robust = pickle.loads(pickle.dumps(inference.with_robust_errors(model, frame, "firm")))
    covariance = inference.robust_covariance(model, frame, "firm")
    assert_same_covariance(robust.covariance, covariance, 1e-10)
    np.testing.assert_allclose(robust.table()["standard_error"], np.sqrt(covariance.diagonal()))
    assert "40 clusters in 'firm'" in " ".join(str(robust).split())
    assert_same_covariance(inference.robust_covariance(robust, frame, "firm"), covariance)

    peer = sm.Logit(frame["y"].to_numpy(), dense_design(frame, model.terms))
    options = {"groups": frame["firm"].to_numpy(), "use_correction": False}
    result = peer.fit(disp=False, cov_type="cluster", cov_kwds=options)
    wald = result.wald_test(np.eye(8)[2:4], scalar=True).statistic * 39 / 40
    with pytest.warns(OddsmithWarning, match="Likelihood-ratio tests are withheld: .* robust"):
        tests = inference.column_tests(robust, frame)
    assert tests.row(1)[:3] == ("plan", 2, pytest.approx(wald))
    assert tests["likelihood_ratio"].is_null().all()
    error = inference.marginal_effects(robust, frame)["standard_error"][0]
    assert error == pytest.approx(result.get_margeff().margeff_se[0] * (40 / 39) ** 0.5)
    with pytest.raises(DataError, match="has robust errors"):
        inference.profile_intervals(robust, frame)


def test_too_few_clusters_leave_no_wald_test():
    frame = customers()
    robust = inference.with_robust_errors(oddsmith.fit(frame, "y"), frame, np.arange(600) % 3)
    with pytest.warns(OddsmithWarning, match="Wald test of 'region' is withheld"):
        assert inference.column_tests(robust)["wald_p"].is_null().to_list() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        (["a"] * 500, "all the rows in one cluster"),
        (["a", "b", None, "c"] * 125, "has a null in row 3,"),
        (np.r_[np.arange(499.0), np.nan], "has a null in row 500,"),
        (np.arange(7), "a value for each of the 500 rows"),
        ("frim", "Did you mean 'firm'"),
    ],
)
def test_clusters_that_cannot_be_used(named, cluster, message):
    case = named("plain")
    with pytest.raises(DataError, match=message):
        inference.robust_covariance(case.model, case.frame, cluster)


def test_what_has_no_sandwich():
    doses = {"dose": [1.0, 2.0], "deaths": [2, 11], "exposed": [30, 30]}
    with pytest.raises(DataError, match="a term for every row"):
        inference.robust_covariance(
            oddsmith.fit(doses, oddsmith.Counts("deaths", trials="exposed")), doses
        )
    frame = customers().with_columns(share=1 / 600)
    with pytest.raises(DataError, match="weights add up to 1, but they are frequencies"):
        inference.robust_covariance(oddsmith.fit(frame, "y", weights="share"), frame)
    frame = customers().with_columns(leak=(pl.col("age") > 65) & (pl.col("y") == 1))
    with pytest.warns(OddsmithWarning, match="'leak' separate have almost no residual"):
        inference.robust_covariance(oddsmith.fit(frame, "y"), frame)


def test_outer_spaces_make_no_new_cluster():
    frame = customers().with_columns(firm=(pl.int_range(pl.len()) // 10).cast(pl.String) + "x")
    model = oddsmith.fit(frame.drop("firm"), "y")
    padded = frame.with_columns(
        pl.when(pl.col("y") == 1).then(" " + pl.col("firm")).otherwise("firm").alias("firm")
    )
    assert_same_covariance(
        *(inference.robust_covariance(model, own, "firm") for own in (padded, frame))
    )


def test_merging_says_that_robust_errors_are_lost():
    robust = inference.with_robust_errors(oddsmith.fit(customers(), "y"), customers())
    with pytest.warns(OddsmithWarning, match="Robust errors are not carried over"):
        oddsmith.update(robust, customers(seed=1))
    with pytest.warns(OddsmithWarning, match="Robust errors are not carried over"):
        oddsmith.merge([robust, oddsmith.fit(customers(seed=1), "y")])
