"""`lsm run own_area` and `lsm predict` on a simulated nation: time, memory and scratch space.

    python benchmarks/national_map.py [--cells MILLIONS ...] [--directory DIR] [--workers N]

By default it maps 40 and 400 million cells, both by tiles, which takes 60 GB of disk. `--quick`
maps 4 million. With `--workers`, the commands use a dask cluster of that many processes on
loopback. Memory is the peak over all processes, the cluster's included, of the proportional set
size. That counts once the pages that forked workers share, where the summed RSS counts them again.
With `--directory`, the sites and results stay there, so that `--commands` can run one at a time.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

LIMIT_GB, LIMIT_RATIO = 8, 1.3


class Usage(NamedTuple):
    """What a command took. Sizes are peaks, in GB."""

    seconds: float
    cpu_seconds: float
    memory: float
    summed_rss: float
    disk: float


def measure_usage(command: list[str], directory: Path, counts_self: bool = True) -> Usage:
    """This process counts toward the memory by default, since it may be a cluster's scheduler."""
    root, start, free = psutil.Process(), time.monotonic(), shutil.disk_usage(directory).free
    cpu_seconds, peaks = {}, [0, 0, 0]
    earlier_seconds = sum(sum(member.cpu_times()[:2]) for member in root.children(recursive=True))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                members = root.children(recursive=True)
                cpu_seconds |= {member.pid: sum(member.cpu_times()[:2]) for member in members}
                usages = [member.memory_full_info() for member in [root] * counts_self + members]
                memory = sum(getattr(usage, "pss", usage.rss) for usage in usages)
                disk = free - shutil.disk_usage(directory).free
                sizes = memory, sum(usage.rss for usage in usages), disk
                peaks = [*map(max, peaks, sizes, strict=True)]
            time.sleep(0.3)
    if process.returncode:
        raise SystemExit(f"Failed: {' '.join(command)}")
    cpu_total = sum(cpu_seconds.values()) - earlier_seconds
    return Usage(time.monotonic() - start, cpu_total, *(peak / 1e9 for peak in peaks))


def make_site(directory: Path, million_cells: float) -> Path:
    """In another process, so that its memory is not counted."""
    code = (
        "import sys, pathlib, national_site; "
        "print(national_site.write_national_site(pathlib.Path(sys.argv[1]), float(sys.argv[2])))"
    )
    command = [sys.executable, "-c", code, str(directory), str(million_cells)]
    return Path(subprocess.check_output(command, cwd=Path(__file__).parent, text=True).strip())


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cells", type=float, nargs="+", default=[40, 400], help="in millions")
    parser.add_argument("--quick", action="store_const", const=[4], dest="cells")
    parser.add_argument("--directory", type=Path, help="for the sites, results and scratch space")
    parser.add_argument("--workers", type=int, default=0, help="processes of a local cluster")
    parser.add_argument(
        "--commands", nargs="*", choices=["run", "predict"], default=["run", "predict"]
    )
    parser.add_argument("--model", type=Path, help="for `predict`; by default that of `run`")
    parser.add_argument("-p", nargs=2, action="append", default=[], help="a parameter of own_area")
    return parser.parse_args()


def main() -> None:
    options, first_rates = parse_options(), {}
    with ExitStack() as stack:
        directory = Path(options.directory or stack.enter_context(TemporaryDirectory())).absolute()
        # Small sizes take the same code as large ones.
        os.environ["LSM_MEMORY_CELLS"] = str(int(min(40, min(options.cells) / 2) * 1e6))
        os.environ["LSM_SCRATCH"] = str(directory / "scratch")
        scheduler = []
        if options.workers:
            from distributed import LocalCluster

            settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
            cluster = stack.enter_context(LocalCluster(n_workers=options.workers, **settings))
            scheduler = ["--scheduler", cluster.scheduler_address]
        for million_cells in options.cells:
            site = make_site(directory, million_cells)
            parameters = [word for pair in options.p for word in ("-p", *pair)]
            model = options.model or site.with_name(f"run-{options.workers}")
            commands = {"run": ["run", "own_area", *parameters], "predict": ["predict", str(model)]}
            for name in options.commands:
                output_directory = site.with_name(f"{name}-{options.workers}")
                arguments = [*commands[name], "--site", str(site), "--out", str(output_directory)]
                lsm = [sys.executable, "-m", "lsmtools.cli"]
                usage = measure_usage([*lsm, *arguments, *scheduler, "--offline"], directory)
                rate = usage.seconds / million_cells
                ratio = rate / first_rates.setdefault(name, rate)
                verdict = "met" if usage.memory < LIMIT_GB and ratio <= LIMIT_RATIO else "MISSED"
                print(
                    f"lsm {name}, {million_cells:g} million simulated cells, {options.workers} "
                    f"workers: {usage.seconds:.0f} s (CPU {usage.cpu_seconds:.0f} s), {rate:.2f} "
                    f"µs a cell ({ratio:.2f} of the first size's), {usage.memory:.2f} GB of memory "
                    f"(summed RSS {usage.summed_rss:.2f}), {usage.disk:.1f} GB of disk (limits "
                    f"{LIMIT_GB} GB and {LIMIT_RATIO}, {verdict})",
                    flush=True,
                )


if __name__ == "__main__":
    main()
