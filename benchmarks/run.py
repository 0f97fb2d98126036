"""Time fitting and scoring beside the peers: python benchmarks/run.py [WORKLOAD ...]

Each contender runs in a process of its own, so thread pools and memory do not mix.
"""

import argparse
import ctypes
import gc
import multiprocessing
import os
import platform
import re
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from importlib.metadata import version
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from contenders import CONTENDERS, UnsupportedError
from workloads import ADULT, WORKLOADS

LIBRARIES = ("oddsmith", "scikit-learn", "scikit-learn-intelex", "glum", "statsmodels", "numpy")
REPEAT_FOR_SECONDS = 3.0


@dataclass(frozen=True)
class Result:
    seconds: float
    extra_bytes: float
    input_bytes: int
    log_likelihood: float
    scoring_seconds: float


def memory(field: str) -> float:
    """A figure from the kernel's account of this process; NaN outside Linux."""
    if platform.system() != "Linux":
        return float("nan")
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def reset_peak_memory() -> float:
    gc.collect()
    if platform.system() == "Linux":
        # Free pages that the allocator still holds would hide what the fit takes.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    return memory("VmRSS")


def least_time(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    while sum(times) < seconds or (len(times) < 2 and times[0] < 10):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(workload_name: str, contender: str) -> Result:
    workload, fit = WORKLOADS[workload_name](), CONTENDERS[contender]
    inputs, target = workload.given_to(contender), workload.target
    stride = max(1, len(target) // 20_000)
    with suppress(np.linalg.LinAlgError):  # Only to load code; a few rows may be singular.
        fit(copy(inputs[::stride]), target[::stride].copy())

    before, start = reset_peak_memory(), time.perf_counter()
    scorer = fit(inputs, target)
    seconds, extra = time.perf_counter() - start, memory("VmHWM") - before
    if seconds < 10:
        seconds = min(seconds, least_time(lambda: fit(inputs, target), REPEAT_FOR_SECONDS))
    observed = scorer(inputs)[np.arange(len(target)), target]
    scoring = least_time(lambda: scorer(inputs), REPEAT_FOR_SECONDS / 3)
    return Result(seconds, extra, workload.size, float(np.log(observed).sum()), scoring)


def report_to(
    pipe: Connection, task: Callable[[str, str], Any], workload: str, contender: str
) -> None:
    warnings.simplefilter("ignore")
    try:
        pipe.send(task(workload, contender))
    except UnsupportedError as reason:
        pipe.send(f"not run: {reason}")
    except Exception as error:
        pipe.send(f"failed: {type(error).__name__}")


def run_apart(task: Callable[[str, str], Any], workload: str, contender: str, limit: float) -> Any:
    """The task's result, or the reason that there is none."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=report_to, args=(sender, task, workload, contender))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(limit) else f"stopped after {limit:.0f} s"
    except EOFError:
        return "failed: the process died"
    finally:
        process.kill()
        process.join()


def compare(workload: str, contenders: list[str], limit: float) -> None:
    ours = run_apart(measure, workload, "oddsmith", limit)
    if isinstance(ours, str):
        raise SystemExit(f"oddsmith on {workload}: {ours}")
    print(f"\n{workload} ({ours.input_bytes / 1e6:,.1f} MB)")
    print(
        f"  {'':18}{'fit, s':>10}{'ratio':>9}{'extra MB':>10}{'log-likelihood gap':>20}"
        f"{'score, s':>12}{'ratio':>9}"
    )
    fitting, scoring = {}, {}
    for name in ["oddsmith", *contenders]:
        result = ours if name == "oddsmith" else run_apart(measure, workload, name, limit)
        if isinstance(result, str):
            print(f"  {name:18}{result}", flush=True)
            continue
        fitting[name] = result.seconds / ours.seconds
        scoring[name] = result.scoring_seconds / ours.scoring_seconds
        gap = result.log_likelihood - ours.log_likelihood
        print(
            f"  {name:18}{result.seconds:10.5f}{fitting[name]:8.1f}x"
            f"{result.extra_bytes / 1e6:10.0f}{gap:20.3g}"
            f"{result.scoring_seconds:12.6f}{scoring[name]:8.1f}x",
            flush=True,
        )
    for work, ratios in (("Fit", fitting), ("Score", scoring)):
        if peers := [name for name in ratios if not name.startswith("oddsmith")]:
            fastest = min(peers, key=ratios.get)
            print(f"  {work}: {ratios[fastest]:.1f}x the fastest peer, {fastest}")


def describe_machine(libraries: tuple[str, ...]) -> None:
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    print(", ".join(f"{name} {version(name)}" for name in libraries))


def main() -> None:
    peers = [name for name in CONTENDERS if name != "oddsmith"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {', '.join(WORKLOADS)}")
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--limit", type=float, default=60, help="seconds for one contender")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")

    describe_machine(LIBRARIES)
    for workload in options.workloads or WORKLOADS:
        if workload == "census" and not ADULT.exists():
            print(f"\ncensus: skipped, since {ADULT} is absent")
        else:
            compare(workload, options.peers, options.limit)


if __name__ == "__main__":
    main()
