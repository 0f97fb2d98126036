"""The data sources of OPENQUERY and OPENROWSET."""

import datetime as dt
import signal
import sqlite3
import threading
import time
import warnings
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import pytest
from adbc_driver_postgresql import dbapi

from oddsmith import OddsmithWarning, dmx

PEOPLE = pl.DataFrame(
    {
        "Id": [1, 2, 3, 4],
        "First Name": ["Ana", "bo", "Cy", None],
        "Zip": ["007", "010", "007", "123"],
        "Age": [30, 9, 45, 45],
    }
)
TOWNS = pl.DataFrame({"Zip": ["007", "010"], "Town": ["Aix", "Bex"]})


def rows(source, sql):
    """Through a model that ignores the rows, since only a join or INSERT takes a source."""
    connection = dmx.connect(sources={"Shop": source})
    connection.query(
        "CREATE MINING MODEL m (k_ LONG KEY, x_ LONG CONTINUOUS, y_ LONG DISCRETE PREDICT) "
        "USING Microsoft_Logistic_Regression; INSERT INTO m (k_, x_, y_) @cases",
        cases={"k": [1, 2, 3], "x": [1, 2, 3], "y": [0, 1, 0]},
    )
    text = "SELECT t.* FROM m PREDICTION JOIN OPENQUERY(shop, @sql) AS t ON m.k_ = t.Id"
    return connection.query(text, sql=sql).rows()


@pytest.fixture(params=["csv", "parquet", "polars", "pandas"])
def shop(request, tmp_path):
    tables = {"People": PEOPLE, "Towns": TOWNS}
    if request.param in ("polars", "pandas"):
        return {
            n: own if request.param == "polars" else own.to_pandas() for n, own in tables.items()
        }
    for name, table in tables.items():
        getattr(table, f"write_{request.param}")(tmp_path / f"{name}.{request.param}")
    return tmp_path


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT * FROM dbo.People", PEOPLE.rows()),
        ("select p.ID, [first name] n from [Db].[dbo].[people] p", PEOPLE[:, :2].rows()),
        (
            "SELECT TOP 3 Id, Zip FROM People ORDER BY Age DESC",
            [(3, "007"), (4, "123"), (1, "007")],
        ),
        ("SELECT TOP (50) PERCENT Id FROM People WITH (NOLOCK);", [(1,), (2,)]),
        ("SELECT Id FROM People WHERE Age > 10 AND [First Name] <> 'ANA' -- no case", [(3,)]),
        (
            "SELECT Id FROM People WHERE [First Name] LIKE N'B%' OR [First Name] IN ('cy')",
            [(2,), (3,)],
        ),
        ("SELECT Id FROM dbo.People ORDER BY dbo.People.[First Name]", [(4,), (1,), (2,), (3,)]),
        ("SELECT Id, Age AS Zip FROM People ORDER BY Zip, 1", [(2, 9), (1, 30), (3, 45), (4, 45)]),
        ("SELECT Id FROM People WHERE Age > 100", []),
        (
            "SELECT Id, [First Name] + ' ' + CAST(Age / 4 AS varchar) FROM People WHERE Id < 3",
            [(1, "Ana 7"), (2, "bo 2")],
        ),
        (
            "SELECT Id, ISNULL(Town, '?') AS Town, LEN(p.Zip) AS n FROM dbo.People AS p "
            "LEFT JOIN dbo.Towns t ON t.Zip = p.Zip WHERE Age = 45 ORDER BY Id",
            [(3, "Aix", 3), (4, "?", 3)],
        ),
        (
            "WITH Old AS (SELECT * FROM People WHERE Age > 10) "
            "SELECT COUNT(*) AS Id, SUM(CASE WHEN Age > 40 THEN 1 END) AS n FROM Old",
            [(3, 2)],
        ),
        ("SELECT COUNT(*) AS Id FROM Towns", [(2,)]),
    ],
)
def test_transact_sql_on_files_and_frames(shop, sql, expected):
    assert rows(shop, sql) == expected


# The values follow SQL Server's documentation. 5 May 2024 is a Sunday.
MEANINGS = {
    "CAST(2.7 AS int)": 2,
    "CONVERT(bigint, -x)": -2,
    "CAST(9007199254740993 AS bigint)": 9007199254740993,
    "CAST('12' AS int) + CAST(CAST(x AS bit) AS int) + CAST(COUNT(*) OVER () AS tinyint)": 14,
    "CAST(CAST(x AS real) AS int) + CAST(SUM(Id) OVER () AS int)": 3,
    "CAST(AVG(x) OVER () AS int)": 2,
    "CAST(NULL AS int)": None,
    "TRY_CONVERT(int, word)": None,
    "CAST(16777217 AS float)": 16777217,
    "CAST(x AS money)": 2.75,
    "CAST(x AS numeric)": 3,
    "CAST(word AS varchar(2)) + CAST(word AS nvarchar(max))": "BiBi_ke",
    "CONVERT(varchar, Id) + CONVERT(varchar, Id)": "11",
    "CONVERT(char(10), day, 120)": "2024-05-05",
    "CONVERT(datetime, '20240505', 112)": dt.datetime(2024, 5, 5),
    "CASE WHEN Id = 1 THEN 'a' END + IIF(Id = 1, 'b', 'c')": "ab",
    "'Alias' = Id": 1,
    "DATEPART(dw, day) * 2": 2,
    "DATEPART(wk, day)": 19,
    "DATEPART(iso_week, day)": 18,
    "DATEDIFF(d, '5/1/2024', day)": 4,
    "YEAR('20230102')": 2023,
    "CAST('1/2/2024' AS date)": dt.date(2024, 1, 2),
}
CONDITIONS = {
    "day = '20240505'": True,
    "'5/4/2024 11:00 PM' < day": True,
    "day BETWEEN N'1/1/2024' AND '20240504'": False,
    "day IN ('05/05/2024')": True,
    "CAST(day AS date) > '2024-05-04'": True,
    "'20240505' = '5/5/2024'": False,
    "word LIKE '[a-c]%'": True,
    "word LIKE N'[^a-c]%'": False,
    "word NOT LIKE '_i[_]k[e]'": False,
    "word LIKE '[b].%'": False,
    "word LIKE '[b]i!_%' ESCAPE '!'": True,
    "word LIKE '[b]!%' ESCAPE '!'": False,
    "Id LIKE '[0-9]'": True,
}


def test_transact_sql_keeps_its_meaning():
    table = pl.DataFrame({"Id": [1], "x": 2.75, "word": "Bi_ke", "day": dt.datetime(2024, 5, 5)})
    cases = MEANINGS | {f"IIF({own}, 1, 0)": holds for own, holds in CONDITIONS.items()}
    ((_, *found),) = rows({"t": table}, f"SELECT Id, {', '.join(cases)} FROM t")
    assert dict(zip(cases, found, strict=True)) == cases
    assert rows({"t": table}, "SELECT Id FROM t WHERE day > '20240101' AND word LIKE '[b]%'") == [
        (1,)
    ]
    with pytest.raises(dmx.OperationalError, match="Bi_ke"):
        rows({"t": table}, "SELECT CONVERT(int, word) AS Id FROM t")


def test_text_that_looks_like_numbers_reaches_a_text_column_as_it_is(tmp_path):
    (tmp_path / "t.csv").write_text("k;size;y\n1;1,50;a\n2;1,5;b\n3;2,00;a\n")
    found = dmx.connect(sources={"s": tmp_path}).query(
        "CREATE MINING STRUCTURE s (k LONG KEY, size TEXT DISCRETE, n DOUBLE CONTINUOUS);"
        "INSERT INTO s (k, size, n) OPENQUERY(s, 'SELECT k, size, size FROM t ORDER BY k DESC');"
        "SELECT * FROM s.CASES"
    )
    assert found.rows() == [(3, "2,00", 2.0), (2, "1,5", 1.5), (1, "1,50", 1.5)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT * FROM dbo.Peeple", "Did you mean 'People'"),
        ("SELECT Id, Agee FROM People", "Did you mean 'Age'"),
        ("SELECT Id FROM People WHERE Agee > 1", "Agee"),
        ("SELECT Id FROM People WHERE (", "cannot be read"),
        ("SELECT 'a FROM People", "left open"),
        ("DELETE FROM People", "one SELECT"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("SELECT * INTO Copy FROM People", "one SELECT"),
        ("", "one SELECT"),
    ],
)
def test_a_wrong_query_is_explained(sql, message):
    with pytest.raises(dmx.Error, match=message):
        rows({"People": PEOPLE}, sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM [../outside]",
        "SELECT * FROM [../outside.csv]",
        "SELECT * FROM [{outside}]",
        "SELECT * FROM '{outside}'",
        "SELECT * FROM read_csv('{outside}')",
        "SELECT Id FROM People CROSS APPLY read_text('{outside}')",
        "SELECT Id FROM People WHERE Id IN (SELECT Id FROM [{outside}])",
        "WITH [{outside}] AS (SELECT * FROM [{outside}]) SELECT * FROM [{outside}]",
        "SELECT * FROM link",
        "COPY People TO '{outside}'",
    ],
)
def test_a_folder_gives_nothing_from_outside_it(sql, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    PEOPLE.write_csv(folder / "People.csv")
    (outside := tmp_path / "outside.csv").write_text("Id\n77\n")
    (folder / "link.csv").symlink_to(outside)
    with pytest.raises(dmx.Error):
        rows(folder, sql.format(outside=outside))
    assert outside.read_text() == "Id\n77\n"


def test_two_files_of_one_name_must_be_told_apart(tmp_path):
    PEOPLE.write_csv(tmp_path / "People.csv")
    PEOPLE.head(1).write_parquet(tmp_path / "People.parquet")
    with pytest.raises(dmx.Error, match=r"'People\.csv' and 'People\.parquet'"):
        rows(tmp_path, "SELECT * FROM People")
    assert rows(tmp_path, "SELECT Id FROM [People.parquet]") == [(1,)]


def test_one_file_or_frame_is_a_table_of_the_sources_name(tmp_path):
    PEOPLE.write_csv(tmp_path / "People.csv")
    assert rows(PEOPLE, "SELECT * FROM Shop") == PEOPLE.rows()
    assert rows(tmp_path / "People.csv", "SELECT * FROM People") == PEOPLE.rows()


def test_a_database_gets_the_text_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.executescript("CREATE TABLE t (Id); INSERT INTO t VALUES (1), (2), (3)")
        sql = "SELECT Id, typeof(Id) || '!' AS kind FROM t LIMIT 1 OFFSET 1"
        for source in (tmp_path / "a.db", f"sqlite:///{tmp_path / 'a.db'}", database):
            assert rows(source, sql) == [(2, "integer!")]
            with pytest.raises(dmx.OperationalError, match="syntax error"):
                rows(source, "SELECT TOP 1 Id FROM t")
    with duckdb.connect(tmp_path / "b.db") as database:
        database.execute("CREATE TABLE t AS SELECT 7 AS Id")
    assert rows(tmp_path / "b.db", "FROM t SELECT Id, Id // 2") == [(7, 3)]
    for name in ("a.db", "b.db"):
        with pytest.raises(dmx.OperationalError, match=r"read.?only"):
            rows(tmp_path / name, "DELETE FROM t")


STRUCTURE = "CREATE MINING STRUCTURE s (Id LONG KEY, Age LONG CONTINUOUS);"


def test_openrowset_must_be_allowed(tmp_path):
    PEOPLE.write_csv(tmp_path / "People.csv")
    script = (
        f"{STRUCTURE} INSERT INTO s (Id, Age) OPENROWSET('SQLOLEDB', '{tmp_path}', "
        "'SELECT Id, Age FROM People'); SELECT * FROM s.CASES"
    )
    with pytest.raises(dmx.ProgrammingError, match="OPENROWSET is disabled"):
        dmx.connect().query(script)
    assert dmx.connect(allow_openrowset=True).query(script).equals(PEOPLE["Id", "Age"])


@pytest.mark.parametrize("how", ["OPENQUERY(db, ", "OPENROWSET('p', '{place}', "])
def test_a_connection_string_is_neither_stored_nor_exported(how, tmp_path):
    (place := tmp_path / "hunter2").mkdir()
    PEOPLE.write_csv(place / "People.csv")
    connection = dmx.connect(tmp_path / "c.db", {"db": place}, allow_openrowset=True)
    insert = f"INSERT INTO s (Id, Age) {how.format(place=place)}'SELECT Id, Age FROM People')"
    connection.query(f"{STRUCTURE} {insert}")
    connection.query("EXPORT MINING STRUCTURE s TO @f WITH DEPENDENCIES", f=str(tmp_path / "s.abf"))
    shown = repr(connection) + repr(dmx.parse(insert))
    for name in connection.query("SELECT TABLE_NAME FROM $system.DBSCHEMA_TABLES").to_series():
        shown += str(connection.query(f"SELECT * FROM $system.{name}").rows())
    for content in (shown.encode(), *((tmp_path / own).read_bytes() for own in ("c.db", "s.abf"))):
        assert b"hunter2" not in content


@pytest.mark.parametrize(
    "secret",
    [
        "Server=db;Uid=ann;Pwd=hunter2",
        "mssql://ann:hunter2@db/shop",
        "postgresql://ann:hunter2@/shop?host={folder}",  # a socket that is not there
    ],
)
@pytest.mark.parametrize(
    "source", ["OPENQUERY(db, 'q')", "OPENROWSET('p', '{}', 'q')", "OPENROWSET('p, '{}', 'q')"]
)
def test_a_connection_string_is_in_no_error(secret, source, tmp_path):
    secret = secret.format(folder=tmp_path)
    connection = dmx.connect(sources={"db": secret}, allow_openrowset=True)
    with pytest.raises(dmx.Error) as caught:
        connection.query(f"{STRUCTURE} INSERT INTO s (Id, Age) {source.format(secret)}")
    error = caught.value
    while error is not None:
        assert "hunter2" not in str(error)
        assert "ann" not in str(error).replace("cannot", "")
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


@pytest.mark.parametrize("kind", ["frame", "file"])
def test_rows_come_in_the_same_order_every_time(kind, tmp_path):
    frame = pl.DataFrame(
        {"Id": range(400_000), "k": np.random.default_rng(0).integers(20, size=400_000)}
    )
    source = {"t": frame}
    if kind == "file":
        with duckdb.connect(source := tmp_path / "t.db") as database:
            database.from_arrow(frame.to_arrow()).create("t")
    some = "SELECT Id FROM t WHERE k IN (1, 2, 3, 4, 5, 7, 9)"
    assert (
        rows(source, some) == frame.filter(pl.col("k").is_in([1, 2, 3, 4, 5, 7, 9]))[:, :1].rows()
    )
    for sql in (
        "SELECT MIN(Id) AS Id, SUM(SQRT(Id)) AS total FROM t GROUP BY k",
        "SELECT DISTINCT Id % 5000 AS Id FROM t",
        "SELECT x.Id FROM t x JOIN t y ON x.Id = y.Id WHERE y.k = 1",
    ):
        assert len({tuple(rows(source, sql)) for _ in range(3)}) == 1


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_cancels_a_query_and_leaves_the_catalog_as_it_was(tmp_path):
    connection = dmx.connect(tmp_path / "c.db", {"db": {"t": {"Id": np.arange(3000)}}})
    insert = "INSERT INTO s (Id, Age) OPENQUERY(db, 'SELECT 1, MAX(a.Id * b.Id + c.Id) FROM {}')"
    connection.query(f"{STRUCTURE} {insert.format('t a, t b, t c WHERE a.Id + b.Id = 0')}")
    connection.query("DELETE FROM s")
    timer = threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    start = time.monotonic()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        connection.query(insert.format("t a, t b, t c"))
    assert time.monotonic() - start < 10
    connection.query("INSERT INTO s (Id, Age) OPENQUERY(db, 'SELECT TOP 1 Id, Id FROM t')")
    assert connection.query("SELECT * FROM s.CASES").rows() == [(0, 0)]


def test_a_duckdb_file(tmp_path):
    with duckdb.connect(path := tmp_path / "a.db") as database:
        database.execute("CREATE TEMP TABLE t AS SELECT 7 AS Id")
        assert rows(database, "FROM t") == [(7,)]
        with pytest.raises(dmx.OperationalError, match="already has the DuckDB file"):
            rows(path, "SELECT 1 AS Id")
    day = dt.timedelta(1)
    assert rows(path, "SELECT 1 AS Id, INTERVAL 1 DAY AS a, [{'b': INTERVAL 1 MONTH}] AS c") == [
        (1, day, [{"b": 30 * day}])
    ]
    off = "autoload_known_extensions", "python_enable_replacements", "enable_external_access"
    settings = ", ".join(f"current_setting('{name}')" for name in off)
    assert rows(path, f"SELECT 1 AS Id, {settings}") == [(1, False, False, False)]
    with pytest.raises(dmx.OperationalError, match="locked"):
        rows(path, "SET autoload_known_extensions = true; SELECT 1 AS Id")


@pytest.mark.parametrize("driver", [sqlite3, duckdb])
def test_an_open_connection_is_not_sent_a_change(driver):
    with closing(driver.connect(":memory:")) as database:
        database.execute("CREATE TABLE t AS SELECT 7 AS Id")
        for sql in (
            "/* all */ delete FROM t",
            "WITH a AS (SELECT 1) DELETE FROM t RETURNING Id",
            "WITH a AS (SELECT 1) UPDATE t SET Id = 8",
            "SELECT Id FROM t; DROP TABLE t",
        ):
            with pytest.raises(dmx.ProgrammingError, match="was not run"):
                rows(database, sql)
        sql = "WITH a AS (SELECT * FROM t) SELECT Id, (replace('; drop', ';', '')) FROM a -- ; drop"
        assert rows(database, sql) == [(7, " drop")]
        with pytest.raises(dmx.ProgrammingError, match="returns no table"):
            rows(database, "REINDEX" if driver is sqlite3 else "-- nothing")


@pytest.mark.parametrize("autocommit", [False, True])
def test_an_open_connection_to_postgresql(postgresql, autocommit):
    key = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    with dbapi.connect(postgresql, autocommit=autocommit) as database, database.cursor() as cursor:
        cursor.execute(
            f"CREATE TEMP TABLE t AS SELECT 1 AS id, 2.5::money AS m, 1.25 AS n, '{key}'::uuid AS u"
        )
        if not autocommit:
            assert rows(database, "SELECT id FROM t") == [(1,)]  # The user's work stays.
            database.commit()
        for wrong in ("SELECT nothing FROM t", "SELECT 1 / (id - 1) AS id FROM t"):
            with pytest.raises(dmx.OperationalError):
                rows(database, wrong)
        assert rows(database, "SELECT * FROM t;") == [(1, 2.5, 1.25, key)]
        assert rows(database, "SELECT *, ARRAY[n] AS a FROM t WHERE id > 1") == []
        if not autocommit:
            cursor.execute("DELETE FROM t")
            with pytest.raises(dmx.OperationalError, match=r"(?s)nothing.*rollback\(\)"):
                rows(database, "SELECT nothing FROM t")


def test_a_mistyped_input_is_pointed_out():
    connection = dmx.connect()
    connection.query(
        "CREATE MINING MODEL m (k LONG KEY, fico LONG CONTINUOUS, age LONG CONTINUOUS, y LONG "
        "DISCRETE PREDICT) USING Microsoft_Logistic_Regression; INSERT INTO m (k, fico, age, y) @a",
        a={"k": [1, 2, 3], "fico": [1, 2, 3], "age": [5, 4, 7], "y": [0, 1, 0]},
    )
    join = "SELECT y FROM m NATURAL PREDICTION JOIN (SELECT 30 AS age, 600 AS {}) AS t"
    for name in ("fcio", "fic", "[Fi_co]"):
        with pytest.warns(OddsmithWarning, match="named 'fico'.*Did you mean"):
            connection.query(join.format(name))
    with warnings.catch_warnings(action="error"):
        connection.query(join.format("income"))
        connection.query(join.format("fico, 1 AS fico2"))


def test_a_catalog_whose_name_starts_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with dmx.connect("~no-such-user.db") as connection:
        connection.query(STRUCTURE)
    assert (tmp_path / "~no-such-user.db").is_file()
