"""Summaries, charts and the commands."""

import io
import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from support import customers

import oddsmith
from oddsmith.cli import main

ODD = ["<script>alert(1)</script>", "a.b['c'] \"d\" & \\e", "bell\x07"]
FRAME = customers(5000, classes=3)
NAMED = FRAME.with_columns(pl.col("y").rank("dense").replace_strict([1, 2, 3], ODD).alias("<b>"))
MANY = oddsmith.evaluate(oddsmith.fit(NAMED.drop("y"), "<b>"), NAMED)
TWO = customers(500).with_columns(w=pl.int_range(pl.len()) % 3 + 1)
KINDS = ["roc", "precision_recall", "gains", "lift", "ks", "calibration", "correct"]


def texts(chart):
    return [node.text for node in ElementTree.fromstring(chart._repr_svg_()).iter() if node.text]


def points(chart):
    spec = chart.altair.to_dict()
    held = [*spec.get("datasets", {}).values()]
    held += [layer.get("data", {}).get("values", []) for layer in [spec, *spec["layer"]]]
    return [row for rows in held for row in rows]


def test_users_text_stays_text():
    assert {*ODD[:2], "bell\\x07"} <= set(texts(MANY.chart("roc")))
    for result in (MANY, MANY.for_class(ODD[0])):
        assert "<script>" not in result._repr_html_()
        assert "&lt;script&gt;" in result._repr_html_()
        assert "\x07" not in str(result)
        assert f"{result.auc:.4f}" in str(result)


@pytest.mark.parametrize("kind", KINDS)
def test_charts_of_classes_are_bounded(kind):
    assert 10 <= len(points(MANY.chart(kind))) < 1000
    chart = MANY.for_class(ODD[1]).chart(kind)
    assert 10 <= len(points(chart)) < 320
    assert any("'<b>'" in text for text in texts(chart))


def test_a_thinned_curve_keeps_its_area():
    one = MANY.for_class(ODD[0])
    curve = one.roc(300)
    area = np.trapezoid(curve["true_positive_rate"], curve["false_positive_rate"])
    assert area == pytest.approx(one.auc, abs=1e-3)


def test_charts_of_numbers_hold_counts_and_no_rows():
    mined = oddsmith.mine(FRAME, "age")
    for kind in ("scatter", "errors"):
        chart = oddsmith.evaluate(mined, FRAME).chart(kind)
        assert sum(row.get("cases", 0) for row in points(chart)) == 5000
        assert len(points(chart)) <= 1602
        assert "Predicted" in texts(chart)
    assert "plus" in texts(oddsmith.stability(mined, FRAME, FRAME[:500]).chart("plan"))


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    TWO.write_csv("data.csv")
    TWO[:200].drop("w").write_csv("plain.csv")
    oddsmith.fit(TWO, "y", weights="w").save("model.json")

    def call(line):
        main(line.split())
        return capfd.readouterr().out

    return call


def test_the_command(run, tmp_path):
    found = json.loads(run("evaluate model.json data.csv --json --revenue 9 --cost 4"))
    y, p = TWO["y"], oddsmith.load("model.json").predict_proba(TWO)[:, 1]
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, p, sample_weight=TWO["w"]))
    assert found["profit"]["profit"] > 0
    assert f"{found['auc']:.4f}" in run("evaluate model.json data.csv")
    table = run("evaluate model.json plain.csv --unweighted --threshold 0.3 --table by_class")
    recall = metrics.recall_score(y[:200] == y.max(), p[:200] > 0.3)
    assert pl.read_csv(io.StringIO(table))["recall"][1] == pytest.approx(recall)
    run("evaluate model.json data.csv --revenue 9 --cost 4 --chart roc=a.png --chart profit=b.svg")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "Profit" in (tmp_path / "b.svg").read_text()
    shifts = json.loads(run("stability model.json data.csv plain.csv --json"))
    assert shifts["psi"] == oddsmith.stability(oddsmith.load("model.json"), TWO, "plain.csv").psi


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("plain.csv", "--unweighted"),
        ("data.csv --chart roc=a.pdf", ".png or .svg"),
        ("data.csv --positive maybe", "not a class"),
        ("data.csv --revenue 3", "2"),
        ("data.csv --json --table lift", "2"),
    ],
)
def test_the_command_refuses(run, line, status):
    with pytest.raises(SystemExit) as stop:
        run(f"evaluate model.json {line}")
    assert status in str(stop.value.code)


def test_measuring_imports_no_charts():
    script = "import sys, oddsmith; oddsmith.evaluate, oddsmith.stability; print(*sys.modules)"
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "oddsmith.evaluation.classes" in found.stdout.split()
    assert not {"altair", "vl_convert"} & set(found.stdout.split())
