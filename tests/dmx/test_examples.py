"""The three scripts run whole, and predict as `mine` does."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import confusion_matrix, log_loss
from support import SHARED, needs_shared

import oddsmith
from oddsmith import Cases, Discretized, Nested, Parameters, dmx

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"

pytestmark = pytest.mark.filterwarnings("ignore:Inputs that are absent")


@pytest.fixture(scope="module", params=["generated", pytest.param("real", marks=needs_shared)])
def folder(request, tmp_path_factory):
    if request.param == "real":
        return SHARED / "adventureworks"
    folder = tmp_path_factory.mktemp("warehouse")
    subprocess.run([sys.executable, EXAMPLES / "make_warehouse.py", folder], check=True)
    return folder


def results(script, folder):
    connection = dmx.connect(sources={"Adventure Works DW": folder})
    return connection, list(connection.results((EXAMPLES / script).read_text()))


def smoothed(chance, model, n_states):
    return (model.n_fitted * np.asarray(chance) + 1) / (model.n_fitted + n_states + 1)


def test_the_mailing(folder):
    connection, (best, accuracy) = results("mailing.dmx", folder)
    people = pl.read_csv(folder / "vTargetMail.csv").rename({"EnglishOccupation": "Occupation"})
    held = connection.query(
        "SELECT [Customer Key] FROM [Targeted Mailing].CASES WHERE IsTestCase()"
    )
    assert held.height == min(5000, people.height * 30 // 100)
    is_held = pl.col("CustomerKey").is_in(held.to_series().to_list())
    counts = dict.fromkeys(["TotalChildren", "NumberCarsOwned"], "discrete")
    known = ["MaritalStatus", "Gender", "YearlyIncome", "Occupation", *counts]

    def mined(name, inputs, columns, **options):
        columns |= counts
        return oddsmith.mine(
            people.filter(~is_held),
            "BikeBuyer",
            inputs=inputs,
            columns=columns,
            name=name,
            **options,
        )

    models = {
        "All Inputs": mined(
            "All Inputs",
            [*known, "CommuteDistance", "Region", "Age"],
            {"Age": Discretized("equal_areas", 6)},
        ),
        "Prospects": mined("Prospects", known, {}, parameters=Parameters(20)),
    }
    expected = models["Prospects"].predict(
        pl.read_csv(folder / "ProspectiveBuyer.csv"), "ProspectiveBuyerKey"
    )
    expected = expected.filter(BikeBuyer=1)
    chances = dict(expected["ProspectiveBuyerKey", "BikeBuyer_probability"].rows())
    for own in ([chances[key] for key in best[:, 0]], sorted(chances.values())[:-21:-1]):
        np.testing.assert_allclose(best["Chance"], smoothed(own, models["Prospects"], 2))

    tested = people.filter(is_held)
    for name, model in models.items():
        p = model["BikeBuyer"].predict_proba(tested)[:, 1]
        (tn, fp), (fn, tp) = confusion_matrix(tested["BikeBuyer"], p > 0.5)
        found = accuracy.filter(ModelName=name)["Value"][:5]
        np.testing.assert_allclose(found, [tp, fp, tn, fn, -log_loss(tested["BikeBuyer"], p)])


def test_the_call_centre(folder):
    _, (buckets, weights, estimate, histogram, folds) = results("call_centre.dmx", folder)
    shifts = pl.read_csv(folder / "FactCallCenter.csv")
    inputs = ["WageType", "Shift", "TotalOperators", "Calls", "AverageTimePerIssue"]
    case = {"WageType": "holiday", "Shift": "AM", "AverageTimePerIssue": 100}

    def mined(name, spec):
        options = {"inputs": inputs, "columns": {"ServiceGrade": spec}, "name": name}
        return oddsmith.mine(shifts, predict_only="ServiceGrade", **options)

    grade, bands = mined("Grade", "continuous"), mined("Bands", Discretized("equal_areas", 4))
    expected = grade.histogram(case, "ServiceGrade")["value", "stdev"].row(0)
    assert estimate.row(0) == pytest.approx(expected)
    expected = bands.histogram(case, "ServiceGrade").drop("row", "bucket")
    np.testing.assert_allclose(histogram.to_numpy(), expected.to_numpy())
    ordered = shifts["ServiceGrade"].sort()
    assert buckets["Low"].to_list() == [None, *ordered[:: len(ordered) // 4]]
    assert weights.height == 2 + shifts["Shift"].n_unique() + 3 + 2
    assert folds["PartitionSize"].to_list() == [shifts.height // 3] * 9


def test_the_baskets(folder):
    _, (offers, best) = results("baskets.dmx", folder)
    orders, lines = (pl.read_csv(folder / f"vAssocSeq{own}.csv") for own in ("Orders", "LineItems"))
    columns = {"OrderNumber": "key", "Products": Nested(lines, "Model")}
    model = oddsmith.mine(
        orders["OrderNumber", "Region"], "Products", columns=columns, name="Baskets"
    )
    basket = {"Region": "Europe", "Products": ["Water Bottle", "Patch kit"]}
    expected = model.recommend(basket, "Products", 3)
    assert offers["Offer.Model"].to_list() == expected["value"].to_list()
    np.testing.assert_allclose(
        offers["Offer.$PROBABILITY"], smoothed(expected["probability"], model, 1)
    )
    expected = model.predict(Cases(orders, {"Products": lines}), "OrderNumber")
    assert best[:, :2].rows() == expected[:10, :2].rows()
    np.testing.assert_allclose(best[:, 2], smoothed(expected[:10, 2], model, 1))
