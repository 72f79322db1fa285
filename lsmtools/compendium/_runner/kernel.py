"""Executing a notebook with papermill, in a kernel that never outlives the call."""

import logging
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat.v4 import new_output
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import NotebookExecutionManager

from lsmtools.compendium._runner.results import PROGRESS_MIME_TYPE, read_record
from lsmtools.errors import InputError, RunError
from lsmtools.locations import SCRATCH_VARIABLE, get_scratch_directory

# Its arguments: cell index, cell count, section heading, and progress within the cell or "".
ProgressCallback = Callable[[int, int, str, str], None]
# Tasks and chunks use the cores. More threads would make results depend on their number.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# By default glibc returns each freed array to the system, and the next one faults its pages in.
_REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
# By name, the kernel's errors whose messages need no traceback, and the class to raise here.
_ERROR_CLASSES: dict[str, type[Exception]] = {
    **dict.fromkeys(["InputError", "MissingMetadataError", "DataUnavailable"], InputError),
    "RunError": RunError,
}
_running_kernels: set[AsyncKernelManager] = set()
# After Ctrl-C, nbclient's abandoned task may see the kernel die, which asyncio logs as a traceback.
logging.getLogger("asyncio").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], DeadKernelError))
)


class _Client(PapermillNotebookClient):
    """Calls the functions of `session` around the cells, leaving no trace in the notebook."""

    start_call: str
    finish_call: str
    on_step_progress: Callable[[str], None]

    def process_message(self, msg: Any, cell: Any, cell_index: int) -> Any:
        if msg["msg_type"] == "display_data" and PROGRESS_MIME_TYPE in msg["content"]["data"]:
            return self.on_step_progress(msg["content"]["data"][PROGRESS_MIME_TYPE])
        return super().process_message(msg, cell, cell_index)

    def papermill_execute_cells(self) -> None:
        self._call_session(self.start_call)
        super().papermill_execute_cells()
        if not self.nb.metadata.papermill["exception"]:
            self._call_session(self.finish_call)

    def _call_session(self, call: str) -> None:
        code = f"__import__('importlib').import_module('{__package__}.session').{call}"
        reply = self.wait_for_reply(self.kc.execute(code, silent=True))["content"]
        if reply["status"] != "ok":
            if error_class := _ERROR_CLASSES.get(reply["ename"]):
                raise error_class(reply["evalue"])
            raise RunError(f"The kernel failed in {call}: {reply['ename']}: {reply['evalue']}")


def execute_notebook(
    notebook: Any,
    notebook_directory: Path,
    output_directory: Path,
    environment: Mapping[str, str],
    on_progress: ProgressCallback,
    dpi: int | None = None,
) -> dict[str, Any]:
    """Execute the cells in the working directory, and return what `finish_run` recorded."""
    sections = _list_section_headings(notebook)
    current_index = 0

    def on_cell_start(cell: Any, cell_index: int) -> None:
        nonlocal current_index
        current_index = cell_index
        report_progress("")

    def report_progress(line: str) -> None:
        on_progress(current_index, len(sections), sections[current_index], line)

    # With no directory to search, `python3` is this interpreter whatever kernels the user has.
    specs = KernelSpecManager(kernel_dirs=[])
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=specs)
    papermill = NotebookExecutionManager(notebook, progress_bar=False, autosave_cell_every=0)
    client = _Client(
        papermill,
        km=manager,
        kernel_name="python3",
        on_cell_start=on_cell_start,
        startup_timeout=300,
        shutdown_kernel="immediate",
        record_timing=False,
    )
    client.on_step_progress = report_progress
    # A backend chosen for scripts, such as Agg, would keep figures out of the notebook.
    variables = _REUSE_MEMORY | {k: v for k, v in os.environ.items() if k != "MPLBACKEND"}
    variables |= _ONE_THREAD | dict(environment)
    # scikit-learn resets the warning filters for each tree, which else races between threads.
    variables["PYTHON_CONTEXT_AWARE_WARNINGS"] = "1"
    with TemporaryDirectory(prefix="lsm-") as temporary:
        manager.connection_file = str(Path(temporary, "kernel.json"))
        if os.name == "posix" and len(temporary) < 80:  # kernels that start together race for ports
            manager.transport, manager.ip = "ipc", str(Path(temporary, "socket"))
        record_path = Path(temporary, "record.json")
        directories = str(output_directory), str(notebook_directory.absolute())
        client.start_call = f"start_run{(*directories, dpi)!r}"
        client.finish_call = f"finish_run({str(record_path)!r})"
        # The kernel creates it if it needs it, but is killed before it could remove it.
        scratch_directory = get_scratch_directory() / f"lsm-run-{uuid4().hex}"
        variables[SCRATCH_VARIABLE] = str(scratch_directory)
        _running_kernels.add(manager)
        try:
            papermill.notebook_start()
            devnull = subprocess.DEVNULL
            client.execute(env=variables, cleanup_kc=True, stdout=devnull, stderr=devnull)
            papermill.notebook_complete()
        except DeadKernelError:
            raise RunError(
                f"The kernel died in {_describe_cell(current_index, sections)}. If memory ran out, "
                "try a coarser `cell_size` or a `clip` in the site file."
            ) from None
        finally:
            _running_kernels.discard(manager)
            _kill_kernel(manager)
            shutil.rmtree(scratch_directory, ignore_errors=True)
        if notebook.metadata.papermill["exception"]:
            raise _make_cell_error(
                notebook.cells[current_index], _describe_cell(current_index, sections)
            )
        record = read_record(record_path)
    _insert_figures(notebook, record["figures"])
    return record


def stop_kernels() -> None:
    """Kill the kernels that other threads are waiting for."""
    for manager in list(_running_kernels):
        _kill_kernel(manager)


def _kill_kernel(manager: AsyncKernelManager) -> None:
    process = getattr(manager.provisioner, "process", None)
    if process and process.poll() is None:
        with suppress(OSError):
            if os.name == "posix":
                os.killpg(process.pid, signal.SIGKILL)  # a kernel leads its workers' group
            process.kill()


def _insert_figures(notebook: Any, figures: Mapping[str, list[str]]) -> None:
    """Give each figure of the kernel's `OutputQueue` its image, and its cell the warnings."""
    for cell in notebook.cells:
        for output in cell.get("outputs", [])[:]:
            if key := output.get("metadata", {}).get("lsm", {}).pop("queued", None):
                output.data["image/png"], warnings = figures[key]
                if warnings:
                    cell.outputs.insert(0, new_output("stream", name="stderr", text=warnings))


def _list_section_headings(notebook: Any) -> list[str]:
    sections, heading = [], ""
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            heading = [heading, *re.findall(r"^#{1,3} +(.+)", cell.source, re.MULTILINE)][-1]
        sections.append(heading)
    return sections


def _describe_cell(index: int, sections: list[str]) -> str:
    return f"cell {index + 1}" + (f' (under "{sections[index]}")' if sections[index] else "")


def _make_cell_error(cell: Any, cell_description: str) -> Exception:
    error = next((output for output in cell.outputs if output.output_type == "error"), None)
    if error is None:
        return RunError(f"The notebook stopped in {cell_description}.")
    if error_class := _ERROR_CLASSES.get(error.ename):
        return error_class(error.evalue)
    trace = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(error.traceback))
    trace = re.split(r"Traceback \(most recent call last\)", trace)[-1]
    frames = re.findall(r"^(?:File (\S+:\d+)|Cell ).*?^-+> *\d+ +([^\n]*)", trace, re.M | re.S)
    frames = [frame for frame in frames if ".pyx:" not in frame[0]]  # compiled, so without source
    # The cell's own line, the last line in this package and the one that raised.
    package_frames = [frame for frame in frames if "lsmtools" in frame[0]][-1:]
    steps = dict.fromkeys(frames[:1] + package_frames + frames[-1:])
    lines = [f"  {code}" + (f"    ({Path(file).name})" if file else "") for file, code in steps]
    cause = f"{error.ename}: {error.evalue}".splitlines()[:6]
    return RunError("\n".join([f"The notebook failed in {cell_description}:", *lines, *cause]))
