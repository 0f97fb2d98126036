"""Contributions against dense designs, hand arithmetic and the definition of a Shapley value."""

import datetime as dt
import gc
import itertools
import math
import weakref

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse
from support import customers, dense_design, draw_labels, orders, with_lists

import oddsmith
from oddsmith import Cases, DataError, LimitError, Nested, OddsmithWarning, Penalty, explain
from oddsmith.explanation import contributions
from oddsmith.tables import sizes

FRAME = customers(1500, nulls=True)
INPUTS = ["age", "plan", "income", "region"]
PAIRS = [("age", "income"), ("income", "plan"), ("region", "age"), ("plan", "region")]


def assert_close(found, expected, tolerance=1e-10):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def assert_adds_up(found, total, heading="(logit)"):
    assert_close(found[heading], total)
    assert_close(found.drop(heading, "(class)", strict=False).sum_horizontal(), total)


def log_odds(model, data, **options):
    return np.diff(np.log(model.predict_proba(data, **options)))[:, 0]


def assert_reasons_are_the_largest(model, data, count=3, **options):
    found = explain(model, data, reasons=count, **options)
    whole = explain(model, data, **options)
    inputs = [name for name in whole.columns if not name.startswith("(")]
    parts = whole.select(inputs).to_numpy()
    if "(class)" in whole:
        flips = np.where(whole["(class)"] == found["(class)"], 1, -1)
        parts = merits = parts * flips[:, None]
        assert_close(found["(logit)"], whole["(logit)"] * flips)
    else:
        merits = np.abs(parts)
    for rank, best in enumerate(np.argsort(-merits, axis=1, kind="stable").T[:count], 1):
        cells = np.arange(len(best)), best
        is_reason = merits[cells] > 1e-10
        assert_close(found[f"contribution_{rank}"], np.where(is_reason, parts[cells], np.nan))
        texts = found[f"reason_{rank}"].str.replace(r"=.*| \w+( than)? average", "")
        assert texts.to_list() == np.where(is_reason, np.array(inputs, object)[best], None).tolist()
    return found


def test_two_groups_by_hand():
    table = {"group": ["a", "b"], "yes": [10, 15], "all": [40, 20]}
    model = oddsmith.fit(table, oddsmith.Counts("yes", trials="all"))
    found = explain(model, table)
    # The logits are -log 3 and log 3, and two thirds of the cases are in group a.
    assert found.columns == ["group", "(baseline)", "(logit)", "(class)"]
    assert_close(found[:, :3], math.log(3) * np.array([[-2, -1, -3], [4, -1, 3]]) / 3, 1e-7)
    assert found["(class)"].to_list() == [1, 1]


@pytest.mark.parametrize("intercept", [True, False])
def test_contributions_are_the_terms_less_those_of_the_average_case(intercept):
    model = oddsmith.fit(FRAME, "y", intercept=intercept)
    found, design = explain(model, FRAME), dense_design(FRAME, model.terms)
    average = dict(zip(model.terms, design.mean(axis=0), strict=True))
    average |= {"income": FRAME["income"].mean(), "income=(missing)": 0.0}
    terms = (design - list(average.values())) * model.coefficients[0]
    for name in INPUTS:
        own = [term.partition("=")[0] == name for term in model.terms]
        assert_close(found[name], terms[:, own].sum(axis=1))
    assert_adds_up(found, design @ model.coefficients[0])


def test_interactions_are_shared_as_shapley_values():
    frame = customers(1500)
    model = oddsmith.fit(frame, "y", interactions=PAIRS)
    rows = frame.head(4)
    everyone = frame.group_by("plan").len("a").join(frame.group_by("region").len("b"), how="cross")
    everyone = everyone.with_columns(age=frame["age"].mean(), income=frame["income"].mean())

    def worth(row, known):
        cases = everyone.with_columns(pl.lit(row[name]).alias(name) for name in known)
        logits = dense_design(cases, model.terms) @ model.coefficients[0]
        return np.average(logits, weights=everyone["a"] * everyone["b"])

    for row, found in zip(rows.to_dicts(), explain(model, rows).to_dicts(), strict=True):
        subsets = (own for size in range(5) for own in itertools.combinations(INPUTS, size))
        worths = {frozenset(own): worth(row, own) for own in subsets}
        for name in INPUTS:
            before = (frozenset(own[: own.index(name)]) for own in itertools.permutations(INPUTS))
            gains = [worths[known | {name}] - worths[known] for known in before]
            assert found[name] == pytest.approx(np.mean(gains), abs=1e-10)


@pytest.mark.parametrize("classes", [2, 4])
def test_references_and_origins_make_no_difference(classes):
    frame = customers(3000, classes=classes, nulls=True)
    moved = frame.with_columns(age=1990 - 12 * pl.col("age"), income=pl.col("income") + 1e6)
    one = oddsmith.fit(frame, "y", interactions=PAIRS)
    other = oddsmith.fit(
        moved, "y", interactions=PAIRS, reference={"plan": "pro"}, reference_class=1
    )
    assert_frame_equal(explain(one, frame, toward=1), explain(other, moved, toward=1), abs_tol=1e-5)


def test_many_classes():
    frame = customers(2000, classes=4, nulls=True)
    model = oddsmith.fit(frame, "y", reference_class=2, interactions=PAIRS[1:])
    logs, predicted = np.log(model.predict_proba(frame)), model.predict(frame)
    against_others = (4 * logs - logs.sum(axis=1, keepdims=True)) / 3
    found = explain(model, frame)
    assert found["(class)"].to_list() == predicted.tolist()
    assert_adds_up(found, against_others[np.arange(2000), predicted])
    assert_adds_up(explain(model, frame, toward="3"), against_others[:, 3])
    assert_adds_up(explain(model, frame, toward=0, against=3), logs[:, 0] - logs[:, 3])
    assert_reasons_are_the_largest(model, frame)


@pytest.mark.parametrize("toward", [None, 0, 1])
def test_reasons_raise_the_odds_of_the_class(toward):
    frame = customers(70_000, nulls=True)
    model = oddsmith.fit(FRAME, "y", interactions=PAIRS)
    found = assert_reasons_are_the_largest(model, frame, 6, toward=toward)
    assert (found["(class)"] == (model.predict(frame) if toward is None else toward)).all()
    assert found["reason_5"].count() == found["contribution_6"].count() == 0


def test_a_reason_says_what_the_row_has():
    days = np.random.default_rng(0).integers(900, size=FRAME.height)
    frame = FRAME.with_columns(
        joined=pl.Series([dt.date(2020, 1, 1) + dt.timedelta(int(day)) for day in days]),
        band=pl.Series(days % 100),
    )
    model = oddsmith.fit(frame, "y", columns={"band": oddsmith.Discretized("equal_areas", 2)})
    cut = float(next(term for term in model.terms if "band" in term).split()[-1])
    said = [explain(model, frame, reasons=6, toward=k).select("^reason.*$").rows() for k in (0, 1)]
    age, income = frame["age"].mean(), frame["income"].mean()
    for row, day, *reasons in zip(frame.to_dicts(), days, *said, strict=True):
        assert {*reasons[0], *reasons[1]} - {None} == {
            f"age {'above' if row['age'] > age else 'below'} average",
            f"plan={row['plan']}",
            "income=(missing)"
            if row["income"] is None
            else f"income {'above' if row['income'] > income else 'below'} average",
            f"region={row['region'] or '(missing)'}",
            f"joined {'later' if day > days.mean() else 'earlier'} than average",
            f"band={'>=' if row['band'] >= cut else '<'} {cut:g}",
        }
    assert_adds_up(explain(model, frame), log_odds(model, frame))


def first_reasons(model, rows):
    """Of a model with one input, which speaks for one class or the other."""
    both = [explain(model, rows, reasons=1, toward=k)["reason_1"] for k in (0, 1)]
    return both[0].fill_null(both[1]).to_list()


def test_a_reason_names_a_range_that_holds_the_value():
    frame = FRAME.select("y", size=pl.when(pl.col("age") > 40).then(30).otherwise(2))
    model = oddsmith.fit(frame, "y", columns={"size": oddsmith.Discretized(cuts=[1, 4, 6, 9])})
    assert first_reasons(model, {"size": [0, 5, 7, 30]}) == [*["size=< 6"] * 2, *["size=>= 6"] * 2]


def test_a_value_that_is_scored_as_missing_is_not_called_missing():
    frame, rows = FRAME.select("y", "region"), {"region": [None, "moon"]}
    pooled = oddsmith.fit(frame, "y", columns={"region": oddsmith.Discrete(2)})
    assert first_reasons(pooled, rows) == ["region=(missing or unlisted)"] * 2
    with pytest.warns(OddsmithWarning, match="read as Missing"):
        found = first_reasons(oddsmith.mine(frame, "y"), rows)
    assert found == ["region=(missing)", "region=(unlisted)"]


def test_what_training_never_saw_contributes_nothing():
    model = oddsmith.fit(FRAME, "y", interactions=PAIRS)
    new = FRAME.head(50).with_columns(plan=pl.lit("gold"), age=None)
    with pytest.warns(OddsmithWarning, match="'plan' in 50 rows") as caught:
        found = explain(model, new)
    assert len(caught) == 1
    assert_close(found.select("plan", "age"), 0)
    with pytest.warns(OddsmithWarning):
        assert_adds_up(found, log_odds(model, new))
    with pytest.warns(OddsmithWarning):
        assert_reasons_are_the_largest(model, new, 4)


def test_an_offset_has_a_column_and_is_no_reason():
    frame = FRAME.with_columns(shift=pl.col("age").sin())
    model = oddsmith.fit(frame, "y", offset="shift")
    assert_close(explain(model, frame, toward=0)["(offset)"], -frame["shift"])
    assert_adds_up(explain(model, frame), log_odds(model, frame))
    assert_adds_up(explain(model, FRAME, offset=2.0), log_odds(model, FRAME, offset=2.0))
    found = assert_reasons_are_the_largest(model, frame)
    assert found["(class)"].to_list() == model.predict(frame).tolist()


def test_inputs_that_the_lasso_dropped_are_neither_needed_nor_shown():
    frame = FRAME.with_columns(noise=np.random.default_rng(1).normal(size=FRAME.height))
    model = oddsmith.fit(frame, "y", penalty=Penalty(0.04, 1))
    found = explain(model, FRAME)
    assert "noise" not in found
    assert_adds_up(found, log_odds(model, frame))
    empty = oddsmith.fit(frame, "y", penalty=Penalty(10, 1))
    assert_adds_up(explain(empty, frame), log_odds(empty, frame))
    assert explain(empty, frame, reasons=1)["reason_1"].count() == 0


@pytest.mark.parametrize("values", [(), ("qty", "size")])
def test_each_key_of_a_nested_table_is_an_input(values):
    cases, lines = orders(1500)
    cases = cases.with_columns(n=pl.col("order").sin())
    columns = {"order": "key", "items": Nested(lines, key="item", values=list(values))}
    model = oddsmith.fit(cases, "y", columns=columns, interactions=[("n", "region")])
    data = Cases(cases, {"items": lines})
    found = explain(model, data)
    assert {f"items(p{key})" for key in range(8)} < set(found.columns)
    assert_adds_up(found, log_odds(model, data))
    assert_close(found.select(r"^items.*$").mean(), 0)
    held = cases["order"].is_in(lines.filter(item="p3")["order"].implode())
    assert found.filter(~held)["items(p3)"].n_unique() == 1
    for count in (2, 9):
        reasons = assert_reasons_are_the_largest(model, data, count)
    texts = reasons.select(pl.concat_list("^reason.*$")).to_series()
    assert set(held.filter(texts.list.contains("items(p3)"))) <= {True}
    assert set(held.filter(texts.list.contains("items(p3)=(missing)"))) == {False}


@pytest.mark.parametrize("classes", [2, 3])
def test_a_sparse_matrix_is_explained_as_its_dense_copy_is(classes):
    random = np.random.default_rng(2)
    dense = random.normal(0.5, 1, (3000, 40)) * (random.random((3000, 40)) < 0.08)
    dense[:, 7] = random.normal(size=3000)
    labels = draw_labels(random, dense @ random.normal(0, 0.7, (40, classes - 1)))
    matrix = sparse.csr_array(dense)
    model, twin = oddsmith.fit(matrix, labels), oddsmith.fit(dense, labels)
    assert_frame_equal(explain(model, matrix), explain(twin, dense), abs_tol=1e-5)
    found = assert_reasons_are_the_largest(model, matrix, 5)
    assert_frame_equal(found, explain(twin, dense, reasons=5), abs_tol=1e-5)


def test_the_targets_of_a_mining_model():
    mining = oddsmith.mine(FRAME, predict=["y", "age", "region"])
    predicted = mining.predict(FRAME)
    assert_frame_equal(explain(mining, FRAME, column="y"), explain(mining["y"], FRAME))
    assert_adds_up(explain(mining, FRAME, column="y"), log_odds(mining["y"], FRAME))
    ages = explain(mining, FRAME, column="age")
    assert "age" not in ages
    assert_adds_up(ages, predicted["age"], "(estimate)")
    assert_reasons_are_the_largest(mining, FRAME, column="age")
    # Missing is a class of 'region', but is never predicted.
    regions = assert_reasons_are_the_largest(mining, FRAME, column="region")
    assert regions["(class)"].to_list() == predicted["region"].to_list()
    with pytest.warns(OddsmithWarning, match="read as null: 'plan'"):
        assert_close(explain(mining, FRAME.drop("plan"), column="y")["plan"], 0)
    with pytest.raises(DataError, match="column="):
        explain(mining, FRAME)
    with pytest.raises(DataError, match="'age' is continuous"):
        explain(mining, FRAME, column="age", toward=1)


def test_a_key_as_the_target():
    frame = with_lists(*orders(1500)).drop("order", "y")
    mining = oddsmith.mine(frame, predict="items")
    found = explain(mining, frame, column="items(p1)")
    assert "items(p1)" not in found
    assert_adds_up(found, -log_odds(mining["items(p1)"], frame))
    reasons = explain(mining, {"region": "east", "items": ["p0"]}, column="items(p1)", reasons=1)
    assert reasons.select("reason_1", "(class)").row(0) == ("items(p0)", "existing")


def test_every_source_gives_the_same_frame(tmp_path, monkeypatch):
    import dask.dataframe

    model = oddsmith.fit(FRAME, "y")
    FRAME.write_csv(tmp_path / "rows.csv")
    FRAME.write_parquet(tmp_path / "rows.parquet")
    expected = [explain(model, FRAME, "plan", reasons=count) for count in (None, 2)]
    monkeypatch.setattr(sizes, "HELD_CELLS", 500)
    monkeypatch.setattr(sizes, "BLOCK_BYTES", 16_000)
    monkeypatch.setattr(sizes, "CHUNK_ROWS", 700)
    spread = dask.dataframe.from_pandas(FRAME.to_pandas(), 3)
    for data in (FRAME.to_pandas(), FRAME.to_arrow(), FRAME.lazy(), spread, *tmp_path.iterdir()):
        for count, own in zip((None, 2), expected, strict=True):
            assert_frame_equal(explain(model, data, "plan", reasons=count), own)
    assert explain(model, FRAME.clear(), "plan", reasons=2).schema == expected[1].schema


def test_names_never_collide():
    frame = FRAME.rename({"age": "(logit)", "income": "baseline"})
    found = explain(oddsmith.fit(frame, "y"), frame, keep=["y", "plan"])
    assert found.columns == [
        *("y", "plan_value", "(logit)", "plan", "baseline", "region"),
        *("(baseline)", "((logit))", "(class)"),
    ]
    with pytest.raises(DataError, match="'reason_1' has the name of a result"):
        explain(oddsmith.fit(FRAME, "y"), FRAME.with_columns(reason_1=1), "reason_1", reasons=1)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"reasons": 0}, DataError, "how many"),
        ({"reasons": True}, DataError, "how many"),
        ({"reasons": 101}, LimitError, "100 reasons"),
        ({"toward": "maybe"}, DataError, "not a class of 'y'"),
        ({"toward": 1, "against": 1}, DataError, "another class"),
        ({"column": "age"}, DataError, "predicts only 'y'"),
        ({"keep": "id"}, DataError, "no column 'id'"),
        ({}, LimitError, "reasons="),
    ],
)
def test_refusals(options, error, message, monkeypatch):
    if not options:
        monkeypatch.setattr(contributions, "MOST_CELLS", 1000)
    with pytest.raises(error, match=message):
        explain(oddsmith.fit(FRAME, "y"), FRAME, **options)


def test_an_explained_model_can_be_collected():
    model = oddsmith.fit(FRAME, "y")
    explain(model, FRAME)
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None
