"""Each public name is exported once, and documents its parameters with an example."""

import inspect
import re
from annotationlib import Format
from collections import Counter
from importlib import import_module

import pytest

from lsmtools.locations import SHIPPED

PARTS = ["sites", "factors", "sampling", "models", "validation", "maps", "plots", "simulate"]
MODULES = [import_module(name) for name in ["lsmtools", *(f"lsmtools.{part}" for part in PARTS)]]
MODULES.append(import_module("lsmtools.compendium"))
NAMES = [(module, name) for module in MODULES for name in module.__all__]
CALLABLES = [(module, name) for module, name in NAMES if not name.isupper()]


def test_names_are_exported_once():
    assert Counter(name for _, name in NAMES).most_common(1)[0][1] == 1


@pytest.mark.parametrize(("module", "name"), CALLABLES, ids=[name for _, name in CALLABLES])
def test_docstring_has_parameters_and_example(module, name):
    member = getattr(module, name)
    docstring = inspect.getdoc(member)
    assert ">>> " in docstring
    if inspect.isclass(member) and not member.__init__.__qualname__.startswith(name):
        return  # it inherits its parameters
    entries = re.findall(r"^([*\w, \\]+?)(?: :.*)?\n    \S", docstring, re.MULTILINE)
    documented = set(re.findall(r"\w+", " ".join(entries)))
    parameters = inspect.signature(member, annotation_format=Format.STRING).parameters
    assert {key for key in parameters if not key.startswith("_")} <= documented


def test_module_names_are_unique():
    paths = (SHIPPED / "lsmtools").rglob("[!_]*.py")
    repeated = {name for name, count in Counter(path.stem for path in paths).items() if count > 1}
    assert repeated == {"insar"}  # both paths are in the manual of release 0.1.0


def test_notebooks_import_only_from_parts():
    text = "".join(path.read_text(encoding="utf-8") for path in SHIPPED.glob("notebooks/*.ipynb"))
    assert not re.findall(r"from (lsmtools\.\w+\.\w+)", text)
