"""Presences and absences, with the factors of their cells."""

from collections.abc import Mapping
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from lsmtools.errors import InputError, format_choices
from lsmtools.factors.stacking import get_source_cell_size
from lsmtools.sites import Site
from lsmtools.sites.event_layers import get_map_event, select_event
from lsmtools.sites.grid import (
    HELD_CELLS,
    get_dask_array,
    get_geobox,
    get_valid_mask,
    mark_cells,
    read_cell_values,
)
from lsmtools.sites.inventory import KEPT, count_fates, list_body_cells
from lsmtools.sites.row_layers import get_rows, is_row_layer
from lsmtools.sites.spec import GROUP_COLUMN, LANDSLIDE_ID
from lsmtools.sites.table_site import NO_FACTOR, TableSite
from lsmtools.sites.unit_inference import get_units

MIN_LANDSLIDES = 10
MAX_BODY_CELLS = 10_000
PRESENCE_RULES = ("highest", "centre", "body")
_DRAW_STREAM, _BODY_STREAM = 0, 4  # the random streams of the draw; splitters have their own


def as_table(values: Mapping[Any, np.ndarray], factors: Mapping[Any, xr.DataArray]) -> pd.DataFrame:
    """Build a table from cell values, with class codes turned into named categories.

    Parameters
    ----------
    values : dict
        A flat array of cell values for each column.
    factors : xarray.Dataset
        The factors, which supply class labels, units and the cell size.

    Returns
    -------
    pandas.DataFrame
        Its `attrs` hold `units` and `cell_size`, which a saved model records and checks.

    Examples
    --------
    >>> factors = xr.Dataset({"rock": ((), 0, {"classes": ["shale", "tuff"]})})
    >>> as_table({"rock": np.array([1, 0])}, factors)["rock"].tolist()
    ['tuff', 'shale']
    """
    columns: dict[Any, Any] = dict(values)
    for name in columns.keys() & set(factors):
        if "classes" in factors[name].attrs:
            columns[name] = pd.Categorical.from_codes(values[name], factors[name].attrs["classes"])
    table = pd.DataFrame(columns, copy=False)
    table.attrs["units"] = {name: get_units(layer) for name, layer in factors.items()}
    if sizes := [size for layer in factors.values() if (size := get_source_cell_size(layer))]:
        table.attrs["cell_size"] = max(sizes)
    return table


def read_cells(factors: xr.Dataset, rows: Any, cols: Any, events: Any = None) -> pd.DataFrame:
    """Read the factors in the given cells.

    Parameters
    ----------
    factors : xarray.Dataset
        A result of `stack`.
    rows, cols : array-like of int
        Each cell's indices in the grid.
    events : array-like of str, optional
        Each cell's event, for factors that are given per event. By default, the latest event.

    Returns
    -------
    pandas.DataFrame
        A row per cell and a column per factor. A class factor is a `category` column.

    Examples
    --------
    >>> from odc.geo.xr import xr_zeros
    >>> from odc.geo.geobox import GeoBox
    >>> grid = GeoBox.from_bbox((0, 0, 20, 20), "EPSG:32643", resolution=10)
    >>> factors = xr.Dataset({"slope": xr_zeros(grid) + [[10, 20], [30, 40]]})
    >>> read_cells(factors, rows=[0, 1], cols=[1, 0])["slope"].tolist()
    [20.0, 30.0]
    """
    if events is None or get_map_event(factors) is None or not len(rows):
        values = read_cell_values(list(factors.data_vars.values()), rows, cols)
        return as_table(dict(zip(factors.data_vars, values, strict=True)), factors)
    rows, cols, events = map(np.asarray, (rows, cols, events))
    tables = []
    for event in pd.unique(events):
        index = np.flatnonzero(events == event)
        table = read_cells(select_event(factors, event), rows[index], cols[index])
        tables.append(table.set_axis(index))
    return pd.concat(tables).sort_index()


def check_cell_indices(rows: np.ndarray, cols: np.ndarray, shape: tuple[int, int]) -> None:
    """Refuse cells outside a grid. NumPy would read a negative index from the opposite edge."""
    for axis, indices, size in ("row", rows, shape[0]), ("col", cols, shape[1]):
        if (outside := indices[(indices < 0) | (indices >= size)]).size:
            raise InputError(f"rows and cols must index shape {shape}, got {axis} {outside[0]}.")


def read_lattice_cells(factors: xr.Dataset) -> pd.DataFrame:
    """The factors in up to 150 x 150 cells that are spread over the grid, nodata included."""
    if is_row_layer(factors):
        indices = np.arange(0, factors.sizes["row"], factors.sizes["row"] // 150**2 + 1)
        return read_cells(factors, indices, np.zeros_like(indices))
    shape = factors.sizes["y"], factors.sizes["x"]
    if shape[0] * shape[1] <= HELD_CELLS:
        axes = [np.linspace(0, size - 1, 150) for size in shape]
    else:  # nine windows, so that few of the lazy chunks are computed
        starts, offsets = np.array([1, 3, 5]) / 6, np.arange(0, 200, 4)
        axes = [np.add.outer(starts * size, offsets).clip(0, size - 1) for size in shape]
    rows, cols = np.meshgrid(*(np.unique(axis.astype(int)) for axis in axes), indexing="ij")
    return read_cells(factors, rows.ravel(), cols.ravel())


def accounting(site: Site, factors: xr.Dataset) -> pd.DataFrame:
    """Count the landslides that were mapped, lost and kept, for a model of these factors.

    A landslide is lost if its cell lacks any one factor, so adding a factor can shrink the sample.

    Parameters
    ----------
    site : Site
        The study area.
    factors : xarray.Dataset
        A result of `stack`.

    Returns
    -------
    pandas.DataFrame
        A row per event: `mapped`, a column for each cause of loss that occurs, and `kept`.
        For a table, further columns count its stable, unlabelled, unselected and blank rows.

    Examples
    --------
    >>> from lsmtools.factors import stack
    >>> from lsmtools.simulate import small_site
    >>> site = small_site("sim-inje", getfixture("tmp_path"))
    >>> counts = accounting(site, stack(site.dem))
    >>> counts.drop(columns="mapped").sum(axis=1).tolist() == counts["mapped"].tolist()
    True
    """
    if isinstance(site, TableSite):
        return site.accounting(factors)
    return count_fates(_classify_landslides(site, factors))


def presences(
    site: Site, factors: xr.Dataset, event: str | None = None, *, presence: str = "highest"
) -> gpd.GeoDataFrame:
    """List the usable landslides, with the factors of their cells.

    A cell that failed twice counts for the first time only. A factor that is given per event has
    the value of the row's event.

    Parameters
    ----------
    site : Site
        The study area.
    factors : xarray.Dataset
        A result of `stack`.
    event : str, optional
        One event. By default, all of them.
    presence : str
        The cells that stand for a polygon: its "highest", that of its "centre" (a point inside
        it), or its whole "body". Bodies add the column `landslide_id`, by which the splitters
        keep each landslide's cells on one side.

    Returns
    -------
    geopandas.GeoDataFrame
        A row per presence: `event`, `landslide` (1), `row`, `col`, `x`, `y` and the factors.

    Examples
    --------
    >>> from lsmtools.factors import stack
    >>> from lsmtools.simulate import small_site
    >>> site = small_site("sim-inje", getfixture("tmp_path"))
    >>> list(presences(site, stack(site.dem)))
    ['event', 'landslide', 'row', 'col', 'x', 'y', 'elevation', 'geometry']
    """
    return _attach_factors(_find_presence_cells(site, factors, event, presence), factors)


def draw_sample(
    site: Site,
    factors: xr.Dataset,
    event: str | None = None,
    seed: int = 0,
    repeats: int = 1,
    ratio: float = 1.0,
    *,
    presence: str = "highest",
    absence_buffer: float | None = 0.0,
) -> gpd.GeoDataFrame:
    """Combine every presence with randomly drawn absences.

    Absences come from the event's surveyed area, outside every event's landslides: an unsurveyed
    cell is not known to be stable. No cell occurs twice in a repeat, and a repeat depends neither
    on how many there are nor on how the grid is chunked. A factor that is given per event has the
    value of the row's event, for absences as for presences.

    The absences of a table are its stable rows: all of them if there are fewer than `ratio` asks
    for. Its sample has `x` and `y` if it has coordinates, and `fold_group` if it has a `group:`.

    Parameters
    ----------
    site : Site
        The study area. It needs at least 10 usable landslides.
    factors : xarray.Dataset
        A result of `stack`.
    event : str, optional
        One event. By default, all of them.
    seed : int
        The seed of the absences.
    repeats : int
        The number of samples. They share their presences, and each draws its own absences.
    ratio : float
        The number of absences per presence.
    presence : str
        As for `presences`. Of over 10,000 body cells, each repeat draws about that many.
    absence_buffer : float or None
        The minimum distance in metres from a landslide to an absence. With None, absences are
        *background*: any surveyed cell that is not a presence, within a landslide too. A model
        whose probabilities are to hold on every cell needs that.

    Returns
    -------
    geopandas.GeoDataFrame
        The columns `repeat`, `event`, `landslide` (1 or 0), `row`, `col`, `x`, `y` and the factors.

    Examples
    --------
    >>> from lsmtools.factors import stack
    >>> from lsmtools.simulate import small_site
    >>> site = small_site("sim-inje", getfixture("tmp_path"))
    >>> samples = draw_sample(site, stack(site.dem), repeats=2, ratio=3)
    >>> samples.groupby("repeat")["landslide"].mean().tolist()
    [0.25, 0.25]
    """
    if repeats < 1:
        raise InputError(f"repeats must be >= 1, got {repeats}.")
    if not ratio > 0:
        raise InputError(f"ratio (absences per landslide) must be > 0, got {ratio}.")
    if seed < 0:
        raise InputError(f"seed must be >= 0, got {seed}.")
    presence_cells = _find_presence_cells(site, factors, event, presence)
    landslide_count = len(presence_cells.get(LANDSLIDE_ID, presence_cells).drop_duplicates())
    if landslide_count < MIN_LANDSLIDES:
        event_text = f" in {event!r}" if event else ""
        raise InputError(
            f"{site.title} has {landslide_count} usable landslides{event_text}: too few to fit and "
            f"validate a model, which takes at least {MIN_LANDSLIDES}."
        )
    is_stable = _find_absence_cells(site, presence_cells, absence_buffer)
    share = min(1, MAX_BODY_CELLS / len(presence_cells)) if LANDSLIDE_ID in presence_cells else 1
    used_cells: list[np.ndarray] = [np.empty(0, np.int64)] * repeats
    parts = []
    for repeat in range(repeats):
        draws = np.random.default_rng([seed, repeat, _BODY_STREAM]).random(len(presence_cells))
        parts.append(presence_cells[draws < share].assign(repeat=repeat))
    for name, count in presence_cells.groupby("event", sort=False).size().items():
        requested_count = max(round(count * share * ratio), 1)
        stream = [_DRAW_STREAM, site.events.index(name), not event]
        generators = [np.random.default_rng([seed, repeat, *stream]) for repeat in range(repeats)]
        mask = get_valid_mask(select_event(factors, str(name))) & is_stable & site.surveyed(name)
        if site.is_table:
            requested_count = min(requested_count, _count_stable_rows(site, mask))
        drawn = _draw_cells(mask, requested_count + len(used_cells[0]), generators)
        for repeat, cells in enumerate(drawn):
            cells = cells[~np.isin(cells, used_cells[repeat])][:requested_count]
            if len(cells) < requested_count:
                raise InputError(
                    f"{site.title} has {len(cells):,} stable cells to draw from, and needs "
                    f"{requested_count:,}. Check `surveyed:` and the layers, or use a finer "
                    "`cell_size:`."
                )
            used_cells[repeat] = np.append(used_cells[repeat], cells)
            row, col = np.divmod(cells, mask.shape[1])
            absences = {"event": name, "landslide": 0, "row": row, "col": col, "repeat": repeat}
            parts.append(pd.DataFrame(absences | {LANDSLIDE_ID: -1}))
    sample = pd.concat(parts).sort_values("repeat", kind="stable")
    return _attach_factors(sample[["repeat", *presence_cells]], factors)


def _find_absence_cells(
    site: Site, presence_cells: pd.DataFrame, buffer: float | None
) -> xr.DataArray:
    """A mask of the cells that may be absences, if they are surveyed."""
    if buffer is not None and not buffer >= 0:
        raise InputError(f"absence_buffer must be >= 0 or None, got {buffer}.")
    if buffer and site.is_table:
        raise InputError(f"absence_buffer={buffer} needs a grid, and {site.title} is a table.")
    footprint = site.footprint()
    if buffer is None and not site.is_table:
        return footprint.copy(data=~mark_cells(footprint.chunks, presence_cells[["row", "col"]]))
    if not buffer:
        return ~footprint
    from lsmtools.sites.distance import compute_distance  # imports numba

    return compute_distance(footprint, "distance", "Distance") > buffer


def _count_stable_rows(site: Site, mask: xr.DataArray) -> int:
    if (stable_count := int(mask.sum())) < MIN_LANDSLIDES:
        raise InputError(
            f"{site.title} has {stable_count} stable rows with every factor's value, and a model "
            f"needs at least {MIN_LANDSLIDES}."
        )
    return stable_count


def _classify_landslides(site: Site, factors: xr.Dataset) -> pd.DataFrame:
    statuses = pd.DataFrame(site.inventory[["event", "fate", "row", "col"]])
    kept = statuses[statuses["fate"] == KEPT]
    groups = kept.groupby("event") if get_map_event(factors) else [(None, kept)]
    for event, cells in groups:
        is_valid = get_valid_mask(select_event(factors, event))
        (is_complete,) = read_cell_values([is_valid], cells["row"], cells["col"])
        statuses.loc[cells.index[~is_complete], "fate"] = NO_FACTOR
    return statuses


def _find_presence_cells(
    site: Site, factors: xr.Dataset, event: str | None, presence: str
) -> pd.DataFrame:
    if presence not in PRESENCE_RULES:
        raise InputError(
            f"presence={presence!r} is unknown. {format_choices(presence, PRESENCE_RULES)}"
        )
    if presence != "highest" and site.is_table:
        raise InputError(f"presence={presence!r} needs a grid, and {site.title} is a table.")
    statuses = _classify_landslides(site, factors)
    kept = statuses[(statuses["fate"] == KEPT) & statuses["event"].isin(site.select_events(event))]
    cells = kept.assign(landslide=1)[["event", "landslide", "row", "col"]]
    if presence != "highest" and len(cells):
        cells = _list_usable_body_cells(site, factors, cells)
    if presence == "centre":
        cells = cells[~cells.index.duplicated()]
    elif presence == "body":
        cells = cells.assign(**{LANDSLIDE_ID: cells.index})
    return cells.drop_duplicates(["row", "col"])


def _list_usable_body_cells(site: Site, factors: xr.Dataset, kept: pd.DataFrame) -> pd.DataFrame:
    """A copy of each row of `kept` for each usable cell of its shape, the inner point first."""
    parts = []
    for event, landslides in kept.groupby("event", sort=False):
        cells = list_body_cells(site.inventory.geometry[landslides.index].to_numpy(), site.grid)
        mask = get_valid_mask(select_event(factors, str(event))) & site.surveyed(str(event))
        cells = cells[read_cell_values([mask], cells["row"], cells["col"])[0]]
        copies = landslides.iloc[cells["landslide"]]
        parts.append(copies.assign(row=cells["row"].to_numpy(), col=cells["col"].to_numpy()))
    return pd.concat(parts)


def _draw_cells(mask: xr.DataArray, size: int, generators: list[np.random.Generator]) -> np.ndarray:
    """Flat indices of distinct eligible cells, a row per generator, a band of chunks at a time."""
    bands = get_dask_array(mask).rechunk({1: -1})
    offsets = np.append(0, bands.sum(axis=1).compute().cumsum())
    size = min(size, offsets[-1])
    ranks = np.array(
        [generator.choice(offsets[-1], size, replace=False) for generator in generators]
    )
    cells, top = np.empty_like(ranks), 0
    for band in bands.blocks:
        is_in_band = (ranks >= offsets[top]) & (ranks < offsets[top + len(band)])
        if is_in_band.any():
            band_cells = np.flatnonzero(band.compute())[ranks[is_in_band] - offsets[top]]
            cells[is_in_band] = band_cells + top * bands.shape[1]
        top += len(band)
    return cells


def locate_cells(factors: xr.Dataset | xr.DataArray, rows: Any, cols: Any) -> pd.DataFrame:
    """The `x` and `y` of cells. A table gives those of `x`, `y` and `fold_group` that it has."""
    if is_row_layer(factors):
        locations = get_rows(factors).filter(["x", "y", GROUP_COLUMN])
        return locations.iloc[np.asarray(rows)].reset_index(drop=True)
    x, y = get_geobox(factors).affine * (np.asarray(cols) + 0.5, np.asarray(rows) + 0.5)
    return pd.DataFrame({"x": x, "y": y})


def _attach_factors(cells: pd.DataFrame, factors: xr.Dataset) -> gpd.GeoDataFrame:
    cells = cells.reset_index(drop=True)
    values = read_cells(factors, cells["row"], cells["col"], cells["event"])
    sample = cells.join(locate_cells(factors, cells["row"], cells["col"])).join(values)
    if "x" in sample:
        crs = get_rows(factors).crs if is_row_layer(factors) else get_geobox(factors).crs.proj
        points = gpd.points_from_xy(sample["x"], sample["y"])
        sample = gpd.GeoDataFrame(sample, geometry=points, crs=crs)
    sample.attrs = values.attrs
    return sample
