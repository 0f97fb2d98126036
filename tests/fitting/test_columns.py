"""What `fit` decides about each column, and what it refuses."""

import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import assert_same_fit, customers, dense_design, notes_of, plain_fit_of

import oddsmith
from oddsmith import Continuous, Counts, DataError, Discrete, LimitError

ROW = pl.int_range(pl.len())
BASE = customers()
BASE_MODEL = oddsmith.fit(BASE, "y")


def cycled(*values):
    return pl.Series([values[i % len(values)] for i in range(BASE.height)])


def fit_with(*, options=None, **columns):
    return oddsmith.fit(BASE.with_columns(**columns), "y", **options or {})


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("version", pl.lit(0.1), "constant"),
        ("rounded", cycled(0.1 + 0.2, 0.3), "constant"),
        ("country", pl.lit("Chile"), "constant"),
        ("blank", pl.lit(None), "empty"),
        ("blank", pl.lit(float("nan")), "empty"),
        ("blank", cycled("", " "), "empty"),
        ("email", pl.format("u{}@example.org", ROW), "identifier"),
        ("ticket", pl.format("T{}", ROW % 320), "identifier"),
        ("cabin", pl.when(ROW < 40).then(pl.format("C{}", ROW)), "identifier"),
        *[
            (name, ROW * 7 + 1000, "identifier")
            for name in (
                "id",
                "ID",
                "row_id",
                "PassengerId",
                "CustomerKey",
                "customerid",
                "",
                "Unnamed: 0",
            )
        ],
        ("user id", ROW.cast(pl.Float64), "identifier"),
        ("total", pl.col("age") * 3 - pl.col("income") + 5, "aliased"),
        ("tier", pl.col("plan").replace_strict({"basic": 1, "plus": 2, "pro": 4}), "aliased"),
        ("coast", pl.col("region").is_in(["east", "west"]), "aliased"),
    ],
)
def test_a_column_with_nothing_to_add_is_left_out_and_named(name, values, kind):
    model = fit_with(**{name: values})
    assert model.terms == BASE_MODEL.terms
    assert_same_fit(model, BASE_MODEL)
    assert [(note.kind, note.columns[0]) for note in model.notes] == [(kind, name)]
    np.testing.assert_allclose(model.predict_proba(BASE), BASE_MODEL.predict_proba(BASE))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("amount_paid", ROW * 7),
        ("lipid", ROW),
        ("timestamp", ROW * 3600 + 1_700_000_000),
        ("year", ROW % 30 + 1990),
        ("seen", pl.datetime(2024, 1, 1) + pl.duration(seconds=ROW)),
    ],
)
def test_distinct_numbers_that_measure_something_stay(name, values):
    assert fit_with(**{name: values}).terms[-1] == name


@pytest.mark.parametrize("name", ["StoreKey", "zip", "postal_code"])
def test_repeating_keys_stay_with_a_note(name):
    model = fit_with(**{name: ROW % 17})
    assert model.terms[-1] == name
    assert name in notes_of(model, "code")


@pytest.mark.parametrize("options", [{"inputs": ["id"]}, {"columns": {"id": "continuous"}}])
def test_naming_an_identifier_keeps_it(options):
    assert "id" in fit_with(id=ROW, options=options).terms


def test_identifiers_are_found_in_large_and_weighted_tables():
    frame = customers(150_000).with_columns(
        id=ROW, name=pl.format("n{}", ROW % 90_000), w=1 + ROW % 9
    )
    assert oddsmith.fit(frame, "y").notes[0].columns == ("id", "name")
    assert "name" not in oddsmith.fit(frame.head(900), "y", weights="w").encoding.by_name


@pytest.mark.parametrize("rows", [600, 100_000])
def test_an_alias_is_named_with_its_causes(rows):
    frame = customers(rows).with_columns(total=pl.col("age") + pl.col("income"))
    (note,) = oddsmith.fit(frame, "y").notes
    assert note.columns == ("total", "age", "income")


def test_a_column_that_differs_in_a_few_rows_of_many_is_not_an_alias():
    frame = customers(100_000).with_columns(later=pl.col("age") + (ROW % 9000 == 1))
    model = oddsmith.fit(frame, "y")
    assert "later" in model.terms
    assert_same_fit(model, plain_fit_of(model, frame), 1e-4)


def test_columns_that_are_null_together_share_one_indicator():
    frame = BASE.with_columns(pl.when(ROW % 5 > 0).then(pl.col("age", "income")))
    model = oddsmith.fit(frame, "y")
    assert "age=(missing)" in model.terms
    assert "income=(missing)" not in model.terms
    expected = plain_fit_of(model, frame)
    assert_same_fit(model, expected)
    np.testing.assert_allclose(model.hessian, expected.hessian, rtol=1e-6, atol=1e-6)
    # A null income alone is new, and takes the mean rather than zero.
    row = frame.drop_nulls().head(1)
    filled = row.with_columns(income=frame["income"].mean())
    np.testing.assert_allclose(
        model.predict_proba(row.with_columns(income=None)), model.predict_proba(filled)
    )


def test_an_empty_cell_of_an_interaction_is_left_out():
    frame = BASE.filter((pl.col("plan") != "pro") | (pl.col("region") != "west"))
    model = oddsmith.fit(frame, "y", interactions=[("plan", "region")])
    assert "plan=pro:region=west" in notes_of(model, "aliased")
    assert_same_fit(model, plain_fit_of(model, frame))


def test_rows_without_a_target_or_a_weight_are_as_if_deleted():
    odd = pl.DataFrame(
        {
            "age": [np.inf, None, 1e99],
            "plan": ["new", None, "PRO"],
            "y": [None, 7, 1],
            "w": [-1, 0, 0],
        }
    )
    frame = pl.concat([odd, BASE.with_columns(w=1)], how="diagonal_relaxed").select(
        *BASE.columns, "w"
    )
    model = oddsmith.fit(frame, "y", weights="w")
    assert (model.terms, model.classes, model.n_rows) == (BASE_MODEL.terms, (0, 1), 600)
    assert_same_fit(model, BASE_MODEL, 1e-10)
    assert "1 row with no value for 'y'. Left out 2 rows with a weight of zero" in notes_of(model)


@pytest.mark.parametrize(
    ("values", "spec", "states"),
    [
        (("Paris", "paris ", "Paris", " PARIS", "Lyon"), Discrete(), ("Lyon", "Paris")),
        (("AA", "Aa", "AAA", "Aaa", " AA"), Discrete(), ("AA", "AAA", "Aa", "Aaa")),
        (("Yes", "yes", "Yes", "NO", "no", "no", "no"), Discrete(), ("no", "Yes")),
        (("Émile", "émile", "other"), Discrete(), ("other", "Émile", "émile")),
        (("Paris", "paris", "Paris "), Discrete(exact=True), ("Paris", "Paris ", "paris")),
        (("a", "b", "b", "c", "c", "c", "d"), Discrete(states=2), ("b", "c", None)),
        (("a", "b", "c"), Discrete(states=["C", "a", "z"]), ("a", "c", None)),
        (("AA", "Aa", "B"), Discrete(states=["AA", "B"]), ("AA", "B", None)),
        (("yes", "no", "y", "1"), Discrete(states=["yes", "no"]), ("no", "yes", None)),
        ((10.0, 9.0, None), Discrete(), (9, 10, None)),
        ((1.5, None, 7.0), Continuous(existence_only=True), ("existing", None)),
        (("NA", "None", "null", ""), Discrete(), ("NA", "None", "null", None)),
    ],
)
def test_states(values, spec, states):
    frame = BASE.with_columns(c=cycled(*values))
    model = oddsmith.fit(frame, "y", columns={"c": spec})
    assert model.encoding.by_name["c"].states == states
    assert model.n_coefficients == BASE_MODEL.n_coefficients + len(states) - 1
    observed = model.predict_proba(frame)[np.arange(600), frame["y"]]
    assert np.log(observed).sum() == pytest.approx(model.log_likelihood)


def test_a_rare_first_state_gives_way_to_the_commonest():
    model = fit_with(plan=pl.when(ROW < 5).then(pl.lit("abacus")).otherwise("plan"))
    commonest = BASE[5:]["plan"].mode()[0]
    assert "plan=abacus" in model.terms
    assert f"plan={commonest}" not in model.terms
    assert commonest in notes_of(model, "reference")


def test_dates_count_days():
    days = fit_with(day=ROW % 90 + 19_000)
    for dtype in (pl.Date, pl.Datetime("ns", "Asia/Tokyo")):
        assert_same_fit(fit_with(day=(ROW % 90 + 19_000).cast(pl.Date).cast(dtype)), days)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (("stay", "leave", "Stay ", "stay"), ("leave", "stay")),
        ((True, False, None), (False, True)),
        ((10, 9, -1), (-1, 9, 10)),
        ((1.0, 0.0, float("nan")), (0.0, 1.0)),
        ((dt.date(2024, 1, 2), dt.date(2024, 1, 1)), ("2024-01-01", "2024-01-02")),
        (tuple(range(26)), tuple(range(26))),
    ],
)
def test_classes_are_sorted_in_their_own_type(labels, classes):
    model = fit_with(y=cycled(*labels))
    assert model.classes == classes
    assert type(model.classes[0]) is type(classes[0])
    assert set(model.predict(BASE).tolist()) <= set(classes)


def test_a_target_taken_from_the_frame_is_not_also_an_input():
    assert oddsmith.fit(BASE, BASE["y"]).terms == BASE_MODEL.terms


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"age": pl.when(ROW == 8).then(-np.inf).otherwise("age")}, {}, "'age' has -inf in row 9"),
        ({"age": pl.col("age") * 1e200}, {}, "'age' has .* in row 1.*change the units"),
        ({"w": 1 - 2 * (ROW == 2)}, {"weights": "w"}, "'w' .* -1 in row 3"),
        ({"w": pl.when(ROW != 4).then(1)}, {"weights": "w"}, "a null in row 5"),
        ({"w": pl.lit(0)}, {"weights": "w"}, "no row to use"),
        ({"o": pl.lit(np.inf)}, {"offset": "o"}, "'o' .* inf in row 1"),
        ({}, {"weights": [1, 2]}, "each of the 600 rows; got 2 values"),
        ({"y": pl.lit("yes")}, {}, "'y' has only one class, 'yes'"),
        ({"y": pl.lit(None)}, {}, "no row to use"),
        ({"y": pl.col("income")}, {}, "'y' .* looks like a measurement"),
        ({"y": pl.col("age").round().cast(pl.Int64)}, {}, "looks like a measurement"),
        ({"y": pl.format("n{}", ROW)}, {}, "measurement or an identifier"),
        ({"k": pl.lit(1)}, {"inputs": ["k"]}, "no input column.*constant: 'k'"),
        ({}, {"inputs": []}, "no input column"),
        ({}, {"inputs": ["aeg", "agee"]}, "no column 'aeg'"),
        ({}, {"inputs": ["incom"]}, "Did you mean 'income'"),
        ({}, {"inputs": ["age", "y"]}, "both the target and an input"),
        ({}, {"columns": {"age": "number"}}, "'age' cannot be set to 'number'"),
        ({}, {"columns": {"plan": "continuous"}}, "'plan' has .* in row 1, where a number"),
        ({"n": cycled(1, None)}, {"columns": {"n": Continuous(not_null=True)}}, "'n' is declared"),
        ({"l": cycled([1.5], [2.5])}, {}, "'l' holds vectors"),
        ({"l": cycled([1, 2], [2, 3]).cast(pl.Array(int, 2))}, {}, "'l' holds vectors"),
        ({"l": cycled({"a": 1}, {"a": 2})}, {}, "'l' has the type Struct"),
        ({}, {"reference": {"plan": "gold"}}, "'gold' cannot be the reference of 'plan'"),
        ({}, {"reference": {"age": 3}}, "'age', which is not a discrete input"),
        ({}, {"reference_class": 5}, "'5' cannot be the reference of 'y'"),
        ({}, {"interactions": [("age", "age")]}, "cannot interact with itself"),
        ({}, {"interactions": ("age", "plan")}, "a pair of names"),
        ({}, {"inputs": ["age"], "interactions": [("age", "plan")]}, "'plan', which must"),
        ({}, {"method": "newton"}, "'auto', 'ml' or 'firth'"),
        ({}, {"penalty": 0.1}, "takes a Penalty"),
    ],
)
def test_refusals(columns, options, message):
    with pytest.raises(DataError, match=message):
        fit_with(options=options, **columns)


@pytest.mark.parametrize(
    ("dead", "message"),
    [([1, 9], "Row 2 has 9 in 'dead' but only 5"), ([-1, 1], "-1 in row 1"), ([0, 0], "class '1'")],
)
def test_impossible_counts(dead, message):
    with pytest.raises(DataError, match=message):
        oddsmith.fit({"dose": [1, 2], "dead": dead, "n": [5, 5]}, Counts("dead", trials="n"))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (
            {"shop": pl.format("s{}", ROW % 12_000)},
            {},
            r"limit is 10,000.*'shop' \(11,999\).*states=",
        ),
        ({"shop": pl.format("s{}", ROW % 25_000)}, {}, "'shop' has about 2[45],... states"),
        (
            {"a": pl.format("s{}", ROW % 500), "b": pl.format("s{}", ROW % 499)},
            {"interactions": [("a", "b")]},
            "'a:b'",
        ),
        (
            {f"b{i}": ROW % (i + 2) == 0 for i in range(70)},
            {"interactions": [(f"b{i}", f"b{j}") for i in range(70) for j in range(i)]},
            "reference states counted",
        ),
        ({"y": ROW % 1001}, {}, "limited to 1,000 classes"),
        ({"y": pl.format("c{}", ROW % 900), "k": pl.format("s{}", ROW % 7)}, {}, "900 classes"),
    ],
)
def test_limits_are_refused_before_anything_large_is_allocated(columns, options, message):
    frame = customers(60_000).with_columns(**columns)
    tracemalloc.start()
    with pytest.raises(LimitError, match=message):
        oddsmith.fit(frame, "y", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize("rows", [600, 60_000])
@pytest.mark.parametrize("kind", ["timestamps", "sentinel", "powers"])
def test_numbers_that_only_nearly_repeat_others_stay(kind, rows):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, rows))
    if kind == "timestamps":
        a, b = random.integers(1.6e9, 1.7e9, rows), (100 + 20 * b).round()
        given, clear = {"a": a, "b": a + b}, {"a": a - 1.6e9, "b": b}
    elif kind == "sentinel":
        a[: rows // 20] = b[: rows // 20] = 9_999_999
        given, clear = {"a": a, "b": b}, {"a": a, "b": b - a}
    else:
        year = random.integers(2000, 2021, rows)
        given = {"a": year, "square": year**2, "b": year**3}
        clear = {"a": year - 2010, "square": (year - 2010) ** 2, "b": (year - 2010) ** 3}
    signal = (clear["b"] - clear["b"].mean()) / clear["b"].std()
    y = {"y": 1 * (random.logistic(size=rows) < signal)}
    model = oddsmith.fit(given | {"again": 2 * given["b"]} | y, "y")
    expected = plain_fit_of(model, pl.DataFrame(clear | y))
    assert model.terms == ("(Intercept)", *given)
    assert model.log_likelihood == pytest.approx(expected.log_likelihood)
    assert model.coefficients[0, -1] == pytest.approx(expected.coefficients[0, -1], rel=1e-5)
    assert model.standard_errors[0, -1] == pytest.approx(expected.standard_errors[0, -1], rel=1e-4)
    np.testing.assert_allclose(model.predict_proba(given), expected.probabilities, atol=1e-6)
    design, p = dense_design(pl.DataFrame(given), model.terms), expected.probabilities
    np.testing.assert_allclose(model.hessian, -design.T * p.prod(axis=1) @ design, rtol=1e-4)


@pytest.mark.parametrize("zeros", [0, 0.7])
def test_a_total_in_single_precision_is_still_an_alias(zeros):
    filled = pl.Series(np.random.default_rng(0).random(600) >= zeros)
    frame = BASE.with_columns((pl.col("age", "income") * filled).cast(pl.Float32))
    model = oddsmith.fit(frame.with_columns(total=pl.col("age") + pl.col("income")), "y")
    assert model.terms == BASE_MODEL.terms


def test_unused_categories_do_not_count_toward_a_limit():
    frame = customers(60_000)
    unused = [f"u{i}" for i in range(25_000)]
    padded = frame.to_pandas().astype({"y": str})
    for name in ("plan", "y"):
        padded[name] = pd.Categorical(padded[name], [*unused, *padded[name].unique()])
    assert_same_fit(oddsmith.fit(padded, "y"), oddsmith.fit(frame, "y"))


@pytest.mark.parametrize("wild", [1e5, 1e12])
def test_a_wild_value_does_not_make_the_fill_depend_on_the_order_of_the_rows(wild):
    frame = customers(2000, nulls=True).with_columns(pl.col("income") / 1e4)
    frame[7, "income"] = wild
    orders = [frame.sample(fraction=1, shuffle=True, seed=seed) for seed in range(3)]
    models = [oddsmith.fit(rows, "y", penalty=oddsmith.Penalty(0.1)) for rows in orders]
    for model in models[1:]:
        assert_same_fit(model, models[0])


def test_a_constant_is_recorded_with_its_value():
    model = fit_with(site=pl.lit("Leeds"), month=pl.lit(7), blank=None)
    assert model.encoding.description.constants == {"site": "Leeds", "month": 7, "blank": None}


def test_a_name_that_polars_would_take_for_a_pattern():
    frame = BASE.rename({"plan": "^p.*$"})
    assert_same_fit(oddsmith.fit(frame, "y"), BASE_MODEL)
