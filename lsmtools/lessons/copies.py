"""The students' copies of the lessons. `python -m lsmtools.lessons.copies` rewrites them."""

import ast
import copy
from pathlib import Path
from typing import Any

import nbformat

from lsmtools.compendium._runner.notebooks import get_tags, read_notebook
from lsmtools.errors import InputError


def make_student_copy(solution: Any) -> Any:
    """The notebook without its outputs, its answers and its cells tagged `solution`.

    A cell tagged `exercise` ends in a check whose first argument names the answer. The code
    before the check is replaced by `name = ...`.
    """
    notebook = copy.deepcopy(solution)
    notebook.cells = [cell for cell in notebook.cells if "solution" not in get_tags(cell)]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
        if "exercise" in get_tags(cell):
            cell.source = _remove_answer(cell.source)
    return notebook


def write_student_copies(directory: Path) -> None:
    """Write `exercises/NAME.ipynb` for each `lessons/NAME.ipynb` in `directory`."""
    if not (solutions := sorted((directory / "lessons").glob("*.ipynb"))):
        raise InputError(f"{directory / 'lessons'} has no notebook. Run this where `lsm lab` ran.")
    (directory / "exercises").mkdir(exist_ok=True)
    for path in solutions:
        nbformat.write(make_student_copy(read_notebook(path)), directory / "exercises" / path.name)


def _remove_answer(source: str) -> str:
    match ast.parse(source).body:
        case [_, *_, ast.Expr(ast.Call(args=[ast.Name(name), *_])) as check]:
            check_source = "\n".join(source.splitlines()[check.lineno - 1 :])
            return f"{name} = ...  # your answer\n{check_source}"
    raise InputError(f"End this exercise with a check of a named answer:\n{source}")


if __name__ == "__main__":
    write_student_copies(Path("notebooks"))
