from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from lsmtools.errors import InputError
from lsmtools.models.gwr import GWLogisticRegression
from lsmtools.models.lasso import LassoLogisticCV
from lsmtools.models.logistic import LogisticMLE
from lsmtools.models.saving import load_model, save_model

# People keep these files. Never edit this one: a new format gets a new file beside it.
FORMAT_1 = Path(__file__).parent / "reference" / "saved_model" / "format-1.json"
FORMAT_2 = FORMAT_1.with_name("format-2.json")


@pytest.mark.parametrize("path", [FORMAT_1, FORMAT_2])
def test_load_model_reads_every_format(path):
    geology = pd.Categorical(["Shale", "Granite", "Basalt"])
    X = pd.DataFrame({"slope": [30, 10, 20], "geology": geology})
    expected = expit([-6.5 + 2.4 + 0.6, -6.5 + 0.8 - 0.4, -6.5 + 1.6])
    np.testing.assert_allclose(load_model(path).predict_proba(X)[:, 1], expected)


@pytest.mark.parametrize("estimator", [LogisticMLE(), LassoLogisticCV(cv=3)])
@pytest.mark.parametrize("labels", [["화강암", '"<b>"', "1"], [1, 2, 30], [0.5, 1.0, 2.0]])
def test_saved_model_round_trips_exactly(estimator, labels, tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 3, 300)
    X = pd.DataFrame({"slope": rng.normal(size=300)})
    X["rock"] = pd.Categorical.from_codes(codes, labels)
    model = estimator.fit(X, rng.random(300) < expit(X.slope + 2 * codes - 2))
    path = save_model(model, tmp_path / "model.json", X)
    np.testing.assert_array_equal(load_model(path).predict_proba(X), model.predict_proba(X))
    assert save_model(load_model(path), tmp_path / "again.json").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-8"])
def test_load_model_accepts_bom_and_crlf(encoding, tmp_path):
    (tmp_path / "m.json").write_text(FORMAT_1.read_text(), encoding, newline="\r\n")
    np.testing.assert_array_equal(load_model(tmp_path / "m.json").coef_, [[0.08, -0.4, 0.6]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format": 1', b'"format": 3', "format 3"),
        (b"0.08", b'0.08, "range": [0, 1]', "range and a median"),
        (b"0.08", b"NaN", "finite"),
        (b"0.08", b'"0.08"', "factors.0.slope"),
        (b"Granite", b"Shale", "a class twice"),
        (b'"geology"', b'"slope"', "listed twice"),
        (b"]\n}", b"", "Invalid JSON"),
        (b"{", b"\x80\x04", "not UTF-8"),
    ],
)
def test_load_model_rejects_corrupt_file(old, new, message, tmp_path):
    (tmp_path / "mine.json").write_bytes(FORMAT_1.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=rf"mine\.json.*{message}"):
        load_model(tmp_path / "mine.json")


def test_saving_rejects_unsupported_operations(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        load_model(tmp_path / "absent.json")
    with pytest.raises(InputError, match="cannot be saved"):
        save_model(GWLogisticRegression(), tmp_path / "model.json")
    with pytest.raises(InputError, match="only predicts"):
        load_model(FORMAT_1).fit([[0], [1]], [0, 1])
