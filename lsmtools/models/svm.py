"""scikit-learn's support vector machine, for tables with classes and for maps."""

from typing import Any, Self

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from lsmtools.models.acceleration import accelerate_if_equal
from lsmtools.models.adapter import make_encoder
from lsmtools.models.base import TableClassifier
from lsmtools.models.reducts import find_distinct_rows

BATCH_ROW_COUNT = 16_384


class SupportVectorMachine(TableClassifier):
    """An RBF support vector machine with LibSVM's default gamma and Platt's probabilities.

    Each class gets a column of its own, and gamma is 1 / columns. Numbers are standardised:
    otherwise elevation in metres would dominate every distance. The sigmoid is fitted to five
    held-out folds.

    Parameters
    ----------
    C : float
        The cost of a margin violation. A higher value fits the training rows more closely.
    random_state : int or None
        The seed of the sigmoid's folds.

    Attributes
    ----------
    machine_ : scikit-learn classifier
        The fitted and calibrated `SVC`.

    Examples
    --------
    >>> slope = np.arange(40.0)[:, None]
    >>> SupportVectorMachine().fit(slope, slope[:, 0] >= 20).predict([[5], [35]]).tolist()
    [False, True]
    """

    def __init__(self, C: float = 1.0, random_state: int | None = 0) -> None:
        self.C = C
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        table, target = self._fit_table(X, y)
        self._encoder = make_encoder(self)
        fold_count = int(np.clip(np.bincount(target).min(), 2, 5))
        splitter = StratifiedKFold(fold_count, shuffle=True, random_state=self.random_state)
        model = CalibratedClassifierCV(SVC(C=self.C, gamma="auto"), cv=splitter, ensemble=False)
        columns = self._encoder.fit_transform(table)
        self.machine_ = accelerate_if_equal(model.fit(columns, target), columns)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        table = self._encode_table(X)
        first, inverse = find_distinct_rows(table)
        batches = np.array_split(first, -(-len(first) // BATCH_ROW_COUNT))
        encoded = (self._encoder.transform(table[rows]) for rows in batches)
        probabilities = [self.machine_.predict_proba(columns) for columns in encoded]
        return np.concatenate(probabilities)[inverse, :: self._landslide_sign]
