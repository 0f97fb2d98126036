"""Keys, filters and the arguments of `mine`."""

import datetime as dt

import polars as pl
import pytest
from rebuild import nodes_of
from support import customers, notes_of, orders, with_lists

import oddsmith
from oddsmith import DataError, Discretized, LimitError, Nested, Parameters

ROW = pl.int_range(pl.len())
CASES, LINES = orders(600)
FRAME = customers(600, nulls=True).with_columns(
    CASES["order"],
    (ROW % 3 == 0).alias("Home] Owner"),
    joined=pl.lit(dt.date(2024, 1, 1)) + pl.duration(days=ROW % 90),
    note=pl.when(ROW % 4 == 0).then(pl.lit("it's")).otherwise(pl.lit("x")),
)
AGE, PLAN, REGION = pl.col("age"), pl.col("plan"), pl.col("region")
HAS_P1 = pl.col("order").is_in(LINES.filter(pl.col("qty") > 2, item="p1")["order"].implode())


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    ("text", "expression"),
    [
        ("age > 40", AGE > 40),
        ("40 >= AGE and not plan = ' PRO'", (AGE <= 40) & (PLAN != "pro")),
        (
            "plan = 'pro' OR plan != 'plus' AND age < 45.5",
            (PLAN == "pro") | (PLAN != "plus") & (AGE < 45.5),
        ),
        (
            "(plan = 'pro' OR age < '40') AND region <> 'east'",
            ((PLAN == "pro") | (AGE < 40)) & (REGION != "east"),
        ),
        ("NOT (region = 'east')", REGION != "east"),
        ("NOT income < 2e4", pl.col("income") >= 2e4),
        ("region IS NULL OR income = NULL", REGION.is_null() | pl.col("income").is_null()),
        ("income is not null", pl.col("income").is_not_null()),
        ("[Home]] Owner] = TRUE", pl.col("Home] Owner")),
        ("note = 'it''s'", pl.col("note") == "it's"),
        ("order <= 1300", pl.col("order") <= 1300),
        ("joined >= '02/03/2024'", pl.col("joined") >= dt.date(2024, 2, 3)),
        ("joined < '2024-02-03'", pl.col("joined") < dt.date(2024, 2, 3)),
        ("EXISTS (SELECT * FROM items WHERE item = 'p1' AND qty > 2)", HAS_P1),
        ("NOT EXISTS (items WHERE item = 'p1' AND qty > 2)", ~HAS_P1),
        ("EXISTS (items)", pl.col("order").is_in(LINES["order"].implode())),
        (AGE * 2 > 72, AGE > 36),
    ],
    ids=str,
)
def test_a_filter_gives_the_model_of_the_cases_that_pass(text, expression, as_file, tmp_path):
    def mine(data, **options):
        columns = {"items": Nested(LINES, key="item", on="order"), "note": "ignore"}
        return oddsmith.mine(data, "y", columns=columns, **options)

    FRAME.write_csv(tmp_path / "cases.csv")
    filtered = mine(tmp_path / "cases.csv" if as_file else FRAME, filter=text)
    expected = mine(FRAME.filter(expression))
    assert 0 < filtered.n_cases == expected.n_cases < 600
    assert filtered["y"].coefficients == pytest.approx(expected["y"].coefficients, rel=1e-6)


def test_buckets_are_learned_before_the_filter_and_equality_means_the_bucket():
    columns = {"age": Discretized("equal_areas", 4)}
    mining = oddsmith.mine(FRAME, "y", columns=columns, filter="age = 0 OR age = 200")
    labels = [
        n["NODE_DESCRIPTION"]
        for n in nodes_of(mining.content(), 21)
        if n["ATTRIBUTE_NAME"] == "age"
    ]
    ordered = FRAME["age"].sort()
    assert labels == [f"age=< {ordered[150]}", f"age=>= {ordered[450]}"]
    assert mining.n_cases == 300


def test_a_nested_filter_removes_rows_not_cases_and_comes_after_the_case_filter():
    frame = with_lists(CASES, LINES, "qty").drop("order")
    columns = {"items": Nested(key="item", filter="item <> 'p0' AND qty > 2")}
    mining = oddsmith.mine(frame, "y", columns=columns, filter="EXISTS (items WHERE item = 'p0')")
    assert mining.n_cases == LINES.filter(item="p0").height
    assert mining.inputs == ("region", *(f"items(p{k})" for k in range(1, 8)))
    passing = with_lists(CASES, LINES.filter(pl.col("qty") > 2, pl.col("item") != "p0"))
    assert mining.predict(frame).equals(mining.predict(passing))


@pytest.mark.parametrize(
    ("cells", "spec", "condition", "passing"),
    [
        (["Red", "red", "blue"], oddsmith.Discrete(exact=True), "v = 'Red'", [0]),
        (["1", "2", "3"], "continuous", "v > 1", [1, 2]),
        (["A", "7", "8"], "ignore", "v <> 'A'", [1, 2]),
        (["A", None, "B"], "ignore", "v = 'A'", [0]),
        ([True, False, None], "ignore", "v = TRUE", [0]),
        (["25/01/2024", "01/02/2024", "02/01/2024"], "continuous", "v > '2024-01-20'", [0, 1]),
        ([1, 2, 9], Discretized("equal_areas", 2), "v = 5", [1, 2]),
    ],
    ids=str,
)
def test_a_nested_filter_reads_its_columns_in_scoring_as_in_training(
    cells, spec, condition, passing, tmp_path
):
    lines = LINES.with_columns(code=ROW % 3).with_columns(v=pl.lit(pl.Series(cells)).gather("code"))
    nested = Nested(lines, "item", "order", {"qty": None, "v": spec}, filter=condition)
    mining = oddsmith.mine(CASES, "y", columns={"items": nested})
    for code in range(3):
        line = lines.filter(code=code)[0]
        line.write_csv(tmp_path / "line.csv")
        case = CASES.filter(order=line["order"][0])
        empty = mining.predict(oddsmith.Cases(case, {"items": line.clear()}))
        for child in (line, tmp_path / "line.csv"):
            found = mining.predict(oddsmith.Cases(case, {"items": child}))
            assert found.equals(empty) == (code not in passing)


def test_exists_knows_the_buckets_of_a_nested_table():
    columns = {"items": Nested(LINES, "item", "order", {"qty": Discretized("equal_areas", 2)})}
    mining = oddsmith.mine(CASES, "y", columns=columns, filter="EXISTS (items WHERE qty = 99)")
    cut = LINES["qty"].sort()[LINES.height // 2]
    assert mining.n_cases == LINES.filter(pl.col("qty") >= cut)["order"].n_unique()
    assert f"items(p0).qty=>= {cut}" in mining["y"].terms


def test_beside_other_targets_a_constant_one_is_predicted_as_it_is():
    frame = FRAME.select("y", "plan", "age", flat=2.5, when=dt.date(2024, 5, 1))
    options = {"filter": "plan = 'pro'", "columns": {"flat": "continuous"}}
    mining = oddsmith.mine(frame, ["y", "plan"], ["flat", "when"], **options)
    found = mining.predict({"age": 30}).row(0, named=True)
    assert (found["plan"], found["plan_probability"], found["flat"]) == ("pro", 1, 2.5)
    assert found["when"] == dt.datetime(2024, 5, 1)
    assert mining.targets == ("y",)
    assert mining.content().filter(NODE_TYPE=23).height == 2


def test_numeric_targets_are_classes_or_measurements():
    frame = FRAME.select("plan", "age", stars=ROW % 5, count=ROW % 30, price=(ROW % 12) / 7)
    mining = oddsmith.mine(frame, predict_only=frame.columns[1:])
    assert [note.columns for note in mining.notes if note.kind == "target"] == [
        ("age",),
        ("count",),
        ("price",),
    ]
    assert mining["stars"].n_classes == 5
    assert "5 values of 'stars'" in notes_of(mining, "classes")
    assert oddsmith.mine(frame, "count", columns={"count": "discrete"})["count"].n_classes == 30


def test_inputs_chooses_the_columns():
    assert oddsmith.mine(FRAME, "y", inputs=["plan", "AGE"]).inputs == ("plan", "age")


def test_a_leak_is_remarked_on():
    leaky = oddsmith.mine(FRAME.with_columns(outcome=pl.format("o{}", "y")), "y")
    assert "leak" in notes_of(leaky, "leak")
    assert not notes_of(oddsmith.mine(FRAME, "y"), "leak")


KEYED = {"columns": {"order": "key"}}


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"order": pl.when(ROW != 7).then("order")}, KEYED, "case key 'order' is null in row 8"),
        (
            {"order": pl.when(ROW != 7).then(pl.format("k{}", ROW)).otherwise(pl.lit(" "))},
            KEYED,
            "'order' is null in row 8",
        ),
        ({"order": ROW % 590}, KEYED, "'order' has the duplicate '0', in rows 1 and 591"),
        ({"order": pl.format("k{}", ROW % 590)}, KEYED, "'order' has the duplicate 'k0'"),
        (
            {"order": ROW // 2},
            {"columns": {"items": Nested(LINES, "item", "order")}},
            "duplicate '0'",
        ),
        ({}, {"columns": {"order": "key", "age": "key"}}, "one case key, not 'order' and 'age'"),
        ({}, {"predict": ()}, "no predictable column"),
        ({}, {"predict": None}, "no predictable column"),
        ({}, {"predict": "z"}, "no column 'z', named in `predict`"),
        ({}, {"predict": [0, 1]}, "`predict` takes a column's name"),
        ({}, {"predict_only": "y"}, "'y' is named as predictable twice"),
        ({}, {"columns": {"y": "key"}}, "'y'"),
        ({}, {"columns": {"y": "ignore"}}, "cannot be predictable"),
        ({"y": 1}, {}, "'y' has only one value, '1',"),
        ({"y": None}, {}, "'y' has no value"),
        ({}, {"inputs": []}, "no input column"),
        ({}, {"inputs": ["age"], "columns": {"region": "not_null"}}, "'region' is declared"),
        (
            {"age": pl.when(ROW == 3).then(float("inf")).otherwise("age")},
            {},
            "'age' has inf in row 4",
        ),
        ({}, {"parameters": {"hidden_node_ratio": 0}}, "no parameter 'hidden_node_ratio'"),
        ({}, {"filter": "age > 900"}, "None of the 600 cases passes"),
        ({}, {"filter": "age + 1 > 3"}, r"filter at '\+ 1 > 3'.*no arithmetic"),
        ({}, {"filter": "age >"}, "filter at its end"),
        ({}, {"filter": "agee > 3"}, "named in the filter.*Did you mean 'age'"),
        ({}, {"filter": "plan > 'a'"}, "needs a continuous column"),
        ({}, {"filter": "age > 3", "columns": {"age": "discretized"}}, "needs a continuous column"),
        ({}, {"filter": "age = 'old'"}, "compares 'age'.*with 'old'"),
        ({}, {"filter": "joined = 3"}, "compares 'joined'"),
        ({}, {"filter": "EXISTS (plan)"}, "needs a nested table"),
        ({}, {"filter": "NOT " * 5000 + "age > 3"}, "50 levels"),
        ({}, {"filter": AGE + 1}, "true or false for each row"),
        ({}, {"filter": 3}, "text or a Polars expression"),
    ],
)
def test_refusals(changes, options, message):
    with pytest.raises(DataError, match=message):
        oddsmith.mine(FRAME.with_columns(**changes), **{"predict": "y"} | options)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("holdout_percentage", [-1, 100, float("nan"), "30", True]),
        ("holdout_seed", [1.5, 2**63, None]),
        ("maximum_input_attributes", [-1, 65_536, 2.5]),
        ("maximum_output_attributes", [-1, 65_536]),
        ("maximum_states", [-1, 1, 65_536]),
        ("sample_size", [-1, 0.5, float("inf")]),
    ],
)
def test_a_parameter_out_of_range_is_named(name, values):
    for value in values:
        with pytest.raises(DataError, match=rf"{name} \({name.upper()}\)"):
            Parameters(**{name: value})


def test_limits_are_refused():
    frame = pl.select(y=pl.int_range(70_000) % 2).with_columns(code=ROW, band=ROW % 2000)
    unlimited = Parameters(maximum_states=0)
    with pytest.raises(LimitError, match="'code' has 70,000 states"):
        oddsmith.mine(frame, "y", columns={"code": "discrete"}, parameters=unlimited)
    halves = frame.select("y", a=ROW % 40_000, b=ROW // 2)
    with pytest.raises(LimitError, match=r"75,002 states in all.*'a' and 'b'"):
        oddsmith.mine(halves, "y", columns=dict.fromkeys("ab", "discrete"), parameters=unlimited)
    with pytest.raises(LimitError, match="'band' has 2,000 states"):
        oddsmith.mine(frame, "band", columns={"band": "discrete"}, parameters=unlimited)
