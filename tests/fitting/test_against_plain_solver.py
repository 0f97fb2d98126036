"""Every option of `fit`, against a dense solver on a design built from the terms' names."""

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from support import PlainFit, assert_same_fit, customers, dense_design, one_hot, plain_fit_of

import oddsmith
from oddsmith import Counts

OPTIONS = {
    "plain": {},
    "no intercept": {"intercept": False},
    "no intercept, numbers": {"intercept": False, "inputs": ["age", "income"]},
    "no intercept, references": {
        "intercept": False,
        "reference": {"plan": "pro", "region": "west"},
    },
    "references": {"reference": {"plan": "pro", "region": "south"}},
    "number by number": {"interactions": [("age", "income")]},
    "number by state": {"interactions": [("income", "plan"), ("region", "age")]},
    "state by state": {"interactions": [("plan", "region")]},
    "all at once": {
        "intercept": False,
        "interactions": [("plan", "income"), ("region", "plan"), ("income", "age")],
    },
}


@pytest.mark.parametrize("nulls", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_the_whole_model_object(options, classes, nulls):
    frame = customers(1500, 1, classes, nulls)
    model = oddsmith.fit(frame, "y", **options)
    expected = plain_fit_of(model, frame)
    assert model.method == "ml"
    assert_same_fit(model, expected)
    np.testing.assert_allclose(model.predict_proba(frame), expected.probabilities, atol=1e-9)
    for actual, wanted in (
        (model.hessian, expected.hessian),
        (model.covariance, expected.covariance),
    ):
        sizes = np.sqrt(np.abs(np.diag(wanted)))
        assert np.abs((actual - wanted) / np.outer(sizes, sizes)).max() < 1e-6


def test_terms_are_named_and_ordered():
    frame = customers(nulls=True)
    model = oddsmith.fit(frame, "y", inputs=["income", "plan"], interactions=[("income", "plan")])
    assert model.terms == (
        "(Intercept)",
        "income",
        "income=(missing)",
        "plan=plus",
        "plan=pro",
        "income:plan=plus",
        "income:plan=pro",
        "income=(missing):plan=plus",
        "income=(missing):plan=pro",
    )


def test_no_intercept_is_coded_as_a_formula_codes_it():
    frame = customers()
    model = oddsmith.fit(frame, "y", inputs=["plan", "region", "age"], intercept=False)
    expected = smf.logit("y ~ 0 + plan + region + age", frame.to_pandas()).fit(disp=False)
    np.testing.assert_allclose(model.coefficients[0], expected.params, rtol=1e-7)
    assert model.null_log_likelihood == pytest.approx(-600 * np.log(2))
    assert model.likelihood_ratio.df == 7


def test_a_column_of_ones_stands_in_for_the_intercept():
    frame = customers().select(pl.lit(1.0).alias("one"), "age", "y")
    model = oddsmith.fit(frame, "y", intercept=False)
    assert model.terms == ("one", "age")
    assert_same_fit(model, oddsmith.fit(frame, "y"))


@pytest.mark.parametrize("classes", [2, 4])
def test_offset(classes):
    frame = customers(900, 2, classes)
    offset = np.random.default_rng(0).normal(40, 1, 900)
    model = oddsmith.fit(frame.with_columns(exposure=offset), "y", offset="exposure")
    expected = plain_fit_of(model, frame, offset=offset - 40)
    expected.coefficients[:, 0] -= 40
    assert_same_fit(model, expected)
    null = PlainFit(np.ones((900, 1)), one_hot(frame["y"]), offset=offset - 40)
    assert model.null_log_likelihood == pytest.approx(null.log_likelihood)
    np.testing.assert_allclose(model.predict_proba(frame, offset=offset), expected.probabilities)
    with pytest.raises(oddsmith.DataError, match="'exposure' for the offset"):
        model.predict_proba(frame)


def test_reference_class_moves_the_coefficients_and_not_the_probabilities():
    frame = customers(classes=3)
    first, last = (oddsmith.fit(frame, "y", reference_class=k) for k in (0, 2))
    one, two = first.coefficients
    np.testing.assert_allclose(last.coefficients, [-two, one - two], atol=1e-10)
    np.testing.assert_allclose(last.predict_proba(frame), first.predict_proba(frame))
    assert (last.classes, last.reference_class) == ((0, 1, 2), 2)


def test_counts_per_class_may_be_fractional_weighted_or_absent():
    random = np.random.default_rng(0)
    counts, weights = random.poisson(1.0, (80, 3)) / 2, random.integers(1, 4, 80)
    counts[:3] = 0
    frame = (
        customers(80).drop("y").with_columns(owl=counts[:, 2], cat=counts[:, 0], dog=counts[:, 1])
    )
    model = oddsmith.fit(frame, Counts("owl", "cat", "dog"), weights=weights)
    assert (model.classes, model.response_type) == (("cat", "dog", "owl"), "counts")
    assert model.n_rows == 77
    assert_same_fit(model, PlainFit(dense_design(frame, model.terms), counts * weights[:, None]))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("interactions", [(), [("age", "plan")]])
def test_firth_maximises_the_penalised_likelihood(classes, interactions):
    frame = customers(60, 3, classes).drop("region")
    model = oddsmith.fit(frame, "y", method="firth", interactions=interactions)
    assert_same_fit(model, plain_fit_of(model, frame, firth=True), 1e-5)


def test_firth_adds_a_half_to_each_cell_of_a_table():
    frame = pl.DataFrame({"g": ["u", "v"], "a": [7, 0], "b": [2, 5], "c": [0, 4]})
    model = oddsmith.fit(frame, Counts("a", "b", "c"))
    assert model.method == "firth"
    cells = np.array([[7.5, 2.5, 0.5], [0.5, 5.5, 4.5]])
    np.testing.assert_allclose(model.predict_proba(frame), cells / 10.5, atol=1e-7)


def test_ridge_is_scikit_learns_on_standardised_columns():
    frame = customers(nulls=True)
    model = oddsmith.fit(frame, "y", penalty=oddsmith.Penalty(0.05))
    columns = frame.select(
        "age", pl.col("income").fill_null(strategy="mean"), gap=pl.col("income").is_null()
    ).hstack(frame.select("plan", "region").to_dummies())
    design = StandardScaler().fit_transform(columns.cast(pl.Float64).to_numpy())
    design[:, 1] *= np.sqrt(1 - columns["gap"].mean())  # We scale by the values that are there.
    peer = LogisticRegression(alpha=0.05 * 600, solver="newton-cholesky", tol=1e-12)
    expected = peer.fit(design, frame["y"]).predict_proba(design)
    np.testing.assert_allclose(model.predict_proba(frame), expected, atol=1e-8)
    np.testing.assert_allclose(
        dense_design(frame, model.terms) @ model.coefficients[0],
        peer.decision_function(design),
        atol=1e-7,
    )
    assert model.likelihood_ratio.p_value is None


def shuffled(frame):
    return frame


def in_order(frame):
    return frame.sort("y", "plan", "region", "age")


def with_rare_states(frame):
    row = pl.int_range(pl.len())
    rare = pl.when(row % 5000 == 0).then(pl.lit("rare")).otherwise("plan")
    return frame.with_columns(plan=rare, flag=(row % 7001 == 3).cast(pl.Int64))


def with_rare_events(frame):
    return frame.with_columns(y=pl.col("y") * (pl.int_range(pl.len()) % 200 == 0))


def nearly_collinear(frame):
    noise = np.random.default_rng(0).normal(0, 1e-3, frame.height)
    return frame.with_columns(again=pl.col("age") + noise)


def heavy_tailed(frame):
    return frame.with_columns(wild=np.random.default_rng(0).standard_cauchy(frame.height))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "shape",
    [shuffled, in_order, with_rare_states, with_rare_events, nearly_collinear, heavy_tailed],
)
def test_large_tables_lose_no_accuracy_to_the_subsample(shape, classes):
    frame = shape(customers(120_000, 4, classes, nulls=True))
    model = oddsmith.fit(frame, "y")
    assert model.method == "ml"
    assert_same_fit(model, plain_fit_of(model, frame), 1e-4)


@pytest.mark.parametrize("strength", [1, 8])
def test_many_numbers_lose_no_accuracy_to_a_thin_subsample(strength):
    random = np.random.default_rng(strength)
    values = random.standard_t(5, (21_000, 210)) + random.normal(0, 1, (21_000, 1))
    logits = values @ random.normal(0, strength / 20, 210) - 1
    frame = pl.DataFrame(values).with_columns(y=(random.logistic(size=21_000) < logits).astype(int))
    model = oddsmith.fit(frame, "y")
    assert model.method == "ml"
    assert_same_fit(model, plain_fit_of(model, frame), 1e-4)


def test_firth_on_a_large_table_solves_the_adjusted_score_equation():
    frame = with_rare_states(customers(120_000, 5))
    frame = frame.with_columns(y=pl.col("y") * (pl.col("plan") != "rare"))
    model = oddsmith.fit(frame, "y")
    assert model.method == "firth"
    design = dense_design(frame, model.terms)
    p = model.predict_proba(frame)[:, 1]
    covariance = np.linalg.inv(design.T * (p * (1 - p)) @ design)
    leverage = p * (1 - p) * ((design @ covariance) * design).sum(axis=1)
    score = design.T @ (frame["y"].to_numpy() - p + leverage * (0.5 - p))
    errors = np.sqrt(np.diag(covariance))
    assert np.abs(covariance @ score / errors).max() < 1e-4
    np.testing.assert_allclose(model.standard_errors[0], errors, rtol=1e-4)
