"""A decision tree to boost, which grows the same on any processor."""

from typing import Any, Self

import numpy as np
from sklearn.tree import DecisionTreeClassifier


class RoundedWeightTree(DecisionTreeClassifier):
    """scikit-learn's decision tree, with the sample weights rounded to seven digits.

    AdaBoost's weights come from `exp`, whose last bit depends on the processor. A deep tree has
    many equally good splits, so that bit would choose among them, and move an AUROC by 0.01. The
    parameters and attributes are those of `DecisionTreeClassifier`.

    Examples
    --------
    >>> tree = RoundedWeightTree().fit([[0], [0]], [0, 1], sample_weight=[1, 1 + 1e-12])
    >>> tree.predict_proba([[0]]).tolist()
    [[0.5, 0.5]]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        rounded = None if sample_weight is None else np.asarray(sample_weight, np.float32)
        return super().fit(X, y, rounded, check_input)
