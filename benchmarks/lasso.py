"""One 10-fold LASSO path beside R's cv.glmnet, on the same folds. Needs Rscript and glmnet.

adelie needs a NumPy older than ours. To time it too, set `ADELIE_PYTHON` to a Python that has it.
"""

import io
import os
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit
from timing import check_agreement, measure_cpu_seconds, print_comparison

from lsmtools.models.lasso import LassoLogisticCV

REFERENCE = Path(__file__).parents[1] / "tests" / "reference" / "glmnet" / "data.csv"
# R times only its fits, at its default tolerance, with the faster of a dense and a sparse matrix.
# The answers come from a tight tolerance, since the default's own error is about 1e-3.
GLMNET = """
suppressMessages(library(glmnet))
table <- read.csv(file("stdin"))
x <- as.matrix(table[setdiff(names(table), c("y", "fold"))])
fit <- function(x, ...)
  cv.glmnet(x, table$y, family = "binomial", type.measure = "auc", foldid = table$fold, ...)
seconds <- function(x) min(replicate(3, sum(system.time(fit(x))[1:2])))
tight <- fit(x, thresh = 1e-12, maxit = 1e7)
cat(format(c(min(seconds(x), seconds(Matrix(x, sparse = TRUE))), tight$lambda.1se,
  as.vector(coef(tight))[-1]), digits = 15))
"""
# adelie's own cross-validation draws its own folds, so it is given the same eleven paths to fit,
# on standardised terms, and none to score.
ADELIE = """
import sys, time, adelie, numpy as np
table, lambdas = np.loadtxt(sys.stdin, delimiter=","), np.array(sys.argv[1:], float)
x, y, fold = table[:, :-2], table[:, -2], table[:, -1]
def path(rows, **options):
    terms = np.asfortranarray((x[rows] - x[rows].mean(0)) / x[rows].std(0))
    glm, options = adelie.glm.binomial(y[rows]), dict(options, progress_bar=False)
    return adelie.grpnet(terms, glm, lmda_path=lambdas, early_exit=False, **options)
def seconds():
    start = time.process_time()
    [path(fold != left_out) for left_out in range(11)]
    return time.process_time() - start
tight = path(fold > 0, tol=1e-14, irls_tol=1e-14)
print(min(seconds() for _ in range(3)), *(tight.betas.toarray() / x.std(0)).ravel())
"""


def simulate_table(rows: int, numbers: int, classes: list[int]) -> pd.DataFrame:
    """Correlated numbers and one-hot classes of unequal shares, half of them with no effect."""
    rng = np.random.default_rng(0)
    columns = [rng.normal(size=(rows, numbers)) + rng.normal(size=(rows, 1)) / 2]
    for count in classes:
        columns.append(np.eye(count)[rng.choice(count, rows, p=rng.dirichlet([3] * count))])
    x = np.hstack(columns)
    log_odds = x @ (rng.normal(0, 0.6, x.shape[1]) * rng.integers(2, size=x.shape[1]))
    y = log_odds - log_odds.mean() + rng.logistic(size=rows) > 0
    return pd.DataFrame(x).add_prefix("x").assign(y=y.astype(int), fold=np.arange(rows) % 10 + 1)


def compare_fits(name: str, table: pd.DataFrame) -> None:
    X = table.drop(columns=["y", "fold"])
    model = LassoLogisticCV(cv=PredefinedSplit(table["fold"]))
    our_seconds = measure_cpu_seconds(partial(model.fit, X, table["y"]), runs=4)
    output = subprocess.check_output(
        ["Rscript", "-e", GLMNET], input=table.to_csv(index=False), text=True
    )
    peer_seconds, penalty, *coef = np.loadtxt(io.StringIO(output))
    print_comparison(
        f"{name}, {len(X):,} rows by {X.shape[1]} terms",
        our_seconds,
        "cv.glmnet",
        peer_seconds,
        target=3,
    )
    difference = np.abs(model.coef_[0] - coef).max()
    print(
        f"  lambda.1se {model.lambda_:.6g} and {penalty:.6g}; coefficients within {difference:.1e}"
    )
    if not (np.isclose(model.lambda_, penalty) and difference < 1e-3):
        raise SystemExit("The two fits differ.")
    if python := os.environ.get("ADELIE_PYTHON"):
        command = [python, "-c", ADELIE, *map(str, model.lambdas_)]
        rows = table[[*X, "y", "fold"]].to_csv(index=False, header=False)
        peer_seconds, *path = np.loadtxt(
            io.StringIO(subprocess.check_output(command, input=rows, text=True))
        )
        print_comparison("  the same", our_seconds, "adelie", peer_seconds, target=2)
        chosen = np.reshape(path, model.coef_path_.shape)[model.lambdas_ == model.lambda_]
        check_agreement(model.coef_, chosen, tolerance=1e-3)


if __name__ == "__main__":
    compare_fits("LASSO, reference table", pd.read_csv(REFERENCE))
    compare_fits("LASSO, numbers and classes", simulate_table(4000, 5, [8, 10, 6, 7]))
    compare_fits("LASSO, numbers only", simulate_table(4000, 20, []))
