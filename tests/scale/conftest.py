"""Small chunks, and real servers and clusters, all on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pytest

from oddsmith.mining import cases
from oddsmith.tables import sizes


def missing(what):
    """`.ci/run` installs everything, so there a skip would hide a fault."""
    (pytest.fail if os.environ.get("ODDSMITH_TEST_ALL") else pytest.skip)(
        f"{what} is not installed"
    )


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


@pytest.fixture(scope="session")
def postgresql():
    """The URL of a new server."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or next(reversed(debian), None)):
        missing("PostgreSQL")
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def run(program, *arguments):
        command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text("s3cret-word")
        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "analyst", "-A", "scram-sha-256", "--pwfile=password", "-EUTF8", "-N")
        settings = f"-h 127.0.0.1 -p {port} -k '' -F"
        run("pg_ctl", "start", "-w", "-l", "log", "-o", settings)
        yield f"postgresql://analyst:s3cret-word@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "-m", "immediate")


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


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        missing("Java")
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
        yield session
        session.stop()
