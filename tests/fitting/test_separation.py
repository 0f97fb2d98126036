"""When no maximum exists, and when one only seems not to."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from support import (
    assert_same_fit,
    customers,
    dense_design,
    draw_labels,
    is_separated,
    notes_of,
    plain_fit_of,
)

import oddsmith


def separating_columns(model):
    return [c for note in model.notes if note.kind in ("separation", "prior") for c in note.columns]


@pytest.mark.parametrize("seed", range(150))
def test_the_verdict_agrees_with_a_linear_program(seed):
    random = np.random.default_rng(seed)
    rows, classes = random.integers(15, 70), random.choice([2, 2, 3])
    numbers = random.normal(size=(rows, random.integers(1, 4))).round(random.choice([0, 1, 6]))
    strength = random.choice([1, 3, 8])
    labels = draw_labels(
        random, numbers @ random.normal(0, strength, (numbers.shape[1], classes - 1))
    )
    labels[:classes] = range(classes) if len(set(labels)) < classes else labels[:classes]
    frame = pl.DataFrame(numbers * 10.0 ** random.integers(-4, 5)).with_columns(y=labels)
    if seed % 3 == 0:
        frame = frame.with_columns(g=random.choice(["a", "b", "c"], rows))
    model = oddsmith.fit(frame, "y", intercept=seed % 5 > 0)
    separated = is_separated(dense_design(frame, model.terms), labels)
    assert model.method == ("firth" if separated else "ml")
    if not separated:
        assert_same_fit(model, plain_fit_of(model, frame), 1e-5)


@pytest.mark.parametrize("rows", [200, 60_000])
def test_two_columns_that_separate_only_together_are_named(rows):
    frame = customers(rows).with_columns(y=pl.col("age") * 500 > pl.col("income"))
    model = oddsmith.fit(frame, "y")
    assert (model.method, separating_columns(model)) == ("firth", ["age", "income"])
    assert not notes_of(model, "leak")
    with pytest.raises(oddsmith.SeparationError, match="'age' and 'income' together"):
        oddsmith.fit(frame, "y", method="ml")


@pytest.mark.parametrize("rows", [300, 60_000])
@pytest.mark.parametrize("kind", ["number", "text", "boolean"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_column_that_decides_the_target_is_a_likely_leak(rows, kind, classes):
    y = pl.col("y")
    refund = {"number": y * 500 + pl.col("age"), "text": y.cast(pl.String), "boolean": y > 0}[kind]
    model = oddsmith.fit(customers(rows, classes=classes).with_columns(refund=refund), "y")
    assert (model.method, separating_columns(model)) == ("firth", ["refund"])
    decides = kind != "boolean" or classes == 2
    assert ("'refund' alone decides 'y'" in notes_of(model, "leak")) == decides


@pytest.mark.parametrize("rows", [400, 90_000])
@pytest.mark.parametrize("marker", ["flag", "null", "reference", "difference"])
def test_three_rows_with_one_outcome_are_found(rows, marker):
    marked = pl.int_range(pl.len()).is_in([5, 150, 333])
    changes, named = {
        "flag": ({"flag": marked.cast(pl.Int8)}, ["flag"]),
        "null": ({"age": pl.when(~marked).then("age")}, ["age"]),
        "reference": ({"plan": pl.when(marked).then(pl.lit("a")).otherwise("plan")}, ["plan"]),
        "difference": ({"later": pl.col("age") + marked}, ["age", "later"]),
    }[marker]
    frame = customers(rows).with_columns(y=pl.col("y") | marked.cast(pl.Int64), **changes)
    model = oddsmith.fit(frame, "y", reference={"plan": frame["plan"].min()})
    assert (model.method, separating_columns(model)) == ("firth", named)


@pytest.mark.parametrize("rows", [300, 60_000])
@pytest.mark.parametrize("distance", [50, 1e4, 1e7, 1e10, 1e13])
def test_a_far_out_row_is_not_separation(rows, distance):
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, 2))
    labels = draw_labels(random, 2 * x[:, 0] - x[:, 1])
    rest = oddsmith.fit(x[1:], labels[1:])
    x[0, 0], labels[0] = distance, 1
    model = oddsmith.fit(x, labels)
    assert (model.method, model.notes) == ("ml", ())
    assert_same_fit(model, rest, 1e-4)


def test_one_overlapping_pair_is_enough_for_a_maximum():
    x = np.linspace(-1, 1, 2000)
    labels = 1 * (x > 0)
    labels[[999, 1000]] = 1, 0
    frame = pl.DataFrame({"x": x, "y": labels})
    model = oddsmith.fit(frame, "y", method="ml")
    assert_same_fit(model, plain_fit_of(model, frame))


def shops(rows, n_shops, intercept):
    random = np.random.default_rng(0)
    shop, year = random.integers(n_shops, size=rows), random.normal(1980, 10, rows)
    labels = draw_labels(
        random, intercept + (year - 1980) / 10 + random.normal(0, 0.5, n_shops)[shop]
    )
    year[random.random(rows) < 0.2] = np.nan
    frame = pl.DataFrame(
        {"year": year, "shop": [f"s{i:03}" for i in shop], "y": labels * (shop > 0)}
    )
    return frame.fill_nan(None)


def test_many_states_take_the_weak_prior_as_the_design_states_it():
    frame = shops(2000, 150, -3.0)
    model = oddsmith.fit(frame, "y")
    assert model.method == "penalized"
    assert "'shop'" in notes_of(model, "prior")
    year = pl.col("year")
    design = frame.select(
        ((year - year.mean()) / year.std(ddof=0)).fill_null(0), gap=year.is_null()
    ).hstack(frame["shop"].to_dummies())
    peer = LogisticRegression(alpha=1, solver="newton-cholesky", tol=1e-12).fit(
        design.to_numpy(), frame["y"]
    )
    expected = peer.predict_proba(design.to_numpy())
    np.testing.assert_allclose(model.predict_proba(frame), expected, atol=1e-8)
    raw = expit(dense_design(frame, model.terms) @ model.coefficients[0])
    np.testing.assert_allclose(raw, expected[:, 1], atol=1e-8)
    assert expected[:, 1].sum() == pytest.approx(frame["y"].sum())
    assert model.table().select("z", "p").null_count().row(0) == (152, 152)


@pytest.mark.parametrize(
    ("rows", "n_shops", "method"), [(300, 11, "firth"), (300, 12, "penalized"), (3000, 30, "firth")]
)
def test_the_line_between_firth_and_the_prior(rows, n_shops, method):
    assert oddsmith.fit(shops(rows, n_shops, 0.0), "y").method == method


def test_the_prior_treats_classes_and_states_alike():
    frame = shops(600, 60, -1.0).with_columns(y=pl.col("y") * (1 + pl.int_range(pl.len()) % 2))
    model = oddsmith.fit(frame, "y")
    other = oddsmith.fit(frame, "y", reference={"shop": "s017"}, reference_class=2)
    assert model.method == "penalized"
    np.testing.assert_allclose(other.predict_proba(frame), model.predict_proba(frame), atol=1e-9)


@pytest.mark.parametrize(("rows", "columns", "repeats"), [(30, 30, 1), (25, 400, 1), (20, 40, 3)])
def test_more_terms_than_rows(rows, columns, repeats):
    x = np.random.default_rng(0).normal(size=(rows, columns)).repeat(repeats, axis=0)
    labels = (np.arange(rows) % 2).repeat(repeats)
    model = oddsmith.fit(x, labels)
    assert (model.method, model.n_coefficients) == ("penalized", columns + 1)
    with pytest.raises(oddsmith.SeparationError, match="more than the rows can identify"):
        oddsmith.fit(x, labels, method="ml")


def test_a_likelihood_that_is_flat_to_within_rounding_is_called_that():
    frame = customers(400).select("age", "y", g=pl.lit("a"))
    frame = frame.with_columns(y=draw_labels(np.random.default_rng(0), (frame["age"] - 45) / 6))
    extra = pl.DataFrame({"age": [-900.0, 45, 50], "y": [0, 1, 1], "g": "c"})
    model = oddsmith.fit(pl.concat([frame, extra]), "y")
    assert model.method == "firth"
    assert "'g', to within rounding" in notes_of(model, "separation")


def test_naming_the_cause_when_a_column_has_no_term_of_its_own():
    a, b = np.random.default_rng(0).normal(size=(2, 60))
    columns = {"a": a, "b": 2 * a, "c": b, "y": a * b > 0}
    model = oddsmith.fit(columns, "y", interactions=[("b", "c")], intercept=False)
    assert separating_columns(model) == ["b", "c"]
