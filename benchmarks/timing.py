"""How the benchmarks measure.

A function is timed as CPU time on one thread, so that a busy machine matters little. A command is
timed by the clock, on every core.
"""

import os
import subprocess
import time
from collections.abc import Callable
from typing import NamedTuple

import dask
import numpy as np
from threadpoolctl import threadpool_limits


def measure_cpu_seconds(function: Callable[[], object], runs: int = 3) -> float:
    """The least CPU time of `runs` calls, child processes included."""

    def read_cpu_time() -> float:
        children = os.times()
        return time.process_time() + children.children_user + children.children_system

    times = []
    with threadpool_limits(1), dask.config.set(scheduler="synchronous"):
        for _ in range(runs):
            start = read_cpu_time()
            function()
            times.append(read_cpu_time() - start)
    return min(times)


class Run(NamedTuple):
    """A command's time by the clock, its CPU time and its standard output."""

    seconds: float
    cpu_seconds: float
    output: str


def measure_command(command: list, runs: int = 1, **options) -> Run:
    """The fastest of `runs` runs of `command`. `options` go to `subprocess.run`."""
    results = []
    for _ in range(runs):
        start = os.times()
        process = subprocess.run(command, capture_output=True, text=True, **options)
        *_, user, system, seconds = np.subtract(os.times(), start)
        if process.returncode:
            raise SystemExit(f"{command} failed:\n{process.stdout}{process.stderr}")
        results.append(Run(seconds, user + system, process.stdout))
    return min(results)


def print_command_comparison(
    task: str, ours: Run, peer_name: str, peer: Run, target: float
) -> None:
    """Print one comparison by the clock, and then the CPU times."""
    print_comparison(task, ours.seconds, peer_name, peer.seconds, target)
    print(
        f"  CPU time {ours.cpu_seconds:.3g} s, {peer_name} {peer.cpu_seconds:.3g} s, "
        f"ratio {peer.cpu_seconds / ours.cpu_seconds:.3g}",
        flush=True,
    )


def print_comparison(
    task: str, our_seconds: float, peer_name: str, peer_seconds: float, target: float
) -> None:
    """Print one comparison, with the ratio beside its target."""
    ratio = peer_seconds / our_seconds
    verdict = "met" if ratio >= target else "MISSED"
    print(
        f"{task}: {our_seconds:.3g} s, {peer_name} {peer_seconds:.3g} s, "
        f"ratio {ratio:.3g} (target {target:g}, {verdict})",
        flush=True,
    )


def check_agreement(actual: np.ndarray, expected: np.ndarray, tolerance: float) -> None:
    """Stop unless both have values in the same cells, and the same ones."""
    difference = np.nanmax(np.abs(actual - expected))
    print(f"  results within {difference:.1e}", flush=True)
    if not difference <= tolerance or np.any(np.isnan(actual) != np.isnan(expected)):
        raise SystemExit("The two results differ.")
