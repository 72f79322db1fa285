"""What a reader dropped, merged or assumed, collected for `lsm check` and for reports."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_active_notes: ContextVar[list[str] | None] = ContextVar("active_notes", default=None)


def record_note(path: Path, text: str) -> None:
    """Add a sentence about a file to the enclosing `collect_notes` block, if there is one.

    >>> with collect_notes([]) as notes:
    ...     record_note(Path("data/rain.csv"), "2 gauges have no value.")
    >>> notes
    ['rain.csv: 2 gauges have no value.']
    """
    note, notes = f"{path.name}: {text}", _active_notes.get()
    if notes is not None and note not in notes:
        notes.append(note)


@contextmanager
def collect_notes(notes: list[str]) -> Iterator[list[str]]:
    """Append to `notes` what `record_note` receives in this thread during the block."""
    with _active_notes.set(notes):
        yield notes
