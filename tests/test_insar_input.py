"""Masks, conditions, components, fill values, units and periods of InSAR input."""

import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
import yaml
from site_support import write_hdf5
from support import NORTH, UTM, WEST, layer_of

from lsmtools import InputError
from lsmtools.factors.insar import compute_unit_motion
from lsmtools.sites import Site, insar_tables
from lsmtools.sites.grid import get_geobox
from lsmtools.sites.insar import has_motion_columns, is_insar_file, read_insar
from lsmtools.sites.motion import describe_motion
from lsmtools.sites.spec import Insar

DATES = pd.date_range("2020-01-01", periods=12, freq="60D")
CUBE = np.arange(1.0, 19).reshape(3, 2, 3)
LICSBAS = {"corner_lon": 130, "corner_lat": 32, "post_lon": 0.01, "post_lat": -0.01}
LICSBAS |= {"cum": CUBE, "imdates": [20200101, 20200413, 20201231]}
MINTPY = {"X_FIRST": "130", "Y_FIRST": "32", "X_STEP": "0.01", "Y_STEP": "-0.01", "UNIT": "m"}
STAMPS = "export_res_ 1,export_res_ 2,export_res_ 3,export_res_ 4,export_res_ 5\n"
STAMPS += "103.6,32,NaN,737790,737893\n103.5,32.1,-9,1,-2\n103.4,32.2,4,0,3\n"


def read(path, grid=None, **keys):
    return read_insar(path, Insar(path=path.name, **keys), grid)


def make_noise(*shape):
    return np.random.default_rng(0).normal(0, 4, shape).round(1)


def write_points(path, values, **columns):
    headers = DATES.strftime("%Y%m%d") if values.ndim == 2 else ["velocity"]
    positions = {"x": WEST + np.linspace(5, 195, len(values)), "y": NORTH - 50}
    pd.DataFrame(values, columns=headers).assign(**positions, **columns).to_csv(path, index=False)
    return path


def write_egms(path, offset=0, rename=str):
    """Four points at the centres of EGMS's cells plus `offset`; the last is off the test grid."""
    x, y = pyproj.Transformer.from_crs(UTM, 3035, always_xy=True).transform(WEST + 100, NORTH - 100)
    table = pd.DataFrame(make_noise(4, 12), columns=DATES.strftime("%Y%m%d"))
    table.insert(0, "pid", [*"abcd"])
    table.insert(1, "easting", x // 100 * 100 + 50 + offset + np.array([0, 0, 100, 9000]))
    table.insert(2, "northing", y // 100 * 100 + 50 + np.array([0, 100, 0, 0]))
    table.rename(columns=rename).to_csv(path, index=False)
    return path


@pytest.fixture
def make_site(tmp_path):
    layer_of(100 - 5.0 * np.indices((20, 20))[1]).rio.to_raster(tmp_path / "dem.tif")
    write_points(tmp_path / "points.csv", np.outer([-10, 20], (DATES - DATES[0]).days / 365.25))

    def make(events=("2020",), **keys):
        spec = {"title": "Test", "dem": "dem.tif", "surveyed": "all", "crs": UTM}
        spec |= {"landslides": dict.fromkeys(events, "unread.gpkg")}
        spec |= {"insar": {"path": "points.csv"} | keys}
        (tmp_path / "site.yml").write_text(yaml.safe_dump(spec, sort_keys=False))
        return Site(tmp_path / "site.yml")

    return make


def test_licsbas_mask_is_applied_unless_turned_off(tmp_path):
    mask = np.array([[1, 0, 1], [np.nan, 1, 1]], "f4")
    filtered = write_hdf5(tmp_path / "cum_filt.h5", LICSBAS | {"mask": mask})
    unfiltered = write_hdf5(tmp_path / "cum.h5", LICSBAS)
    assert read(unfiltered).sizes["point"] == read(filtered, mask=False).sizes["point"] == 6
    with pytest.raises(InputError, match="without a mask"):
        read(unfiltered, mask=True)
    assert read(filtered)["displacement"][:, 0].to_numpy().tolist() == [1, 3, 5, 6]
    (tmp_path / "results").mkdir()
    mask.tofile(tmp_path / "results" / "mask")
    assert read(unfiltered).attrs["left_out"]["masked"] == 2


def test_hdfeos_is_read_with_its_mask_and_quality_layers(tmp_path):
    datasets = {
        "observation/displacement": (CUBE - CUBE[0]) * CUBE[0] / 1000,
        "observation/date": np.array(LICSBAS["imdates"]).astype("S"),
        "quality/mask": CUBE[0] != 6,
        "quality/temporalCoherence": CUBE[0] / 10,
    }
    datasets = {f"HDFEOS/GRIDS/timeseries/{name}": data for name, data in datasets.items()}
    path = write_hdf5(tmp_path / "S1.he5", datasets, MINTPY | {"NO_DATA_VALUE": "0"})
    motion = read(path, where="temporalCoherence > 0.45")
    np.testing.assert_allclose(motion["displacement"], [[0, 30, 60]], rtol=1e-6)
    np.testing.assert_allclose([motion.x[0], motion.y[0]], [130.015, 31.985])
    assert motion.attrs["left_out"]["not selected by where"] == 4
    assert is_insar_file(path)


def test_where_applies_to_stamps_and_rasters(tmp_path):
    (stamps := tmp_path / "stamps.csv").write_text(STAMPS)
    layer_of([[-9.0, 4], [1, 2]]).rio.to_raster(raster := tmp_path / "v.tif")
    for motion in (
        read(stamps, where="velocity < 0"),
        read(stamps, where='"export_res_ 3" < 0'),
        read(raster, where="velocity < 0", units="mm"),
    ):
        assert motion["velocity"].to_numpy().tolist() == [-9]


@pytest.mark.parametrize("keys", [{"band": 1}, {"x": "a", "y": "b"}, {"layer": "cum"}])
def test_keys_without_effect_are_refused(tmp_path, keys):
    with pytest.raises(InputError, match=f"`{next(iter(keys))}:` does not apply"):
        read(write_hdf5(tmp_path / "cum.h5", LICSBAS), **keys)


@pytest.mark.parametrize(
    "changes", [{"imdates": [20200101]}, {"imdates": [1, 2, 3]}, {"post_lon": 0}, {"cum": [1.0]}]
)
def test_inconsistent_hdf5_is_reported_as_damaged(tmp_path, changes):
    with pytest.raises(InputError, match="damaged"):
        read(write_hdf5(tmp_path / "cum.h5", LICSBAS | changes))


@pytest.mark.parametrize("rename", [str, str.upper, str.title])
@pytest.mark.slow
def test_egms_is_streamed_in_any_case_and_matches_general_reader(tmp_path, monkeypatch, rename):
    path, grid = write_egms(tmp_path / "a.csv", 7, rename), get_geobox(layer_of(np.zeros((20, 20))))
    expected = read(path, grid, encoding="utf-8")
    monkeypatch.setattr(insar_tables, "_CHUNK_ROWS", 2)
    monkeypatch.setattr(insar_tables, "read_table", None)
    motion = read(path, grid)
    assert motion.identical(expected)
    np.testing.assert_allclose(motion["displacement"], make_noise(4, 12)[:3], rtol=1e-6)
    assert (motion.format, motion.component, motion.left_out["off the grid"]) == ("EGMS", "los", 1)


def test_egms_with_padded_headers_and_reordered_stamps_keep_their_series(tmp_path):
    path = write_egms(tmp_path / "a.csv", rename=lambda name: f" {name}")
    np.testing.assert_allclose(read(path)["displacement"], make_noise(4, 12), rtol=1e-6)
    path.write_text("\n".join(",".join(row.split(",")[::-1]) for row in STAMPS.splitlines()))
    assert read(path)["displacement"].to_numpy().tolist() == [[1, -2], [0, 3]]


def test_table_that_ends_within_a_row_is_refused(tmp_path):
    path = write_egms(tmp_path / "a.csv")
    path.write_text(path.read_text().rsplit(",", 3)[0])
    with pytest.raises(InputError, match="middle of a row"):
        read(path)


@pytest.mark.slow
def test_egms_level_3_needs_its_component_stated(tmp_path, make_site):
    name = "EGMS_L3_E45N17_100km_E_2020_2024_1.csv"
    with zipfile.ZipFile(tmp_path / "tile.zip", "w") as archive:
        archive.write(write_egms(tmp_path / "renamed.csv"), name)
    with pytest.raises(InputError, match=r"east-west motion.*`component: east`"):
        describe_motion(make_site(path="tile.zip"))
    with pytest.raises(InputError, match="east-west motion, not 'los'"):
        describe_motion(make_site(path="tile.zip", component="los"))
    with pytest.raises(InputError, match="east-west or vertical"):
        describe_motion(make_site(path="renamed.csv"))
    assert "vertical motion" in describe_motion(make_site(path="renamed.csv", component="up"))[0]


@pytest.mark.parametrize("shape", [(200,), (200, 12)])
@pytest.mark.parametrize("fills", [[-9999], [-32768, 9999], [-99], [-999.9], [255], [0]])
def test_fill_values_are_refused_until_declared(tmp_path, shape, fills):
    values = make_noise(*shape) + 0.05
    values[:40] = np.resize(fills, values[:40].shape)
    path = write_points(tmp_path / "t.csv", values)
    with pytest.raises(InputError, match=rf"nodata: \[?{', '.join(map(str, fills))}"):
        read(path, crs=UTM)
    assert read(path, crs=UTM, nodata=fills).left_out["no value"] == 40
    assert read(path, crs=UTM, not_nodata=fills).sizes["point"] == 200


def test_fill_value_within_range_of_fast_motion_is_refused(tmp_path):
    values = np.outer(np.linspace(0, -130, 200), np.arange(12)).round(1)
    assert read(write_points(tmp_path / "t.csv", values), crs=UTM).sizes["point"] == 200
    values[::10, 3] = -999
    with pytest.raises(InputError, match="nodata: -999`"):
        read(write_points(tmp_path / "t.csv", values), crs=UTM)


def test_fast_points_at_byte_limits_and_reference_zeros_are_readings(tmp_path):
    velocity = np.append(make_noise(200), [127, -127, 255])
    assert read(write_points(tmp_path / "v.csv", velocity), crs=UTM)["velocity"].max() == 255
    series = make_noise(200, 12) + 0.05
    series[:, 0] = series[0] = 0
    path = write_points(tmp_path / "t.csv", series)
    assert read(path, crs=UTM).sizes["point"] == 200
    assert read(path, crs=UTM, nodata=0)["displacement"].count() == 199 * 12


def test_implausible_units_are_refused_until_stated(tmp_path):
    path = write_points(tmp_path / "t.csv", make_noise(50, 12) / 1000)
    with pytest.raises(InputError, match="add `units: m`"):
        read(path, crs=UTM)
    in_mm = read(path, crs=UTM, units="m")["displacement"]
    np.testing.assert_allclose(in_mm, make_noise(50, 12), rtol=1e-6)
    assert read(path, crs=UTM, units="mm")["displacement"].max() < 0.1
    with pytest.raises(InputError, match="add `units: mm`"):
        read(write_hdf5(tmp_path / "v.h5", {"velocity": CUBE[0]}, MINTPY))
    with pytest.raises(InputError, match="'mm/day'"):
        read(write_hdf5(tmp_path / "v.h5", {"velocity": CUBE[0]}, MINTPY | {"UNIT": "mm/day"}))
    path.write_text("lon,lat,Velocity (cm/yr)\n75,34,1.5")
    assert read(path)["velocity"].item() == 15


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ("20200101_20200113,20200113_20200125,20200125_20200206", "names two dates"),
        ("20200101,2020113,20200125", "'2020113' may be a date"),
        ("velocity,2020.01,2020.04", "'2020.01' may be a date"),
        ("velocity,vel,height", "several columns of velocity"),
    ],
)
def test_ambiguous_headers_are_refused(tmp_path, headers, message):
    (path := tmp_path / "t.csv").write_text(f"lon,lat,{headers}\n75,34,1,2,3")
    with pytest.raises(InputError, match=message):
        read(path)


def test_description_gives_dates_and_velocities_of_each_event(make_site):
    assert describe_motion(make_site(["2020", "2021"])) == [
        "InSAR: points.csv (table of points), line-of-sight motion at 2 points. Left out: none.",
        *(
            f"InSAR of {dates}; velocities from -10.0 to 20.0 mm/year at 2 points."
            for dates in (
                "2020: 7 dates from 2020-01-01 to 2020-12-26",
                "2021: 5 dates from 2021-02-24 to 2021-10-22",
            )
        ),
    ]
    assert make_site(["all"]).motion["all"].sizes["date"] == 12


def test_event_with_too_few_dates_is_refused_until_marked_none(make_site):
    with pytest.raises(InputError, match=r"2020-01-01 to 2021-10-22.*most 0.*\{2015: none\}"):
        describe_motion(make_site(["2015", "2020"]))
    with pytest.raises(InputError, match="at most 2 readings"):
        describe_motion(make_site(periods={"2020": ["2020-01", "2020-03"]}))
    site = make_site(["2015", "2020"], periods={"2015": "none"})
    units = layer_of(np.zeros((20, 20))).astype(np.int32)
    assert [
        compute_unit_motion(units, each)["insar_points"][0] for each in site.motion.values()
    ] == [0, 2]


def test_file_per_event_is_used_whole_unless_from_another_time(tmp_path, make_site):
    for event in ("2015", "2022"):
        write_points(tmp_path / f"{event}.csv", make_noise(5, 12))
    assert make_site(["2022"], path="{event}.csv").motion["2022"].sizes["date"] == 12
    with pytest.raises(InputError, match="period of '2015'"):
        describe_motion(make_site(["2015"], path="{event}.csv"))
    with pytest.raises(InputError, match="names 2 files"):
        describe_motion(make_site(path="20*.csv"))


def test_periods_are_refused_for_velocities_without_dates(tmp_path, make_site):
    write_points(tmp_path / "points.csv", make_noise(9))
    with pytest.raises(InputError, match="`periods:` does not apply"):
        describe_motion(make_site(periods={"2020": [2019, 2020]}))


def test_insar_files_are_told_from_inventories_and_gauges(tmp_path):
    (tmp_path / "stamps.csv").write_text(STAMPS)
    (tmp_path / "damaged.h5").write_text("not HDF5")
    write_hdf5(tmp_path / "coherence.h5", {"coherence": CUBE[0]})
    write_points(tmp_path / "series.csv", make_noise(30, 12))
    write_points(tmp_path / "velocity.csv", make_noise(30))
    write_points(tmp_path / "rain.csv", np.where(np.eye(30, 12), -9999, abs(make_noise(30, 12))))
    write_points(tmp_path / "classes.csv", np.arange(30) % 7, date="2020-01-01")
    write_points(tmp_path / "text.csv", np.array(["rapid", "slow"]))
    detected = {path.stem for path in tmp_path.iterdir() if is_insar_file(path)}
    assert detected == {"stamps", "series", "velocity"}
    points = gpd.GeoDataFrame({"vel": make_noise(30)}, geometry=shapely.points(range(30), 0))
    assert has_motion_columns(points)
    assert not has_motion_columns(points.set_geometry(points.buffer(1)))
