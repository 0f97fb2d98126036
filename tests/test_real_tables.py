"""Untouched public tables, with no option but the target."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import SHARED, needs_shared

import oddsmith

pytestmark = needs_shared

# file: target, rows, method, the columns that should be left out as identifiers
TABLES = {
    "telco_churn.csv": ("Churn", 7043, "firth", ["customerID"]),
    "titanic.csv": ("Survived", 891, "firth", ["PassengerId", "Name", "Ticket", "Cabin"]),
    "bank_marketing_sample.csv": ("y", 4521, "ml", []),
    "adult.parquet": ("income", 48_842, "firth", []),
    "bank_marketing.parquet": ("y", 45_211, "ml", []),
    "credit_default.parquet": ("default_payment_next_month", 30_000, "ml", ["ID"]),
}


def read(name):
    path = SHARED / "real" / name
    if name.endswith(".parquet"):
        return pd.read_parquet(path)
    return pd.read_csv(path, sep=";" if name.startswith("bank") else ",", na_values=[" "])


def peer_for(frame):
    numbers = list(frame.select_dtypes("number"))
    steps = [
        ("numbers", make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numbers),
        ("states", OneHotEncoder(handle_unknown="ignore"), [c for c in frame if c not in numbers]),
    ]
    return make_pipeline(ColumnTransformer(steps), LogisticRegression(max_iter=1000))


@pytest.mark.parametrize("name", TABLES)
def test_the_file_is_read_as_a_person_would(name):
    target, rows, method, identifiers = TABLES[name]
    model = oddsmith.fit(SHARED / "real" / name, target)
    assert (model.n_rows, model.method) == (rows, method)
    assert [c for n in model.notes if n.kind == "identifier" for c in n.columns] == identifiers
    from_frame = oddsmith.fit(read(name), target)
    assert from_frame.terms == model.terms
    np.testing.assert_allclose(
        model.predict_proba(SHARED / "real" / name), from_frame.predict_proba(read(name)), atol=1e-5
    )


@pytest.mark.parametrize("name", TABLES)
def test_cross_validated_loss_is_no_worse_than_scikit_learn(name):
    target, _, _, identifiers = TABLES[name]
    frame = read(name)
    inputs, labels = frame.drop(columns=[target, *identifiers]), frame[target]
    gaps = []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(inputs, labels):
        model = oddsmith.fit(frame.iloc[train], target)
        peer = peer_for(inputs).fit(inputs.iloc[train], labels.iloc[train])
        with warnings.catch_warnings(action="ignore", category=oddsmith.OddsmithWarning):
            ours = log_loss(labels.iloc[test], model.predict_proba(frame.iloc[test]))
        gaps.append(ours - log_loss(labels.iloc[test], peer.predict_proba(inputs.iloc[test])))
    print(f"{name}: log loss less scikit-learn's {np.mean(gaps):+.5f}")
    assert np.mean(gaps) < 0.003


def test_numbers_that_pandas_left_as_text_are_still_numbers():
    model = oddsmith.fit(pd.read_csv(SHARED / "real" / "telco_churn.csv"), "Churn")
    assert model.terms[-2:] == ("TotalCharges", "TotalCharges=(missing)")
