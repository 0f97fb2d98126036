"""`oddsmith dmx`."""

import io
import json
import sys

import polars as pl
import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput
from support import customers

import oddsmith
from oddsmith.cli import main

NESTED = "SELECT '=1+1' AS word, -1.5 AS x, (SELECT 1 AS k UNION SELECT 2 AS k) AS t"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))

    def run(*arguments):
        main(["dmx", *arguments])
        return capfd.readouterr().out

    return run


def test_each_format(run):
    assert run("-e", NESTED).splitlines() == [
        "word     x  t.k",
        "----  ----  ---",
        "=1+1  -1.5    1",
        "=1+1  -1.5    2",
        "(2 rows)",
    ]
    assert run("-e", NESTED, "--format", "csv") == "word,x,t.k\n'=1+1,-1.5,1\n'=1+1,-1.5,2\n"
    records = [{"word": "=1+1", "x": -1.5, "t": [{"k": 1}, {"k": 2}]}]
    lines = run("-e", NESTED, "-e", "SELECT NULL AS a", "--format", "json").splitlines()
    assert list(map(json.loads, lines)) == [records, [{"a": None}]]
    for name, read in (("a.json", pl.read_json), ("a.parquet", pl.read_parquet)):
        assert run("-e", "SELECT 1 AS a", "-e", NESTED, "-o", name) == ""
        assert read(name).to_dicts() == records


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_script_as_an_editor_saves_it(run, encoding, tmp_path):
    text = "-- Größe der Städte\r\nSELECT 'Zürich' AS [Größe]\r\nGO\r\n"
    text += "SELECT @n + 1 AS a, @code AS b\r\n"
    (tmp_path / "a.dmx").write_bytes(text.encode(encoding))
    printed = run("a.dmx", "-p", "n=2", "-p", "code=007", "--format", "csv")
    assert printed == "Größe\nZürich\n\na,b\n3,007\n"


def test_standard_input_a_catalog_and_a_saved_model(run, monkeypatch):
    model = oddsmith.fit(customers(), "y")
    model.save("m.json")
    customers(5).write_csv("new.csv")
    query = "SELECT y FROM m NATURAL PREDICTION JOIN OPENQUERY(here, 'SELECT * FROM new') AS t"
    script = f"CREATE MINING STRUCTURE s (k LONG KEY); {query}"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(script.encode())))
    run("--catalog", "c.db", "--model", "m=m.json", "--source", "here=.", "-o", "out.csv")
    assert pl.read_csv("out.csv")["y"].to_list() == model.predict("new.csv").tolist()
    listing = "SELECT STRUCTURE_NAME FROM $system.DMSCHEMA_MINING_STRUCTURES"
    assert run("-c", "c.db", "-e", listing, "--format", "csv") == "STRUCTURE_NAME\ns\n"
    with pytest.raises(SystemExit, match="is an input of this command"):
        run("--model", "m=m.json", "--source", "here=.", "-e", query, "-o", "new.csv")
    assert pl.read_csv("new.csv").equals(customers(5))


def test_errors_name_the_script_and_the_place(run, tmp_path, capfd):
    (tmp_path / "a.dmx").write_text("SELECT 1 AS a;\nSELECT * FROM nothing")
    with pytest.raises(SystemExit, match=r"a\.dmx: Line 2, column 15: There is no mining model"):
        run("a.dmx")
    with pytest.raises(SystemExit, match=r"Cannot read the script b\.dmx"):
        run("b.dmx")
    with pytest.raises(SystemExit) as caught:
        run("-s", "postgresql://ann:hunter2@db/shop?a=b", "-e", "SELECT 1 AS a")
    assert caught.value.code == 2
    assert "hunter2" not in capfd.readouterr().err


@pytest.fixture
def typed(run, monkeypatch):
    def typed(keys):
        with create_pipe_input() as pipe, create_app_session(pipe, DummyOutput()):
            pipe.send_text(keys)
            return run()

    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    return typed


def test_the_prompt_helps_confirms_and_drops_an_unfinished_statement(typed):
    create = "CREATE MINING STRUCTURE s (k LONG KEY)"
    printed = typed(f"help\rHELP;\r\r{create}\r\x04{create};\rSELECT 1 AS a;\r\x04")
    assert printed.count("PREDICTION JOIN") == 2
    assert printed.count("Done.") == 1
    assert printed.endswith("(1 row)\n")


def test_a_refused_statement_is_not_suggested(run):
    with pytest.raises(SystemExit) as caught:
        run("-e", "SELEKT 1")
    assert "RENAME or SELECT, but" in str(caught.value)


def test_the_prompt_goes_on_after_an_error_and_remembers_no_secret(typed, tmp_path):
    printed = typed(
        "SELEKT;\rIMPORT FROM 'a.abf' WITH PASSWORD = 'hunter2';\rSELECT 'a;\rb' AS\rword;\r\x04"
    )
    assert printed.endswith("word\n----\na; b\n(1 row)\n")
    history = (tmp_path / ".oddsmith_history").read_text()
    assert "SELEKT" in history
    assert "hunter2" not in history


@pytest.mark.parametrize("option", [["--catalog"], ["--source", "DW="]])
@pytest.mark.parametrize(
    "address", ["postgresql://ann:hunter2@db/shop", "Provider=MSOLAP;Password=hunter2"]
)
def test_an_address_in_place_of_a_path_is_not_shown(run, option, address, tmp_path, capfd):
    with pytest.raises(SystemExit) as caught:
        run(*option, address, "-e", "SELECT 1 AS a")
    message = f"{caught.value} {capfd.readouterr()}"
    assert "--source" in message
    assert "hunter2" not in message
    assert not list(tmp_path.glob("*hunter2*"))


def test_an_empty_source_is_not_the_current_folder(run, capfd):
    with pytest.raises(SystemExit):
        run("--source", "DW=", "-e", "SELECT 1 AS a")
    assert "nothing after its name" in capfd.readouterr().err
