import numpy as np
import pytest

from lsmtools.errors import InputError
from lsmtools.validation.autocorrelation import compute_morans_i


def test_morans_i_matches_esda():
    from esda import Moran
    from libpysal.weights import KNN

    rng = np.random.default_rng(0)
    coordinates = rng.random((300, 2))
    values = 0.8 * coordinates[:, 0] + rng.normal(size=300)
    actual, expected = (
        compute_morans_i(values, coordinates),
        Moran(values, KNN(coordinates, k=8), permutations=0),
    )
    assert (actual.morans_i, actual.expected) == pytest.approx((expected.I, expected.EI))
    assert actual.p_value == pytest.approx(expected.p_rand / 2, abs=0.03)


@pytest.mark.parametrize(("trend", "min_count", "max_count"), [(0, 0, 3), (2, 16, 20)])
def test_morans_i_detects_trend_only(trend, min_count, max_count):
    detection_count = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        coordinates = rng.random((200, 2))
        values = trend * coordinates[:, 0] + rng.normal(size=200)
        detection_count += (
            compute_morans_i(values, coordinates, permutations=199, seed=seed).p_value <= 0.05
        )
    assert min_count <= detection_count <= max_count


def test_morans_i_rejects_invalid_input():
    coordinates = np.arange(20).reshape(10, 2)
    with pytest.raises(InputError, match="vary"):
        compute_morans_i(np.ones(10), coordinates)
    with pytest.raises(InputError, match="neighbours must be from 1 to 9, got 10"):
        compute_morans_i(np.arange(10), coordinates, neighbours=10)
