"""Forked workers, and an install that cannot be written to."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from support import customers

import oddsmith
from oddsmith import dmx

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")

FRAME = customers(30_000, nulls=True).sort("age")  # Both pools of threads have now started.
PANDAS = FRAME.to_pandas()
MODEL, MINED = oddsmith.fit(FRAME, "y"), oddsmith.mine(FRAME, "y")
EVALUATION, FOLDS = oddsmith.evaluate(MODEL, FRAME), oddsmith.cross_validate(FRAME[:900], "y")
SHIFTS, REPORT = oddsmith.stability(MODEL, FRAME, FRAME), oddsmith.report(MODEL)
ROW = FRAME.row(0, named=True)


def in_a_fork(call, folder):
    """What the call returns or raises. One that hangs is killed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if not (child := os.fork()):
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(60)
                try:
                    result = call()
                except Exception as error:
                    result = error
                (folder / "result").write_bytes(pickle.dumps(result))
            finally:
                os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    return pickle.loads((folder / "result").read_bytes())


PLAIN = {
    "array": lambda: oddsmith.fit(PANDAS[["age"]].to_numpy(), PANDAS["y"]).coefficients,
    "text": lambda: oddsmith.fit(PANDAS, "y").coefficients,
    "objects": lambda: oddsmith.fit(PANDAS.astype({"plan": object}), "y").coefficients,
    "categories": lambda: oddsmith.fit(PANDAS.astype({"plan": "category"}), "y").coefficients,
    "scores": lambda: MODEL.predict_proba(PANDAS),
    "record": lambda: MODEL.predict_proba(ROW | {"plan": "new"}),
    "summary": lambda: str(MODEL),
}


@on_linux
@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@pytest.mark.parametrize("call", PLAIN.values(), ids=PLAIN)
def test_a_forked_worker_fits_and_scores_plain_columns(call, tmp_path):
    assert_array_equal(in_a_fork(call, tmp_path), call())


WITH_POLARS = {
    "frame": lambda: oddsmith.fit(FRAME, "y"),
    "lazy": lambda: oddsmith.score(MODEL, FRAME.lazy()),
    "identifier": lambda: oddsmith.fit(PANDAS.reset_index(), "y"),
    "evaluate": lambda: oddsmith.evaluate(MODEL, PANDAS),
    "mine": lambda: oddsmith.mine(PANDAS, "y"),
    "content": MINED.content,
    "report": lambda: oddsmith.report(MODEL),
    "evaluation": EVALUATION.__repr__,
    "curve": EVALUATION.roc,
    "folds": FOLDS.table,
    "shifts": SHIFTS.bins,
    "page": lambda: REPORT.html,
    "dmx": lambda: dmx.connect().query("SELECT 1"),
}


@on_linux
@pytest.mark.parametrize("call", WITH_POLARS.values(), ids=WITH_POLARS)
def test_what_would_hang_in_a_forked_worker_is_refused(call, tmp_path):
    error = in_a_fork(call, tmp_path)
    assert isinstance(error, oddsmith.OddsmithError)
    assert "get_context('spawn')" in str(error)


@on_linux
def test_a_server_that_loads_a_model_and_then_forks_can_do_anything(tmp_path):
    MODEL.save(tmp_path / "model.json")
    FRAME.write_csv(tmp_path / "new.csv")
    script = f"""
import multiprocessing, oddsmith
model = oddsmith.load("model.json")
model.predict_proba({ROW})
def auc(path):
    return oddsmith.evaluate(model, path).auc
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(auc, ["new.csv"]).get(60))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == pytest.approx(oddsmith.evaluate(MODEL, FRAME).auc)


def test_with_nowhere_to_cache_the_kernels(tmp_path):
    """A file where each folder should be stops even root from writing."""
    package = tmp_path / "oddsmith"
    shutil.copytree(Path(oddsmith.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    home = str(package / "__pycache__")
    settings = {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": "", "PYTHONPATH": "."}
    script = "import oddsmith; print(oddsmith.fit([1, 2, 3, 4], [0, 1, 0, 1]).coefficients[0, 1])"
    command = [sys.executable, "-c", script]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | settings)
    assert float(printed) == pytest.approx(0.9082, abs=1e-4)  # as from statsmodels
    assert not list(tmp_path.rglob("*.nbi"))
