"""`oddsmith export`"""

from pathlib import Path

import pytest

from oddsmith import export
from oddsmith.cli import main


@pytest.fixture
def model(cases, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (model := cases("lasso").model).save("model.json")
    return model


def run(arguments):
    main(["export", *arguments.split()])


def test_the_format_follows_the_name(model):
    run("model.json -o model.PMML")
    run("model.json -o model.onnx")
    run("model.json -o model.sql --dialect tsql --table dbo.new --keep id,day --rename Age=age")
    options = {"keep": ["id", "day"], "rename": {"Age": "age"}}
    query = export.sql(model, table="dbo.new", dialect="tsql", **options)
    assert Path("model.sql").read_text() == f"{query}\n"
    assert Path("model.PMML").read_text() == export.pmml(model)
    assert Path("model.onnx").read_bytes() == export.onnx(model).SerializeToString()


def test_text_goes_to_standard_output(model, cases, capfd):
    run("model.json --dialect duckdb --table new")
    assert capfd.readouterr().out == export.sql(model, table="new", dialect="duckdb") + "\n"
    (mining := cases("mined size").model).save("mining.json")
    run("mining.json --format pmml --column size")
    assert capfd.readouterr().out == export.pmml(mining, column="size")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Give --format"),
        ("-o model.txt", "Give --format"),
        ("-o model.sql --table new", "SQL needs --dialect and --table"),
        ("-o model.pmml --keep id", "only for SQL"),
        ("--dialect duckdb --table t --rename a=age a=income", "'a' with 'age' and 'income'"),
        ("--format onnx", "Name a file with --output"),
    ],
)
def test_wrong_usage(model, arguments, message, capfd):
    with pytest.raises(SystemExit, match="2"):
        run(f"model.json {arguments}")
    assert message in capfd.readouterr().err


def test_a_failure_damages_no_file(model):
    with pytest.raises(SystemExit, match="is an input of this command"):
        run("model.json --format pmml -o ./model.json")
    assert Path("model.json").read_bytes() == bytes(model)
    Path("old.sql").write_text("old")
    with pytest.raises(SystemExit, match="no SQL dialect 'oracle'"):
        run("model.json -o old.sql --dialect oracle --table new")
    assert Path("old.sql").read_text() == "old"


def test_a_table_is_not_exported_over(model, capfd):
    Path("rows.csv").write_text("a,b")
    with pytest.raises(SystemExit, match="2"):
        run("model.json --format pmml -o rows.csv")
    assert "name for a table" in capfd.readouterr().err
    assert Path("rows.csv").read_text() == "a,b"
