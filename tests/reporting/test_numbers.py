"""The report's own numbers, against plain arithmetic and against scoring made-up cases."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from support import customers

import oddsmith
from oddsmith import Counts

FRAME = customers(1500, nulls=True)
MODEL = oddsmith.fit(FRAME, "y")
REPORT = oddsmith.report(MODEL, FRAME)


def by(table, key, value):
    return dict(zip(table[key], table[value], strict=True))


def logits_with(model, frame, **values):
    own = frame.with_columns(pl.lit(v, frame[name].dtype).alias(name) for name, v in values.items())
    return logit(model.predict_proba(own)[:, 1])


def test_importance_is_the_deviation_of_each_columns_part_of_the_log_odds():
    found = by(REPORT.table("importance"), "input", "deviation")
    fixed = {"age": 40.0, "income": 2e4, "plan": "pro", "region": "east"}
    for name in fixed:
        others = {other: value for other, value in fixed.items() if other != name}
        assert found[name] == pytest.approx(logits_with(MODEL, FRAME, **others).std(), rel=1e-9)
    assert REPORT.table("importance")["importance"][0] == 100


def test_importance_adds_up_over_interactions_where_inputs_are_independent():
    cells = [*product([1.0, 2.0, 6.0, None], "aabc", "uv")] * 30
    frame = pl.DataFrame(cells, ["x", "s", "t"], orient="row")
    frame = frame.with_columns(y=np.random.default_rng(0).integers(2, size=frame.height))
    model = oddsmith.fit(frame, "y", interactions=[("x", "s"), ("s", "t")])
    found = by(oddsmith.report(model, frame).table("importance"), "input", "deviation")
    scored = frame.with_columns(z=logits_with(model, frame))
    for name in "xst":
        means = scored.select(pl.col("z").mean().over(name))["z"]
        assert found[name] == pytest.approx(means.std(ddof=0))
    assert set(found) == {"x", "s", "t", "x with s", "s with t"}
    assert sum(own**2 for own in found.values()) == pytest.approx(scored["z"].var(ddof=0))


def test_importance_of_many_classes_does_not_depend_on_the_reference():
    frame = customers(classes=4)
    first, second = (
        oddsmith.report(oddsmith.fit(frame, "y", reference_class=own)).table("importance")
        for own in (0, 2)
    )
    assert_allclose(first["deviation"], second["deviation"], rtol=1e-6)


@pytest.mark.parametrize("name", ["age", "income", "plan", "region"])
def test_an_effect_is_the_probability_at_the_mean_log_odds(name):
    table = REPORT.table("effect", name)
    for value, _, found in table.gather_every(1 if table.height < 9 else 41).iter_rows():
        cell = None if value == "(missing)" else value
        assert found == pytest.approx(expit(logits_with(MODEL, FRAME, **{name: cell}).mean()))


def test_a_curve_stays_within_the_rows():
    values = REPORT.table("effect", "income")["value"]
    assert FRAME["income"].min() < values.min() < values.max() < FRAME["income"].max()


@pytest.mark.parametrize("form", ["weights", "counts", "unused rows"])
def test_nulls_count_as_often_as_their_cases(form):
    frame = FRAME.with_columns(n=1 + 4 * pl.col("income").is_null().cast(int))
    repeated = frame[np.repeat(np.arange(frame.height), frame["n"])].drop("n")
    unused = repeated.head(900).with_columns(income=None, y=None)
    data, target, weights = {
        "weights": (frame, "y", "n"),
        "counts": (frame.with_columns(y=pl.col("y") * pl.col("n")), Counts("y", trials="n"), None),
        "unused rows": (pl.concat([repeated, unused]), "y", None),
    }[form]
    found = oddsmith.report(oddsmith.fit(data, target, weights=weights), data)
    expected = oddsmith.report(oddsmith.fit(repeated, "y"), repeated)
    for kind in (["importance"], ["effect", "plan"]):
        assert_allclose(found.table(*kind)[:, 1:], expected.table(*kind)[:, 1:], rtol=1e-6)


def test_nulls_that_training_lacked_leave_importance_alone():
    rows = FRAME.with_columns(age=pl.when(pl.col("age") > 40).then("age"))
    with pytest.warns(oddsmith.OddsmithWarning):
        found = oddsmith.report(MODEL, rows).table("importance")
    assert_allclose(found["deviation"], REPORT.table("importance")["deviation"])


def test_a_count_that_is_nearly_always_zero_has_no_negative_values():
    frame = FRAME.with_columns(arrears=np.r_[[1, 2, 2, 3, 3, 1], np.zeros(FRAME.height - 6)])
    values = oddsmith.report(oddsmith.fit(frame, "y"), frame).table("effect", "arrears")["value"]
    assert (values.min(), values.max()) == (0, 3)


@pytest.mark.parametrize(
    ("seconds", "change", "days"),
    [(86_400, "+10 days", 10), (360, "+1 hour", 1 / 24), (60, "+10 minutes", 1 / 144)],
)
def test_a_time_has_a_step_in_its_own_unit(seconds, change, days):
    frame = FRAME.select("y", at=(pl.col("age") * seconds * 1e6).cast(int).cast(pl.Datetime))
    model = oddsmith.fit(frame, "y")
    found = oddsmith.report(model).table("odds_ratios").row(0)
    assert found[1:3] == (change, pytest.approx(np.exp(days * model.coefficients[0, 1])))


def test_odds_ratios_are_per_round_step_and_set_a_null_against_the_mean():
    import statsmodels.api as sm

    design = FRAME.select(
        pl.col("age") / 10,
        ((pl.col("income") - pl.col("income").mean()) / 10_000).fill_null(0),
        pl.col("income").is_null().alias("null"),
        *(pl.col("plan").eq(own).alias(own) for own in ("plus", "pro")),
    )
    fitted = sm.Logit(FRAME["y"].to_numpy(), sm.add_constant(design.to_numpy())).fit(disp=0)
    expected = np.exp(np.column_stack([fitted.params, fitted.conf_int(0.1)]))[1:]
    model = oddsmith.fit(FRAME, "y", inputs=["age", "income", "plan"])
    changes = ["+10", "+10,000", "(missing) vs average", "plus vs basic", "pro vs basic"]
    for positive, own in ((1, expected), (0, 1 / expected[:, [0, 2, 1]])):
        table = oddsmith.report(model, level=0.9, positive=positive).table("odds_ratios")
        found = {row[1]: row[2:] for row in table.iter_rows()}
        assert_allclose([found[change] for change in changes], own, rtol=1e-6)


def test_each_class_has_its_own_odds_ratios():
    model = oddsmith.fit(customers(classes=3), "y", reference_class=1)
    for label in (0, 2):
        expected = model.table().filter(pl.col("class") == label, term="plan=pro")
        found = oddsmith.report(model).table("odds_ratios", label).filter(change="pro vs basic")
        assert_allclose(found[:, 2:], expected[:, -3:])


def test_favours_of_a_fit_follow_the_shift_from_the_mean_log_odds():
    table, mean = REPORT.table("favors"), logits_with(MODEL, FRAME).mean()
    states = table.filter(pl.col("attribute").is_in(["plan", "region"]))
    cells = [{name: None if own == "(missing)" else own} for name, own, *_ in states.iter_rows()]
    shifts = np.array([logits_with(MODEL, FRAME, **own).mean() - mean for own in cells])
    assert states["favors"].to_list() == ["1" if own > 0 else "0" for own in shifts]
    assert_allclose(states["probability_1"], expit(mean + shifts))
    assert_allclose(states["score"] / states["score"][0], abs(shifts / shifts[0]))
    assert table["score"][0] == 100


def test_a_mining_model_has_its_own_discrimination_and_effects_in_the_targets_units():
    frame = FRAME.with_columns(spend=3 * pl.col("age") + 20 * (pl.col("plan") == "pro"))
    mined = oddsmith.mine(frame, predict_only=["y", "spend"])
    report = oddsmith.report(mined)
    assert report.table("favors", column="y").equals(mined.discrimination("y", 1, 0))
    assert report.table("odds_ratios", column="y")["lower"].is_null().all()
    found = by(report.table("effect", "plan", column="spend"), "value", "estimate")
    for plan, estimate in found.items():
        own = mined.predict(frame.with_columns(plan=pl.lit(plan)))["spend"]
        assert estimate == pytest.approx(own.mean())
    sizes = by(report.table("importance", column="spend"), "input", "deviation")
    assert sizes["age"] == pytest.approx(3 * frame["age"].std(), rel=0.02)


def test_a_nested_item_compares_with_its_absence():
    random = np.random.default_rng(4)
    has_hat = random.random(900) < 0.3
    frame = pl.DataFrame(
        {
            "bought": [["hat"] * int(own) + ["cap"] * (i % 2) for i, own in enumerate(has_hat)],
            "y": random.random(900) < 0.2 + 0.4 * has_hat,
        }
    )
    model = oddsmith.fit(frame, "y", columns={"bought": oddsmith.Nested()})
    report = oddsmith.report(model, frame)
    gap = np.diff(logit(model.predict_proba({"bought": [[], ["hat"]]})[:, 1]))[0]
    assert report.table("odds_ratios").row(0)[:3] == (
        "bought(hat)",
        "present vs absent",
        pytest.approx(np.exp(gap)),
    )
    assert report.table("importance")["deviation"][0] == pytest.approx(gap * has_hat.std())
