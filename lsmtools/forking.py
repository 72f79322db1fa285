"""Numbered tasks, shared between this process and forks of it, on Linux.

Threads contend for the GIL in small fits, and a new interpreter takes seconds to import the
libraries. A fork takes milliseconds, and already has the table, the compiled functions and a
notebook's classes. The caller runs tasks too, so what they load lazily is there for the next fork.
"""

import ctypes
import gc
import mmap
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from contextvars import copy_context
from tempfile import TemporaryFile
from typing import IO, Any

import cloudpickle
import dask.local
import joblib
import numpy as np
import psutil

from lsmtools import progress

DEADLOCK_TIMEOUT_SECONDS = 5
_PENDING, _CLAIMED, _COMPLETED = range(3)
_PR_SET_PDEATHSIG = 1
# macOS's system libraries do not survive a fork, and Windows has none.
_CAN_FORK = sys.platform == "linux"

type _Worker = tuple[Any, IO[bytes]]  # a process, and the file of its results


def can_fork() -> bool:
    """Whether this platform, process and thread may start a worker."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return _CAN_FORK and is_main_thread and not multiprocessing.current_process().daemon


class BackgroundTask[Result]:
    """A function that starts in a fork, if there can be one and it has a core to run on.

    `wait` calls it in this process if it was not started, or if it failed in the fork.
    """

    def __init__(self, function: Callable[[], Result]) -> None:
        self._function, self._stack, self._workers = function, ExitStack(), []
        if can_fork() and joblib.cpu_count() > 1:
            with suppress(OSError):
                states = self._stack.enter_context(mmap.mmap(-1, 1))
                self._workers = [_start_worker(lambda _: function(), states, self._stack)]
        self.is_started = bool(self._workers)

    def wait(self) -> Result:
        """The function's result."""
        with self._stack:
            results = _collect_results(self._workers, lambda: None)
        return results[0] if results else self._function()

    def close(self) -> None:
        """Stop the fork, if it is still running."""
        self._stack.close()


def run_forked(
    run_task: Callable[[int], Any],
    task_count: int,
    worker_count: int,
    set_completed: Callable[[int], None],
) -> list[Any]:
    """The result of each task, from the caller and `worker_count - 1` forks.

    The caller repeats any task that a fork did not complete, whether it raised, was killed or
    deadlocked. An exception is therefore raised here, with its own traceback.
    """
    results: dict[int, Any] = {}
    with mmap.mmap(-1, task_count) as states, ExitStack() as stack:

        def report_progress() -> None:
            set_completed(states[:].count(_COMPLETED))

        def run_in_caller(index: int) -> None:
            results[index], states[index] = run_task(index), _COMPLETED
            report_progress()

        workers = []
        with suppress(OSError):  # no memory for another process: fewer workers do the tasks
            for _ in range(worker_count - 1):
                workers.append(_start_worker(run_task, states, stack))
        for index in _claim_tasks(states):
            run_in_caller(index)
        results |= _collect_results(workers, report_progress)
        for index in range(task_count):
            if index not in results:
                run_in_caller(index)
    return [results[index] for index in range(task_count)]


def _claim_tasks(states: mmap.mmap) -> Iterator[int]:
    """Without a lock, which a killed worker could hold. After a race, a task merely runs twice."""
    while (index := states.find(bytes([_PENDING]), 0)) >= 0:
        states[index] = _CLAIMED
        yield index


def _start_worker(run_task: Callable[[int], Any], states: mmap.mmap, stack: ExitStack) -> _Worker:
    parent_id, context = os.getpid(), copy_context()
    file = stack.enter_context(TemporaryFile())  # noqa: SIM115

    def write_results() -> None:
        try:
            for index in _claim_tasks(states):
                file.write(_serialise((index, run_task(index))))
                file.flush()
                states[index] = _COMPLETED
        except BaseException:
            # The caller then reaches this task without running all the later ones.
            states[:] = states[:].replace(bytes([_PENDING]), bytes([_CLAIMED]))

    def run_worker() -> None:
        try:
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            if os.getppid() != parent_id:
                return
            gc.freeze()  # a collection would copy every page, and finalise the parent's garbage
            np.random.seed()  # noqa: NPY002  (or unseeded estimators repeat the parent's draws)
            progress.set_listener(None)
            dask.config.set(scheduler=dask.local.get_sync)  # its threads stayed in the parent
            with (  # as did the thread that serves a kernel's sys.stdout
                redirect_stdout(open(1, "w", buffering=1, closefd=False)),
                redirect_stderr(open(2, "w", buffering=1, closefd=False)),
            ):
                # In the thread that forked, GNU OpenMP would wait for the parent's thread pool.
                thread = threading.Thread(target=write_results, context=context)
                thread.start()
                thread.join()
        finally:
            os._exit(0)

    process = multiprocessing.get_context("fork").Process(target=run_worker)
    with warnings.catch_warnings():  # `_wait_for_worker` handles the deadlock that it warns of
        warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
        process.start()
    stack.callback(_stop_worker, process)
    return process, file


def _collect_results(workers: list[_Worker], report_progress: Callable[[], None]) -> dict[int, Any]:
    results: dict[int, Any] = {}
    for process, file in workers:
        _wait_for_worker(process, report_progress)
        results.update(_read_results(file))
    return results


def _wait_for_worker(process: Any, report_progress: Callable[[], None]) -> None:
    """Wait until it exits or stops using CPU time, as on a lock that was held during the fork."""
    cpu_times, deadline = None, time.monotonic() + DEADLOCK_TIMEOUT_SECONDS
    while process.is_alive() and time.monotonic() < deadline:
        with suppress(psutil.Error):
            if cpu_times != (cpu_times := psutil.Process(process.pid).cpu_times()):
                deadline = time.monotonic() + DEADLOCK_TIMEOUT_SECONDS
        process.join(0.2)
        report_progress()
    _stop_worker(process)


def _stop_worker(process: Any) -> None:
    process.kill()
    process.join()


def _serialise(value: Any) -> bytes:
    """By reference if possible: cloudpickle would return a copy of a notebook's class."""
    try:
        return pickle.dumps(value)
    except pickle.PicklingError, AttributeError:
        return cloudpickle.dumps(value)


def _read_results(file: IO[bytes]) -> Iterator[tuple[int, Any]]:
    file.seek(0)
    with suppress(Exception):  # the end of the file, or a record that is truncated or unloadable
        while True:
            yield pickle.load(file)
