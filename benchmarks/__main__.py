"""Run every benchmark, or the named ones, each in a process of its own.

    python benchmarks [--quick] [NAME]...

A benchmark whose peer or data is missing is skipped, with the reason. The exit status is 1 if one
fails or its results differ from its peer's. A missed target is printed, and is no failure.
"""

import argparse
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from lsmtools.sites.downloads import find_dataset

DIRECTORY = Path(__file__).parent
SUPPORT_MODULES = {"__main__", "mosaic", "national_site", "timing"}


def check_package(name: str) -> str | None:
    return None if find_spec(name) else f"{name} is not installed (the `benchmarks` extra has it)"


def check_program(name: str, debian: str) -> str | None:
    return None if shutil.which(name) else f"{name} is not installed (Debian's {debian} has it)"


def check_glmnet() -> str | None:
    load = ["Rscript", "-e", "library(glmnet)"]
    found = shutil.which("Rscript") and subprocess.run(load, capture_output=True).returncode == 0
    return None if found else "R's glmnet is not installed (Debian's r-cran-glmnet has it)"


def check_datasets(*names: str) -> str | None:
    absent = ", ".join(name for name in names if find_dataset(name) is None)
    return f"the data of {absent} is not here (`lsm fetch` gets it)" if absent else None


def check_release() -> str | None:
    return None if "LSM_RELEASE" in os.environ else "LSM_RELEASE does not name a release's `lsm`"


PREREQUISITE_CHECKS = {
    "commands": lambda: check_release() or check_datasets("balakot", "inje", "iguana", "vu-gia"),
    "forest_workflow": lambda: check_package("xrspatial"),
    "gwr": lambda: check_package("mgwr"),
    "lasso": check_glmnet,
    "natural_breaks": lambda: check_package("mapclassify"),
    "recommended": lambda: check_datasets(
        "balakot", "dominica", "ecuador", "hong-kong", "iburi", "iguana", "inje", "itogon", "vu-gia"
    ),
    "slope_units": lambda: check_program("grass", "grass-core") or check_datasets("inje"),
    "terrain": lambda: check_package("xrspatial") or check_program("gdaldem", "gdal-bin"),
}


def main() -> int:
    known = sorted({path.stem for path in DIRECTORY.glob("*.py")} - SUPPORT_MODULES)
    parser = argparse.ArgumentParser("python benchmarks", description="Run the benchmarks.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--quick", action="store_true", help="leave out the largest inputs")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}. Choose from {', '.join(known)}.")
    failed = []
    for name in options.names or known:
        print(f"\n== {name}", flush=True)
        script = DIRECTORY / f"{name}.py"
        if reason := name in PREREQUISITE_CHECKS and PREREQUISITE_CHECKS[name]():
            print(f"Skipped: {reason}.", flush=True)
            continue
        flags = ["--quick"] if options.quick and "--quick" in script.read_text("utf-8") else []
        if subprocess.run([sys.executable, script, *flags]).returncode:
            failed.append(name)
    if failed:
        print(f"\nFailed: {', '.join(failed)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
