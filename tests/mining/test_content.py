"""The content graph has the documented shape, and every prediction follows from it."""

import warnings
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from rebuild import nodes_of, rebuilt
from scipy import sparse
from support import customers, orders, with_lists

import oddsmith
from oddsmith import Discrete, Discretized, Nested, Parameters

ROW = pl.int_range(pl.len())


def assert_rebuilt(mining, frame, cases=None):
    expected = rebuilt(mining.content(), cases or frame.to_dicts())
    assert tuple(expected) == mining.targets
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", oddsmith.OddsmithWarning)
        predictions = mining.predict(frame)
        for name, values in expected.items():
            if values.ndim == 1:
                np.testing.assert_allclose(predictions[name], values, rtol=1e-9, atol=1e-9)
                continue
            model = mining[name]
            np.testing.assert_allclose(model.predict_proba(frame), values, atol=1e-9, rtol=0)
            if name in predictions:
                named = values[:, [own is not None for own in model.classes]]
                np.testing.assert_allclose(
                    predictions[f"{name}_probability"], named.max(axis=1), atol=1e-9, rtol=0
                )
            assert np.ptp(values, axis=0).max() > 1e-6


def with_surprises(frame):
    """Unseen states and nulls, in columns with and without a Missing neuron."""
    return frame.with_columns(
        pl.when(ROW % 5 == 0)
        .then(pl.lit("new"))
        .when(ROW % 5 > 1)
        .then(pl.col("plan", "region"))
        .name.keep(),
        pl.when(ROW % 3 > 0).then(pl.col("age", "income")),
    )


@pytest.mark.parametrize("nulls", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
def test_classes(classes, nulls):
    frame = customers(900, classes=classes, nulls=nulls)
    mining = oddsmith.mine(frame, "y")
    assert_rebuilt(mining, frame)
    assert_rebuilt(mining, with_surprises(frame))


@pytest.mark.parametrize("nulls", [False, True])
def test_several_targets_of_every_kind(nulls):
    frame = customers(900, classes=3, nulls=nulls).with_columns(
        spend=pl.col("age") * 3 + pl.col("y") * 20 + ROW % 17,
        level=pl.col("age") + ROW % 9,
        flat=pl.when(ROW % 4 > 0).then(7.5),
    )
    columns = {"level": Discretized("equal_areas", 3), "age": Discretized(), "plan": Discrete(2)}
    mining = oddsmith.mine(frame, ["y", "income", "region"], ["spend", "level"], columns=columns)
    assert_rebuilt(mining, frame)
    assert_rebuilt(mining, with_surprises(frame))


@pytest.mark.parametrize(
    "values", [(), ["qty"], ["size"], {"qty": Discretized("equal_areas", 3), "size": None}], ids=str
)
def test_nested_tables(values):
    cases, lines = orders(700)
    everywhere = cases.select(
        "order", item=pl.lit("bag"), qty=ROW % 3, size=pl.Series(["S", "M"] * 350)
    )
    lines = pl.concat(
        [lines.with_columns(pl.when(ROW % 9 > 0).then(pl.col("qty", "size"))), everywhere]
    )
    columns = {"items": Nested(lines, key="item", on="order", values=values)}
    mining = oddsmith.mine(cases, "y", columns=columns)
    assert_rebuilt(mining, with_lists(cases, lines, "qty", "size"))
    fewer = lines.filter(ROW % 2 == 0).with_columns(pl.col("size").replace("S", "XL"))
    assert_rebuilt(mining, with_lists(cases, fewer, "qty", "size"))


@pytest.mark.parametrize("values", [(), ["qty"]])
def test_a_predictable_nested_table(values):
    cases, lines = orders(700)
    frame = with_lists(cases, lines, "qty").drop("order")
    mining = oddsmith.mine(
        frame, ["items", "y"], columns={"items": Nested(key="item", values=values)}
    )
    assert len(mining.targets) == 9
    assert_rebuilt(mining, frame)


def test_a_sparse_matrix():
    random = np.random.default_rng(0)
    dense = random.normal(3, 1, (800, 6)) * (random.random((800, 6)) < 0.15)
    dense[:, 0] = random.logistic(size=800) < dense[:, 1] - dense[:, 2]
    mining = oddsmith.mine(sparse.csr_array(dense), "x0")
    cases = [{f"x{j}": value for j, value in enumerate(row)} for row in dense.tolist()]
    assert_rebuilt(mining, sparse.csr_array(dense), cases)


def test_the_weights_are_ridge_on_the_documented_z_scores():
    """With a neuron for every state the design is singular, and ridge takes the least norm."""
    from sklearn.linear_model import LogisticRegression, Ridge

    cases, lines = orders(600)
    frame = with_lists(cases, lines).drop("order").with_columns(x=np.sin(np.arange(600)))
    frame = frame.with_columns(spend=pl.col("x") + pl.col("y") + ROW % 5)
    mining = oddsmith.mine(frame, predict_only=["y", "spend"], parameters=Parameters(0))
    held = np.array(
        [[f"p{k}" in (own or ()) for k in range(8)] for own in frame["items"].to_list()]
    )
    both = np.stack([held, ~held], axis=2).reshape(600, -1)
    raw = np.column_stack([frame["region"].to_dummies().to_numpy(), both, frame["x"]])
    z, spend = (raw - raw.mean(axis=0)) / raw.std(axis=0), frame["spend"].to_numpy()
    logistic = LogisticRegression(alpha=600 * 1e-6, solver="newton-cholesky", tol=1e-12).fit(
        z, frame["y"]
    )
    linear = Ridge(600 * 1e-6).fit(z, (spend - spend.mean()) / spend.std())
    _, yes, number = (
        [float(row["ATTRIBUTE_VALUE"]) for row in node["NODE_DISTRIBUTION"][:-1]]
        for node in nodes_of(mining.content(), 23)
    )
    np.testing.assert_allclose(yes, [*logistic.coef_[0], *logistic.intercept_], atol=1e-5)
    np.testing.assert_allclose(number, [*linear.coef_, linear.intercept_], atol=1e-5)
    last = nodes_of(mining.content(), 23)[-1]["NODE_DISTRIBUTION"][-1]
    residuals = spend - spend.mean() - spend.std() * linear.predict(z)
    assert (float(last["ATTRIBUTE_VALUE"]), last["VARIANCE"]) == pytest.approx(
        (spend.mean(), residuals.var())
    )


def test_the_shape_of_the_graph():
    frame = customers(400, classes=3, nulls=True).with_columns(other=ROW % 2)
    content = oddsmith.mine(frame, "plan", ["y", "other"], name="Plans").content()
    assert content.columns[:7] == [
        *["MODEL_CATALOG", "MODEL_SCHEMA", "MODEL_NAME", "ATTRIBUTE_NAME"],
        *["NODE_NAME", "NODE_UNIQUE_NAME", "NODE_TYPE"],
    ]
    assert (content.width, set(content["MODEL_NAME"])) == (21, {"Plans"})
    # age; three plans; income and its Missing; four regions and theirs.
    assert content["NODE_TYPE"].to_list() == [
        *[1, 24, 18, *[21] * 11],
        *[17, 19, 20, 23, 23, 23],
        *[17, 19, 20, *[23] * 5],
    ]
    nodes = {node["NODE_UNIQUE_NAME"]: node for node in content.to_dicts()}
    assert nodes["6000000000000000a"]["NODE_DESCRIPTION"] == "region=Missing"
    assert nodes["80000000100000004"]["PARENT_UNIQUE_NAME"] == "50000000100000000"
    assert nodes["40000000100000000"]["PARENT_UNIQUE_NAME"] == "20000000100000000"
    root = nodes["0" * 17]
    assert (root["CHILDREN_CARDINALITY"], root["PARENT_UNIQUE_NAME"]) == (4, None)
    assert not any(node["NODE_DISTRIBUTION"] for node in nodes.values() if node["NODE_TYPE"] < 21)

    def sources(name):
        rows = nodes[name]["NODE_DISTRIBUTION"][:-2]
        return {nodes[row["ATTRIBUTE_NAME"]]["ATTRIBUTE_NAME"] for row in rows}

    assert sources("80000000000000000") == {"age", "income", "region"}
    assert sources("80000000100000000") == {"age", "plan", "income", "region"}
    three = [
        [float(r["ATTRIBUTE_VALUE"]) for r in nodes[f"8{i:016x}"]["NODE_DISTRIBUTION"][:-1]]
        for i in range(3)
    ]
    np.testing.assert_allclose(np.sum(three, axis=0), 0, atol=1e-12)


def test_marginal_statistics_cover_all_the_cases():
    frame = customers(400, nulls=True)
    content = oddsmith.mine(frame, "y", parameters=Parameters(sample_size=50)).content()
    rows = pl.DataFrame(nodes_of(content, 24)[0]["NODE_DISTRIBUTION"])
    income, filled = frame["income"], frame["income"].count()
    missing, value = rows.filter(ATTRIBUTE_NAME="income").drop("ATTRIBUTE_NAME").rows()
    assert missing == pytest.approx(("Missing", 400 - filled, 1 - filled / 400, 0, 1))
    assert (float(value[0]), *value[1:]) == pytest.approx(
        (income.mean(), filled, filled / 400, income.var(0), 3)
    )
    ones = frame["y"].sum()
    assert rows.filter(ATTRIBUTE_NAME="y").select(
        "ATTRIBUTE_VALUE", "SUPPORT", "VALUETYPE"
    ).rows() == [
        ("Missing", 0, 1),
        ("0", 400 - ones, 4),
        ("1", ones, 4),
    ]


def test_past_500_outputs_another_subnetwork_starts():
    lists = [list(range(row % 2, 251, 2)) for row in range(60)]
    frame = pl.DataFrame({"x": np.arange(60) % 7, "items": lists})
    content = oddsmith.mine(frame, predict_only="items").content()
    assert content.filter(NODE_TYPE=20)["CHILDREN_CARDINALITY"].to_list() == [500, 2]


def test_rules_are_xml_whatever_the_names():
    odd = '<a b="c">&\x01'
    frame = customers(200).select("y", pl.col("age").alias(odd), pl.col("plan").replace("pro", odd))
    number, state, *_ = (
        node["NODE_RULE"] for node in nodes_of(oddsmith.mine(frame, "y").content(), 21)
    )
    rule, mean, deviation = ElementTree.fromstring(number), frame[odd].mean(), frame[odd].std(0)
    assert (rule.tag, rule.get("field")) == ("NormContinuous", odd[:-1] + "\ufffd")
    points = [float(point.get(field)) for point in rule for field in ("orig", "norm")]
    assert points == pytest.approx([mean - deviation, -1, mean + deviation, 1])
    assert ElementTree.fromstring(state).attrib == {"field": "plan", "value": odd[:-1] + "\ufffd"}
