"""One run of one notebook, from parameters to a result directory."""

import re
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

import nbformat

from lsmtools import locations
from lsmtools.compendium._runner import results
from lsmtools.compendium._runner.kernel import ProgressCallback, execute_notebook
from lsmtools.compendium._runner.notebooks import get_tags, read_notebook
from lsmtools.compendium._runner.parameters import (
    DPI,
    inject_parameters,
    parse_overrides,
    read_parameters,
)
from lsmtools.compendium._runner.provenance import (
    describe_inputs,
    describe_run,
    get_versions,
    hash_shipped_files,
    relativise_paths,
)
from lsmtools.compendium.figure_output import check_dpi
from lsmtools.errors import InputError, RunError

_LOW_DISK_BYTES = 10**9
_FONT_CACHE_MESSAGE = "Matplotlib is building the font cache"
# What a cell's last plotting call returns, such as "<Axes: >" or "[Text(0, 0, 'a')]".
_ARTIST_REPR = re.compile(r"<(\w*Axes|matplotlib\.|seaborn\.)|\bText\(")


class RunResult(NamedTuple):
    seconds: float
    warnings: list[str]  # from the cells, and about the user's files that were renamed


def run_notebook(
    path: Path,
    arguments: Mapping[str, str],
    output_directory: Path,
    quick: bool = False,
    environment: Mapping[str, str] | None = None,
    on_progress: ProgressCallback = lambda *_: None,
) -> RunResult:
    """Run a notebook with parameters given as text, and publish its results."""
    source = read_notebook(path)
    overrides = parse_overrides(source, arguments, quick)
    # A notebook that declares the parameter passes it to its Chapter itself.
    dpi = None if DPI.name in read_parameters(source, injected=False) else overrides.get(DPI.name)
    check_dpi(dpi)
    provenance, checksums = describe_run(path, overrides, quick), hash_shipped_files()
    if (output_directory / path.name).resolve() == path.resolve():
        raise InputError(f"The executed copy would replace {path}. Choose another --out.")
    with results.stage_results(output_directory) as staging:
        file_names = [path.name, "report.html", "metrics.csv", results.PROVENANCE]
        results.check_overwrite(output_directory, file_names)
        notebook, start = inject_parameters(source, overrides), time.monotonic()
        sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
        Thread(target=_prepare_report, args=[sources]).start()
        try:
            record = execute_notebook(
                notebook, path.parent, staging, environment or {}, on_progress, dpi
            )
        except RunError as error:
            if (free_bytes := shutil.disk_usage(staging).free) > _LOW_DISK_BYTES:
                raise
            # GDAL's message for a full disk does not name the cause.
            raise RunError(
                f"{error}\nThe disk of {output_directory} has only {free_bytes // 10**6} MB free."
            ) from None
        _clean_notebook(notebook, inject_parameters(source, relativise_paths(overrides)), staging)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        tables = [output.get("metadata", {}).get("lsm", {}) for output in outputs]
        row_counts = {table["file"]: table["row_count"] for table in tables if table.get("file")}
        seconds = round(time.monotonic() - start, 1)
        is_edited = provenance != describe_run(path, overrides, quick)
        provenance |= describe_inputs(record["input_paths"], overrides, checksums)
        provenance["reusable"] &= not is_edited  # the kernel may have imported either version
        provenance |= {"sites": record["sites"], "shown_tables": row_counts, "seconds": seconds}
        provenance["versions"] = get_versions()
        _write_documents(notebook, provenance, staging)
        renamed = results.publish_results(staging, output_directory)
    stderr = [output.text.strip() for output in outputs if output.get("name") == "stderr"]
    warnings = list(dict.fromkeys(text.splitlines()[0] for text in stderr if text))
    warnings += [f"A file of yours had a result's name, and is now {file}." for file in renamed]
    return RunResult(seconds, warnings)


def _prepare_report(sources: list[str]) -> None:
    """Fill the caches of `_write_documents`, which takes a second, while the kernel runs."""
    from lsmtools.compendium._runner.report import highlight_code

    get_versions()
    for source in sources:
        highlight_code(source)


def _write_documents(notebook: Any, provenance: dict[str, Any], staging: Path) -> None:
    from lsmtools.compendium._runner.report import render_report  # nbconvert is slow to import

    if not (staging / "metrics.csv").exists():
        (staging / "metrics.csv").write_text(",".join(results.METRIC_COLUMNS) + "\n")
    nbformat.write(notebook, staging / provenance["notebook"]["file"])
    (staging / "report.html").write_text(render_report(notebook, provenance), encoding="utf-8")
    results.write_provenance(staging, provenance)


def _clean_notebook(notebook: Any, portable: Any, staging: Path) -> None:
    """Remove this machine's paths, and incidental outputs. `portable` has relative parameters."""
    notebook.metadata.papermill["parameters"] = portable.metadata.papermill["parameters"]
    directories = [staging, Path(sys.prefix), Path(sys.base_prefix), locations.SHIPPED, Path.home()]
    prefixes = re.compile("|".join(re.escape(str(d)) for d in directories if len(d.parts) > 2))
    for cell, portable_cell in zip(notebook.cells, portable.cells, strict=True):
        if "injected-parameters" in get_tags(cell):
            cell.source = portable_cell.source
        if cell.cell_type != "code":
            continue
        cell.outputs = [output for output in cell.outputs if not _is_incidental(output)]
        for output in cell.outputs:
            if output.output_type == "stream":
                output.text = prefixes.sub("…", output.text)
                output.text = re.sub(r"\S*ipykernel_\d+.\d+\.py", "cell", output.text)


def _is_incidental(output: Any) -> bool:
    if output.output_type == "execute_result" and list(output.data) == ["text/plain"]:
        return bool(_ARTIST_REPR.search(output.data["text/plain"]))
    return _FONT_CACHE_MESSAGE in output.get("text", "")
