"""From InSAR displacements to the gradient of each period's velocity, and to downslope motion."""

import numpy as np
import pandas as pd
import pyproj
import xarray as xr
from odc.geo.geobox import GeoBox

from lsmtools.errors import InputError
from lsmtools.factors import terrain
from lsmtools.factors.interpolation import interpolate_layer
from lsmtools.factors.terrain import compute_gradient, map_windows
from lsmtools.factors.zonal import count_points, read_point_values, zonal
from lsmtools.sites.grid import as_layer, build_coordinates, get_geobox
from lsmtools.sites.insar_geometry import LOOK_COMPONENTS
from lsmtools.sites.motion import MIN_DATES, fitted_velocity


def compute_normalised_velocity(motion: xr.Dataset) -> xr.DataArray:
    """The velocity of the displacements, once scaled by one mean and range over all points.

    Each series starts from its first reading, so that motion in earlier years, and the choice of
    reference date, do not widen the range. A file of velocities alone is scaled by theirs.
    """
    if "displacement" not in motion:
        return _normalise_by_mean(motion["velocity"])
    series = motion["displacement"]
    if series.sizes["date"] >= MIN_DATES:
        first = series.isel(date=series.notnull().argmax("date"), drop=True)
        series = _normalise_by_mean(series - first)
    return fitted_velocity(series)


def interpolate_velocity(velocity: xr.DataArray, grid: GeoBox) -> xr.DataArray:
    """Grid the velocities of InSAR points, by inverse-square distance from the nearest twelve."""
    points = np.column_stack([velocity["x"], velocity["y"]])
    attributes = {"long_name": "Velocity", "units": velocity.attrs.get("units", "")}
    return interpolate_layer(points, velocity, grid, "velocity", **attributes)


def compute_velocity_gradient(
    velocity: xr.DataArray, grid: GeoBox, cell: float = 20
) -> xr.DataArray:
    """The steepest change of InSAR velocity per 100 m.

    A slope that creeps differs from its surroundings, while errors of orbit and atmosphere are
    smooth. The gradient keeps the first and suppresses the second (Lin and others 2021,
    equations 6 to 8). Far from any point it is near 0, which does not mean stable ground.

    Parameters
    ----------
    velocity : xarray.DataArray
        A value per point, with coordinates `x` and `y` in the grid's CRS. NaN is left out.
    grid : odc.geo.geobox.GeoBox
        The grid of the result, whatever its cell size.
    cell : float
        The cell size in metres of the interpolated field and of its 3 × 3 window.

    Returns
    -------
    xarray.DataArray
        The gradient, in the units of `velocity` per 100 m.

    Examples
    --------
    >>> import numpy as np
    >>> import xarray as xr
    >>> from odc.geo.geobox import GeoBox
    >>> from lsmtools import factors
    >>> grid = GeoBox.from_bbox((0, 0, 40, 40), "EPSG:32631", resolution=10)
    >>> x, y = np.mgrid[-10:60:20, -10:60:20].reshape(2, -1)
    >>> velocity = xr.DataArray(0.03 * x, {"x": ("point", x), "y": ("point", y)}, "point")
    >>> round(float(factors.compute_velocity_gradient(velocity, grid).mean()), 3)
    3.0
    """
    fine_grid = GeoBox.from_bbox(grid.boundingbox, resolution=cell, tight=True).pad(1)
    field = interpolate_velocity(velocity, fine_grid)
    steepness = map_windows(field, _compute_steepness, "gradient").compute()
    centres = build_coordinates(grid)
    y, x = np.meshgrid(centres["y"], centres["x"], indexing="ij")
    values, title = read_point_values(steepness, x, y), "InSAR velocity gradient"
    return as_layer(values, grid, "insar", long_name=title, units="per 100 m")


def project_downslope(
    motion: xr.DataArray, dem: xr.DataArray, min_sensitivity: float = 0.3, min_slope: float = 5
) -> xr.DataArray:
    """Convert line-of-sight motion to motion down the steepest slope, positive downhill.

    The same creep reads as positive, negative or zero, depending on which way the slope faces. If
    the ground moves straight downslope, the radar measures that motion times the sensitivity: the
    dot product of the look vector and the downslope unit vector. This divides by the sensitivity,
    which also multiplies the noise, so points where it is small get NaN and are counted.

    Parameters
    ----------
    motion : xarray.DataArray
        `velocity` or `displacement` of `site.motion[event]` or `read_insar`, with `x` and `y` in
        the DEM's CRS, and the look vector as the coordinates `los_east`, `los_north` and `los_up`.
    dem : xarray.DataArray
        Elevation in metres, such as `site.dem`.
    min_sensitivity : float
        The minimum absolute sensitivity, above 0 and at most 1. At 0.3, noise grows 3.3 times.
    min_slope : float
        The minimum slope in degrees. On flatter ground the DEM's errors set the direction.

    Returns
    -------
    xarray.DataArray
        Like `motion`, with each point's signed `sensitivity` as a coordinate. `attrs["left_out"]`
        counts the points set to NaN by cause: `no look vector`, `no slope` (off the DEM or beside
        nodata), `flat` and `low sensitivity`.

    Examples
    --------
    Two points on a 45° slope that faces east, of which the second is seen at a right angle:

    >>> from lsmtools import factors
    >>> grid = GeoBox.from_bbox((499_980, 0, 500_020, 40), "EPSG:32631", resolution=10)
    >>> dem = as_layer(-10.0 * np.indices((4, 4))[1], grid)
    >>> points = pd.DataFrame({"x": 500_005, "y": 15, "los_east": [-0.6, 0.707], "los_north": 0})
    >>> points = points.assign(los_up=[0.8, 0.707])
    >>> velocity = xr.DataArray([-9.9, 0.1], {n: ("point", points[n]) for n in points}, "point")
    >>> downslope = factors.project_downslope(velocity, dem)
    >>> downslope.values.round(1).tolist(), downslope.attrs["left_out"]["low sensitivity"]
    ([10.0, nan], 1)
    """
    if not 0 < min_sensitivity <= 1:
        raise InputError(f"min_sensitivity must be > 0 and <= 1, got {min_sensitivity}.")
    if not set(LOOK_COMPONENTS) <= set(motion.coords):
        raise InputError(
            "The InSAR file states no look vector, which downslope motion needs. Add `incidence:` "
            "and `heading:`, in degrees, to `insar:` in site.yml."
        )
    slope, aspect = (
        read_point_values(layer, motion["x"], motion["y"])
        for layer in (terrain.slope(dem), terrain.aspect(dem))
    )
    dip, bearing = np.radians(slope), np.radians(aspect + _compute_convergence(get_geobox(dem)))
    east, north, up = (motion[name].to_numpy() for name in LOOK_COMPONENTS)
    horizontal = east * np.sin(bearing) + north * np.cos(bearing)
    sensitivity = horizontal * np.cos(dip) - up * np.sin(dip)
    exclusions = {
        "no look vector": np.isnan(east + north + up),
        "no slope": np.isnan(slope),
        "flat": (slope < min_slope) | np.isnan(aspect),
        "low sensitivity": np.abs(sensitivity) < min_sensitivity,
    }
    causes = np.select(list(exclusions.values()), list(exclusions), "")
    projected = motion / xr.DataArray(np.where(causes == "", sensitivity, np.nan), dims="point")
    left_out = {cause: int((causes == cause).sum()) for cause in exclusions}
    projected = projected.assign_coords(sensitivity=("point", sensitivity)).rename(motion.name)
    # Without its look vector, the result cannot be projected a second time by mistake.
    return projected.drop_vars(LOOK_COMPONENTS).assign_attrs(motion.attrs, left_out=left_out)


def compute_unit_motion(
    units: xr.DataArray, motion: xr.Dataset, dem: xr.DataArray | None = None
) -> pd.DataFrame:
    """Each unit's `insar_points`, and its mean gradient of normalised velocity as `insar`.

    A unit with no point is unobserved and gets NaN. Interpolation would give it a smooth field
    and so a gradient near 0, which would be taken for stable ground. Given `dem`, the motion is
    first projected downslope, and `insar_unprojected` counts the points that this loses.
    """
    velocity = compute_normalised_velocity(motion).dropna("point")
    point_counts = measured_counts = count_points(units, velocity["x"], velocity["y"])
    if dem is not None:
        name = "displacement" if "displacement" in motion else "velocity"
        projected = project_downslope(motion[name], dem).to_dataset()
        velocity = compute_normalised_velocity(projected).dropna("point")
        point_counts = count_points(units, velocity["x"], velocity["y"])
    table = pd.DataFrame({"insar_points": point_counts, "insar": np.nan})
    if point_counts.any():
        gradient = compute_velocity_gradient(velocity, get_geobox(units))
        table["insar"] = zonal(units, gradient).where(point_counts > 0)
    return table if dem is None else table.assign(insar_unprojected=measured_counts - point_counts)


def _compute_convergence(grid: GeoBox) -> float:
    """The true bearing of grid north at the centre of `grid`, in degrees; 0 for a local CRS."""
    if not (crs := pyproj.CRS(grid.crs)).is_projected:
        return 0
    projection = pyproj.Proj(crs)
    x, y = grid.affine * (grid.width / 2, grid.height / 2)
    return projection.get_factors(*projection(x, y, inverse=True)).meridian_convergence


def _normalise_by_mean(values: xr.DataArray) -> xr.DataArray:
    return (values - values.mean()) / (float(values.max() - values.min()) or 1)


def _compute_steepness(field: np.ndarray, dx: float, dy: float) -> np.ndarray:
    return 100 * np.hypot(*compute_gradient(field, dx, dy))
