import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def test_benchmark_skips_missing_peer(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    output = subprocess.check_output([sys.executable, BENCHMARKS, "lasso"], text=True)
    assert "Skipped: R's glmnet is not installed" in output
