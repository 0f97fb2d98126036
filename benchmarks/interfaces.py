"""One record, whole processes, passes and threads: python benchmarks/interfaces.py [JOB ...]"""

import os
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
from contenders import CONTENDERS
from run import LIBRARIES, describe_machine, least_time
from workloads import WORKLOADS, generate, in_frame

from oddsmith.fitting.task import task_for
from oddsmith.partitions import thread_count
from oddsmith.solver.likelihood import derivatives

PEERS = "sklearn-lbfgs", "sklearn-newton", "glum", "statsmodels-lean"
FILES = {
    "1,000 x (5 + 3)": lambda: generate(1_000, 5, (3, 4, 6)),
    "200,000 x (12 + 4)": lambda: generate(200_000, 12, (3, 6, 12, 30)),
    "500,000 x 50": lambda: in_frame(generate(500_000, 50)),
    "2,000,000 x (10 + 10)": WORKLOADS["mixed"],
}


def show(name: str, times: dict[str, float], unit: float) -> None:
    ours = times.pop("oddsmith")
    peer = min(times, key=times.get)
    others = ", ".join(f"{own} {seconds / unit:,.2f}" for own, seconds in times.items())
    print(f"  {name:32}{ours / unit:8.2f}{times[peer] / ours:7.1f}x   {others}", flush=True)


def record() -> None:
    """A peer is handed the one-row array or frame that it needs, and making that is timed."""
    print("\nOne row from a dict, in microseconds")
    for name in ("small", "small-mixed", "medium"):
        workload = WORKLOADS[name]()
        rows, frame = workload.inputs, pd.DataFrame(workload.inputs)
        if isinstance(rows, np.ndarray):
            row = frame.add_prefix("x").head(1).to_dict("records")[0]
        else:
            row = frame.head(1).to_dict("records")[0]
        types = None if isinstance(rows, np.ndarray) else dict(frame.dtypes)

        def for_peer(scorer, row=row, types=types):
            if types is None:
                return scorer(np.array([[*row.values()]]))
            return scorer(pd.DataFrame({n: pd.array([row[n]], types[n]) for n in types}))

        calls = {own: partial(for_peer, CONTENDERS[own](rows, workload.target)) for own in PEERS}
        calls["oddsmith"] = partial(CONTENDERS["oddsmith"](rows, workload.target), row)
        assert all(np.allclose(call(), calls["oddsmith"](), atol=0.01) for call in calls.values())
        show(name, {own: least_time(call, 0.5) for own, call in calls.items()}, 1e-6)


def process_time(*arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return least_time(partial(subprocess.run, command, check=True, capture_output=True), 4.0)


def command(suffix: str) -> None:
    print(f"\nWhole processes, from a {suffix} file, in seconds")
    script = Path(__file__).with_name("peer_script.py")
    for name, make in FILES.items():
        with tempfile.TemporaryDirectory() as folder:
            data, out, model = (Path(folder, own) for own in (f"in{suffix}", f"out{suffix}", "m"))
            workload = make()
            frame = pl.from_pandas(workload.inputs).with_columns(y=workload.target)
            frame.write_csv(data) if suffix == ".csv" else frame.write_parquet(data)
            ours = "-m", "oddsmith"
            fitting = {"oddsmith": process_time(*ours, "fit", data, "--target=y", "-o", model)}
            scoring = {"oddsmith": process_time(*ours, "predict", model, data, "-o", out)}
            # Past that size, the others take several times as long as glum.
            for peer in PEERS if frame.height < 1_000_000 else ["glum"]:
                fitting[peer] = process_time(script, "fit", peer, data, model)
                scoring[peer] = process_time(script, "predict", model, data, out)
        show(f"fit {name}", fitting, 1)
        show(f"predict {name}", scoring, 1)


def passes() -> None:
    print("\nOne pass over all the rows, in milliseconds")
    print(f"  {'':14}{'MB':>6}{'read':>8}{'encode':>8}{'gradient':>10}{'Hessian':>9}{'score':>8}")
    for name in ("dense", "mixed", "multi"):
        workload = WORKLOADS[name]()
        rows, target = workload.inputs, workload.target
        shares = np.array_split(np.ones(workload.size // 8, np.int64), thread_count())
        with ThreadPoolExecutor() as pool, task_for(rows, target) as task:
            design = task.encoded(False).design
            weights = np.zeros((design.n_classes - 1, design.layout.n_slots))
            calls = [
                lambda shares=shares, pool=pool: list(pool.map(np.max, shares)),
                partial(task.encoded, False),
                partial(derivatives, design, weights, False),
                partial(derivatives, design, weights, True),
                partial(CONTENDERS["oddsmith"](rows, target), rows),
            ]
            read, *times = (1000 * least_time(call, 1.0) for call in calls)
        cells = "".join(
            f"{own:{width}.1f}" for own, width in zip(times, (8, 10, 9, 8), strict=True)
        )
        print(f"  {name:14}{workload.size / 1e6:6.0f}{read:8.1f}{cells}", flush=True)


def threads() -> None:
    counts = [2**power for power in range(thread_count().bit_length())]
    print(f"\nFitting and scoring on {counts} threads, in milliseconds")
    for name in ("dense", "mixed", "multi", "mixed-text", "dense-wide", "medium", "sparse"):
        workload, fit = WORKLOADS[name](), CONTENDERS["oddsmith"]
        fitting = partial(fit, workload.inputs, workload.target)
        for work, call in {"fit": fitting, "score": partial(fitting(), workload.inputs)}.items():
            times = []
            for count in counts:
                with patch.dict(os.environ, ODDSMITH_THREADS=str(count)):
                    times.append(1000 * least_time(call, 2.0))
            print(f"  {name:12}{work:6}{''.join(f'{own:9.1f}' for own in times)}", flush=True)


JOBS = {
    "record": record,
    "csv": partial(command, ".csv"),
    "parquet": partial(command, ".parquet"),
    "passes": passes,
    "threads": threads,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    describe_machine(LIBRARIES)
    for job in sys.argv[1:] or JOBS:
        JOBS[job]()
