"""The SELECT, run by real databases."""

import datetime as dt
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot
from sqlglot import exp
from support import customers, orders, with_lists

import oddsmith
from oddsmith import Discrete, Discretized, Nested, export
from oddsmith.export import ExportError

NOT_RUN = ["tsql", "snowflake", "bigquery"]


def in_quotes(name):
    return '"' + name.replace('"', '""') + '"'


def on_duckdb(_, query, tables):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'America/New_York'")
        for name, frame in tables.items():
            connection.register(name, frame.to_arrow())
        return pl.DataFrame(connection.sql(query).to_arrow_table())


def on_sqlite(_, query, tables):
    with closing(sqlite3.connect(":memory:")) as connection:
        for name, frame in tables.items():
            rows = [[str(c) if isinstance(c, dt.date) else c for c in row] for row in frame.rows()]
            name, columns = in_quotes(name), ", ".join(map(in_quotes, frame.columns))
            connection.execute(f"CREATE TABLE {name} ({columns})")
            connection.executemany(
                f"INSERT INTO {name} VALUES ({','.join('?' * frame.width)})", rows
            )
        cursor = connection.execute(query)
        names = [own[0] for own in cursor.description]
        return pl.DataFrame(cursor.fetchall(), names, orient="row", infer_schema_length=None)


def on_postgres(request, query, tables):
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(request.getfixturevalue("postgresql")) as link, link.cursor() as cursor:
        cursor.execute("SET TIME ZONE 'America/New_York'")
        for name, frame in tables.items():
            cursor.adbc_ingest(name, frame.to_arrow(), temporary=True)
        cursor.execute(query)
        return pl.DataFrame(cursor.fetch_arrow_table())


def on_spark(request, query, tables):
    spark = request.getfixturevalue("spark")
    for name, frame in tables.items():
        frame.write_parquet(path := request.getfixturevalue("tmp_path") / f"{name}.parquet")
        spark.read.parquet(str(path)).createOrReplaceTempView(name)
    return pl.DataFrame(spark.sql(query).toArrow())


ENGINES = {"duckdb": on_duckdb, "sqlite": on_sqlite, "postgres": on_postgres, "spark": on_spark}


@pytest.fixture(params=ENGINES)
def dialect(request):
    return request.param


@pytest.fixture
def scored(request, dialect):
    """Runs a model's query on some rows, and gives the result in their order."""

    def run(model, rows, children=None, **options):
        query = export.sql(model, table="new", dialect=dialect, keep="row", **options)
        tables = {"new": rows.with_columns(row=pl.int_range(pl.len())), **(children or {})}
        return ENGINES[dialect](request, query, tables).sort("row").drop("row")

    return run


def assert_scores(found, model, rows):
    np.testing.assert_allclose(found[:, 1:], model.predict_proba(rows), rtol=0, atol=1e-9)


def test_the_scores_are_the_models(case, scored):
    found = scored(case.model, case.rows, column=case.column)
    if case.is_continuous:
        assert found.columns == ["prediction"]
        case.check(found)
        return
    case.check(found[:, 1:])
    assert found["prediction"].to_list() == case.predictions()
    if case.column is None:
        assert found.columns == oddsmith.score(case.model, case.rows.clear()).columns


def test_a_row_that_python_refuses_has_no_score(scored):
    frame = customers(classes=3).with_columns(shift=pl.col("age") / 50)
    model = oddsmith.fit(frame, "y", offset="shift")
    rows = frame.head(4).with_columns(
        age=pl.Series([np.inf, -1e71, 30, 30]), shift=pl.Series([0.0, 0.0, None, 0.0])
    )
    found = scored(model, rows)
    assert found.head(3).rows() == [(None,) * 4] * 3
    assert_scores(found.tail(1), model, rows.tail(1))


def test_columns_of_other_types_and_buckets_of_text(scored, dialect):
    """Zoned times, narrow floats, NaN for absence, and integers for booleans."""
    random, frame = np.random.default_rng(0), customers()
    start = dt.datetime(2024, 3, 9, tzinfo=dt.UTC)
    frame = frame.with_columns(
        when=pl.Series([start + dt.timedelta(hours=own) for own in random.normal(0, 30, 600)]),
        rate=random.choice([0.06, 0.07, 0.7, 0.9], 600),
        filled=random.choice([1.0, np.nan], 600),
        flag=random.random(600) < 0.5,
        word=random.choice(["apple", "Banana", "cherry ", "Zebra", "_x", "éclair"], 600),
        y=pl.col("y") == 1,
    )
    columns = {
        "rate": Discretized(cuts=[0.07, 0.7]),
        "filled": "existence_only",
        "word": Discretized("equal_areas", 4),
    }
    model = oddsmith.fit(frame, "y", columns=columns)
    rows = frame.head(60).cast({"flag": pl.Int32})
    if dialect != "sqlite":  # It has only doubles.
        rows = rows.cast({"rate": pl.Float32})
    found = scored(model, rows)
    assert_scores(found, model, rows)
    assert found["prediction"].to_list() == model.predict(rows).tolist()


@pytest.mark.parametrize(
    ("true", "false", "exact"), [("t", "f", False), ("T", "F", False), ("Yes", "No", True)]
)
def test_a_boolean_column_matches_the_words_that_it_was_loaded_from(
    scored, dialect, true, false, exact
):
    frame = customers(nulls=True).select("age", "y", rich=pl.col("income") > 2e4)
    spelt = frame.with_columns(pl.col("rich").replace_strict({True: true, False: false}))
    model = oddsmith.fit(spelt, "y", columns={"rich": Discrete(exact=exact)})
    assert spelt[:60]["rich"].n_unique() == 3
    for rows in [spelt] if dialect == "sqlite" else [spelt, frame]:  # It has no booleans.
        assert_scores(scored(model, rows[:60]), model, spelt[:60])


def test_duckdb_reads_words_for_null_among_numbers(tmp_path):
    frame = customers(nulls=True).select("y", "income", band="income")
    model = oddsmith.fit(frame, "y", columns={"band": "discretized"})
    (path := tmp_path / "new.csv").write_text("income,band\n20000.5, \n ,NA\nNA,9000\n")
    query = export.sql(model, table="t", dialect="duckdb")
    with duckdb.connect() as connection:
        connection.read_csv(path).create("t")
        assert_scores(np.array(connection.sql(query).fetchall()), model, path)
        connection.execute("INSERT INTO t VALUES ('20,000', '1')")
        with pytest.raises(duckdb.ConversionException):
            connection.sql(query).fetchall()


def test_a_column_that_is_kept_twice_comes_once():
    model = oddsmith.fit(frame := customers(), "y")
    query = export.sql(model, table="t", dialect="sqlite", keep=["age", "age"])
    assert on_sqlite(None, query, {"t": frame}).columns == ["age", "prediction", "p_0", "p_1"]


def test_two_classes_of_one_name_are_refused():
    model = oddsmith.mine(
        customers().select("age", y=pl.Series(["a", "(missing)", None] * 200)), "y"
    )
    with pytest.raises(ExportError, match="both nulls and the text"):
        export.sql(model, table="t", dialect="duckdb")
    with pytest.raises(ExportError, match="both nulls and the text"):
        export.pmml(model)


def test_the_keys_of_a_nested_table(scored):
    cases, lines = orders()
    model = oddsmith.fit(cases, "y", columns={"order": "key", "items": Nested(lines, "item")})
    strange = lines.head(40).with_columns(item=pl.Series([" P1", "new", None, "p2"] * 10))
    lines = pl.concat([lines, lines.head(30), strange])
    found = scored(model, cases, {"lines": lines}, nested={"items": "lines"})
    with pytest.warns(oddsmith.OddsmithWarning, match="never saw"):
        assert_scores(found, model, oddsmith.Cases(cases, {"items": lines}))


def test_names_can_differ_in_the_database(scored):
    model = oddsmith.fit(frame := customers(), "y")
    found = scored(model, frame.rename({"age": "AGE 2"}), rename={"AGE 2": "age", "risk": "p_1"})
    assert found.columns == ["prediction", "p_0", "risk"]
    assert_scores(found, model, frame)


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_a_model_with_no_inputs_and_a_hostile_table(dialect):
    model = oddsmith.fit(frame := customers(), "y", penalty=oddsmith.Penalty(9, l1_ratio=1))
    name = 'a.b"; DROP TABLE x; --'
    query = export.sql(model, table=[name], dialect=dialect)
    assert_scores(ENGINES[dialect](None, query, {name: frame}), model, frame)


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_many_classes(dialect):
    frame = customers(3000).select("age", y=pl.int_range(pl.len()) % 300)
    model = oddsmith.fit(frame, "y", columns={"y": "discrete"})
    query = export.sql(model, table="t", dialect=dialect)
    assert_scores(ENGINES[dialect](None, query, {"t": frame[:9]}), model, frame[:9])


@pytest.mark.parametrize("connect", [duckdb.connect, sqlite3.connect])
def test_a_columns_collation_is_overridden(connect):
    frame = customers().select("y", grade=pl.col("plan").replace({"basic": "AA", "pro": "Aa"}))
    model = oddsmith.fit(frame, "y")
    with closing(connect(":memory:")) as connection:
        connection.execute("CREATE TABLE t (grade TEXT COLLATE NOCASE)")
        connection.execute("INSERT INTO t VALUES ('AA'), ('Aa')")
        dialect = "duckdb" if connect is duckdb.connect else "sqlite"
        rows = connection.execute(export.sql(model, table="t", dialect=dialect)).fetchall()
    assert_scores(np.array(rows), model, {"grade": ["AA", "Aa"]})


def test_sqlite_does_not_guess():
    frame = customers(nulls=True).select("income", "y", day=pl.col("age").cast(int).cast(pl.Date))
    model = oddsmith.fit(frame, "y")
    query = export.sql(model, table="t", dialect="sqlite")
    rows = pl.DataFrame(
        {
            "income": ["20000.5", "", "NA", "20,000", "1", "1"],
            "day": ["1970-02-01"] * 4 + ["02/01/1970", "31"],
        }
    )
    found = on_sqlite(None, query, {"t": rows})
    assert_scores(found.head(3), model, rows.head(3))
    assert found["p_1"].tail(3).null_count() == 3
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        on_sqlite(None, query, {"t": rows.drop("income")})


def test_sqlite_meets_every_cut_exactly():
    """It misreads a few decimals, and a row can lie on a cut."""
    values = np.random.default_rng(0).normal(0, 100, 100_000).round(6).tolist()
    with closing(sqlite3.connect(":memory:")) as connection:
        cuts = [own for own in values if connection.execute(f"SELECT {own}").fetchone()[0] != own]
    cuts = sorted([*cuts, 0.1 + 0.2, 1e-30])
    frame = pl.DataFrame({"x": np.repeat([-1e9, *cuts], 40)})
    frame = frame.with_columns(y=np.random.default_rng(0).random(frame.height) < 0.5)
    model = oddsmith.fit(frame, "y", columns={"x": Discretized(cuts=cuts)})
    rows = {"x": [*cuts, *np.nextafter(cuts, -np.inf)]}
    query = export.sql(model, table="t", dialect="sqlite")
    assert_scores(on_sqlite(None, query, {"t": pl.DataFrame(rows)}), model, rows)


@pytest.mark.parametrize("dialect", NOT_RUN)
@pytest.mark.parametrize("name", ["everything 1", "hostile"])
def test_the_other_dialects_parse_back_to_the_same_text(cases, name, dialect):
    model = cases(name).model
    results = [f"p_{label}" for label in model.classes]
    own = [*model.encoding.by_name, *results]
    rename = {f"c{i}": old for i, old in enumerate(own)} if dialect == "bigquery" else {}
    query = export.sql(model, table="sales.new", dialect=dialect, rename=rename)
    (tree,) = sqlglot.parse(query, dialect)
    assert [rename.get(own, own) for own in tree.named_selects] == ["prediction", *results]
    texts = {node.name for node in tree.find_all(exp.Literal, exp.National)}
    assert texts >= set(map(str, model.classes))
    if dialect == "tsql":
        plain = {node.name for node in tree.find_all(exp.Literal) if node.is_string}
        assert plain.isdisjoint(map(str, model.classes))
        assert all(text.isascii() for text in plain)


def test_what_a_dialect_cannot_name_is_refused():
    def query(labels, dialect, **options):
        frame = customers().with_columns(y=pl.Series(labels).gather(customers()["y"]))
        return export.sql(oddsmith.fit(frame, "y"), table="t", dialect=dialect, **options)

    with pytest.raises(ExportError, match="past PostgreSQL's limit of 63"):
        query(["é" * 31, "b"], "PostgreSQL")
    with pytest.raises(ExportError, match="cannot tell the columns 'p_AA' and 'p_Aa' apart"):
        query(["AA", "Aa"], "duckdb")
    with pytest.raises(ExportError, match=r"BigQuery cannot take the name 'p_a\.b'"):
        query(["a.b", "c"], "bigquery")
    with pytest.raises(ExportError, match="Spark cannot take the name"):
        query(["${a}", "c"], "spark")
    with pytest.raises(ExportError, match="'prediction' and 'prediction'"):
        query(["a", "b"], "sqlite", keep="prediction")
    with pytest.raises(ExportError, match="`rename` leads to 'agee'"):
        query(["a", "b"], "sqlite", rename={"AGE": "agee"})
    with pytest.raises(ExportError, match="Choose among 'tsql'"):
        query(["a", "b"], "oracle")
    with pytest.raises(ExportError, match="PostgreSQL allows 1,664"):
        query(["a", "b"], "postgres", keep=[f"k{i}" for i in range(1700)])


def test_what_sql_cannot_express_is_refused():
    def query(data, **columns):
        return export.sql(oddsmith.fit(data, "y", columns=columns), table="t", dialect="duckdb")

    cases, lines = orders()
    with pytest.raises(ExportError, match="'items' has value columns"):
        query(cases, order="key", items=Nested(lines, "item", values=["qty"]))
    with pytest.raises(ExportError, match="'items' has a filter"):
        query(cases, order="key", items=Nested(lines, "item", filter="qty > 1"))
    with pytest.raises(ExportError, match="Name its table in the database"):
        query(cases, order="key", items=Nested(lines, "item"))
    with pytest.raises(ExportError, match="'items' as a column of lists"):
        query(with_lists(cases, lines), order="key")
    with pytest.raises(ExportError, match="of 'big' has more digits than a float"):
        query(cases.with_columns(big=2**60 + pl.col("order") % 2), order="key", big=Discrete())


def test_the_heading_names_the_numbers_and_dates():
    odd = "a */ /* $(b) ';\n-- d"
    frame = customers().with_columns(day=pl.int_range(pl.len()).cast(pl.Date))
    model, rename = oddsmith.fit(frame, "y"), {odd: "age"}
    query = export.sql(model, table="t", dialect="sqlite", rename=rename)
    _, numbers, dates, end, start = query.splitlines()[:5]
    assert ('"income"' in numbers, "plan" in numbers, "*" in numbers) == (True, False, False)
    assert (dates.endswith(': "day"'), end, start) == (True, "*/", "SELECT")
    rows = frame.rename({"age": odd})
    np.testing.assert_allclose(
        on_sqlite(None, query, {"t": rows})["p_1"], model.predict_proba(frame)[:, 1]
    )
