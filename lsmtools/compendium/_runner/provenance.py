"""What provenance.json records of a run's notebook, parameters, code and libraries."""

import json
import os
import platform
import re
import shlex
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib import metadata
from pathlib import Path
from typing import Any

from pooch import file_hash

from lsmtools import locations
from lsmtools.compendium._runner import notebooks
from lsmtools.compendium._runner.parameters import (
    DPI,
    format_argument,
    read_parameters,
    to_json_value,
)

PROVENANCE_FORMAT = 1
_PACKAGE = Path(locations.__file__).parent
# What no run executes. `_shipped` is a wheel's copy of the notebooks, the data and the book.
_UNHASHED_DIRECTORIES = {"cli", "_book", "_shipped", "__pycache__"}
_REPORT_FILES = "book/_static/compendium.css", "book/_static/compendium.js", "book/references.bib"


def describe_run(path: Path, overrides: Mapping[str, Any], quick: bool) -> dict[str, Any]:
    """The part of the provenance that is known before the run."""
    notebook = notebooks.read_notebook(path)
    parameters = read_parameters(notebook)
    defaults = {name: to_json_value(parameter.default) for name, parameter in parameters.items()}
    values = relativise_paths(defaults | dict(overrides))
    shipped = {file.resolve(): name for name, file in notebooks.list_shipped_notebooks().items()}
    arguments = ["lsm", "run", shipped.get(path.resolve()) or relativise_paths(str(path))]
    for name in values:
        if name == "site" and values[name] is not None:
            arguments += ["--site", values[name]]
        elif not parameters.get(name, DPI).is_default(values[name]):
            arguments += ["-p", name, format_argument(values[name])]
    source: dict[str, Any] = {"file": path.name, "sha256": file_hash(path)}
    if summaries := notebooks.list_summary_files(notebook, path.parent):
        source["summaries"] = {file.name: file_hash(file) for file in summaries}
    return {
        "format": PROVENANCE_FORMAT,
        "notebook": source,
        "code": hash_code(),
        "environment": _hash_environment(),
        "parameters": to_json_value(values),
        "seed": to_json_value(values.get("seed")),
        "quick": quick,
        "command": shlex.join([*arguments, *["--quick"] * quick, "--out", "results"]),
    }


def describe_inputs(
    input_paths: Iterable[str], overrides: Mapping[str, Any], checksums: Mapping[str, str]
) -> dict[str, Any]:
    """The `checksums` of the shipped files that a run read, and whether it read no user's file.

    A user's file may name others by a pattern or a URL, so no checksum shows that it is unchanged.
    """
    shipped = {(locations.SHIPPED / name).resolve(): name for name in checksums}
    # Libraries are covered by their versions, datasets by the registry, simulations by recipes.
    libraries = [sys.prefix, sys.base_prefix, sysconfig.get_path("purelib"), _PACKAGE]
    data = [locations.get_cache_directory(), os.environ.get("LSM_DATA") or sys.prefix]
    directory, roots = Path.cwd().resolve(), [Path(str(r)).resolve() for r in [*libraries, *data]]
    covered = [root for root in roots if not directory.is_relative_to(root)]

    # Most files read are the libraries' bytecode, and resolving thousands of paths is slow.
    prefixes = tuple(f"{root}{os.sep}" for root in covered)
    opened = (
        p for p in map(str, input_paths) if not (p.endswith(".pyc") and p.startswith(prefixes))
    )
    paths = {path.resolve() for path in map(Path, opened) if os.path.isfile(path)}  # noqa: PTH113

    def is_user_file(path: Path) -> bool:
        if path in shipped or any(map(path.is_relative_to, covered)):
            return False
        if path.is_relative_to(directory):  # hidden: staged results, and a home directory's caches
            return not any(part.startswith(".") for part in path.relative_to(directory).parts)
        return path.suffix in (".yml", ".yaml", ".csv")

    names = sorted(shipped[path] for path in paths if path in shipped)
    return {
        "shipped_files": {
            name: checksums[name] for name in [*names, *_REPORT_FILES] if name in checksums
        },
        "reusable": not any(map(is_user_file, paths)) and not _has_path(overrides),
    }


def find_change(provenance: Mapping[str, Any], path: Path, values: Mapping[str, Any]) -> str:
    """Which input of a run differs from this notebook, these `values` and what is installed.

    The result is empty if none does.
    """
    if values.keys() != read_parameters(notebooks.read_notebook(path)).keys():
        return "parameters"
    current = describe_run(path, values, quick=False) | {"versions": get_versions()}
    labels = {"notebook": "notebook", "parameters": "parameters", "code": "package"}
    for key, label in (labels | dict.fromkeys(["versions", "environment"], "libraries")).items():
        if json.dumps(provenance.get(key)) != json.dumps(current[key]):  # `==` takes 1 for 1.0
            return label
    checksums, recorded = hash_shipped_files(), provenance.get("shipped_files", {})
    return next((name for name in recorded if checksums.get(name) != recorded[name]), "")


def hash_shipped_files() -> dict[str, str]:
    """The checksum of each shipped file that a run may read, by its relative path."""
    root = locations.SHIPPED
    data = _list_files(root / "data", {"expected", "__pycache__"})
    others = [path for path in _list_files(root / "notebooks", set()) if path.suffix != ".ipynb"]
    paths = [*data, *others, *filter(Path.is_file, map(root.joinpath, _REPORT_FILES))]
    return {path.relative_to(root).as_posix(): file_hash(path) for path in paths}


def relativise_paths(value: Any) -> Any:
    """Make absolute paths relative to the working directory, or else reduce them to names."""
    if isinstance(value, dict):
        return {key: relativise_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return type(value)(map(relativise_paths, value))
    if not (isinstance(value, str) and Path(value).is_absolute() and Path(value).exists()):
        return value
    path, cwd = Path(value), Path.cwd()
    return path.relative_to(cwd).as_posix() if path.is_relative_to(cwd) else path.name


@cache
def get_versions() -> dict[str, str]:
    """The versions of Python, this package and its direct dependencies."""
    requirements = [line for line in metadata.requires("lsmtools") or [] if "extra ==" not in line]
    versions = {"python": platform.python_version()}
    for name in ["lsmtools", *(re.split(r"[^\w.-]", line)[0] for line in requirements)]:
        with suppress(metadata.PackageNotFoundError):  # a dependency on another platform
            versions[name] = metadata.version(name)
    return versions


def hash_code() -> str:
    """Of the files of the package that a run can use: a version number misses an edit."""
    digest = sha256()
    for path in _list_files(_PACKAGE, _UNHASHED_DIRECTORIES):
        digest.update(path.relative_to(_PACKAGE).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


def _hash_environment() -> str:
    """Of the name and version of every installed distribution, indirect dependencies included."""
    names = {path.name for directory in sys.path for path in Path(directory).glob("*.dist-info")}
    return sha256(" ".join(sorted(names)).encode()).hexdigest()


def _list_files(root: Path, excluded_directories: set[str]) -> list[Path]:
    paths = []
    for directory, subdirectories, names in root.walk():
        subdirectories[:] = [n for n in {*subdirectories} - excluded_directories if n[0] != "."]
        paths += [directory / name for name in names if name[0] != "."]
    return sorted(filter(Path.is_file, paths))


def _has_path(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple | set):
        return any(map(_has_path, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str) and os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111
