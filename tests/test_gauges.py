"""Rain gauge tables: each mistake stops the run, and each omission is counted."""

import numpy as np
import pandas as pd
import pytest
from site_support import CELLS, HILLS, make_points, open_test_site

from lsmtools import InputError

RAIN = [2950.0, 2000, 1000, 1500]
HEIGHTS = HILLS[*np.transpose(CELLS)]
GAUGES = make_points().to_crs(4326).get_coordinates().set_axis(["lon", "lat"], axis=1)
GAUGES = GAUGES.assign(name=list("ABCD"), height=HEIGHTS, all=RAIN)
NUMBERS = GAUGES.drop(columns="name")


def append_row(row):
    return pd.concat([GAUGES, pd.DataFrame([dict(row)])])


def read_gauges(directory, table, **keys):
    table.to_csv(directory / "rain.csv", index=False)
    return open_test_site(
        directory, gauges={"path": "rain.csv", "elevation": "height"} | keys
    ).gauges


DISTANT = append_row({"lon": 78.1, "lat": 34.0, "all": 700})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (GAUGES.assign(all=[2950, 99999, 1000, 1500]), "`nodata: 99999`"),
        (GAUGES.assign(all=[2950, -1, 1000, 1500]), "not negative.*`nodata: -1`"),
        (GAUGES.assign(all=np.nan), "no gauge has a value"),
        (GAUGES.rename(columns={"lon": "lat", "lat": "lon"}), "look swapped"),
        (append_row(NUMBERS.sum()), "record 5 is a total"),
        (append_row(NUMBERS.mean()), "record 5 is a total"),
        (append_row({"name": "Average", "all": 1900}), "record 5 is a total"),
        (append_row({"name": "E", "all": 900}), "1 of 5 gauges have no position"),
        (append_row({"lon": 75.1, "lat": 343.4, "all": 900}), "no position in the grid's CRS"),
        (DISTANT, "record 5.*km or more.*`accept: distant_gauges`"),
        (append_row({**GAUGES.iloc[0], "all": 100}), "give 100 and 2950"),
        (GAUGES.assign(height=HEIGHTS / 0.3048), "the column were in feet"),
        (GAUGES.assign(height=HEIGHTS * 0.3048), "the DEM were in feet"),
    ],
)
def test_probable_mistakes_are_refused(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        read_gauges(tmp_path, table)


def test_distant_gauges_can_be_accepted(tmp_path):
    _, rainfall = read_gauges(tmp_path, DISTANT, accept="distant_gauges")
    assert rainfall["all"].tolist() == [*RAIN, 700]


def test_duplicates_and_blanks_are_counted(tmp_path):
    table = pd.concat([GAUGES.assign(all=[2950, 2000, 1000, -1]), GAUGES.iloc[:1]])
    table.to_csv(tmp_path / "rain.csv", index=False)
    site = open_test_site(tmp_path, gauges={"path": "rain.csv", "nodata": -1})
    (positions, rainfall), notes = site.gauges, site.input_notes
    np.testing.assert_array_equal(rainfall["all"], [2950, 2000, 1000, np.nan])
    np.testing.assert_allclose(positions[["x", "y"]], make_points().get_coordinates())
    assert "same position: 1" in notes[0] and "1 of 4 gauges have no value" in notes[1]


def test_each_event_reads_its_own_file(tmp_path):
    events = {}
    for event, rows in {"2019": [0, 1, 2], "2020": [3, 1]}.items():
        table = GAUGES.iloc[rows].rename(columns={"all": event})
        table.to_csv(tmp_path / f"rain_{event}.csv", index=False)
        make_points([CELLS[rows[0]]]).to_file(tmp_path / f"{event}.gpkg")
        events[event] = f"{event}.gpkg"
    _, rainfall = open_test_site(tmp_path, landslides=events, gauges="rain_{event}.csv").gauges
    expected = [[2950, np.nan], [2000, 2000], [1000, np.nan], [np.nan, 1500]]
    np.testing.assert_array_equal(rainfall, expected)
