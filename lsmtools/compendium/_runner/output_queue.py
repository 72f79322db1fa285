"""Figures and long tables that are saved on other cores while the notebook's later cells run.

A fork holds the output and Matplotlib's settings as they were, whatever later cells change.
"""

from base64 import b64encode
from collections.abc import Callable
from contextlib import redirect_stderr
from io import StringIO
from itertools import count
from pathlib import Path

import joblib

from lsmtools.errors import RunError
from lsmtools.forking import BackgroundTask


class OutputQueue:
    """`outputs` has each finished output's PNG in base64, if any, and its warnings, by its key."""

    def __init__(self) -> None:
        self.outputs: dict[str, tuple[str, str]] = {}
        self._running: dict[Path, tuple[str, BackgroundTask[tuple[str, str] | RunError]]] = {}
        self._keys = map(str, count())

    def submit(self, path: Path, save_output: Callable[[], bytes | None]) -> str:
        """Start a function that writes `path` and may return a PNG to show. Return its key."""

        def run_task() -> tuple[str, str] | RunError:
            try:
                with redirect_stderr(StringIO()) as stderr:
                    return b64encode(save_output() or b"").decode(), stderr.getvalue()
            except Exception as error:  # returned, or `wait` would repeat the task
                cause = f"{type(error).__name__}: {str(error).strip()}"
                return RunError(f"{path.parent.name}/{path.name} could not be saved: {cause}")

        self.wait_for(path)
        while len(self._running) > joblib.cpu_count():
            self._finish_oldest()
        self._running[path] = key, task = next(self._keys), BackgroundTask(run_task)
        if not task.is_started:  # then nothing else holds the output as it is now
            self.wait()
        return key

    def wait(self) -> None:
        """Wait until every output is saved."""
        while self._running:
            self._finish_oldest()

    def wait_for(self, path: Path) -> None:
        """Wait until no task is writing `path`."""
        while path in self._running:
            self._finish_oldest()

    def _finish_oldest(self) -> None:
        key, task = self._running.pop(next(iter(self._running)))
        if isinstance(result := task.wait(), RunError):
            raise result
        self.outputs[key] = result
