"""The population stability index, against its definition."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import entropy
from support import customers, orders, with_lists

import oddsmith
from oddsmith import DataError, OddsmithWarning

OLD = customers(1000)
NEW = customers(700, seed=1).drop("y").with_columns(pl.col("age") + 8)
MODEL = oddsmith.fit(OLD, "y")


def psi(expected, actual):
    """It is the sum of the two Kullback-Leibler divergences."""
    return entropy(expected, actual) + entropy(actual, expected)


def psi_by_tenths(expected, actual):
    edges = np.sort(expected)[len(expected) // 10 :: len(expected) // 10]
    return psi(*(np.bincount(np.digitize(own, edges)) for own in (expected, actual)))


def indices(result):
    return dict(result.table()["name", "psi"].iter_rows())


def test_the_score_and_each_input():
    result = oddsmith.stability(MODEL, OLD, NEW)
    scores = (MODEL.predict_proba(own)[:, 1] for own in (OLD, NEW))
    expected = {f"p_{MODEL.classes[1]}": psi_by_tenths(*scores)}
    expected |= {name: psi_by_tenths(OLD[name], NEW[name]) for name in ("age", "income")}
    for name in ("plan", "region"):
        expected[name] = psi(*(np.unique_counts(own[name]).counts for own in (OLD, NEW)))
    assert indices(result) == pytest.approx(expected)
    assert result.psi == pytest.approx(next(iter(expected.values())))
    assert result.table().row(1)[::3] == ("age", "large")
    assert result.bins("age")["psi"].sum() == pytest.approx(expected["age"])
    assert set(indices(oddsmith.stability(MODEL, OLD, OLD.reverse())).values()) == {0}


def test_nulls_and_unseen_states_have_bins_of_their_own():
    new = NEW.with_columns(
        NEW["age"].scatter(range(70), None), pl.col("plan").replace({"pro": "gold", "plus": None})
    )
    with pytest.warns(OddsmithWarning, match="gold"):
        result = oddsmith.stability(MODEL, OLD, new)
    assert result.bins("plan")["bin"].to_list()[-2:] == ["(missing)", "(unseen)"]
    assert result.bins("plan")["actual"][-1] == pytest.approx((NEW["plan"] == "pro").mean())
    assert result.bins("age").row(-1)[1:] == pytest.approx((0, 0.1, (0.1 - 1e-4) * np.log(1000)))
    assert "only one table" in str(result)


def test_weights_are_repeated_rows():
    old = OLD.with_columns(pl.col("age") // 10, w=pl.int_range(pl.len()) % 3)
    model = oddsmith.fit(old, "y", weights="w")
    result = oddsmith.stability(model, old, NEW)
    repeated = old[np.arange(1000).repeat(old["w"])[::-1]]
    assert indices(result) == pytest.approx(
        indices(oddsmith.stability(model, repeated, NEW, weights=1))
    )
    assert "actual table has no weights 'w'" in str(result.notes[0])
    paired = oddsmith.stability(model, old.drop("w"), NEW, weights=(old["w"], 1))
    assert indices(paired) == indices(result)


def test_a_mining_models_classes_numbers_and_keys():
    mined = oddsmith.mine(OLD, ["plan", "income"], inputs=["age"])
    result = oddsmith.stability(mined, OLD, NEW, column="plan")
    chances = [mined["plan"].predict_proba(own) for own in (OLD, NEW)]
    by_class = [psi_by_tenths(chances[0][:, k], chances[1][:, k]) for k in range(3)]
    assert result.psi == pytest.approx(max(by_class))
    assert list(indices(result)) == ["p_basic", "p_plus", "p_pro", "age", "income"]
    estimates = (mined.predict(own)["income"] for own in (OLD, NEW))
    assert oddsmith.stability(mined, OLD, NEW, column="income").psi == pytest.approx(
        psi_by_tenths(*estimates)
    )

    baskets = with_lists(*orders(), "qty").drop("order")
    has = baskets["items"].list.eval(pl.element().struct["item"]).list.contains("p2")
    has = has.fill_null(False).to_numpy()
    for train in (oddsmith.mine, oddsmith.fit):
        model = train(baskets, "y", columns={"items": oddsmith.Nested(key="item", values=["qty"])})
        found = indices(oddsmith.stability(model, baskets[:300], baskets[300:]))
        assert found["items(p2)"] == pytest.approx(
            psi(np.bincount(has[:300]), np.bincount(has[300:]))
        )


def test_refusals():
    with pytest.raises(DataError, match="actual table has no row"):
        oddsmith.stability(MODEL, OLD, NEW[:0])
    with pytest.raises(DataError, match="no column 'age'"):
        oddsmith.stability(MODEL, OLD, NEW.drop("age"))
    with pytest.raises(DataError, match="Choose among"):
        oddsmith.stability(MODEL, OLD, NEW).bins("height")


@pytest.mark.parametrize(("usual", "moved"), [(0.0, 0.5), (0.0, -0.5), (9.0, 8.5), (9.0, 9.5)])
def test_a_move_from_a_value_that_most_rows_share_shows(usual, moved):
    is_usual = pl.int_range(pl.len()) % 25 > 0
    old = OLD.with_columns(age=pl.when(is_usual).then(usual).otherwise(pl.col("age") / 20 + 2))
    new = old.with_columns(pl.col("age").replace(usual, moved))
    assert indices(oddsmith.stability(oddsmith.fit(old, "y"), old, new))["age"] > 1
