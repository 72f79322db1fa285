"""The runner's code inside the kernel: `start_run` before the first cell, `finish_run` after."""

import gc
import os
import sys
from itertools import count
from pathlib import Path
from typing import Any

import dask.threaded
import pandas as pd
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import publish_display_data
from pooch import file_hash

from lsmtools import cluster, progress
from lsmtools.compendium._runner import results
from lsmtools.compendium._runner.output_queue import OutputQueue
from lsmtools.compendium.chapter import Chapter, run_context
from lsmtools.compendium.table_output import flatten_table

_GC_THRESHOLD = 50_000  # at the default, the collector rescans the imported modules many times
_figure_numbers, _output_queue = count(1), OutputQueue()
_is_input_by_path: dict[str, bool] = {}  # whether the run first opened the file for reading


def start_run(output_directory: str, notebook_directory: str, dpi: int | None = None) -> None:
    """Set where results are saved, and send plain tables and figures through the `Chapter`."""
    run_context.output_directory = Path(output_directory)
    run_context.notebook_directory = Path(notebook_directory)
    run_context.dpi, run_context.output_queue = dpi, _output_queue
    # This formatter precedes the one that Matplotlib's inline backend registers later.
    formatter = InteractiveShell.instance().display_formatter.ipython_display_formatter  # type: ignore[union-attr]
    formatter.for_type(pd.DataFrame, _display_plain_table)
    formatter.for_type(pd.Series, _display_plain_table)
    formatter.for_type_by_name("matplotlib.figure", "Figure", _display_plain_figure)
    progress.set_listener(lambda line: publish_display_data({results.PROGRESS_MIME_TYPE: line}))
    sys.addaudithook(_record_opened_file)
    gc.set_threshold(_GC_THRESHOLD)
    # Without a named scheduler, dask imports `distributed` to look for a cluster.
    dask.config.set(scheduler=dask.threaded.get)
    cluster.connect_if_configured()


def finish_run(record_path: str) -> None:
    """Write the provenance of the sites that the results are about, and list the files read."""
    chapters = run_context.chapters or [_get_current_chapter()]
    sites = {site.name: site for chapter in chapters for site in chapter.sites}
    descriptions = {name: describe_site(site) for name, site in sites.items()}
    paths = [path for path, is_input in _is_input_by_path.copy().items() if is_input]
    _output_queue.wait()
    record = {"sites": descriptions, "input_paths": paths, "figures": _output_queue.outputs}
    results.write_record(Path(record_path), record)


def _record_opened_file(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook. It misses GDAL's reads, but `describe_site` opens a site's files too."""
    if event == "open" and not isinstance(arguments[0], int):
        path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100
        _is_input_by_path.setdefault(path, not arguments[2] & (os.O_WRONLY | os.O_CREAT))


def _get_current_chapter() -> Chapter:
    """The latest chapter that a variable holds, or else one about the sites that variables hold."""
    values = list(InteractiveShell.instance().user_ns.values())
    for chapter in reversed(run_context.chapters):
        if any(value is chapter for value in values):
            return chapter
    from lsmtools.sites import Site

    return Chapter(*{id(value): value for value in values if isinstance(value, Site)}.values())


def _display_plain_table(frame: pd.DataFrame | pd.Series) -> None:
    if isinstance(frame, pd.Series) and frame.name is None:
        frame = frame.rename("")
    if frame.index.names == [None] and not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.rename_axis("")  # keeps an index of integers, such as years
    chapter = _get_current_chapter()
    chapter._display_table(*flatten_table(frame), chapter._render_caption("", {}))


def _display_plain_figure(figure: Any) -> None:
    name = f"figure-{next(_figure_numbers)}"
    titles = [figure.get_suptitle()]
    titles += [ax.get_title(side) for ax in figure.axes for side in ("left", "center")]
    alt_text = "; ".join(filter(None, titles)) or "An untitled figure"
    _get_current_chapter()._display_figure(name, figure, alt_text)


def describe_site(site: Any) -> dict[str, Any]:
    """A site's entry in `provenance.json`, with the checksum of each of its files."""
    paths = [path for root in site.files() for path in [root, *sorted(root.rglob("*"))]]
    files = filter(Path.is_file, paths)
    return {
        "title": site.title,
        "simulated": site.simulated,
        "credit": site.spec.credit,
        "licence": site.spec.licence,
        "inputs": [{"file": path.name, "sha256": file_hash(path)} for path in files],
    }
