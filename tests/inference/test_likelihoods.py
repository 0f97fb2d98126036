"""Profile limits, tests of columns, and comparisons of models."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.stats import chi2
from support import PlainFit, customers, dense_design, draw_labels, one_hot

import oddsmith
from oddsmith import DataError, OddsmithWarning, inference


def plain_fit(case):
    counts = case.counts * case.repeats[:, None]
    return PlainFit(case.design, counts, case.offset, firth=case.model.method == "firth")


def statistic(fit, held, firth):
    """Twice the fall from the maximum, with some coefficients held at some values."""
    scales = np.tile(fit.scales, len(fit.coefficients))
    best, free = fit.coefficients.ravel() * scales, np.setdiff1d(range(len(scales)), list(held))
    fixed, covariance = list(held), np.linalg.inv(fit._information(best))
    gaps = np.array(list(held.values())) * scales[fixed] - best[fixed]
    start = best + covariance[:, fixed] @ np.linalg.solve(covariance[np.ix_(fixed, fixed)], gaps)
    axes = np.zeros((len(best), len(free)))
    axes[free] = np.linalg.inv(np.linalg.cholesky(fit._information(best)[np.ix_(free, free)])).T

    def loss(beta):
        penalty = np.linalg.slogdet(fit._information(beta))[1] if firth else 0.0
        return -2 * fit._log_likelihood(beta) - penalty

    def slope(move):
        return -2 * fit._score(start + axes @ move) @ axes

    found = minimize(
        lambda move: loss(start + axes @ move), 0.0 * free, jac=None if firth else slope
    )
    return found.fun - loss(best)


def test_the_likelihood_falls_by_the_right_amount_at_each_limit(case):
    model, fit = case.model, plain_fit(case)
    chosen = [model.terms[0], "income", model.terms[-1]]
    found = inference.profile_intervals(model, case.frame, 0.9, terms=chosen)
    assert found.select("class", "term").rows() == [
        (c, t) for c in case.classes[1:] for t in chosen
    ]
    for label, term, estimate, *limits in found[-3:, :5].iter_rows():
        at = (case.classes.index(label) - 1) * len(model.terms) + model.terms.index(term)
        assert limits[0] < estimate == model.coefficients.flat[at] < limits[1]
        for limit in limits:
            fall = statistic(fit, {at: limit}, model.method == "firth")
            assert fall == pytest.approx(chi2.ppf(0.9, 1), abs=1e-6)


def test_each_column_is_tested_with_its_interactions(case):
    model, fit = case.model, plain_fit(case)
    found = inference.column_tests(model, case.frame)
    pairs = [":".join(pair) for pair in case.call.get("interactions", ())]
    assert found["column"].to_list() == ["age", "plan", "income", "region", *pairs]
    sources = [{part.split("=")[0] for part in term.split(":")} for term in model.terms]
    for name, df, wald, wald_p, ratio, ratio_p in found.iter_rows():
        own = [source >= set(name.split(":")) for source in sources]
        own = np.flatnonzero(np.tile(own, len(model.coefficients)))
        beta = fit.coefficients.flat[own]
        assert df == len(own)
        assert wald == pytest.approx(
            beta @ np.linalg.solve(fit.covariance[np.ix_(own, own)], beta), 1e-5
        )
        expected = statistic(fit, dict.fromkeys(own, 0.0), model.method == "firth")
        assert ratio == pytest.approx(expected, abs=1e-6)
        assert (wald_p, ratio_p) == pytest.approx(chi2.sf([wald, ratio], df))


@pytest.mark.parametrize("classes", [2, 3])
def test_separated_rows_get_penalised_tests_and_lopsided_limits(classes):
    frame = customers(90, 2, classes).select("age", "y")
    frame = frame.with_columns(sign=1 * ((pl.int_range(90) % 3 == 0) & (pl.col("y") == 1)))
    model = oddsmith.fit(frame, "y")
    fit = PlainFit(dense_design(frame, model.terms), one_hot(frame["y"]), firth=True)
    _, _, estimate, lower, upper, *_ = inference.profile_intervals(model, frame).row(2)
    assert upper - estimate > 1.5 * (estimate - lower)
    for limit in (lower, upper):
        assert statistic(fit, {2: limit}, True) == pytest.approx(chi2.ppf(0.95, 1), abs=1e-5)
    expected = statistic(fit, dict.fromkeys(range(2, 3 * classes - 3, 3), 0.0), True)
    assert inference.column_tests(model, frame)["likelihood_ratio"][1] == pytest.approx(expected)
    smaller = oddsmith.fit(frame.drop("sign"), "y")
    found = inference.compare(smaller, model, data=frame)
    assert found["likelihood_ratio"][1] == pytest.approx(expected)
    with pytest.raises(DataError, match="Pass the training rows as `data=`"):
        inference.compare(smaller, model)


def test_a_limit_that_lies_far_inside_the_wald_interval():
    """The state's rows are decided by x, so the likelihood is flat, and then falls steeply."""
    random = np.random.default_rng(0)
    x = random.normal(size=100)
    frame = pl.DataFrame(
        {
            "x": np.r_[x, -9, 9],
            "rare": np.r_[0 * x, 1, 1],
            "y": np.r_[draw_labels(random, 2 * x), 0, 1],
        }
    )
    model = oddsmith.fit(frame, "y", method="ml")
    limits = inference.profile_intervals(model, frame, terms="rare").row(0)[3:5]
    assert limits[1] - limits[0] < model.standard_errors[0, 2] / 10
    for limit in limits:
        held = oddsmith.fit(frame.drop("rare"), "y", offset=limit * frame["rare"])
        assert 2 * (model.log_likelihood - held.log_likelihood) == pytest.approx(chi2.ppf(0.95, 1))


def test_a_large_table_with_strong_effects():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(60_000, 3))
    y = draw_labels(random, inputs @ [6, 0.5, 0] - 4)
    model = oddsmith.fit(inputs, y)
    fits = [oddsmith.fit(np.delete(inputs, j, axis=1), y) for j in range(3)]
    np.testing.assert_allclose(
        inference.column_tests(model, inputs, target=y)["likelihood_ratio"],
        [2 * (model.log_likelihood - own.log_likelihood) for own in fits],
        atol=1e-6,
    )
    lower = inference.profile_intervals(model, inputs, terms="x0", target=y)["lower"][0]
    held = oddsmith.fit(inputs[:, 1:], y, offset=lower * inputs[:, 0])
    fall = 2 * (model.log_likelihood - held.log_likelihood)
    assert fall == pytest.approx(chi2.ppf(0.95, 1), abs=1e-5)


def test_the_only_coefficient():
    frame = customers(50).select("y", x=pl.col("age") / 10 - 4)
    model = oddsmith.fit(frame, "y", intercept=False)
    fit = PlainFit(dense_design(frame, ["x"]), one_hot(frame["y"]))
    upper = inference.profile_intervals(model, frame)["upper"][0]
    fall = 2 * (fit.log_likelihood - fit._log_likelihood(upper * fit.scales))
    assert fall == pytest.approx(chi2.ppf(0.95, 1))
    ratio = inference.column_tests(model, frame)["likelihood_ratio"][0]
    assert ratio == pytest.approx(2 * (fit.log_likelihood + 50 * np.log(2)))


def test_nested_models_agree_with_statsmodels():
    frame = customers()
    models = [
        oddsmith.fit(frame, "y", interactions=[("plan", "age")], reference_class=1),
        oddsmith.fit(frame, "y", inputs=["age"]),
        oddsmith.fit(frame, "y", inputs=["plan", "age"], reference={"plan": "pro"}),
    ]
    peers = [sm.Logit(frame["y"].to_numpy(), dense_design(frame, m.terms)) for m in models]
    results = [peers[place].fit(disp=False) for place in (1, 2, 0)]
    found, ratios = inference.compare(*models), 2 * np.diff([own.llf for own in results])
    assert found.select("model", "df").rows() == [(1, None), (2, 2), (0, 6)]
    np.testing.assert_allclose(found["likelihood_ratio"][1:], ratios)
    np.testing.assert_allclose(found["p"][1:], chi2.sf(ratios, [2, 6]))
    np.testing.assert_allclose(found["bic"], [own.bic for own in results])


def test_which_models_can_be_compared():
    frame = customers().with_columns(decade=pl.col("age").clip(30, 60) // 10)

    def fitted(*inputs, rows=frame, **options):
        return oddsmith.fit(rows, "y", inputs=inputs, **options)

    as_states = fitted("decade", columns={"decade": "discrete"})
    assert inference.compare([fitted("decade"), as_states])["df"][1] == 2
    for smaller, larger, reason in (
        (fitted("age"), fitted("plan"), "the larger has no 'age'"),
        (as_states, fitted("decade", "region"), "read 'decade' in different ways"),
        (fitted("age"), fitted("age"), "the same number of terms"),
    ):
        with pytest.warns(OddsmithWarning, match=reason):
            assert inference.compare(smaller, larger)["p"].is_null().all()
    for other, reason in (
        (fitted("age", rows=frame[1:]), "the number of rows, 599 and 600"),
        (fitted("age", rows=frame.with_columns(pl.col("age") ** 2)), "the values of 'age'"),
        (fitted("age", offset="decade"), "their offsets"),
        (frame, "two or more models"),
    ):
        with pytest.raises(DataError, match=reason):
            inference.compare(fitted("age", "plan"), other)
