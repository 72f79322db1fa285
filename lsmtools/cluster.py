"""Running work on a dask.distributed cluster."""

import operator
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from lsmtools import progress
from lsmtools.errors import InputError

__all__ = ["connect"]

SCHEDULER_VARIABLE = "LSM_SCHEDULER"
CONNECT_TIMEOUT_SECONDS = 15


@cache
def connect(address: str) -> Any:
    """Send fits, chunked factors, maps and `joblib.Parallel` repeats to a scheduler from now on.

    The workers need this version of lsmtools, and the site's files under the same paths.
    `lsm run --scheduler ADDRESS` calls this function before the notebook's first cell.

    Parameters
    ----------
    address
        The scheduler's address, as `dask scheduler` prints it.

    Returns
    -------
    distributed.Client
        The connection. Repeated calls return the same one.

    Raises
    ------
    InputError
        If no scheduler with a worker answers within 15 seconds.

    Examples
    --------
    >>> import distributed, joblib
    >>> options = dict(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None)
    >>> with distributed.LocalCluster(n_workers=1, **options) as local, joblib.parallel_config():
    ...     with connect(local.scheduler_address) as client:
    ...         client.submit(sum, [1, 2]).result()
    3
    """
    import distributed
    import joblib

    try:
        distributed.comm.resolve_address(address)
        # A client that failed as dask's default would make all later work wait for ever.
        with distributed.Client(
            address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
        ) as probe:
            probe.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No dask scheduler with a worker answers at {address}. Start one with "
            f"`dask scheduler`, and workers with `dask worker {address}`."
        ) from error

    class ProgressClient(distributed.Client):
        def get(self, dsk: Any, keys: Any, *args: Any, sync: bool = True, **options: Any) -> Any:  # type: ignore[override]
            futures = super().get(dsk, keys, *args, sync=False, **options)  # type: ignore[misc]
            return _gather_with_progress(self, futures) if sync else futures

    client = ProgressClient(address)
    # Only what asks for several jobs is sent: a forest's own trees cost more to send than to fit.
    joblib.parallel_config(backend="dask", n_jobs=1)
    # Layers that hold a whole grid, such as flow, can only travel in the graph.
    warnings.filterwarnings("ignore", "Sending large graph")
    return client


def connect_if_configured() -> None:
    """Connect to the scheduler that `--scheduler` put in the environment, if any."""
    if address := os.environ.get(SCHEDULER_VARIABLE):
        connect(address)


def get_client() -> Any:
    """The `distributed.Client` that chunked work goes to, or None."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.default_client()
    return None


def run_on_cluster(
    client: Any,
    run_task: Callable[[int], Any],
    task_count: int,
    set_completed: Callable[[int], None],
) -> list[Any]:
    """The result of each numbered task. `run_task`, with its table, reaches each worker once."""
    import cloudpickle
    import distributed

    # A task, unlike scattered data, is recomputed if the worker that holds its result dies.
    function = client.submit(cloudpickle.loads, cloudpickle.dumps(run_task), pure=False)
    futures = client.map(operator.call, [function] * task_count, range(task_count), pure=False)
    try:
        for completed, future in enumerate(distributed.as_completed(futures), 1):
            if future.status == "error":
                future.result()
            set_completed(completed)
        return client.gather(futures)
    finally:
        client.cancel([function, *futures])


def _gather_with_progress(client: Any, futures: Any) -> Any:
    """Progress counts all of the scheduler's tasks, since a persisted input may be unfinished."""
    import distributed

    def count_tasks(dask_scheduler: Any) -> int:
        states = "waiting", "queued", "processing"
        return sum(group.states[s] for group in dask_scheduler.task_groups.values() for s in states)

    def wait_for_results() -> bool:
        timeout = progress.UPDATE_INTERVAL_SECONDS
        with suppress(TimeoutError):
            distributed.wait(distributed.futures_of(futures), timeout)
            return True
        return False

    if not wait_for_results():
        total = client.run_on_scheduler(count_tasks)
        with progress.track_progress(progress.CHUNKS_LABEL, total) as set_completed:
            while not wait_for_results():
                set_completed(total - client.run_on_scheduler(count_tasks))
    return client.gather(futures)
