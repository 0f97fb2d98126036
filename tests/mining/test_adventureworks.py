"""Microsoft's tutorials, and the figures that it published for them."""

import io

import numpy as np
import polars as pl
import pytest
from rebuild import nodes_of
from support import SHARED, needs_shared

import oddsmith
from oddsmith import Cases, Discretized, Nested, OddsmithWarning
from oddsmith.cli import main

pytestmark = needs_shared

CALLS, MAIL, PROSPECTS, ORDERS, LINES = (
    str(SHARED / "adventureworks" / f"{name}.csv")
    for name in (
        "FactCallCenter",
        "vTargetMail",
        "ProspectiveBuyer",
        "vAssocSeqOrders",
        "vAssocSeqLineItems",
    )
)


def service_grade(spec):
    columns = {
        "FactCallCenterID": "key",
        "DateKey": "ignore",
        "Date": "ignore",
        "ServiceGrade": spec,
    }
    return oddsmith.mine(CALLS, predict_only="ServiceGrade", columns=columns)


def statistics(mining, name):
    rows = nodes_of(mining.content(), 24)[0]["NODE_DISTRIBUTION"]
    return [row for row in rows if row["ATTRIBUTE_NAME"] == name][1:]


def first_histogram(mining):
    return mining.histogram(CALLS, "ServiceGrade").filter(row=0)


def test_equal_area_cuts_and_counts():
    rows = statistics(service_grade(Discretized("equal_areas", 4)), "ServiceGrade")
    assert [(row["ATTRIBUTE_VALUE"], row["SUPPORT"], row["VALUETYPE"]) for row in rows] == [
        ("< 0.07", 26, 5),
        ("0.07 - 0.09", 22, 5),
        ("0.09 - 0.12", 36, 5),
        (">= 0.12", 36, 5),
    ]


def test_the_printed_cluster_cuts_give_the_printed_counts():
    cuts = [0.0748051948, 0.09716216215, 0.13297297295, 0.167499999975]
    rows = statistics(service_grade(Discretized(cuts=cuts)), "ServiceGrade")
    assert [row["SUPPORT"] for row in rows] == [34, 27, 39, 10, 10]


def test_the_histogram_of_three_buckets():
    mining = service_grade(Discretized(cuts=[0.0871153846125, 0.13033898305]))
    assert [row["SUPPORT"] for row in statistics(mining, "ServiceGrade")] == [48, 52, 20]
    *buckets, missing = first_histogram(mining).sort("value", nulls_last=True).to_dicts()
    printed = [  # value, support, probability, adjusted probability
        (0.05855769230625, 31.7098880800703, 0.377498667619885, 0.020882020060454),
        (0.10872718383125, 35.7246504770641, 0.425293458060287, 0.0170168360030293),
        (0.170169491525, 15.6109159883202, 0.185844237956192, 0.0661386571386049),
    ]
    # The probabilities depend on the weights, but their ratios to the other figures do not.
    for own, (value, support, probability, adjusted) in zip(buckets, printed, strict=True):
        assert own["value"] == pytest.approx(value, rel=1e-12)
        assert own["support"] / own["probability"] == pytest.approx(
            support / probability, rel=1e-12
        )
        assert own["adjusted_probability"] / own["probability"] == pytest.approx(
            adjusted / probability, rel=1e-12
        )
    assert missing["support"] == pytest.approx(0.954545454545455, rel=1e-12)
    assert missing["probability"] == missing["adjusted_probability"] == pytest.approx(1 / 88)


def test_the_continuous_histogram():
    mining = service_grade("continuous")
    (row,) = statistics(mining, "ServiceGrade")
    assert (row["SUPPORT"], float(row["ATTRIBUTE_VALUE"])) == pytest.approx((120, 0.09875))
    value, missing = (
        first_histogram(mining)
        .select("support", "probability", "adjusted_probability", "variance")
        .rows()
    )
    assert value[:3] == pytest.approx((83.0232558139535, 85 / 86, 0), rel=1e-12)
    assert missing == pytest.approx((0.976744186046512, 1 / 86, 1 / 86, 0), rel=1e-12)
    assert 0.0005 < value[3] < row["VARIANCE"] == pytest.approx(0.001579, abs=1e-6)


def test_the_viewers_ranges():
    table = service_grade(Discretized("equal_areas", 4)).discrimination("ServiceGrade", 0.05, 0.15)
    own = table.filter(attribute="AverageTimePerIssue")
    assert own.select("value", "favors").rows()[:2] == [
        ("89.087 - 120.000", ">= 0.12"),
        ("44.000 - 70.597", "< 0.07"),
    ]


def run(capfd, *arguments):
    capfd.readouterr()
    main(list(map(str, arguments)))
    return capfd.readouterr()


def assert_same(printed, frame):
    found = pl.read_csv(io.StringIO(printed.out), schema=frame.schema)
    assert found.drop(pl.selectors.float()).equals(frame.drop(pl.selectors.float()))
    np.testing.assert_allclose(
        found.select(pl.selectors.float()), frame.select(pl.selectors.float())
    )


def test_bike_buyers_scored_on_prospects(tmp_path, capfd):
    columns = {"CustomerKey": "key", "GeographyKey": "ignore", "Age": "discretized"}
    mining = oddsmith.mine(MAIL, "BikeBuyer", columns=columns)
    assert (mining.n_fitted, mining.n_held_out, mining.n_unused) == (10_000, 5545, 2939)
    assert [row["SUPPORT"] for row in statistics(mining, "BikeBuyer")] == [9352, 9132]
    assert mining.holdout_loss["BikeBuyer"] < 0.65
    rename = {"Education": "EnglishEducation", "Occupation": "EnglishOccupation"}
    with pytest.warns(OddsmithWarning) as caught:
        scores = mining.predict(Cases(PROSPECTS, rename=rename), keep="LastName")
    absent, unseen = (str(warning.message) for warning in caught)
    assert "'CommuteDistance', 'Region' and 'Age'" in absent
    assert "'Partial Co'" in unseen
    assert scores.height == 2059
    assert 0.2 < scores["BikeBuyer"].mean() < 0.8

    options = [
        "--key",
        "CustomerKey",
        "--ignore",
        "GeographyKey",
        "--discretized",
        "Age",
        "-p",
        "BikeBuyer",
        "-o",
    ]
    printed = run(capfd, "mine", MAIL, *options, tmp_path / "m.json").out
    assert printed == f"{mining}\n".replace("`inputs`", "--inputs")
    options = ["--keep", "LastName", "--rename", *map("=".join, rename.items())]
    assert_same(run(capfd, "predict", tmp_path / "m.json", PROSPECTS, *options), scores)


@pytest.mark.parametrize(
    ("spec", "option"),
    [
        ("continuous", "--continuous ServiceGrade"),
        (Discretized("equal_areas", 4), "--discretized ServiceGrade=equal_areas:4"),
        (Discretized("clusters"), "--discretized ServiceGrade=CLUSTERS"),
    ],
)
def test_service_grade_from_the_command_line(spec, option, tmp_path, capfd):
    mining, path = service_grade(spec), tmp_path / "m.json"
    options = f"--key FactCallCenterID --ignore DateKey,Date --predict-only ServiceGrade {option}"
    run(capfd, "mine", CALLS, *options.split(), "-o", path)
    assert_same(run(capfd, "predict", path, CALLS), mining.predict(CALLS))
    printed = run(capfd, "predict", path, CALLS, "--histogram", "ServiceGrade")
    assert_same(printed, mining.histogram(CALLS, "ServiceGrade"))
    printed = run(capfd, "show", path, "--discrimination", "ServiceGrade=0.04", "--against", "0.2")
    assert_same(printed, mining.discrimination("ServiceGrade", 0.04, 0.2))


def test_baskets(tmp_path, capfd):
    columns = {
        "OrderNumber": "key",
        "CustomerKey": "ignore",
        "Products": Nested(LINES, key="Model"),
    }
    mining = oddsmith.mine(ORDERS, "Products", columns=columns)
    shares = [
        statistics(mining, f"Products({name})")[0]["PROBABILITY"]
        for name in ("Sport-100", "Water Bottle", "Patch kit")
    ]
    assert shares == pytest.approx([0.2903, 0.1918, 0.1416], abs=5e-5)
    case = {"Region": "Europe", "IncomeGroup": "High", "Products": ["Road Bottle Cage", "Road-750"]}
    assert mining.predict(case)["Products"].item() == "Water Bottle"

    nested, path = ["--nested", f"Products={LINES}"], tmp_path / "m.json"
    options = [
        "--key",
        "OrderNumber",
        "--ignore",
        "CustomerKey",
        "-p",
        "Products",
        "--nested-key",
        "Model",
        "-o",
    ]
    run(capfd, "mine", ORDERS, *nested, *options, path)
    printed = run(capfd, "predict", path, ORDERS, *nested, "--recommend", "Products", "--top", 2)
    assert_same(printed, mining.recommend(Cases(ORDERS, {"Products": LINES}), "Products", 2))
