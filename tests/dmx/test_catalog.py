"""The catalog on disk, its backups, and models from Python."""

import pickle
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import customers, orders, with_lists

import oddsmith
from oddsmith import dmx

CASES = customers(400).with_row_index("id")
COLUMNS = "id LONG KEY, age DOUBLE CONTINUOUS, plan TEXT DISCRETE, y LONG DISCRETE"
CREATE = f"""
CREATE MINING STRUCTURE s ({COLUMNS}) WITH HOLDOUT (25 PERCENT);
ALTER MINING STRUCTURE s ADD MINING MODEL a (id, age, y PREDICT)
USING Microsoft_Logistic_Regression;
ALTER MINING STRUCTURE s ADD MINING MODEL b (id, plan, y PREDICT)
USING Microsoft_Logistic_Regression;
"""
INSERT = "INSERT INTO s (id, age, plan, y) OPENQUERY(db, 'SELECT id, age, plan, y FROM db');"
STORED = Path(__file__).parent / "stored"


def connected(path=None, script=CREATE + INSERT):
    connection = dmx.connect(path, {"db": CASES})
    connection.query(script)
    return connection


def chances(connection, model="a", rows=CASES, state="1"):
    text = f"SELECT PredictProbability(y, {state}) FROM [{model}] NATURAL PREDICTION JOIN @rows"
    return connection.query(text, rows=rows).to_series().to_list()


def listed(connection, what="MODEL"):
    text = f"SELECT {what}_NAME, IS_POPULATED FROM $system.DMSCHEMA_MINING_{what}S"
    return dict(connection.query(text).rows())


def held_out(connection):
    return connection.query("SELECT * FROM s.CASES WHERE IsTestCase()")


def test_all_is_there_when_it_is_opened_again(tmp_path):
    first, second = connected(tmp_path), dmx.connect(tmp_path / "catalog.db")
    assert chances(second) == chances(first) == chances(connected())
    assert held_out(second).equals(held_out(first))
    assert held_out(second).height == 100


def test_session_objects_are_not_stored(tmp_path):
    first = connected(tmp_path, CREATE.replace("CREATE", "CREATE SESSION") + INSERT)
    assert listed(first) == {"a": True, "b": True}
    assert listed(dmx.connect(tmp_path)) == {}


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_statement_that_fails_leaves_nothing(is_stored, tmp_path):
    """The first model trains, and the second cannot."""
    script = CREATE.rstrip(";\n") + " WITH FILTER (age > 1000)"
    connection = connected(tmp_path if is_stored else None, script)
    with pytest.raises(dmx.DataError, match="'b' cannot be trained"):
        connection.query(INSERT)
    assert listed(connection) == {"a": False, "b": False}
    assert listed(connection, "STRUCTURE") == {"s": False}


def started(code, *arguments):
    prelude = "import sys, os, numpy as np\nfrom oddsmith import dmx\n"
    return subprocess.Popen([sys.executable, "-c", prelude + code, *map(str, arguments)])


def test_a_process_killed_while_it_writes_changes_nothing(tmp_path):
    connected(tmp_path, CREATE).close()
    before = (tmp_path / "catalog.db").read_bytes()
    code = """
from oddsmith.dmx.store import Store
random, n = np.random.default_rng(0), 600_000
rows = {"id": np.arange(n), "age": random.random(n), "plan": random.integers(3, size=n), "y": random.integers(2, size=n)}
Store.put_record = lambda *_: os.kill(os.getpid(), 9)  # The cases and models are written by then.
dmx.connect(sys.argv[1]).query("INSERT INTO s (id, age, plan, y) @rows", rows=rows)
"""  # noqa: E501
    assert started(code, tmp_path).wait() == -9
    assert (tmp_path / "catalog.db").stat().st_size > 20 * len(before)
    connection = connected(tmp_path, "")
    assert listed(connection) == {"a": False, "b": False}
    assert (tmp_path / "catalog.db").read_bytes() == before
    connection.query(INSERT)
    assert chances(connection) == chances(connected())


def test_two_processes_lose_nothing(tmp_path):
    watcher = connected(tmp_path)
    code = """
connection = dmx.connect(sys.argv[1])
open(sys.argv[1] + "/" + sys.argv[2], "w").close()
while not all(os.path.exists(sys.argv[1] + "/" + own) for own in "pq"):
    pass
for i in range(15):
    connection.query(f"SELECT * INTO {sys.argv[2]}{i} USING Microsoft_Logistic_Regression FROM a")
"""
    assert [own.wait() for own in [started(code, tmp_path, name) for name in "pq"]] == [0, 0]
    names = ["a", "b", *(f"{own}{i}" for own in "pq" for i in range(15))]
    assert listed(watcher) == dict.fromkeys(names, True)
    assert all(len(chances(watcher, name)) == 400 for name in names)


def test_threads_can_make_one_catalog_at_once_and_share_a_connection(tmp_path):
    def create(i):
        dmx.connect(tmp_path).query(f"CREATE MINING STRUCTURE s{i} ({COLUMNS})")

    shared = connected()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, range(8)))
        assert list(pool.map(lambda _: chances(shared), range(8))) == [chances(shared)] * 8
    assert len(listed(dmx.connect(tmp_path), "STRUCTURE")) == 8


@pytest.mark.parametrize(
    "name", ["../../up", "/etc/x", "C:\\x", "a'; DROP TABLE parts --", "..", "a]b"]
)
def test_a_name_is_only_a_name(name, tmp_path):
    (folder := tmp_path / "deep" / "down").mkdir(parents=True)
    spelt = name.replace("]", "]]")
    connected(folder).query(
        f"RENAME MINING MODEL a TO [{spelt}]; RENAME MINING STRUCTURE s TO [{spelt}]"
    )
    assert chances(dmx.connect(folder), spelt) == chances(connected())
    assert [own for own in tmp_path.rglob("*") if own.is_file()] == [folder / "catalog.db"]


def test_deleted_cases_leave_the_file(tmp_path):
    rows = pl.select(
        id=pl.int_range(20_000), age=pl.int_range(20_000).hash() / 7, plan=pl.lit("a"), y=1
    )
    connection = connected(tmp_path, f"CREATE MINING STRUCTURE s ({COLUMNS})")
    size = (tmp_path / "catalog.db").stat().st_size
    connection.query("INSERT INTO s (id, age, plan, y) @rows; DELETE FROM s.CASES", rows=rows)
    assert (tmp_path / "catalog.db").stat().st_size == size


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n" * 100)
    with closing(sqlite3.connect(tmp_path / "b.db")) as database:
        database.execute("CREATE TABLE t (a)")
    connected(tmp_path / "c.db").close()
    with closing(sqlite3.connect(tmp_path / "c.db")) as database:
        database.execute("PRAGMA user_version = 99")
    messages = {"a.csv": "not a database", "b.db": "not an Oddsmith", "c.db": "Upgrade Oddsmith"}
    for name, message in messages.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(dmx.OperationalError, match=message):
            dmx.connect(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(dmx.OperationalError, match="Cannot use the catalog"):
        dmx.connect(tmp_path / "no" / "folder.db")


def test_damage_is_noticed(tmp_path):
    connected(tmp_path).close()
    content = (tmp_path / "catalog.db").read_bytes()
    (tmp_path / "catalog.db").write_bytes(
        content.replace(b'"holdout_percent":25', b'"holdout_percent":26')
    )
    with pytest.raises(dmx.OperationalError, match="is damaged"):
        listed(dmx.connect(tmp_path))


def test_a_backup_of_a_model_has_its_structure_and_no_sibling(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = connected()
    first.query("EXPORT MINING MODEL a TO 'a.abf'; EXPORT MINING MODEL b TO 'b.dmb'")
    second = connected(tmp_path, "IMPORT FROM 'a.abf'")
    assert listed(second) == {"a": True}
    assert held_out(second).equals(held_out(first))
    second.query("IMPORT FROM 'b.dmb'")
    assert chances(dmx.connect(tmp_path), "b") == chances(first, "b")
    with pytest.raises(dmx.ProgrammingError, match="already a mining model 'a'"):
        second.query("IMPORT FROM 'a.abf'")


def test_only_dependencies_bring_the_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    connected().query(
        "EXPORT MINING STRUCTURE s TO 'bare.abf';"
        "EXPORT MINING STRUCTURE s TO 'whole.abf' WITH DEPENDENCIES"
    )
    again = "DELETE FROM s; INSERT INTO s"
    assert chances(connected(None, f"IMPORT FROM 'whole.abf'; {again}")) == chances(connected())
    with pytest.raises(dmx.ProgrammingError, match="no source that can be read again"):
        connected(None, f"IMPORT FROM 'bare.abf'; {again}")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("EXPORT MINING MODEL a TO 'a.abf' WITH PASSWORD = 'hunter2'", "PASSWORD is not supported"),
        ("IMPORT FROM 'a.abf' WITH PASSWORD = 'hunter2'", "PASSWORD is not supported"),
        ("EXPORT MINING MODEL a TO 'data.csv'", r"\.abf or \.dmb"),
        ("EXPORT MINING MODEL a TO 'own.abf'", "is this catalog"),
        ("EXPORT MINING MODEL a TO 'no/a.abf'", "Cannot write"),
        ("IMPORT FROM 'none.abf'", "There is no file"),
        ("IMPORT FROM 'own.abf'", "not an Oddsmith backup"),
        ("IMPORT FROM 'server.abf'", "not a database"),
    ],
)
def test_what_a_backup_refuses(statement, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "server.abf").write_bytes(b"\xff\xfe" + b"x" * 500)
    with pytest.raises(dmx.Error, match=message) as caught:
        connected("own.abf").query(statement)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("name", ["catalog-1.db", "backup-1.abf"])
def test_every_format_still_opens(name, tmp_path):
    path = shutil.copy(STORED / name, tmp_path)
    connection = (
        connected(path, "") if name.endswith(".db") else connected(None, f"IMPORT FROM '{path}'")
    )
    expected = chances(connected())
    assert chances(connection) == pytest.approx(expected)
    assert held_out(connection).equals(held_out(connected()))
    assert connection.query("DELETE FROM b; SELECT DISTINCT plan FROM b").height == 4
    connection.query("DELETE FROM s; INSERT INTO s")
    assert chances(connection) == pytest.approx(expected)


def test_a_mined_model_goes_in_and_comes_out(tmp_path):
    cases = with_lists(*orders(), "qty")
    columns = {"order": "key", "items": oddsmith.Nested(key="item", values=["qty"])}
    model = oddsmith.mine(cases, ["y", "items"], columns=columns)
    dmx.connect(tmp_path).add_model("Orders", model)
    connection = dmx.connect(tmp_path)
    found = connection.query(
        "SELECT FLATTENED [order], y, Predict(items, 1) AS t "
        "FROM orders NATURAL PREDICTION JOIN @rows",
        rows=cases,
    )
    assert found.rows() == model.predict(cases, "order")["order", "y", "items"].rows()
    out = connection.get_model("ORDERS")
    assert out.name == "Orders"
    assert pickle.loads(pickle.dumps(out)).predict(cases).equals(model.predict(cases))
    with pytest.raises(dmx.ProgrammingError, match="trained in Python"):
        connection.query("DELETE FROM Orders")
    connection.query("DROP MINING MODEL Orders")
    assert listed(connection, "STRUCTURE") == {}


def test_a_fitted_model_keeps_its_own_probabilities(tmp_path):
    cases = customers(classes=3, nulls=True)
    model = oddsmith.fit(cases, "y", interactions=[("age", "plan")], reference_class=1)
    dmx.connect(tmp_path).add_model("a", model)
    connection = dmx.connect(tmp_path)
    found = [chances(connection, "a", cases, state) for state in "012"]
    np.testing.assert_allclose(np.transpose(found), model.predict_proba(cases), atol=1e-12)
    np.testing.assert_array_equal(connection.get_model("a").covariance, model.covariance)
    with pytest.raises(dmx.NotSupportedError, match="no content graph"):
        connection.query("SELECT * FROM a.CONTENT")
    with pytest.raises(dmx.NotSupportedError, match="offset"):
        connection.add_model("b", oddsmith.fit(customers(), "y", offset=np.ones(600)))


def test_a_model_from_dmx_is_a_mining_model():
    connection = connected()
    training = connection.query("SELECT id, age, y FROM s.CASES WHERE IsTrainingCase()")
    expected = oddsmith.mine(training, "y", columns={"id": "key"}, name="a")
    assert connection.get_model("a").content().equals(expected.content())


def test_cached_cases_do_not_follow_the_callers_array():
    rows = {"id": np.arange(3), "age": np.ones(3)}
    connection = dmx.connect()
    connection.query(
        "CREATE MINING STRUCTURE s (id LONG KEY, age DOUBLE CONTINUOUS);"
        "INSERT INTO s (id, age) @rows",
        rows=rows,
    )
    rows["age"][:] = 5
    assert connection.query("SELECT age FROM s.CASES")["age"].to_list() == [1, 1, 1]


def test_a_session_model_leaves_the_cases_of_a_dropped_one(tmp_path):
    model = f"MINING MODEL s ({COLUMNS} PREDICT) USING Microsoft_Logistic_Regression;"
    first = connected(tmp_path, f"CREATE {model} {INSERT}")
    mined = first.get_model("s")
    first.query(f"DROP MINING MODEL s; CREATE SESSION {model} DROP MINING MODEL s")
    first.add_model("s", mined, session=True)
    assert listed(first) == {"s": True}
    assert dmx.connect(tmp_path).query("SELECT id FROM s_Structure.CASES").height == CASES.height


def test_a_sibling_brings_its_dependencies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    connected().query(
        "EXPORT MINING MODEL a TO 'a.abf'; EXPORT MINING MODEL b TO 'b.abf' WITH DEPENDENCIES"
    )
    script = "IMPORT FROM 'a.abf'; IMPORT FROM 'b.abf'; DELETE FROM s; INSERT INTO s"
    assert chances(connected(None, script)) == chances(connected())


def test_a_folder_that_is_absent_does_not_become_a_file(tmp_path):
    with pytest.raises(dmx.Error, match=r"new.catalog\.db"):
        connected(f"{tmp_path}/new/")
    assert not (tmp_path / "new").exists()
