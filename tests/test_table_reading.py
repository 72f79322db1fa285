"""Tables and their coordinates: no row vanishes, and no number is misread."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lsmtools import InputError
from lsmtools.sites.coordinates import attach_geometry
from lsmtools.sites.notes import collect_notes
from lsmtools.sites.source import Source
from lsmtools.sites.tables import read_numbers, read_table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.csv"


def read_text(path, text, encoding="utf-8"):
    path.write_text(text, encoding=encoding)
    return read_table(path)


def read_shapes(path, text, **keys):
    return attach_geometry(read_text(path, text), Source(path=path.name, **keys), path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;a\n1,5;2.950\n2,5;980\n", [2950, 980]),
        ("x;a\n1.5;2.950\n2.5;980\n", [2.95, 980]),
        ("lon;a\n127.123;2.950\n127.124;980\n", [2.95, 980]),
        ("x;a\n1;2,950\n2;980\n", [2.95, 980]),
        ("x,a\n1,2.950\n2,980\n", [2.95, 980]),
        ('x,a\n1.5,"2,950"\n2.5,980\n', [2950, 980]),
        ('x,a\n"1,5",2.950\n"2,5",980\n', [2950, 980]),
        ("x\ta\n1\t1.234,5\n2\tNA\n", [1234.5, np.nan]),
        ("x,a\n1,2\nx,a\n3,4\n", [2, 4]),
        ("x   a\n 1  2.950\n 2  980\n", [2.95, 980]),
        ("x,a\n1,\uff12.\uff15\n", [2.5]),
        ('a,wkt\n1,"LINESTRING (' + "1 2, " * 40_000 + '3 4)"\n', [1]),
        ("x,a,a\n1,2,2\n", [2]),
        ("x;a\n" + "1,5;7\n" * 400 + "1,5;2.950\n", [7] * 400 + [2950]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_decimal_mark_follows_the_whole_file(path, text, expected):
    np.testing.assert_array_equal(read_numbers(read_text(path, text), "a", path), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;a\n1;2.950\n2;980\n", "may be 2.95 or 2950"),
        ('x,a\n1,"2,950"\n2,980\n', "may be 2950 or 2.95"),
        ("x;y;a\n1.5;1,5;2.950\n", "may be 2.95 or 2950"),
        ("x,a\n", "no rows"),
        ("x,a,a\n1,2,3\n", r"a\.1, a\.2"),
        ('x,a,note\n1,2,"Big\n3,4,b\n5,6,6" wide\n7,8,c\n', "opens in line 2"),
        ('x,a,note\n1,2,a\n3,4,"\n5,6,"\n', "opens in line 3"),
        ('x,a,note\n1,2,"Big\n3,4,b\n', "close every quote"),
    ],
)
def test_ambiguous_tables_are_refused(path, text, message):
    with pytest.raises(InputError, match=message):
        read_numbers(read_text(path, text), "a", path)


def test_quoted_value_may_span_lines(path):
    table = read_text(path, 'x,a,note\n1,2,"Big, old,\nwet, ""deep"", slow"\n3,4,6" wide\n')
    assert table["note"].tolist() == ['Big, old, wet, "deep", slow', '6" wide']


def test_encoding_and_names_are_noted(path):
    with collect_notes([]) as notes:
        read_text(path, "경도,위도\n" + "128.1,38.1\n" * 150, "cp949")
    assert "CP949, with the columns 경도, 위도" in notes[0]


@pytest.mark.parametrize("suffix", [".zip", ".xlsx"])
def test_damaged_archive_gets_a_message(path, suffix):
    path = path.with_suffix(suffix)
    table = pd.DataFrame(np.random.default_rng(0).random((500, 2)))
    if suffix == ".xlsx":
        table.to_excel(path)
    else:
        table.to_csv(path, compression={"method": "zip", "archive_name": "table.csv"})
    with zipfile.ZipFile(path) as archive:
        member = max(archive.infolist(), key=lambda info: info.compress_size)
    data = bytearray(path.read_bytes())
    data[member.header_offset + 500 : member.header_offset + 600] = bytes(100)
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        read_table(path)


def test_workbook_is_read_as_it_is_displayed(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["year", "a"], [2019, 1.234], [None, "2,5"], [2020, 3]]:
        workbook.active.append(row)
    workbook.active.merge_cells("A2:A3")
    workbook.active.row_dimensions[4].hidden = True
    hidden = workbook.create_sheet("lookup", 0)
    hidden.append(["code", "name"])
    hidden.sheet_state = "hidden"
    workbook.active = 1
    workbook.save(tmp_path / "t.xlsx")
    with collect_notes([]) as notes:
        table = read_table(tmp_path / "t.xlsx")
    assert table.to_dict("list") == {"year": [2019, 2019, 2020], "a": [1.234, 2.5, 3]}
    assert "'Sheet', of 2" in notes[0] and "1 hidden" in notes[1]


@pytest.mark.parametrize(
    "row",
    [
        "70°30'36\"W;12°15'00\"S",
        "W 70º 30’ 36,0’’;S 12º 15’ 0’’",
        "70d30m36sW;12d15m0sS",
        "-70:30:36;-12 15 00",
        "70°30.6' O;12°15' S",
        "70.51W;12,25° S",
    ],
)
def test_sexagesimal_coordinates(path, row):
    shapes = read_shapes(path, f"X;Y\n{row}\n{row}\n")
    assert shapes.crs == 4326
    np.testing.assert_allclose(shapes.get_coordinates(), [[-70.51, -12.25]] * 2)


def test_wkt_of_any_type(path):
    text = 'id;geometry\n1;"SRID=32652;POLYGON ((0 0, 2 0, 2 2, 0 0))"\n2;Point Z (1 2 3)\n3;\n'
    shapes = read_shapes(path, text)
    assert shapes.crs == 32652
    assert shapes.geom_type.fillna("").tolist() == ["Polygon", "Point", ""]


def test_x_alone_is_used(path):
    shapes = read_shapes(path, "x,y,crown\n500,600,700\n", x="crown", crs="EPSG:32652")
    assert shapes.get_coordinates().to_numpy().tolist() == [[700, 600]]


def test_matching_pairs_are_interchangeable(path):
    x, y = np.random.default_rng(0).uniform(0, 9000, (2, 20)) + np.array([[4e5], [42e5]])
    table = read_shapes(path, pd.DataFrame({"x": x, "y": y}).to_csv(), crs="EPSG:32652")
    lon, lat = table.to_crs(4326).get_coordinates().to_numpy().T
    text = pd.DataFrame({"x": x, "y": y, "lon": lon, "lat": lat, "x_sd": 1, "y_sd": 2}).to_csv()
    np.testing.assert_allclose(read_shapes(path, text).geometry.x, lon)
    np.testing.assert_allclose(read_shapes(path, text, crs="EPSG:32652").geometry.x, x)
    text = pd.DataFrame({"x": x + 600, "y": y, "lon": lon, "lat": lat}).to_csv()
    with pytest.raises(InputError, match="600 m apart"):
        read_shapes(path, text, crs="EPSG:32652")


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("lon,lat\n12°15'N,70°30'E\n", {}, "look swapped"),
        ("lon,lat\n70°75'E,12°15'N\n", {}, "not an angle"),
        ("id;wkt\n1;POLYGON ((0 0, 2 0\n", {}, "not whole WKT"),
        ("lat_deg,lat_min,lon_deg,lon_min\n38,10,127,20\n", {}, "separate columns"),
        ("e,lat_top,lat_toe\n1,2,3\n", {"x": "e"}, "Add `y:`"),
        ("lon,lat,lon_toe,lat_toe\n127.1,38.1,127.1,38.11\n", {}, "`x: lon_toe, y: lat_toe`"),
    ],
)
def test_ambiguous_coordinates_are_refused(path, text, keys, message):
    with pytest.raises(InputError, match=message):
        read_shapes(path, text, **keys)


def test_fill_coordinates_are_counted(path):
    with collect_notes([]) as notes:
        shapes = read_shapes(path, "lon,lat\n0,0\n-9999,-9999\n127.1,0\n127,38.1\n127.2,38.2\n")
    assert shapes.geometry.isna().tolist() == [True, True, True, False, False]
    assert "3 records have a fill value" in notes[0]
