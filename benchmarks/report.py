"""How long a report takes, and how large it is: python benchmarks/report.py [WORKLOAD...]

The first report of a process also imports the charts and starts their renderer. That is counted.
"""

import sys
import tempfile
import time
from pathlib import Path

from workloads import WORKLOADS

import oddsmith


def main(names: list[str]) -> None:
    print("| Workload | Rows | Terms | Classes | Time | Size |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in names:
        workload = WORKLOADS[name]()
        model = oddsmith.fit(workload.inputs, workload.target)
        with tempfile.TemporaryDirectory() as folder:
            path, start = Path(folder) / "report.html", time.perf_counter()
            oddsmith.report(model, workload.inputs, path, target=workload.target)
            seconds, size = time.perf_counter() - start, path.stat().st_size
        shape = f"{model.n_rows:,} | {model.n_coefficients:,} | {model.n_classes}"
        print(f"| {name} | {shape} | {seconds:.1f} s | {size / 1e6:.2f} MB |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["mixed", "many-states", "many-classes", "sparse"])
