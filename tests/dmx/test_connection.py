"""DB-API 2.0, and the libraries that read through it."""

import datetime as dt

import pandas as pd
import polars as pl
import pytest
from support import customers

import oddsmith
from oddsmith import dmx

ROWS = pl.DataFrame(
    {
        "n": [1, 2, None],
        "word": ["a", None, "c"],
        "x": 0.5,
        "day": dt.datetime(2024, 1, 2),
        "is": True,
    }
)
CASES = "SELECT n, word, x, day, [is] FROM s.CASES"


@pytest.fixture
def connection():
    with dmx.connect() as connection:
        connection.query(
            "CREATE MINING STRUCTURE s (k LONG KEY, n LONG DISCRETE, word TEXT DISCRETE, "
            "x DOUBLE CONTINUOUS, day DATE CONTINUOUS, [is] BOOLEAN DISCRETE);"
            "INSERT INTO s (k, n, word, x, day, [is]) @rows",
            rows=ROWS.with_row_index(),
        )
        yield connection


def test_a_cursor(connection):
    cursor = connection.cursor()
    assert (cursor.description, cursor.rowcount) == (None, -1)
    cursor.execute(CASES)
    kinds = [dmx.NUMBER, dmx.STRING, dmx.NUMBER, dmx.DATETIME, dmx.NUMBER]
    assert [own[:2] for own in cursor.description] == list(zip(ROWS.columns, kinds, strict=True))
    assert cursor.description[0][1] != dmx.STRING
    assert [cursor.fetchone(), *cursor.fetchmany(), *cursor.fetchall()] == ROWS.rows()
    assert (cursor.fetchone(), cursor.fetchall(), cursor.rowcount) == (None, [], 3)
    cursor.execute("DELETE FROM s")
    with pytest.raises(dmx.InterfaceError, match="no rows to fetch"):
        cursor.fetchone()


def test_scripts_and_parameters(connection):
    cursor = connection.cursor().execute(
        "SELECT @a AS a; SELECT :B + 1 AS b", {"@A": "'; --", "b": 2}
    )
    assert (list(cursor), cursor.nextset(), list(cursor)) == ([("'; --",)], True, [(3,)])
    assert cursor.nextset() is None
    cursor.executemany("SELECT @a AS a", [{"a": 1}, {"a": 2}])
    assert (list(cursor), cursor.nextset(), list(cursor)) == ([(1,)], True, [(2,)])
    assert connection.query("SELECT 1 AS a; SELECT @text AS b", text="c").rows() == [("c",)]
    with pytest.raises(dmx.ProgrammingError, match="Parameters have names"):
        cursor.execute("SELECT @a AS a", [1])


def test_a_syntax_error_stops_a_script_before_it_starts(connection):
    with pytest.raises(dmx.ParseError):
        connection.query("DELETE FROM s; SELECT 1 +")
    assert connection.query(CASES).height == 3


def test_what_is_closed_says_so(connection):
    with connection.cursor() as cursor:
        connection.commit()
    with pytest.raises(dmx.InterfaceError, match="cursor is closed"):
        cursor.execute(CASES)
    connection.close()
    for call in (connection.cursor, connection.commit, lambda: connection.query(CASES)):
        with pytest.raises(oddsmith.OddsmithError, match="connection is closed"):
            call()


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
def test_pandas_and_polars_read_through_it(connection):
    assert pl.read_database(CASES, connection).equals(ROWS)
    assert pl.read_database(f"{CASES} WHERE n > 5", connection).columns == ROWS.columns
    batches = pl.read_database(CASES, connection, iter_batches=True, batch_size=2)
    assert [own.height for own in batches] == [2, 1]
    found = pd.read_sql(f"{CASES} WHERE word = @w", connection, params={"w": "A"})
    assert pl.from_pandas(found).rows() == ROWS.head(1).rows()

    connection.add_model("m", oddsmith.mine(customers(), "y"))
    nested = "SELECT y, PredictHistogram(y) AS h FROM m"
    assert pl.read_database(nested, connection).rows() == connection.query(nested).rows()
    assert len(pd.read_sql(nested, connection)["h"][0]) == 3


def test_a_row_of_pandas_is_not_a_dict_of_parameters():
    with pytest.raises(dmx.ProgrammingError, match="pass a dict"):
        dmx.connect().cursor().execute("SELECT @a AS a", pd.Series({"a": 1, "b": 2}))
