"""`run_tasks` gives what a plain loop gives, on any number of workers."""

import os
import signal
import subprocess
import sys
import threading
import warnings

import dask
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
import sklearn
import xarray as xr
from notebook_support import has_ended, wait_until
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_zeros
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.ensemble import RandomForestClassifier as Forest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits
from xgboost import XGBClassifier

from lsmtools import InputError, forking, parallel
from lsmtools.maps import predict_map
from lsmtools.parallel import run_tasks
from lsmtools.sampling import RandomKFold
from lsmtools.validation import evaluate_models

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture(autouse=True)
def use_two_workers(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)  # so that n_jobs=-1 is every core


def run_in_both_processes(function, directory, count=4):
    """The caller's tasks wait until the fork has started one. `function` gets `is_fork` too."""
    caller_id, marker = os.getpid(), directory / "started"

    def run_task(index):
        if is_fork := os.getpid() != caller_id:
            marker.touch()
        wait_until(marker.exists)
        return function(index, is_fork)

    return run_tasks(run_task, range(count), "test")


def make_models(n_jobs):
    options = {"n_estimators": 12, "n_jobs": n_jobs, "random_state": 0}
    return {
        "forest": Forest(min_samples_leaf=7, **options),
        "pipeline": make_pipeline(StandardScaler(), ExtraTreesClassifier(max_depth=4, **options)),
        "xgboost": XGBClassifier(subsample=0.7, **options),
        "histogram": HistGradientBoostingClassifier(max_iter=5),
    }


def make_samples():
    generator = np.random.default_rng(0)
    samples = pd.DataFrame(generator.normal(size=(600, 2)), columns=["slope", "rain"])
    return samples.assign(landslide=(samples["slope"] > generator.normal(size=600)).astype(int))


@pytest.mark.parametrize(("worker_count", "can_fork"), [(1, True), (2, True), (2, False)])
def test_evaluate_models_is_bit_equal_to_serial_fits(monkeypatch, worker_count, can_fork):
    monkeypatch.setattr(joblib, "cpu_count", lambda: worker_count)
    monkeypatch.setattr(forking, "_CAN_FORK", can_fork)
    samples, splitter = make_samples(), RandomKFold(2)
    X, y = samples[["slope", "rain"]], samples["landslide"]
    with threadpool_limits(2):
        actual = evaluate_models(make_models(-1), samples, {"s": splitter}).get_predictions("s")
    for name, model in make_models(1).items():
        for train, test in splitter.split(samples, y):
            with threadpool_limits(1):
                expected = model.fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])[:, 1]
            np.testing.assert_array_equal(actual[name][test], expected)


def test_tasks_start_no_threads_and_inherit_sklearn_config(tmp_path):
    samples = make_samples()

    def count_new_threads(index, is_fork):
        before = {thread.id for thread in psutil.Process().threads()}
        XGBClassifier(n_estimators=2, n_jobs=4).fit(samples[["slope"]], samples["landslide"])
        new_threads = {thread.id for thread in psutil.Process().threads()} - before
        limits = {pool["num_threads"] for pool in threadpool_info()}
        config = sklearn.get_config()["working_memory"]
        return len(new_threads), joblib.effective_n_jobs(-1), limits, config

    with threadpool_limits(2), sklearn.config_context(working_memory=7):
        assert run_in_both_processes(count_new_threads, tmp_path) == [(0, 1, {1}, 7)] * 4
        assert {pool["num_threads"] for pool in threadpool_info()} == {2}


@pytest.mark.parametrize("name", list(make_models(1)))
def test_predict_map_is_bit_equal_and_single_threaded(name):
    samples = make_samples()
    model = make_models(-1)[name].fit(samples[["slope", "rain"]], samples["landslide"])
    zeros = xr_zeros(GeoBox.from_bbox((0, 0, 300, 200), 32643, resolution=10))
    grids = {key: zeros + samples[key].to_numpy().reshape(20, 30) for key in ("slope", "rain")}
    predict_proba, thread_counts = model.predict_proba, set()

    def record_thread_counts(X):
        thread_counts.update(pool["num_threads"] for pool in threadpool_info())
        thread_counts.add(joblib.effective_n_jobs(-1))
        return predict_proba(X)[:, 1]

    model.record_thread_counts, maps = record_thread_counts, []
    for worker_count in (1, 2):
        with threadpool_limits(2), dask.config.set(num_workers=worker_count):
            factors = xr.Dataset(grids).chunk(y=10)
            maps.append(predict_map(model, factors).values)
            predict_map(model, factors, "record_thread_counts").compute()
    np.testing.assert_array_equal(*maps)
    assert thread_counts == {1}


def test_fork_returns_closures_and_warnings_in_order(tmp_path):
    def make_closure(index, is_fork):
        if is_fork:
            warnings.warn("from the fork", RuntimeWarning, stacklevel=1)
        return lambda: (index, is_fork)

    with pytest.warns(RuntimeWarning, match="from the fork") as records:
        closures = run_in_both_processes(make_closure, tmp_path)
    indices, is_fork = zip(*(closure() for closure in closures), strict=True)
    assert indices == (0, 1, 2, 3) and any(is_fork) and len(records) == 1


@pytest.mark.parametrize("failure", ["killed", "deadlocked", "unpicklable"])
def test_caller_repeats_task_that_fork_did_not_complete(tmp_path, monkeypatch, failure):
    monkeypatch.setattr(forking, "DEADLOCK_TIMEOUT_SECONDS", 0.3)
    actions = {
        "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "deadlocked": threading.Event().wait,
        "unpicklable": threading.Lock,
    }
    results = run_in_both_processes(
        lambda index, is_fork: actions[failure]() if is_fork else index, tmp_path
    )
    assert results == [0, 1, 2, 3]


def test_exception_reaches_caller_and_stops_workers(tmp_path):
    def raise_error(index, is_fork):
        if is_fork:
            threading.Event().wait()
        raise InputError("invalid")

    children = set(psutil.Process().children())
    with pytest.raises(InputError, match="invalid"):
        run_in_both_processes(raise_error, tmp_path)
    assert set(psutil.Process().children()) <= children


def test_nested_call_and_large_table_do_not_fork(tmp_path, monkeypatch):
    def list_process_ids(index, is_fork):
        monkeypatch.setattr(parallel, "run_forked", None)
        return set(run_tasks(lambda _: os.getpid(), range(3), "inner")) == {os.getpid()}

    assert all(run_in_both_processes(list_process_ids, tmp_path))
    monkeypatch.setattr(parallel, "run_forked", None)
    assert run_tasks(abs, [-1, -2], "test", row_count=1_500_000) == [1, 2]


def test_killing_caller_leaves_no_orphan():
    script = """
import os, time
from lsmtools.forking import run_forked
def run_task(index):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(1000)
run_forked(run_task, 2, 2, print)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as caller:
        process_ids = {int(caller.stdout.readline()) for _ in range(2)}
        caller.kill()
    assert len(process_ids) == 2
    wait_until(lambda: all(map(has_ended, process_ids)))
