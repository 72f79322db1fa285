"""The one way to run a loop of fits in parallel, with the same results on any number of workers."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import joblib
import sklearn
from threadpoolctl import ThreadpoolController

from lsmtools.cluster import get_client, run_on_cluster
from lsmtools.forking import can_fork, run_forked
from lsmtools.progress import track_progress

# Each running task holds copies of its rows, so a large table gets fewer workers.
_MAX_CONCURRENT_ROWS = 2_000_000

_thread_state = threading.local()


def run_tasks[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    label: str,
    row_count: int = 0,
    fork_only: bool = False,
) -> list[Result]:
    """`[function(item) for item in items]`, on the connected cluster or else on every core.

    Each call of `function` runs under `limit_threads`. It may be a closure, but must have no side
    effects, share no random generator, and read only data that is in memory. A nested `run_tasks`
    is a plain loop. `label` names the progress, and `row_count` is the number of rows that one
    call copies. With `fork_only`, for a `function` that is not thread-safe, neither threads nor a
    cluster are used.
    """
    items = list(items)
    if getattr(_thread_state, "is_limited", False):
        return [function(item) for item in items]
    config, count = sklearn.get_config(), len(items)

    def run_task(index: int) -> Result:
        with limit_threads(), sklearn.config_context(**config):
            return function(items[index])

    worker_count = min(joblib.cpu_count(), count, _MAX_CONCURRENT_ROWS // max(row_count, 1))
    with track_progress(label, count) as set_completed:
        if count > 1 and not fork_only and (client := get_client()):
            return _reissue_warnings(
                run_on_cluster(client, _record_warnings(run_task), count, set_completed)
            )
        with limit_threads():
            if worker_count <= 1 or (fork_only and not can_fork()):
                return _collect_results(map(run_task, range(count)), set_completed)
            if can_fork():
                return _reissue_warnings(
                    run_forked(_record_warnings(run_task), count, worker_count, set_completed)
                )
            # Forests in concurrent threads can leave the warning filters empty.
            with warnings.catch_warnings(), ThreadPoolExecutor(worker_count) as pool:
                return _collect_results(pool.map(run_task, range(count)), set_completed)


def fit_clone(model: Any, X: Any, y: Any) -> Any:
    """Fit a clone on one thread. Its `n_jobs` become 1, so that it also predicts on one."""
    model = sklearn.clone(model)
    parameters = model.get_params().items()
    if names := [name for name, value in parameters if name.endswith("n_jobs") and value]:
        model.set_params(**dict.fromkeys(names, 1))
    with limit_threads():
        return model.fit(X, y)


@contextmanager
def limit_threads() -> Iterator[None]:
    """Keep joblib, OpenMP and BLAS to the calling thread, whatever an estimator's `n_jobs`.

    Their threads would oversubscribe the cores, and add in an order that changes the last bits.
    """
    if getattr(_thread_state, "is_limited", False):
        yield
        return
    # The limit of BLAS is process-wide, so other threads would race to restore it.
    is_main_thread = threading.current_thread() is threading.main_thread()
    apis = ["openmp", "blas"] if is_main_thread else ["openmp"]
    pools = _find_thread_pools(len(sys.modules)).select(user_api=apis)
    with pools.limit(limits=1), joblib.parallel_config(backend="sequential"):
        _thread_state.is_limited = True
        try:
            yield
        finally:
            _thread_state.is_limited = False


@lru_cache(maxsize=1)
def _find_thread_pools(module_count: int) -> ThreadpoolController:
    """The search takes milliseconds, so it is repeated only when `module_count` changes."""
    return ThreadpoolController()


def _collect_results(results: Iterable[Any], set_completed: Callable[[int], None]) -> list[Any]:
    collected = []
    for result in results:
        collected.append(result)
        set_completed(len(collected))
    return collected


def _record_warnings(run_task: Callable[[int], Any]) -> Callable[[int], Any]:
    def run_and_record(index: int) -> tuple[Any, list[Any]]:
        with warnings.catch_warnings(record=True) as records:
            result = run_task(index)
        return result, [(str(r.message), r.category, r.filename, r.lineno) for r in records]

    return run_and_record


def _reissue_warnings(outcomes: list[tuple[Any, list[Any]]]) -> list[Any]:
    """Issue each distinct warning once, in the order of the tasks, and return their results."""
    for record in dict.fromkeys(record for _, records in outcomes for record in records):
        warnings.warn_explicit(*record)
    return [result for result, _ in outcomes]
