"""The data sources of OPENQUERY and OPENROWSET."""

import datetime as dt
import sqlite3
from contextlib import closing

import duckdb
import polars as pl
import pytest

from oddsmith import dmx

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
