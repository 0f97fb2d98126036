"""The command, as a user calls it."""

import csv
import io
import os
import re
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import assert_same_fit, customers, orders

import oddsmith
from oddsmith import progress
from oddsmith.cli import main
from oddsmith.explanation.points import prediction_calculator
from oddsmith.tables import sizes

FRAME = customers().with_columns(w=pl.int_range(pl.len()) % 3 + 1)


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    FRAME.write_csv("data.csv")

    def call(line):
        """The exit status, standard output and standard error."""
        status = 0
        try:
            main(line.split())
        except SystemExit as stop:
            status = stop.code
        out, err = capfd.readouterr()
        return (1, out, err + status) if isinstance(status, str) else (status, out, err)

    return call


def test_fit_show_and_predict(run):
    status, summary, err = run("fit data.csv --target y -o model.json")
    model = oddsmith.fit(FRAME, "y")
    assert (status, summary, err) == (0, f"{model}\n", "")
    assert run("show model.json")[1] == summary
    assert pl.read_csv(run("show model.json --csv")[1].encode())["term"].to_list() == list(
        model.terms
    )

    scores = pl.read_csv(run("predict model.json data.csv --keep plan,age")[1].encode())
    assert scores.columns == ["plan", "age", "prediction", "p_0", "p_1"]
    np.testing.assert_allclose(scores[:, 3:], model.predict_proba(FRAME), rtol=1e-12)
    run("predict model.json data.csv -o scores.parquet")
    assert pl.read_parquet("scores.parquet").equals(scores[:, 2:])


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        (
            "--inputs plan age --interaction age:plan",
            {"inputs": ["plan", "age"], "interactions": [("age", "plan")]},
        ),
        (
            "--ignore age,income --discrete w region=2",
            {
                "columns": {
                    "age": "ignore",
                    "income": "ignore",
                    "w": "discrete",
                    "region": oddsmith.Discrete(2),
                }
            },
        ),
        (
            "--reference plan=pro --reference-class 1",
            {"reference": {"plan": "pro"}, "reference_class": 1},
        ),
        ("--weights w --no-intercept", {"weights": "w", "intercept": False}),
        ("--offset w --method firth", {"offset": "w", "method": "firth"}),
        (
            "--discretized age=30,45.5,income=cuts:50000",
            {
                "columns": {
                    "age": oddsmith.Discretized(cuts=[30, 45.5]),
                    "income": oddsmith.Discretized(cuts=[50000]),
                }
            },
        ),
        ("--penalty 0.1", {"penalty": oddsmith.Penalty(0.1)}),
        ("--trials w", {"target": oddsmith.Counts("y", trials="w")}),
        ("--target w", {"target": oddsmith.Counts("y", "w")}),
    ],
)
def test_options_mirror_fit(run, options, arguments):
    assert run(f"fit data.csv -t y -o model.json {options}")[0] == 0
    assert_same_fit(oddsmith.load("model.json"), oddsmith.fit(FRAME, **{"target": "y"} | arguments))


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit data.csv --target churn", 1, "no column 'churn'"),
        ("fit absent.csv --target y", 1, "no file 'absent.csv'"),
        ("update a.json b.json", 2, "use `oddsmith merge`"),
        ("fit data.csv -t absent -o a.csv", 1, "Cannot save a model as a.csv"),
        ("mine data.csv -p absent -o a.db", 1, "Cannot save a model as a.db"),
        ("update a.json data.csv -o a.parquet", 1, "Cannot save a model as a.parquet"),
        ("fit -t y --ignore age data.csv", 2, "--ignore takes every word"),
        ("fit data.csv", 2, "needs --target"),
        ("score a.json data.csv", 2, "oddsmith predict"),
        ("explain a.json data.csv", 2, "--reasons"),
        ("fit data.csv -t y --inputs absent", 1, "named in --inputs"),
        ("fit data.csv -t y --ignore absent", 1, "named in an option for columns"),
        ("fit data.csv --target y -o nowhere/model.json", 1, "Cannot write nowhere/model.json"),
        ("fit data.csv --target y -o data.csv", 1, "is an input"),
        ("show data.csv", 1, "not an Oddsmith model"),
        ("predict absent.json data.csv", 1, "Cannot read the model"),
        ("predict absent.json data.csv -o scores.xlsx", 1, "Cannot write .xlsx"),
        ("fit data.csv", 2, "--target"),
        ("fit --target y", 2, "DATA"),
        ("fit data.csv --target y --interaction age", 2, "takes A:B"),
        ("frobnicate", 2, "frobnicate"),
    ],
)
def test_errors_have_no_traceback_and_lose_nothing(run, line, status, message):
    result = run(line)
    assert (result[0], result[1]) == (status, "")
    assert message in result[2]
    assert pl.read_csv("data.csv").equals(FRAME)


def test_written_text_is_never_a_formula_and_warnings_go_to_standard_error(run):
    run("fit data.csv -t y -o model.json")
    kept = ["=SUM(A1)", "@x", "-5", "007", "-x"]
    FRAME.head(5).with_columns(pl.Series("=n", kept), plan=pl.lit("gold")).write_csv("new.csv")
    status, out, err = run("predict model.json new.csv --keep =n")
    assert status == 0
    assert [line.split(",")[0] for line in out.splitlines()] == [
        "'=n",
        "'=SUM(A1)",
        "'@x",
        "-5",
        "007",
        "'-x",
    ]
    assert err.startswith("Warning: ")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "oddsmith", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "cyclopts" in imported
    assert not imported & {"numpy", "polars", "numba", "scipy"}


def test_a_second_process_compiles_nothing_and_needs_no_extra(run):
    script = (
        "import sys; sys.modules.update(pandas=None, pyarrow=None); import oddsmith; "
        "oddsmith.fit('data.csv', 'y', method='firth').predict_interval('data.csv')"
    )
    oddsmith.fit(FRAME, "y")
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=environment, check=True
    )
    assert "data loaded" in result.stdout
    assert "data saved" not in result.stdout


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_in_a_terminal(terminal, monkeypatch):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", Stream())
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    with progress.shown("Reading"):
        progress.stage("Fitting all rows")
        for _ in range(500 if terminal else 20):
            if "Fitting all rows" in sys.stderr.getvalue():
                break
            time.sleep(0.01)
    assert ("Fitting all rows" in sys.stderr.getvalue()) == terminal


@pytest.fixture
def lines(run):
    cases, lines = orders()
    cases.write_csv("orders.csv")
    lines.rename({"order": "parent"}).write_csv("lines.csv")
    return cases, lines


def test_every_option_of_mine(run, lines):
    cases, child = lines
    status, summary, err = run(
        "mine orders.csv -p y --predict-only region --key order --name n --filter order>1010 "
        "--nested a=lines.csv --nested b=lines.csv --nested-key a=item --nested-key b=size "
        "--nested-on a=parent --nested-on b=parent --nested-filter b=item='p0' "
        "--nested-values a=size --discretized a.qty=equal_areas:2 --not-null y a.size "
        "--holdout-percentage 20 --holdout-seed 3 --maximum-input-attributes 9 "
        "--maximum-output-attributes 2 --maximum-states 2 --sample-size 300 -o m.json"
    )
    values = {"size": "not_null", "qty": oddsmith.Discretized("equal_areas", 2)}
    columns = {
        "a": oddsmith.Nested(child, "item", "order", values),
        "b": oddsmith.Nested(child, "size", "order", filter="item = 'p0'"),
        "y": "not_null",
    }
    parameters = oddsmith.Parameters(20, 3, 9, 2, 2, 300)
    mining = oddsmith.mine(
        cases, "y", "region", columns=columns, parameters=parameters, name="n", filter="order>1010"
    )
    assert (status, summary, err) == (0, f"{mining}\n", "")
    assert run("show m.json")[1] == summary
    content = pl.read_csv(run("show m.json --content")[1].encode(), infer_schema=False)
    rows = mining.content()["NODE_DISTRIBUTION"].list.len().clip(1).sum()
    assert (content.height, content["NODE_UNIQUE_NAME"][0]) == (rows, "0" * 17)
    assert "NODE_DISTRIBUTION.VALUETYPE" in content


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("mine orders.csv", 1, "no predictable column"),
        ("mine orders.csv -p y --maximum-states 1", 1, "MAXIMUM_STATES"),
        ("mine orders.csv -p y --key region", 1, "duplicate"),
        ("mine orders.csv -p y --nested-key item", 2, "needs --nested"),
        ("mine orders.csv -p y --nested a=lines.csv -o lines.csv", 1, "is an input"),
        ("mine orders.csv -p y --discretized order=fast", 1, "'equal_areas'"),
        ("mine orders.csv -p y --nested lines.csv", 2, "Items=lines.csv"),
        ("mine orders.csv -p y --discrete order --continuous order", 2, "two types"),
        ("predict m.json orders.csv --top 3", 2, "--top needs"),
        ("predict m.json orders.csv --offset w", 2, "no --offset"),
        ("predict f.json orders.csv --histogram y", 2, "oddsmith mine"),
        ("show f.json --content", 2, "oddsmith mine"),
        ("predict m.json orders.csv --interval", 2, "only continuous targets"),
        ("predict m.json orders.csv --histogram y --reasons 1", 2, "do not go with"),
        ("predict f.json orders.csv --toward 1", 2, "need --reasons"),
        ("predict f.json orders.csv --level 0.9", 2, "needs --interval"),
        ("predict f.json orders.csv --interval --level 95", 1, "between 0 and 1"),
        ("predict f.json orders.csv --reasons 0", 1, "how many"),
        ("predict f.json orders.csv --reasons 1 --toward 7", 1, "not a class"),
        ("scorecard f.json --calculator --pdo 40", 2, "its own scale"),
        ("scorecard f.json --false-positive-cost 1", 2, "need rows"),
        ("scorecard f.json -o f.json", 1, "is an input"),
    ],
)
def test_wrong_uses_of_mining(run, lines, line, status, message):
    run("mine orders.csv -p y -o m.json")
    run("fit orders.csv -t y -o f.json")
    found, out, err = run(line)
    assert (found, out) == (status, "")
    assert message in err


def test_reasons_and_limits_follow_the_scores(run):
    run("fit data.csv -t y -o model.json")
    model = oddsmith.load("model.json")
    run("predict model.json data.csv --keep plan --reasons 2 --interval --level 0.8 -o s.parquet")
    scores = pl.read_parquet("s.parquet")
    assert scores.columns[:4] == ["plan", "prediction", "p_0", "p_1"]
    for side, limits in zip(("lower", "upper"), model.predict_interval(FRAME, 0.8), strict=True):
        np.testing.assert_array_equal(scores.select(f"p_0_{side}", f"p_1_{side}"), limits)
    assert scores[:, -4:].equals(oddsmith.explain(model, FRAME, reasons=2)[:, :4])
    adverse = pl.read_csv(run("predict model.json data.csv --reasons 1 --toward 1")[1].encode())
    assert adverse[:, -2:].equals(oddsmith.explain(model, FRAME, reasons=1, toward=1)[:, :2])


@pytest.mark.parametrize(
    ("training", "options"), [("fit data.csv -t y", "--interval"), ("mine data.csv -p y", "")]
)
def test_a_large_file_gets_the_same_reasons_and_one_warning(run, monkeypatch, training, options):
    run(f"{training} -o model.json")
    pl.concat([FRAME] * 5).with_columns(pl.col("plan").replace("pro", "gold")).write_csv("new.csv")
    line = f"predict model.json new.csv --keep region --reasons 2 {options}"
    _, whole, warning = run(line)
    monkeypatch.setattr(sizes, "HELD_CELLS", 500)
    monkeypatch.setattr(sizes, "BLOCK_BYTES", 16_000)
    monkeypatch.setattr(sizes, "CHUNK_ROWS", 700)
    _, chunked, again = run(line)
    assert_frame_equal(pl.read_csv(chunked.encode()), pl.read_csv(whole.encode()))
    assert again == warning
    assert warning.count("Warning") == 1
    assert f"in {5 * (FRAME['plan'] == 'pro').sum():,} rows" in warning


def test_a_continuous_target_has_reasons_and_limits(run):
    run("mine data.csv --predict-only age y -o model.json")
    mining = oddsmith.load("model.json")
    assert "--column" in run("predict model.json data.csv --reasons 1")[2]
    run("predict model.json data.csv --reasons 1 --column age --interval -o s.parquet")
    scores, spread = pl.read_parquet("s.parquet"), mining.histogram(FRAME, "age")["stdev"][0]
    np.testing.assert_allclose(scores["age_upper"] - scores["age"], 1.959964 * spread, rtol=1e-6)
    np.testing.assert_allclose(scores["age"] - scores["age_lower"], 1.959964 * spread, rtol=1e-6)
    assert scores[:, -2:].equals(oddsmith.explain(mining, FRAME, reasons=1, column="age")[:, :2])


def test_scorecard_prints_scores_and_finds_a_threshold(run):
    run("fit data.csv -t y --ignore w --discretized age=3 income=equal_areas:3 -o model.json")
    model = oddsmith.load("model.json")
    card = oddsmith.scorecard(model, good=1, base_score=500, base_odds=9, pdo=40, whole_points=True)
    line = "--good 1 --base-score 500 --base-odds 9 --pdo 40 --whole-points"
    assert run(f"scorecard model.json {line}") == (0, f"{card}\n", "")
    points = pl.read_csv(run(f"scorecard model.json {line} --csv")[1].encode())["points"]
    assert points.equals(card.table()["points"])
    scores = run(f"scorecard model.json data.csv {line} --keep plan")[1]
    assert pl.read_csv(scores.encode()).equals(card.score(FRAME, "plan"))
    best = prediction_calculator(model).cutoff(FRAME, true_positive_profit=3, false_positive_cost=2)
    line = "--calculator --true-positive-profit 3 --false-positive-cost 2"
    assert run(f"scorecard model.json data.csv {line}")[1] == f"{best}\n"


def test_a_threshold_on_rows_with_another_target_or_other_weights(run):
    run("fit data.csv -t y --weights w -o model.json")
    FRAME.rename({"y": "outcome", "w": "n"}).write_csv("new.csv")
    card = oddsmith.scorecard(oddsmith.load("model.json"))
    line = "scorecard model.json new.csv --true-positive-profit 3 --false-positive-cost 2"
    for option, weights in (("--weights n", "w"), ("--unweighted", 1)):
        best = card.cutoff(FRAME, true_positive_profit=3, false_positive_cost=2, weights=weights)
        assert run(f"{line} -t outcome {option}") == (0, f"{best}\n", "")
    assert run("scorecard model.json new.csv --unweighted")[0] == 2


@pytest.mark.parametrize(
    "line",
    [
        "predict f.json risky.csv --keep =a,@b --reasons 2 --interval",
        "predict m.json risky.csv --keep =a,+y --reasons 2",
        "predict m.json risky.csv --histogram +y",
        "show f.json --csv",
        "show m.json --content",
        "show m.json --discrimination +y=-no",
        "scorecard f.json --csv",
        "scorecard f.json risky.csv --keep =a",
        "evaluate f.json risky.csv --table classification_matrix",
        "evaluate f.json risky.csv --table by_class",
    ],
)
def test_no_table_has_a_formula_or_a_guarded_number(run, line):
    risky = {
        "=a": pl.col("plan").replace({"basic": "=1+1", "plus": "-x", "pro": "\uff1d2"}),
        "@b": -pl.col("age"),
        "+y": pl.col("y").replace_strict({0: "-no", 1: "@yes"}),
    }
    FRAME.select(**risky).write_csv("risky.csv")
    run("fit risky.csv -t +y -o f.json")
    run("mine risky.csv -p +y -o m.json")
    status, out, _ = run(line)
    cells = {cell for row in csv.reader(io.StringIO(out)) for cell in row}
    guarded = {cell[1:] for cell in cells if cell.startswith("'")}
    assert status == 0
    assert guarded
    assert not any(map(is_number, guarded))
    assert all(is_number(cell) for cell in cells if cell.startswith(tuple("=+-@\uff1d")))


def is_number(text):
    return re.fullmatch(r"-?[\d.]+(e[+-]?\d+)?", text) is not None


def test_kept_amounts_stay_as_they_were_typed(run):
    run("fit data.csv -t y -o model.json")
    amounts = ["-5%", "-$1,200.50", "-1 200,50 €", "+3", "-.5", "-1e-3"]
    sums = ["-1+1", "-", "-2-A1", "+1 555 0100", "-$A$1"]
    FRAME.head(11).with_columns(n=pl.Series(amounts + sums)).write_csv("new.csv")
    kept = pl.read_csv(run("predict model.json new.csv --keep n")[1].encode())["n"]
    assert kept.to_list() == amounts + [f"'{text}" for text in sums]


def test_headings_that_the_apostrophe_makes_equal_are_refused(run):
    run("fit data.csv -t y -o model.json")
    FRAME.with_columns(**{"=n": 1, "'=n": 2}).write_csv("new.csv")
    status, _, err = run("predict model.json new.csv --keep =n,'=n")
    assert status == 1
    assert "Two columns would be headed" in err


@pytest.mark.parametrize(
    "line",
    [
        "predict m.json data.csv --rename a=age a=income",
        "predict m.json data.csv --nested a=one.csv --nested a=two.csv",
        "fit data.csv --target y --nested a=one.csv --nested a=two.csv",
        "fit data.csv --target y --reference a=plus --reference a=pro",
    ],
)
def test_a_name_that_is_paired_twice_is_refused(run, line):
    status, _, err = run(line)
    assert status == 2
    assert "pairs 'a' with" in err


def test_a_retried_update_leaves_the_model_alone(run):
    FRAME[:400].write_csv("old.csv")
    FRAME[400:].write_csv("new.csv")
    assert "not saved" in run("fit old.csv -t y")[2]
    run("fit old.csv -t y -o ~copy.json")
    line = "update ~copy.json new.csv -o ~copy.json"
    assert run(line)[0] == 0
    assert run(line)[2].endswith("pass --again.")
    assert oddsmith.load("~copy.json").n_rows == FRAME.height
    assert run(f"{line} --again")[0] == 0


@pytest.mark.parametrize("option", ["", "--continuous rate"])
def test_a_unit_is_to_be_removed(run, option):
    FRAME.with_columns(rate=pl.col("age").round(2).cast(str) + "%").write_csv("rates.csv")
    assert "Remove the unit from the cells" in run(f"fit rates.csv -t y {option}")[2]
