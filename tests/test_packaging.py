"""The three lists of dependencies, and the citation, agree."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import nbformat
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lsmtools.locations import SHIPPED

PROJECT = tomllib.loads((SHIPPED / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIREMENTS = [Requirement(line) for line in PROJECT["dependencies"]]
ON_CONDA_FORGE = {
    "dask": "dask-core",
    "jupyter-client": "jupyter_client",
    "matplotlib": "matplotlib-base",
    "nbconvert": "nbconvert-core",
}
# Loaded by name: the kernel, and the book's formula renderer.
INDIRECT_DEPENDENCIES = {"ipykernel", "sphinxcontrib-katex"}


def read_yaml(name):
    return yaml.safe_load((SHIPPED / name).read_text(encoding="utf-8"))


def test_conda_environment_matches_pyproject():
    python, *lines, from_pip = read_yaml("environment.yml")["dependencies"]
    version = (SHIPPED / ".python-version").read_text(encoding="utf-8").strip()
    assert python == f"python={version}"
    assert version in SpecifierSet(PROJECT["requires-python"])
    lines += [line for line in from_pip["pip"] if line != "-e ."]
    conda = {requirement.name: requirement.specifier for requirement in map(Requirement, lines)}
    del conda["pip"]
    unconditional = [requirement for requirement in REQUIREMENTS if not requirement.marker]
    assert conda == {ON_CONDA_FORGE.get(n.name, n.name): n.specifier for n in unconditional}


def test_dependencies_match_imports():
    sources = [*SHIPPED.glob("lsmtools/**/*.py"), *SHIPPED.glob("notebooks/**/*.ipynb")]
    text = "\n".join(path.read_text(encoding="utf-8") for path in sources)
    statement = r'^\s*"?(?:import (\w+)[\w.]*(?: as \w+)?(?:\\n|$|  #)|from (\w+)[\w.]* import )'
    modules = {first or second for first, second in re.findall(statement, text, re.MULTILINE)}
    distributions = packages_distributions() | {"mpl_toolkits": ["matplotlib"]}
    imported = {
        canonicalize_name(distributions[module][0])
        for module in modules - sys.stdlib_module_names - {"lsmtools"}
    }
    declared = {
        requirement.name
        for requirement in REQUIREMENTS
        if not requirement.marker or requirement.marker.evaluate()
    }
    assert imported == declared - INDIRECT_DEPENDENCIES


def test_lock_satisfies_requirements():
    lines = (SHIPPED / "requirements.txt").read_text(encoding="utf-8").splitlines()
    pins = [(pin.name, str(pin.specifier).lstrip("=")) for pin in map(Requirement, lines)]
    for requirement in REQUIREMENTS:
        versions = [version for name, version in pins if name == requirement.name]
        assert versions and all(version in requirement.specifier for version in versions), (
            requirement
        )


def test_citation_matches_version():
    assert read_yaml("CITATION.cff")["version"] == PROJECT["version"]


def test_summaries_are_in_cells_tagged_summary():
    paths = SHIPPED.glob("notebooks/*.ipynb")
    cells = [cell for path in paths for cell in nbformat.read(path, 4).cells]
    tags = [cell.metadata.get("tags") for cell in cells if "page.summarise(" in cell.source]
    assert tags and tags == [["summary"]] * len(tags)
