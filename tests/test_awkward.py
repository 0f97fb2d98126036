"""Small inputs that peers get wrong, against independently computed references."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from support import needs_shared, notes_of, shared_case

import oddsmith

pytestmark = needs_shared

FITTED = [
    "boolean-spelling",
    "collinear-exact",
    "constant-column",
    "huge-weights",
    "id-column",
    "informative-missing",
    "literal-na",
    "not-separated",
    "reordered-columns",
    "scale-1e9",
    "separation-complete",
    "separation-quasi",
    "string-target",
    "unseen-level",
]


def fitted(name):
    folder, case = shared_case("awkward", name)
    return oddsmith.fit(folder / "data.csv", **case["fit"]), folder, case


@pytest.mark.parametrize("name", FITTED)
def test_matches_the_reference(name):
    model, folder, case = fitted(name)
    reference = case["reference"]
    (coefficients,), (errors,) = reference["coef"].values(), reference["se"].values()
    coefficients, errors = np.array(list(coefficients.values())), np.array(list(errors.values()))
    assert model.method == ("firth" if reference["method"].startswith("Firth") else "ml")
    assert model.n_rows == reference["rows_used"]
    assert list(map(str, model.classes)) == reference["classes"]
    assert np.abs((model.coefficients[0] - coefficients) / errors).max() < 1e-4
    np.testing.assert_allclose(model.standard_errors[0], errors, rtol=1e-4)
    assert model.log_likelihood == pytest.approx(reference["loglik"], rel=1e-6)
    probabilities = model.predict_proba(folder / "data.csv")[:5]
    np.testing.assert_allclose(probabilities, reference["proba_first_5_used_rows"], atol=1e-6)
    assert all(word in notes_of(model) for word in case["names"])


@pytest.mark.parametrize("name", ["boolean-spelling", "literal-na", "reordered-columns"])
def test_scores_new_rows(name):
    model, folder, case = fitted(name)
    expected = case["reference"]["proba_new"]
    np.testing.assert_allclose(model.predict_proba(folder / "new.csv"), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["infinite-values", "one-class"])
def test_refusals_name_the_cause(name):
    _, case = shared_case("awkward", name)
    with pytest.raises(oddsmith.DataError) as refusal:
        fitted(name)
    assert all(word in str(refusal.value) for word in case["names"])
    assert name != "infinite-values" or "row 4" in str(refusal.value)


@pytest.mark.parametrize("name", ["not-separated", "scale-1e9"])
def test_nothing_to_report(name):
    assert fitted(name)[0].notes == ()


def test_an_unseen_state_takes_the_mean_effect():
    model, folder, case = fitted("unseen-level")
    with pytest.warns(oddsmith.OddsmithWarning, match=r"'plan' in 1 row \('family'\)") as caught:
        probabilities = model.predict_proba(folder / "new.csv")
    assert len(caught) == 1
    assert probabilities[3, 1] == pytest.approx(case["reference"]["unseen_row"]["value"], abs=1e-6)
    shares = pl.read_csv(folder / "data.csv")["plan"].to_dummies().mean().to_numpy()[0]
    intercept, _, *effects = model.coefficients[0]
    assert probabilities[3, 1] == pytest.approx(expit(intercept + shares[1:] @ effects))


def test_more_terms_than_rows_takes_the_weak_prior():
    model, _, _ = fitted("wide")
    assert (model.method, model.n_coefficients) == ("penalized", 61)
    assert "weak prior" in notes_of(model)
    assert model.table()["p"].null_count() == 61


def test_the_kind_of_weight_is_stated():
    assert "frequencies" in str(fitted("huge-weights")[0])
