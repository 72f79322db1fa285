"""`lsm predict`: a saved model's maps of a site, published as the results of a run are."""

import shlex
import time
from collections.abc import Sequence
from pathlib import Path

import xarray as xr
from pooch import file_hash

from lsmtools.catalogue import find_site_file, open_site
from lsmtools.cluster import connect_if_configured
from lsmtools.compendium._runner import provenance, results
from lsmtools.compendium._runner.session import describe_site
from lsmtools.compendium.chapter import Chapter
from lsmtools.errors import InputError
from lsmtools.factors.rebuilding import LOCAL_FACTORS, rebuild_factors
from lsmtools.factors.standard import STANDARD_NAMES
from lsmtools.maps.compatibility import check_factors
from lsmtools.maps.map_recipe import MapRecipe
from lsmtools.maps.predict import predict_map
from lsmtools.models.saving import RECIPE_KIND, SavedLogit, load_model, read_model_kind
from lsmtools.sites.grid import get_valid_mask
from lsmtools.sites.site import Site
from lsmtools.sites.unsurveyed import open_unsurveyed_site

Layers = dict[str, xr.DataArray]


def predict_site(
    model_path: Path,
    site_name: str,
    output_directory: Path,
    accept: Sequence[str],
    cell_size: float | None = None,
) -> tuple[list[str], list[str]]:
    """Write the maps and `provenance.json`. Returns the lines of a summary, and the warnings."""
    start = time.monotonic()
    model_path = model_path / "model.json" if model_path.is_dir() else model_path
    is_recipe = read_model_kind(model_path) == RECIPE_KIND
    model = MapRecipe.load(model_path) if is_recipe else load_model(model_path)
    connect_if_configured()
    with results.stage_results(output_directory) as staging:
        # Publishing would remove that run's other results, perhaps with the model.
        if "notebook" in results.read_record(output_directory / results.PROVENANCE):
            raise InputError(
                f"{output_directory} holds the results of `lsm run`. Choose another --out."
            )
        results.check_overwrite(output_directory, [results.PROVENANCE])
        site_path = find_site_file(site_name)
        site = open_unsurveyed_site(site_path, cell_size) or open_site(site_name, cell_size)
        page = Chapter(site, out=staging)
        if isinstance(model, MapRecipe):
            factors = model.build_factors(site, accept)
            layers, warnings = model.predict_maps(factors), factors.attrs["warnings"]
            page.simulated |= model.settings.simulated
        else:
            layers, warnings = _predict_logit(model, site, accept)
        lines = _summarise_maps(model, site, layers)
        for name, layer in layers.items():
            page.map(name, layer)
        arguments = provenance.relativise_paths([str(model_path), "--site", site_name])
        arguments += ["--cell-size", str(cell_size)] if cell_size else []
        arguments += [argument for name in accept for argument in ("--accept", name)]
        record = {
            "format": provenance.PROVENANCE_FORMAT,
            "model": {"file": model_path.name, "sha256": file_hash(model_path)},
            "code": provenance.hash_code(),
            "command": shlex.join(["lsm", "predict", *arguments, "--out", "results"]),
            "sites": {site.name: describe_site(site)},
            "summary": lines,
            "warnings": warnings,
            "seconds": round(time.monotonic() - start, 1),
            "versions": provenance.get_versions(),
        }
        results.write_provenance(staging, record)
        renamed = results.publish_results(staging, output_directory)
    notes = [f"A file of yours had a result's name, and is now {file}." for file in renamed]
    return lines, warnings + notes


def _predict_logit(
    model: SavedLogit, site: Site, accept: Sequence[str]
) -> tuple[Layers, list[str]]:
    """The map of a `save_model` file, which names its factors but not how they were made."""
    if not hasattr(model, "feature_names_in_"):
        raise InputError("The model's factors have no names. Fit it on a DataFrame, and save it.")
    sources = {}
    for index, name in enumerate(model.feature_names_in_):
        is_categorical = index in model.levels_
        is_derived = name in (*LOCAL_FACTORS, *STANDARD_NAMES) and name not in site.spec.layers
        sources[name] = "classes" if is_categorical else "values"
        if is_derived and is_categorical == (name == "aspect"):
            sources[name] = "dem"
    factors = rebuild_factors(site, sources, model.training_summary_.cell_size, accept)
    warnings = check_factors(model, model.training_summary_, site, factors, accept)
    model.accepted_ = frozenset(accept)
    return {"susceptibility": predict_map(model, factors)}, warnings


def _summarise_maps(model: MapRecipe | SavedLogit, site: Site, layers: Layers) -> list[str]:
    is_mapped = get_valid_mask(layers["susceptibility"])
    if not (mapped_count := int(is_mapped.sum())):
        raise InputError(f"{site.path}: no cell has every factor. Check that the layers overlap.")
    unit = "rows" if site.is_table else "cells"
    lines = [f"Mapped {mapped_count:,} of {is_mapped.size:,} {unit} of {site.title}."]
    if mapped_count < is_mapped.size:
        min_slope = model.settings.min_slope if isinstance(model, MapRecipe) else 0
        slope_clause = f", or have a slope under {min_slope:g}" if min_slope else ""
        lines[0] += f" The others lack a factor's value{slope_clause}."
    if not isinstance(model, MapRecipe):
        return [*lines, "A file of `save_model` has no classes and no area of applicability."]
    applicability = layers["applicability"]  # perhaps on a coarser grid
    outside_share = float((applicability == 1).sum() / get_valid_mask(applicability).sum())
    lines.append(f"{outside_share:.1%} of them are outside the area of applicability.")
    lines.append(
        f"The model is from {model.settings.site}{' (simulated data)' * model.settings.simulated}. "
        "Elsewhere, read its values as a ranking whose skill is untested, inside that area too."
    )
    return lines
