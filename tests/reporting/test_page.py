"""What the file says, what it leaves out, where it is written, and its charts from Python."""

import html
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from support import customers

import oddsmith
from oddsmith.cli import main

FRAME = customers(nulls=True)
MODEL = oddsmith.fit(FRAME, "y")
NEW = customers(400, seed=1, nulls=True)
REPORT = oddsmith.report(MODEL, NEW)
SMALL = oddsmith.fit(FRAME, "y", inputs=["plan"])


def words(report):
    text = re.sub(r"<(script|style).*?</\1>|<[^>]+>", " ", report.html, flags=re.DOTALL)
    return " ".join(html.unescape(text).split())


def test_the_parts_come_in_order_and_show_what_evaluate_finds():
    text, result = words(REPORT), oddsmith.evaluate(MODEL, NEW)
    parts = ["Read this first", *map(str, MODEL.notes), "What matters most", "Odds ratios"]
    parts += ["The effect of each", f"AUC {result.auc:.3f}", f"Accuracy {result.accuracy:.1%}"]
    parts += ["ROC curve", "Lift", "Calibration", "Profit, as an example", "amounts are made up"]
    parts += ["Classification matrix", "What favors each outcome", "What if?"]
    assert re.search(".*".join(map(re.escape, parts)), text)
    is_one = MODEL.predict(NEW) == 1
    cells = [
        ((is_one == row) & (NEW["y"] == own).to_numpy()).sum() for row in (0, 1) for own in (0, 1)
    ]
    assert "Predicted 0 1 0 {} {} 1 {} {}".format(*cells) in text
    assert "Not known to be new rows" in text
    assert "default-src 'none'" in REPORT.html
    assert "unsafe" not in REPORT.html


def test_stated_rows_and_stakes():
    text = words(oddsmith.report(SMALL, NEW, rows="new", revenue=9, cost=4))
    best = oddsmith.evaluate(SMALL, NEW).profit(9, 4)
    assert "Measured on new rows, as the author states" in text
    assert f"profit peaks at {best.profit:,.0f}" in text
    assert "made up" not in text


def test_the_training_table_of_a_mining_model_is_recognised():
    mined = oddsmith.mine(FRAME, predict_only=["y", "age"])
    with pytest.raises(oddsmith.DataError, match="they are the training table"):
        oddsmith.report(mined, FRAME, rows="new")
    assert list(oddsmith.report(mined, NEW.drop("age"), rows="new").evaluations) == ["y"]
    with pytest.raises(oddsmith.DataError, match="'y'"):
        oddsmith.report(mined, NEW.drop("age", "y"))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"penalty": oddsmith.Penalty(0.01, 1)}, "There are no intervals: the lasso"),
        ({"penalty": oddsmith.Penalty(0.01)}, "the intervals are only a guide"),
        ({"penalty": oddsmith.Penalty(9, 1)}, "No input moves"),
        ({"interactions": [("age", "plan")]}, "“age” and “plan” interact"),
        ({"intercept": False}, "With no intercept, “plan” has no reference value"),
    ],
)
def test_what_a_model_lacks_is_explained(options, said):
    text = words(oddsmith.report(oddsmith.fit(FRAME, "y", inputs=["age", "plan"], **options)))
    assert said in text
    assert "Not measured" in text
    assert "ROC" not in text


def test_an_effect_of_nulls_that_the_rows_lack_is_said_to_be_left_out():
    said = "The effect of a missing “income” is not counted"
    assert said in words(oddsmith.report(MODEL, NEW.drop_nulls("income")))
    assert said not in words(REPORT)


def test_rows_of_one_class_have_no_ranking():
    text = words(oddsmith.report(SMALL, NEW.filter(y=0)))
    assert "Every case has the class '0'" in text
    assert "ROC curve" not in text


def test_no_value_of_a_row_and_no_matrix_is_in_the_file():
    frame = FRAME.with_columns(name=pl.format("person-{}", pl.int_range(pl.len())))
    model = oddsmith.fit(frame, "y")
    page = oddsmith.report(model, frame).html
    assert "person-" not in page
    numbers = np.array(re.findall(r"\d+\.\d{5,}", page.replace(",", " ")), float)
    assert len(numbers) > 10
    secrets = [frame["age"], frame["income"].drop_nulls(), model.predict_proba(frame)]
    for values in [*secrets, model.covariance, model.hessian]:
        assert not np.isclose(numbers[:, None], abs(np.ravel(values)), 1e-8, 0).any()


def test_thousands_of_states_and_many_classes_stay_bounded():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "shop": [f"shop number {i % 5000}" for i in range(15_000)],
            "y": random.integers(26, size=15_000),
        }
    )
    report = oddsmith.report(oddsmith.fit(frame, "y", penalty=oddsmith.Penalty(1.0)), frame)
    assert len(report.html.encode()) < 3_000_000
    assert "commonest of 5,000 values" in words(report)
    assert "The 21 rarer classes are put together" in words(report)


@pytest.mark.parametrize(
    ("arguments", "label"),
    [
        (["importance"], "age"),
        (["odds_ratios"], "plan: pro vs basic"),
        (["effect", "region"], "(missing)"),
        (["effect", "income"], "Effect of 'income' on 'y'"),
        (["favors", 0], "Favors 0"),
        (["roc", 0], "ROC curve of '0' in 'y'"),
        (["profit"], "Profit"),
    ],
)
def test_charts_show_in_a_notebook(arguments, label):
    drawn = ElementTree.fromstring(REPORT.chart(*arguments)._repr_svg_())
    assert label in [node.text for node in drawn.iter()]


def test_a_chart_saves_and_the_report_shows_in_a_frame(tmp_path):
    REPORT.chart("odds_ratios").save(tmp_path / "odds.png")
    assert (tmp_path / "odds.png").read_bytes().startswith(b"\x89PNG")
    assert ElementTree.fromstring(REPORT._repr_html_().replace("\n", "&#10;")).get("srcdoc") == (
        REPORT.html
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: oddsmith.report("model.json"), "a model from `fit`"),
        (lambda: oddsmith.report(MODEL, "report.html"), "path="),
        (lambda: oddsmith.report(MODEL, NEW, "report.pdf"), "End the name in .html"),
        (lambda: oddsmith.report(MODEL, NEW, revenue=3), "both `revenue` and `cost`"),
        (lambda: oddsmith.report(MODEL, NEW, revenue=3, cost=-1).html, "not negative"),
        (lambda: oddsmith.report(MODEL, NEW, rows="test"), "'training' or 'new'"),
        (lambda: oddsmith.report(MODEL, FRAME, rows="new"), "they are the training table"),
        (lambda: oddsmith.report(MODEL, threshold=0.3), "Pass `data`"),
        (lambda: oddsmith.report(MODEL, positive=7), "not a class"),
        (lambda: oddsmith.report(MODEL).chart("roc"), "Pass `data`"),
        (lambda: REPORT.chart("pie"), "Choose among"),
        (lambda: REPORT.chart("effect", "height"), "Choose among"),
        (lambda: REPORT.chart("favors", 1, 1), "two different values"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(oddsmith.DataError, match=message):
        call()


def test_the_command_writes_a_file_and_never_over_an_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SMALL.save("model.json")
    NEW.rename({"y": "outcome"}).write_csv("rows.csv")
    start = ["report", "model.json", "rows.csv", "-t", "outcome"]
    main([*start, "--rows", "new", "--title", "Plans", "-o", "out.html"])
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "<h1>Plans</h1>" in page
    assert "Measured on new rows" in page
    for name in ("rows.csv", "model.json"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(SystemExit, match="is an input"):
            main([*start, "-o", name])
        assert (tmp_path / name).read_bytes() == before
