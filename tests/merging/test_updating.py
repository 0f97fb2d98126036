"""New rows of any size and source."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from support import customers, notes_of, plain_fit_of

import oddsmith
from oddsmith import Counts, DataError, Discrete, Discretized
from oddsmith.solver.design import Design

FRAME = customers(3000, 2, 3)
OLD, NEW = FRAME[:2000], FRAME[2000:]
MODEL = oddsmith.fit(OLD, "y")


def worst_gap(model, pooled):
    return np.abs((model.coefficients - pooled.coefficients) / pooled.standard_errors).max()


@pytest.mark.parametrize(
    ("rows", "within"),
    [
        (NEW[:1], 0.001),
        (NEW[:5], 0.01),
        (NEW.filter(y=1)[:50], 0.05),
        (NEW.filter(pl.col("y") < 2)[:100], 0.05),
        (NEW.with_columns(age=50.0, plan=pl.lit("pro")), 0.25),
        (
            NEW.with_columns(
                plan=pl.lit("gold"), income=pl.when(pl.col("age") > 40).then("income")
            ),
            0.1,
        ),
    ],
)
def test_new_rows_of_any_kind(rows, within):
    updated = oddsmith.update(MODEL, rows)
    expected = plain_fit_of(updated, pl.concat([OLD, rows]))
    assert worst_gap(updated, expected) < within
    np.testing.assert_allclose(updated.standard_errors, expected.standard_errors, rtol=0.04)
    assert updated.n_rows == 2000 + rows.height


def test_what_is_new_and_what_is_left_out_are_noted():
    rows = NEW.with_columns(plan=pl.lit("gold"), y=pl.when(pl.int_range(1000) >= 3).then("y"))
    notes = notes_of(oddsmith.update(MODEL, rows))
    assert "New in these rows: 'plan=gold'" in notes
    assert "Left out 3 rows with no value for 'y'" in notes


def test_rows_far_from_the_old_ones():
    old = OLD.with_columns(age=45 + pl.col("age") / 1e4)
    updated = oddsmith.update(oddsmith.fit(old, "y"), NEW)
    assert worst_gap(updated, plain_fit_of(updated, pl.concat([old, NEW]))) < 0.3


def test_a_file_is_read_with_the_training_types(tmp_path):
    def typed(frame):
        day = pl.lit(dt.date(2026, 1, 1)) + pl.duration(days=pl.int_range(pl.len()) % 300)
        codes = pl.col("region").replace({"east": "1", "north": "2", "south": "3", "west": "x"})
        return frame.with_columns(day=day, region=codes, plan=pl.col("plan") == "pro")

    model, rows = oddsmith.fit(typed(OLD), "y"), typed(NEW.filter(pl.col("region") != "west"))
    rows.write_csv(tmp_path / "new.csv")
    from_file = oddsmith.update(model, tmp_path / "new.csv")
    assert from_file.terms == model.terms
    for source in (rows, rows.lazy(), rows.to_pandas()):
        assert worst_gap(from_file, oddsmith.update(model, source)) < 1e-6


def test_buckets_and_pooled_states_stay_the_models():
    columns = {"age": Discretized("equal_areas", 3), "region": Discrete(2)}
    model = oddsmith.fit(OLD, "y", columns=columns)
    rows = NEW.with_columns(pl.col("age") + 5, pl.col("region").replace("east", "abroad"))
    age, region = (model.encoding.by_name[name] for name in columns)
    fixed = {"age": Discretized(cuts=age.buckets.cuts), "region": Discrete(region.states[:2])}
    updated = oddsmith.update(model, rows)
    assert updated.terms == model.terms
    assert worst_gap(updated, oddsmith.fit(pl.concat([OLD, rows]), "y", columns=fixed)) < 0.1


def test_columns_of_counts_are_found_in_any_letter_case():
    counted = FRAME.with_columns(ant="y", bee=3 - pl.col("y")).drop("y")
    model = oddsmith.fit(counted[:2000], Counts("ant", "bee"))
    updated = oddsmith.update(model, counted[2000:].rename({"bee": "BEE"}))
    assert worst_gap(updated, oddsmith.fit(counted, Counts("ant", "bee"))) < 0.05


def test_a_model_of_arrays_takes_arrays():
    x, y = FRAME["age", "income"].to_numpy(), FRAME["y"].to_numpy()
    given = {"target": y, "weights": 1 + np.arange(3000) % 3, "offset": np.sin(np.arange(3000))}
    model = oddsmith.fit(x[:2000], **{name: own[:2000] for name, own in given.items()})
    later = {name: own[2000:] for name, own in given.items()}
    assert worst_gap(oddsmith.update(model, x[2000:], **later), oddsmith.fit(x, **given)) < 0.1
    for name in later:
        with pytest.raises(DataError, match=f"Pass `{name}=`"):
            oddsmith.update(model, x[2000:], **later | {name: None})


def test_the_rows_are_passed_over_only_a_few_times(monkeypatch):
    passes, original = [], Design.sum
    monkeypatch.setattr(Design, "sum", lambda *given: passes.append(1) or original(*given))
    oddsmith.update(MODEL, NEW)
    assert 0 < len(passes) <= 7  # One is for the fingerprint.


@pytest.mark.parametrize("penalty", [None, oddsmith.Penalty(0.1)])
@pytest.mark.parametrize("columns", [FRAME.columns, ["plan", "region", "y"]])
def test_rows_that_the_model_has_are_refused_in_any_order(columns, penalty):
    old, new = OLD[columns], NEW[columns]
    model = oddsmith.fit(old, "y", penalty=penalty)
    with pytest.raises(DataError, match="rows that the model was fitted to"):
        oddsmith.update(model, old.reverse())
    later = oddsmith.update(oddsmith.update(model, new), new[:9].with_columns(plan=pl.lit("gold")))
    with pytest.raises(DataError, match=r"added before.*again=True"):
        oddsmith.update(later, new.reverse())


def test_rows_can_count_twice_on_purpose():
    with pytest.warns(oddsmith.OddsmithWarning, match="now count twice"):
        twice = oddsmith.update(MODEL, OLD, again=True)
    np.testing.assert_allclose(twice.standard_errors, MODEL.standard_errors / 2**0.5, rtol=1e-4)


def test_the_same_cases_with_other_outcomes_are_new_rows():
    model = MODEL
    for rows in (OLD.with_columns(pl.col("y").reverse()), OLD.with_columns(pl.col("y").sort())):
        model = oddsmith.update(model, rows)
    assert model.n_rows == 6000


def test_small_tables_can_be_alike_by_chance():
    rows = {"treated": [0, 1] * 30, "y": [0, 0, 0, 1, 1, 1] * 10}
    assert oddsmith.update(oddsmith.update(oddsmith.fit(rows, "y"), rows), rows).n_rows == 180


def test_quiet_days_on_the_same_lines_are_new_rows():
    def day(*failures):
        return {"load": np.arange(40.0), "y": np.isin(np.arange(40), failures).astype(int)}

    model = oddsmith.fit(day(3, 20, 31), "y")
    for failures in [(), (), (7,), (7,)]:
        model = oddsmith.update(model, day(*failures))
    assert model.n_rows == 200
