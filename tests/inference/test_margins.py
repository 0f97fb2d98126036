"""Marginal effects, against differences of predictions on tables that are edited by hand."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from scipy import sparse
from support import customers, dense_design, draw_labels, orders, with_lists

import oddsmith
from oddsmith import DataError, Nested, OddsmithWarning, Penalty, inference


def designs_for(case, row, design_of):
    """The designs after and before a row's change, its size, and the rows that count."""
    used, name = case.used, row["column"]
    state, has_value = row["term"].partition("=")[2], used[name].is_not_null().to_numpy()
    if row["kind"] == "derivative":
        step = 1e-4 * used[name].std()
        ends = [design_of(used.with_columns(pl.col(name) + side * step)) for side in (1, -1)]
        return *ends, 2 * step, has_value
    if row["reference"] == "(own value)":
        blank = used.with_columns(pl.lit(None, pl.Float64).alias(name))
        return design_of(blank), design_of(used), 1, has_value
    settings = (None if own == "(missing)" else own for own in (state, row["reference"]))
    ends = [design_of(used.with_columns(pl.lit(own, pl.String).alias(name))) for own in settings]
    return *ends, 1, True


def delta_method(effect, model):
    """The effect in every class, and its error, by central differences."""
    beta, steps = model.coefficients, 1e-4 * model.standard_errors.ravel()
    moves = np.diag(steps).reshape(-1, *beta.shape)
    slopes = np.array([effect(beta + move) - effect(beta - move) for move in moves]).T / (2 * steps)
    return effect(beta), np.sqrt(np.diag(slopes @ model.covariance @ slopes.T))


def assert_effects(found, case, effect_of):
    for rows in found.partition_by("term"):
        estimates, errors = delta_method(effect_of(rows.row(0, named=True)), case.model)
        own = [case.classes.index(label) for label in rows["class"]]
        np.testing.assert_allclose(
            rows["estimate"], estimates[own], atol=1e-6 * errors.min(), rtol=1e-6
        )
        np.testing.assert_allclose(rows["standard_error"], errors[own], rtol=1e-4)


def test_average_effects_of_every_kind_of_model(case):
    def effect_of(row):
        *ends, size, rows = designs_for(case, row, lambda own: dense_design(own, case.model.terms))
        amounts = case.repeats * case.trials * rows

        def effect(beta):
            after, before = (case.probabilities(own, beta, case.offset) for own in ends)
            return np.average(after - before, axis=0, weights=amounts) / size

        return effect

    found = inference.marginal_effects(case.model, case.frame)
    expected = [t for t in case.model.terms if ":" not in t and t != "(Intercept)"]
    if not case.model.encoding.intercept:
        expected.remove("plan=basic")
    classes = case.model.classes if len(case.classes) > 2 else case.classes[1:]
    assert found.select("class", "term").rows() == [(c, t) for c in classes for t in expected]
    assert_effects(found, case, effect_of)


@pytest.mark.parametrize("kind", ["interactions", "trials", "no intercept"])
def test_effects_at_the_means(named, kind):
    case = named(kind)
    amounts, terms = case.repeats * case.trials, case.model.terms
    offset = np.array([np.average(case.offset, weights=amounts)])

    def mean_row(frame, weights=amounts, only=None):
        def mean(factor):
            own = weights if factor.startswith(only or "?") else amounts
            return np.average(dense_design(frame, [factor])[:, 0], weights=own)

        return np.array([[np.prod([mean(factor) for factor in t.split(":")]) for t in terms]])

    def effect_of(row):
        name = row["column"]
        *ends, size, rows = designs_for(case, row, mean_row)
        if row["reference"] == "(own value)":
            ends[1] = mean_row(case.used, amounts * rows, name)
        elif row["kind"] == "derivative":
            size *= np.average(rows, weights=amounts)  # Only those rows moved the mean.
        return lambda b: np.subtract(*(case.probabilities(x, b, offset)[0] for x in ends)) / size

    assert_effects(inference.marginal_effects(case.model, case.frame, at="means"), case, effect_of)


@pytest.mark.parametrize("classes", [2, 3, 7])
@pytest.mark.parametrize(("at", "peers"), [("rows", "overall"), ("means", "mean")])
def test_numbers_agree_with_statsmodels(classes, at, peers):
    frame = customers(400, 1, classes).select("age", "y", income=pl.col("income") / 1e4)
    design = sm.add_constant(frame.drop("y").to_numpy())
    peer = (sm.Logit if classes == 2 else sm.MNLogit)(frame["y"].to_numpy(), design)
    expected = peer.fit(disp=False).get_margeff(peers)
    found = inference.marginal_effects(oddsmith.fit(frame, "y"), frame.drop("y"), at=at, level=0.9)
    np.testing.assert_allclose(found["estimate"], expected.margeff.T.ravel(), rtol=1e-6)
    np.testing.assert_allclose(found["standard_error"], expected.margeff_se.T.ravel(), rtol=1e-6)
    np.testing.assert_allclose(found["lower"], expected.conf_int(0.1)[:, 0].T.ravel(), rtol=1e-5)


@pytest.mark.parametrize(("intercept", "spread"), [(0, 1.0), (-3, 0.3)])
def test_many_states_are_interpolated_without_loss(intercept, spread):
    random = np.random.default_rng(0)
    x, codes = random.normal(size=20_000), random.integers(60, size=20_000)
    y = draw_labels(random, intercept + x + random.normal(0, spread, 60)[codes])
    frame = pl.DataFrame({"x": x, "g": [f"s{code:02}" for code in codes], "y": y})
    model = oddsmith.fit(frame, "y")
    beta, found = model.coefficients[0], inference.marginal_effects(model, frame)[1:]
    chances = 1 / (1 + np.exp(-(beta[0] + beta[1] * x + np.r_[0, beta[2:]][:, None])))
    slopes = chances * (1 - chances)
    gradients = np.column_stack(
        [slopes.mean(1), slopes @ x / len(x), np.diag(slopes.mean(1))[:, 1:]]
    )
    gradients = gradients[1:] - gradients[0]
    np.testing.assert_allclose(found["estimate"], (chances[1:] - chances[0]).mean(1), atol=1e-12)
    errors = np.sqrt(np.diag(gradients @ model.covariance @ gradients.T))
    np.testing.assert_allclose(found["standard_error"], errors, rtol=1e-9)


@pytest.mark.parametrize("at", ["rows", "means"])
@pytest.mark.parametrize("value", [None, "qty", "size"])
def test_a_nested_table_gives_what_its_columns_would(value, at):
    cases, lines = orders(900, keys=3)
    lines = lines.with_columns(has=pl.lit("yes"))
    wide = lines.pivot("item", index="order", values=value or "has", sort_columns=True)
    flat = cases.join(wide, on="order", how="left", maintain_order="left").drop("order")
    reference = None if value == "qty" else dict.fromkeys(["p0", "p1", "p2"])
    expected = inference.marginal_effects(oddsmith.fit(flat, "y", reference=reference), flat, at=at)
    nested = with_lists(cases, lines, *filter(None, [value])).drop("order")
    spec = {"items": Nested(key="item", values=[value])} if value else None
    model = oddsmith.fit(nested, "y", columns=spec)
    found = inference.marginal_effects(model, nested, at=at)
    # An item's effect is that of being there, and a number's indicator that of being missing.
    signs = np.where(expected["reference"] == "(own value)", -1, 1)
    np.testing.assert_allclose(found["estimate"], signs * expected["estimate"], atol=1e-9)
    np.testing.assert_allclose(found["standard_error"], expected["standard_error"], rtol=1e-6)
    np.testing.assert_allclose(
        inference.influence(model, nested)["leverage"].sum(), model.n_coefficients, rtol=1e-6
    )


def test_an_item_that_every_case_has_is_measured_from_one_of_its_states():
    cases, _ = orders()
    flat = cases.with_columns(size=np.random.default_rng(0).choice(list("SML"), 500))
    nested = with_lists(cases, flat.with_columns(item=pl.lit("p")), "size").drop("order")
    model = oddsmith.fit(nested, "y", columns={"items": Nested(key="item", values=["size"])})
    expected = oddsmith.fit(flat, "y", inputs=["region", "size"], reference={"size": "S"})
    assert_frame_equal(
        inference.marginal_effects(model, nested)[:, 3:],
        inference.marginal_effects(expected, flat)[:, 3:],
    )


def test_a_sparse_matrix_gives_what_the_dense_one_does():
    random = np.random.default_rng(2)
    inputs = random.normal(size=(900, 6)) * (random.random((900, 6)) < [1, *[0.1] * 5])
    y = draw_labels(random, inputs[:, :2])
    tables = inputs, sparse.csr_array(inputs)
    assert_frame_equal(*(inference.marginal_effects(oddsmith.fit(own, y), own) for own in tables))


def test_no_target_is_needed(named):
    case = named("weighted")
    expected = inference.marginal_effects(case.model, case.frame)
    for rows in (case.used.drop("y"), case.used.with_columns(y=None)):
        assert_frame_equal(inference.marginal_effects(case.model, rows), expected)
    case = named("trials")
    assert_frame_equal(
        inference.marginal_effects(case.model, case.frame.drop("a")),
        inference.marginal_effects(case.model, case.frame),
    )


def test_new_rows_are_read_as_in_scoring(named):
    case = named("plain")
    rows = case.frame.head(50).drop("y").with_columns(region=pl.lit("moon"))
    with pytest.warns(OddsmithWarning, match="'region' in 50 rows"):
        found = inference.marginal_effects(case.model, rows)
    with pytest.warns(OddsmithWarning, match="never saw"):
        basic, pro = (
            case.model.predict_proba(rows.with_columns(plan=pl.lit(plan)))[:, 1].mean()
            for plan in ("basic", "pro")
        )
    assert found.filter(term="plan=pro")["estimate"][0] == pytest.approx(pro - basic)
    with pytest.raises(DataError, match="'age' has inf in row 1"):
        inference.marginal_effects(case.model, case.frame.with_columns(age=np.inf))
    with pytest.raises(DataError, match="no row to use"):
        inference.marginal_effects(case.model, rows.head(0))


@pytest.mark.parametrize("source", ["ridge", "mined", "scoring only"])
def test_without_a_valid_covariance_there_are_only_estimates(source, tmp_path):
    frame = customers(classes=3)
    if source == "mined":
        model = oddsmith.mine(frame, predict="y", columns={"y": "discrete"})["y"]
    else:
        model = oddsmith.fit(frame, "y", penalty=Penalty(0.1) if source == "ridge" else None)
        model.save(tmp_path / "model.json", scoring_only=source != "ridge")
        model = oddsmith.load(tmp_path / "model.json")
    with pytest.warns(
        OddsmithWarning, match="standard errors of the marginal effects are withheld"
    ):
        found = inference.marginal_effects(model, frame)
    assert found.select("standard_error", "z", "p", "lower", "upper").count().row(0) == (0,) * 5

    def mean(**columns):
        return model.predict_proba(frame.with_columns(**columns)).mean(axis=0)

    change = mean(plan=pl.lit("pro")) - mean(plan=pl.lit("basic"))
    np.testing.assert_allclose(found.filter(term="plan=pro")["estimate"], change, atol=1e-12)
    slope = (mean(age=pl.col("age") + 1e-4) - mean(age=pl.col("age") - 1e-4)) / 2e-4
    np.testing.assert_allclose(found.filter(term="age")["estimate"], slope, atol=1e-9)
