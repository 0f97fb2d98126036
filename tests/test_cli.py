"""The command, as a user calls it."""

import io
import os
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest
from support import assert_same_fit, customers, orders

import oddsmith
from oddsmith import progress
from oddsmith.cli import main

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
    ],
)
def test_wrong_uses_of_mining(run, lines, line, status, message):
    run("mine orders.csv -p y -o m.json")
    run("fit orders.csv -t y -o f.json")
    found, out, err = run(line)
    assert (found, out) == (status, "")
    assert message in err
