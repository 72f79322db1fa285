import numpy as np
import pandas as pd
import pytest
from site_support import COLS, ROWS, make_points, open_test_site, write_raster

from lsmtools import InputError, sampling
from lsmtools.factors import stack, terrain
from lsmtools.maps.predict import predict_map
from lsmtools.models.logistic import LogisticMLE
from lsmtools.sampling.drawing import NO_FACTOR
from lsmtools.sites.event_layers import combine_events, get_map_event, select_event
from lsmtools.validation.jitter import jitter_locations

# Each event has a gap where the other has landslides. The value identifies the event and column.
RAIN = {
    "2019": np.where(ROWS < 30, 100 - COLS, np.nan).astype("f4"),
    "2022": np.where(ROWS > 9, 200 + COLS, np.nan).astype("f4"),
}
COVER = {"2019": np.where(COLS < 20, 1, 3), "2022": np.where(COLS < 20, 3, 2)}
LABELS = {1: "Forest", 2: "Bare", 3: "Grass"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    for event, col in {"2019": 5, "2022": 34}.items():
        make_points([(row, col) for row in range(2, 38)]).to_file(directory / f"{event}.gpkg")
        write_raster(directory / f"rain_{event}.tif", RAIN[event])
        write_raster(directory / f"cover_{event}.tif", COVER[event].astype("u1"))
    layers = {
        "rain": {"path": "rain_{event}.tif", "kind": "values"},
        "cover": {"path": "cover_{event}.tif", "kind": "classes", "labels": LABELS},
    }
    return open_test_site(directory, landslides={e: f"{e}.gpkg" for e in RAIN}, layers=layers)


@pytest.fixture(scope="module")
def factors(site):
    return stack(terrain.slope(site.dem), *site.layers())


def read_expected(grids, sample):
    return [grids[event][row, col] for event, row, col in sample[["event", "row", "col"]].values]


@pytest.mark.parametrize("event", [None, "2019", "2022"])
def test_each_row_has_its_own_events_values_and_classes(site, factors, event):
    sample = sampling.draw_sample(site, factors, event, repeats=3, ratio=3)
    assert sample["rain"].notna().all()
    assert sample["rain"].tolist() == read_expected(RAIN, sample)
    assert sample["cover"].tolist() == [LABELS[code] for code in read_expected(COVER, sample)]
    assert set(sample["cover"].cat.categories) == set(LABELS.values())


def test_nodata_applies_to_its_own_event_only(site, factors):
    counts = sampling.accounting(site, factors)
    assert counts[NO_FACTOR].tolist() == [8, 8]
    absences = sampling.draw_sample(site, factors, ratio=10).query("landslide == 0")
    extent = absences.groupby("event")["row"].agg(["min", "max"])
    assert extent.to_numpy().tolist() == [[1, 29], [10, 38]]


def test_map_uses_latest_event_unless_another_is_selected(site, factors):
    sample = sampling.draw_sample(site, factors, "2022")
    model = LogisticMLE().fit(sample[["rain"]], sample["landslide"])
    assert get_map_event(factors) == "2022"
    assert "2022" in factors["rain"].attrs["long_name"]
    for event, selected in {"2022": factors, "2019": select_event(factors, "2019")}.items():
        expected = model.intercept_[0] + model.coef_[0, 0] * RAIN[event]
        observed = predict_map(model, selected, "decision_function")
        np.testing.assert_allclose(observed, expected, atol=1e-3)


def test_layer_of_a_named_event_applies_to_all_rows(site):
    factors = stack(site.layer("rain", "2019"))
    sample = sampling.presences(site, factors)
    assert get_map_event(factors) is None
    assert (sample["rain"] == 100 - sample["col"]).all()


def test_displaced_landslides_keep_their_event(site, factors):
    sample = sampling.draw_sample(site, factors)
    moved = jitter_locations(sample, factors, 20)
    assert 0 < (moved["rain"] - sample["rain"]).abs().max() <= 2


def test_events_survive_renaming_loading_and_restacking(site, factors):
    renamed = stack(*factors.compute().rename(rain="storm").values())[["storm"]]
    sample = sampling.presences(site, renamed)
    assert sample["storm"].tolist() == read_expected(RAIN, sample)


@pytest.mark.parametrize(
    "derive",
    [
        lambda site: np.log(site.layer("rain")),
        lambda site: site.dem * site.layer("rain"),
        lambda site: site.layer("rain") * (site.layer("cover") == 0),
        lambda site: site.layer("rain").fillna(0),
    ],
)
def test_factor_derived_from_latest_event_only_is_refused(site, derive):
    with pytest.raises(InputError, match=r"`derived`.*'2022' only.*combine_events"):
        sampling.presences(site, stack(derive(site).rename("derived")))


def test_combine_events_derives_a_factor_per_event(site):
    doubled = combine_events({event: 2 * site.layer("rain", event) for event in site.events})
    sample = sampling.presences(site, stack(doubled))
    assert (sample["rain"] == 2 * pd.Series(read_expected(RAIN, sample))).all()
