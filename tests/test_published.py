"""Fits whose answers were printed by IMSL, R and Stata."""

import numpy as np
import polars as pl
import pytest
from scipy.special import gammaln
from statsmodels.datasets import spector
from support import SHARED, needs_shared, shared_case

import oddsmith
from oddsmith import Counts, inference

FOODS = ("fish", "invertebrate", "reptile", "bird", "other")
CALLS = {
    "alligator": {"target": Counts(*FOODS), "reference_class": "fish"},
    "challenger": {},
    "firth_endometrial": {},
    "imsl_aggregation": {"reference_class": 4},
    "imsl_beetles": {"target": Counts("deaths", trials="exposed")},
    "imsl_multinomial": {"reference_class": 4},
    "imsl_prediction_limits": {"reference_class": 4},
    "low_birth_weight": {},
    "spector": {},
    "spector_offset": {"offset": "offset"},
    "ucla_admissions": {"columns": {"rank": "discrete"}},
    "ucla_hsbdemo": {},
}
MEASURES = {
    "log_likelihood": lambda m: m.log_likelihood,
    "null_log_likelihood": lambda m: m.null_log_likelihood,
    "minus_2_log_likelihood": lambda m: -2 * m.log_likelihood,
    "null_minus_2_log_likelihood": lambda m: -2 * m.null_log_likelihood,
    "aic": lambda m: m.aic,
    "bic": lambda m: m.bic,
    "covariance": lambda m: m.covariance,
    "lr_statistic": lambda m: m.likelihood_ratio.statistic,
    "lr_df": lambda m: m.likelihood_ratio.df,
    "lr_p_value": lambda m: m.likelihood_ratio.p_value,
    "mcfadden_r2": lambda m: 1 - m.log_likelihood / m.null_log_likelihood,
}
INFERENCES = {
    "robust_standard_errors": lambda *on: [np.sqrt(inference.robust_covariance(*on).diagonal())],
    "average_marginal_effects": lambda *on: [inference.marginal_effects(*on)["estimate"]],
    "average_marginal_effects_se": lambda *on: [inference.marginal_effects(*on)["standard_error"]],
    "marginal_effects_at_means": lambda *on: [at_means(*on)["estimate"]],
    "marginal_effects_at_means_se": lambda *on: [at_means(*on)["standard_error"]],
    "profile_ci_95": lambda *on: inference.profile_intervals(*on).select("lower", "upper"),
    "pearson_chi2": lambda *on: inference.goodness_of_fit(*on)["statistic"][0],
    "deviance_vs_saturated_rows": lambda *on: inference.goodness_of_fit(*on)["statistic"][1],
}
#: The figures that have a test of their own below.
SINGLED_OUT = {
    "alligator": {"log_likelihood_with_multinomial_constant"},
    "imsl_aggregation": {
        f"{part}_{figure}"
        for part in ("block1", "block2", "aggregated")
        for figure in ("coefficients", "standard_errors")
    },
    "imsl_beetles": {"expected_counts"},
    "imsl_prediction_limits": {
        "predicted_probabilities",
        "prediction_lower_95",
        "prediction_upper_95",
        "mean_squared_prediction_error",
    },
    "separation_endometrial": {
        "finite_coefficients",
        "finite_standard_errors",
        "minus_2_log_likelihood",
        "null_minus_2_log_likelihood",
        "aic",
    },
}


def at_means(model, data):
    return inference.marginal_effects(model, data, at="means")


def rows_of(name):
    if name.startswith("spector"):
        return spector.load_pandas().data.assign(offset=lambda frame: 2.8 * frame["GPA"])
    return SHARED / "published" / name / "data.csv"


def fitted(name, data=None):
    folder, case = shared_case("published", name)
    description = case["model"]
    call = {
        "target": description["response"].get("column"),
        "inputs": list(dict.fromkeys(term.split("=")[0] for term in description["terms"][1:])),
        "reference": description.get("categorical_baselines"),
    }
    model = oddsmith.fit(rows_of(name) if data is None else data, **call | CALLS[name])
    return model, folder, case


def assert_published(actual, item):
    np.testing.assert_allclose(actual, item["value"], atol=item["atol"], rtol=0)


@needs_shared
@pytest.mark.parametrize("name", CALLS)
def test_estimates_and_measures(name):
    model, _, case = fitted(name)
    description, published = case["model"], case["published"]
    assert model.method == {"maximum_likelihood": "ml", "firth": "firth"}[description["method"]]
    assert sorted(model.terms) == sorted(description["terms"])
    modelled = [c for c in model.classes if c != model.reference_class]
    rows = (
        [0]
        if len(modelled) == 1
        else map(modelled.index, description["response"]["modelled_classes"])
    )
    order = np.ix_(list(rows), [model.terms.index(term) for term in description["terms"]])
    assert_published(model.coefficients[order], published["coefficients"])
    if "standard_errors" in published:
        assert_published(model.standard_errors[order], published["standard_errors"])
    for key in MEASURES.keys() & published.keys():
        assert_published(MEASURES[key](model), published[key])
    for key in INFERENCES.keys() & published.keys():
        assert_published(INFERENCES[key](model, rows_of(name)), published[key])


@needs_shared
def test_every_published_figure_is_checked():
    folders = [path.parent for path in (SHARED / "published").glob("*/expected.json")]
    assert {folder.name for folder in folders} == CALLS.keys() | SINGLED_OUT.keys()
    usual = {"coefficients", "standard_errors", *MEASURES, *INFERENCES}
    for name in (folder.name for folder in folders):
        checked = SINGLED_OUT.get(name, set()) | (usual if name in CALLS else set())
        assert shared_case("published", name)[1]["published"].keys() <= checked, name


@needs_shared
def test_degrees_of_freedom_against_the_saturated_model():
    model, folder, case = fitted("alligator")
    df = inference.goodness_of_fit(model, folder / "data.csv")["df"][1]
    assert f"{df:.0f} degrees" in case["published"]["deviance_vs_saturated_rows"]["note"]


@needs_shared
def test_pearsons_statistic_by_covariate_pattern():
    """The published figure is summed over rows, so Stata's grouping is done by hand."""
    model, folder, _ = fitted("low_birth_weight")
    rows = pl.read_csv(folder / "data.csv")
    rows = rows.with_columns(p=model.predict_proba(rows)[:, 1])
    misses, variances = pl.col("low") - pl.col("p"), pl.col("p") * (1 - pl.col("p"))
    groups = rows.group_by(*model.encoding.by_name).agg(term=misses.sum() ** 2 / variances.sum())
    found = inference.goodness_of_fit(model, rows, by="pattern").row(0, named=True)
    assert found["statistic"] == pytest.approx(groups["term"].sum())
    assert found["df"] + 9 == groups.height < rows.height


@needs_shared
def test_the_aggregate_of_the_blocks():
    folder, case = shared_case("published", "imsl_aggregation")
    blocks = pl.read_csv(folder / "data.csv").partition_by("block")
    merged = oddsmith.merge([fitted("imsl_aggregation", own)[0] for own in blocks], "hessian")
    assert_published(merged.coefficients, case["published"]["aggregated_coefficients"])
    assert_published(merged.standard_errors, case["published"]["aggregated_standard_errors"])


@needs_shared
@pytest.mark.parametrize("block", [1, 2])
def test_each_block_of_the_aggregation_example(block):
    folder, _ = shared_case("published", "imsl_aggregation")
    model, _, case = fitted(
        "imsl_aggregation", pl.read_csv(folder / "data.csv").filter(block=block)
    )
    assert_published(model.coefficients, case["published"][f"block{block}_coefficients"])
    assert_published(model.standard_errors, case["published"][f"block{block}_standard_errors"])


@needs_shared
def test_expected_counts():
    model, folder, case = fitted("imsl_beetles")
    counts = model.predict_counts(folder / "new.csv", "exposed")
    assert_published(counts[:, 1], case["published"]["expected_counts"])
    np.testing.assert_allclose(counts.sum(axis=1), [16, 22, 11])
    assert (model.response_type, model.classes, model.n_rows) == ("trials", (0, 1), 8)


@needs_shared
def test_predictions_limits_and_error():
    model, folder, case = fitted("imsl_prediction_limits")
    new, published = folder / "new.csv", case["published"]
    lower, upper = model.predict_interval(new, method="imsl")
    assert_published(model.predict_proba(new), published["predicted_probabilities"])
    assert_published(lower, published["prediction_lower_95"])
    assert_published(upper, published["prediction_upper_95"])
    assert_published(model.prediction_error(new), published["mean_squared_prediction_error"])


@needs_shared
def test_log_likelihood_lacks_only_the_multinomial_constant():
    model, folder, case = fitted("alligator")
    counts = pl.read_csv(folder / "data.csv").select(FOODS).to_numpy()
    constant = gammaln(counts.sum(axis=1) + 1).sum() - gammaln(counts + 1).sum()
    published = case["published"]["log_likelihood_with_multinomial_constant"]
    assert_published(model.log_likelihood + constant, published)


@needs_shared
def test_the_published_separation_is_found_and_named():
    folder, case = shared_case("published", "separation_endometrial")
    with pytest.raises(oddsmith.SeparationError, match="separation by 'NV':"):
        oddsmith.fit(folder / "data.csv", "HG", method="ml")
    # The finite part of the limit is the fit to the rows that NV does not decide.
    rest = oddsmith.fit(pl.read_csv(folder / "data.csv").filter(NV=0), "HG", method="ml")
    assert_published(rest.coefficients, case["published"]["finite_coefficients"])
    assert_published(rest.standard_errors, case["published"]["finite_standard_errors"])
    assert_published(-2 * rest.log_likelihood, case["published"]["minus_2_log_likelihood"])
    # R counts the infinite coefficient too.
    assert_published(rest.aic + 2, case["published"]["aic"])
    null = oddsmith.fit(folder / "data.csv", "HG").null_log_likelihood
    assert_published(-2 * null, case["published"]["null_minus_2_log_likelihood"])


def test_spector_as_stata_prints_it():
    model = oddsmith.fit(spector.load_pandas().data, "GRADE")
    np.testing.assert_allclose(model.coefficients, [[-13.0213, 2.8261, 0.0952, 2.3787]], atol=5e-5)
    np.testing.assert_allclose(model.standard_errors, [[4.9313, 1.2629, 0.1416, 1.0646]], atol=5e-5)
    assert model.log_likelihood == pytest.approx(-12.88963, abs=5e-6)
