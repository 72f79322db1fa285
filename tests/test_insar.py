import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from affine import Affine
from site_support import write_hdf5
from support import NORTH, UTM, WEST, layer_of

from lsmtools import InputError
from lsmtools.factors import insar
from lsmtools.sites import rasters
from lsmtools.sites.grid import build_metric_grid, get_geobox
from lsmtools.sites.insar import read_insar
from lsmtools.sites.spec import Insar, Source

DATES = ["20200101", "20200413", "20201231"]
CUBE_MM = np.arange(1.0, 19).reshape(3, 2, 3)
MINTPY = {"X_FIRST": "130.0", "Y_FIRST": "32.0", "X_STEP": "0.01", "Y_STEP": "-0.02", "UNIT": "m"}


def write_text(path, content):
    path.write_text(content)
    return path


def make_motion(series, x=0.0, y=0.0):
    series = np.asarray(series, float)
    dates = pd.date_range("2020-01-01", periods=series.shape[1], freq="30D")
    position = {"x": ("point", x + 0 * series[:, -1]), "y": ("point", y + 0 * series[:, -1])}
    return xr.Dataset({"displacement": (("point", "date"), series)}, position | {"date": dates})


def test_mintpy_and_licsbas_give_the_same_millimetres_at_the_same_centres(tmp_path):
    mintpy = write_hdf5(
        tmp_path / "m.h5", {"timeseries": CUBE_MM / 1e3, "date": np.array(DATES, "S")}, MINTPY
    )
    position = {"corner_lon": 130.005, "corner_lat": 31.99, "post_lon": 0.01, "post_lat": -0.02}
    licsbas = write_hdf5(
        tmp_path / "l.h5", {"cum": CUBE_MM, "imdates": np.array(DATES, int)} | position
    )
    for motion in map(read_insar, (mintpy, licsbas)):
        point = motion.isel(point=5)
        np.testing.assert_allclose([point.x, point.y], [130.025, 31.97], atol=1e-9, rtol=0)
        np.testing.assert_allclose(point["displacement"], [6, 12, 18], rtol=1e-6)
        assert motion["date"].dt.strftime("%Y%m%d").to_numpy().tolist() == DATES


def test_hdf5_reads_window_and_masks_zeros(tmp_path):
    velocity = np.full((100, 100), 0.004)
    velocity[50, 50] = 0
    position = {"X_FIRST": WEST - 5000, "Y_FIRST": NORTH + 5000, "X_STEP": 100, "Y_STEP": -100}
    attributes = position | {"UTM_ZONE": "43N", "X_UNIT": "meters", "UNIT": b"m/year"}
    path = write_hdf5(tmp_path / "velocity.h5", {"velocity": velocity}, attributes)
    motion = read_insar(path, grid=get_geobox(layer_of(np.zeros((20, 20)))))
    assert motion["velocity"].to_numpy().tolist() == [4] * 35
    assert motion.attrs["left_out"]["no value"] == 1


def test_radar_coordinates_and_files_without_motion_are_refused_by_name(tmp_path):
    with pytest.raises(InputError, match=r"velocity\.h5 is in radar coordinates"):
        read_insar(write_hdf5(tmp_path / "velocity.h5", {"velocity": CUBE_MM[0]}))
    with pytest.raises(InputError, match=r"cum\.h5 is in radar coordinates"):
        read_insar(write_hdf5(tmp_path / "cum.h5", {"cum": CUBE_MM}))
    with pytest.raises(InputError, match="no motion, only coherence"):
        read_insar(write_hdf5(tmp_path / "other.h5", {"coherence": CUBE_MM[0]}, MINTPY))
    with pytest.raises(InputError, match="truncated"):
        read_insar(write_text(tmp_path / "cut.h5", "not HDF5"))


def test_velocity_raster_needs_its_unit(tmp_path):
    position = {"crs": UTM, "transform": Affine(10, 0, WEST, 0, -10, NORTH), "nodata": -1}
    path = tmp_path / "v.tif"
    with rasterio.open(path, "w", "GTiff", 2, 2, 1, dtype="float32", **position) as file:
        file.write(np.array([[[-1, 2], [0, 3]]], "f4"))
    with pytest.raises(InputError, match="Add `units:`"):
        read_insar(path)
    motion = read_insar(path, Insar(path="", units="cm"))
    assert motion["velocity"].to_numpy().tolist() == [20, 0, 30]
    assert (motion.x[0], motion.y[0]) == (WEST + 15, NORTH - 5)


@pytest.mark.parametrize(
    "content",
    [
        "lon,lat,2020-04-13,2020-01-01\n130.5,32,,1.5\n,,1,1\n",
        "Survey of 2020\nLat;LONGITUDE;D20200101;D20200413\n32;130,5;1,5;\n\n;;1;1\n",
        "lon,lat,01/01/2020,13/04/2020\n130.5,32,1.5,NaN\n,,1,1\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", content)
    for motion in map(read_insar, (write_text(tmp_path / "t.csv", content), tmp_path / "t.zip")):
        np.testing.assert_array_equal(motion["displacement"], [[1.5, np.nan]])
        assert motion["date"].dt.strftime("%Y%m%d").to_numpy().tolist() == DATES[:2]
        assert (motion.x.item(), motion.y.item()) == (130.5, 32)
        assert motion.attrs["left_out"]["no position"] == 1


def test_stamps_dates_are_matlab_days_minus_one_and_first_row_is_skipped(tmp_path):
    header = ",".join(f"export_res_{n:2}" for n in range(1, 6))
    rows = f"{header},note\n103.6,32,NaN,737790,737893,a\n103.5,32.1,-9,1,-2,b\n"
    motion = read_insar(write_text(tmp_path / "stamps.csv", rows))
    assert motion["date"].dt.strftime("%Y%m%d").to_numpy().tolist() == DATES[:2]
    assert motion["displacement"].to_numpy().tolist() == [[1, -2]]
    assert (motion.x.item(), motion["velocity"].item()) == (103.5, -9)


def test_maoxian_dates_are_sentinel_1_acquisitions(real_file):
    dates = read_insar(real_file("maoxian", "Maoxian_SBAS.csv")).indexes["date"]
    assert dates[-1] == pd.Timestamp("2017-06-19")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("lon,lat,01/02/2020,01/03/2020\n75,34.3413,1,2", "day first or month first"),
        ("lon,lat,20200101,20201301\n75,34.3413,1,2", "not all dates"),
        ("lon,lat,20200101,20200101\n75,34.3413,1,2", "two columns for 2020-01-01"),
        ("lon,lat,height\n75,34.3413,1", "no column of motion"),
        ("lon,lat,velocity\n75,34.3413,-9999", "nodata: -9999"),
        ("lon,lat,velocity\n34.3413,75,1", "look swapped"),
        ("lon,lat,velocity\n10,10,1", "no point on the site's grid"),
        ("x,y,velocity\n500010,3799990,1", "Add `crs:`"),
    ],
)
def test_unclear_tables_are_refused_with_remedy(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_insar(
            write_text(tmp_path / "t.csv", content), grid=get_geobox(layer_of(np.zeros((9, 9))))
        )


@pytest.mark.parametrize(
    ("dataset", "name", "format_name"),
    [
        ("ustica", "EGMS_L2b_117_0227_IW2_VV_2020_2024_1.zip", "EGMS"),
        ("ustica", "EGMS_L3_E45N17_100km_U_2020_2024_1.zip", "EGMS"),
        ("maoxian", "Maoxian_PS.csv", "StaMPS"),
    ],
)
def test_fitted_velocities_match_the_files_own(real_file, dataset, name, format_name):
    motion = read_insar(real_file(dataset, name))
    fitted = insar.fitted_velocity(motion["displacement"])
    assert motion.attrs["format"] == format_name
    assert xr.corr(fitted, motion["velocity"]) > 0.99
    assert np.polyfit(motion["velocity"], fitted, 1)[0] == pytest.approx(1, abs=0.1)


def test_kirishimas_velocity_lands_on_its_dems_grid(real_file):
    height, velocity = real_file("kirishima", "height.tif"), real_file("kirishima", "velocity.h5")
    native = rasters.Raster(height, Source(path="")).grid
    motion = read_insar(velocity)
    pixels = np.array(~native.affine * (motion.x.to_numpy(), motion.y.to_numpy()))
    np.testing.assert_allclose(pixels % 1, 0.5, atol=1e-6)
    with h5py.File(velocity) as file:
        metres = file["velocity"][:][pixels[1].astype(int), pixels[0].astype(int)]
    np.testing.assert_allclose(motion["velocity"], 1000 * metres, rtol=1e-6)
    on_site = read_insar(velocity, grid=build_metric_grid(native))
    assert on_site.sizes["point"] == motion.sizes["point"]


def test_fitted_velocity_matches_polyfit():
    rng = np.random.default_rng(0)
    series = np.where(rng.random((20, 12)) < 0.3, np.nan, rng.normal(size=(20, 12)))
    series[0, 2:] = np.nan
    fitted = insar.fitted_velocity(make_motion(series)["displacement"]).to_numpy()
    years = np.arange(12) * 30 / 365.25
    expected = [np.polyfit(years[~np.isnan(row)], row[~np.isnan(row)], 1)[0] for row in series[1:]]
    np.testing.assert_allclose(fitted, [np.nan, *expected])


def test_normalised_velocity_is_invariant_to_scale_and_offset():
    series = np.array([[0.0, 1, 2], [0, -4, -8]])
    expected = np.array([1, -4]) / 10 * 365.25 / 30
    for variant in (series, 1000 * series + [[50], [-70]]):
        np.testing.assert_allclose(
            insar.compute_normalised_velocity(make_motion(variant)), expected
        )


def test_unit_motion_matches_plane_and_is_nan_without_points():
    units = layer_of(np.repeat([[0, 1, 2]], 10, axis=1).repeat(10, axis=0), 20).astype(np.int32)
    east, south = (np.indices((12, 21))[::-1].reshape(2, -1) - 0.5) * 20
    position = {"x": ("point", WEST + east), "y": ("point", NORTH - south)}
    plane = 3 * east + 4 * south
    table = insar.compute_unit_motion(units, xr.Dataset({"velocity": ("point", plane)}, position))
    assert table["insar_points"].tolist() == [100, 100, 0]
    assert table["insar"][0] == pytest.approx(100 * 5 / np.ptp(plane), rel=1e-4)
    assert np.isnan(table["insar"][2])


@pytest.mark.parametrize("dates", [0, 2])
def test_unit_motion_is_nan_with_too_few_dates(dates):
    motion = make_motion([[1, 2, 3]], WEST + 5, NORTH - 5).isel(date=slice(dates))
    table = insar.compute_unit_motion(layer_of(np.zeros((3, 3))).astype(np.int32), motion)
    assert table["insar_points"].tolist() == [0] and table["insar"].isna().all()
