"""Predictions, histograms, recommendations and discrimination; saving and loading."""

import datetime as dt
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from rebuild import rebuilt
from scipy.stats import norm
from support import customers, notes_of, orders, with_lists

import oddsmith
from oddsmith import Cases, DataError, Discrete, Discretized, Nested, OddsmithWarning, Parameters

ROW = pl.int_range(pl.len())
FRAME = customers(1000, classes=3, nulls=True)
MINING = oddsmith.mine(FRAME, "y")
CASES, LINES = orders(1500)
BASKETS = with_lists(CASES, LINES)
STORED = Path(__file__).parents[1] / "model" / "stored"


def baskets(**parameters):
    columns = {"items": Nested(LINES, key="item", on="order"), "y": "ignore"}
    return oddsmith.mine(CASES, "items", columns=columns, parameters=parameters)


def test_predict_gives_the_likeliest_state_and_its_plain_probability():
    chances, predictions = MINING["y"].predict_proba(FRAME), MINING.predict(FRAME, keep="age")
    assert predictions.columns == ["age", "y", "y_probability"]
    assert predictions["y"].to_list() == chances.argmax(axis=1).tolist()
    np.testing.assert_allclose(predictions["y_probability"], chances.max(axis=1))
    assert MINING.predict(FRAME.clear()).schema == predictions.drop("age").schema


def test_a_histogram_is_smoothed_and_ends_in_missing():
    histogram, chances = MINING.histogram(FRAME[3:5], "y"), MINING["y"].predict_proba(FRAME[4])[0]
    assert histogram["row"].to_list() == [0] * 4 + [1] * 4
    own, order = histogram[4:], np.argsort(-chances)
    assert own["value"].to_list() == [*order, None]
    expected = (700 * np.append(chances[order], 0) + 1) / 704
    shares = np.append(np.bincount(FRAME["y"])[order] / 1000, 0)
    np.testing.assert_allclose(own["probability"], expected)
    np.testing.assert_allclose(own["support"], 700 * expected)
    np.testing.assert_allclose(own["adjusted_probability"], expected * (1 - shares) ** (17 / 3))
    assert MINING.histogram(FRAME[4], "y", top=1)["value"].to_list() == [order[0], None]


def test_not_null_turns_the_smoothing_off():
    mining = oddsmith.mine(FRAME, "y", columns={"y": Discrete(not_null=True)})
    expected = sorted(mining["y"].predict_proba(FRAME[0])[0], reverse=True)
    np.testing.assert_allclose(mining.histogram(FRAME[0], "y")["probability"], [*expected, 0])


def test_null_targets_are_a_class_that_is_never_predicted():
    frame = FRAME.with_columns(y=pl.when(pl.col("age") < 50).then("y"))
    mining = oddsmith.mine(frame, "y")
    assert mining["y"].classes == (0, 1, 2, None)
    assert not mining.predict(frame)["y"].has_nulls()
    histogram = mining.histogram(frame.sort("age")[-1], "y")
    assert histogram["probability"][-1] > 0.9
    assert histogram["probability"].sum() == pytest.approx(1)
    assert "'y'" in notes_of(mining, "target")
    assert "'(missing)' against '0'" in str(mining["y"])


def test_a_continuous_target_is_least_squares_on_the_cases_that_have_it():
    frame = customers(500, nulls=True).select("age", "income", "plan")
    mining = oddsmith.mine(frame, "income", parameters=Parameters(0))
    design = np.column_stack([frame["age"], frame["plan"].to_dummies()])
    filled, income = frame["income"].is_not_null().to_numpy(), frame["income"].drop_nulls()
    expected = design @ np.linalg.lstsq(design[filled], income)[0]
    np.testing.assert_allclose(mining.predict(frame)["income"], expected, rtol=1e-5)
    value, missing = mining.histogram(frame[0], "income").to_dicts()
    assert value["stdev"] ** 2 == pytest.approx((income - expected[filled]).var(0), rel=1e-6)
    assert missing["probability"] == pytest.approx((np.sum(~filled) + 1) / 502)
    with pytest.raises(DataError, match="'income' is continuous"):
        mining["income"]


def test_targets_come_back_in_their_own_types():
    day = pl.lit(dt.date(2024, 1, 1)) + pl.duration(days=pl.col("age").cast(int))
    frame = FRAME.select(
        "age", flag=pl.col("y") > 0, half=pl.col("y") * 1.0, day=day, week=day, word="plan"
    )
    columns = {"week": Discretized(cuts=["2024-02-01"]), "word": Discretized(buckets=2)}
    mining = oddsmith.mine(frame, predict_only=frame.columns[1:], columns=columns)
    first = mining.predict({"age": 60.5}).row(0, named=True)
    assert [type(first[name]) for name in ("flag", "half")] == [bool, float]
    assert abs(first["day"] - dt.datetime(2024, 3, 1)) < dt.timedelta(0.2)
    assert (
        first["week"].date() == dt.date(2024, 2, 1) + (frame["day"].max() - dt.date(2024, 2, 1)) / 2
    )
    assert first["word"] in ("< plus", ">= plus")


def test_an_absent_input_is_a_null_and_an_unseen_state_is_missing():
    nulls = FRAME.with_columns(region=None, age=None)
    with pytest.warns(OddsmithWarning, match="'age' in 1,000 rows"):
        expected = MINING.predict(nulls)
    with pytest.warns(OddsmithWarning, match="read as null: 'age' and 'region'"):
        assert MINING.predict(FRAME.drop("age", "region")).equals(expected)
    with pytest.warns(OddsmithWarning, match=r"read as Missing: 'region' in 1,000 rows \('moon'\)"):
        assert MINING.predict(nulls.with_columns(region=pl.lit("moon"))).equals(expected)
    with pytest.raises(DataError, match="None of the model's inputs"):
        MINING.predict({"other": [1]})


def test_a_kept_target_stands_beside_its_prediction():
    found = MINING.predict(FRAME, keep="y")
    assert (found.columns[:2], found["y_actual"].to_list()) == (
        ["y_actual", "y"],
        FRAME["y"].to_list(),
    )


def test_ways_to_give_one_case():
    assert_frame_equal(MINING.predict(FRAME.to_pandas().iloc[1]), MINING.predict(FRAME[1]))
    with pytest.warns(OddsmithWarning, match="absent"):
        assert MINING.predict({}).equals(MINING.predict({"y": 0}))
    mining = oddsmith.mine(BASKETS.select("items"), "items")
    many = mining.predict({"items": [["p0", "p3"], [], None]})
    assert many.equals(pl.concat(mining.predict({"items": own}) for own in (["p0", "p3"], [], ())))
    assert "items" in mining
    assert "region" not in mining


def test_a_key_that_a_nested_filter_removed_is_still_not_recommended():
    columns = {"items": Nested(LINES, "item", "order", filter="qty > 3"), "y": "ignore"}
    case = {"region": "east", "items": [{"item": "p0", "qty": 1}]}
    assert (
        "p0"
        not in oddsmith.mine(CASES, "items", columns=columns).recommend(case, "items", 8)["value"]
    )


def test_a_flag_is_discriminated_at_its_two_values():
    mining = oddsmith.mine(FRAME.with_columns(flag=(ROW % 3 == 0) * 1), "y")
    assert set(mining.discrimination("y", 0).filter(attribute="flag")["value"]) == {"0", "1"}
    lacking = baskets().discrimination("items(p1)", 0).row(0, named=True)
    assert (lacking["attribute"], lacking["lift_1"] < 1) == ("items(p0)", True)


def test_columns_can_be_renamed_for_scoring():
    renamed = Cases(FRAME.rename({"age": "years"}), rename={"years": "age"})
    assert MINING.predict(renamed).equals(MINING.predict(FRAME))


@pytest.mark.parametrize(
    "limits", [{}, {"maximum_output_attributes": 3, "maximum_input_attributes": 4}], ids=str
)
def test_recommendations_pass_over_what_a_case_has(limits):
    mining, frame = baskets(**limits), BASKETS[:60]
    chances = np.column_stack([mining[f"items(p{k})"].predict_proba(frame)[:, 0] for k in range(8)])
    found, best = mining.recommend(frame, "items", 3), mining.predict(frame)
    for row, held in enumerate(frame["items"].to_list()):
        ranked = [k for k in np.argsort(-chances[row]) if f"p{k}" not in (held or ())][:3]
        own = found.filter(row=row)
        assert own["value"].to_list() == [f"p{k}" for k in ranked]
        np.testing.assert_allclose(own["probability"], chances[row, ranked])
        assert best.row(row) == own.row(0)[1:]
    everything = mining.recommend(frame, "items", 99, exclusive=False)["probability"]
    np.testing.assert_allclose(everything, -np.sort(-chances).ravel())
    smoothed = (1050 * everything + 1) / 1052
    np.testing.assert_allclose(mining.histogram(frame, "items")["probability"], smoothed)


def test_a_case_with_every_key_has_nothing_to_be_recommended():
    case = {"region": "east", "items": [f"p{k}" for k in range(8)]}
    assert baskets().predict(case).row(0) == (None, None)
    assert baskets().recommend(case, "items").is_empty()


def test_a_child_table_scores_as_its_lists_do():
    mining = baskets()
    assert_frame_equal(
        mining.predict(Cases(CASES, {"items": LINES.reverse()})), mining.predict(BASKETS)
    )
    with pytest.warns(OddsmithWarning, match=r"'items'. Pass a child table with Cases"):
        empty = mining.predict(CASES[0])
    assert empty.equals(mining.predict({"region": CASES["region"][0], "items": []}))


def chances_of(mining, case):
    with pytest.warns(OddsmithWarning, match="absent"):
        histogram = mining.histogram(case, "y").drop_nulls().sort("value")
    return (histogram["probability"].to_numpy() * 704 - 1) / 700


@pytest.mark.parametrize("given", [{}, {"plan": "pro"}], ids=str)
def test_discrimination_compares_predictions_from_single_inputs(given):
    table = MINING.discrimination("y", 2, 0, given=given)
    assert set(table["attribute"]) == {"age", "income", "region", "plan"} - set(given)
    baseline, leanings = chances_of(MINING, {"y": None} | given)[[2, 0]], []
    for row in table.to_dicts():
        low, _, high = row["value"].partition(" - ")
        value = (float(low) + float(high)) / 2 if high else low
        chances = chances_of(MINING, given | {row["attribute"]: value})[[2, 0]]
        assert (row["probability_1"], row["probability_2"]) == pytest.approx(chances, rel=1e-3)
        assert (row["lift_1"], row["lift_2"]) == pytest.approx(chances / baseline, rel=1e-3)
        leanings.append(np.log(row["lift_1"] / row["lift_2"]))
    np.testing.assert_allclose(table["score"], 100 * np.abs(leanings) / abs(leanings[0]))
    assert table["favors"].to_list() == ["2" if side > 0 else "0" for side in leanings]
    assert table["score"].is_sorted(descending=True)


def test_discrimination_against_all_other_values_and_for_other_targets():
    rest = MINING.discrimination("y", "1")
    np.testing.assert_allclose(rest["probability_1"] + rest["probability_2"], 1)
    top = baskets().discrimination("items(p1)", "Existing").row(0, named=True)
    assert (top["attribute"], top["favors"]) == ("items(p0)", "existing")
    assert (
        "items(p0)"
        not in baskets().discrimination("items(p1)", True, given={"items": ["p0"]})["attribute"]
    )

    frame = FRAME.select("plan", spend=pl.col("age") + 10 * (pl.col("plan") == "pro"))
    mining = oddsmith.mine(frame, "spend")
    (pro,) = mining.discrimination("spend", 99, 0).filter(value="pro").to_dicts()
    estimate = mining.histogram({"plan": "pro"}, "spend").row(0, named=True)
    quartile = frame["spend"].mean() + 0.6745 * frame["spend"].std(0)
    assert pro["probability_1"] == pytest.approx(
        norm.sf(quartile, estimate["value"], estimate["stdev"])
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MINING["age"], "'age' is not predictable.*'y'"),
        (lambda: MINING.histogram(FRAME, "y", top=0), "`top`"),
        (lambda: MINING.recommend(FRAME, "y"), "not a nested table"),
        (lambda: MINING.histogram(FRAME.with_columns(row=1), "y", keep="row"), "name of a result"),
        (lambda: baskets().discrimination("items(p1)", "banana"), "'banana' is not a value"),
        (lambda: MINING.discrimination("y", 7), "'7' is not a value of 'y'"),
        (lambda: MINING.discrimination("y", 1, 1), "two different values"),
        (lambda: MINING.discrimination("y", 1, given={"plam": "a"}), "Did you mean 'plan'"),
        (lambda: MINING["y"].covariance, "needs a model from `fit`"),
        (lambda: MINING.predict(Cases(FRAME, {"items": LINES})), "no nested table 'items'"),
        (lambda: baskets()["items"], r"Name one, as in 'items\(p0\)'"),
        (lambda: baskets().predict({"region": "east", "items": "p1"}), "Give each row a list"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(DataError, match=message):
        call()


def test_the_model_of_one_target_has_no_p_values_and_can_be_saved(tmp_path):
    model = MINING["y"]
    assert (
        model.table().select("standard_error", "p", "lower").null_count().row(0)
        == (model.coefficients.size,) * 3
    )
    assert "nan" not in str(model).lower().split()
    model.save(tmp_path / "y.json")
    loaded = oddsmith.load(tmp_path / "y.json")
    assert str(loaded) == str(model)
    np.testing.assert_array_equal(loaded.predict_proba(FRAME), model.predict_proba(FRAME))


def everything():
    """A model with every kind of input and target, and a table to score."""
    cases, lines = orders(200, keys=3)
    frame = with_lists(cases, lines, "qty", "size").hstack(customers(200, nulls=True)[:, :3])
    nested = Nested(key="item", values=["qty", "size"], filter="qty > 1")
    columns = {"order": "key", "items": nested, "age": Discretized("equal_areas", 3)}
    return frame, {"predict": ["items", "y"], "predict_only": ["income", "age"], "columns": columns}


def test_a_table_is_not_saved_over(tmp_path):
    (path := tmp_path / "cases.csv").write_text("a,b\n")
    with pytest.raises(oddsmith.ModelFileError, match="name for a table"):
        oddsmith.mine(customers(), "y").save(path)
    assert path.read_text() == "a,b\n"


def test_a_saved_model_gives_the_same_bits(tmp_path):
    frame, options = everything()
    mining = oddsmith.mine(frame, **options, filter="plan <> 'none'")
    mining.save(path := tmp_path / "mining.json")
    for twin in (oddsmith.load(path), pickle.loads(pickle.dumps(mining))):
        assert str(twin) == str(mining)
        assert twin.predict(frame).equals(mining.predict(frame))
        assert twin.content().equals(mining.content())
    path.write_text(path.read_text().replace('"n_fitted": 140', '"n_fitted": 141'))
    with pytest.raises(oddsmith.ModelFileError, match="edited"):
        oddsmith.load(path)
    with pytest.raises(AttributeError, match="immutable"):
        mining.network = None


def test_a_stored_mining_model_of_version_1_opens_whole():
    """The file was written by `mine` from `everything`, and gave this first row at that time."""
    frame, stored = everything()[0], oddsmith.load(STORED / "mining-version-1.json")
    assert stored.targets == ("y", "items(p0)", "items(p1)", "items(p2)", "age", "income")
    assert stored.predict(frame).row(0) == pytest.approx(
        (
            1,
            0.5286483027806863,
            "p0",
            0.6775829507241101,
            44.85117173538546,
            0.34601562657023405,
            23895.797230668843,
            0.8142857142857143,
        )
    )
    passing = frame.with_columns(pl.col("items").list.filter(pl.element().struct["qty"] > 1))
    expected = rebuilt(stored.content(), passing.to_dicts())
    np.testing.assert_allclose(stored["y"].predict_proba(frame), expected["y"])
    np.testing.assert_allclose(stored.predict(frame)["income"], expected["income"])
    assert "140 fitted, 60 held out" in str(stored)


def test_a_users_text_stays_text_in_the_summary():
    frame = FRAME.rename({"y": "<b>\x1b"})
    mining = oddsmith.mine(frame, "<b>\x1b", filter="plan <> '<i>'")
    assert "\x1b" not in str(mining)
    assert not any(tag in mining._repr_html_() for tag in ("<b>", "<i>"))
