#!/usr/bin/env bash
# Installs the last commit as a wheel and then from a git URL, and uses each from an empty folder.
#     ./run bash tests/try_install.sh PAGE NOTEBOOK SITE
set -euo pipefail
page=$1 notebook=$2 site=$3
root=$(git -C "$(dirname "${BASH_SOURCE[0]}")" rev-parse --show-toplevel)
uv=$(command -v uv || echo "$root/.uv/bin/uv")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bin=$scratch/venv/bin

use() {
    mkdir "$scratch/$1"
    cd "$scratch/$1"
    "$bin/lsm" build --offline --quick --only "$page"
    "$bin/lsm" run "$notebook" --site "$site" --offline --quick --out results
    "$bin/lsm" lab --version
    grep -q "Smoke run" "_build/html/$page.html"
    test -s results/report.html
    test -w "notebooks/$notebook.ipynb"
    echo "The install from a $1 builds the book, runs a study and copies the notebooks."
}

git clone --quiet "$root" "$scratch/clone"
"$uv" build --quiet --wheel --out-dir "$scratch/dist" "$scratch/clone"
"$uv" venv --quiet --no-project --python "$(command -v python)" "$scratch/venv"
"$uv" pip install --quiet --python "$bin/python" -c "$root/requirements.txt" pip "$scratch"/dist/*.whl
use wheel

"$bin/python" -m pip uninstall --quiet --yes lsmtools
"$bin/python" -m pip install --quiet "git+file://$scratch/clone"
use repository
