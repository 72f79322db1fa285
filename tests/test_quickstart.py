"""The manual's Python quickstart, run as written."""

import re

import numpy as np
import rasterio
from scipy.stats import spearmanr

from lsmtools.locations import SHIPPED
from lsmtools.simulate import true_susceptibility


def test_quickstart_maps_planted_susceptibility(tmp_path, monkeypatch):
    page = (SHIPPED / "book/manual/python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], namespace)
    assert namespace["aurocs"].shape == (5, 3)
    assert namespace["aurocs"]["tuned forest"].mean() > 0.6
    with rasterio.open("susceptibility.tif") as raster:
        actual = raster.read(1)
    expected = true_susceptibility(namespace["site"]).to_numpy()
    is_mapped = np.isfinite(actual + expected)
    assert is_mapped.mean() > 0.9
    assert spearmanr(actual[is_mapped], expected[is_mapped]).statistic > 0.3
