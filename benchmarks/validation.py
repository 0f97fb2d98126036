"""Time ten-fold cross-validation beside the peers: python benchmarks/validation.py [WORKLOAD ...]

Every contender has the same folds, prepares and fits each training set as in run.py, and gives
each fold's log loss and AUC. A peer runs its folds in turn, and again with a process to a core.
"""

import argparse
import time
from functools import partial

import numpy as np
from contenders import one_fold
from run import describe_machine, run_apart
from workloads import WORKLOADS

FOLDS = 10
PEERS = ("glum", "sklearn-lbfgs", "sklearn-newton", "intelex-lbfgs", "statsmodels-lean")


def ours(inputs, target):
    import oddsmith

    result = oddsmith.cross_validate(inputs, target, FOLDS)
    return [(fold.log_loss, fold.auc) for fold in result.folds]


def theirs(peer, jobs, folds, inputs, target):
    from joblib import Parallel, delayed

    calls = (delayed(one_fold)(peer, inputs, target, folds == fold + 1) for fold in range(FOLDS))
    return Parallel(jobs)(calls)


def measure(jobs: int, name: str, contender: str) -> tuple[float, np.ndarray]:
    import oddsmith

    workload, run = WORKLOADS[name](), ours
    inputs, target = workload.inputs, workload.target
    folds = oddsmith.cross_validate(inputs, target, FOLDS).held_out()["fold"].to_numpy()
    if contender != "oddsmith":
        run, stride = partial(theirs, contender, jobs, folds), 1 + len(target) // 100_000
        # Only to start the processes and load code.
        theirs(contender, jobs, folds[::stride], inputs[::stride].copy(), target[::stride].copy())
    times: list[float] = []
    while sum(times) < 5:
        start = time.perf_counter()
        found = run(inputs, target)
        times.append(time.perf_counter() - start)
    if jobs != 1:
        from joblib.externals.loky import get_reusable_executor

        get_reusable_executor().shutdown()
    return min(times), np.array(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["mixed", "medium", "small"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--limit", type=float, default=150, help="seconds for one contender")
    options = parser.parse_args()
    describe_machine(("oddsmith", "scikit-learn", "scikit-learn-intelex", "glum", "statsmodels"))
    for name in options.workloads:
        seconds, expected = run_apart(partial(measure, 1), name, "oddsmith", options.limit)
        print(f"\n{name}\n  {'oddsmith':30}{seconds:9.3f} s", flush=True)
        for peer in options.peers:
            for jobs, how in ((1, "in turn"), (-1, "at once")):
                result = run_apart(partial(measure, jobs), name, peer, options.limit)
                if isinstance(result, str):
                    print(f"  {f'{peer}, {how}':30}{result}", flush=True)
                    break
                loss, auc = np.abs(result[1] - expected).max(axis=0)
                print(
                    f"  {f'{peer}, {how}':30}{result[0]:9.3f} s{result[0] / seconds:8.1f}x  "
                    f"largest gaps: log loss {loss:.0e}, AUC {auc:.0e}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
