"""ONNX, run by onnxruntime."""

import json
import os
import sys

import numpy as np
import onnx
import polars as pl
import pytest
from support import customers, orders, with_lists

import oddsmith
from oddsmith import Discrete, Discretized, Penalty, export
from oddsmith.export import ExportError


def scored(proto, rows):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnx.checker.check_model(proto, full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    feed = {}
    for given in session.get_inputs():
        cells = rows[given.name]
        if given.type == "tensor(string)":
            feed[given.name] = cells.fill_null("").to_numpy()
            continue
        if cells.dtype.is_temporal():
            feed[given.name] = cells.dt.epoch("us").to_numpy() / 86_400e6
        else:
            feed[given.name] = cells.cast(pl.Float64).to_numpy()
    (result,) = session.run([proto.graph.output[0].name], feed)
    return result


def test_a_float32_is_widened_by_way_of_its_text():
    rate = pl.col("plan").replace_strict({"basic": 0.1, "plus": 0.7, "pro": 2.5})
    frame = customers().select("y", rate=rate.cast(pl.Float32))
    for spec in ("discrete", Discretized(cuts=[0.7, 1])):
        model = oddsmith.fit(frame, "y", columns={"rate": spec})
        found = scored(export.onnx(model), frame.cast({"rate": pl.String}))
        np.testing.assert_allclose(found, model.predict_proba(frame), rtol=0, atol=1e-9)


def test_the_scores_are_the_models(case):
    proto = export.onnx(case.model, column=case.column)
    found = scored(proto, case.rows)
    name = "prediction" if case.is_continuous else "probabilities"
    assert ([own.name for own in proto.graph.output], found.dtype) == ([name], np.float64)
    case.check(found[:, None] if case.is_continuous else found)


def test_it_names_its_inputs_and_classes(cases):
    model = cases("hostile").model
    proto = export.onnx(model)
    assert [own.name for own in proto.graph.input] == list(model.encoding.by_name)
    properties = {own.key: own.value for own in proto.metadata_props}
    assert json.loads(properties["classes"]) == list(model.classes)


def test_no_rows_give_no_scores(cases):
    model, rows, _ = cases("everything 1")
    assert scored(export.onnx(model), rows.clear()).shape == (0, 3)


def test_a_row_that_python_refuses_has_no_score():
    frame = customers().with_columns(shift=pl.col("age") / 50)
    proto = export.onnx(oddsmith.fit(frame, "y", offset="shift"))
    rows = frame.head(4).with_columns(
        age=pl.Series([np.inf, -1e71, 30, 30]), shift=pl.Series([0.0, 0.0, None, 0.0])
    )
    assert np.isnan(scored(proto, rows)).tolist() == [[True, True]] * 3 + [[False, False]]


def test_what_it_cannot_express_is_refused():
    frame = customers()
    with pytest.raises(ExportError, match="the nested table 'items'"):
        export.onnx(oddsmith.fit(with_lists(*orders()), "y"))
    with pytest.raises(ExportError, match="the buckets of 'plan'"):
        export.onnx(oddsmith.fit(frame, "y", columns={"plan": Discretized()}))
    with pytest.raises(ExportError, match="an input named 'probabilities'"):
        export.onnx(oddsmith.fit(frame.rename({"age": "probabilities"}), "y"))
    with pytest.raises(ExportError, match="No column has an effect on 'y'"):
        export.onnx(oddsmith.fit(frame, "y", penalty=Penalty(9, l1_ratio=1)))
    blank = frame.with_columns(pl.col("plan").replace("pro", ""))
    with pytest.raises(ExportError, match="in 'plan' it is a state"):
        export.onnx(oddsmith.fit(blank, "y", columns={"plan": Discrete(exact=True)}))


def test_without_the_package_it_names_the_extra(cases, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ExportError, match=r"pip install 'oddsmith\[onnx\]'"):
        export.onnx(cases("lasso").model)
