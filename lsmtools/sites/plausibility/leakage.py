"""A layer that was made from the inventory, and so predicts it perfectly and falsely.

A real factor marks many slopes that have not failed. A layer drawn from the landslides marks
patches that each hold one, whatever its name, cell size or values.
"""

from functools import lru_cache

import geopandas as gpd
import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from scipy import ndimage, special

from lsmtools.sites.formats import is_raster
from lsmtools.sites.grid import NO_CLASS
from lsmtools.sites.inventory import find_inner_cells
from lsmtools.sites.site import Site
from lsmtools.sites.vectors import project_records, rasterize_shapes

_WINDOW_SIDE = 1024  # cells; it bounds the time on any grid
_MIN_UNIT_COUNT = 8
_MAX_CHANCE = np.exp(-4)  # of so few empty patches, as of none where 4 are expected
_EIGHT_NEIGHBOURS = np.ones((3, 3))


def check_layer_is_independent(site: Site, name: str, event: str) -> None:
    """Refuse a layer that reproduces the landslides, their distance or their density."""
    path, source = site.resolve(site.spec.layers[name], event)
    if source.postdates_landslides or "inventory_layer" in source.accept:
        return
    inventory = site.inventory[site.inventory["row"] >= 0]
    events = [event] if site.spec.layers[name].varies_by_event else site.events
    if source.kind != "lines" and is_raster(path, source):
        raster = site.open_raster(site.spec.layers[name], event)
        shapes = project_records(inventory, raster.grid.crs, path).geometry
        grid = raster.crop_grid(site.grid)
        grid = grid[_find_busiest_window(shapes, grid)]
        values = raster.read_nearest(grid)
    else:
        shapes, window = inventory.geometry, _find_busiest_window(inventory.geometry, site.grid)
        grid, values = site.grid[window], site.layer(name, event)[window].to_numpy()
        if source.kind == "classes":
            values = np.where(values == NO_CLASS, np.nan, values)
    # An earlier event's landslides are a fair factor of a later event alone.
    subsets = [events, *([name] for name in events)] if len(events) > 1 else [events]
    for subset in subsets:
        selected = shapes[inventory["event"].isin(subset)]
        if finding := _describe_copy(values, grid, selected, source.kind == "classes"):
            evidence = f"the layer `{name}` appears to be made from the landslides: {finding}"
            remedy = "Remove the layer: a model would learn these landslides, not where slopes fail"
            source.raise_unless_accepted("inventory_layer", path, evidence, remedy)


def _find_busiest_window(shapes: gpd.GeoSeries, grid: GeoBox) -> tuple[slice, ...]:
    """A window of at most `_WINDOW_SIDE` cells a side, where the landslides are densest."""
    cells = np.column_stack(find_inner_cells(shapes, grid))
    cells, centre = cells[cells[:, 0] >= 0], np.zeros(2)
    if len(cells):
        blocks = np.ravel_multi_index(tuple(cells.T // _WINDOW_SIDE), tuple(grid.shape))
        indices, counts = np.unique_counts(blocks)
        centre = np.median(cells[blocks == indices[counts.argmax()]], axis=0)
    size = np.minimum(tuple(grid.shape), _WINDOW_SIDE)
    start = np.clip(centre - _WINDOW_SIDE // 2, 0, tuple(grid.shape) - size).astype(int)
    return tuple(map(slice, start.tolist(), (start + size).tolist(), strict=True))


def _describe_copy(
    values: np.ndarray, grid: GeoBox, shapes: gpd.GeoSeries, is_classes: bool
) -> str | None:
    rows, cols = find_inner_cells(shapes, grid)
    geometry, cells = np.asarray(shapes)[rows >= 0], (rows[rows >= 0], cols[rows >= 0])
    if len(geometry) < _MIN_UNIT_COUNT or not np.isfinite(values).any():
        return None
    masks = _list_masks(values, cells, is_classes)
    if masks:
        footprint = rasterize_shapes(geometry, 1, grid, False, touched=True).compute()
    for mask, is_discrete in masks:
        marked_count, area = int(mask[cells].sum()), int(mask.sum())
        patches, patch_count = ndimage.label(mask, _EIGHT_NEIGHBOURS)
        sizes = np.bincount(patches.ravel())[1:]
        hit_count = len(np.unique(patches[footprint & mask]))
        # Landslides that fell on the marked cells at random would leave this many patches empty.
        expected = np.exp(-marked_count * sizes / area).sum()
        if _is_too_exact(patch_count, hit_count, expected):
            return f"{hit_count:,} of its {patch_count:,} marked patches hold one"
        if is_discrete and (shapely.area(geometry) == 0).all() | (area < 2 * marked_count):
            cell_count = int((footprint & mask).sum())
            if _is_too_exact(area, cell_count, area * np.exp(-marked_count / area)):
                return f"{cell_count:,} of its {area:,} marked cells hold one"
        # A larger inventory than the site's: small scattered patches that hold nearly all.
        is_scattered = hit_count >= max(0.5 * marked_count, _MIN_UNIT_COUNT)
        share, count = mask.mean(), len(geometry)
        if is_discrete and is_scattered and marked_count > 0.8 * count and share < 0.05:
            return f"{marked_count:,} of {count:,} lie in patches on {share:.1%} of it"
    return None if is_classes else _describe_density(values, cells)


def _list_masks(
    values: np.ndarray, cells: tuple[np.ndarray, np.ndarray], is_classes: bool
) -> list[tuple[np.ndarray, bool]]:
    """Sets of cells where landslides are concentrated, each with whether it has a sharp edge."""
    is_valid, samples = np.isfinite(values), values[cells]
    background = values.ravel()[:: max(values.size // 20_000, 1) | 1]
    distinct, counts = np.unique_counts(background)
    masks = []
    if counts.max() > 0.3 * len(background):  # all but a backdrop, which may be nodata
        masks.append((is_valid & (values != distinct[counts.argmax()]), True))
    if np.isnan(background).mean() > 0.3:
        masks.append((is_valid, True))
    # A raster of single cells may have been shifted by one when it was resampled.
    masks += [(ndimage.maximum_filter(m, 3), True) for m, _ in masks if m.mean() < 0.02]
    codes, counts = np.unique_counts(samples[np.isfinite(samples)])
    for code, count in zip(codes, counts, strict=True):
        if count >= max(0.1 * len(samples), _MIN_UNIT_COUNT / 2):
            is_discrete = is_classes or code in (np.nanmin(values), np.nanmax(values))
            masks.append((values == code, is_discrete))
    if not is_classes and len(codes):
        low, high = np.nanpercentile(samples, [40, 60])
        masks += [(values <= high, False), (values >= low, False)]
    return [(m, is_discrete) for m, is_discrete in masks if m[cells].mean() > 1.3 * m.mean()]


def _is_too_exact(unit_count: int, hit_count: int, expected_empty_count: float) -> bool:
    empty_count = unit_count - hit_count
    is_unlikely = special.pdtr(empty_count, expected_empty_count) < _MAX_CHANCE
    is_unlikely &= empty_count < expected_empty_count / 4
    return is_unlikely and hit_count >= max(0.85 * unit_count, _MIN_UNIT_COUNT)


def _describe_density(values: np.ndarray, cells: tuple[np.ndarray, np.ndarray]) -> str | None:
    """Compare the layer with the landslides' kernel density, at each bandwidth."""
    step = max(max(values.shape) // 128, 1)
    layer = values[step // 2 :: step, step // 2 :: step]
    counts = np.zeros(layer.shape)
    rows, cols = np.minimum(np.transpose(cells) // step, np.array(layer.shape) - 1).T
    np.add.at(counts, (rows, cols), 1)
    is_valid = np.isfinite(layer)
    if is_valid.sum() < 100 or np.ptp(layer[is_valid]) == 0:
        return None
    bandwidths, densities = _compute_densities(counts.tobytes(), layer.shape)
    densities, valid_values = densities[:, is_valid], layer[is_valid].astype(float)
    covariances = densities @ (valid_values - valid_values.mean()) / len(valid_values)
    for bandwidth, density, covariance in zip(bandwidths, densities, covariances, strict=True):
        # The variance of the density that comes from where each landslide happened to fall.
        # A real factor cannot explain it, however strong.
        noise = counts[is_valid].mean() / (4 * np.pi * bandwidth**2)
        min_correlation = 0.8 if bandwidth < min(layer.shape) / 25 else 0.9
        r = covariance / (density.std() * valid_values.std()) if np.ptp(density) else 0
        if r > 0.995 or (r > min_correlation and (1 - r**2) * density.var() < 0.4 * noise):
            return f"it correlates at {r:.2f} with their density"
    return None


@lru_cache(maxsize=4)  # the layers of a site share their landslides, and often their grid
def _compute_densities(counts: bytes, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Bandwidths in cells, and the kernel density of the float64 `counts` at each."""
    # Wider kernels leave only a trend, which rain or shaking may share with the landslides.
    bandwidths = np.geomspace(0.7, max(min(shape) / 12, 1), 14)
    densities = [
        ndimage.gaussian_filter(np.frombuffer(counts).reshape(shape), bandwidth, mode=mode)
        for bandwidth in bandwidths
        for mode in ("constant", "reflect")
    ]
    return bandwidths.repeat(2), np.array(densities)
