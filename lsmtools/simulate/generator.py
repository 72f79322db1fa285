"""From a recipe to an ordinary site directory, with the true effects in `truth/`."""

from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
import yaml
from rasterio.features import rasterize

from lsmtools.errors import InputError
from lsmtools.simulate import landslides, monitoring
from lsmtools.simulate.recipe import Classes, Cover, Levels, Recipe, Values
from lsmtools.simulate.study_area import CRS, StudyArea
from lsmtools.simulate.true_effects import COEFFICIENT, PLANTED, SUSCEPTIBILITY

TERM_COLUMNS = ["event", "factor", "class", "effect", "per_unit", "sd", "varies"]


def simulate(recipe: Recipe, folder: str | Path) -> Path:
    """Write a recipe's site: terrain, layers and landslides, with the true effects in `truth/`.

    A cell fails when its log-odds plus logistic noise pass a threshold, so that the logistic model
    is the true one and the number of landslides is exact. The same recipe gives the same files.
    A simulated site shows whether a method finds what was planted; its scores follow from the
    recipe, and say nothing about a real place.

    Parameters
    ----------
    recipe : Recipe
        A result of `read_recipe`, or one built in Python.
    folder : str or pathlib.Path
        A new or empty directory.

    Returns
    -------
    pathlib.Path
        The `site.yml`, which `open_site` and every notebook accept.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from lsmtools import open_site
    >>> from lsmtools.simulate import simulate
    >>> from lsmtools.simulate.recipe import Recipe
    >>> recipe = Recipe(
    ...     name="valley", title="Valley", area_km2=1, cell_size=20,
    ...     landslides={"storm": 50}, law={"slope": 1.0},
    ... )
    >>> with TemporaryDirectory() as directory:
    ...     site = open_site(simulate(recipe, directory))
    ...     print(site.dem.shape, len(site.inventory))
    (50, 50) 50
    """
    directory = Path(folder)
    if directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise InputError(f"folder must be a new or empty directory, got {directory}.")
    study_area = StudyArea(recipe)
    failed, shapes = _write_events(study_area, directory)
    site: dict[str, Any] = {
        "title": recipe.title,
        "simulated": True,
        "credit": f"Simulated by lsmtools from the recipe {recipe.name}, seed {recipe.seed}.",
        "licence": "BSD-3-Clause",
        "notes": recipe.notes,
        "dem": _write_raster(study_area, study_area.heights, directory, "dem.tif"),
        "surveyed": "all",
        "landslides": {
            event: _write_vector(shapes[event], directory, f"landslides_{event}.fgb")
            for event in shapes
        },
        "layers": {
            name: _write_layer(study_area, name, shapes, directory) for name in recipe.layers
        },
    }
    if not study_area.surveyed.all():
        mask = study_area.surveyed.view(np.uint8)
        site["surveyed"] = _write_raster(study_area, mask, directory, "surveyed.tif")
    points = {"crs": CRS, "x": "x", "y": "y"}
    if recipe.gauges:
        gauges = monitoring.make_gauge_table(study_area, recipe.gauges)
        gauges.to_csv(directory / "gauges.csv", index=False)
        site["gauges"] = {"path": "gauges.csv", **points, "elevation": "elevation"}
    if recipe.insar:
        motion = monitoring.make_insar_table(study_area, recipe.insar, failed)
        motion.to_csv(directory / "insar.csv", index=False)
        site["insar"] = {"path": "insar.csv", **points, "units": "mm"}
    # Written last, so that a directory with a site file is complete.
    path = directory / "site.yml"
    path.write_text(yaml.safe_dump(site, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return path


def _write_events(
    study_area: StudyArea, directory: Path
) -> tuple[dict[str, np.ndarray], dict[str, gpd.GeoSeries]]:
    """Write the truth of each event, and return the cells that failed and their mapped shapes."""
    recipe, failed, shapes, terms = study_area.recipe, {}, {}, []
    for event in recipe.landslides:
        log_odds, rows = landslides.compute_log_odds(study_area, event)
        failed[event], probability = landslides.draw_failures(study_area, event, log_odds)
        _write_raster(study_area, probability, directory, SUSCEPTIBILITY.format(event))
        terms += rows
        if recipe.outlines:
            geometries = landslides.make_outlines(study_area, event, failed[event], recipe.outlines)
        else:
            row, col = np.divmod(failed[event], study_area.shape[1])
            geometries = shapely.points(col + 0.5, row + 0.5)
        shapes[event] = study_area.georeference(geometries)
    for factor in recipe.varying:
        variation = landslides.make_coefficient_variation(study_area, factor)
        _write_raster(study_area, variation, directory, COEFFICIENT.format(factor))
    pd.DataFrame(terms, columns=TERM_COLUMNS).to_csv(directory / PLANTED, index=False)
    return failed, shapes


def _write_layer(
    study_area: StudyArea, name: str, scars: dict[str, gpd.GeoSeries], directory: Path
) -> dict[str, Any]:
    """Write a layer, and return its entry in the site file."""
    layer, file = study_area.recipe.layers[name], f"layers/{name}.tif"
    entry: dict[str, Any] = {"kind": "values"}
    if isinstance(layer, Classes):
        # As in real archives, no two sites agree on codes.
        rng = study_area.make_rng("codes", name)
        codes = rng.permutation(len(layer.shares)).astype(np.uint8) + 1
        _write_raster(study_area, codes[study_area.get_factor(name, "")], directory, file)
        labels = dict(zip(codes.tolist(), layer.shares, strict=True))
        entry = {"kind": "classes", "labels": labels}
        entry["postdates_landslides"] = layer.postdates_landslides
    elif isinstance(layer, Cover):
        file = f"layers/{name}_{{event}}.tif"
        entry["postdates_landslides"] = True  # each event's map shows that event's scars
        for event, shapes in scars.items():
            cover = study_area.get_factor(name, event)
            rasterize(shapes, out=cover, transform=study_area.grid.affine, default_value=0)
            _write_raster(study_area, cover, directory, file.format(event=event))
    elif isinstance(layer, Levels | Values):
        _write_raster(study_area, study_area.get_factor(name, ""), directory, file)
        entry["units"] = getattr(layer, "units", "")
    else:
        file = _write_vector(study_area.make_lines(name), directory, f"layers/{name}.fgb")
        entry["kind"] = "lines"
    return {"path": file, **entry} | ({"title": layer.title} if layer.title else {})


def _write_raster(study_area: StudyArea, values: np.ndarray, directory: Path, file: str) -> str:
    (directory / file).parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        directory / file,
        "w",
        height=values.shape[0],
        width=values.shape[1],
        count=1,
        dtype=values.dtype,
        nodata=np.nan if values.dtype.kind == "f" else None,
        crs=CRS,
        transform=study_area.grid.affine,
        tiled=True,
        compress="deflate",
        zlevel=1,
    ) as raster:
        raster.write(values, 1)
    return file


def _write_vector(shapes: gpd.GeoSeries, directory: Path, file: str) -> str:
    (directory / file).parent.mkdir(parents=True, exist_ok=True)
    shapes.to_file(directory / file, SPATIAL_INDEX="NO")
    return file
