"""PMML, scored by JPMML."""

import datetime as dt
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from support import customers, orders, with_lists

import oddsmith
from oddsmith import Discretized, export
from oddsmith.export import ExportError


@pytest.fixture(scope="module")
def evaluator_of(java):
    """Java runs in a process of its own, which listens on loopback."""
    from jpmml_evaluator import make_evaluator
    from jpmml_evaluator.py4j import Py4JBackend

    backend = Py4JBackend()
    yield lambda document: make_evaluator(document.encode(), backend)
    Py4JBackend.destroyGateway()


def scored(evaluator, rows):
    import pandas as pd

    cells = {
        name: [str(cell) if isinstance(cell, dt.date) else cell for cell in cells]
        for name, cells in rows.to_dict(as_series=False).items()
    }
    return evaluator.evaluateAll(pd.DataFrame(cells, dtype=object), False, parallelism=1)


def test_the_scores_are_the_models(case, evaluator_of):
    found = scored(evaluator_of(export.pmml(case.model, column=case.column)), case.rows)
    assert "errors" not in found, found["errors"].dropna().iloc[0]
    if case.is_continuous:
        case.check(found[["prediction"]])
        return
    model = case.model if case.column is None else case.model[case.column]
    case.check(found[oddsmith.score(model, case.rows.clear()).columns[1:]])


def test_a_row_that_python_refuses_has_no_score(evaluator_of):
    frame = customers().with_columns(
        shift=pl.col("age") / 50, day=(pl.col("income") % 99).cast(int).cast(pl.Date)
    )
    evaluator = evaluator_of(export.pmml(oddsmith.fit(frame, "y", offset="shift")))
    rows = frame.head(5).with_columns(
        age=pl.Series([np.inf, 30, 30, 30, 30]),
        shift=pl.Series([0.0, None, 0.0, 0.0, 0.0]),
        day=pl.Series(
            [*["1970-02-01"] * 2, "02/01/1970", "1970-02-01 10:00+02:00", "1970-02-01T10:00Z"]
        ),
    )
    assert scored(evaluator, rows)["p_1"].isna().tolist() == [True] * 4 + [False]


def test_dates_are_counted_as_the_calendar_does(evaluator_of):
    frame = customers().select("y", day=(pl.col("income") - 2e4).cast(int).cast(pl.Date))
    model = oddsmith.fit(frame, "y")
    starts = [
        dt.date(year, month, 1) for year in (1900, 2000, 2023, 2100) for month in range(1, 13)
    ]
    rows = pl.DataFrame({"day": [*starts, *(day - dt.timedelta(1) for day in starts)]})
    evaluator = evaluator_of(export.pmml(model))
    found = scored(evaluator, rows)[["p_0", "p_1"]]
    np.testing.assert_allclose(found, model.predict_proba(rows), rtol=0, atol=1e-12)
    wrong = pl.DataFrame({"day": ["19753", "2024-13-01", "2024-04-31", "2024-00-10"]})
    assert scored(evaluator, wrong)["errors"].notna().all()


def test_names_like_its_own_are_kept_apart(evaluator_of):
    frame = customers().rename({"age": "step_0_trimmed", "y": "p_1"})
    model = oddsmith.fit(frame, "p_1")
    found = scored(evaluator_of(export.pmml(model)), frame)[["p_0", "p_1"]]
    np.testing.assert_allclose(found, model.predict_proba(frame), rtol=0, atol=1e-9)


def test_hostile_text_stays_text(cases):
    model = cases("hostile").model
    root = ElementTree.fromstring(export.pmml(model).encode())
    assert (root.tag, root.get("version")) == ("{http://www.dmg.org/PMML-4_4}PMML", "4.4")
    names = [field.get("name") for field in root.iterfind(".//{*}DataField")]
    assert names == ["y", *model.encoding.by_name]


def test_what_it_cannot_express_is_refused():
    frame = customers()
    with pytest.raises(ExportError, match="the nested table 'items'"):
        export.pmml(oddsmith.fit(with_lists(*orders()), "y"))
    with pytest.raises(ExportError, match="the buckets of 'plan'"):
        export.pmml(oddsmith.fit(frame, "y", columns={"plan": Discretized()}))
    with pytest.raises(ExportError, match=r"control character in 'basic\\x07'"):
        export.pmml(oddsmith.fit(frame.with_columns(pl.col("plan") + "\a"), "y"))
    with pytest.raises(ExportError, match="the input 'p_1' would have the name of a result"):
        export.pmml(oddsmith.fit(frame.rename({"age": "p_1"}), "y"))
