"""Time robust covariances and marginal effects: python benchmarks/inference.py [WORKLOAD ...]

Both libraries start from a fitted model. statsmodels already holds its dense design; Oddsmith
reads and encodes the user's table in every call. The gap is the largest difference between the
answers, in standard errors (in their products, for a covariance).

statsmodels' marginal effects hold rows x effects x coefficients complex numbers at once. Where all
the rows would take too much memory, both libraries average over the first rows, and Oddsmith is
also timed alone on all of them. statsmodels' design for `mixed` would take gigabytes.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from run import describe_machine
from statsmodels.api import Logit, MNLogit
from statsmodels.stats.sandwich_covariance import cov_cluster, cov_white_simple
from workloads import WORKLOADS, Workload

import oddsmith
from oddsmith import inference

#: The rows on which statsmodels' marginal effects are timed.
PEER_ROWS = {"small": 1_000, "medium": 50_000, "dense": 100_000, "multi": 1_000, "mixed": 0}
ROWS_PER_CLUSTER = 50
REPEAT_FOR_SECONDS = 1.5


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    times: list[float] = []
    while sum(times) < REPEAT_FOR_SECONDS or (len(times) < 2 and times[0] < 4):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def peer_of(workload: Workload, model: oddsmith.Model) -> Any:
    """statsmodels' fit of the same terms. It starts from ours, only to save time."""
    inputs = workload.inputs
    if isinstance(inputs, pd.DataFrame):
        inputs = pd.get_dummies(inputs, prefix_sep="=", dtype=float)[list(model.terms[1:])]
    design = np.column_stack([np.ones(len(inputs)), inputs])
    family = Logit if model.n_classes == 2 else MNLogit
    peer = family(workload.target, design, check_rank=False)
    return peer.fit(start_params=model.coefficients.ravel(), disp=False)


def report(task: str, rows: int, ours: float, theirs: float | None = None, gap: float = 0) -> None:
    line = f"  {task:20}{rows:10,}{ours:11.5f}"
    if theirs is not None:
        line += f"{theirs:13.5f}{theirs / ours:8.1f}x{gap:10.1e}"
    print(line, flush=True)


def covariances(workload: Workload, model: oddsmith.Model, peer: Any) -> None:
    inputs, target, rows = workload.inputs, workload.target, len(workload.target)
    groups = np.random.default_rng(0).integers(rows // ROWS_PER_CLUSTER, size=rows)
    for task, cluster in (("robust", None), ("clustered", groups)):
        ours, found = timed(
            lambda c=cluster: inference.robust_covariance(model, inputs, c, target=target)
        )
        if peer is None:
            report(task, rows, ours)
            continue
        if cluster is None:
            units, (theirs, expected) = rows, timed(lambda: cov_white_simple(peer, False))
        else:
            units = len(np.unique(groups))
            theirs, expected = timed(lambda: cov_cluster(peer, groups, False))
        errors = np.sqrt(found.diagonal())
        gaps = (found - expected * units / (units - 1)) / np.outer(errors, errors)
        report(task, rows, ours, theirs, np.abs(gaps).max())


def effects(inputs: Any, model: oddsmith.Model, peer: Any) -> None:
    rows = len(inputs)
    ours, found = timed(lambda: inference.marginal_effects(model, inputs))
    if peer is None:
        report("marginal effects", rows, ours)
        return
    theirs, expected = timed(peer.get_margeff)
    # statsmodels does not know which indicators exclude one another, so only numbers compare.
    is_number = (found["kind"] == "derivative").to_numpy()
    gaps = [
        (found[column].to_numpy() - values.T.ravel()) / found["standard_error"].to_numpy()
        for column, values in (
            ("estimate", expected.margeff),
            ("standard_error", expected.margeff_se),
        )
    ]
    report("marginal effects", rows, ours, theirs, np.abs(gaps)[:, is_number].max())


def compare(name: str) -> None:
    workload, rows = WORKLOADS[name](), PEER_ROWS[name]
    print(
        f"\n{name}\n  {'':20}{'rows':>10}{'seconds':>11}{'statsmodels':>13}{'ratio':>9}{'gap':>10}"
    )
    model = oddsmith.fit(workload.inputs, workload.target)
    peer = peer_of(workload, model) if rows else None
    covariances(workload, model, peer)
    if rows < len(workload.target):
        effects(workload.inputs, model, None)
    if peer is not None:
        peer.model.exog = peer.model.exog[:rows]
        effects(workload.inputs[:rows], model, peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {', '.join(PEER_ROWS)}")
    chosen = parser.parse_args().workloads
    if unknown := set(chosen) - set(PEER_ROWS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    describe_machine(("oddsmith", "statsmodels", "numpy"))
    for name in chosen or PEER_ROWS:
        compare(name)


if __name__ == "__main__":
    main()
