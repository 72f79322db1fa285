"""Each study on its stand-in at the paper's cell size and count: `lsm run`'s time and memory.

The time is by the clock, on every core. The memory is the peak proportional set size of all
processes. Name pages to run only those. `--quick` runs the coarse stand-ins instead.
"""

import math
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from national_map import measure_usage

from lsmtools import open_site
from lsmtools.compendium._book.pages import list_pages, read_parts

PAGES = [
    "philippines-simulated",
    "inje-simulated",
    "transfer-simulated",
    "taiwan-siaolin",
    "son-la-simulated",
]
LIMIT_GB = 4


def measure_command(command: list[str]) -> str:
    usage = measure_usage(command, Path.cwd(), counts_self=False)
    verdict = "met" if usage.memory < LIMIT_GB else "MISSED"
    return f"{usage.seconds:.0f} s, {usage.memory:.2f} GB (limit {LIMIT_GB}, {verdict})"


if __name__ == "__main__":
    names = [name for name in sys.argv[1:] if name != "--quick"] or PAGES
    for page in list_pages(read_parts("default" if "--quick" in sys.argv else "full"), names):
        for site in map(page.resolve_parameters().get, page.find_sites()):
            cost = measure_command(
                [sys.executable, "-c", f"import lsmtools; lsmtools.open_site({site!r})"]
            )
            cells = math.prod(open_site(site).grid.shape)
            print(f"  {site}, {cells:,} cells, simulated or found in the cache: {cost}", flush=True)
        options = [word for name, value in page.arguments.items() for word in ("-p", name, value)]
        with TemporaryDirectory() as directory:
            cost = measure_command(["lsm", "run", page.notebook.stem, *options, "--out", directory])
        print(f"{page.name}: {cost}", flush=True)
