"""What `explain` costs beside `predict_proba`: python benchmarks/explanation.py [WORKLOAD...]

The calls take turns, and each one's least time counts.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

from workloads import WORKLOADS

import oddsmith

JOBS = [
    *("small", "small-frame", "small-mixed", "medium", "dense", "dense-narrow", "dense-wide"),
    *("mixed", "mixed-text", "mixed-nulls", "many-states", "multi", "many-classes", "sparse"),
]
FITTED_ROWS, SECONDS, REASONS = 50_000, 3.0, 3


def least_times(calls: list[Callable[[], object]]) -> list[float]:
    """Of at least four turns. Each call runs twice in a turn, so that caches are warm."""
    times: list[list[float]] = [[] for _ in calls]
    while len(times[0]) < 8 or sum(map(sum, times)) < SECONDS:
        for call, own in zip(calls, times, strict=True):
            for _ in range(2):
                start = time.perf_counter()
                call()
                own.append(time.perf_counter() - start)
    return list(map(min, times))


def row_of(name: str) -> str:
    workload = WORKLOADS[name]()
    rows = workload.inputs
    model = oddsmith.fit(
        rows[:FITTED_ROWS], workload.target[:FITTED_ROWS], penalty=oddsmith.Penalty(1e-4)
    )
    calls = [
        partial(model.predict_proba, rows),
        partial(oddsmith.explain, model, rows, reasons=REASONS),
    ]
    if name != "sparse":  # Its contributions would be a hundred times its own size.
        calls.append(partial(oddsmith.explain, model, rows))
    scoring, *others = least_times(calls)
    cells = [f"{1000 * own:,.2f} ms ({own / scoring:.1f}x)" for own in others]
    size = " x ".join(f"{count:,}" for count in rows.shape)
    return " | ".join(["", name, size, f"{1000 * scoring:,.2f} ms", *[*cells, ""][:2], ""]).strip()


if __name__ == "__main__":
    print(f"| Workload | Size | Scoring | {REASONS} reasons | Every contribution |")
    print("|---|--:|--:|--:|--:|")
    for job in sys.argv[1:] or JOBS:
        print(row_of(job), flush=True)
