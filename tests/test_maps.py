import xml.etree.ElementTree as xml

import geopandas as gpd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import rasterio
from site_support import COLS, GRID, HILLS, ROWS, make_points, open_test_site
from support import layer_of

from lsmtools import InputError
from lsmtools.factors import stack, titles
from lsmtools.maps.export import write_map
from lsmtools.maps.predict import map_cells, predict_map
from lsmtools.models.lasso import LassoLogisticCV
from lsmtools.plots import maps, style

HEIGHTS = np.where((ROWS < 9) & (COLS < 9), np.nan, HILLS)


def make_factors(classes):
    rock = layer_of(COLS // 14, name="rock", classes=classes)
    return stack(layer_of(HEIGHTS).chunk(9), rock.chunk(9))


def test_predict_map_matches_classes_by_label():
    generator = np.random.default_rng(0)
    rock = pd.Categorical(generator.choice(["shale", "tuff"], 300))
    X = pd.DataFrame({"rock": rock, "elevation": generator.uniform(500, 600, 300)})
    y = (X["elevation"] - 570) / 20 + 2 * (rock == "tuff") + generator.logistic(size=300) > 0
    model, classes = LassoLogisticCV(rule="min").fit(X, y), ["tuff", "never seen", "shale"]
    terms = model.coefficients()
    log_odds = model.intercept_ + terms["elevation", ""] * HEIGHTS
    log_odds += np.array([terms.get(("rock", name), 0) for name in classes])[COLS // 14]
    actual = predict_map(model, make_factors(classes))
    np.testing.assert_allclose(actual, 1 / (1 + np.exp(-log_odds)), atol=1e-5)
    with pytest.raises(InputError, match="lacks: rock"):
        predict_map(model, stack(layer_of(HEIGHTS)))


def test_map_cells_supplies_coordinates():
    factors, columns = make_factors(list("abc")), ["x", "y", "elevation"]
    actual = map_cells(lambda cells: cells["y"] - cells["x"], factors, columns, "sum")
    np.testing.assert_array_equal(actual, (factors.y - factors.x).values + 0 * HEIGHTS)


def test_write_map_keeps_values_grid_and_legend(tmp_path):
    factors = make_factors(["Low", "<b> & $", "High"])
    with rasterio.open(write_map(factors["elevation"], tmp_path / "z.tif")) as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (raster.transform, raster.crs.to_epsg()) == (GRID, 32643)
        np.testing.assert_array_equal(raster.read(1, masked=True).filled(np.nan), HEIGHTS)
    with rasterio.open(write_map(factors["rock"], tmp_path / "rock.tif")) as raster:
        np.testing.assert_array_equal(raster.read(1), COLS // 14 + 1)
        colour = "#" + bytes(raster.colormap(1)[2][:3]).hex()
    entry = xml.parse(tmp_path / "rock.qml").find(".//paletteEntry[@value='2']")
    assert (entry.get("label"), entry.get("color")) == ("<b> & $", colour)
    units = write_map(make_points(susceptibility=[0.1, 0.2, 0.3, 0.4]), tmp_path / "units.gpkg")
    assert gpd.read_file(units)["susceptibility"].tolist() == [0.1, 0.2, 0.3, 0.4]


def test_plot_map_hatches_unsurveyed_area_and_escapes_labels(tmp_path):
    with plt.rc_context():
        style.use_style()
        rock = make_factors([r"$\frac$", "b", "c"])["rock"]
        ax = maps.plot_map(rock, open_test_site(tmp_path, surveyed="hull"))
        ax.figure.canvas.draw()  # as mathematics, that label would raise
    assert ax.get_legend().get_texts()[0].get_text() == r"$\frac$"
    assert [collection.hatches for collection in ax.collections] == [["///"]]
    plt.close(ax.figure)


def test_titles_are_unique():
    layers = (layer_of(HILLS, name=name, long_name="Slope") for name in ("slope", "slope_deg"))
    assert len(set(titles(stack(*layers)).values())) == 2
