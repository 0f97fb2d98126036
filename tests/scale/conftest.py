"""Small chunks, and a real cluster on loopback."""

import tempfile

import pytest

from oddsmith.mining import cases
from oddsmith.tables import sizes


@pytest.fixture
def small_chunks(monkeypatch, tmp_path):
    """A few hundred rows stand for a table larger than memory. Gives the scratch folder."""
    monkeypatch.setattr(sizes, "HELD_CELLS", 500)
    monkeypatch.setattr(sizes, "BLOCK_BYTES", 16_000)
    monkeypatch.setattr(sizes, "CHUNK_ROWS", 700)
    monkeypatch.setattr(cases, "MOST_HELD", 5000)
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
