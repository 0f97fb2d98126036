"""Cards against the textbook scaling, hand arithmetic, and adding up their own tables."""

import datetime as dt
import math
import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import customers, orders, with_lists

import oddsmith
from oddsmith import Counts, DataError, Discrete, Nested, OddsmithWarning, Penalty, scorecard
from oddsmith.explanation.points import prediction_calculator

FRAME = customers(1500, nulls=True)
STATES = FRAME.with_columns(age=(pl.col("age") // 20).clip(1, 2).cast(int).cast(str) + "x").drop(
    "income"
)
#: The odds of a default are 1 to 50, and twice that for a tenant, and four times for the young.
LOANS = {
    "home": ["owner", "tenant", "owner", "tenant"],
    "age": ["old", "old", "young", "young"],
    "defaults": [10, 20, 40, 80],
    "loans": [510, 520, 540, 580],
}


def loans():
    return oddsmith.fit(LOANS, Counts("defaults", trials="loans"))


def by_hand(card, frame):
    """The scores, from the card's table alone."""
    (_, _, base, _), *lines = card.table().rows()
    points = {(name, state): own for name, state, own, _ in lines}
    origins = {name: origin for name, _, _, origin in lines if origin is not None}

    def points_of(name, value):
        if name in origins and isinstance(value, dt.date):
            return points[name, "(per day)"] * ((value - dt.date(1970, 1, 1)).days - origins[name])
        if name in origins and value is not None:
            return points[name, "(per unit)"] * (value - origins[name])
        return points.get((name, value or "(missing)"), points.get((name, "(unlisted)"), 0))

    return [
        base + sum(points_of(*cell) for cell in row.items()) for row in frame.drop("y").to_dicts()
    ]


def test_each_doubling_of_the_odds_is_worth_the_same_points():
    scores = scorecard(loans()).score(LOANS)["score"]
    np.testing.assert_allclose(scores, [600, 580, 560, 540], atol=1e-4)
    turned = scorecard(loans(), good=1, base_score=0, base_odds=1 / 50, pdo=10)
    np.testing.assert_allclose(turned.score(LOANS)["score"], [0, 10, 20, 30], atol=1e-4)
    assert (turned.good, scorecard(loans(), bad=0).good) == (1, 1)


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"penalty": Penalty(0.03, 1)}])
def test_scores_follow_the_formula_and_the_table(options):
    days = np.random.default_rng(0).integers(18_000, 19_000, FRAME.height)
    frame = FRAME.with_columns(joined=pl.Series(days).cast(pl.Date))
    model = oddsmith.fit(frame, "y", **options)
    card, (good, bad) = (
        scorecard(model, base_score=700, base_odds=30, pdo=25),
        model.predict_proba(frame).T,
    )
    factor = 25 / math.log(2)
    expected = 700 - factor * math.log(30) + factor * np.log(good / bad)
    np.testing.assert_allclose(card.score(frame)["score"], expected, rtol=1e-12)
    np.testing.assert_allclose(by_hand(card, frame), expected, rtol=1e-12)


def test_references_make_no_difference():
    other = oddsmith.fit(FRAME, "y", reference={"plan": "pro"}, reference_class=1)
    expected = scorecard(oddsmith.fit(FRAME, "y")).table()
    assert_frame_equal(scorecard(other, bad=1).table(), expected, abs_tol=1e-4)


def test_whole_points_stay_within_the_stated_error():
    model = oddsmith.fit(STATES, "y")
    card = scorecard(model, whole_points=True)
    scores = card.score(STATES, keep="plan")
    assert scores.schema == {"plan": pl.String, "score": pl.Int64}
    assert scores["score"].to_list() == by_hand(card, STATES)
    worst = (scores["score"] - scorecard(model).score(STATES)["score"]).abs().max()
    stated = float(re.search(r"by at most (\S+) points", str(card))[1])
    assert 0 < worst <= stated <= 4 * 0.5


def test_two_of_many_classes():
    frame = customers(1500, classes=3)
    model = oddsmith.fit(frame, "y")
    chances = model.predict_proba(frame)
    scores = scorecard(model, good=2, bad=1).score(frame)["score"]
    np.testing.assert_allclose(scores, 600 + 20 * np.log2(chances[:, 2] / chances[:, 1] / 50))
    with pytest.raises(DataError, match="name `good` and `bad`"):
        scorecard(model, good=2)
    with pytest.raises(DataError, match="`positive`, or --good"):
        prediction_calculator(model)


def test_a_mining_model_with_a_nested_table():
    frame = with_lists(*orders(1500)).drop("order")
    mining = oddsmith.mine(frame, predict=["y", "region"])
    card, (good, bad) = scorecard(mining, column="y"), mining["y"].predict_proba(frame).T
    np.testing.assert_allclose(card.score(frame)["score"], 600 + 20 * np.log2(good / bad / 50))
    held = pl.col("items").list.contains
    keys = {f"items(p{k})": pl.when(held(f"p{k}")).then(pl.lit("existing")) for k in range(8)}
    flat = frame.select("y", "region", **keys)
    for own in (card, prediction_calculator(mining, column="y")):
        np.testing.assert_allclose(by_hand(own, flat), own.score(frame)["score"])


def test_the_calculator_shares_out_a_thousand_points():
    card = prediction_calculator(loans())
    listed = card.table().filter(pl.col("state") != "(unlisted)")
    assert listed.select("state", "points").rows() == [
        *(("owner", 0), ("tenant", 333), ("old", 0), ("young", 667))
    ]
    assert card.score(LOANS)["score"].to_list() == [0, 333, 667, 1000]
    assert prediction_calculator(loans(), positive=0).score(LOANS)["score"][0] == 1000


@pytest.mark.parametrize("make", [scorecard, prediction_calculator])
def test_values_without_a_line(make):
    card = make(oddsmith.fit(STATES, "y", columns={"region": Discrete(2)}))
    new = STATES.with_columns(pl.col("plan").replace("pro", "gold"))
    with pytest.warns(OddsmithWarning, match="gold"):
        np.testing.assert_allclose(card.score(new)["score"], by_hand(card, new))


def test_the_lines_of_buckets_leave_no_gap():
    """Training has nothing below 1, or from 4 to 9."""
    frame = FRAME.select("y", size=pl.when(pl.col("age") > 40).then(30).otherwise(2))
    spec = oddsmith.Discretized(cuts=[1, 4, 6, 9])
    card = scorecard(oddsmith.fit(frame, "y", columns={"size": spec}))
    points = dict(card.table().select("state", "points").rows()[1:])
    assert list(points) == ["< 6", ">= 6"]
    expected = [card.base + points[state] for state in ("< 6", "< 6", ">= 6", ">= 6")]
    np.testing.assert_allclose(card.score({"size": [0, 5, 6, 30]})["score"], expected)
    alone = oddsmith.fit(FRAME, "y", columns={"income": oddsmith.Discretized(cuts=[1e9])})
    states = scorecard(alone).table().filter(input="income")["state"]
    assert states.to_list() == ["existing", "(missing)"]


@pytest.mark.parametrize("make", [scorecard, prediction_calculator])
def test_the_cutoff_is_the_best_of_all_thresholds(make):
    frame = STATES.with_columns(w=pl.int_range(pl.len()) % 3)
    card = make(oddsmith.fit(frame, "y", weights="w"))
    best = card.cutoff(
        frame,
        true_positive_profit=5,
        true_negative_profit=1,
        false_positive_cost=7,
        false_negative_cost=2,
    )
    scores, is_good = card.score(frame)["score"].to_numpy(), (frame["y"] == card.good).to_numpy()

    def profit(threshold):
        taken, passed_over = np.where(is_good, 5, -7), np.where(is_good, -2, 1)
        return np.where(scores >= threshold, taken, passed_over) @ frame["w"].to_numpy()

    assert best.profit == profit(best.threshold) == max(map(profit, [*set(scores), math.inf]))
    assert best.share == pytest.approx(np.average(scores >= best.threshold, weights=frame["w"]))
    assert best.table()["profit"].to_list() == list(map(profit, best.table()["threshold"]))


def test_a_cutoff_by_hand():
    card = prediction_calculator(loans())
    # Each group has 500 good loans. Turning one down costs 1, and a default avoided saves 20.
    best = card.cutoff(LOANS, true_positive_profit=20, false_positive_cost=1)
    assert (best.threshold, best.profit, best.cost) == (500, 20 * 120 - 1000, 1000)
    assert "taking no case" in str(card.cutoff(LOANS, false_positive_cost=1))
    with pytest.raises(DataError, match="at least one of"):
        card.cutoff(LOANS)
    with pytest.raises(DataError, match="`false_negative_cost` is a finite number"):
        card.cutoff(LOANS, false_negative_cost=-1)


def test_a_card_prints_its_sense_and_escapes_names():
    card = scorecard(oddsmith.fit(FRAME.rename({"age": "<b>"}), "y"))
    assert "favour '0' (good) over '1' (bad)" in str(card)
    assert f"<b>, per unit above {FRAME['age'].mean():.8g}" in str(card)
    assert "<b>" not in card._repr_html_()


def test_what_cannot_be_on_a_card_is_named():
    model, (cases, lines) = oddsmith.fit(FRAME, "y"), orders()
    valued = {"order": "key", "items": Nested(lines, key="item", values=["qty"])}
    for message, make in {
        "interaction 'age:plan'": lambda: scorecard(
            oddsmith.fit(FRAME, "y", interactions=[("age", "plan")])
        ),
        "offset 'age'": lambda: scorecard(
            oddsmith.fit(FRAME.with_columns(pl.col("age") / 99), "y", offset="age")
        ),
        "value columns of 'items'": lambda: scorecard(oddsmith.fit(cases, "y", columns=valued)),
        "'age' is continuous": lambda: scorecard(oddsmith.mine(FRAME, "age")),
        "'age' and 'income' as continuous": lambda: prediction_calculator(model),
        "No input": lambda: prediction_calculator(oddsmith.fit(STATES, "y", penalty=Penalty(9, 1))),
        "`pdo` is a finite number above 0": lambda: scorecard(model, pdo=0),
        "`base_score` and of": lambda: scorecard(model, base_score=-1e19, whole_points=True),
        "`pdo` is at most": lambda: scorecard(model, pdo=1e308, whole_points=True),
        "both '1'": lambda: scorecard(model, good=1, bad=1),
        "not a str": lambda: scorecard("model.json"),
    }.items():
        with pytest.raises(DataError, match=message):
            make()


@pytest.mark.parametrize(
    ("rare", "common", "good"),
    [
        ("Charged Off", "Fully Paid", "Fully Paid"),
        ("late", "fine", "fine"),
        ("Good", "Bad", "Good"),
    ],
)
@pytest.mark.parametrize("reference", [0, 1])
def test_the_order_of_two_words_does_not_say_which_is_bad(rare, common, good, reference):
    frame = FRAME.with_columns(y=pl.Series([rare, common, common] * 500))
    model = oddsmith.fit(frame, "y", reference_class=[rare, common][reference])
    with pytest.warns(OddsmithWarning, match="is taken for bad.*set `bad` or `good`"):
        card = scorecard(model)
    assert (card.good, "Assumed" in str(card)) == (good, True)
    assert "Assumed" not in str(scorecard(model, bad=good))
