"""Each fixture, on a catalog in memory and on a file that is reopened for each statement."""

import re
import shutil
import warnings
from contextlib import nullcontext

import pytest
from dmx_fixtures import NAMES, TABLES, assert_rows, connect, fixtures, shop

from oddsmith import dmx

# Training stops at a faint ridge, so the shares that are worked out by hand are not met exactly.
TOLERANCE = 1e-3
WRITES = re.compile(r"\b(CREATE|ALTER|INTO|DELETE|DROP|RENAME|IMPORT)\b", re.IGNORECASE)
each_fixture = pytest.mark.parametrize("fixture", list(fixtures()), ids=lambda own: own.place)


@pytest.fixture(scope="module")
def in_memory():
    with shop() as connection:
        yield connection


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    shop(path := tmp_path_factory.mktemp("shop") / "Oddsmith.db").close()
    return path


def check(fixture, run):
    assert fixture.rowset or fixture.error, "The fixture expects nothing."
    kind, _, words = "".join(fixture.error).partition(": ")
    fails = pytest.raises(getattr(dmx, kind), match=re.escape(words)) if kind else nullcontext()
    with warnings.catch_warnings(record=True) as raised, fails:
        warnings.simplefilter("always", dmx.Warning)
        frame = run()
    messages = [str(own.message) for own in raised if own.category is not ResourceWarning]
    assert len(messages) == len(fixture.warnings), messages
    for words, message in zip(fixture.warnings, messages, strict=True):
        assert words in message
    if fixture.rowset:
        heading, *rows = fixture.rowset
        assert heading == "..." or frame.columns == heading.split(" | ")
        assert_rows(frame, [eval(f"({row},)", dict(NAMES)) for row in rows], TOLERANCE)


@each_fixture
def test_in_memory(fixture, in_memory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with shop() if WRITES.search(fixture.script) else nullcontext(in_memory) as connection:
        check(fixture, lambda: connection.query(fixture.script, **TABLES))


@each_fixture
def test_reopened(fixture, on_disk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = shutil.copy(on_disk, tmp_path)

    def run():
        for statement in [fixture.script] if "SESSION" in fixture.script else parts:
            with connect(path) as connection:
                frame = connection.query(statement, **TABLES)
        return frame

    parts = fixture.script.split(";\n")
    check(fixture, run)
