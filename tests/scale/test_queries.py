import datetime as dt
import decimal
import signal
import sqlite3
import threading
import time
import traceback
from contextlib import closing

import polars as pl
import pytest
from adbc_driver_postgresql import dbapi
from polars.testing import assert_frame_equal
from support import assert_same_model, awkward_parts

import oddsmith
from oddsmith import DataError, Query
from oddsmith.cli import main
from oddsmith.tables.sources import read

FRAME = pl.concat(awkward_parts("firth")).with_row_index("row_id").cast({"row_id": pl.Int64})
ALL = "SELECT * FROM customers ORDER BY row_id"


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    path = tmp_path_factory.mktemp("with #odd?name") / "data.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE customers ({', '.join(FRAME.columns)})")
        connection.executemany("INSERT INTO customers VALUES (?, ?, ?, ?, ?, ?)", FRAME.rows())
    return f"sqlite:///{path}"


@pytest.fixture(scope="module")
def server(postgresql):
    with dbapi.connect(postgresql, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("customers", FRAME.to_arrow(compat_level=pl.CompatLevel.oldest()))
        cursor.execute("CREATE TYPE tier AS ENUM ('basic', 'plus', 'pro', 'trial')")
    return postgresql


@pytest.fixture(params=["sqlite", "server"])
def url(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("is_large", [False, True])
def test_fit_mine_and_score(request, url, is_large):
    if is_large:
        request.getfixturevalue("small_chunks")
    query = Query(url, f"{ALL}; -- all of them")
    model = oddsmith.fit(query, "y")
    assert_same_model(model, oddsmith.fit(FRAME, "y"))
    assert_frame_equal(
        oddsmith.score(model, query, "row_id"), oddsmith.score(model, FRAME, "row_id")
    )
    assert_frame_equal(
        oddsmith.mine(query, "y").predict(query), oddsmith.mine(FRAME, "y").predict(FRAME)
    )


def test_the_commands(url, tmp_path, capsys):
    model, database = str(tmp_path / "model.json"), url.removeprefix("sqlite:///")
    main(["fit", database, "--query", ALL, "--target", "y", "-o", model])
    assert_same_model(oddsmith.load(model), oddsmith.fit(FRAME, "y"))
    capsys.readouterr()
    main(["predict", model, database, "--query", f"{ALL} LIMIT 3", "--keep", "row_id"])
    scores = pl.read_csv(capsys.readouterr().out.encode())
    assert_frame_equal(scores, oddsmith.score(oddsmith.load(model), FRAME[:3], "row_id"))


def test_the_database_is_not_overwritten_by_the_output(sqlite):
    path = sqlite.removeprefix("sqlite:///")
    with pytest.raises(SystemExit, match="is an input"):
        main(["fit", sqlite, "--query", ALL, "--target", "y", "-o", path])


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT * FROM nowhere", "nowhere"),
        ("SELECT * FROM customers WHERE 1 = 0", "no row to use"),
        ("SELECT y, age, age FROM customers", "named 'age'"),
        ("DELETE FROM customers RETURNING *", "read.?only"),
        ("COMMIT; DELETE FROM customers", "The query fails"),
    ],
)
def test_refusals_leave_the_rows(url, sql, message):
    with pytest.raises(DataError, match=message):
        oddsmith.fit(Query(url, sql), "y")
    assert oddsmith.fit(Query(url, ALL), "y").n_rows == FRAME.height


def test_sqlite_columns_that_mix_types(sqlite, small_chunks):
    age = "CASE WHEN row_id < 2000 THEN CAST(age AS INT) ELSE age END AS age"
    size = "CASE WHEN row_id < 2500 THEN row_id % 2 ELSE 'large' END AS size"
    row = pl.col("row_id")
    frame = FRAME.select(
        "y",
        age=pl.when(row < 2000).then(pl.col("age").cast(int)).otherwise("age"),
        size=pl.when(row < 2500).then((row % 2).cast(str)).otherwise(pl.lit("large")),
    )
    model = oddsmith.fit(Query(sqlite, f"SELECT y, {age}, {size} FROM customers"), "y")
    assert_same_model(model, oddsmith.fit(frame, "y"))


def test_postgresql_types(server):
    sql = """
        SELECT y = 1 AS y, round(age::numeric, 3) AS age, plan::tier AS plan, region::char(8),
            DATE '2020-01-01' + (row_id % 97)::int AS day, md5(row_id::text)::uuid AS token,
            TIMESTAMPTZ '2020-01-01 00:00+00' + row_id % 13 * INTERVAL '1 hour' AS seen,
            row_id % 7 * INTERVAL '36 hours' AS wait, (row_id % 5 * 1.25)::money AS fee
        FROM customers"""
    row = pl.col("row_id")
    frame = FRAME.select(
        y=pl.col("y") == 1,
        age=pl.col("age").round(3),
        plan="plan",
        region="region",
        day=dt.date(2020, 1, 1) + pl.duration(days=row % 97),
        token=pl.format("t{}", row),
        seen=dt.datetime(2020, 1, 1) + pl.duration(hours=row % 13),
        wait=pl.duration(hours=row % 7 * 36),
        fee=row % 5 * 1.25,
    )
    assert_same_model(oddsmith.fit(Query(server, sql), "y"), oddsmith.fit(frame, "y"))


def cells_of(url, sql):
    (column,) = read(Query(url, sql)).columns.values()
    return column.series().to_list()


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1.5::numeric", 1.5),
        ("1.5::money", 1.5),
        ("INTERVAL '36 hours'", dt.timedelta(hours=36)),
        ("md5('')::uuid", "d41d8cd9-8f00-b204-e980-0998ecf8427e"),
        ("'{}'::jsonb", "{}"),
        ("'plus'::tier", "plus"),
        ("7", 7),
    ],
)
def test_the_items_of_an_array_are_read_as_a_column_is(server, cell, expected):
    sql = f"VALUES (ARRAY[{cell}, NULL]), (NULL), ('{{}}'), (ARRAY[{cell}])"
    assert cells_of(server, sql) == [[expected, None], None, [], [expected]]


def test_long_whole_numbers_keep_their_digits(server):
    first = 12345678901234567890
    sql = f"VALUES ({first}), ({first + 1}), (NULL), (3)"
    assert cells_of(server, sql) == [decimal.Decimal(first), decimal.Decimal(first + 1), None, 3]
    sql = f"SELECT {first} + row_id AS code, y, age FROM customers ORDER BY row_id"
    model = oddsmith.mine(Query(server, sql), "y", columns={"code": "key"})
    kept = oddsmith.score(model["y"], Query(server, sql), "code")["code"]
    assert kept.to_list() == list(range(first, first + FRAME.height))


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT 'a'; -- that's all", "a"),
        ("SELECT 'a';\n/* the\nend; */ ;\r\n", "a"),
        ("SELECT 'a' -- it's; not the end\n || 'b';", "ab"),
        ("SELECT 'a' AS \"b;--c\"", "a"),
        ("SELECT $$a;--b$$", "a;--b"),
        (r"SELECT E'a\';--b'; --", "a';--b"),
    ],
)
def test_what_follows_the_statement(server, sql, expected):
    assert cells_of(server, sql) == [expected]


@pytest.mark.parametrize("sql", ["VACUUM INTO '{}'", "ATTACH '{}' AS other"])
def test_sqlite_makes_no_other_file(sqlite, tmp_path, sql):
    with pytest.raises(DataError, match="The query fails"):
        oddsmith.fit(Query(sqlite, sql.format(tmp_path / "other.db")), "y")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "cell",
    ["DATE 'infinity'", "DATE '-infinity'", "TIMESTAMP 'infinity'", "ARRAY[DATE 'infinity']"],
)
def test_an_infinite_date_is_refused(server, cell):
    with pytest.raises(DataError, match="'until' has an infinite date"):
        oddsmith.fit(Query(server, f"SELECT y, age, {cell} AS until FROM customers"), "y")


@pytest.mark.parametrize("password", ["wrong-word", "wrong%zzword", "wrong%2Fword"])
def test_a_password_is_never_shown(server, password):
    query = Query(server.replace("s3cret-word", password), ALL)
    with pytest.raises(DataError, match=r"analyst:\*\*\*@127") as caught:
        oddsmith.fit(query, "y")
    with pytest.raises(DataError, match="Query") as mistaken:
        oddsmith.fit(query.url, "y")
    assert "wrong" not in "".join([*traceback.format_exception(caught.value), repr(query)])
    assert "wrong" not in str(mistaken.value)


@pytest.mark.parametrize(
    "url", ["postgresql://me@corp:hunter2@127.0.0.1/db", "sqlite:///host=x password=hunter2 user=u"]
)
def test_other_places_for_a_password(url):
    assert "hunter2" not in repr(Query(url, ALL))


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_stops_a_slow_query(url):
    """Left to itself, the query takes minutes."""
    tables = "customers a, customers b, (SELECT age FROM customers LIMIT 300) c"
    sql = f"SELECT count(*) AS y FROM {tables} WHERE a.age > b.age + c.age"
    threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        oddsmith.fit(Query(url, sql), "y")
    assert time.monotonic() - start < 20


def test_a_database_that_is_absent_is_not_created(tmp_path):
    with pytest.raises(DataError, match="There is no database"):
        oddsmith.fit(Query(f"sqlite:///{tmp_path}/none.db", ALL), "y")
    assert not list(tmp_path.iterdir())
    with pytest.raises(DataError, match="There is no database '~none"):
        oddsmith.fit(Query("sqlite:///~none.db", ALL), "y")
    with pytest.raises(DataError, match="takes a URL first"):
        Query(ALL, "sqlite:///data.db")
