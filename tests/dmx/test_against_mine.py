"""Larger tables, against `mine` on the same rows, Microsoft's formulas and scikit-learn."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from dmx_fixtures import assert_rows
from sklearn import metrics
from support import customers, orders, with_lists

import oddsmith
from oddsmith import dmx

USING = "USING Microsoft_Logistic_Regression"
SHAPED = "SHAPE { @cases } APPEND ({ @lines } RELATE [order] TO [order]) AS items"
STRUCTURE = """CREATE MINING STRUCTURE S (
    id LONG KEY, age DOUBLE CONTINUOUS, plan TEXT DISCRETE,
    income DOUBLE DISCRETIZED(EQUAL_AREAS, 4), region TEXT DISCRETE, y LONG DISCRETE
) WITH HOLDOUT (30 PERCENT) REPEATABLE (5);"""
INSERT = "INSERT INTO S (id, age, plan, income, region, y) @rows;"
ROWS = customers(classes=3, nulls=True).with_row_index("id")

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")


@pytest.fixture(scope="module")
def query():
    with dmx.connect() as connection:
        connection.query(
            f"""{STRUCTURE} ALTER MINING STRUCTURE S ADD MINING MODEL M
            (id, age PREDICT, plan, income PREDICT_ONLY, region, y PREDICT) {USING}; {INSERT}""",
            rows=ROWS,
        )
        yield connection.query


def side(query, condition):
    return ROWS[query(f"SELECT id FROM S.CASES WHERE {condition}")["id"]].drop("id")


@pytest.fixture(scope="module")
def mined(query):
    columns = {"income": oddsmith.Discretized("equal_areas", 4)}
    training = side(query, "IsTrainingCase()")
    return oddsmith.mine(training, ["age", "y"], "income", columns=columns, name="M")


def test_the_holdout_is_repeatable_and_follows_its_seed(query):
    def tested(seed):
        script = f"{STRUCTURE.replace('(5)', seed)} {INSERT} SELECT id FROM S.CASES"
        return set(dmx.connect().query(f"{script} WHERE IsTestCase()", rows=ROWS)["id"])

    training = set(query("SELECT id FROM S.CASES WHERE IsTrainingCase()")["id"])
    assert len(training) == 420
    assert tested("(5)") == set(range(600)) - training != tested("(6)")


def test_several_targets_with_null_inputs(query, mined):
    found = query("SELECT y, age, income FROM M NATURAL PREDICTION JOIN @rows AS t", rows=ROWS)
    assert_rows(found, mined.predict(ROWS).select("y", "age", "income").rows())


def test_probabilities_follow_the_published_formulas(query, mined):
    found = query(
        """SELECT PredictProbability(y, t.y), PredictSupport(y, t.y),
        PredictAdjustedProbability(y, t.y) FROM M NATURAL PREDICTION JOIN @rows AS t
        WHERE t.plan = 'pro' ORDER BY t.age""",
        rows=ROWS,
    )
    rows, n = ROWS.filter(plan="pro").sort("age"), 294
    raw = mined["y"].predict_proba(rows)[np.arange(rows.height), rows["y"]]
    shares = np.bincount(side(query, "IsTrainingCase()")["y"])[rows["y"]] / 420
    chances = (n * raw + 1) / (n + 3 + 1)
    assert_rows(found, zip(chances, n * chances, chances * (1 - shares) ** (17 / 3), strict=True))


def test_accuracy_on_the_test_cases(query, mined):
    def measures(arguments):
        return dict(query(f"CALL SystemGetAccuracyResults(S, 2, {arguments})")[:, -2:].rows())

    rows = side(query, "IsTestCase()")
    chances, found = mined["y"].predict_proba(rows), measures("'y', 1, 0.5")
    counts = metrics.confusion_matrix(rows["y"] == 1, chances[:, 1] > 0.5).ravel().tolist()
    kinds = "True Negative", "False Positive", "False Negative", "True Positive"
    assert [found[kind] for kind in kinds] == counts
    assert found["Log Score"] == pytest.approx(-metrics.log_loss(rows["y"], chances))
    passes = metrics.accuracy_score(rows["y"], chances.argmax(axis=1), normalize=False)
    assert measures("'y'")["Pass"] == passes
    error = metrics.mean_absolute_error(rows["age"], mined.predict(rows)["age"])
    assert measures("'age'")["Mean Absolute Error"] == pytest.approx(error)


def test_cross_validation_deals_the_training_cases(query):
    found = query("CALL SystemGetCrossValidationResults(S, M, 4, 0, 'y', 1, NULL, NULL)")
    assert found["PartitionIndex"].to_list() == np.repeat([1, 2, 3, 4], 7).tolist()
    assert set(found["PartitionSize"]) == {105}
    actual = found.filter(pl.col("Measure").is_in(["True Positive", "False Negative"]))
    assert actual["Value"].sum() == side(query, "IsTrainingCase() AND y = 1").height
    capped = query("CALL SystemGetCrossValidationResults(S, 2, 100, 'age')")
    assert set(capped["PartitionSize"]) == {50}


def test_filters_aliases_and_nested_values():
    cases, lines = orders()
    found = dmx.connect().query(
        f"""CREATE MINING STRUCTURE S ([order] LONG KEY, region TEXT DISCRETE, y BOOLEAN DISCRETE,
            items TABLE (item TEXT KEY, qty LONG CONTINUOUS, size TEXT DISCRETE));
        ALTER MINING STRUCTURE S ADD MINING MODEL M ([order], y AS z PREDICT,
            items AS goods (item AS good, qty AS n, size) WITH FILTER (qty > 1)
        ) {USING} WITH FILTER (region = 'east');
        INSERT INTO S ([order], region, y, items (SKIP, item, qty, size)) {SHAPED};
        SELECT z, PredictProbability(z) FROM M PREDICTION JOIN {SHAPED} AS t
        ON M.goods.good = t.items.item AND goods.n = t.items.qty AND M.goods.size = items.size""",
        cases=cases,
        lines=lines,
    )
    rows = with_lists(cases, lines.filter(pl.col("qty") > 1), "qty", "size")
    items = oddsmith.Nested(key="item", values={"qty": "continuous", "size": "discrete"})
    mined = oddsmith.mine(
        rows.filter(region="east"), "y", inputs=["items"], columns={"items": items}, name="M"
    )
    chances = (mined.n_fitted * pl.col("y_probability") + 1) / (mined.n_fitted + 3)
    assert_rows(found, mined.predict(rows).select(pl.col("y") == 1, chances).rows())


def test_a_nested_filter_on_a_column_that_only_the_structure_has():
    (cases, lines), connection = orders(), dmx.connect()
    query = partial(connection.query, cases=cases, lines=lines)
    query(
        f"""CREATE MINING STRUCTURE S ([order] LONG KEY, y BOOLEAN DISCRETE,
            items TABLE (item TEXT KEY, qty LONG CONTINUOUS));
        ALTER MINING STRUCTURE S ADD MINING MODEL M
            ([order], y PREDICT, items (item) WITH FILTER (qty > 1)) {USING};
        INSERT INTO S ([order], SKIP, y, items (SKIP, item, qty, SKIP)) {SHAPED}"""
    )
    head, tail = "SELECT PredictProbability(y) FROM M", f"PREDICTION JOIN {SHAPED} AS t"
    paired = f"{head} {tail} ON M.items.item = t.items.item"
    expected = query(f"{head} NATURAL {tail}", lines=lines.filter(pl.col("qty") > 1))
    assert_rows(query(paired), expected.rows())
    assert not query(paired, lines=lines.with_columns(qty=2)).equals(expected)


@pytest.fixture(scope="module", params=[255, 5], ids=["all keys", "keys dropped"])
def baskets(request):
    """The statement's head; and for each case, every key with its statistics, and those it has."""
    cases, lines = orders(150, keys=20)
    cases, connection = cases.select("order", "region"), dmx.connect()
    connection.query(
        f"""CREATE MINING MODEL B ([order] LONG KEY, region TEXT DISCRETE,
            items TABLE PREDICT (item TEXT KEY)) {USING}
            (MAXIMUM_OUTPUT_ATTRIBUTES = {request.param}, MAXIMUM_INPUT_ATTRIBUTES = 12);
        INSERT INTO B ([order], region, items (SKIP, item, SKIP, SKIP)) {SHAPED}""",
        cases=cases,
        lines=lines,
    )
    rows = with_lists(cases, lines).drop("order")
    limits = {"maximum_output_attributes": request.param, "maximum_input_attributes": 12}
    mined = oddsmith.mine(rows, "items", parameters=limits, name="B")
    assert len(mined.dropped_targets) == max(0, 20 - request.param)
    n, counts = mined.n_fitted, dict(lines["item"].value_counts().rows())
    keys = [[] for _ in range(150)]
    for row, key, raw in mined.recommend(rows, "items", 20, exclusive=False).rows():
        chance = (n * raw + 1) / (n + 2)
        keys[row].append((key, n * chance, chance, chance * (1 - counts[key] / 150) ** (17 / 3)))

    def select(items, rest=""):
        text = f"SELECT {items} FROM B NATURAL PREDICTION JOIN {SHAPED} AS t {rest}"
        return connection.query(text, cases=cases, lines=lines)

    return select, keys, [own or [] for own in rows["items"].to_list()]


@pytest.mark.parametrize("top", [2, 18, None])
@pytest.mark.parametrize("rank", ["$SUPPORT", "$PROBABILITY", "$ADJUSTEDPROBABILITY"])
@pytest.mark.parametrize("among", ["EXCLUSIVE", "INCLUSIVE", "INPUT_ONLY"])
def test_nested_predictions(baskets, among, rank, top):
    select, keys, held = baskets
    options = ", ".join(filter(None, [rank, top and str(top), "INCLUDE_STATISTICS", among]))
    found = select(f"Predict(items, {options})", "WHERE t.[order] >= 1010").to_series().to_list()
    for rows, every, has in zip(found, keys[10:], held[10:], strict=True):
        passing = {
            key: statistics
            for key, *statistics in every
            if among == "INCLUSIVE" or (key in has) == (among == "INPUT_ONLY")
        }
        ranks = sorted((own[1 + ("ADJ" in rank)] for own in passing.values()), reverse=True)[:top]
        assert [own[rank.replace("SUPPORT", "PROBABILITY")] for own in rows] == pytest.approx(ranks)
        for key, *statistics in (own.values() for own in rows):
            assert statistics == pytest.approx(passing.pop(key))


def test_functions_apply_to_each_predicted_key(baskets):
    select, keys, _ = baskets
    items = "item, PredictSupport(item), PredictProbability(item), PredictAdjustedProbability(item)"
    found = select(f"(SELECT {items} FROM Predict(items, INCLUSIVE) ORDER BY item)")
    assert_rows(found, [(sorted(own),) for own in keys])


def test_node_ids_name_the_output_nodes():
    cases, lines = orders(100)
    query = dmx.connect().query
    found = query(
        f"""CREATE MINING MODEL B ([order] LONG KEY, items TABLE PREDICT (item TEXT KEY)) {USING}
            (MAXIMUM_OUTPUT_ATTRIBUTES = 5);
        INSERT INTO B ([order], SKIP, SKIP, items (SKIP, item, SKIP, SKIP)) {SHAPED};
        SELECT FLATTENED Predict(items, INCLUDE_NODE_ID) AS p FROM B""",
        cases=cases,
        lines=lines,
    )
    nodes = dict(query("SELECT NODE_NAME, NODE_DESCRIPTION FROM B.CONTENT").rows())
    assert found.columns == ["p.item", "p.$NODEID"]
    assert (found.height, found["p.$NODEID"].null_count()) == (8, 3)
    for key, node in found.drop_nulls().rows():
        assert nodes[node] == f"items({key})=Existing"


@pytest.mark.parametrize("spellings", [(0, -1), (0.0, 2.0), ("0", "-1"), ("no", "yes")])
def test_a_boolean_is_scored_as_it_was_trained(spellings):
    rows = pl.DataFrame({"id": range(8), "x": sorted(spellings * 4), "y": [0, 0, 0, 1, 0, 1, 1, 1]})
    query = dmx.connect().query
    query(
        f"""CREATE MINING MODEL B (id LONG KEY, x BOOLEAN DISCRETE, y LONG DISCRETE PREDICT) {USING}
        (HOLDOUT_PERCENTAGE = 0) WITH DRILLTHROUGH; INSERT INTO B (id, x, y) @rows""",
        rows=rows,
    )
    scoring = "SELECT x, PredictProbability(y, 1) FROM B NATURAL PREDICTION JOIN "
    assert query(scoring + "@rows", rows=rows).equals(query(scoring + "(SELECT * FROM B.CASES)"))
